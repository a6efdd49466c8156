//! Where a chain stands, for people and as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use rowcast_cosmos::ChainState;
use rowcast_engine::{StoreCounts, Tally};
use rowcast_sql::{Cell, Output};
use serde::Serialize;

use crate::render::{Printer, Table, printable};

#[derive(Serialize)]
pub(super) struct ChainReport<'a> {
    chain_id: Option<&'a str>,
    height: u64,
    app_hash: String,
    verified: bool,
    bech32_prefix: Option<&'a str>,
    source: &'a str,
    stores: BTreeMap<String, Counts>,
    /// The height that they were counted at.
    counted_height: u64,
    stores_left_out: &'a [String],
}

#[derive(Clone, Copy, Serialize)]
struct Counts {
    entries: u64,
    decoded: u64,
    skipped: u64,
    raw: u64,
}

impl From<StoreCounts> for Counts {
    fn from(counts: StoreCounts) -> Counts {
        Counts {
            entries: counts.entries(),
            decoded: counts.decoded,
            skipped: counts.skipped,
            raw: counts.raw,
        }
    }
}

impl<'a> ChainReport<'a> {
    pub(super) fn new(chain: &'a ChainState, stores: &'a Tally) -> ChainReport<'a> {
        ChainReport {
            chain_id: chain.chain_id.as_deref(),
            height: chain.height,
            app_hash: chain.app_hash.to_string(),
            verified: chain.verified,
            bech32_prefix: chain.bech32_prefix(),
            source: &chain.source,
            stores: chain
                .counts(stores)
                .into_iter()
                .map(|(store, counts)| (store, counts.into()))
                .collect(),
            counted_height: chain.counted_height,
            stores_left_out: &chain.stores_left_out,
        }
    }

    pub(super) fn entries(&self) -> u64 {
        self.stores.values().map(|counts| counts.entries).sum()
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(&mut *out);
        table
            .columns(["store", "entries", "decoded", "skipped", "raw"].map(String::from).into())?;
        for (store, Counts { entries, decoded, skipped, raw }) in &self.stores {
            let numbers = [entries, decoded, skipped, raw]
                .map(|count| Cell::Number(HumanCount(*count).to_string()));
            table.row([Cell::Text(store.clone())].into_iter().chain(numbers).collect())?;
        }
        table.finish()?;

        writeln!(out)?;
        if self.counted_height != self.height {
            writeln!(out, "Counted   at height {}", self.counted_height)?;
        }
        if !self.stores_left_out.is_empty() {
            writeln!(out, "Left out  {}", printable(&self.stores_left_out.join(", ")))?;
        }
        writeln!(out, "Source    {}", printable(self.source))?;
        if let Some(chain_id) = self.chain_id {
            writeln!(out, "Chain     {}", printable(chain_id))?;
        }
        writeln!(out, "Height    {}", self.height)?;
        writeln!(out, "App hash  {}", self.app_hash)?;
        match self.verified {
            true => writeln!(out, "Verified  yes"),
            false => writeln!(
                out,
                "Verified  NO: a snapshot records no hash. Pass the one in the header of block {} as --app-hash",
                self.height.saturating_add(1)
            ),
        }
    }
}

pub(super) fn print_json(report: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, report)?;
    writeln!(out)
}
