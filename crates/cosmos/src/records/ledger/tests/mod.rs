//! One block in, and the rows of one table out.

mod addresses;
mod changes;
mod fees;
mod packets;

use rowcast_table::{Change, Value};
use rowcast_testkit::chain::bech32;
use rowcast_testkit::proto::Message;

use crate::block::{BlockInfo, Transaction};
use crate::coverage::Depth;
use crate::records::Parts;
use crate::records::tables::{self, Rows, Shape};

/// The address of 20 bytes `byte`.
fn account(byte: u8) -> String {
    bech32("cosmos", &[byte; 20])
}

fn event(kind: &str, attributes: &[(&str, &str)]) -> Message {
    attributes.iter().fold(Message::new().bytes(1, kind), |event, (key, value)| {
        event.bytes(2, Message::new().bytes(1, key).bytes(2, value))
    })
}

fn spent(spender: &str, amount: &str) -> Message {
    event("coin_spent", &[("spender", spender), ("amount", amount)])
}

fn received(receiver: &str, amount: &str) -> Message {
    event("coin_received", &[("receiver", receiver), ("amount", amount)])
}

fn payment(from: &str, to: &str, amount: &str) -> Vec<Message> {
    let transfer = event("transfer", &[("recipient", to), ("sender", from), ("amount", amount)]);
    vec![spent(from, amount), received(to, amount), transfer, event("message", &[("sender", from)])]
}

/// The fields of `TxMsgData` that list the responses.
const BEFORE_046: u64 = 1;
const FROM_046: u64 = 2;

/// The result of a transaction that has succeeded.
fn responding(list: u64, responses: &[Message]) -> Message {
    let data = responses.iter().fold(Message::new(), |data, response| {
        data.bytes(list, Message::any("/response", response.clone()))
    });
    Message::new().bytes(2, data)
}

/// A transaction, as the messages that it is made of.
#[derive(Default)]
struct Tx {
    messages: Vec<Message>,
    memo: String,
    fee: Message,
    /// Without the events.
    result: Message,
    events: Vec<Message>,
}

impl Tx {
    fn emitting(events: Vec<Message>) -> Tx {
        Tx { events, ..Tx::default() }
    }

    fn block(&self) -> BlockInfo {
        let with = |message: &Message, field, all: &[Message]| {
            all.iter().fold(message.clone(), |message, one| message.bytes(field, one))
        };
        let body = with(&Message::new(), 1, &self.messages).bytes(2, &self.memo);
        let bytes = Message::new().bytes(1, body).bytes(2, Message::new().bytes(2, &self.fee));
        let result = Some(with(&self.result, 7, &self.events).0.into());
        let transactions = Some(vec![Transaction { bytes: bytes.0.into(), result }]);
        BlockInfo { transactions, events: Some(Default::default()), ..BlockInfo::at(1) }
    }
}

/// The `columns` of each row that `block` gives `table`. Every row of the ledger must be storable.
fn rows(block: &BlockInfo, table: &str, columns: &str) -> Vec<String> {
    let schema = tables::schema(Shape { depth: Depth::Ledger, has_indexes: true }).unwrap();
    let info = |name: &str| &schema[schema.find(name).unwrap()];
    let mut rows = Rows::new();
    Parts::of(block, true).into_parts().iter().for_each(|part| super::add_rows(part, &mut rows));
    for (name, row) in &rows {
        Change::Replace(row.clone()).check(info(name)).unwrap();
    }
    let line = |row: &[Value]| {
        let cell = |column| match &row[info(table).column(column).unwrap().index()] {
            Value::Text(text) => text.to_string(),
            Value::Decimal(number) => number.as_str().to_owned(),
            Value::Int(number) => number.to_string(),
            Value::Uint(number) => number.to_string(),
            other => format!("{other:?}").to_lowercase(),
        };
        Vec::from_iter(columns.split(' ').map(cell)).join(" ")
    };
    rows.iter().filter(|(name, _)| *name == table).map(|(_, row)| line(row)).collect()
}
