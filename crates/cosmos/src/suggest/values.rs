//! The codec that a group of values seems to have.

use rowcast_proto::wire;
use rowcast_table::{Fit, Json, Types, Value};

use super::Sample;
use super::keys::is_text;

/// The SDK's messages that other modules store too.
const COMMON: [&str; 2] = ["cosmos.base.v1beta1.Coin", "cosmos.base.v1beta1.IntProto"];

const STANDARD_PACKAGES: [&str; 8] =
    ["cosmos", "ibc", "google", "tendermint", "cometbft", "cosmwasm", "rowcast", "capability"];

#[derive(Default)]
pub(super) struct Guess {
    pub(super) codec: String,
    /// A word for the table's name.
    pub(super) noun: Option<String>,
    pub(super) note: Option<String>,
    /// How each sample fits, if the codec is a message.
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
        note: note.map(str::to_owned),
        ..Guess::default()
    };
    if let Some((codec, _)) = plain.into_iter().find(|(_, holds)| *holds) {
        let note = "If the module writes a Dec here, the type is `dec`.";
        return simple(codec, (codec == "int").then_some(note));
    }
    let mut candidates = candidates(types, store, prefix, samples).into_iter();
    if let Some((name, fits)) = candidates.next() {
        let others: Vec<&str> = candidates.take(3).map(|(name, _)| name).collect();
        let note = (!others.is_empty()).then(|| format!("These fit too: {}", others.join(", ")));
        let noun = name.rsplit('.').next().unwrap_or(name);
        let plural = if noun.ends_with('s') { noun.to_owned() } else { format!("{noun}s") };
        return Guess { codec: name.to_owned(), noun: Some(plural), note, fits };
    }
    let note = "It looks like protobuf, but no definition stands out. Name its message here, and give the chain's definitions.";
    let fallbacks = [
        ("empty", is_empty, None),
        ("text", all(is_text), None),
        ("bytes", all(|value| wire::fields(value).all(|field| field.is_ok())), Some(note)),
        ("account", all(|value| value.len() == 20), None),
        ("bool", all(|value| matches!(value, [0 | 1])), None),
    ];
    let fitting = fallbacks.into_iter().find(|(_, fits, _)| *fits);
    fitting.map_or(simple("bytes", None), |(codec, _, note)| simple(codec, note))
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
        let is_standard =
            name.split_once('.').is_some_and(|(root, _)| STANDARD_PACKAGES.contains(&root));
        let is_transient =
            ["Msg", "Query", "Event", "Genesis"].iter().any(|start| last.starts_with(start))
                || last.ends_with("Request")
                || last.ends_with("Response");
        if is_standard && !is_own && !COMMON.contains(&name) {
            continue;
        }
        let fits = samples.iter().map(|(_, value)| types.fit(name, value));
        let Some(fits) = fits.collect::<Option<Vec<Fit>>>() else { continue };
        let evidence = fits.iter().map(|fit| fit.evidence).max().unwrap_or(0);
        let present = fits.iter().map(|fit| fit.present.len()).max().unwrap_or(0);
        let is_named = prefix.len() > 1
            && (prefix.contains(&last.to_ascii_lowercase())
                || prefix.starts_with("p_") && last == "Params");
        // Anything fits an empty value, and much fits a number or two.
        if is_own && (present > 0 || is_named) || evidence >= 3 && !is_transient {
            let unused = fits.first().map_or(0, |fit| fit.declared) - present;
            let score = (!is_own, !is_named, is_transient, usize::MAX - evidence, unused);
            scored.push((score, name, fits));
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
        let is_part = |name: &&String| {
            let mut samples = guess.fits.iter().zip(rows);
            !rows.is_empty() && samples.all(|(fit, row)| has(fit, name, row.get(position)))
        };
        let name = fields.find(is_part).cloned();
        names.push(name);
    }
    names
}
