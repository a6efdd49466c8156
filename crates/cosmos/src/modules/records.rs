//! `blocks`, `transactions`, `messages` and `events`: what happened, as opposed to what is.

use std::collections::BTreeMap;

use rowcast_proto::wire::{self, Wire, bytes_field};
use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, JsonWriter, Keeps, MAX_KEY_BYTES, MessageJson,
    ORIGINAL_COLUMN, Outcome, Row, SchemaError, TableDecoder, TableId, TableInfo, TableSchema,
    Text, Types, Updates, Value,
};

use crate::address::Bech32;
use crate::hash::sha256;
use crate::stream::{BlockInfo, Transaction, Write, number, repeated};

pub(crate) const BLOCKS: &str = "blocks";
const TRANSACTIONS: &str = "transactions";
const MESSAGES: &str = "messages";
const EVENTS: &str = "events";

/// It knows no key: its rows come from [`Records::rows`].
#[derive(Clone)]
pub(crate) struct Records {
    schema: TableSchema,
    /// Only for a chain that has had a source with transactions.
    reading: Option<(Types, Bech32)>,
}

type Rows = Vec<(&'static str, Row)>;

fn table(
    name: &str,
    key: &[&str],
    values: &[(&str, ColumnType)],
) -> Result<TableInfo, SchemaError> {
    let key = key.iter().map(|name| Column::new(*name, ColumnType::Int64));
    Ok(TableInfo::new(name, key, values.iter().map(|(name, ty)| Column::new(*name, *ty)))?
        .keeping(Keeps::Everything))
}

pub(crate) fn blocks_table() -> Result<TableInfo, SchemaError> {
    use ColumnType::{Int64, Json, Text, Time};
    let of_header =
        [("time", Time), ("app_hash", Text), ("hash", Text), ("proposer_address", Text)];
    let of_content = [("tx_count", Int64), ("sets", Int64), ("deletes", Int64), ("stores", Json)];
    table(BLOCKS, &["height"], &[of_header, of_content].concat())
}

fn count(number: usize) -> Value {
    Value::Int(number as i64)
}

fn text(message: &[u8], field: u32) -> Text {
    Text::from_bytes(bytes_field(message, field).unwrap_or_default())
}

impl Records {
    pub(super) fn new(reading: Option<(Types, Bech32)>) -> Result<Records, SchemaError> {
        use ColumnType::{Bytes, Int64, Json, Text};
        let mut schema = TableSchema::new();
        schema.add(blocks_table()?)?;
        if reading.is_some() {
            let of_result = [
                ("code", Int64),
                ("codespace", Text),
                ("log", Text),
                ("data", Bytes),
                ("gas_wanted", Int64),
                ("gas_used", Int64),
            ];
            let of_content =
                [("memo", Text), ("fee", Json), ("auth_info", Json), (ORIGINAL_COLUMN, Bytes)];
            schema.add(table(
                TRANSACTIONS,
                &["height", "tx_index"],
                &[&[("hash", Text)], &of_result[..], &of_content].concat(),
            )?)?;
            let of_message = [("type", Text), ("message", Json), (ORIGINAL_COLUMN, Bytes)];
            schema.add(table(MESSAGES, &["height", "tx_index", "message_index"], &of_message)?)?;
            schema.add(table(
                EVENTS,
                &["height", "event_index"],
                &[("tx_index", Int64), ("type", Text), ("attributes", Json)],
            )?)?;
            schema.add_index(TRANSACTIONS, &["hash"])?;
            schema.add_index(MESSAGES, &["type"])?;
        }
        Ok(Records { schema, reading })
    }

    /// Each with the name of its table. `writes` are `None` for a state that was read whole.
    pub(crate) fn rows(&self, block: &BlockInfo, writes: Option<&[Write]>) -> Rows {
        let height = Value::Int(block.height.cast_signed());
        let proposer = self
            .reading
            .as_ref()
            .zip(block.proposer.as_ref())
            .and_then(|((_, addresses), bytes)| addresses.encode(bytes).ok());
        let mut row = vec![
            height.clone(),
            block.time.into(),
            block.app_hash.map(|hash| hash.to_string()).as_deref().into(),
            block.hash.as_ref().map(hex::encode).as_deref().into(),
            proposer.into(),
            block.transactions.as_ref().map(|all| count(all.len())).into(),
        ];
        row.extend(writes.map(tally).unwrap_or_default());
        let mut rows = vec![(BLOCKS, row)];
        let Some((types, _)) = &self.reading else { return rows };

        let transactions = block.transactions.as_deref().unwrap_or_default();
        for (index, transaction) in transactions.iter().enumerate() {
            add_transaction(types, [height.clone(), count(index)], transaction, &mut rows);
        }
        let [before, after] =
            block.events.each_ref().map(|events| events.iter().map(|event| (None, &event[..])));
        let during = transactions.iter().enumerate().flat_map(|(index, transaction)| {
            repeated(transaction.result.as_deref().unwrap_or_default(), 7)
                .map(move |event| (Some(count(index)), event))
        });
        for (index, (transaction, event)) in before.chain(during).chain(after).enumerate() {
            rows.push((
                EVENTS,
                vec![
                    height.clone(),
                    count(index),
                    transaction.into(),
                    text(event, 1).into(),
                    attributes(event),
                ],
            ));
        }
        rows
    }
}

/// `sets`, `deletes`, and both by store.
fn tally(writes: &[Write]) -> [Value; 3] {
    let mut stores: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for write in writes {
        stores.entry(&write.store).or_default()[usize::from(write.value.is_none())] += 1;
    }
    let mut json = JsonWriter::new();
    json.object(|json| {
        for (store, [sets, deletes]) in &stores {
            json.key(store).object(|json| {
                json.key("deletes").integer(*deletes as i128);
                json.key("sets").integer(*sets as i128);
            });
        }
    });
    let total = |kind: usize| count(stores.values().map(|counts| counts[kind]).sum());
    [total(0), total(1), json.finish().into()]
}

/// A list, as an event may repeat a key.
fn attributes(event: &[u8]) -> Value {
    let mut json = JsonWriter::new();
    json.array(|json| {
        for attribute in repeated(event, 2) {
            json.object(|json| {
                json.key("key").text(bytes_field(attribute, 1).unwrap_or_default());
                json.key("value").text(bytes_field(attribute, 2).unwrap_or_default());
            });
        }
    });
    json.finish().into()
}

/// The body and the `auth_info` of a transaction of the SDK's. A block may hold anything else too.
fn parts(transaction: &[u8]) -> Option<(&[u8], &[u8])> {
    let (body, auth_info) = (bytes_field(transaction, 1)?, bytes_field(transaction, 2)?);
    let is_message = |any: &[u8]| bytes_field(any, 1).is_some_and(|url| url.starts_with(b"/"));
    (bytes_field(body, 1).is_some() && repeated(body, 1).all(is_message))
        .then_some((body, auth_info))
}

/// `memo`, `fee`, `auth_info` and `_raw`.
fn content(types: &Types, transaction: &[u8]) -> [Value; 4] {
    let Some((body, auth_info)) = parts(transaction) else {
        return [Value::Null, Value::Null, Value::Null, transaction.into()];
    };
    let fee = bytes_field(auth_info, 2)
        .and_then(|fee| types.message_to_json("cosmos.tx.v1beta1.Fee", fee).ok());
    let auth_info = types.message_to_json("cosmos.tx.v1beta1.AuthInfo", auth_info).ok();
    let is_whole = auth_info.as_ref().is_some_and(|read| read.complete)
        && wire::fields(body).all(|field| matches!(field, Ok((1 | 2, Wire::Bytes(_)))));
    let json = |read: Option<MessageJson>| read.map(|read| read.json).into();
    [text(body, 2).into(), json(fee), json(auth_info), (!is_whole).then_some(transaction).into()]
}

/// `type`, `message` and `_raw`.
fn message(types: &Types, any: &[u8]) -> [Value; 3] {
    let read = types.any_to_json(any).ok();
    let is_whole = read.as_ref().is_some_and(|read| read.complete);
    // A transaction that failed may name any type, and an index holds only so much.
    let name = Some(text(any, 1)).filter(|name| name.as_str().len() <= MAX_KEY_BYTES);
    [name.into(), read.map(|read| read.json).into(), (!is_whole).then_some(any).into()]
}

fn add_transaction(types: &Types, key: [Value; 2], transaction: &Transaction, rows: &mut Rows) {
    let Transaction { bytes, result } = transaction;
    let outcome = result.as_deref().map(|result| {
        let integer = |field: u32| Value::Int(number(result, field).cast_signed());
        [
            integer(1),
            text(result, 8).into(),
            text(result, 3).into(),
            bytes_field(result, 2).into(),
            integer(5),
            integer(6),
        ]
    });
    let hash = Value::from(hex::encode_upper(sha256(bytes)).as_str());
    rows.push((
        TRANSACTIONS,
        [&key[..], &[hash], &outcome.unwrap_or_default(), &content(types, bytes)].concat(),
    ));
    for (index, any) in parts(bytes).into_iter().flat_map(|(body, _)| repeated(body, 1)).enumerate()
    {
        rows.push((MESSAGES, [&key[..], &[count(index)], &message(types, any)].concat()));
    }
}

impl TableDecoder for Records {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, _: Entry<'_>, _: &mut Updates) -> Result<Outcome, DecodeError> {
        Ok(Outcome::Unknown)
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        let (types, _) = self.reading.as_ref()?;
        let fresh = match self.schema[table].name() {
            TRANSACTIONS => content(types, original).to_vec(),
            _ => message(types, original).to_vec(),
        };
        Some([row.get(..row.len().checked_sub(fresh.len())?)?, &fresh].concat())
    }
}
