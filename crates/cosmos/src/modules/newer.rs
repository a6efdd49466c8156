//! The coded decoders of a module that is newer than its layout: each entry must encode back to the
//! same bytes.

use rowcast_proto::wire;
use rowcast_table::{
    DecodeError, Entry, Outcome, Row, TableDecoder, TableId, TableSchema, Types, Updates, Value,
};

use crate::address::prefix_of;

/// As deep as an account type wraps its `BaseAccount`.
const MAX_WRAPPING: usize = 6;

type CheckValue = fn(&Types, key: &[u8], value: &[u8]) -> Result<(), DecodeError>;

/// What a coded decoder's entries must be like.
pub(super) struct Check {
    /// The first bytes of its keys.
    prefixes: &'static [u8],
    value: CheckValue,
}

pub(super) const ACCOUNTS: Check = Check { prefixes: &[0x01], value: check_account };
pub(super) const DENOMS: Check = Check { prefixes: &[0x02, 0x03], value: check_denom };
/// Its decoder takes only the one way of writing each bitmap.
pub(super) const MISSED_BLOCKS: Check = Check { prefixes: &[0x02], value: |_, _, _| Ok(()) };

fn round_trip(types: &Types, message: &str, bytes: &[u8]) -> Result<(), DecodeError> {
    let unknown = || DecodeError::new(format!("no message is called `{message}`"));
    types.check_round_trip(types.find(message).ok_or_else(unknown)?, bytes)
}

/// An account of a type without a definition keeps its bytes, but its row shows the `BaseAccount` in it.
fn check_account(types: &Types, key: &[u8], any: &[u8]) -> Result<(), DecodeError> {
    round_trip(types, "google.protobuf.Any", any)?;
    let first_field = |message| wire::bytes_field(message, 1);
    let is_base = |message: &&[u8]| {
        wire::bytes_field(message, 1).is_some_and(|text| prefix_of(text, &key[1..]).is_some())
    };
    let wrapped = wire::bytes_field(any, 2).and_then(first_field);
    let nested = std::iter::successors(wrapped, |message| first_field(*message));
    match nested.take(MAX_WRAPPING).find(is_base) {
        Some(base) => round_trip(types, "cosmos.auth.v1beta1.BaseAccount", base),
        None => Ok(()),
    }
}

fn check_denom(types: &Types, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
    let name = if key.starts_with(&[0x02]) { "DenomTrace" } else { "Denom" };
    round_trip(types, &format!("ibc.applications.transfer.v1.{name}"), value)
}

/// A decoder of one table. Each entry under its prefixes becomes a row, or fails in the table's name.
pub(super) struct Checked<D> {
    pub(super) decoder: D,
    pub(super) check: Check,
    pub(super) types: Types,
}

impl<D: TableDecoder> Checked<D> {
    fn decode_set(&self, entry: Entry, value: &[u8], out: &mut Updates) -> Result<(), DecodeError> {
        if self.decoder.decode(entry, out)? == Outcome::Unknown {
            return Err(DecodeError::new("the key has its prefix, but not its parts"));
        }
        (self.check.value)(&self.types, entry.key, value)
    }
}

impl<D: TableDecoder> TableDecoder for Checked<D> {
    fn schema(&self) -> &TableSchema {
        self.decoder.schema()
    }

    fn store(&self) -> Option<&str> {
        self.decoder.store()
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let is_own = self.store() == Some(entry.store)
            && entry.key.first().is_some_and(|first| self.check.prefixes.contains(first));
        let (true, Some(value), [table, ..]) = (is_own, entry.value, self.schema().tables()) else {
            return self.decoder.decode(entry, out);
        };
        match self.decode_set(entry, value, out) {
            Ok(()) => Ok(Outcome::Decoded),
            Err(error) if error.to_string().starts_with(table.name()) => Err(error),
            Err(error) => Err(error.within(table.name())),
        }
    }

    fn redo(&self, table: TableId, row: &[Value], original: &[u8]) -> Option<Row> {
        self.decoder.redo(table, row, original)
    }
}
