//! The types that a key part or a bare value can have.

use crate::{
    BytesFormat, Column, ColumnType, Decimal, DecodeError, Dialect, Json, Text, Timestamp, Value,
};

pub(crate) const NAMES: &str = "u8, u16, u32, u64, u64le, u128, i8, i16, i32, i64, i128, bool, time, \
                                digits, int, dec, decimal, text, ident, bytes, hex, json";

#[derive(Clone)]
pub(crate) enum Codec {
    /// Big-endian, of this many bytes.
    Unsigned(usize),
    LittleEndian64,
    /// Big-endian with the sign bit flipped, of this many bytes.
    Signed(usize),
    Bool,
    Time,
    /// A `u64` in ASCII.
    Digits,
    Scaled(u8),
    Decimal,
    Text,
    /// Printable ASCII without `/`, so that a key without a prefix can still be told from others.
    Identifier,
    Bytes,
    Hex,
    Json,
    Formatted(BytesFormat),
}

impl Codec {
    pub(crate) fn named(name: &str, dialect: &dyn Dialect) -> Option<Codec> {
        Some(match name.to_ascii_lowercase().as_str() {
            "u8" => Codec::Unsigned(1),
            "u16" => Codec::Unsigned(2),
            "u32" => Codec::Unsigned(4),
            "u64" => Codec::Unsigned(8),
            "u64le" => Codec::LittleEndian64,
            "u128" => Codec::Unsigned(16),
            "i8" => Codec::Signed(1),
            "i16" => Codec::Signed(2),
            "i128" => Codec::Signed(16),
            "i32" => Codec::Signed(4),
            "i64" => Codec::Signed(8),
            "bool" => Codec::Bool,
            "time" => Codec::Time,
            "digits" => Codec::Digits,
            "int" => Codec::Scaled(0),
            "dec" => Codec::Scaled(18),
            "decimal" => Codec::Decimal,
            "text" => Codec::Text,
            "ident" => Codec::Identifier,
            "bytes" => Codec::Bytes,
            "hex" => Codec::Hex,
            "json" => Codec::Json,
            other => Codec::Formatted(dialect.format(other)?),
        })
    }

    /// The number of bytes, where it is always the same.
    pub(crate) fn width(&self) -> Option<usize> {
        match self {
            Codec::Unsigned(width) | Codec::Signed(width) => Some(*width),
            Codec::LittleEndian64 => Some(8),
            Codec::Bool => Some(1),
            Codec::Time => Some(29),
            _ => None,
        }
    }

    pub(crate) fn column(&self, name: impl Into<String>) -> Column {
        match self {
            Codec::Unsigned(16) | Codec::Signed(16) | Codec::Scaled(0) => Column::whole(name),
            _ => Column::new(name, self.column_type()),
        }
    }

    pub(crate) fn column_type(&self) -> ColumnType {
        match self {
            Codec::Unsigned(16) | Codec::Signed(16) => ColumnType::Decimal,
            Codec::Unsigned(1 | 2) | Codec::Signed(..=4) => ColumnType::Int32,
            Codec::Unsigned(4) | Codec::Signed(_) => ColumnType::Int64,
            Codec::Unsigned(_) | Codec::LittleEndian64 | Codec::Digits => ColumnType::Uint64,
            Codec::Bool => ColumnType::Bool,
            Codec::Time => ColumnType::Time,
            Codec::Scaled(_) | Codec::Decimal => ColumnType::Decimal,
            Codec::Text | Codec::Identifier | Codec::Hex | Codec::Formatted(_) => ColumnType::Text,
            Codec::Bytes => ColumnType::Bytes,
            Codec::Json => ColumnType::Json,
        }
    }

    pub(crate) fn decode(&self, bytes: &[u8]) -> Result<Value, DecodeError> {
        if let Some(width) = self.width().filter(|&width| width != bytes.len()) {
            return Err(DecodeError::new(format!("expected {width} bytes, found {}", bytes.len())));
        }
        let big_endian = || bytes.iter().fold(0_u64, |number, &byte| number << 8 | u64::from(byte));
        let wide = || bytes.iter().fold(0_u128, |number, &byte| number << 8 | u128::from(byte));
        Ok(match self {
            Codec::Unsigned(16) => wide().to_string().parse::<Decimal>()?.into(),
            Codec::Signed(16) => Decimal::from((wide() ^ 1 << 127).cast_signed()).into(),
            Codec::Unsigned(8) => big_endian().into(),
            Codec::Unsigned(_) => big_endian().cast_signed().into(),
            Codec::LittleEndian64 => big_endian().swap_bytes().into(),
            Codec::Signed(width) => {
                big_endian().wrapping_sub(1 << (8 * width - 1)).cast_signed().into()
            }
            Codec::Bool if bytes[0] > 1 => return Err(DecodeError::new("expected 00 or 01")),
            Codec::Bool => (bytes[0] == 1).into(),
            Codec::Time => Timestamp::from_key(bytes).ok_or(DecodeError::new("not a time"))?.into(),
            Codec::Digits => {
                // One spelling per number, so that different keys are different rows.
                let number = str::from_utf8(bytes).ok().and_then(|text| text.parse::<u64>().ok());
                let canonical =
                    number.filter(|&n| itoa::Buffer::new().format(n).as_bytes() == bytes);
                canonical.ok_or(DecodeError::new("not a number in digits"))?.into()
            }
            Codec::Scaled(scale) => Decimal::from_scaled(bytes, *scale)?.into(),
            Codec::Decimal => Decimal::from_ascii(bytes)?.into(),
            Codec::Identifier if !is_identifier(bytes) => {
                return Err(DecodeError::new("not an identifier"));
            }
            Codec::Text | Codec::Identifier => Text::from_bytes(bytes).into(),
            Codec::Hex => hex::encode_upper(bytes).as_str().into(),
            Codec::Bytes => bytes.into(),
            Codec::Json => Json::parse(bytes)?.into(),
            Codec::Formatted(format) => format(bytes)?.into(),
        })
    }
}

fn is_identifier(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'/')
}
