//! Timestamps and durations in keys, in the three forms that the ORM has had.

use rowcast_table::TimeEncoding;

use super::part::{Kind, Time, take};

const UNSET: u8 = 0xff;
const SECOND: i32 = 1_000_000_000;
const UNKNOWN_ENCODING: &str = "needs a time encoding";

/// The least and the most seconds that protobuf allows.
fn limits(kind: Kind) -> (i64, i64) {
    match kind {
        Kind::Timestamp => (-62_135_596_800, 253_402_300_799),
        _ => (-315_576_000_000, 315_576_000_000),
    }
}

/// The signs must agree, or 1 s - 1 ns and 999,999,999 ns would be two keys for one value.
fn is_valid(kind: Kind, seconds: i64, nanos: i32) -> bool {
    let (least, most) = limits(kind);
    let has_right_sign = match kind {
        Kind::Timestamp => nanos >= 0,
        _ => seconds.signum() * i64::from(nanos.signum()) >= 0,
    };
    (least..=most).contains(&seconds) && nanos > -SECOND && nanos < SECOND && has_right_sign
}

pub(super) fn encode(
    kind: Kind,
    encoding: Option<TimeEncoding>,
    time: Time,
    out: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let (seconds, nanos) = time.unwrap_or_default();
    if !is_valid(kind, seconds, nanos) {
        return Err("is out of the range that protobuf allows");
    }
    let marked = |nanos: i32, mark: u32| Some(nanos.cast_unsigned() | mark);
    let fraction = match encoding.ok_or(UNKNOWN_ENCODING)? {
        TimeEncoding::Alpha => {
            out.extend((seconds ^ i64::MIN).to_be_bytes());
            out.extend((nanos ^ i32::MIN).to_be_bytes());
            return Ok(());
        }
        _ if time.is_none() => {
            out.push(UNSET);
            return Ok(());
        }
        TimeEncoding::Final if kind == Kind::Duration => marked(nanos + SECOND - 1, 0x8000_0000),
        _ if nanos == 0 => None,
        TimeEncoding::Final => marked(nanos, 0x8000_0000),
        TimeEncoding::Beta if seconds == 0 && nanos < 0 => {
            return Err("is between -1 s and 0, which the beta time encoding cannot hold");
        }
        TimeEncoding::Beta => marked(nanos.rem_euclid(SECOND), 0xc000_0000),
        _ => return Err(UNKNOWN_ENCODING),
    };
    out.extend(&(seconds - limits(kind).0).to_be_bytes()[3..]);
    match fraction {
        Some(fraction) => out.extend(fraction.to_be_bytes()),
        None => out.push(0),
    }
    Ok(())
}

/// Lenient about marks and ranges: the caller encodes the result again, and compares.
pub(super) fn decode(kind: Kind, encoding: TimeEncoding, input: &mut &[u8]) -> Option<Time> {
    if encoding == TimeEncoding::Alpha {
        let seconds = take(input, 8)?.cast_signed() ^ i64::MIN;
        let nanos = u32::try_from(take(input, 4)?).ok()?.cast_signed() ^ i32::MIN;
        return Some(Some((seconds, nanos)));
    }
    if *input.first()? == UNSET {
        return take(input, 1).map(|_| None);
    }
    let seconds = take(input, 5)?.cast_signed() + limits(kind).0;
    if *input.first()? == 0 {
        return take(input, 1).map(|_| Some((seconds, 0)));
    }
    let mask = if encoding == TimeEncoding::Beta { 0x3fff_ffff } else { 0x7fff_ffff };
    let fraction = i32::try_from(take(input, 4)? & mask).ok()?;
    let nanos = match (kind, encoding) {
        (Kind::Duration, TimeEncoding::Final) => fraction - (SECOND - 1),
        (Kind::Duration, _) if seconds < 0 => fraction - SECOND,
        _ => fraction,
    };
    Some(Some((seconds, nanos)))
}
