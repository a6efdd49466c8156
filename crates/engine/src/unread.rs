//! Which tables were not read. A sink must not show such a table as empty.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{Origin, TableInfo, TableSchema};

/// What a sink has seen of a stream, from which follows which of its tables were not read.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    filled: BTreeSet<String>,
    stores: BTreeSet<String>,
    raw_stores: BTreeSet<String>,
    /// Those of them with raw entries that failed in no table's name: unknown keys, and guesses.
    unknown_stores: BTreeSet<String>,
    /// By table, why one of its entries could not be decoded.
    failures: BTreeMap<String, String>,
}

/// Most names are there already, and those cost no allocation.
fn insert(names: &mut BTreeSet<String>, name: &str) {
    if !names.contains(name) {
        names.insert(name.to_owned());
    }
}

impl Evidence {
    /// The table that a raw entry failed to become a row of, and why, if its `reason` says so.
    pub fn failure(reason: &str) -> Option<(&str, &str)> {
        reason.split_once(": ").filter(|(table, _)| !table.contains(' '))
    }

    /// Records that the source has `store`.
    pub fn note_store(&mut self, store: &str) {
        insert(&mut self.stores, store);
    }

    /// Records that the table called `table` has a row.
    pub fn note_filled(&mut self, table: &str) {
        insert(&mut self.filled, table);
    }

    /// Records a raw entry. An empty `reason` is one that was not looked up.
    pub fn note_raw(&mut self, store: &str, reason: &str) {
        self.note_store(store);
        insert(&mut self.raw_stores, store);
        match Evidence::failure(reason) {
            Some((table, _)) if self.has_failure(table) => {}
            Some((table, failure)) => {
                _ = self.failures.insert(table.to_owned(), failure.to_owned())
            }
            None if reason.is_empty() => {}
            None => self.note_unknown_keys(store),
        }
    }

    /// Records that `store` has a raw entry whose reason names no table.
    pub fn note_unknown_keys(&mut self, store: &str) {
        insert(&mut self.unknown_stores, store);
    }

    /// Whether an entry of `table` is known not to decode.
    pub fn has_failure(&self, table: &str) -> bool {
        self.failures.contains_key(table)
    }

    /// Records the stores that `other` has seen. Returns whether any of them is new.
    pub fn absorb(&mut self, other: &Evidence) -> bool {
        let size = |it: &Evidence| it.stores.len() + it.raw_stores.len() + it.unknown_stores.len();
        let before = size(self);
        self.stores.extend(other.stores.iter().cloned());
        self.raw_stores.extend(other.raw_stores.iter().cloned());
        self.unknown_stores.extend(other.unknown_stores.iter().cloned());
        size(self) > before
    }

    /// The tables of `schema` that are empty only because they were not read, each with the reason.
    pub fn unread(&self, schema: &TableSchema) -> BTreeMap<String, String> {
        let empty = schema.iter().filter(|(_, table)| !self.filled.contains(table.name()));
        let with_reason = |(id, table): (_, &TableInfo)| {
            Some((table.name().to_owned(), self.reason(schema, table, schema.origin(id))?))
        };
        empty.filter_map(with_reason).collect()
    }

    fn reason(&self, schema: &TableSchema, table: &TableInfo, origin: &Origin) -> Option<String> {
        let mut sources = origin.derived_from.iter().map(String::as_str).chain([table.name()]);
        let failure = sources.find_map(|source| self.failures.get(source));
        if origin.if_empty.is_some() && failure.and(origin.newer.as_ref()).is_none() {
            return origin.if_empty.clone();
        }
        let store = origin.store.as_ref()?;
        match (failure, &origin.newer) {
            (Some(failure), None) => {
                return Some(format!("none of its entries could be decoded: {failure}"));
            }
            (Some(failure), Some(newer)) => {
                return Some(format!("{newer}, which none of its entries fits: {failure}"));
            }
            (None, Some(newer)) if self.unknown_stores.contains(store) => {
                return Some(format!(
                    "{newer}. Its entries may have moved, as store `{store}` has unknown keys"
                ));
            }
            (None, _) => {}
        }
        // A guess shows nothing of whether another layout fits the store.
        let counts = |table: &str| {
            origin.guess.is_some()
                || schema.find(table).is_some_and(|id| schema.origin(id).guess.is_none())
        };
        let is_filled = |table: &str| self.filled.contains(table) && counts(table);
        if self.raw_stores.contains(store) && !tables_of(schema, store).any(is_filled) {
            return Some(format!("its layout matches none of the keys of store `{store}`"));
        }
        if self.stores.contains(store) || origin.is_store_optional {
            return None;
        }
        // A store may only have had no write yet. One without a layout beside it suggests a wrong name.
        let other = self.raw_stores.iter().find(|raw| tables_of(schema, raw).next().is_none())?;
        Some(format!("the source has shown no store `{store}`, and no layout is for its `{other}`"))
    }
}

fn tables_of<'a>(schema: &'a TableSchema, store: &'a str) -> impl Iterator<Item = &'a str> {
    let own =
        schema.iter().filter(move |(id, _)| schema.origin(*id).store.as_deref() == Some(store));
    own.map(|(_, table)| table.name())
}

#[cfg(test)]
mod tests {
    use rowcast_table::{Layout, TableDecoder, Types};

    use super::*;

    /// The unread tables of a layout for `game`, with a word of each reason.
    #[track_caller]
    fn check(filled: &[&str], raw: &[(&str, &str)], expected: &[(&str, &str)]) {
        let layout = "store = 'game'
            entry = [{ table = 'scores', key = '0x01', value = 'int' }, { table = 'bans', key = '0x02', value = 'int' }]";
        let layout = Layout::parse("game.toml", layout).unwrap();
        let mut evidence = Evidence::default();
        for table in filled {
            evidence.note_filled(table);
            evidence.note_store("game");
        }
        raw.iter().for_each(|(store, reason)| evidence.note_raw(store, reason));
        let unread = evidence.unread(layout.decoder(&Types::default(), None).unwrap().schema());
        assert_eq!(unread.len(), expected.len(), "{unread:?}");
        assert!(expected.iter().all(|(table, word)| unread[*table].contains(word)), "{unread:?}");
    }

    #[test]
    fn an_empty_table_is_unread_only_where_entries_may_be_its_own() {
        let unknown = "no decoder knows this key";
        check(&[], &[], &[]);
        check(&["scores"], &[("game", unknown), ("other", unknown)], &[]);
        check(&["scores"], &[("game", "scores: not an integer")], &[]);
        check(&["scores"], &[("game", "bans: not an integer")], &[("bans", "not an integer")]);
        check(&[], &[("game", unknown)], &[("bans", "keys of"), ("scores", "keys of")]);
        check(&[], &[("Game", unknown)], &[("bans", "`Game`"), ("scores", "`Game`")]);
    }
}
