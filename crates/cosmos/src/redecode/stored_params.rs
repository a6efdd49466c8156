//! The [legacy parameters](crate::legacy_params), as the tables hold them.

use std::collections::BTreeSet;

use rowcast_engine::{Block, Feed, Redecoder, Revision, Select, Version};
use rowcast_table::{
    Change, Column, ColumnType, Row, SchemaError, TableInfo, TableSchema, TableUpdate,
};

use crate::Result;
use crate::follower::Follower;
use crate::legacy_params::{ALL, LegacyParams, Params, TABLE};

/// The key of the table of the `params` store.
pub(super) fn entries_table() -> Result<TableInfo, SchemaError> {
    TableInfo::new(TABLE, ["subspace", "name"].map(|name| Column::new(name, ColumnType::Text)), [])
}

pub(super) fn read(schema: &TableSchema, feed: &mut Feed) -> Result<LegacyParams> {
    let mut found = LegacyParams::default();
    let Some(entries) = schema.find(TABLE) else { return Ok(found) };
    for row in feed.select(Select::all(schema[entries].clone()))? {
        found.observe_row(&row);
    }
    for params in &ALL {
        let Some((table, derived)) = found.rows_of(params, schema).into_iter().next() else {
            continue;
        };
        let differs = |row: &Row| row.iter().zip(&derived).any(|(a, b)| !a.is_stored_as(b));
        if feed.select(Select::all(schema[table].clone()))?.iter().any(differs) {
            found.own.insert(params.table);
        }
    }
    Ok(found)
}

/// Gives the tables their rows, and their histories the heights before their first version.
pub(super) fn fill(follower: &Follower, redecoder: &Redecoder, feed: &mut Feed) -> Result<()> {
    let (schema, mut block) = (follower.decoder.schema(), Block::new());
    let Some(entries) = schema.find(TABLE) else { return Ok(()) };
    let entries = versions(&schema[entries], feed)?;
    for params in &ALL {
        let Some(table) = schema.find(params.table) else { continue };
        if entries.is_empty() {
            break;
        }
        let first = versions(&schema[table], feed)?.iter().map(|version| version.from).min();
        let is_legacy = params.may_be_legacy(&follower.state.details.context);
        // Without a row of its own, a module that has moved on has only stale copies.
        if first.is_some() || is_legacy {
            for revision in past(params, schema, &entries, first) {
                block.revise(revision);
            }
        }
    }
    for (table, row) in follower.legacy_rows() {
        block.update(TableUpdate { table, change: Change::Replace(row) });
    }
    Ok(redecoder.commit(feed, block)?)
}

fn versions(table: &TableInfo, feed: &mut Feed) -> Result<Vec<Version>> {
    let rows = feed.select(Select::all(table.history()?))?;
    Ok(rows.into_iter().filter_map(|row| Version::from_history(table, row)).collect())
}

/// The rows of `params` for the heights below `end`, given all versions of the `params` store's entries.
fn past(
    params: &Params,
    schema: &TableSchema,
    entries: &[Version],
    end: Option<u64>,
) -> Vec<Revision> {
    let edges = entries.iter().flat_map(|version| [Some(version.from), version.to]).flatten();
    let edges: BTreeSet<u64> = edges.filter(|edge| end.is_none_or(|end| *edge < end)).collect();
    let mut revisions: Vec<Revision> = Vec::new();
    for from in edges {
        let mut then = LegacyParams::default();
        let holds = |it: &&Version| it.from <= from && it.to.is_none_or(|to| from < to);
        for version in entries.iter().filter(holds) {
            then.observe_row(&version.row);
        }
        let rows = then.rows_of(params, schema);
        match revisions.last_mut() {
            Some(last) if last.rows == rows => continue,
            Some(last) => last.to = Some(from),
            None => {}
        }
        revisions.push(Revision::of(&Version { row: Vec::new(), from, to: end }, rows));
    }
    revisions
}
