//! The record log, the framing of both the manifest and the journals.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::coding::{checksum, u32_at};
use crate::Error;

const BLOCK: usize = 32 << 10;
const HEADER: usize = 7;
const WHOLE: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;

/// Calls `apply` with each record of the log at `path`; `None` from it means a malformed record.
///
/// A last record that a crash or a live writer left unfinished is dropped. Damage anywhere else
/// is an error: skipping it would silently yield an older database.
pub(super) fn read(path: &Path, mut apply: impl FnMut(&[u8]) -> Option<()>) -> Result<(), Error> {
    let mut file = File::open(path).map_err(|error| Error::io(path, error))?;
    let mut block = Vec::with_capacity(BLOCK);
    let mut record: Option<Vec<u8>> = None;
    for block_start in (0_u64..).step_by(BLOCK) {
        block.clear();
        let read = (&mut file).take(BLOCK as u64).read_to_end(&mut block);
        read.map_err(|error| Error::io(path, error))?;
        let mut at = 0;
        while block.len() - at >= HEADER {
            let offset = block_start + at as u64;
            let damaged =
                |what| Error::damaged(path, format!("the record at byte {offset} {what}"));
            let Some((kind, data)) = fragment(&block[at..]) else {
                let is_torn = is_torn(&block[at..], block.len() < BLOCK, &mut file)
                    .map_err(|error| Error::io(path, error))?;
                return if is_torn { Ok(()) } else { Err(damaged("fails its checksum")) };
            };
            match (kind, &mut record) {
                (WHOLE | FIRST, None) => record = Some(data.to_vec()),
                (MIDDLE | LAST, Some(record)) => record.extend_from_slice(data),
                _ => return Err(damaged("is out of place")),
            }
            if let Some(record) = record.take_if(|_| kind == WHOLE || kind == LAST) {
                apply(&record).ok_or_else(|| damaged("is malformed"))?;
            }
            at += HEADER + data.len();
        }
        if block.len() < BLOCK {
            break;
        }
    }
    Ok(())
}

fn declared_end(bytes: &[u8]) -> usize {
    HEADER + usize::from(u16::from_le_bytes([bytes[4], bytes[5]]))
}

/// The kind and the data of the intact fragment that `bytes` starts with.
fn fragment(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let kind = *bytes.get(HEADER - 1).filter(|kind| (WHOLE..=LAST).contains(kind))?;
    let checked = bytes.get(HEADER - 1..declared_end(bytes))?;
    (checksum(checked) == u32_at(bytes, 0)?).then_some((kind, &checked[1..]))
}

/// Whether `rest`, which starts with a broken fragment, is where writing stopped.
fn is_torn(rest: &[u8], ends_file: bool, file: &mut File) -> std::io::Result<bool> {
    // A damaged length also points past the end, but then the data is whole, or records follow.
    let hides_data = Some(checksum(&rest[HEADER - 1..])) == u32_at(rest, 0)
        || (1..rest.len()).any(|at| fragment(&rest[at..]).is_some());
    if hides_data {
        return Ok(false);
    }
    if ends_file && declared_end(rest) > rest.len() {
        return Ok(true);
    }
    // After a power cut, a file can be longer than what reached the disk, and end in zeros.
    let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let mut later = Vec::new();
    if !ends_file {
        file.read_to_end(&mut later)?;
    }
    let stops_early = written == 0 || written + HEADER <= declared_end(rest).min(rest.len());
    Ok(stops_early && later.iter().all(|&byte| byte == 0))
}
