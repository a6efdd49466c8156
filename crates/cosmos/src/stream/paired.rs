//! `block-N-meta` and `block-N-data`. The SDK begins each with its size; Pocket's variant has none.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rowcast_proto::wire::take_delimited;

use super::files::{Files, Found, Streamed, read_file};
use super::metadata::{self, Tail};
use crate::block::{BlockInfo, Write};
use crate::{Error, Result};

/// A file without a size looks whole at the end of each record, so the newest must be this old.
const QUIET: Duration = Duration::from_secs(1);

/// All of `bytes` as records that follow their lengths.
fn records(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| take_delimited(&mut bytes))).collect()
}

/// Waits until the file has been left alone for a moment, and says whether it then still has `length`.
fn is_settled(path: &Path, length: usize) -> bool {
    let about = || fs::metadata(path).ok();
    let age = about().and_then(|about| about.modified().ok()?.elapsed().ok());
    std::thread::sleep(QUIET.saturating_sub(age.unwrap_or_default()));
    about().is_some_and(|about| about.len() == length as u64)
}

pub(super) fn read(files: &Files, height: u64, tails: &mut BTreeMap<u64, Tail>) -> Result<Found> {
    let [meta, data] = ["-meta", "-data"].map(|ending| files.path(height, ending));
    let has_successor =
        ["-meta", "-data"].iter().any(|ending| files.path(height + 1, ending).exists());
    let Some(bytes) = read_file(&data)? else {
        return Ok(if meta.exists() { Found::Unfinished } else { Found::Absent });
    };
    let damaged = |problem| Error::damaged(data.display(), problem);
    // An empty file may be one that a crash left, so it counts as unfinished in either form.
    let is_sized = bytes.first().is_none_or(|first| *first == 0);
    let pairs = if is_sized {
        let Some((size, body)) = bytes.split_first_chunk() else { return Ok(Found::Unfinished) };
        let (size, length) = (u64::from_be_bytes(*size), body.len() as u64);
        match records(body) {
            _ if size > length => return Ok(Found::Unfinished),
            Some(pairs) if size == length => pairs,
            _ => return Err(damaged("its records do not add up to its size")),
        }
    } else {
        match records(&bytes) {
            Some(pairs) if has_successor || is_settled(&data, bytes.len()) => pairs,
            _ => return Ok(Found::Unfinished),
        }
    };
    let writes = pairs.into_iter().map(Write::parse).collect::<Option<_>>();
    let writes = writes.ok_or_else(|| damaged("a record is not a StoreKVPair"))?;

    let mut info = BlockInfo::at(height);
    let is_described = match metadata::is_sized(&meta)? {
        // With `output-metadata = false`, no block has one.
        None if !meta.exists() => {
            is_sized && (has_successor || !files.path(height - 1, "-meta").exists())
        }
        None => false,
        Some(true) => {
            tails.retain(|of, _| of.abs_diff(height) <= 2);
            let before = tails.get(&(height - 1)).cloned();
            let before = before.or_else(|| metadata::tail(&files.path(height - 1, "-meta")));
            let tail = metadata::read(&meta, before, &mut info)?;
            tail.map(|tail| tails.insert(height, tail)).is_some()
        }
        Some(false) => read_records(&meta, &mut info)?,
    };
    if !is_described {
        return Ok(Found::Unfinished);
    }
    Ok(Found::Complete(Box::new(Streamed { info, writes })))
}

/// Fills `info` in from a meta file without a size. Returns whether the file is finished.
fn read_records(meta: &Path, info: &mut BlockInfo) -> Result<bool> {
    let file = read_file(meta)?.unwrap_or_default();
    let read = match records(&file).unwrap_or_default()[..] {
        [] | [_] | [_, _] => return Ok(false),
        [request, response, _commit] => {
            info.read_finalize(&file.slice_ref(request), &file.slice_ref(response))
        }
        _ => Err("it has more than three records".to_owned()),
    };
    read.map(|()| true).map_err(|problem| Error::damaged(meta.display(), problem))
}
