//! The fragments into which a record log cuts its records, so that none crosses a block's end.

use super::coding::{checksum, u32_at};

/// A checksum, a length and a kind.
const PLAIN_HEADER: usize = 7;
/// Adds the log's number.
const NUMBERED_HEADER: usize = 11;
/// Adds how much of the log was on disk, from Pebble 2 on.
const SYNCED_HEADER: usize = 19;
/// The checksum covers what follows the length.
const KIND_AT: usize = 6;

/// How a log marks its fragments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    /// Manifests, and LevelDB's journals. The file ends where the log does.
    Plain,
    /// Pebble's journals, with the low bits of the log's number. Pebble writes over the files of
    /// old logs, and the number tells its fragments from what is left of theirs.
    Numbered(u32),
}

pub(super) struct Fragment<'a> {
    pub(super) header: usize,
    pub(super) is_first: bool,
    pub(super) is_last: bool,
    pub(super) data: &'a [u8],
}

impl Framing {
    pub(super) fn shortest_header(self) -> usize {
        match self {
            Framing::Plain => PLAIN_HEADER,
            Framing::Numbered(_) => NUMBERED_HEADER,
        }
    }

    /// The intact fragment that `bytes` starts with.
    pub(super) fn fragment(self, bytes: &[u8]) -> Option<Fragment<'_>> {
        let kind = *bytes.get(KIND_AT)?;
        let header = match (self, kind) {
            (Framing::Plain, 1..=4) => PLAIN_HEADER,
            (Framing::Numbered(number), _) if u32_at(bytes, PLAIN_HEADER)? != number => {
                return None;
            }
            (Framing::Numbered(_), 5..=8) => NUMBERED_HEADER,
            (Framing::Numbered(_), 9..=12) => SYNCED_HEADER,
            _ => return None,
        };
        let whole = bytes.get(..header + declared_length(bytes))?;
        // Each header has four kinds: whole, first, middle and last.
        let (is_first, is_last) = (matches!(kind % 4, 1 | 2), matches!(kind % 4, 1 | 0));
        let fragment = Fragment { header, is_first, is_last, data: &whole[header..] };
        (checksum(&whole[KIND_AT..]) == u32_at(bytes, 0)?).then_some(fragment)
    }

    /// Whether `bytes` starts with what Pebble writes when it closes a log.
    pub(super) fn is_trailer(self, bytes: &[u8]) -> bool {
        let Framing::Numbered(number) = self else { return false };
        bytes.starts_with(&[0, 0, 0, 0, 0, 0, 5])
            && u32_at(bytes, PLAIN_HEADER) == Some(number.wrapping_add(1))
    }

    /// Whether an intact fragment starts anywhere in `bytes`.
    pub(super) fn occurs_in(self, bytes: &[u8]) -> bool {
        (0..bytes.len()).any(|at| self.fragment(&bytes[at..]).is_some())
    }

    /// Whether the broken fragment that `bytes` starts with is followed by a trailer.
    ///
    /// A trailer has no checksum, and ordinary keys and values can look like one. So it counts only
    /// where one belongs: at a fragment's end, or at the file's.
    pub(super) fn precedes_trailer(self, bytes: &[u8]) -> bool {
        let header = match bytes.get(KIND_AT) {
            Some(5..=8) => NUMBERED_HEADER,
            Some(9..=12) => SYNCED_HEADER,
            _ => return false,
        };
        bytes.get(header + declared_length(bytes)..).is_some_and(|next| self.is_trailer(next))
    }

    /// Whether the `block` that ends a file ends with a trailer.
    pub(super) fn ends_with_trailer(self, block: &[u8]) -> bool {
        block.last_chunk::<NUMBERED_HEADER>().is_some_and(|last| self.is_trailer(last))
    }
}

fn declared_length(bytes: &[u8]) -> usize {
    u16::from_le_bytes([bytes[4], bytes[5]]).into()
}

/// Whether a plain log that has a broken fragment at the start of `rest` stopped there. `rest` goes
/// to the end of its block, and `ends_file` says that the file ends before that.
///
/// If so, the caller has yet to see that the later blocks are all zeros.
pub(super) fn is_torn(rest: &[u8], ends_file: bool) -> bool {
    if rest.len() < PLAIN_HEADER {
        return true;
    }
    // A damaged length also points past the end, but then the data is whole, or records follow.
    if Some(checksum(&rest[KIND_AT..])) == u32_at(rest, 0) || Framing::Plain.occurs_in(rest) {
        return false;
    }
    let declared_end = PLAIN_HEADER + declared_length(rest);
    if ends_file && declared_end > rest.len() {
        return true;
    }
    // After a power cut, a file can be longer than what reached the disk, and end in zeros.
    let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    written == 0 || written + PLAIN_HEADER <= declared_end.min(rest.len())
}
