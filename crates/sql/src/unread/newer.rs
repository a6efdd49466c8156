//! Tables of modules that are newer than their layouts. Such a table may have rows and yet lack
//! entries, which are then in the raw table.

use std::collections::BTreeMap;

use itertools::Itertools;
use rowcast_engine::{Evidence, RAW_TABLE};
use rowcast_table::{NewerVersion, TableSchema};
use serde::{Deserialize, Serialize};

use super::{Reasons, failures, has_unknown_keys};
use crate::as_of::{AsOf, rows_at};
use crate::backend::Backend;
use crate::catalog::{self, NEWER};
use crate::tokens::{Token, tokens};
use crate::{Error, Result, history};

/// The aggregates whose one number would hide that rows are missing.
const TOTALS: [&str; 4] = ["sum", "total", "avg", "decimal_sum"];

/// What the catalog has of each such table.
#[derive(Serialize, Deserialize)]
struct Stored {
    store: String,
    #[serde(flatten)]
    newer: NewerVersion,
    derived_from: Vec<String>,
}

/// What a database has of modules that are newer than their layouts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewerModules {
    /// The modules, in order of their names.
    pub modules: Vec<NewerVersion>,
    /// Their tables that have rows but lack entries, each with the reason.
    pub incomplete: BTreeMap<String, String>,
}

/// Records which tables of `schema` are such.
pub(crate) fn prepare(db: &mut dyn Backend, schema: &TableSchema) -> Result<()> {
    let stored = catalog::settings_under(db, NEWER)?;
    for (id, table) in schema.iter() {
        let (origin, name) = (schema.origin(id), table.name());
        let wanted = origin.store.clone().zip(origin.newer.clone()).and_then(|(store, newer)| {
            let derived_from = origin.derived_from.clone();
            serde_json::to_string(&Stored { store, newer, derived_from }).ok()
        });
        match wanted {
            _ if wanted.as_ref() == stored.get(name) => {}
            Some(json) => catalog::save_setting(db, &format!("{NEWER}{name}"), &json)?,
            None => catalog::forget_setting(db, &format!("{NEWER}{name}"))?,
        }
    }
    Ok(())
}

fn stored(db: &mut dyn Backend) -> Result<BTreeMap<String, Stored>> {
    let parse = |(name, json): (String, String)| Some((name, serde_json::from_str(&json).ok()?));
    Ok(catalog::settings_under(db, NEWER)?.into_iter().filter_map(parse).collect())
}

pub(crate) fn modules(db: &mut dyn Backend) -> Result<NewerModules> {
    let (mut tables, hidden) = (stored(db)?, catalog::unread(db)?);
    let modules = tables.values().map(|table| table.newer.clone());
    let modules = modules.sorted_by(|a, b| a.module.cmp(&b.module)).dedup().collect();
    tables.retain(|name, _| !hidden.contains_key(name));
    let raw = db.relation(RAW_TABLE);
    Ok(NewerModules { modules, incomplete: incomplete(db, &raw, &tables)? })
}

pub(crate) fn ever_incomplete(db: &mut dyn Backend) -> Result<Reasons> {
    let has_past = history::recorded(db)?.contains_key(RAW_TABLE);
    let raw = db.relation(&format!("{RAW_TABLE}{}", if has_past { "_history" } else { "" }));
    let tables = stored(db)?;
    incomplete(db, &raw, &tables)
}

/// Those of `tables` that have entries in the relation `raw`.
fn incomplete(
    db: &mut dyn Backend,
    raw: &str,
    tables: &BTreeMap<String, Stored>,
) -> Result<Reasons> {
    let mut found = Vec::new();
    for store in tables.values().map(|table| &table.store).unique() {
        found.extend(failures(db, raw, store)?);
    }
    let reason = |(name, table): (&String, &Stored)| {
        let is_own = |other: &str| other == name || table.derived_from.iter().any(|it| it == other);
        let mut failures = found.iter().filter_map(|reason| Evidence::failure(reason));
        let (_, failure) = failures.find(|(other, _)| is_own(other))?;
        Some((name.clone(), format!("{}, which some entries do not fit: {failure}", table.newer)))
    };
    Ok(tables.iter().filter_map(reason).collect())
}

/// Refuses a query that adds up an incomplete table, or that reads one at a height at which it was
/// not read.
pub(crate) fn check_query(db: &mut dyn Backend, sql: &str, as_of: Option<&AsOf>) -> Result<()> {
    let mut tables = stored(db)?;
    if tables.is_empty() {
        return Ok(());
    }
    let (words, hidden) = (tokens(sql, |_| None), catalog::unread(db)?);
    let is_named = |name: &str| {
        words.iter().any(|word| word.text.trim_matches('"').eq_ignore_ascii_case(name))
    };
    tables.retain(|name, _| is_named(name) && !hidden.contains_key(name));
    let past = |db: &dyn Backend, table: &str| {
        let as_of = as_of.filter(|as_of| as_of.check_table(table).is_ok())?;
        let history = db.relation(&format!("{table}_history"));
        Some(format!("({}) AS past", rows_at(&history, "*", &as_of.height.to_string())))
    };
    let raw = past(db, RAW_TABLE).unwrap_or_else(|| db.relation(RAW_TABLE));
    let incomplete = incomplete(db, &raw, &tables)?;

    for (name, Stored { store, newer, .. }) in &tables {
        if let Some(rows) = past(db, name)
            && db.select(&format!("SELECT 1 FROM {rows} LIMIT 1"))?.is_empty()
            && (incomplete.contains_key(name) || has_unknown_keys(db, &raw, store)?)
        {
            return Err(Error::query(format!(
                "table {name} was not read at that height: {newer}, and its store had raw entries"
            )));
        }
    }
    let is_total =
        |pair: &[Token<'_>]| pair[1].is("(") && TOTALS.iter().any(|name| pair[0].is(name));
    if tables.is_empty() || !words.windows(2).any(is_total) {
        return Ok(());
    }
    // Only the raw table's own history shows whether a table was whole at that height.
    as_of.map_or(Ok(()), |as_of| as_of.check_table(RAW_TABLE))?;
    incomplete.first_key_value().map_or(Ok(()), |(name, reason)| {
        Err(Error::query(format!(
            "table {name} cannot be added up, as it lacks entries that are in {RAW_TABLE}: {reason}"
        )))
    })
}
