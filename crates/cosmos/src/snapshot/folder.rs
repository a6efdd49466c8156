//! Finds one snapshot in a node's `snapshots/<height>/<format>/<chunk>`, entered at any level.

use std::path::{Path, PathBuf};

use rowcast_kv::Db;

use super::container::{Container, Metadata};
use crate::locate::file_names;
use crate::{Error, ErrorKind};

/// The numbers that name the files, or the folders, of `dir`, in order.
fn numbered(dir: &Path, keep: fn(&Path) -> bool) -> Result<Vec<u64>, Error> {
    let names = file_names(dir)?.into_iter().filter(|name| keep(&dir.join(name)));
    let mut numbers: Vec<u64> = names
        .filter_map(|name| name.parse().ok().filter(|n: &u64| n.to_string() == name))
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn subfolders(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    Ok(numbered(dir, Path::is_dir)?.iter().map(|number| dir.join(number.to_string())).collect())
}

fn own_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.parse().ok()
}

/// The snapshot at or under `dir`: that of height `wanted`, or else the newest finished one.
pub(crate) fn find(
    dir: &Path,
    wanted: Option<u64>,
    warnings: &mut Vec<String>,
) -> Result<Option<Container>, Error> {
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
        let found =
            by_height.iter().find(|format| height(format) == Some(wanted)).ok_or_else(|| {
                let heights: Vec<String> =
                    by_height.iter().filter_map(height).map(|height| height.to_string()).collect();
                let message = format!(
                    "{} has no snapshot of height {wanted}. Retained heights: {}",
                    dir.display(),
                    heights.join(", ")
                );
                Error::new(ErrorKind::HeightUnavailable, message)
            })?;
        return open(found).map(Some);
    }
    // A running node may be writing the newest. It records a snapshot only once it is finished.
    let finished = by_height
        .iter()
        .rposition(|format| recorded(format).is_some())
        .unwrap_or(by_height.len() - 1);
    for unfinished in &by_height[finished + 1..] {
        warnings.push(format!(
            "{} was passed over, as the node has not recorded it as finished",
            unfinished.display()
        ));
    }
    open(&by_height[finished]).map(Some)
}

/// The highest format that can be read, or else the highest, which is then refused by name.
fn newest_format(formats: &[PathBuf]) -> Option<&PathBuf> {
    formats
        .iter()
        .rfind(|format| own_number(format).is_some_and(|number| number <= 3))
        .or(formats.last())
}

fn open(dir: &Path) -> Result<Container, Error> {
    let numbers = numbered(dir, Path::is_file)?;
    match recorded(dir) {
        Some(metadata) => Container::folder(
            dir,
            &numbers,
            (Some(metadata.height), Some(metadata.format)),
            metadata.chunk_hashes,
        ),
        None => Container::folder(dir, &numbers, height_and_format(dir), Vec::new()),
    }
}

fn height_and_format(dir: &Path) -> (Option<u64>, Option<u64>) {
    let format = own_number(dir);
    (dir.parent().and_then(own_number).filter(|_| format.is_some()), format)
}

/// The node's record of the snapshot in `dir`, if it is at hand and readable. The chunks do not
/// need it: it gives their height and format, that they are finished, and which is missing or damaged.
fn recorded(dir: &Path) -> Option<Metadata> {
    // An unpacked `snapshots dump` archive.
    if let Ok(record) = std::fs::read(dir.join("_snapshot")) {
        return Metadata::parse(&record);
    }
    let (height, format) = height_and_format(dir);
    let key =
        [&[1][..], &height?.to_be_bytes(), &u32::try_from(format?).ok()?.to_be_bytes()].concat();
    let mut records = Db::open(dir.parent()?.with_file_name("metadata.db")).ok()?;
    Metadata::parse(&records.get(&key).ok()??)
}
