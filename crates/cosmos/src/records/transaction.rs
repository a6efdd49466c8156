//! The rows of `transactions`, `messages` and `events`.

use bytes::Bytes;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::{JsonWriter, MAX_KEY_BYTES, MessageJson, Row, Text, Types, Value};

use super::steps::{Part, Transaction};
use super::tables::{EVENTS, MESSAGES, Rows, TRANSACTIONS, count, text};
use crate::event::Event;
use crate::hash::sha256;
use crate::messages::{self, AuthInfo, TxBody, TxRaw};

pub(super) fn add_rows(part: &Part, types: &Types, rows: &mut Rows) {
    let height = part.height.cast_signed();
    for step in &part.steps {
        if let Some(transaction) = &step.transaction {
            add_transaction(height, transaction, types, rows);
        }
        let tx_index = step.transaction.as_ref().map(|transaction| transaction.index);
        for (index, event) in step.events() {
            let (kind, list) = (text(event.kind), attributes(event));
            rows.push((
                EVENTS,
                vec![height.into(), count(index), tx_index.map(count).into(), kind, list],
            ));
        }
    }
}

fn add_transaction(height: i64, transaction: &Transaction, types: &Types, rows: &mut Rows) {
    let Transaction { index, bytes, result } = transaction;
    let hash = Value::from(hex::encode_upper(sha256(bytes)).as_str());
    let outcome = result.as_ref().map(|result| {
        let [code, wanted, used] =
            [result.code, result.gas_wanted, result.gas_used].map(Value::Int);
        let data = result.data.as_deref().into();
        [code, text(&result.codespace), text(&result.log), data, wanted, used]
    });
    let (content, messages) = content(types, bytes);
    let row = [height.into(), count(*index), hash].into_iter().chain(outcome.unwrap_or_default());
    rows.push((TRANSACTIONS, row.chain(content).collect()));
    for (position, any) in messages.iter().enumerate() {
        let key = [height.into(), count(*index), count(position)];
        rows.push((MESSAGES, key.into_iter().chain(message(types, any)).collect()));
    }
}

/// Whether a row of `transactions` has no `code`.
pub(super) fn lacks_result(row: &Row) -> bool {
    matches!(row[..], [_, _, _, Value::Null, ..])
}

/// They are a list, as a key may repeat.
fn attributes(event: Event<'_>) -> Value {
    // Events are most of a block's memory, and a buffer that grows by doubling would waste a third.
    let size =
        |(key, value): (&[u8], &[u8])| key.len() + value.len() + r#"{"key":"","value":""},"#.len();
    let mut json = JsonWriter::with_capacity(2 + event.attributes().map(size).sum::<usize>());
    json.array(|json| {
        for (key, value) in event.attributes() {
            json.object(|json| {
                json.key("key").text(key);
                json.key("value").text(value);
            });
        }
    });
    json.finish().into()
}

/// `memo`, `fee`, `auth_info` and `_raw`, and the messages. A block may also hold bytes that are no
/// transaction of the SDK's.
pub(super) fn content(types: &Types, transaction: &Bytes) -> ([Value; 4], Vec<Bytes>) {
    const MESSAGES_AND_MEMO: [u32; 2] = [1, 2];
    let TxRaw { body, auth_info } = messages::read(transaction);
    let TxBody { messages, memo } = messages::read(&body);
    let is_message = |any| messages::first_field(any).starts_with(b"/");
    let is_sdks = !messages.is_empty() && messages.iter().all(is_message);
    let Some(auth_info) = auth_info.filter(|_| is_sdks) else {
        return ([Value::Null, Value::Null, Value::Null, transaction[..].into()], Vec::new());
    };
    let AuthInfo { fee } = messages::read(&auth_info);
    let fee = fee.and_then(|fee| types.message_to_json("cosmos.tx.v1beta1.Fee", &fee).ok());
    let auth_info = types.message_to_json("cosmos.tx.v1beta1.AuthInfo", &auth_info).ok();
    let has_column = |field| matches!(field, Ok((number, Wire::Bytes(_))) if MESSAGES_AND_MEMO.contains(&number));
    let is_whole =
        auth_info.as_ref().is_some_and(|read| read.complete) && wire::fields(&body).all(has_column);
    let json = |read: Option<MessageJson>| read.map(|read| read.json).into();
    let raw = (!is_whole).then_some(&transaction[..]);
    ([text(&memo), json(fee), json(auth_info), raw.into()], messages)
}

/// `type`, `message` and `_raw`.
pub(super) fn message(types: &Types, any: &Bytes) -> [Value; 3] {
    let read = types.any_to_json(any).ok();
    let is_whole = read.as_ref().is_some_and(|read| read.complete);
    // A transaction that failed may name any type, and an index holds only so much.
    let name = Text::from_bytes(&messages::first_field(any));
    let name = (name.as_str().len() <= MAX_KEY_BYTES).then_some(name);
    [name.into(), read.map(|read| read.json).into(), (!is_whole).then_some(&any[..]).into()]
}
