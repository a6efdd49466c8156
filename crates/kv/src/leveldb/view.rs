//! One consistent picture of a database's files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::journal::{self, Memtable};
use super::manifest::{Manifest, TableMeta};
use crate::Error;
use crate::folder::file_names;

/// How often to start over when a live writer changes the manifest while it is being read.
const ATTEMPTS: usize = 50;

pub(super) struct View {
    pub(super) dir: PathBuf,
    pub(super) memtable: Memtable,
    pub(super) has_journal: bool,
    /// See [`Manifest::into_runs`].
    pub(super) runs: Vec<(usize, Vec<TableMeta>)>,
    /// The tables that have the old extension, `.sst`.
    sst: BTreeSet<u64>,
    /// The folder, the manifest and the journals, as they were just before they were read.
    stamps: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    fs::metadata(path).and_then(|about| Ok((about.len(), about.modified()?))).ok()
}

impl View {
    pub(super) fn read(dir: &Path) -> Result<View, Error> {
        for _ in 0..ATTEMPTS {
            let before = current_manifest(dir)?;
            let view = View::read_once(dir, &before.0);
            if current_manifest(dir)? == before {
                return view;
            }
        }
        let problem = "its files keep changing; stop its writer, or read a copy";
        Err(Error::io(dir, std::io::Error::other(problem)))
    }

    fn read_once(dir: &Path, manifest: &Path) -> Result<View, Error> {
        let mut stamps = Vec::from([dir, manifest].map(|path| (path.to_owned(), stamp(path))));
        let manifest = Manifest::read(manifest)?;
        let names = file_names(dir)?;
        let numbered = |extension: &str| -> BTreeSet<u64> {
            names.iter().filter_map(|name| name.strip_suffix(extension)?.parse().ok()).collect()
        };
        let mut memtable = Memtable::new();
        let mut journals = numbered(".log");
        journals.retain(|&number| manifest.needs_journal(number));
        for number in &journals {
            let path = dir.join(format!("{number:06}.log"));
            stamps.push((path.clone(), stamp(&path)));
            journal::replay(&path, &mut memtable)?;
        }
        let ldb = numbered(".ldb");
        let view = View {
            dir: dir.to_owned(),
            memtable,
            has_journal: !journals.is_empty(),
            runs: manifest.into_runs(),
            sst: &numbered(".sst") - &ldb,
            stamps,
        };
        let mut numbers = view.runs.iter().flat_map(|(_, run)| run).map(|table| table.number);
        match numbers.find(|number| !ldb.contains(number) && !view.sst.contains(number)) {
            Some(number) => Err(Error::Missing { path: view.table_path(number) }),
            None => Ok(view),
        }
    }

    /// The tables that may hold `key`, the newest level first. Each comes with its level, and with the
    /// tables before it in its run.
    pub(super) fn covering(
        &self,
        key: &[u8],
    ) -> impl Iterator<Item = (usize, &TableMeta, &[TableMeta])> {
        self.runs.iter().filter_map(move |(level, run)| {
            let (before, rest) =
                run.split_at(run.partition_point(|table| &table.largest[..] < key));
            Some((*level, rest.first().filter(|table| &table.smallest[..] <= key)?, before))
        })
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|(path, then)| stamp(path) != *then)
    }

    pub(super) fn table_path(&self, number: u64) -> PathBuf {
        let extension = if self.sst.contains(&number) { "sst" } else { "ldb" };
        self.dir.join(format!("{number:06}.{extension}"))
    }
}

/// The live manifest and its length, chosen as goleveldb chooses it.
fn current_manifest(dir: &Path) -> Result<(PathBuf, u64), Error> {
    let follow = |pointer: &str| {
        let path = dir.join(pointer);
        let text = fs::read(&path).map_err(|error| Error::io(&path, error))?;
        let number = str::from_utf8(&text)
            .ok()
            .and_then(|text| text.trim_end().strip_prefix("MANIFEST-")?.parse().ok());
        let number: u64 = number.ok_or_else(|| Error::damaged(&path, "it names no manifest"))?;
        let manifest = dir.join(format!("MANIFEST-{number:06}"));
        let length = fs::metadata(&manifest).map_err(|error| Error::io(&manifest, error))?.len();
        Ok::<_, Error>((number, manifest, length))
    };
    let settled = follow("CURRENT").or_else(|error| follow("CURRENT.bak").map_err(|_| error));
    // `CURRENT.<n>` is a switch of manifests that a crash interrupted.
    let is_pending =
        |name: &&String| name.strip_prefix("CURRENT.").is_some_and(|n| n.parse::<u64>().is_ok());
    let pending =
        file_names(dir)?.iter().filter(is_pending).filter_map(|name| follow(name).ok()).max();
    let (_, manifest, length) = match (pending, settled) {
        (Some(pending), Ok(settled)) => pending.max(settled),
        (Some(pending), Err(_)) => pending,
        (None, settled) => settled?,
    };
    Ok((manifest, length))
}
