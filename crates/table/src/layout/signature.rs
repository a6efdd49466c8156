use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::key::leading_bytes;
use super::{ContractSelector, Layout};
use crate::NamedDecoder;

/// Stands for the store of a decoder that names none.
const ANY_STORE: &str = "";

/// What some layouts say their keys mean, in a form that can be stored.
///
/// Rows keep no bytes, so an entry that has made some can be added to, but changing or removing it
/// takes the whole state again. This tells the two apart, where the columns would not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayoutSignature(BTreeMap<String, Vec<Claim>>);

/// An entry or a skip. A store's are in the order in which they are tried.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    reading: Reading,
    require: BTreeSet<String>,
    versions: Option<Vec<u64>>,
    contracts: BTreeSet<String>,
}

/// What decides the row that a key and a value become.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Reading {
    /// Nothing for a skip.
    table: Option<String>,
    key: String,
    value: String,
    constants: BTreeMap<String, String>,
    rename: BTreeMap<String, String>,
    primary_key: Option<BTreeSet<String>>,
}

fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn may_overlap(a: &[u8], b: &[u8]) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

impl Claim {
    fn all_of(Layout { file, .. }: &Layout) -> impl Iterator<Item = Claim> {
        let claim = |reading: Reading, versions: &Option<Vec<u64>>, require: &[String]| Claim {
            reading,
            require: require.iter().cloned().collect(),
            versions: versions.clone().or(file.versions.clone()),
            contracts: file.contract.iter().flat_map(choices).collect(),
        };
        let entries = file.entry.iter().map(move |entry| {
            let reading = Reading {
                table: Some(entry.table.get_ref().clone()),
                key: tidy(entry.key.get_ref()),
                value: tidy(entry.value.get_ref()),
                constants: entry.constants.clone(),
                rename: entry.rename.clone(),
                primary_key: entry.primary_key.clone().map(BTreeSet::from_iter),
            };
            claim(reading, &entry.versions, &entry.require)
        });
        entries.chain(file.skip.iter().map(move |skip| {
            let value = skip.value.as_ref().map(|value| tidy(value.get_ref())).unwrap_or_default();
            let reading = Reading { key: tidy(skip.key.get_ref()), value, ..Reading::default() };
            claim(reading, &skip.versions, &[])
        }))
    }

    fn reads_as(&self, next: &Claim) -> bool {
        self.reading == next.reading
            && self.contracts.is_subset(&next.contracts)
            && self.contracts.is_empty() == next.contracts.is_empty()
    }

    /// Whether `next` also takes all that this has taken.
    fn goes_on_in(&self, next: &Claim) -> bool {
        let has_versions = match (&self.versions, &next.versions) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(old), Some(new)) => old.iter().all(|version| new.contains(version)),
        };
        self.reads_as(next) && has_versions && self.require == next.require
    }

    /// Whether this, tried first, may take a key from `other`, to judge by how their keys begin.
    fn may_hide(&self, other: &Claim) -> bool {
        let versions = self.versions.as_ref().zip(other.versions.as_ref());
        let is_for_store = self.contracts.is_empty() && other.contracts.is_empty();
        (self.reading.table.is_some() || other.reading.table.is_some())
            && versions.is_none_or(|(ours, theirs)| ours.iter().any(|it| theirs.contains(it)))
            && (is_for_store || !self.contracts.is_disjoint(&other.contracts))
            && may_overlap(&leading_bytes(&self.reading.key), &leading_bytes(&other.reading.key))
    }
}

fn choices(
    ContractSelector { addresses, code_ids, items }: &ContractSelector,
) -> impl Iterator<Item = String> {
    addresses.iter().chain(items).cloned().chain(code_ids.iter().map(u64::to_string))
}

impl LayoutSignature {
    /// That of a program's own `decoders`, and of the `layouts` that are tried after them.
    pub fn of(layouts: &[Layout], decoders: &[NamedDecoder]) -> LayoutSignature {
        let mut meanings = LayoutSignature::default();
        for NamedDecoder { name, decoder } in decoders {
            // Its keys are not known, so it claims them all, and only its name says what they mean.
            let claims = decoder.schema().tables().iter().map(|table| {
                let (table, value) = (Some(table.name().to_owned()), format!("decoder {name}"));
                Claim {
                    reading: Reading { table, value, ..Reading::default() },
                    ..Claim::default()
                }
            });
            let store = decoder.store().unwrap_or(ANY_STORE);
            meanings.0.entry(store.to_owned()).or_default().extend(claims);
        }
        for layout in layouts {
            meanings.0.entry(layout.store().to_owned()).or_default().extend(Claim::all_of(layout));
        }
        meanings
    }

    /// Those of the stores that a source `has_shown`. The others have made no rows, and may change freely.
    #[must_use]
    pub fn in_use(&self, has_shown: impl Fn(&String) -> bool) -> LayoutSignature {
        LayoutSignature(
            self.0
                .clone()
                .into_iter()
                .filter(|(store, _)| store == ANY_STORE || has_shown(store))
                .collect(),
        )
    }

    /// Each store's claims, with those that `next` has for it.
    fn beside<'a>(&'a self, next: &'a LayoutSignature) -> impl Iterator<Item = [&'a [Claim]; 2]> {
        self.0
            .iter()
            .map(|(store, old)| [&old[..], next.0.get(store).map_or(&[][..], Vec::as_slice)])
    }

    /// The tables with an entry that `next` has changed or lacks.
    pub fn withdrawn(&self, next: &LayoutSignature) -> Vec<String> {
        let lost = self.beside(next).flat_map(|[old, new]| {
            old.iter().filter(move |claim| !new.iter().any(|next| claim.reads_as(next)))
        });
        let tables = lost.filter_map(|claim| claim.reading.table.clone());
        tables.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Why only a whole state can take the tables from these meanings to `next`, if that is so.
    pub fn objection(&self, next: &LayoutSignature) -> Option<String> {
        self.beside(next).find_map(|[old, new]| {
            (0..old.len()).find_map(|position| objection(&old[..position], &old[position], new))
        })
    }

    /// Whether they say anything of `store`.
    pub fn has_store(&self, store: &str) -> bool {
        self.0.contains_key(store)
    }

    /// These, and for the stores that they say nothing of, those of `earlier`.
    #[must_use]
    pub fn over(mut self, earlier: &LayoutSignature) -> LayoutSignature {
        for (store, claims) in &earlier.0 {
            self.0.entry(store.clone()).or_insert_with(|| claims.clone());
        }
        self
    }
}

/// Why `new` may not treat the keys of `claim`, which came after `earlier`, as that did.
fn objection(earlier: &[Claim], claim: &Claim, new: &[Claim]) -> Option<String> {
    let table = claim.reading.table.as_ref();
    let Some(kept) = new.iter().position(|next| claim.goes_on_in(next)) else {
        return Some(table.map_or("a layout no longer skips what it did".to_owned(), |table| {
            format!("table {table} would go stale, as the layout that filled it has changed or is not given")
        }));
    };
    let was_ahead =
        |next: &Claim| earlier.iter().any(|old| old.goes_on_in(next) && old.may_hide(claim));
    let key =
        &new[..kept].iter().find(|next| next.may_hide(claim) && !was_ahead(next))?.reading.key;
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
        let keys = |layout: &Layout| -> Vec<String> {
            let entries = layout.file.entry.iter().map(|entry| &entry.key);
            entries
                .chain(layout.file.skip.iter().map(|skip| &skip.key))
                .map(|key| tidy(key.get_ref()))
                .collect()
        };
        let is_comparable =
            self.store() == other.store() && self.contract().or(other.contract()).is_none();
        // A pattern without a prefix is tried last, and would overlap everything.
        let theirs: Vec<Vec<u8>> = keys(other)
            .iter()
            .map(|key| leading_bytes(key))
            .filter(|start| is_comparable && !start.is_empty())
            .collect();
        keys(self).into_iter().filter(move |key| {
            let ours = leading_bytes(key);
            theirs.iter().any(|theirs| may_overlap(&ours, theirs))
        })
    }
}
