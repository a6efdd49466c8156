use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::key::leading_bytes;
use super::{Layout, LayoutFile};
use crate::NamedDecoder;

/// Stands for the store of a decoder that names none.
const ANY_STORE: &str = "";

/// How some layouts map keys to rows, in a form that can be stored.
///
/// Rows do not keep their bytes. So entries can be added, but changing or removing one that has made
/// rows takes a load of the whole state. The columns alone would not show such a change. A guess
/// may change freely, as its entries stay in the raw table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayoutSignature(BTreeMap<String, Vec<Rule>>);

/// An entry or a skip. A store's rules are in the order in which they are tried.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Rule {
    #[serde(rename = "reading")]
    mapping: Mapping,
    require: BTreeSet<String>,
    versions: Option<Vec<u64>>,
    #[serde(rename = "contracts")]
    selectors: BTreeSet<String>,
    /// That of its table, from [`fingerprints`].
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_guess: bool,
}

/// What decides the row that a key and a value become.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Mapping {
    /// `None` for a skip.
    table: Option<String>,
    key: String,
    value: String,
    constants: BTreeMap<String, String>,
    rename: BTreeMap<String, String>,
    primary_key: Option<BTreeSet<String>>,
}

fn normalized(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn may_overlap(a: &[u8], b: &[u8]) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// By table, a hash of its entries and of the earlier ones that may take their keys.
pub(super) fn fingerprints(file: &LayoutFile) -> BTreeMap<String, String> {
    let rules: Vec<Rule> = Rule::unmarked(file).collect();
    let mut hashes = BTreeMap::<&String, Sha256>::new();
    for (position, rule) in rules.iter().enumerate() {
        let Some(table) = &rule.mapping.table else { continue };
        let ahead: Vec<&Rule> = rules[..position].iter().filter(|it| it.may_shadow(rule)).collect();
        let json = serde_json::to_vec(&(&file.store, ahead, rule)).unwrap_or_default();
        hashes.entry(table).or_default().update(json);
    }
    let digest = |hash: Sha256| hex::encode(&hash.finalize()[..8]);
    hashes.into_iter().map(|(table, hash)| (table.clone(), digest(hash))).collect()
}

impl Rule {
    fn all_of(Layout { file, .. }: &Layout) -> impl Iterator<Item = Rule> {
        let fingerprints = fingerprints(file);
        Rule::unmarked(file).map(move |rule| {
            let table = rule.mapping.table.as_ref();
            let fingerprint = table.and_then(|table| fingerprints.get(table)).cloned();
            Rule { fingerprint, is_guess: table.is_some_and(|table| file.guesses(table)), ..rule }
        })
    }

    fn unmarked(file: &LayoutFile) -> impl Iterator<Item = Rule> {
        let rule = |mapping: Mapping, versions: &Option<Vec<u64>>, require: &[String]| Rule {
            mapping,
            require: require.iter().cloned().collect(),
            versions: versions.clone().or(file.versions.clone()),
            selectors: file.scope.iter().flat_map(|scope| scope.selectors.clone()).collect(),
            ..Rule::default()
        };
        let entries = file.entry.iter().map(move |entry| {
            let mapping = Mapping {
                table: Some(entry.table.get_ref().clone()),
                key: normalized(entry.key.get_ref()),
                value: normalized(entry.value.get_ref()),
                constants: entry.constants.clone(),
                rename: entry.rename.clone(),
                primary_key: entry.primary_key.clone().map(BTreeSet::from_iter),
            };
            rule(mapping, &entry.versions, &entry.require)
        });
        entries.chain(file.skip.iter().map(move |skip| {
            let value =
                skip.value.as_ref().map(|value| normalized(value.get_ref())).unwrap_or_default();
            let mapping =
                Mapping { key: normalized(skip.key.get_ref()), value, ..Mapping::default() };
            rule(mapping, &skip.versions, &[])
        }))
    }

    fn maps_as(&self, next: &Rule) -> bool {
        self.mapping == next.mapping
            && self.selectors.is_subset(&next.selectors)
            && self.selectors.is_empty() == next.selectors.is_empty()
    }

    /// Whether `next` matches every key that this did, and makes the same row of it.
    fn is_kept_by(&self, next: &Rule) -> bool {
        let has_versions = match (&self.versions, &next.versions) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(old), Some(new)) => old.iter().all(|version| new.contains(version)),
        };
        self.maps_as(next) && has_versions && self.require == next.require
    }

    /// Whether this is a guess whose table `new` makes in another way, or no longer. Without any
    /// rules for its store, it was more likely forgotten.
    fn is_changed_guess(&self, new: &[Rule]) -> bool {
        let is_given = new.iter().any(|next| next.mapping.table.is_some());
        self.is_guess && is_given && new.iter().all(|next| next.fingerprint != self.fingerprint)
    }

    /// Whether this, tried first, may take a key from `other`, to judge by how their keys begin.
    fn may_shadow(&self, other: &Rule) -> bool {
        let versions = self.versions.as_ref().zip(other.versions.as_ref());
        let is_for_store = self.selectors.is_empty() && other.selectors.is_empty();
        (self.mapping.table.is_some() || other.mapping.table.is_some())
            && versions.is_none_or(|(ours, theirs)| ours.iter().any(|it| theirs.contains(it)))
            && (is_for_store || !self.selectors.is_disjoint(&other.selectors))
            && may_overlap(&leading_bytes(&self.mapping.key), &leading_bytes(&other.mapping.key))
    }
}

impl LayoutSignature {
    /// That of a program's own `decoders`, and of the `layouts` that are tried after them.
    pub fn of(layouts: &[Layout], decoders: &[NamedDecoder]) -> LayoutSignature {
        let mut signature = LayoutSignature::default();
        for NamedDecoder { name, decoder } in decoders {
            // Its keys are not known, so it claims them all, and only its name says what they mean.
            let rules = signature.0.entry(decoder.store().unwrap_or(ANY_STORE).into()).or_default();
            for table in decoder.schema().tables() {
                let (table, value) = (Some(table.name().to_owned()), format!("decoder {name}"));
                let mapping = Mapping { table, value, ..Mapping::default() };
                rules.push(Rule { mapping, ..Rule::default() });
            }
        }
        for layout in layouts {
            signature.0.entry(layout.store().to_owned()).or_default().extend(Rule::all_of(layout));
        }
        signature
    }

    /// The part for the stores that a source `has_shown`. The others have no rows, and may change.
    #[must_use]
    pub fn in_use(&self, has_shown: impl Fn(&String) -> bool) -> LayoutSignature {
        let mut signature = self.clone();
        signature.0.retain(|store, _| store == ANY_STORE || has_shown(store));
        signature
    }

    /// Each store's rules, with those that `next` has for it.
    fn paired<'a>(&'a self, next: &'a LayoutSignature) -> impl Iterator<Item = [&'a [Rule]; 2]> {
        self.0.iter().map(|(store, old)| [&old[..], next.0.get(store).map_or(&[], Vec::as_slice)])
    }

    /// The tables with an entry that `next` has changed or lacks.
    pub fn changed_tables(&self, next: &LayoutSignature) -> Vec<String> {
        let lost = self.paired(next).flat_map(|[old, new]| {
            old.iter().filter(move |rule| !new.iter().any(|next| rule.maps_as(next)))
        });
        let tables = lost.filter_map(|rule| rule.mapping.table.clone());
        tables.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Why a change to `next` takes a load of the whole state, if it does.
    pub fn conflict_with(&self, next: &LayoutSignature) -> Option<String> {
        self.paired(next).find_map(|[old, new]| {
            (0..old.len()).find_map(|position| conflict(&old[..position], &old[position], new))
        })
    }

    /// The tables that are guesses.
    pub fn guesses(&self) -> BTreeSet<&str> {
        let guesses = self.0.values().flatten().filter(|rule| rule.is_guess);
        guesses.filter_map(|rule| rule.mapping.table.as_deref()).collect()
    }

    /// Whether a change to `next` has a sink empty or drop one of those.
    pub fn changes_guess(&self, next: &LayoutSignature) -> bool {
        self.paired(next).any(|[old, new]| old.iter().any(|rule| rule.is_changed_guess(new)))
    }

    /// The stores that it has rules for.
    pub fn stores(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether it has rules for `store`.
    pub fn has_store(&self, store: &str) -> bool {
        self.0.contains_key(store)
    }

    /// This signature, with the rules of `earlier` for the stores that it lacks.
    #[must_use]
    pub fn with_fallback(mut self, earlier: &LayoutSignature) -> LayoutSignature {
        for (store, rules) in &earlier.0 {
            self.0.entry(store.clone()).or_insert_with(|| rules.clone());
        }
        self
    }
}

/// Why the rules in `new` may decode the keys of `rule` differently. It came after `earlier`.
fn conflict(earlier: &[Rule], rule: &Rule, new: &[Rule]) -> Option<String> {
    let table = rule.mapping.table.as_ref();
    if rule.is_changed_guess(new) {
        return None;
    }
    let Some(kept) = new.iter().position(|next| rule.is_kept_by(next)) else {
        return Some(table.map_or("a layout no longer skips what it did".to_owned(), |table| {
            format!("table {table} would go stale, as the layout that filled it has changed or is not given")
        }));
    };
    if let (false, true, Some(table)) = (rule.is_guess, new[kept].is_guess, table) {
        return Some(format!("table {table} is now a guess, whose entries must also be raw"));
    }
    let was_ahead =
        |next: &Rule| earlier.iter().any(|old| old.is_kept_by(next) && old.may_shadow(rule));
    let key =
        &new[..kept].iter().find(|next| next.may_shadow(rule) && !was_ahead(next))?.mapping.key;
    Some(match table {
        Some(table) => format!(
            "table {table} would go stale, as `{key}` now comes before its entry and may take its keys"
        ),
        None => format!("`{key}` may take keys that a layout has skipped"),
    })
}

impl Layout {
    /// Its entries' key patterns that may take keys from `other`, to judge by how they begin.
    pub fn overlaps(&self, other: &Layout) -> impl Iterator<Item = String> {
        let is_comparable =
            self.store() == other.store() && !self.is_scoped() && !other.is_scoped();
        // A pattern without a prefix is tried last, and would overlap everything.
        let theirs = Rule::unmarked(&other.file).map(|rule| leading_bytes(&rule.mapping.key));
        let theirs: Vec<_> = theirs.filter(|start| is_comparable && !start.is_empty()).collect();
        Rule::unmarked(&self.file).map(|rule| rule.mapping.key).filter(move |key| {
            let ours = leading_bytes(key);
            theirs.iter().any(|theirs| may_overlap(&ours, theirs))
        })
    }
}
