//! Blocks, transactions and the ledger, from a block store and from RPC.

mod backfill;
mod ledger;
#[cfg(feature = "lake")]
mod parquet;
mod reconcile;
mod rpc;
mod store;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use rowcast_cosmos::BLOCK_TABLES;
use rowcast_testkit::TestDb;
use rowcast_testkit::blocks::Blocks;

use crate::follow::Node;
use crate::harness::{Dump, everything, rows};

/// The home of a node that has run `blocks`, and kept those of `heights` and the `states`.
pub(crate) fn home(
    node: &Node,
    blocks: &Blocks,
    heights: RangeInclusive<u64>,
    states: RangeInclusive<u64>,
) -> PathBuf {
    blocks.write(&node.path("home/data"), heights);
    node.database(states)
}

/// The rows of the block tables, without what only a source of state knows.
pub(crate) fn block_rows(db: &TestDb) -> Dump {
    let mut dump = everything(db);
    dump.retain(|table, _| BLOCK_TABLES.contains(&table.as_str()));
    let columns = "height, time, app_hash, hash, proposer_address, tx_count, balance_change_count";
    dump.insert(
        "blocks".into(),
        rows(db, &format!("select {columns} from blocks where tx_count is not null")),
    );
    dump
}
