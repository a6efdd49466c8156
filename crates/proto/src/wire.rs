//! The protobuf wire format, read in place and written.

use crate::DecodeError;

/// The greatest field number that protobuf allows. [`fields`] accepts any that fits a `u32`.
pub const MAX_FIELD_NUMBER: u32 = (1 << 29) - 1;

/// A field's value as the wire has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire<'a> {
    /// Wire type 0.
    Varint(u64),
    /// Wire type 1.
    Fixed64(u64),
    /// Wire type 2: a string, bytes, a message or a packed list.
    Bytes(&'a [u8]),
    /// Wire type 5.
    Fixed32(u32),
}

impl Wire<'_> {
    /// The wire type, which is the low three bits of a field's tag.
    #[inline]
    pub fn wire_type(self) -> u64 {
        match self {
            Wire::Varint(_) => 0,
            Wire::Fixed64(_) => 1,
            Wire::Bytes(_) => 2,
            Wire::Fixed32(_) => 5,
        }
    }
}

/// Takes an unsigned LEB128 number off the front of `input`.
#[inline(always)]
pub fn take_varint(input: &mut &[u8]) -> Option<u64> {
    match **input {
        [byte @ ..0x80, ref rest @ ..] => {
            *input = rest;
            Some(byte.into())
        }
        _ => take_long_varint(input),
    }
}

#[inline]
fn take_long_varint(input: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for (position, &byte) in input.iter().enumerate().take(10) {
        number |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            *input = &input[position + 1..];
            return (position < 9 || byte <= 1).then_some(number);
        }
    }
    None
}

/// Takes a varint length, and that many bytes, off the front of `input`.
#[inline]
pub fn take_delimited<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_varint(input)?).ok()?;
    input.split_off(..length)
}

/// Zigzag encoding, which keeps small negative numbers short.
pub fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63).cast_unsigned()
}

/// Undoes zigzag encoding.
#[inline]
pub fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

/// Takes a value of this wire type off the front of `input`.
#[inline(always)]
pub fn take_value<'a>(input: &mut &'a [u8], wire_type: u64) -> Option<Wire<'a>> {
    Some(match wire_type {
        0 => Wire::Varint(take_varint(input)?),
        1 => Wire::Fixed64(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
        2 => Wire::Bytes(take_delimited(input)?),
        5 => Wire::Fixed32(u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?)),
        _ => return None,
    })
}

/// Takes a field, with its number, off the front of `input`.
#[inline(always)]
pub fn take_field<'a>(input: &mut &'a [u8]) -> Option<(u32, Wire<'a>)> {
    let tag = take_varint(input)?;
    let number = u32::try_from(tag >> 3).ok().filter(|number| *number > 0)?;
    Some((number, take_value(input, tag & 7)?))
}

/// The fields of `message`, each with its number. The first error ends the iteration.
#[inline]
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<(u32, Wire<'_>), DecodeError>> {
    Fields(message)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Wire<'a>), DecodeError>;

    // A call would return each field through memory, which costs more than reading it.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        if let Some(field) = take_field(&mut self.0) {
            return Some(Ok(field));
        }
        self.0 = &[];
        Some(Err(DecodeError::new("not a protobuf message")))
    }
}

/// The last length-delimited field with this `number`; `None` if there is none, or if `message`
/// is malformed.
pub fn bytes_field(message: &[u8], number: u32) -> Option<&[u8]> {
    let mut found = None;
    for field in fields(message) {
        match field.ok()? {
            (candidate, Wire::Bytes(bytes)) if candidate == number => found = Some(bytes),
            _ => {}
        }
    }
    found
}

/// Appends an unsigned LEB128 number.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a field.
#[inline]
pub fn put_field(out: &mut Vec<u8>, number: u32, value: Wire<'_>) {
    put_varint(out, u64::from(number) << 3 | value.wire_type());
    match value {
        Wire::Varint(value) => put_varint(out, value),
        Wire::Fixed64(value) => out.extend_from_slice(&value.to_le_bytes()),
        Wire::Fixed32(value) => out.extend_from_slice(&value.to_le_bytes()),
        Wire::Bytes(bytes) => {
            put_varint(out, bytes.len() as u64);
            out.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_refuses_it_cut_short() {
        for value in [
            Wire::Varint(u64::MAX),
            Wire::Fixed64(1 << 63),
            Wire::Bytes(&[7; 128]),
            Wire::Fixed32(1),
        ] {
            let mut bytes = Vec::new();
            put_field(&mut bytes, MAX_FIELD_NUMBER, value);
            assert_eq!(fields(&bytes).collect::<Vec<_>>(), [Ok((MAX_FIELD_NUMBER, value))]);
            for length in 1..bytes.len() {
                assert!(matches!(fields(&bytes[..length]).collect::<Vec<_>>()[..], [Err(_)]));
            }
        }
        assert_eq!([0, -1, 1, i64::MIN].map(zigzag), [0, 1, 2, u64::MAX]);
    }
}
