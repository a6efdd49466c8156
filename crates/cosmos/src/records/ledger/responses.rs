//! The responses to a transaction's messages, which its result has as a `TxMsgData`.

use rowcast_proto::wire;

use super::fields::repeated;
use crate::records::steps::Step;

const BEFORE_046: u32 = 1;
const FROM_046: u32 = 2;

fn listed(step: &Step, field: u32) -> impl Iterator<Item = &[u8]> {
    let result = step.transaction.as_ref().and_then(|transaction| transaction.result.as_ref());
    repeated(result.and_then(|result| result.data.as_deref()).unwrap_or_default(), field)
}

/// Whether they are in the form that the SDK had before 0.46. False if there are none.
pub(super) fn are_before_046(step: &Step) -> bool {
    listed(step, FROM_046).next().is_none() && listed(step, BEFORE_046).next().is_some()
}

/// In the order of the messages.
pub(super) fn of(step: &Step) -> impl Iterator<Item = &[u8]> {
    let field = if are_before_046(step) { BEFORE_046 } else { FROM_046 };
    listed(step, field).map(|any| wire::bytes_field(any, 2).unwrap_or_default())
}
