//! `blocks`, `transactions`, `messages` and `events`: what happened, as opposed to what is.

use bytes::Bytes;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, JsonWriter, MAX_KEY_BYTES, MessageJson,
    ORIGINAL_COLUMN, Outcome, Retention, Row, SchemaError, TableDecoder, TableId, TableInfo,
    TableSchema, Text, Types, Updates, Value,
};

use crate::address::Bech32;
use crate::block::{BlockInfo, Transaction, WriteCounts};
use crate::hash::sha256;
use crate::messages::{self, AuthInfo, Event, EventAttribute, TxBody, TxRaw, TxResult};

const BLOCKS: &str = "blocks";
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
    let values = values.iter().map(|(name, ty)| Column::new(*name, *ty));
    Ok(TableInfo::new(name, key, values)?.with_retention(Retention::Everything))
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

fn text(bytes: &[u8]) -> Value {
    Text::from_bytes(bytes).into()
}

impl Records {
    pub(super) fn new(reading: Option<(Types, Bech32)>) -> Result<Records, SchemaError> {
        use ColumnType::{Bytes, Int64, Json, Text};
        let mut schema = TableSchema::new();
        schema.add(blocks_table()?)?;
        if reading.is_some() {
            let outcome = [("hash", Text), ("code", Int64), ("codespace", Text), ("log", Text)];
            let output = [("data", Bytes), ("gas_wanted", Int64), ("gas_used", Int64)];
            let content = [("memo", Text), ("fee", Json), ("auth_info", Json)];
            let columns = [&outcome[..], &output, &content, &[(ORIGINAL_COLUMN, Bytes)]].concat();
            schema.add(table(TRANSACTIONS, &["height", "tx_index"], &columns)?)?;
            let columns = [("type", Text), ("message", Json), (ORIGINAL_COLUMN, Bytes)];
            schema.add(table(MESSAGES, &["height", "tx_index", "message_index"], &columns)?)?;
            let columns = [("tx_index", Int64), ("type", Text), ("attributes", Json)];
            schema.add(table(EVENTS, &["height", "event_index"], &columns)?)?;
            schema.add_index(TRANSACTIONS, &["hash"])?;
            schema.add_index(MESSAGES, &["type"])?;
        }
        Ok(Records { schema, reading })
    }

    /// The rows of `block`, each with the name of its table.
    pub(crate) fn rows(&self, block: &BlockInfo) -> Rows {
        let height = Value::Int(block.height.cast_signed());
        let proposer = match (&self.reading, &block.proposer) {
            (Some((_, addresses)), Some(bytes)) => addresses.encode(bytes).ok(),
            _ => None,
        };
        let mut row = vec![
            height.clone(),
            block.time.into(),
            block.app_hash.map(|hash| hash.to_string()).as_deref().into(),
            block.hash.as_ref().map(hex::encode).as_deref().into(),
            proposer.into(),
            block.transactions.as_ref().map(|all| count(all.len())).into(),
        ];
        row.extend(block.write_counts.as_ref().map(tally).unwrap_or_default());
        let mut rows = vec![(BLOCKS, row)];
        let Some((types, _)) = &self.reading else { return rows };

        let [before, after] = &block.events;
        let mut events: Vec<_> = before.iter().map(|event| (Value::Null, event.clone())).collect();
        for (index, transaction) in block.transactions.iter().flatten().enumerate() {
            let own =
                add_transaction(types, [height.clone(), count(index)], transaction, &mut rows);
            events.extend(own.into_iter().map(|event| (count(index), event)));
        }
        events.extend(after.iter().map(|event| (Value::Null, event.clone())));
        for (index, (transaction, event)) in events.into_iter().enumerate() {
            let Event { kind, attributes } = messages::read(&event);
            let row =
                vec![height.clone(), count(index), transaction, text(&kind), list(&attributes)];
            rows.push((EVENTS, row));
        }
        rows
    }
}

/// `sets`, `deletes`, and both by store.
fn tally(stores: &WriteCounts) -> [Value; 3] {
    let mut json = JsonWriter::new();
    json.object(|json| {
        for (store, [sets, deletes]) in stores {
            json.key(store).object(|json| {
                json.key("deletes").integer(*deletes as i128);
                json.key("sets").integer(*sets as i128);
            });
        }
    });
    let total = |kind: usize| count(stores.values().map(|counts| counts[kind]).sum());
    [total(0), total(1), json.finish().into()]
}

/// An event's attributes. They are a list, as a key may repeat.
fn list(attributes: &[Bytes]) -> Value {
    let mut json = JsonWriter::new();
    json.array(|json| {
        for EventAttribute { key, value } in attributes.iter().map(messages::read) {
            json.object(|json| {
                json.key("key").text(&key);
                json.key("value").text(&value);
            });
        }
    });
    json.finish().into()
}

/// `memo`, `fee`, `auth_info` and `_raw`, and the messages. A block may also hold bytes that are no
/// transaction of the SDK's.
fn content(types: &Types, transaction: &Bytes) -> ([Value; 4], Vec<Bytes>) {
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
fn message(types: &Types, any: &Bytes) -> [Value; 3] {
    let read = types.any_to_json(any).ok();
    let is_whole = read.as_ref().is_some_and(|read| read.complete);
    // A transaction that failed may name any type, and an index holds only so much.
    let name = Text::from_bytes(&messages::first_field(any));
    let name = (name.as_str().len() <= MAX_KEY_BYTES).then_some(name);
    [name.into(), read.map(|read| read.json).into(), (!is_whole).then_some(&any[..]).into()]
}

/// Adds the rows of a transaction and its messages, and returns its events.
fn add_transaction(
    types: &Types,
    key: [Value; 2],
    tx: &Transaction,
    rows: &mut Rows,
) -> Vec<Bytes> {
    // A damaged result has no outcome, as an empty one would be a success.
    let result: Option<TxResult> = tx.result.as_ref().and_then(messages::parse);
    let outcome = result.as_ref().map(|result| {
        let [code, wanted, used] =
            [result.code, result.gas_wanted, result.gas_used].map(Value::Int);
        let data = result.data.as_deref().into();
        [code, text(&result.codespace), text(&result.log), data, wanted, used]
    });
    let hash = Value::from(hex::encode_upper(sha256(&tx.bytes)).as_str());
    let (content, messages) = content(types, &tx.bytes);
    rows.push((TRANSACTIONS, [&key[..], &[hash], &outcome.unwrap_or_default(), &content].concat()));
    for (index, any) in messages.iter().enumerate() {
        rows.push((MESSAGES, [&key[..], &[count(index)], &message(types, any)].concat()));
    }
    result.map(|result| result.events).unwrap_or_default()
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
        let original = Bytes::copy_from_slice(original);
        let fresh = match self.schema[table].name() {
            TRANSACTIONS => content(types, &original).0.to_vec(),
            _ => message(types, &original).to_vec(),
        };
        Some([row.get(..row.len().checked_sub(fresh.len())?)?, &fresh].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_result_is_not_a_success() {
        let code = |result: &'static [u8]| {
            let tx = Transaction { bytes: Bytes::new(), result: Some(result.into()) };
            let mut rows = Rows::new();
            add_transaction(&Types::new([]), [count(1), count(0)], &tx, &mut rows);
            rows[0].1[3].clone()
        };
        assert_eq!(code(&[0x08, 5]), Value::Int(5));
        assert_eq!(code(&[0x08, 5, 0x1a, 9]), Value::Null);
    }
}
