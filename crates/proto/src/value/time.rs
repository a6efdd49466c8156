use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::DecodeError;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const YEARS_1_TO_9999: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// An instant in the years 1 to 9999.
///
/// `Display` gives RFC 3339 in UTC with every significant digit. Time columns keep microseconds,
/// which is all that PostgreSQL can hold; see [`Timestamp::sortable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    seconds: i64,
    nanos: i32,
}

impl Timestamp {
    /// The instant `seconds` and `nanos` after the Unix epoch.
    ///
    /// # Errors
    /// If it is outside the years 1 to 9999, or `nanos` is not a fraction of a second.
    #[inline]
    pub fn from_unix(seconds: i64, nanos: i32) -> Result<Timestamp, DecodeError> {
        if YEARS_1_TO_9999.contains(&seconds) && (0..1_000_000_000).contains(&nanos) {
            return Ok(Timestamp { seconds, nanos });
        }
        let problem = format!("{seconds} s and {nanos} ns is not a time in years 1 to 9999");
        Err(DecodeError::new(problem))
    }

    /// The seconds and nanoseconds since the Unix epoch.
    pub fn to_unix(self) -> (i64, i32) {
        (self.seconds, self.nanos)
    }

    fn from_civil(time: DateTime) -> Option<Timestamp> {
        let nanos = time.subsec_nanosecond();
        let whole = time.duration_since(EPOCH) - SignedDuration::from_nanos(nanos.into());
        Timestamp::from_unix(whole.as_secs(), nanos).ok()
    }

    fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(self.seconds, self.nanos))
    }

    /// Reads exactly `YYYY-MM-DDTHH:MM:SS.nnnnnnnnn`.
    pub fn from_key(bytes: &[u8]) -> Option<Timestamp> {
        let text = str::from_utf8(bytes).ok()?;
        let time: DateTime = text.parse().ok()?;
        Timestamp::from_civil(time).filter(|_| format!("{time:.9}") == text)
    }

    /// The text that [`Timestamp::from_key`] reads.
    pub fn to_key(self) -> String {
        format!("{:.9}", self.civil())
    }

    /// The instant cut to whole microseconds, and the nanoseconds that were cut.
    pub fn split_micros(self) -> (Timestamp, i16) {
        let cut = self.nanos % 1000;
        (Timestamp { nanos: self.nanos - cut, ..self }, cut as i16)
    }

    /// RFC 3339 with exactly six decimals, so that text order is time order.
    pub fn sortable(self) -> String {
        format!("{:.6}Z", self.split_micros().0.civil())
    }
}

impl FromStr for Timestamp {
    type Err = DecodeError;

    /// Reads RFC 3339, with any offset from UTC.
    fn from_str(text: &str) -> Result<Timestamp, DecodeError> {
        let utc = || {
            let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
            let offset = SignedDuration::from_secs(pieces.to_numeric_offset()?.seconds().into());
            let time = pieces.date().to_datetime(pieces.time()?).checked_sub(offset).ok()?;
            Timestamp::from_civil(time)
        };
        utc().ok_or(DecodeError::new("not an RFC 3339 time in years 1 to 9999"))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Z", self.civil())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_the_unset_and_the_tombstone_times() {
        let first = Timestamp::from_unix(-62_135_596_800, 1).unwrap();
        let last = Timestamp::from_unix(253_402_300_799, 999_999_999).unwrap();
        assert_eq!(first.sortable(), "0001-01-01T00:00:00.000000Z");
        assert_eq!(last.sortable(), "9999-12-31T23:59:59.999999Z");
        assert_eq!(last.to_string(), "9999-12-31T23:59:59.999999999Z");
        assert!(Timestamp::from_unix(253_402_300_800, 0).is_err());
        assert!(Timestamp::from_unix(i64::MAX, i32::MAX).is_err());
        assert!(Timestamp::from_unix(0, -1).is_err());
        assert_eq!(first.to_unix(), (-62_135_596_800, 1));
        assert_eq!(last.to_string().parse(), Ok(last));
        assert_eq!("1970-01-01 02:00:01.5+02".parse(), Timestamp::from_unix(1, 500_000_000));
        assert!("1970-01-01T00:00:00".parse::<Timestamp>().is_err());
    }
}
