//! The encodings that all of LevelDB's files share.

pub(super) fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub(super) fn take_length(input: &mut &[u8]) -> Option<usize> {
    take_varint(input)?.try_into().ok()
}

pub(super) fn take_delimited<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(input)?;
    input.split_off(..length)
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
pub(super) fn split_internal(key: &[u8]) -> Option<(&[u8], u64)> {
    key.split_last_chunk().map(|(user_key, trailer)| (user_key, u64::from_le_bytes(*trailer)))
}

pub(super) fn newer(a: Option<Write>, b: Option<Write>) -> Option<Write> {
    a.into_iter().chain(b).max_by_key(|write| write.sequence)
}
