//! What IBC transfers derive by hashing: the names of denoms, and the addresses of escrows.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{DecodeError, Outcome, SchemaError, TableDecoder, TableInfo, Text, Value};
use sha2::{Digest, Sha256};

use super::one_table::{self, text_columns};
use crate::address::Bech32;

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

/// `transfer_denoms`, from a `DenomTrace` or, since ibc-go v10, a `Denom`.
pub(super) fn denoms() -> Result<impl TableDecoder, SchemaError> {
    let values = text_columns(["path", "base_denom"]);
    let table = TableInfo::new("transfer_denoms", text_columns(["denom"]), values)?;
    one_table::decoder(Some("transfer"), table, |table, entry, out| {
        let ([prefix @ (0x02 | 0x03), hash @ ..], 33) = (entry.key, entry.key.len()) else {
            return Ok(Outcome::Unknown);
        };
        let denom = Value::from(format!("ibc/{}", hex::encode_upper(hash)).as_str());
        let Some(value) = entry.value else {
            out.delete(table, vec![denom]);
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
        out.replace(table, vec![denom, path, base]);
        Ok(Outcome::Decoded)
    })
}

/// `ibc_escrow_accounts`: where a transfer over each channel, or each IBC v2 client, locks its tokens.
pub(super) fn escrows(addresses: Bech32) -> Result<impl TableDecoder, SchemaError> {
    let key = text_columns(["port_id", "channel_id"]);
    let table = TableInfo::new("ibc_escrow_accounts", key, text_columns(["address"]))?;
    one_table::decoder(None, table, move |table, entry, out| {
        let ("ibc", Ok(path)) = (entry.store, str::from_utf8(entry.key)) else {
            return Ok(Outcome::Unknown);
        };
        let channel =
            path.strip_prefix("channelEnds/ports/").and_then(|rest| rest.split_once("/channels/"));
        let client =
            || Some(("transfer", path.strip_prefix("clients/")?.strip_suffix("/counterparty")?));
        let Some((port, channel)) = channel.or_else(client) else { return Ok(Outcome::Unknown) };
        let address =
            addresses.encode(&Sha256::digest(format!("ics20-1\0{port}/{channel}"))[..20])?;
        match entry.value {
            Some(_) => out.replace(table, vec![port.into(), channel.into(), address.into()]),
            None => out.delete(table, vec![port.into(), channel.into()]),
        }
        Ok(Outcome::Decoded)
    })
}
