//! Numbers and times, from the JSON that stands for them.

use std::borrow::Cow;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::SignedDuration;

use super::{JsonNode, Result};
use crate::{DecodeError, Timestamp};

/// A program that reads JSON's numbers as doubles keeps those below this.
const EXACT_IN_A_DOUBLE: f64 = (1_u64 << 53) as f64;

/// The error for a value that is not `wanted`.
pub(super) fn not_a(wanted: &str, node: JsonNode<'_>) -> DecodeError {
    let source = node.source();
    let shown = &source[..source.floor_char_boundary(80)];
    let more = if shown.len() < source.len() { "..." } else { "" };
    DecodeError::new(format!("{shown}{more} is not {wanted}"))
}

impl<'a> JsonNode<'a> {
    /// What the string says.
    ///
    /// # Errors
    /// If it is no string.
    #[inline]
    pub fn string(self) -> Result<Cow<'a, str>> {
        self.text().ok_or_else(|| not_a("a string", self))
    }

    /// The bytes of a string in base64.
    ///
    /// # Errors
    /// If it is none.
    pub fn base64(self) -> Result<Vec<u8>> {
        BASE64.decode(&*self.string()?).map_err(|_| not_a("base64", self))
    }

    /// A whole number, quoted or not.
    ///
    /// # Errors
    /// If it is none, does not fit `T`, or may have been rounded.
    #[inline]
    pub fn integer<T: FromStr>(self) -> Result<T> {
        self.number()?.parse().map_err(|_| not_a("a whole number in its field's range", self))
    }

    /// The text of a number, quoted or not.
    #[inline]
    pub(super) fn number(self) -> Result<Cow<'a, str>> {
        match self.text() {
            Some(text) => Ok(text),
            None => match self.source().parse::<f64>() {
                Ok(number) if number.abs() < EXACT_IN_A_DOUBLE => Ok(self.source().into()),
                Ok(_) => {
                    Err(not_a("in quotes, so a program such as jq 1.6 may have rounded it", self))
                }
                Err(_) => Err(not_a("a number", self)),
            },
        }
    }

    /// Appends the digits of this decimal number times 10<sup>`scale`</sup>.
    ///
    /// # Errors
    /// If it is no number, has more decimals than that, or may have been rounded.
    pub fn put_scaled(self, scale: u8, out: &mut Vec<u8>) -> Result<()> {
        let text = self.number()?;
        let (sign, magnitude) = text.split_at(usize::from(text.starts_with('-')));
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        let digits = whole.bytes().chain(fraction.bytes());
        let is_number = !whole.is_empty() && digits.clone().all(|byte| byte.is_ascii_digit());
        let padding = usize::from(scale).checked_sub(fraction.len()).filter(|_| is_number);
        let Some(padding) = padding else {
            return Err(match scale {
                0 => not_a("a whole number", self),
                _ => not_a(&format!("a number with at most {scale} decimals"), self),
            });
        };
        let mut digits = digits.skip_while(|digit| *digit == b'0').peekable();
        if digits.peek().is_none() {
            out.push(b'0');
        } else {
            out.extend(sign.bytes().chain(digits));
            out.resize(out.len() + padding, b'0');
        }
        Ok(())
    }

    /// The nanoseconds of a duration, such as `"1.5s"`, or `"504h0m0s"` as Go also reads it.
    ///
    /// # Errors
    /// If it is none.
    pub fn nanoseconds(self) -> Result<i128> {
        let duration = self.string()?.parse::<SignedDuration>();
        duration.map(|it| it.as_nanos()).map_err(|_| not_a("a duration", self))
    }

    /// The instant of an RFC 3339 time.
    ///
    /// # Errors
    /// If it is none, or is outside the years 1 to 9999.
    pub fn timestamp(self) -> Result<Timestamp> {
        self.string()?.parse().map_err(|_| not_a("an RFC 3339 time in years 1 to 9999", self))
    }
}
