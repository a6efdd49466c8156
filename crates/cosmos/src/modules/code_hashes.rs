//! `evm_code_hashes`: the contracts of an EVM module that gives them plain accounts.

use rowcast_table::{
    DecodeError, Entry, Outcome, SchemaError, TableDecoder, TableId, TableSchema, Updates, Value,
};

use super::transfer::text_table;
use crate::address::Bech32;
use crate::context::EVM_STORE;

pub(super) struct CodeHashes {
    schema: TableSchema,
    table: TableId,
    addresses: Bech32,
    prefix: u8,
}

impl CodeHashes {
    pub(super) fn new(addresses: Bech32, prefix: u8) -> Result<CodeHashes, SchemaError> {
        let (schema, table) = text_table("evm_code_hashes", [&["address"], &["code_hash"]])?;
        Ok(CodeHashes { schema, table, addresses, prefix })
    }
}

impl TableDecoder for CodeHashes {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn store(&self) -> Option<&str> {
        Some(EVM_STORE)
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let address = entry.key.strip_prefix(&[self.prefix]).filter(|address| address.len() == 20);
        let (EVM_STORE, Some(address)) = (entry.store, address) else {
            return Ok(Outcome::Unknown);
        };
        let address = Value::from(self.addresses.encode(address)?);
        match entry.value {
            Some(hash) if hash.len() == 32 => {
                out.replace(self.table, vec![address, hex::encode(hash).as_str().into()]);
            }
            Some(_) => return Err(DecodeError::new("evm_code_hashes: a hash has 32 bytes")),
            None => out.delete(self.table, vec![address]),
        }
        Ok(Outcome::Decoded)
    }
}
