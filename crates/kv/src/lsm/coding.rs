//! The encodings that all of a database's files share.

use std::path::Path;

use crate::Error;

/// The kinds of write, as batches and the keys of tables give them. LevelDB has the first two.
pub(super) mod kind {
    pub(in crate::lsm) const DELETE: u8 = 0;
    pub(in crate::lsm) const SET: u8 = 1;
    pub(in crate::lsm) const MERGE: u8 = 2;
    pub(in crate::lsm) const LOG_DATA: u8 = 3;
    pub(in crate::lsm) const SINGLE_DELETE: u8 = 7;
    pub(in crate::lsm) const RANGE_DELETE: u8 = 15;
    pub(in crate::lsm) const SET_WITH_DELETE: u8 = 18;
    pub(in crate::lsm) const RANGE_KEY_DELETE: u8 = 19;
    pub(in crate::lsm) const RANGE_KEY_UNSET: u8 = 20;
    pub(in crate::lsm) const RANGE_KEY_SET: u8 = 21;
    pub(in crate::lsm) const INGEST: u8 = 22;
    pub(in crate::lsm) const DELETE_SIZED: u8 = 23;
    pub(in crate::lsm) const EXCISE: u8 = 24;
}

/// Bytes are not what their checksum promised.
#[derive(Debug)]
pub(super) struct Malformed;

/// Why intact bytes cannot be read.
#[derive(Debug)]
pub(super) enum DecodeError {
    Malformed,
    /// With the feature's name.
    Unsupported(String),
}

impl From<Malformed> for DecodeError {
    fn from(Malformed: Malformed) -> DecodeError {
        DecodeError::Malformed
    }
}

impl DecodeError {
    pub(super) fn unsupported(feature: impl Into<String>) -> DecodeError {
        DecodeError::Unsupported(feature.into())
    }

    /// For a kind of write that has no place where it was found, or that is not read.
    pub(super) fn of_kind(kind: u8) -> DecodeError {
        match kind {
            kind::MERGE => DecodeError::unsupported("merge operands"),
            _ => DecodeError::unsupported(format!("writes of kind {kind}")),
        }
    }

    /// `part` names the part of the file that has the error.
    pub(super) fn into_error(self, path: &Path, part: &str) -> Error {
        match self {
            DecodeError::Malformed => Error::damaged(path, format!("{part} is malformed")),
            DecodeError::Unsupported(feature) => Error::unsupported(path, feature),
        }
    }
}

pub(super) fn take_byte(input: &mut &[u8]) -> Result<u8, Malformed> {
    input.split_off_first().copied().ok_or(Malformed)
}

pub(super) fn take_bytes<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..length).ok_or(Malformed)
}

/// A little-endian number of at most 8 bytes.
pub(super) fn take_fixed(input: &mut &[u8], width: usize) -> Result<u64, Malformed> {
    Ok(take_bytes(input, width)?
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

pub(super) fn take_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = take_byte(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Malformed)
}

pub(super) fn put_varint(output: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}

pub(super) fn take_length(input: &mut &[u8]) -> Result<usize, Malformed> {
    take_varint(input)?.try_into().map_err(|_| Malformed)
}

pub(super) fn take_delimited<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = take_length(input)?;
    take_bytes(input, length)
}

pub(super) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// CRC-32C, masked as LevelDB stores it.
pub(super) fn checksum(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// One write of a key: when it happened, and the value unless it was a deletion.
#[derive(Clone, Debug)]
pub(super) struct Write {
    pub(super) sequence: u64,
    pub(super) value: Option<Vec<u8>>,
}

/// Splits a key of a table into the user's key and the trailer: sequence and kind.
pub(super) fn split_internal(key: &[u8]) -> Result<(&[u8], u64), Malformed> {
    let (user_key, trailer) = key.split_last_chunk().ok_or(Malformed)?;
    Ok((user_key, u64::from_le_bytes(*trailer)))
}
