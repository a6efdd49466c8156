//! Where the files of an export lie.

use rowcast_engine::Part;

use crate::{Error, ErrorKind};

pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const PARTS: &str = "_parts";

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
    mark: u64,
    count: u32,
}

impl Namer {
    pub(crate) fn new() -> Result<Namer, Error> {
        let mark = getrandom::u64().map_err(|error| Error::new(ErrorKind::Storage, error))?;
        Ok(Namer { mark, count: 0 })
    }

    fn next(&mut self, part: u32) -> String {
        self.count += 1;
        format!("part-{part:05}-{:016x}-{:05}", self.mark, self.count)
    }

    pub(crate) fn data(&mut self, table: &str, part: u32) -> String {
        format!("{table}/{}.parquet", self.next(part))
    }

    pub(crate) fn keys(&mut self, part: u32) -> String {
        format!("{PARTS}/{}.keys", self.next(part))
    }
}

/// Whether a [`Namer`] could have given `path`. Nothing else is ever deleted.
pub(crate) fn is_ours(path: &str) -> bool {
    let stem = path.strip_suffix(".parquet").or_else(|| path.strip_suffix(".keys"));
    let words = stem
        .and_then(|stem| stem.split_once("/part-"))
        .map(|(folder, name)| (folder, name.split('-').collect::<Vec<_>>()));
    words.is_some_and(|(folder, words)| {
        !folder.contains('/')
            && matches!(words[..], [part, mark, _] if part.len() == 5 && mark.len() == 16)
            && words.concat().bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}
