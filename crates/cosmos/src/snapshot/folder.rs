//! Finds one snapshot in a node's `snapshots/<height>/<format>/<chunk>`, entered at any level.

use std::path::{Path, PathBuf};

use super::container::{Container, Metadata};
use crate::{Error, Result, Warnings};

/// The node's database of the snapshots that it has finished.
pub(crate) const RECORDS_FOLDER: &str = "metadata.db";

/// The numbers that name the files, or the folders, of `dir`, in order.
fn numbered(dir: &Path, keep: fn(&Path) -> bool) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(dir).map_err(|error| Error::io(dir, &error))? {
        let path = entry.map_err(|error| Error::io(dir, &error))?.path();
        let number = own_number(&path).filter(|number| path.ends_with(number.to_string()));
        numbers.extend(number.filter(|_| keep(&path)));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn subfolders(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(numbered(dir, Path::is_dir)?.iter().map(|number| dir.join(number.to_string())).collect())
}

fn own_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.parse().ok()
}

/// The snapshot at or under `dir`: that of height `wanted`, or else the newest finished one.
pub(crate) fn find(
    dir: &Path,
    wanted: Option<u64>,
    warnings: &mut Warnings,
) -> Result<Option<Container>> {
    if !numbered(dir, Path::is_file)?.is_empty() || dir.join("_snapshot").is_file() {
        return open(dir).map(Some);
    }
    let mut by_height = Vec::new();
    let children = subfolders(dir)?;
    for child in &children {
        by_height.extend(newest_format(&subfolders(child)?).cloned());
    }
    if by_height.is_empty() {
        return newest_format(&children).map(|format| open(format)).transpose();
    }

    let height = |format: &PathBuf| format.parent().and_then(own_number);
    if let Some(wanted) = wanted {
        let Some(found) = by_height.iter().find(|format| height(format) == Some(wanted)) else {
            let heights: Vec<_> =
                by_height.iter().filter_map(height).map(|it| it.to_string()).collect();
            let (dir, heights) = (dir.display(), heights.join(", "));
            return Err(failure!(
                HeightUnavailable,
                "{dir} has no snapshot of height {wanted}. Retained heights: {heights}"
            ));
        };
        return open(found).map(Some);
    }
    let (finished, evidence) = newest_finished(dir, &by_height)?;
    for unfinished in by_height[finished + 1..].iter().map(|format| format.display()) {
        warnings.push(format!("{unfinished} was passed over, as {evidence}").into());
    }
    open(&by_height[finished]).map(Some)
}

/// Its position among `formats`, and what is wrong with the later ones. A running node may be writing
/// the newest, and a killed one leaves it. Whichever is chosen, reading it proves that it is whole.
fn newest_finished(dir: &Path, formats: &[PathBuf]) -> Result<(usize, &'static str)> {
    if let Some(recorded) = formats.iter().rposition(|format| recorded(format).is_some()) {
        return Ok((recorded, "the node has not recorded it as finished"));
    }
    let (mut newest, records) = (formats.len() - 1, dir.join(RECORDS_FOLDER));
    // The records have the backend of the node's database, so often only the chunks can tell.
    if records.is_dir() && rowcast_kv::open(&records).is_err() {
        let is_unfinished = |format: &Path| -> Result<bool> {
            Ok(numbered(format, Path::is_file)?.is_empty() || open(format)?.is_unfinished()?)
        };
        while newest > 0 && is_unfinished(&formats[newest])? {
            newest -= 1;
        }
    }
    Ok((newest, "the node has not finished it"))
}

/// The highest format that can be read, or else the highest, which is then refused by name.
fn newest_format(formats: &[PathBuf]) -> Option<&PathBuf> {
    let is_readable = |format: &&PathBuf| own_number(format).is_some_and(|number| number <= 3);
    formats.iter().rfind(is_readable).or(formats.last())
}

fn open(dir: &Path) -> Result<Container> {
    let metadata = recorded(dir).unwrap_or_else(|| implied_by_path(dir));
    Container::folder(dir, &numbered(dir, Path::is_file)?, metadata)
}

fn implied_by_path(dir: &Path) -> Metadata {
    let format = own_number(dir);
    let height = format.and(dir.parent()).and_then(own_number);
    Metadata { height, format, chunk_hashes: Vec::new() }
}

/// The node's record of the snapshot in `dir`, if it is at hand and readable. The chunks do not
/// need it: it gives their height and format, that they are finished, and which is missing or damaged.
fn recorded(dir: &Path) -> Option<Metadata> {
    // An unpacked `snapshots dump` archive.
    if let Ok(record) = std::fs::read(dir.join("_snapshot")) {
        return Metadata::parse(record);
    }
    let Metadata { height, format, .. } = implied_by_path(dir);
    let key =
        [&[1][..], &height?.to_be_bytes(), &u32::try_from(format?).ok()?.to_be_bytes()].concat();
    let mut records = rowcast_kv::open(dir.parent()?.with_file_name(RECORDS_FOLDER)).ok()?;
    Metadata::parse(records.get(&key).ok()??)
}
