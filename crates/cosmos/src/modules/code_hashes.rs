//! `evm_code_hashes`: the contracts of an EVM module that gives them plain accounts.

use rowcast_table::{DecodeError, Outcome, SchemaError, TableDecoder, TableInfo, Value};

use super::one_table::{self, text_columns};
use crate::address::Bech32;
use crate::context::EVM_STORE;

pub(super) fn decoder(addresses: Bech32, prefix: u8) -> Result<impl TableDecoder, SchemaError> {
    let table =
        TableInfo::new("evm_code_hashes", text_columns(["address"]), text_columns(["code_hash"]))?;
    one_table::decoder(Some(EVM_STORE), table, move |table, entry, out| {
        let address = entry.key.strip_prefix(&[prefix]).filter(|address| address.len() == 20);
        let Some(address) = address else { return Ok(Outcome::Unknown) };
        let address = Value::from(addresses.encode(address)?);
        match entry.value {
            Some(hash) if hash.len() == 32 => {
                out.replace(table, vec![address, hex::encode(hash).as_str().into()]);
            }
            Some(_) => return Err(DecodeError::new("evm_code_hashes: a hash has 32 bytes")),
            None => out.delete(table, vec![address]),
        }
        Ok(Outcome::Decoded)
    })
}
