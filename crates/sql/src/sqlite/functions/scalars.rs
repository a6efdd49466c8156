//! Functions on addresses and times.

use bech32::primitives::decode::UncheckedHrpstring;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, tz};
use rusqlite::Connection;
use rusqlite::types::Value;

use super::call::{FLAGS, failure};

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_scalar_function("bech32_hex", 1, FLAGS, |call| {
        let address =
            call.get_raw(0).as_str().ok().and_then(|text| UncheckedHrpstring::new(text).ok());
        let address = address
            .and_then(|address| address.validate_and_remove_checksum::<bech32::Bech32>().ok());
        Ok(address.map(|address| hex::encode(address.byte_iter().collect::<Vec<u8>>())))
    })?;
    connection.create_scalar_function("sortable_time", 1, FLAGS, |call| match call.get(0)? {
        Value::Null => Ok(None),
        Value::Text(text) if let Some(time) = in_utc(&text) => Ok(Some(format!("{time:.6}Z"))),
        _ => Err(failure("a time is needed, such as '2024-06-01' or '2024-06-01T12:00:00Z'")),
    })
}

/// A date alone is its midnight, and a time without an offset is in UTC.
fn in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text.trim()).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(tz::Offset::UTC);
    pieces
        .date()
        .to_datetime(pieces.time().unwrap_or_default())
        .checked_sub(SignedDuration::from_secs(offset.seconds().into()))
        .ok()
}
