//! `auth_accounts`: a row for each account, whatever its type.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{
    Column, ColumnType, DecodeError, Entry, ORIGINAL_COLUMN, Outcome, Row, SchemaError,
    TableDecoder, TableId, TableInfo, TableSchema, Text, Types, Updates, Value,
};

use crate::address::Bech32;

pub(super) const STORE: &str = "acc";
const BASE_ACCOUNT: &[u8] = b"/cosmos.auth.v1beta1.BaseAccount";
const MODULE_ACCOUNT: &[u8] = b"/cosmos.auth.v1beta1.ModuleAccount";
/// As deep as an account type wraps its `BaseAccount`.
pub(crate) const MAX_WRAPPING: usize = 6;
// Accounts are read in place, as they are many. These are the fields of an `Any` and a `BaseAccount`.
const TYPE_URL: u32 = 1;
const ANY_VALUE: u32 = 2;
const ADDRESS: u32 = 1;
const PUB_KEY: u32 = 2;
const NUMBER: u32 = 3;
const SEQUENCE: u32 = 4;
/// The Keccak hash of no bytes.
pub(super) const NO_CODE: &str = "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470";

pub(super) struct Accounts {
    schema: TableSchema,
    table: TableId,
    types: Types,
    addresses: Bech32,
    /// Whether the accounts' numbers are those that the chain has.
    has_numbers: bool,
}

#[derive(Default)]
struct BaseAccount<'a> {
    pub_key: Option<&'a [u8]>,
    number: u64,
    sequence: u64,
    has_other_fields: bool,
}

impl Accounts {
    pub(super) fn new(
        types: Types,
        addresses: Bech32,
        has_numbers: bool,
    ) -> Result<Accounts, SchemaError> {
        let mut schema = TableSchema::new();
        let table = schema.add(TableInfo::new(
            "auth_accounts",
            [Column::new("address", ColumnType::Text)],
            [
                Column::new("type", ColumnType::Text),
                Column::new("account_number", ColumnType::Uint64),
                Column::new("sequence", ColumnType::Uint64),
                Column::new("pub_key", ColumnType::Json),
                Column::new("name", ColumnType::Text),
                Column::new("_account", ColumnType::Json),
                Column::new(ORIGINAL_COLUMN, ColumnType::Bytes),
                Column::new("_code_hash", ColumnType::Text),
            ],
        )?)?;
        Ok(Accounts { schema, table, types, addresses, has_numbers })
    }

    fn row(&self, address: Text, any: &[u8]) -> Result<Row, DecodeError> {
        let [Some(type_url), Some(message)] =
            [TYPE_URL, ANY_VALUE].map(|it| wire::bytes_field(any, it))
        else {
            return Err(DecodeError::new("auth_accounts: the value is not an Any"));
        };
        let is_plain = type_url == BASE_ACCOUNT;
        let base = if is_plain {
            BaseAccount::read(message, &address)
        } else {
            BaseAccount::find_inside(message, &address, MAX_WRAPPING)
        };
        let Some(base) = base else {
            if type_url.starts_with(b"/cosmos.") {
                let problem =
                    "auth_accounts: the value holds no BaseAccount with the key's address";
                return Err(DecodeError::new(problem));
            }
            // Without a row, its address would pass for that of a user who has no account yet.
            let mut row = vec![address.into(), Text::from_bytes(type_url).into()];
            row.resize(self.schema[self.table].columns().len() - 2, Value::Null);
            row.extend([any.into(), Value::Null]);
            return Ok(row);
        };

        let pub_key = base.pub_key.map(|any| self.types.any_to_json(any)).transpose()?;
        let whole = (!is_plain).then(|| self.types.any_to_json(any)).transpose()?;
        let complete =
            !base.has_other_fields && pub_key.iter().chain(&whole).all(|json| json.complete);
        let name = (type_url == MODULE_ACCOUNT).then(|| wire::bytes_field(message, 2)).flatten();
        let code_hash = if type_url.ends_with(b".EthAccount") { code_hash(message) } else { None };
        Ok(vec![
            address.into(),
            Text::from_bytes(type_url).into(),
            self.has_numbers.then_some(base.number).into(),
            base.sequence.into(),
            pub_key.map(|key| key.json).into(),
            name.map(Text::from_bytes).into(),
            whole.map(|account| account.json).into(),
            Value::from((!complete).then_some(any)),
            code_hash.as_deref().into(),
        ])
    }
}

/// Ethermint and its forks write it as hex text, and Injective as bytes.
fn code_hash(account: &[u8]) -> Option<String> {
    match wire::bytes_field(account, 2).unwrap_or_default() {
        [] => Some(NO_CODE.to_owned()),
        bytes if bytes.len() == 32 => Some(hex::encode(bytes)),
        text => {
            let bytes = hex::decode(text.strip_prefix(b"0x").unwrap_or(text)).ok()?;
            (bytes.len() == 32).then(|| hex::encode(bytes))
        }
    }
}

impl<'a> BaseAccount<'a> {
    /// `message`, if it has the shape of a `BaseAccount` and this address.
    fn read(message: &'a [u8], address: &Text) -> Option<BaseAccount<'a>> {
        let mut account = BaseAccount::default();
        let mut is_owner = false;
        for field in wire::fields(message) {
            match field.ok()? {
                (ADDRESS, Wire::Bytes(text)) => {
                    let address = address.as_str().as_bytes();
                    is_owner = text == address || text.eq_ignore_ascii_case(address)
                }
                (PUB_KEY, Wire::Bytes(any)) => account.pub_key = Some(any),
                (NUMBER, Wire::Varint(number)) => account.number = number,
                (SEQUENCE, Wire::Varint(sequence)) => account.sequence = sequence,
                (ADDRESS..=SEQUENCE, _) => return None,
                _ => account.has_other_fields = true,
            }
        }
        is_owner.then_some(account)
    }

    /// The `BaseAccount` that `wrapper` holds at any depth. By convention it is under field 1.
    /// Elsewhere it counts only if it is the sole candidate, as a guess could give wrong numbers.
    fn find_inside(wrapper: &'a [u8], address: &Text, depth: usize) -> Option<BaseAccount<'a>> {
        let depth = depth.checked_sub(1)?;
        let mut candidates = Vec::new();
        for field in wire::fields(wrapper) {
            let (number, Wire::Bytes(inner)) = field.ok()? else { continue };
            let found = BaseAccount::read(inner, address)
                .or_else(|| BaseAccount::find_inside(inner, address, depth));
            match found {
                Some(account) if number == 1 => return Some(account),
                found => candidates.extend(found),
            }
        }
        candidates.pop().filter(|account| candidates.is_empty() && !account.has_other_fields)
    }
}

impl TableDecoder for Accounts {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn store(&self) -> Option<&str> {
        Some(STORE)
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let (STORE, [0x01, address @ ..]) = (entry.store, entry.key) else {
            return Ok(Outcome::Unknown);
        };
        let address = self.addresses.encode(address)?;
        match entry.value {
            Some(any) => out.replace(self.table, self.row(address, any)?),
            None => out.delete(self.table, vec![address.into()]),
        }
        Ok(Outcome::Decoded)
    }

    fn redo(&self, _: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        let Value::Text(address) = row.first()? else { return None };
        self.row(address.clone(), original).ok()
    }
}
