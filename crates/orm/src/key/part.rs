//! The values and types of key fields.

/// Seconds and nanoseconds; `None` for a field that is not set.
pub(super) type Time = Option<(i64, i32)>;

/// The value of a key field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Bytes, or text, which Go does not check to be UTF-8 in a primary key.
    Bytes(Vec<u8>),
    /// An unsigned integer or a boolean.
    Unsigned(u64),
    /// A signed integer or an enum.
    Signed(i64),
    /// A timestamp or a duration.
    Time(Time),
}

/// The protobuf types that a key field can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are protobuf's names")]
pub enum Kind {
    String,
    Bytes,
    Bool,
    Uint32,
    Uint64,
    Fixed32,
    Fixed64,
    Int32,
    Sint32,
    Sfixed32,
    Int64,
    Sint64,
    Sfixed64,
    Enum,
    Timestamp,
    Duration,
}

/// Takes a big-endian number of at most 8 bytes.
pub(super) fn take(input: &mut &[u8], length: usize) -> Option<u64> {
    Some(input.split_off(..length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}
