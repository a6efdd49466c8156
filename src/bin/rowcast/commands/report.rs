//! Where a chain and its history stand, for people and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use indicatif::HumanCount;
use rowcast::settings::Format;
use rowcast::{Error, Settings};
use rowcast_cosmos::ChainState;
use rowcast_engine::{Gap, StoreCounts, StreamState, Tally};
use rowcast_sql::{Cell, NewerModules, Recorded};
use rowcast_table::NewerVersion;
use serde::Serialize;

use crate::render::{Printer, Table, printable};

#[derive(Serialize)]
pub(super) struct ChainReport {
    pub(super) chain_id: Option<String>,
    height: u64,
    app_hash: Option<String>,
    verified: bool,
    bech32_prefix: Option<String>,
    source: String,
    stores: Stores,
    /// Whether those are the entries of the state, and not the writes that a run read.
    rehashed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    genesis_export: bool,
    stores_left_out: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept_as_json: Vec<String>,
    gaps: Vec<Gap>,
}

#[derive(Default, Serialize)]
pub(super) struct Stores(BTreeMap<String, Counts>);

#[derive(Clone, Copy, Serialize)]
struct Counts {
    entries: u64,
    decoded: u64,
    skipped: u64,
    raw: u64,
}

impl From<&Tally> for Stores {
    fn from(tally: &Tally) -> Stores {
        let counts = |all: &StoreCounts| {
            let StoreCounts { decoded, skipped, raw } = *all;
            Counts { entries: all.entries(), decoded, skipped, raw }
        };
        Stores(tally.iter().map(|(store, all)| (store.clone(), counts(all))).collect())
    }
}

impl Stores {
    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let rows = self.0.iter().map(|(store, Counts { entries, decoded, skipped, raw })| {
            let numbers = [entries, decoded, skipped, raw]
                .map(|count| Cell::Number(HumanCount(*count).to_string()));
            [Cell::Text(store.clone())].into_iter().chain(numbers).collect()
        });
        let header = ["store", "entries", "decoded", "skipped", "raw"];
        Table::new(&mut *out).print_all(&header, rows.collect())?;
        writeln!(out)
    }
}

impl ChainReport {
    /// `read` is what a run read, which is shown if no whole state was counted.
    pub(super) fn new(stream: &StreamState, read: Option<&Tally>) -> Result<ChainReport, Error> {
        let chain = ChainState::from_checkpoint(&stream.checkpoint)?;
        let stores =
            if chain.is_rehashed || chain.is_export() { Some(&stream.stores) } else { read };
        Ok(ChainReport {
            genesis_export: chain.is_export(),
            kept_as_json: chain.kept_as_json().to_vec(),
            bech32_prefix: chain.bech32_prefix().map(str::to_owned),
            chain_id: chain.chain_id,
            height: chain.height,
            app_hash: chain.app_hash.map(|hash| hash.to_string()),
            verified: chain.verified,
            source: chain.source,
            stores: stores.map(Stores::from).unwrap_or_default(),
            rehashed: chain.is_rehashed,
            stores_left_out: chain.stores_left_out,
            gaps: chain.gaps,
        })
    }

    pub(super) fn entries(&self) -> u64 {
        self.stores.0.values().map(|counts| counts.entries).sum()
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.stores.print(out)?;
        if !self.rehashed && !self.genesis_export && !self.stores.0.is_empty() {
            writeln!(out, "Counted   the writes that this run read")?;
        }
        if !self.stores_left_out.is_empty() {
            writeln!(out, "Left out  {}", printable(&self.stores_left_out.join(", ")))?;
        }
        if !self.kept_as_json.is_empty() {
            writeln!(out, "As JSON   {}", printable(&self.kept_as_json.join(", ")))?;
        }
        writeln!(out, "Source    {}", printable(&self.source))?;
        if let Some(chain_id) = &self.chain_id {
            writeln!(out, "Chain     {}", printable(chain_id))?;
        }
        writeln!(out, "Height    {}", self.height)?;
        let no_hash = if self.genesis_export {
            "none: a genesis export has none"
        } else {
            "not in the stream"
        };
        writeln!(out, "App hash  {}", self.app_hash.as_deref().unwrap_or(no_hash))?;
        let verdict = if self.verified {
            "yes"
        } else if self.genesis_export {
            "NO: no hash proves a genesis export"
        } else if self.rehashed {
            let block = self.height.saturating_add(1);
            &format!(
                "NO: a snapshot records no hash. Pass the one in the header of block {block} as --app-hash"
            )
        } else {
            "NO: a stream cannot be rehashed. `rowcast verify` compares the tables with a node"
        };
        writeln!(out, "Verified  {verdict}")?;
        print_gaps(&self.gaps, out)
    }
}

/// The first few of `items`, and how many more there are.
fn abridged(items: Vec<String>) -> String {
    match items.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

pub(super) fn print_gaps(gaps: &[Gap], out: &mut dyn Write) -> io::Result<()> {
    for gaps in gaps.chunk_by(|a, b| a.repaired_at == b.repaired_at) {
        let blocks = abridged(gaps.iter().map(Gap::to_string).collect());
        match gaps[0].repaired_at {
            None => writeln!(out, "Gaps      INCOMPLETE: the tables lack the changes of {blocks}")?,
            Some(height) => writeln!(
                out,
                "Gaps      until height {height}, the tables lacked the changes of {blocks}"
            )?,
        }
    }
    Ok(())
}

/// The tables that have each value.
fn by_value<V: Ord>(tables: &BTreeMap<String, V>) -> BTreeMap<&V, Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (table, value) in tables {
        groups.entry(value).or_default().push(table.clone());
    }
    groups
}

/// The tables that were not read, each with the reason.
pub(super) fn print_unread(
    unread: &BTreeMap<String, String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (reason, tables) in by_value(unread) {
        writeln!(out, "Not read  {}: {}", abridged(tables), printable(reason))?;
    }
    Ok(())
}

/// The modules that are newer than their layouts, and the tables that lack entries for it.
#[derive(Default, Serialize)]
pub(super) struct Newer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    newer_modules: Vec<NewerVersion>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    incomplete_tables: BTreeMap<String, String>,
}

impl From<NewerModules> for Newer {
    fn from(found: NewerModules) -> Newer {
        Newer { newer_modules: found.modules, incomplete_tables: found.incomplete }
    }
}

impl Newer {
    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        for newer in &self.newer_modules {
            writeln!(out, "Newer     {}", printable(&newer.to_string()))?;
        }
        print_incomplete(&self.incomplete_tables, out)
    }
}

/// The tables that have rows but lack entries, each with the reason.
pub(super) fn print_incomplete(
    tables: &BTreeMap<String, String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (table, reason) in tables {
        writeln!(out, "Partial   {} is INCOMPLETE: {}", printable(table), printable(reason))?;
    }
    Ok(())
}

/// What `sql --at` can answer.
#[derive(Serialize)]
pub(super) struct Coverage {
    /// The first height of each table that keeps a history.
    tables: BTreeMap<String, u64>,
    holes: BTreeSet<[u64; 2]>,
}

impl Coverage {
    pub(super) fn new(recorded: BTreeMap<String, Recorded>) -> Coverage {
        let holes = recorded.values().flat_map(|recorded| recorded.holes.clone()).collect();
        Coverage {
            tables: recorded.into_iter().map(|(table, recorded)| (table, recorded.since)).collect(),
            holes,
        }
    }

    /// The height from which all of them are covered.
    pub(super) fn since(&self) -> Option<u64> {
        self.tables.values().copied().max()
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        for (since, tables) in by_value(&self.tables) {
            let count = tables.len();
            let tables = if count > 3 { format!("{count} tables") } else { tables.join(", ") };
            writeln!(out, "History   from height {since}, of {tables}")?;
        }
        match abridged(
            self.holes.iter().map(|[first, last]| format!("{first} to {last}")).collect(),
        ) {
            holes if holes.is_empty() => Ok(()),
            holes => writeln!(out, "Holes     history lacks heights {holes}"),
        }
    }
}

pub(super) fn wants_json(settings: &Settings) -> bool {
    settings.format == Some(Format::Json)
}

pub(super) fn print_json(report: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}
