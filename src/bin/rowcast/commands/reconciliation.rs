//! What `rowcast verify` found of the ledger, for people and as JSON.

use std::cell::RefCell;
use std::io::{self, Write};

use indicatif::HumanCount;
use rowcast::{Error, Reconciliation, Unchecked};
use rowcast_cosmos::HeightSet;
use rowcast_sql::Mismatch;
use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::render::printable;

/// How many mismatches the text shows.
const SHOWN: u64 = 100;

#[derive(Serialize)]
pub(super) struct LedgerReport {
    /// Of the heights that were reconciled. `None` if there are none.
    pub(super) adds_up: Option<bool>,
    reconciled: HeightSet,
    by_history: HeightSet,
    changes: u64,
    unchecked: Vec<UncheckedHeights>,
    damaged: HeightSet,
    mismatch_count: u64,
    mismatches: Mismatches,
}

#[derive(Serialize)]
struct UncheckedHeights {
    heights: HeightSet,
    reason: &'static str,
    #[serde(skip)]
    words: &'static str,
}

/// They are written as they are read, as there may be millions.
struct Mismatches(RefCell<Reconciliation>);

/// Amounts are text, as JSON's readers would round them.
#[derive(Serialize)]
struct MismatchReport<'a> {
    address: &'a str,
    denom: &'a str,
    opening_height: u64,
    closing_height: u64,
    opening: &'a str,
    changes: &'a str,
    closing: &'a str,
    unexplained: &'a str,
}

impl MismatchReport<'_> {
    fn new(mismatch: &Mismatch) -> MismatchReport<'_> {
        MismatchReport {
            address: &mismatch.address,
            denom: &mismatch.denom,
            opening_height: mismatch.opening_height,
            closing_height: mismatch.closing_height,
            opening: mismatch.opening.as_str(),
            changes: mismatch.changes.as_str(),
            closing: mismatch.closing.as_str(),
            unexplained: mismatch.unexplained.as_str(),
        }
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let MismatchReport { opening, changes, closing, unexplained, .. } = self;
        let (from, to) = (self.opening_height, self.closing_height);
        let blocks = if from + 1 == to {
            format!("block {to}")
        } else {
            format!("blocks {} to {to}", from + 1)
        };
        writeln!(out, "{} {}, in {blocks}", printable(self.address), printable(self.denom))?;
        writeln!(
            out,
            "    {opening} at height {from}, changes of {changes}, {closing} at height {to}: {unexplained} unexplained"
        )
    }
}

impl Serialize for Mismatches {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for mismatch in self.0.borrow_mut().mismatches() {
            list.serialize_element(&MismatchReport::new(&mismatch.map_err(S::Error::custom)?))?;
        }
        list.end()
    }
}

/// Its name in JSON, and its words.
fn describe(reason: Unchecked) -> (&'static str, &'static str) {
    match reason {
        Unchecked::Genesis => ("genesis", "the first block builds on genesis, which has no events"),
        Unchecked::LeftOut => ("left_out", "before --from"),
        Unchecked::NoLedger => ("no_ledger", "the database has no ledger there"),
        Unchecked::NoOpeningBalances => {
            ("no_opening_balances", "no source has verified balances to begin from")
        }
        Unchecked::NoClosingBalances => {
            ("no_closing_balances", "no source has verified balances to end at")
        }
    }
}

impl LedgerReport {
    pub(super) fn new(found: Reconciliation) -> LedgerReport {
        let unchecked = found.unchecked.iter().map(|(reason, heights)| {
            let (reason, words) = describe(*reason);
            UncheckedHeights { heights: heights.clone(), reason, words }
        });
        LedgerReport {
            adds_up: found.adds_up(),
            reconciled: found.reconciled.clone(),
            by_history: found.by_history.clone(),
            changes: found.changes,
            unchecked: unchecked.collect(),
            damaged: found.damaged.clone(),
            mismatch_count: found.mismatch_count,
            mismatches: Mismatches(RefCell::new(found)),
        }
    }

    pub(super) fn print_mismatches(&self, out: &mut dyn Write) -> Result<(), Error> {
        if self.mismatch_count == 0 {
            return Ok(());
        }
        writeln!(out, "The balances that their changes do not explain:\n")?;
        for mismatch in self.mismatches.0.borrow_mut().mismatches().take(SHOWN as usize) {
            MismatchReport::new(&mismatch?).print(out)?;
        }
        if self.mismatch_count > SHOWN {
            let rest = HumanCount(self.mismatch_count - SHOWN);
            writeln!(out, "... and {rest} more; --format json lists them all")?;
        }
        Ok(writeln!(out)?)
    }

    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.reconciled.is_empty() {
            writeln!(out, "Ledger    NOT reconciled at any height")?;
        } else {
            let verdict = match self.mismatch_count {
                0 => "they explain every balance".to_owned(),
                1 => "they do NOT add up, with 1 mismatch".to_owned(),
                count => format!("they do NOT add up, with {} mismatches", HumanCount(count)),
            };
            let changes = HumanCount(self.changes);
            writeln!(out, "Ledger    {changes} changes at heights {}: {verdict}", self.reconciled)?;
        }
        if !self.by_history.is_empty() {
            let heights = &self.by_history;
            writeln!(
                out,
                "History   {heights}: by bank_balances_history, which was rehashed when it was indexed and not again"
            )?;
        }
        if !self.damaged.is_empty() {
            let heights = &self.damaged;
            writeln!(
                out,
                "Damaged   {heights}: rows of blocks or balance_changes are missing or extra"
            )?;
        }
        for UncheckedHeights { heights, words, .. } in &self.unchecked {
            writeln!(out, "Unchecked {heights}: {words}")?;
        }
        Ok(())
    }

    /// Says what is wrong, and what can be done. `is_all` if no rows of a state were compared.
    pub(super) fn advise(&self, is_all: bool) {
        if !self.damaged.is_empty() {
            tracing::error!(
                "the ledger is not as it was indexed at heights {}; index the blocks again, into a new database",
                self.damaged
            );
        }
        if self.mismatch_count > 0 {
            tracing::error!(
                "the ledger does not add up. Either the chain changed balances without the right events, as an \
                 upgrade or a module that writes them directly does, or rows were altered. Indexing into a new \
                 database mends only the second, and --resync neither; --from checks only later blocks"
            );
        }
        if self.reconciled.is_empty() {
            let message = "no height of the ledger was reconciled, which takes verified balances at two heights \
                 with a ledger between them; also give a node that keeps more, or another snapshot";
            if is_all { tracing::error!("{message}") } else { tracing::warn!("{message}") }
        }
    }
}
