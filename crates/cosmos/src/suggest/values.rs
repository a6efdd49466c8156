//! The codec that a group of values seems to have.

use rowcast_proto::wire;
use rowcast_table::{Fit, Json, Types, Value};

use super::Sample;
use super::keys::is_text;

/// The SDK's messages that other modules store too.
const COMMON: [&str; 2] = ["cosmos.base.v1beta1.Coin", "cosmos.base.v1beta1.IntProto"];

#[derive(Default)]
pub(super) struct Guess {
    pub(super) codec: String,
    /// For the table's name.
    pub(super) noun: Option<String>,
    pub(super) notes: Vec<String>,
    /// Of each sample, if it is a message.
    fits: Vec<Fit>,
}

pub(super) fn guess(types: &Types, store: &str, prefix: &[u8], samples: &[Sample]) -> Guess {
    let all = |test: fn(&[u8]) -> bool| samples.iter().all(|(_, value)| test(value));
    let is_empty = all(<[u8]>::is_empty);
    let plain = [
        ("u64", all(|value| value.len() == 8 && value[0] == 0)),
        ("int", all(|value| !value.is_empty() && value.iter().all(u8::is_ascii_digit))),
        ("json", all(|value| value.starts_with(b"{") && Json::parse(value).is_ok())),
    ];
    let simple = |codec: &str, note: Option<&str>| Guess {
        codec: codec.to_owned(),
        notes: note.map(str::to_owned).into_iter().collect(),
        ..Guess::default()
    };
    if let Some((codec, _)) = plain.into_iter().find(|(_, holds)| *holds) {
        return simple(
            codec,
            (codec == "int").then_some("If the module writes a Dec here, the type is `dec`."),
        );
    }
    let mut candidates = candidates(types, store, prefix, samples).into_iter();
    if let Some((name, fits)) = candidates.next() {
        let others: Vec<&str> = candidates.take(3).map(|(name, _)| name).collect();
        let notes = (!others.is_empty())
            .then(|| format!("These fit too: {}", others.join(", ")))
            .into_iter()
            .collect();
        let noun = name
            .rsplit('.')
            .next()
            .map(|noun| format!("{noun}{}", if noun.ends_with('s') { "" } else { "s" }));
        return Guess { codec: name.to_owned(), noun, notes, fits };
    }
    match () {
        () if is_empty => simple("empty", None),
        () if all(is_text) => simple("text", None),
        () if all(|value| wire::fields(value).all(|field| field.is_ok())) => simple(
            "bytes",
            Some(
                "It looks like protobuf, but no definition stands out. Name its message here, with the chain's --proto.",
            ),
        ),
        () if all(|value| value.len() == 20) => simple("account", None),
        () if all(|value| matches!(value, [0 | 1])) => simple("bool", None),
        () => simple("bytes", None),
    }
}

/// The messages that describe every sample, the likeliest first.
fn candidates<'t>(
    types: &'t Types,
    store: &str,
    prefix: &[u8],
    samples: &[Sample],
) -> Vec<(&'t str, Vec<Fit>)> {
    let (store, prefix) =
        (store.to_ascii_lowercase(), String::from_utf8_lossy(prefix).to_ascii_lowercase());
    let mut scored = Vec::new();
    for name in types.names() {
        let (package, last) = name.rsplit_once('.').unwrap_or(("", name));
        let is_own = package.split('.').any(|step| step.eq_ignore_ascii_case(&store));
        let is_standard = [
            "cosmos.",
            "ibc.",
            "google.",
            "tendermint.",
            "cometbft.",
            "cosmwasm.",
            "rowcast.",
            "capability.",
        ]
        .iter()
        .any(|root| name.starts_with(root));
        let is_transient =
            ["Msg", "Query", "Event", "Genesis"].iter().any(|start| last.starts_with(start))
                || last.ends_with("Request")
                || last.ends_with("Response");
        if is_standard && !is_own && !COMMON.contains(&name) {
            continue;
        }
        let Some(fits) =
            samples.iter().map(|(_, value)| types.fit(name, value)).collect::<Option<Vec<Fit>>>()
        else {
            continue;
        };
        let (evidence, present) = (
            fits.iter().map(|fit| fit.evidence).max().unwrap_or(0),
            fits.iter().map(|fit| fit.present.len()).max().unwrap_or(0),
        );
        let is_named = prefix.len() > 1
            && (prefix.contains(&last.to_ascii_lowercase())
                || prefix.starts_with("p_") && last == "Params");
        // Anything fits an empty value, and much fits a number or two.
        if is_own && (present > 0 || is_named) || evidence >= 3 && !is_transient {
            let unused = fits.first().map_or(0, |fit| fit.declared) - present;
            scored.push((
                (!is_own, !is_named, is_transient, usize::MAX - evidence, unused),
                name,
                fits,
            ));
        }
    }
    scored.sort_by_key(|(score, name, _)| (*score, *name));
    scored.into_iter().map(|(_, name, fits)| (name, fits)).collect()
}

/// For each of a key's `parts`, the field that has its value in every sample. `rows` start with the parts.
pub(super) fn key_names(guess: &Guess, parts: usize, rows: &[Vec<Value>]) -> Vec<Option<String>> {
    let has = |fit: &Fit, name: &str, part: Option<&Value>| match fit
        .present
        .iter()
        .find(|field| field.0 == name)
    {
        Some((_, value)) => Some(value) == part,
        None => matches!(part, Some(Value::Uint(0) | Value::Int(0))),
    };
    let mut names: Vec<Option<String>> = Vec::new();
    for position in 0..parts {
        let fields = guess.fits.iter().flat_map(|fit| &fit.present).map(|(name, _)| name);
        let mut fields = fields.filter(|name| !names.iter().flatten().any(|taken| taken == *name));
        let name = fields
            .find(|name| {
                !rows.is_empty()
                    && guess
                        .fits
                        .iter()
                        .zip(rows)
                        .all(|(fit, row)| has(fit, name, row.get(position)))
            })
            .cloned();
        names.push(name);
    }
    names
}
