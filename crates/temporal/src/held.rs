//! What the sink holds, read back.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_engine::{Condition, Feed, Select};
use rowcast_table::{Key, Text, Value};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::decode::{FORMAT, Record, Subject};
use crate::history::Id;
use crate::tables::{Draft, FORGOTTEN, Table};

/// The histories that one step reads back.
const BATCH_BYTES: i64 = 4 << 20;

/// A run or a Schedule as the sink holds it.
pub(crate) struct Held {
    pub(crate) record: Record,
    pub(crate) has_unreadable_payloads: bool,
    /// Where it is from, if it was accepted in this very step and so is not in the sink yet.
    pub(crate) origin: Option<String>,
}

/// Some rows of `table`, each with its owner.
pub(crate) fn recall(
    feed: &mut Feed,
    table: &Table,
    select: Select,
) -> Result<Vec<(Id, Draft)>, Error> {
    Ok(feed.select(select.clone())?.into_iter().map(|row| table.recall(&select, row)).collect())
}

/// The rows that a [`Select`] gives, a page at a time.
pub(crate) struct Pages {
    table: &'static Table,
    select: Select,
    after: Option<Key>,
}

impl Pages {
    pub(crate) fn new(table: &'static Table, select: Select) -> Pages {
        Pages { table, select: select.limit(1000), after: None }
    }

    pub(crate) fn next(&mut self, feed: &mut Feed) -> Result<Option<Vec<(Id, Draft)>>, Error> {
        let select = self
            .after
            .take()
            .map(Condition::After)
            .into_iter()
            .fold(self.select.clone(), Select::and);
        let rows = recall(feed, self.table, select)?;
        self.after = rows.last().map(|(_, row)| row.key());
        Ok(self.after.is_some().then_some(rows))
    }
}

/// Calls `each` with the ids of the originals that are wanted, as many as can be read back at once.
pub(crate) fn each_batch(
    feed: &mut Feed,
    subject: Subject,
    namespace: Option<&str>,
    is_wanted: impl Fn(&Id, &Draft) -> bool,
    mut each: impl FnMut(&mut Feed, &[Id]) -> Result<(), Error>,
) -> Result<(), Error> {
    let table = subject.originals();
    let mut select = table.select(&["size", "unreadable_payloads"]);
    select
        .conditions
        .extend(namespace.map(|name| Condition::Equals(table.column("namespace"), name.into())));
    let mut pages = Pages::new(table, select);
    while let Some(mut page) = pages.next(feed)? {
        page.retain(|(id, row)| is_wanted(id, row));
        let (mut ids, mut bytes, count) = (Vec::new(), 0, page.len());
        for (position, (id, row)) in (1..).zip(page) {
            ids.push(id);
            bytes += row.int("size");
            if bytes >= BATCH_BYTES || position == count {
                each(feed, &std::mem::take(&mut ids))?;
                bytes = 0;
            }
        }
    }
    Ok(())
}

pub(crate) fn originals(
    feed: &mut Feed,
    subject: Subject,
    ids: impl Iterator<Item = Key>,
) -> Result<BTreeMap<Id, Held>, Error> {
    let mut columns =
        vec!["format", "server", "server_state", "revision", "stored_values", "lacks_values"];
    columns.extend(["unreadable_payloads", "hidden_payloads", "description"]);
    columns.extend((subject == Subject::Run).then_some("history"));
    let rows = recall(feed, subject.originals(), subject.originals().select(&columns).among(ids))?;
    let held = rows.into_iter().map(|(id, mut row)| {
        if row.int("format") != FORMAT {
            return Err(Error::newer(&id.to_string()));
        }
        let text = |name: &str| {
            row.text(name).map(|text| {
                String::from_utf8_lossy(&Text::from_stored(text).to_bytes()).into_owned()
            })
        };
        let record = Record {
            server: text("server"),
            server_state: text("server_state"),
            revision: text("revision"),
            values: text("stored_values").unwrap_or_default(),
            lacks_values: *row.get("lacks_values") == Value::Bool(true),
            hidden_payloads: row.int("hidden_payloads"),
            description: row.take_bytes("description"),
            history: if subject == Subject::Run { row.take_bytes("history") } else { Vec::new() },
            is_held: true,
            ..Record::default()
        };
        Ok((
            id,
            Held {
                record,
                has_unreadable_payloads: row.int("unreadable_payloads") > 0,
                origin: None,
            },
        ))
    });
    held.collect()
}

/// What marks a workflow id as forgotten, in one namespace or in all. The id itself may be what had to go.
pub(crate) fn tombstone(namespace: Option<&Text>, workflow_id: Option<&Text>) -> Id {
    let hash = hex::encode(Sha256::digest(workflow_id.map(Text::to_bytes).unwrap_or_default()));
    Id::of_key(&[namespace.cloned().unwrap_or_default().into(), hash.as_str().into()])
}

/// Those of `runs` whose workflow id is forgotten.
pub(crate) fn forgotten<'a>(
    feed: &mut Feed,
    runs: impl Iterator<Item = &'a Id>,
) -> Result<BTreeSet<Id>, Error> {
    let both = |run: &'a Id| {
        [run.parts().first(), None].map(|namespace| (tombstone(namespace, run.parts().get(1)), run))
    };
    let marks: Vec<(Id, &Id)> = runs.flat_map(both).collect();
    let found =
        feed.select(FORGOTTEN.select(&[]).among(marks.iter().map(|(mark, _)| mark.key())))?;
    let found: BTreeSet<Id> = found.iter().map(|row| Id::of_key(row)).collect();
    Ok(marks
        .into_iter()
        .filter(|(mark, _)| found.contains(mark))
        .map(|(_, run)| run.clone())
        .collect())
}
