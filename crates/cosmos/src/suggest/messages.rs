//! The message that a group of values is, as far as the evidence singles one out.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rowcast_table::{Fit, Types, Value};

use super::Sample;

/// The roots of the packages that every chain has. Small messages of theirs fit nearly anything.
const STANDARD_ROOTS: [&str; 8] =
    ["cosmos", "ibc", "google", "tendermint", "cometbft", "cosmwasm", "rowcast", "capability"];

/// With so much [evidence](Fit::evidence), a fit is no accident of a number or two.
const TELLING: usize = 3;

/// A message that every sample is exactly.
pub(super) struct Candidate<'t> {
    pub(super) name: &'t str,
    pub(super) fits: Vec<Fit>,
    /// Whether the keys spell its name.
    is_named: bool,
    /// Whether its package is the store's.
    is_own: bool,
    /// Whether it is for transactions, queries, events or genesis files, and so seldom stored.
    is_transient: bool,
    evidence: usize,
    /// Its fields that no sample has.
    unused: usize,
}

/// What is known of a group's message.
pub(super) struct Choice<'t> {
    /// The one that stands out, and why.
    pub(super) chosen: Option<(Candidate<'t>, &'static str)>,
    /// Whether only its missing fields, or its version, set the next one apart.
    pub(super) is_close: bool,
    /// The others that fit, the likeliest first.
    pub(super) others: Vec<&'t str>,
}

fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// `Order_Book` as `orderbook`.
fn folded(word: &[u8]) -> Vec<u8> {
    word.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

impl Candidate<'_> {
    /// Less is likelier.
    fn rank(&self) -> (bool, bool, bool, Reverse<usize>) {
        (!self.is_named, self.is_transient, !self.is_own, Reverse(self.evidence))
    }

    fn is_standard(&self) -> bool {
        STANDARD_ROOTS.iter().any(|root| self.name.split('.').next() == Some(root))
    }

    /// Whether it is worth a mention. Anything fits an empty value, and much fits a number or two.
    fn is_plausible(&self) -> bool {
        let has_fields = self.fits.iter().any(|fit| !fit.present.is_empty());
        !self.is_transient && (self.is_own && has_fields || self.evidence >= TELLING)
    }

    /// Why it may be chosen, if no other is as likely. It `is_sole` if no other of its package fits.
    fn grounds(&self, samples: &[Sample], is_sole: bool) -> Option<&'static str> {
        let is_standard = self.is_standard();
        let declared = self.fits.first().map_or(0, |fit| fit.declared);
        let is_telling = self.evidence >= TELLING && 2 * self.unused <= declared;
        if self.is_named && (self.is_own || self.evidence >= TELLING) {
            Some("the key has its name")
        } else if self.is_transient {
            None
        } else if self.is_own && (is_telling || !is_standard && self.unused == 0 && declared > 0) {
            Some("no other of the store's package does as well")
        } else if self.is_own && is_sole && !is_standard && self.evidence > 0 {
            Some("it is the only one of the store's package that does")
        } else if is_telling && self.is_in_keys(samples) {
            Some("each key repeats a field of it")
        } else {
            (!is_standard && self.evidence >= 2 * TELLING && is_telling)
                .then_some("no other fits as well")
        }
    }

    /// Whether each key ends in the text of a field, as a balance's does in its denom.
    fn is_in_keys(&self, samples: &[Sample]) -> bool {
        let ends_key = |key: &[u8], value: &Value| match value {
            Value::Text(text) => text.as_str().len() > 2 && key.ends_with(text.as_str().as_bytes()),
            _ => false,
        };
        let mut pairs = self.fits.iter().zip(samples);
        self.unused == 0
            && pairs.all(|(fit, (key, _))| fit.present.iter().any(|(_, it)| ends_key(key, it)))
    }
}

pub(super) fn choose<'t>(
    types: &'t Types,
    store: &str,
    prefix: &[u8],
    samples: &[Sample],
) -> Choice<'t> {
    let mut candidates = candidates(types, store, prefix, samples);
    // Of one message in several versions of its package, the last is the likeliest to be stored.
    candidates.sort_by_key(|it| (it.rank(), it.unused, Reverse(it.name)));
    let is_rival = |best: &Candidate, other: &Candidate| {
        let is_other_version = best.is_own && split(best.name).1 == split(other.name).1;
        // A zero is not written, so fewer missing fields decide only if none is missing.
        other.rank() == best.rank() && !is_other_version && (best.unused > 0 || other.unused == 0)
    };
    let grounds = match &candidates[..] {
        [best, rest @ ..] if !rest.iter().any(|it| is_rival(best, it)) => {
            best.grounds(samples, !rest.iter().any(|it| it.is_own && !it.is_transient))
        }
        _ => None,
    };
    let is_close = matches!(&candidates[..], [best, next, ..] if best.rank() == next.rank());
    let has_own = candidates.iter().any(|it| it.is_own && it.is_plausible());
    let chosen = grounds.map(|grounds| (candidates.remove(0), grounds));
    let has_better = has_own || chosen.is_some();
    candidates.retain(|it| it.is_plausible() && (it.is_own || !has_better || !it.is_standard()));
    Choice { chosen, is_close, others: candidates.iter().map(|it| it.name).collect() }
}

fn candidates<'t>(
    types: &'t Types,
    store: &str,
    prefix: &[u8],
    samples: &[Sample],
) -> Vec<Candidate<'t>> {
    let is_store = |step: &str| folded(step.as_bytes()) == folded(store.as_bytes());
    let is_module = |name: &str| split(name).0.split('.').skip(1).any(is_store);
    // A chain's name begins all its packages, and may also be that of one module.
    let has_module = types.names().any(is_module);
    let is_own =
        |name: &str| is_module(name) || !has_module && split(name).0.split('.').any(is_store);

    let is_single = samples.len() == 1;
    let words = match samples {
        [(key, _)] if key.starts_with(b"p_") || folded(key) == b"params" => {
            vec![b"params".to_vec()]
        }
        _ => prefix.split(|byte| b"/-".contains(byte)).take(1).map(folded).collect(),
    };
    let candidate = |name: &'t str| {
        let (outer, last) = split(name);
        let is_params = last == "Params";
        let is_map_entry = last.ends_with("Entry") && types.find(outer).is_some();
        // A module has one set of parameters, and no other module's.
        if is_map_entry || outer == "rowcast.storage" || is_params && !(is_single && is_own(name)) {
            return None;
        }
        let fits = samples.iter().map(|(_, value)| types.fit(name, value));
        let fits = fits.collect::<Option<Vec<Fit>>>()?;
        let used: BTreeSet<&String> =
            fits.iter().flat_map(|it| &it.present).map(|it| &it.0).collect();
        Some(Candidate {
            name,
            is_named: prefix.len() > 1 && words.contains(&folded(last.as_bytes()))
                || is_params && words == [b"params"],
            is_own: is_own(name),
            is_transient: ["Msg", "Query", "Event", "Genesis"]
                .iter()
                .any(|it| last.starts_with(it))
                || ["Request", "Response", "Req"].iter().any(|it| last.ends_with(it)),
            evidence: fits.iter().map(|fit| fit.evidence).max()?,
            unused: fits.first()?.declared - used.len(),
            fits,
        })
    };
    types.names().filter_map(candidate).collect()
}
