//! Fees that no event states. Before SDK 0.44.5, a failed transaction has no events, even if it has paid.

use rowcast_proto::wire;

use super::fields::nested;
use super::responses;
use crate::messages::{self, TxRaw, TxResult};
use crate::records::steps::{Step, Transaction};

/// What the transactions of a block show of their fees, and of the SDK's version.
#[derive(Default)]
pub(super) struct Fees {
    /// Whether a transaction without events has certainly paid.
    is_unstated: bool,
    /// Whether one has stopped where it may have paid. From SDK 0.44.5 on, it would then have events.
    is_in_doubt: bool,
    /// Whether there is a sign of an SDK before 0.46.
    may_be_old: bool,
    /// Whether there is a sign of SDK 0.44.5 or later.
    is_new: bool,
}

impl Fees {
    pub(super) fn add(&mut self, step: &Step) {
        let Some(transaction) = &step.transaction else { return };
        let Some(result) = &transaction.result else { return };
        if result.code == 0 {
            if !self.is_new && responses::are_before_046(step) {
                self.may_be_old = true;
                self.is_new = names_fee_payer(step);
            }
        } else if !step.events.is_empty() {
            self.is_new = true;
        } else if result.gas_wanted > 0 {
            // Without a gas limit, it has not got as far as the ante handler, which takes the fee.
            if has_failed_in_message(result) {
                self.may_be_old = true;
                self.is_unstated |= declares_fee(transaction);
            } else if was_interrupted(result) {
                self.is_in_doubt |= declares_fee(transaction);
            }
        }
    }

    /// A block that shows nothing of its SDK is taken for a new one's, as nearly all are.
    pub(super) fn may_lack_one(&self) -> bool {
        self.is_unstated || (self.is_in_doubt && self.may_be_old && !self.is_new)
    }
}

/// The SDK does so from a late release of 0.45 on.
fn names_fee_payer(step: &Step) -> bool {
    step.events().any(|(_, event)| event.kind == b"tx" && event.get("fee_payer").is_some())
}

/// Messages run only once the fee is paid. Only the start of the log is the SDK's own, as an error may
/// quote the sender.
fn has_failed_in_message(result: &TxResult) -> bool {
    result.log.starts_with(b"failed to execute message; message index: ")
        || result.log.starts_with(b"unrecognized message route: ")
}

/// Running out of gas and panicking look the same before the fee is paid and after.
fn was_interrupted(result: &TxResult) -> bool {
    const OUT_OF_GAS: i64 = 11;
    const PANIC: i64 = 111_222;
    matches!((&result.codespace[..], result.code), (b"sdk", OUT_OF_GAS) | (b"undefined", PANIC))
}

fn declares_fee(transaction: &Transaction) -> bool {
    const FEE: u32 = 2;
    const COINS: u32 = 1;
    const AMOUNT: u32 = 2;
    let TxRaw { auth_info, .. } = messages::read(&transaction.bytes);
    nested(&auth_info.unwrap_or_default(), FEE, COINS)
        .filter_map(|coin| wire::bytes_field(coin, AMOUNT))
        .any(|digits| digits.iter().any(|digit| *digit != b'0'))
}
