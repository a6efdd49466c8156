//! What IBC transfers derive by hashing: the names of denoms, and the addresses of escrows.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, Outcome, SchemaError, TableDecoder, TableId, TableInfo,
    TableSchema, Text, Updates, Value,
};
use sha2::{Digest, Sha256};

use crate::address::Bech32;

/// A schema with one table, all of whose columns are text.
pub(super) fn text_table(
    name: &str,
    columns: [&[&str]; 2],
) -> Result<(TableSchema, TableId), SchemaError> {
    let [key, values] =
        columns.map(|it| it.iter().map(|name| Column::new(*name, ColumnType::Text)));
    let mut schema = TableSchema::new();
    let table = schema.add(TableInfo::new(name, key, values)?)?;
    Ok((schema, table))
}

/// `transfer_denoms`, from a `DenomTrace` or, since ibc-go v10, a `Denom`.
pub(super) struct Denoms(TableSchema, TableId);

impl Denoms {
    pub(super) fn new() -> Result<Denoms, SchemaError> {
        let (schema, table) = text_table("transfer_denoms", [&["denom"], &["path", "base_denom"]])?;
        Ok(Denoms(schema, table))
    }
}

/// The hops and the base denom. `None` if there is any other field.
fn trace(prefix: u8, value: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut steps, mut base) = (Vec::new(), &[][..]);
    for field in wire::fields(value) {
        match (prefix, field.ok()?) {
            (0x02, (1, Wire::Bytes(path))) => steps.push(path),
            (0x02, (2, Wire::Bytes(text))) | (0x03, (1, Wire::Bytes(text))) => base = text,
            (0x03, (3, Wire::Bytes(hop))) => {
                steps.extend([wire::bytes_field(hop, 1)?, wire::bytes_field(hop, 2)?])
            }
            _ => return None,
        }
    }
    Some((steps.join(&b'/'), base))
}

impl TableDecoder for Denoms {
    fn store(&self) -> Option<&str> {
        Some("transfer")
    }

    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let ("transfer", [prefix @ (0x02 | 0x03), hash @ ..], 33) =
            (entry.store, entry.key, entry.key.len())
        else {
            return Ok(Outcome::Unknown);
        };
        let denom = Value::from(format!("ibc/{}", hex::encode_upper(hash)).as_str());
        let Some(value) = entry.value else {
            out.delete(self.1, vec![denom]);
            return Ok(Outcome::Decoded);
        };
        let is_hashed = |(path, base): &(Vec<u8>, &[u8])| {
            let separator = if path.is_empty() { &[][..] } else { b"/" };
            Sha256::digest([&path[..], separator, base].concat())[..] == *hash
        };
        let (path, base) = trace(*prefix, value).filter(is_hashed).ok_or(DecodeError::new(
            "transfer_denoms: the value is not a trace with the key's hash",
        ))?;
        let [path, base] = [&path[..], base].map(|text| Text::from_bytes(text).into());
        out.replace(self.1, vec![denom, path, base]);
        Ok(Outcome::Decoded)
    }
}

/// `ibc_escrow_accounts`: where a transfer over each channel, or each IBC v2 client, locks its tokens.
pub(super) struct Escrows {
    schema: TableSchema,
    table: TableId,
    addresses: Bech32,
}

impl Escrows {
    pub(super) fn new(addresses: Bech32) -> Result<Escrows, SchemaError> {
        let (schema, table) =
            text_table("ibc_escrow_accounts", [&["port_id", "channel_id"], &["address"]])?;
        Ok(Escrows { schema, table, addresses })
    }
}

impl TableDecoder for Escrows {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        if entry.store != "ibc" {
            return Ok(Outcome::Unknown);
        }
        let Ok(path) = str::from_utf8(entry.key) else { return Ok(Outcome::Unknown) };
        let channel =
            path.strip_prefix("channelEnds/ports/").and_then(|rest| rest.split_once("/channels/"));
        let client =
            || Some(("transfer", path.strip_prefix("clients/")?.strip_suffix("/counterparty")?));
        let Some((port, channel)) = channel.or_else(client) else { return Ok(Outcome::Unknown) };
        let address =
            self.addresses.encode(&Sha256::digest(format!("ics20-1\0{port}/{channel}"))[..20])?;
        match entry.value {
            Some(_) => out.replace(self.table, vec![port.into(), channel.into(), address.into()]),
            None => out.delete(self.table, vec![port.into(), channel.into()]),
        }
        Ok(Outcome::Decoded)
    }
}
