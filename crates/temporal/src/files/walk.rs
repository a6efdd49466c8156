//! The files under some paths, and what their names say.

use std::collections::HashSet;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use rowcast_table::Text;

const EXTENSIONS: [&str; 9] =
    ["json", "jsonl", "ndjson", "bin", "pb", "binpb", "protobuf", "history", "gz"];

/// A file that [`HistoryFiles`](crate::HistoryFiles) would look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryFile {
    pub(super) path: PathBuf,
    /// A file that was named itself and is no history is an error. Any other is skipped.
    pub(super) is_named: bool,
}

/// The files under some paths. Parts of one history come in order.
#[derive(Clone)]
pub(super) struct Files {
    /// A stack, whose last entry comes next. A type that is known from the folder's listing saves
    /// a call of `stat`.
    waiting: Vec<(HistoryFile, Option<FileType>)>,
    /// Guards against folders that link to themselves.
    followed: HashSet<PathBuf>,
}

impl Files {
    pub(super) fn new(paths: &[PathBuf]) -> Files {
        let mut paths = paths.to_vec();
        // A shell puts `part10` before `part2`.
        for series in paths.chunk_by_mut(|a, b| are_of_one_series(a, b)) {
            series.sort_by_cached_key(|path| numbered(path));
        }
        Files::listed(paths.into_iter().map(|path| HistoryFile { path, is_named: true }))
    }

    pub(super) fn listed(files: impl DoubleEndedIterator<Item = HistoryFile>) -> Files {
        let waiting = files.rev().map(|file| (file, None));
        Files { waiting: waiting.collect(), followed: HashSet::new() }
    }

    /// Whether one that was named is standard input, or else neither a file nor a folder.
    pub(super) fn has_pipe(&self) -> bool {
        self.waiting.iter().any(|(HistoryFile { path, .. }, _)| {
            path == Path::new("-") || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
        })
    }

    fn enter(&mut self, folder: &Path, is_named: bool) -> io::Result<()> {
        if (is_named || folder.is_symlink()) && !self.followed.insert(fs::canonicalize(folder)?) {
            return Ok(());
        }
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let kind = entry.file_type().ok().filter(|kind| !kind.is_symlink());
            found.push((HistoryFile { path: entry.path(), is_named: false }, kind));
        }
        found.retain(|(file, _)| !is_ignored(&file.path, || file.path.is_dir()));
        found.sort_by_cached_key(|(file, _)| numbered(&file.path));
        self.waiting.extend(found.into_iter().rev());
        Ok(())
    }
}

impl Iterator for Files {
    type Item = Result<HistoryFile, (PathBuf, io::Error)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (HistoryFile { path, is_named }, kind) = self.waiting.pop()?;
            let kind = kind.or_else(|| Some(fs::metadata(&path).ok()?.file_type()));
            if kind.is_none_or(|kind| !kind.is_dir()) || path == Path::new("-") {
                // Opening a pipe that merely lies in a folder could wait for ever.
                if is_named || kind.is_none_or(|kind| kind.is_file()) {
                    return Some(Ok(HistoryFile { path, is_named }));
                }
            } else if let Err(error) = self.enter(&path, is_named) {
                return Some(Err((path, error)));
            }
        }
    }
}

pub(super) fn is_ignored(path: &Path, is_folder: impl FnOnce() -> bool) -> bool {
    let name = name(path);
    // A folder of an archive is named by a workflow id, which may start with a dot.
    name.eq_ignore_ascii_case("readme.md")
        || name.starts_with('.') && (name == ".git" || !is_folder())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name up to its last number, that number, and the whole name.
pub(super) fn numbered(path: &Path) -> (String, u128, String) {
    let name = name(path);
    let through_number = name.trim_end_matches(|c: char| !c.is_ascii_digit());
    let stem = through_number.trim_end_matches(|c: char| c.is_ascii_digit());
    match through_number[stem.len()..].parse() {
        Ok(number) => (stem.to_owned(), number, name),
        Err(_) => (name.clone(), 0, name),
    }
}

/// Whether two files could be parts of one history.
pub(super) fn are_of_one_series(a: &Path, b: &Path) -> bool {
    a.parent() == b.parent() && numbered(a).0 == numbered(b).0
}

pub(super) fn is_named_like_history(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// The UI downloads `<run id>_events.json`.
pub(super) fn run_id_in_name(path: &Path) -> Option<Text> {
    let name = name(path);
    let (id, _) = name.split_once("_events")?;
    (id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
        .then(|| id.into())
}

/// Temporal Cloud exports to `temporal-workflow-history/export/<namespace>/...`.
pub(super) fn namespace_in_path(path: &Path) -> Option<Text> {
    let path = std::path::absolute(path).ok()?;
    let steps: Vec<_> = path.parent()?.iter().collect();
    let found = steps
        .windows(3)
        .rfind(|steps| steps[0] == "temporal-workflow-history" && steps[1] == "export")?;
    Some(Text::from_bytes(found[2].as_encoded_bytes()))
}
