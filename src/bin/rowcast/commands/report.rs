//! Where a chain and its history stand, for people and as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use indicatif::HumanCount;
use rowcast::Settings;
use rowcast::settings::Format;
use rowcast_cosmos::ChainState;
use rowcast_engine::{Gap, StoreCounts, Tally};
use rowcast_sql::{Cell, Output, Recorded};
use serde::Serialize;

use crate::render::{Printer, Table, printable};

#[derive(Serialize)]
pub(super) struct ChainReport<'a> {
    chain_id: Option<&'a str>,
    height: u64,
    app_hash: Option<String>,
    verified: bool,
    bech32_prefix: Option<&'a str>,
    source: &'a str,
    stores: Stores,
    /// Whether those are the entries of the state, and not the writes that a run read.
    rehashed: bool,
    stores_left_out: &'a [String],
    gaps: &'a [Gap],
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
        let counts = |all @ &StoreCounts { decoded, skipped, raw }: &StoreCounts| Counts {
            entries: all.entries(),
            decoded,
            skipped,
            raw,
        };
        Stores(tally.iter().map(|(store, all)| (store.clone(), counts(all))).collect())
    }
}

impl Stores {
    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&mut *out);
        table
            .columns(["store", "entries", "decoded", "skipped", "raw"].map(String::from).into())?;
        for (store, Counts { entries, decoded, skipped, raw }) in &self.0 {
            let numbers = [entries, decoded, skipped, raw]
                .map(|count| Cell::Number(HumanCount(*count).to_string()));
            table.row([Cell::Text(store.clone())].into_iter().chain(numbers).collect())?;
        }
        table.finish()?;
        writeln!(out)
    }
}

impl<'a> ChainReport<'a> {
    pub(super) fn new(chain: &'a ChainState, stores: Option<&Tally>) -> ChainReport<'a> {
        ChainReport {
            chain_id: chain.chain_id.as_deref(),
            height: chain.height,
            app_hash: chain.app_hash.map(|hash| hash.to_string()),
            verified: chain.verified,
            bech32_prefix: chain.bech32_prefix(),
            source: &chain.source,
            stores: stores.map(Stores::from).unwrap_or_default(),
            rehashed: chain.is_rehashed,
            stores_left_out: &chain.stores_left_out,
            gaps: &chain.gaps,
        }
    }

    pub(super) fn entries(&self) -> u64 {
        self.stores.0.values().map(|counts| counts.entries).sum()
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.stores.print(out)?;
        if !self.rehashed && !self.stores.0.is_empty() {
            writeln!(out, "Counted   the writes that this run read")?;
        }
        if !self.stores_left_out.is_empty() {
            writeln!(out, "Left out  {}", printable(&self.stores_left_out.join(", ")))?;
        }
        writeln!(out, "Source    {}", printable(self.source))?;
        if let Some(chain_id) = self.chain_id {
            writeln!(out, "Chain     {}", printable(chain_id))?;
        }
        writeln!(out, "Height    {}", self.height)?;
        writeln!(out, "App hash  {}", self.app_hash.as_deref().unwrap_or("not in the stream"))?;
        match (self.verified, self.rehashed) {
            (true, _) => writeln!(out, "Verified  yes"),
            (false, false) => writeln!(
                out,
                "Verified  NO: a stream cannot be rehashed. `rowcast verify` compares the tables with a node"
            ),
            (false, true) => writeln!(
                out,
                "Verified  NO: a snapshot records no hash. Pass the one in the header of block {} as --app-hash",
                self.height.saturating_add(1)
            ),
        }?;
        print_gaps(self.gaps, out)
    }
}

/// The first few of `items`, and how many more there are.
fn some(items: Vec<String>) -> String {
    match items.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

pub(super) fn print_gaps(gaps: &[Gap], out: &mut dyn Write) -> io::Result<()> {
    for gaps in gaps.chunk_by(|a, b| a.repaired_at == b.repaired_at) {
        let blocks = some(gaps.iter().map(Gap::to_string).collect());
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

/// The tables that were not read, each with the reason.
pub(super) fn print_unread(
    unread: &BTreeMap<String, String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for reason in unread.values().collect::<BTreeSet<_>>() {
        let tables = unread.iter().filter(|table| table.1 == reason).map(|table| table.0.clone());
        writeln!(out, "Not read  {}: {}", some(tables.collect()), printable(reason))?;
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
        for since in self.tables.values().collect::<BTreeSet<_>>() {
            let tables: Vec<String> = self
                .tables
                .iter()
                .filter(|table| table.1 == since)
                .map(|table| table.0.clone())
                .collect();
            let tables = if tables.len() > 3 {
                format!("{} tables", tables.len())
            } else {
                tables.join(", ")
            };
            writeln!(out, "History   from height {since}, of {tables}")?;
        }
        match some(self.holes.iter().map(|[first, last]| format!("{first} to {last}")).collect()) {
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
