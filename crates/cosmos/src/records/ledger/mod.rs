//! The ledger: what a block's events say of who paid whom.

mod changes;
mod coins;

pub(super) use changes::ChangeCount;

use super::parts::Part;
use super::tables::Rows;

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    changes::add_rows(part, rows);
}
