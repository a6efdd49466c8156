//! `transaction_addresses`: whoever signed a transaction, or is named in its messages or events.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{Text, Value};

use super::search::Search;
use crate::address::Bech32;
use crate::event::Event;
use crate::records::steps::Part;
use crate::records::tables::{Rows, TRANSACTION_ADDRESSES, count, text};

/// The messages that name their signer only as a validator, each with the field that does.
const SIGNED_BY_OPERATOR: [(&[u8], u32); 4] = [
    (b"/cosmos.distribution.v1beta1.MsgWithdrawValidatorCommission", 1),
    (b"/cosmos.slashing.v1beta1.MsgUnjail", 1),
    (b"/cosmos.staking.v1beta1.MsgCreateValidator", 5),
    (b"/cosmos.staking.v1beta1.MsgEditValidator", 2),
];

pub(super) fn add_rows(part: &Part, rows: &mut Rows) {
    let (height, mut search) = (part.height.cast_signed(), Search::default());
    for step in &part.steps {
        let Some(transaction) = &step.transaction else { continue };
        search_transaction(&transaction.bytes, &mut search);
        step.events().for_each(|(_, event)| search_event(event, &mut search));
        search.drain(|address| {
            let row = vec![text(address), Value::Int(height), count(transaction.index)];
            rows.push((TRANSACTION_ADDRESSES, row));
        });
    }
}

fn search_transaction(transaction: &[u8], search: &mut Search) {
    const BODY: u32 = 1;
    const AUTH_INFO: u32 = 2;
    const MEMO: u32 = 2;
    for field in wire::fields(wire::bytes_field(transaction, BODY).unwrap_or_default()) {
        if let Ok((number, Wire::Bytes(any))) = field
            && number != MEMO
        {
            search.in_bytes(any);
            if let Some(account) = operator_account(any) {
                search.in_text(account.as_str().as_bytes());
            }
        }
    }
    // It names the fee's payer and granter.
    search.in_bytes(wire::bytes_field(transaction, AUTH_INFO).unwrap_or_default());
}

/// The account that has signed a validator's own message, where its prefix follows the SDK's convention.
fn operator_account(any: &[u8]) -> Option<Text> {
    let type_url = wire::bytes_field(any, 1)?;
    let (_, field) = SIGNED_BY_OPERATOR.iter().find(|(known, _)| *known == type_url)?;
    let operator = wire::bytes_field(wire::bytes_field(any, 2)?, *field)?;
    let (prefix, address) = bech32::decode(str::from_utf8(operator).ok()?).ok()?;
    Bech32::new(prefix.to_lowercase().strip_suffix("valoper")?)?.encode(&address).ok()
}

fn search_event(event: Event<'_>, search: &mut Search) {
    for (key, value) in event.attributes() {
        match (event.kind, key) {
            // A signer, as `ADDRESS/SEQUENCE`.
            (b"tx", b"acc_seq") => {
                search.in_text(value.split(|byte| *byte == b'/').next().unwrap_or_default());
            }
            // Any other packet is in the message that relays it.
            (b"send_packet", b"packet_data_hex" | b"encoded_packet_hex") => {
                search.in_bytes(&hex::decode(value).unwrap_or_default());
            }
            _ => search.in_text(value),
        }
    }
}
