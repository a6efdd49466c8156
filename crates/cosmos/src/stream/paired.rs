//! `block-N-meta` and `block-N-data`. The SDK begins each with its size; Pocket's variant has none.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rowcast_proto::wire::take_delimited;

use super::metadata::{self, Tail};
use super::{BlockInfo, Files, Found, Streamed, Write, read as read_file};
use crate::Error;

/// A file without a size looks whole at the end of each record, so the newest must be this old.
const QUIET: Duration = Duration::from_secs(1);

/// All of `bytes` as records that follow their lengths.
pub(super) fn records(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| take_delimited(&mut bytes))).collect()
}

/// Waits until the file has been left alone for a moment, and says whether it then still has `length`.
fn stays(path: &Path, length: usize) -> bool {
    let about = || fs::metadata(path).ok();
    let age = about().and_then(|about| about.modified().ok()?.elapsed().ok());
    std::thread::sleep(QUIET.saturating_sub(age.unwrap_or_default()));
    about().is_some_and(|about| about.len() == length as u64)
}

pub(super) fn read(
    files: &Files,
    height: u64,
    tails: &mut BTreeMap<u64, Tail>,
) -> Result<Found, Error> {
    let [meta, data] = ["-meta", "-data"].map(|ending| files.path(height, ending));
    let has_successor =
        ["-meta", "-data"].iter().any(|ending| files.path(height + 1, ending).exists());
    let Some(bytes) = read_file(&data)? else {
        return Ok(if meta.exists() { Found::Unfinished } else { Found::Absent });
    };
    // An empty file may be one that a crash left, so it counts as unfinished in either form.
    let is_sized = bytes.first().is_none_or(|first| *first == 0);
    let pairs = match bytes.split_first_chunk() {
        Some((size, body)) if is_sized && u64::from_be_bytes(*size) <= body.len() as u64 => {
            let whole = records(body).filter(|_| u64::from_be_bytes(*size) == body.len() as u64);
            Some(whole.ok_or_else(|| {
                Error::damaged(data.display(), "its records do not add up to its size")
            })?)
        }
        _ if is_sized => None,
        _ => records(&bytes).filter(|_| has_successor || stays(&data, bytes.len())),
    };
    let Some(pairs) = pairs else { return Ok(Found::Unfinished) };
    let writes = pairs.into_iter().map(Write::parse).collect::<Option<_>>();
    let writes =
        writes.ok_or_else(|| Error::damaged(data.display(), "a record is not a StoreKVPair"))?;

    let mut info = BlockInfo::at(height);
    let is_described = match metadata::is_sized(&meta)? {
        // With `output-metadata = false`, no block has one.
        None if !meta.exists() => {
            is_sized && (has_successor || !files.path(height - 1, "-meta").exists())
        }
        None => false,
        Some(true) => {
            tails.retain(|of, _| of.abs_diff(height) <= 2);
            let before = tails
                .get(&(height - 1))
                .cloned()
                .or_else(|| metadata::tail(&files.path(height - 1, "-meta")));
            let tail = metadata::read(&meta, before, &mut info)?;
            tail.map(|tail| tails.insert(height, tail)).is_some()
        }
        Some(false) => match records(&read_file(&meta)?.unwrap_or_default()).as_deref() {
            Some([request, response, _commit]) => {
                info.read_finalize(request, response)
                    .map_err(|problem| Error::damaged(meta.display(), problem))?;
                true
            }
            None | Some([] | [_] | [_, _]) => false,
            Some(_) => {
                return Err(Error::damaged(meta.display(), "it has more than three records"));
            }
        },
    };
    Ok(if is_described {
        Found::Whole(Box::new(Streamed { info, writes }))
    } else {
        Found::Unfinished
    })
}
