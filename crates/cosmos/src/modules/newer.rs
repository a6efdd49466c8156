//! Modules that are newer than their layouts: which of them are read, and the checks on their coded
//! decoders, in which each entry must encode back to the same bytes.

use rowcast_proto::wire;
use rowcast_table::{
    DecodeError, Entry, Layout, NewerVersion, Outcome, Row, TableDecoder, TableId, TableSchema,
    Types, Updates, Value,
};

use super::accounts::MAX_WRAPPING;
use crate::address::prefix_of;
use crate::context::Context;
use crate::{Options, Remedy, Warning, layouts};

/// Many chains have modules of their own under these names, and count their versions on their own.
const OFTEN_REPLACED: [&str; 3] = ["epochs", "mint", "nft"];
/// The keys of these had other meanings until SDK 0.50, whose auth has this version.
const REDEFINED: ([&str; 2], u64) = (["gov", "slashing"], 5);

/// The version of the module of `layout`, if that is newer than the layout's and is read by it.
pub(super) fn newer_version(
    layout: &Layout,
    options: &Options,
    context: &Context,
) -> Option<NewerVersion> {
    let module = layout.module();
    let (version, read_as) = context.version_for(layout).zip(layout.newest_version())?;
    // An ORM's tables are not checked entry by entry.
    if version <= read_as || layout.orm().is_some() {
        return None;
    }
    let all = layouts::all(options).ok()?;
    let (own, built_in) = all.split_at(options.layouts.len());
    let is_later = |other: &Layout| {
        (other.store(), other.is_scoped()) == (layout.store(), layout.is_scoped())
            && other.newest_version() > Some(read_as)
    };
    let is_newest = if own.iter().any(|it| it.text() == layout.text()) {
        let describing = own.iter().filter(|other| other.describes(version));
        !all.iter().any(is_later) && !is_replaced(layout, describing, options)
    } else {
        !built_in.iter().any(is_later)
            && !is_replaced(layout, own.iter(), options)
            && may_be_the_sdks(module, built_in, context)
    };
    is_newest.then(|| NewerVersion { module: module.to_owned(), version, read_as })
}

/// Whether one of the user's `own` layouts, or of their decoders, has a table that `layout` has too.
fn is_replaced<'a>(
    layout: &Layout,
    own: impl Iterator<Item = &'a Layout>,
    options: &'a Options,
) -> bool {
    let of_decoders = options.decoders.iter().flat_map(|own| own.decoder.schema().tables());
    let mut tables =
        own.flat_map(Layout::entries).map(|it| it.table).chain(of_decoders.map(|it| it.name()));
    tables.any(|table| layout.entries().any(|entry| entry.table == table))
}

/// Whether a newer `module` may be a later SDK's. Beside an older auth it is a fork's, which counts on
/// from another version than the newest.
fn may_be_the_sdks(module: &str, built_in: &[Layout], context: &Context) -> bool {
    let least_auth = if OFTEN_REPLACED.contains(&module) {
        let auth = built_in.iter().filter(|layout| layout.module() == "auth");
        auth.filter_map(Layout::newest_version).max()
    } else {
        REDEFINED.0.contains(&module).then_some(REDEFINED.1)
    };
    context.version("auth").or(context.auth_version_by_keys) >= least_auth
}

/// What the user should know of such a version.
pub(super) fn newer_warning(newer: &NewerVersion) -> Warning {
    let message = format!(
        "{newer}, the newest that is known. Only entries that encode back to the same bytes are in its tables, and the rest are in raw_entries"
    );
    Warning::new(message).with(Remedy::SetModuleVersion(Some(newer.module.clone())))
}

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
