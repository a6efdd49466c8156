//! The ledger: what a block says of who paid whom, who took part, and what crossed to other chains.

mod addresses;
mod changes;
mod coins;
mod fees;
mod fields;
mod ibc;
mod responses;
mod search;
#[cfg(test)]
mod tests;
mod transfers;

pub(super) use changes::ChangeCount;
pub(super) use ibc::reverted;

use super::steps::Part;
use super::tables::Rows;

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    changes::add_rows(part, rows);
    transfers::add_rows(part, rows);
    addresses::add_rows(part, rows);
    ibc::add_rows(part, rows);
}
