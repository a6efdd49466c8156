//! Which blocks the database has, for people and as JSON.

use std::io::{self, Write};

use rowcast_cosmos::{BlockState, HeightSet};
use serde::Serialize;

use super::report::ChainReport;
use crate::render::printable;

pub(super) const WITHOUT_COIN_EVENTS: &str =
    "have no ledger, as their events do not state every change, as before SDK 0.43";

#[derive(Serialize)]
pub(super) struct BlockReport {
    chain_id: Option<String>,
    /// `None` if all were streamed.
    source: Option<String>,
    /// The heights that have their transactions.
    heights: HeightSet,
    /// Those of them that have their balance changes.
    ledger: HeightSet,
    /// The heights between them that were not read.
    unread: HeightSet,
    /// Those after them that the state has reached.
    behind: HeightSet,
    /// Those before them that an earlier rowcast has streamed.
    older: HeightSet,
    without_results: HeightSet,
    without_coin_events: HeightSet,
}

impl BlockReport {
    pub(super) fn new(state: BlockState) -> BlockReport {
        let BlockState { chain_id, source, coverage, older, state_height, .. } = state;
        let behind = match (coverage.blocks.last(), state_height) {
            (Some(last), Some(state)) => (last + 1..=state).into(),
            _ => HeightSet::default(),
        };
        BlockReport {
            chain_id,
            source,
            unread: coverage.unread(),
            behind,
            older,
            without_results: coverage.without_results(),
            without_coin_events: coverage.without_coin_events(),
            heights: coverage.blocks,
            ledger: coverage.ledger,
        }
    }

    /// What the ledger lacks from its first block up to the state, each with the cause.
    pub(super) fn holes(&self) -> Vec<String> {
        let none = HeightSet::default();
        let holes = [
            (&self.unread, "were not read"),
            (
                &self.older,
                "were streamed by a rowcast that had no ledger; --transactions reads them again",
            ),
            // A follower commits each block's state just before its transactions.
            (
                if self.behind.len() > 1 { &self.behind } else { &none },
                "have their state, and not yet their transactions",
            ),
            (
                &self.without_results,
                "have no results, and so no codes or events; --resync reads those from a node that has kept them",
            ),
            (&self.without_coin_events, WITHOUT_COIN_EVENTS),
        ];
        let holes = holes.into_iter().filter(|(heights, _)| !heights.is_empty());
        holes.map(|(heights, cause)| format!("heights {heights} {cause}")).collect()
    }

    /// It follows the report of the `state`.
    pub(super) fn print(&self, state: Option<&ChainReport>, out: &mut dyn Write) -> io::Result<()> {
        if let Some(chain_id) = &self.chain_id
            && state.is_none_or(|state| state.chain_id.is_none())
        {
            writeln!(out, "Chain     {}", printable(chain_id))?;
        }
        match &self.source {
            _ if self.heights.is_empty() => {}
            Some(source) => writeln!(
                out,
                "Blocks    {}, with transactions, from {}",
                self.heights,
                printable(source)
            )?,
            None => writeln!(out, "Blocks    {}, with transactions", self.heights)?,
        }
        print_ledger(&self.ledger, out)?;
        self.holes().iter().try_for_each(|hole| writeln!(out, "Hole      {hole}"))
    }
}

pub(super) fn print_ledger(heights: &HeightSet, out: &mut dyn Write) -> io::Result<()> {
    if heights.is_empty() {
        writeln!(out, "Ledger    there is no ledger")
    } else {
        writeln!(out, "Ledger    {heights}")
    }
}
