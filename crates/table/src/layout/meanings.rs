use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::key::leading_bytes;
use super::{ContractSelector, Layout};

/// What some layouts say their keys mean, in a form that can be stored.
///
/// Rows keep no bytes, so an entry that has made some can be added to, but changing or removing it
/// takes the whole state again. This tells the two apart, where the columns would not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meanings(BTreeMap<String, Tables>);

/// Within a store. What is skipped is under the empty name.
type Tables = BTreeMap<String, BTreeSet<String>>;

fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Meanings {
    /// Those of `layouts`.
    pub fn of(layouts: &[Layout]) -> Meanings {
        let mut meanings = Meanings::default();
        for Layout { file, .. } in layouts {
            let tables = meanings.0.entry(file.store.clone()).or_default();
            for entry in &file.entry {
                let own = tables.entry(entry.table.get_ref().clone()).or_default();
                let constants: Vec<&str> = entry.constants.values().map(String::as_str).collect();
                own.insert(tidy(&format!(
                    "{} {} = {}",
                    constants.join(" "),
                    entry.key,
                    entry.value
                )));
                if let Some(ContractSelector { addresses, code_ids, items }) = &file.contract {
                    let chosen = addresses
                        .iter()
                        .chain(items)
                        .cloned()
                        .chain(code_ids.iter().map(u64::to_string));
                    own.extend(chosen.map(|choice| format!("contract {choice}")));
                }
            }
            for skip in &file.skip {
                tables.entry(String::new()).or_default().insert(tidy(skip.key.get_ref()));
            }
        }
        meanings
    }

    /// The tables with an entry that `next` has changed or lacks. The empty name stands for skips.
    pub fn withdrawn(&self, next: &Meanings) -> Vec<String> {
        let tables = self
            .0
            .iter()
            .flat_map(|(store, tables)| tables.iter().map(move |table| (store, table)));
        let is_kept = |store: &String, table: &String, old: &BTreeSet<String>| {
            next.0
                .get(store)
                .and_then(|tables| tables.get(table))
                .is_some_and(|new| old.is_subset(new))
        };
        tables
            .filter(|(store, (table, old))| !is_kept(store, table, old))
            .map(|(_, (table, _))| table.clone())
            .collect()
    }

    /// Why only a whole state can take the tables from these meanings to `next`, if that is so.
    pub fn objection(&self, next: &Meanings) -> Option<String> {
        self.withdrawn(next).first().map(|table| match table.as_str() {
            "" => "a layout no longer skips what it did".to_owned(),
            _ => format!("table {table} would go stale, as the layout that filled it has changed or is not given"),
        })
    }

    /// Whether they say anything of `store`.
    pub fn has_store(&self, store: &str) -> bool {
        self.0.contains_key(store)
    }

    /// These, and for the stores that they say nothing of, those of `earlier`.
    #[must_use]
    pub fn over(mut self, earlier: &Meanings) -> Meanings {
        for (store, tables) in &earlier.0 {
            self.0.entry(store.clone()).or_insert_with(|| tables.clone());
        }
        self
    }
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
            theirs.iter().any(|theirs| theirs.starts_with(&ours) || ours.starts_with(theirs))
        })
    }
}
