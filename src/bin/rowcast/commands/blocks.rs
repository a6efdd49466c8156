//! Which blocks the database has, for people and as JSON.

use std::io::{self, Write};

use rowcast_cosmos::{BlockState, HeightSet};
use serde::Serialize;

use crate::render::printable;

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
    without_results: HeightSet,
    without_coin_events: HeightSet,
}

impl BlockReport {
    pub(super) fn new(state: BlockState) -> BlockReport {
        let BlockState { chain_id, source, coverage, .. } = state;
        BlockReport {
            chain_id,
            source,
            unread: coverage.unread(),
            without_results: coverage.without_results(),
            without_coin_events: coverage.without_coin_events(),
            heights: coverage.blocks,
            ledger: coverage.ledger,
        }
    }

    /// What the ledger lacks between the first block and the last, each with the cause.
    pub(super) fn holes(&self) -> Vec<String> {
        let holes = [
            (&self.unread, "were not read"),
            (
                &self.without_results,
                "have no results, and so no codes or events, as the node has not kept them",
            ),
            (
                &self.without_coin_events,
                "lack the events for a ledger, which the SDK has from 0.43 on",
            ),
        ];
        let holes = holes.into_iter().filter(|(heights, _)| !heights.is_empty());
        holes.map(|(heights, cause)| format!("heights {heights} {cause}")).collect()
    }

    /// `has_state` says that the chain was named already.
    pub(super) fn print(&self, has_state: bool, out: &mut dyn Write) -> io::Result<()> {
        if let (Some(chain_id), false) = (&self.chain_id, has_state) {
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
        if self.ledger.is_empty() {
            writeln!(out, "Ledger    there is no ledger")?;
        } else {
            writeln!(out, "Ledger    {}", self.ledger)?;
        }
        self.holes().iter().try_for_each(|hole| writeln!(out, "Hole      {hole}"))
    }
}
