use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;

use crate::DecodeError;

/// A 256-bit number with 18 decimals has 96 digits.
const MAX_DIGITS: usize = 1000;

/// An exact number of up to 1,000 digits.
///
/// It is held as canonical text, with no exponent, no `+` and no needless zeros, so that equal
/// numbers are equal text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decimal(CompactString);

impl Decimal {
    /// The number that ASCII `digits`, with an optional `-`, stand for once divided by
    /// 10<sup>`scale`</sup>.
    ///
    /// # Errors
    /// If `digits` is not an integer, or the number is too long.
    pub fn from_scaled(digits: &[u8], scale: u8) -> Result<Decimal, DecodeError> {
        let (negative, magnitude) = split_sign(checked_text(digits)?);
        if !is_digits(magnitude) {
            return Err(not_a("an integer", digits));
        }
        let scale = usize::from(scale);
        if scale == 0 && !negative && !magnitude.starts_with('0') {
            return Ok(Decimal(magnitude.into()));
        }
        Ok(match magnitude.len().checked_sub(scale) {
            Some(point) => Decimal::assemble(negative, &magnitude[..point], &magnitude[point..]),
            None => Decimal::assemble(negative, "", &format!("{magnitude:0>scale$}")),
        })
    }

    /// Reads decimal notation, such as `-12.50` or `1e-07`.
    ///
    /// # Errors
    /// If `bytes` is anything else, or the number is too long.
    pub fn from_ascii(bytes: &[u8]) -> Result<Decimal, DecodeError> {
        let (negative, magnitude) = split_sign(checked_text(bytes)?);
        let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        match exponent.parse::<isize>() {
            _ if !is_digits(whole) || !is_digits(fraction) => Err(not_a("a decimal number", bytes)),
            Ok(0) => Ok(Decimal::assemble(negative, whole, fraction)),
            Ok(shift @ -1000..=1000) => {
                let zeros = "0".repeat(shift.unsigned_abs());
                let digits = format!("{zeros}{whole}{fraction}{zeros}");
                let (whole, fraction) =
                    digits.split_at((zeros.len() + whole.len()).saturating_add_signed(shift));
                let number = Decimal::assemble(negative, whole, fraction);
                checked_text(number.as_str().as_bytes())?;
                Ok(number)
            }
            _ => Err(not_a("a decimal number", bytes)),
        }
    }

    fn assemble(negative: bool, whole: &str, fraction: &str) -> Decimal {
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let mut text = CompactString::default();
        if negative && !(whole.is_empty() && fraction.is_empty()) {
            text.push('-');
        }
        text.push_str(if whole.is_empty() { "0" } else { whole });
        if !fraction.is_empty() {
            text.push('.');
            text.push_str(fraction);
        }
        Decimal(text)
    }

    /// The canonical text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Orders two numbers by their canonical text, which may have more zeros after the point. Any other
    /// text gets some place in one total order too, which is what a database needs of a collation.
    pub fn compare_text(a: &str, b: &str) -> Ordering {
        fn magnitude(text: &str) -> (usize, &str) {
            match text.bytes().position(|byte| byte == b'.') {
                Some(point) => (point, text.trim_end_matches('0').trim_end_matches('.')),
                None => (text.len(), text),
            }
        }
        match (split_sign(a), split_sign(b)) {
            ((false, a), (false, b)) => magnitude(a).cmp(&magnitude(b)),
            ((true, a), (true, b)) => magnitude(b).cmp(&magnitude(a)),
            ((a_negative, _), (b_negative, _)) => b_negative.cmp(&a_negative),
        }
    }
}

fn checked_text(bytes: &[u8]) -> Result<&str, DecodeError> {
    if bytes.len() > MAX_DIGITS {
        return Err(DecodeError::new(format!("a number is longer than {MAX_DIGITS} digits")));
    }
    str::from_utf8(bytes).map_err(|_| not_a("a number", bytes))
}

fn split_sign(text: &str) -> (bool, &str) {
    text.strip_prefix('-').map_or((false, text), |rest| (true, rest))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn not_a(what: &str, bytes: &[u8]) -> DecodeError {
    let shown = bytes[..bytes.len().min(24)].escape_ascii();
    DecodeError::new(format!("\"{shown}\" is not {what}"))
}

impl Ord for Decimal {
    fn cmp(&self, other: &Decimal) -> Ordering {
        Decimal::compare_text(&self.0, &other.0)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Decimal {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Decimal, DecodeError> {
        Decimal::from_ascii(text.as_bytes())
    }
}

impl From<i128> for Decimal {
    fn from(number: i128) -> Decimal {
        Decimal(itoa::Buffer::new().format(number).into())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaled_integers_become_their_true_value() {
        for (digits, scale, value) in [
            ("500000000000000000", 18, "0.5"),
            ("1000000000000000000000", 18, "1000"),
            ("-1", 18, "-0.000000000000000001"),
            ("-0", 18, "0"),
            ("00120", 0, "120"),
        ] {
            assert_eq!(Decimal::from_scaled(digits.as_bytes(), scale).unwrap().as_str(), value);
        }
    }

    #[test]
    fn exponents_move_the_point() {
        for (text, value) in
            [("1e3", "1000"), ("1E-07", "0.0000001"), ("-12.50e+1", "-125"), ("0e5", "0")]
        {
            assert_eq!(text.parse::<Decimal>().unwrap().as_str(), value);
        }
    }

    #[test]
    fn refuses_what_is_not_a_number() {
        for text in [
            "",
            "-",
            "1.",
            ".5",
            "1e",
            "e3",
            "1e1001",
            "1e1.5",
            "+1",
            " 1",
            "1.2.3",
            "１",
            &"9".repeat(1001),
        ] {
            assert!(text.parse::<Decimal>().is_err(), "{text}");
        }
        assert!(Decimal::from_scaled(b"1.5", 0).is_err());
    }

    #[test]
    fn order_is_numeric() {
        let ascending =
            ["-10", "-9.5", "-9", "-0.1", "0", "0.05", "0.5", "1", "9.99", "10", "10.1"];
        for (i, a) in ascending.iter().enumerate() {
            for (j, b) in ascending.iter().enumerate() {
                assert_eq!(Decimal::compare_text(a, b), i.cmp(&j), "{a} against {b}");
            }
        }
        for (a, b) in [("10", "10.00"), ("-1.50", "-1.5"), ("0.0", "0")] {
            assert_eq!(Decimal::compare_text(a, b), Ordering::Equal, "{a} against {b}");
        }
    }
}
