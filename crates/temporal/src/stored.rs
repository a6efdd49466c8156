//! What the sink holds, read back.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Condition, Feed, Select};
use rowcast_table::{Key, Text, Value};
use sha2::{Digest, Sha256};

use crate::history::Id;
use crate::record::{FORMAT, Record, Subject};
use crate::tables::{FORGOTTEN, NamedRow, Table};
use crate::{Error, Result};

/// The histories that one step reads back.
const BATCH_BYTES: i64 = 4 << 20;
const PAGE_ROWS: usize = 1000;

/// Rows, each with its owner.
type Rows = Vec<(Id, NamedRow)>;

/// A run or a Schedule as the sink holds it.
pub(crate) struct Stored {
    pub(crate) record: Record,
    pub(crate) has_unreadable_payloads: bool,
    /// Where it is from, if it was accepted in this very step and so is not in the sink yet.
    pub(crate) origin: Option<String>,
}

pub(crate) fn rows(feed: &mut Feed, table: &Table, select: Select) -> Result<Rows> {
    Ok(feed.select(select.clone())?.into_iter().map(|row| table.named(&select, row)).collect())
}

/// The rows that a [`Select`] gives, a page at a time.
pub(crate) struct Pages {
    table: &'static Table,
    select: Select,
    after: Option<Key>,
}

impl Pages {
    pub(crate) fn new(table: &'static Table, select: Select) -> Pages {
        Pages { table, select: select.limit(PAGE_ROWS), after: None }
    }

    /// The sizes of the originals, and their counts of unreadable payloads.
    pub(crate) fn of_originals(subject: Subject, namespace: Option<&str>) -> Pages {
        let table = subject.originals();
        let mut select = table.select(&["size", "unreadable_payloads"]);
        select.conditions.extend(namespace.map(|name| table.equals("namespace", name)));
        Pages::new(table, select)
    }

    pub(crate) fn next(&mut self, feed: &mut Feed) -> Result<Option<Rows>> {
        let mut select = self.select.clone();
        select.conditions.extend(self.after.take().map(Condition::After));
        let rows = rows(feed, self.table, select)?;
        self.after = rows.last().map(|(_, row)| row.key());
        Ok(self.after.is_some().then_some(rows))
    }
}

/// Splits a page of [`Pages::of_originals`] into the ids that can be read back at once.
pub(crate) fn batches(page: &[(Id, NamedRow)]) -> impl Iterator<Item = Vec<Id>> {
    let mut bytes = 0;
    let batches = page.split_inclusive(move |(_, row)| {
        bytes += row.int("size");
        let is_full = bytes >= BATCH_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    });
    batches.map(|batch| batch.iter().map(|(id, _)| id.clone()).collect())
}

pub(crate) fn originals<'a>(
    feed: &mut Feed,
    subject: Subject,
    ids: impl IntoIterator<Item = &'a Id>,
) -> Result<BTreeMap<Id, Stored>> {
    let mut columns = vec!["format", "server", "server_state", "revision", "stored_values"];
    columns.extend(["lacks_values", "unreadable_payloads", "hidden_payloads", "description"]);
    columns.extend((subject == Subject::Run).then_some("history"));
    let (table, mut found) = (subject.originals(), BTreeMap::new());
    for (id, mut row) in rows(feed, table, table.select_of(ids, &columns))? {
        if row.int("format") != FORMAT {
            return Err(Error::newer(&id.to_string()));
        }
        let record = Record {
            server: row.string("server"),
            server_state: row.string("server_state"),
            revision: row.string("revision"),
            values: row.string("stored_values").unwrap_or_default(),
            lacks_values: *row.get("lacks_values") == Value::Bool(true),
            hidden_payloads: row.int("hidden_payloads"),
            description: row.take_bytes("description"),
            history: if subject == Subject::Run { row.take_bytes("history") } else { Vec::new() },
            is_stored: true,
            subject: subject.into(),
            ..Record::default()
        };
        let has_unreadable_payloads = row.int("unreadable_payloads") > 0;
        found.insert(id, Stored { record, has_unreadable_payloads, origin: None });
    }
    Ok(found)
}

/// What marks a workflow id as forgotten, in one namespace or in all. It holds only a hash, as the
/// id itself may be what had to be erased.
pub(crate) fn tombstone(namespace: Option<&Text>, workflow_id: Option<&Text>) -> Id {
    let hash = hex::encode(Sha256::digest(workflow_id.map(Text::to_bytes).unwrap_or_default()));
    Id::of_key(&[namespace.cloned().unwrap_or_default().into(), hash.as_str().into()])
}

/// Those of `runs` whose workflow id is forgotten.
pub(crate) fn forgotten<'a>(
    feed: &mut Feed,
    runs: impl Iterator<Item = &'a Id>,
) -> Result<BTreeSet<Id>> {
    let both = |run: &'a Id| {
        [run.parts().first(), None].map(|namespace| (tombstone(namespace, run.parts().get(1)), run))
    };
    let mut marks: Vec<(Id, &Id)> = runs.flat_map(both).collect();
    let found = feed.select(FORGOTTEN.select_of(marks.iter().map(|(mark, _)| mark), &[]))?;
    let found: BTreeSet<Id> = found.iter().map(|row| Id::of_key(row)).collect();
    marks.retain(|(mark, _)| found.contains(mark));
    Ok(marks.into_iter().map(|(_, run)| run.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables::HISTORIES;

    #[test]
    fn a_batch_ends_with_the_original_that_fills_it() {
        let original = |mebibytes: i64| {
            let id = Id::of_key(&["namespace", "workflow", "run"].map(Value::from));
            let mut row = HISTORIES.row(&id);
            row.set("size", mebibytes << 20);
            (id, row)
        };
        let page = [1, 2, 1, 9, 3, 0].map(original);
        assert_eq!(Vec::from_iter(batches(&page).map(|ids| ids.len())), [3, 1, 2]);
        assert_eq!(batches(&[]).count(), 0);
    }
}
