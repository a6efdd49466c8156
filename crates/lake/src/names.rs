//! Where the files of an export lie.

use rowcast_engine::Part;

use crate::{Error, ErrorKind, Result};

pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const PARTS: &str = "_parts";
/// The manifest as it will be, with the paths that its files have until then.
pub(crate) const PLAN: &str = "_parts/plan.json";
/// An empty file that marks an export as private.
pub(crate) const PRIVATE: &str = "_parts/private";

pub(crate) fn record(part: Part) -> String {
    format!("{PARTS}/{:05}-of-{:05}.json", part.index(), part.count())
}

pub(crate) fn part_of_record(path: &str) -> Option<Part> {
    let name = path.strip_prefix(PARTS)?.strip_prefix('/')?.strip_suffix(".json")?;
    let (index, count) = name.split_once("-of-")?;
    Part::new(index.parse().ok()?, count.parse().ok()?).ok().filter(|part| record(*part) == path)
}

/// Names files that no other process names, so that none is ever overwritten.
pub(crate) struct Namer {
    nonce: u64,
    count: u32,
}

impl Namer {
    pub(crate) fn new() -> Result<Namer> {
        let nonce = getrandom::u64().map_err(|error| Error::new(ErrorKind::Storage, error))?;
        Ok(Namer { nonce, count: 0 })
    }

    fn next(&mut self, part: u32, extension: &str) -> String {
        self.count += 1;
        format!("{PARTS}/attempt-{part:05}-{:016x}-{:05}.{extension}", self.nonce, self.count)
    }

    /// Names a Parquet file. Its extension keeps `*.parquet` from matching before it is [`published`].
    pub(crate) fn data(&mut self, part: u32) -> String {
        self.next(part, "rows")
    }

    pub(crate) fn keys(&mut self, part: u32) -> String {
        self.next(part, "keys")
    }
}

/// Where a part's file lies in the finished export. Parts in format 1 wrote theirs there at once.
pub(crate) fn published(table: &str, path: &str) -> String {
    let name = path
        .strip_prefix(PARTS)
        .and_then(|name| name.strip_prefix("/attempt-")?.strip_suffix(".rows"));
    name.map_or(path.to_owned(), |name| format!("{table}/part-{name}.parquet"))
}

/// Whether rowcast could have named a file `path`. Nothing else is ever deleted.
pub(crate) fn is_ours(path: &str) -> bool {
    let Some((stem, "parquet" | "rows" | "keys")) = path.rsplit_once('.') else { return false };
    let Some((_, name)) = stem.split_once('/') else { return false };
    let words: Vec<&str> = name.split('-').collect();
    matches!(words[..], ["part" | "attempt", part, nonce, _] if part.len() == 5 && nonce.len() == 16)
        && words[1..].concat().bytes().all(|byte| byte.is_ascii_hexdigit())
}
