//! One consistent picture of a database's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::directory::{Directory, LiveFiles};
use super::journal::{Journals, Memtable};
use super::manifest::Manifest;
use super::records::Tail;
use super::run::{Run, TableMeta};
use super::tombstones::Tombstones;
use crate::Error;

/// How often to start over when a live writer changes the files while they are being read.
const ATTEMPTS: usize = 200;
/// A listing is not atomic, so it can name a file that is gone, or miss one that is being renamed.
const LISTINGS: usize = 5;

pub(super) struct View {
    pub(super) dir: PathBuf,
    pub(super) memtable: Memtable,
    /// Those of the journals.
    pub(super) tombstones: Tombstones,
    pub(super) has_journal: bool,
    /// The newest first.
    pub(super) runs: Vec<Run>,
    /// The tables that have the extension `.sst`, as Pebble's and old ones of LevelDB do.
    sst: BTreeSet<u64>,
    /// The folders, the manifest and the journals, as they were just before they were read.
    stamps: Vec<Stamp>,
    tail: Option<Tail>,
}

#[derive(PartialEq)]
struct Stamp {
    path: PathBuf,
    length_and_time: Option<(u64, SystemTime)>,
}

impl Stamp {
    fn of(path: &Path) -> Stamp {
        let about = fs::metadata(path).and_then(|about| Ok((about.len(), about.modified()?)));
        Stamp { path: path.to_owned(), length_and_time: about.ok() }
    }
}

impl View {
    /// A writer records in the manifest that a file is obsolete before it removes it, or recycles it
    /// as another journal. So what was read between two equal looks at the directory belongs together.
    pub(super) fn read(dir: &Path) -> Result<View, Error> {
        // It is kept between attempts: a long one takes longer to read than a busy writer pauses.
        let mut manifest = Manifest::default();
        let mut before = list(dir)?.live;
        for _ in 0..ATTEMPTS {
            let mut stamps = Vec::from([dir, &before.journal_dir, &before.manifest].map(Stamp::of));
            let journals = match manifest.catch_up(&before.manifest) {
                Ok(()) => replay(&before, &manifest, &mut stamps),
                Err(error) => {
                    manifest = Manifest::default();
                    Err(error)
                }
            };
            let after = list(dir)?;
            if after.live == before {
                return View::new(dir, &after, manifest, journals?, stamps);
            }
            before = after.live;
        }
        let problem = "its files keep changing; stop its writer, or read a copy";
        Err(Error::io(dir, io::Error::other(problem)))
    }

    fn new(
        dir: &Path,
        directory: &Directory,
        manifest: Manifest,
        (journals, ingested): (Journals, Vec<TableMeta>),
        stamps: Vec<Stamp>,
    ) -> Result<View, Error> {
        let mut tables = manifest.into_tables();
        tables.extend(ingested.into_iter().map(|table| (0, table)));
        let ldb = directory.files(".ldb");
        let sst = &directory.files(".sst") - &ldb;
        let mut files = tables.iter().map(|(_, table)| table.file);
        if let Some(file) = files.find(|file| !ldb.contains(file) && !sst.contains(file)) {
            return Err(Error::Missing { path: table_path(dir, file, directory.live.is_pebble) });
        }
        Ok(View {
            dir: dir.to_owned(),
            memtable: journals.memtable,
            tombstones: Tombstones::new(journals.tombstones),
            has_journal: journals.tail.is_some(),
            runs: Run::arrange(tables),
            sst,
            stamps,
            tail: journals.tail,
        })
    }

    /// The tables that may hold `key`, the newest level first, each as its run and its position there.
    pub(super) fn covering(&self, key: &[u8]) -> impl Iterator<Item = (&Run, usize)> {
        self.runs.iter().flat_map(move |run| {
            (run.position_of(key)..run.tables.len())
                .take_while(move |&position| &run.tables[position].smallest[..] <= key)
                .map(move |position| (run, position))
        })
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|stamp| Stamp::of(&stamp.path) != *stamp)
            || self.tail.as_ref().is_some_and(Tail::has_changed)
    }

    pub(super) fn table_path(&self, file: u64) -> PathBuf {
        table_path(&self.dir, file, self.sst.contains(&file))
    }
}

fn table_path(dir: &Path, file: u64, is_sst: bool) -> PathBuf {
    dir.join(format!("{file:06}.{}", if is_sst { "sst" } else { "ldb" }))
}

fn list(dir: &Path) -> Result<Directory, Error> {
    for _ in 1..LISTINGS {
        match Directory::list(dir) {
            Err(Error::Missing { .. }) => {}
            other => return other,
        }
    }
    Directory::list(dir)
}

/// Reads the journals that the manifest needs, and finds the tables that they ingest.
fn replay(
    live: &LiveFiles,
    manifest: &Manifest,
    stamps: &mut Vec<Stamp>,
) -> Result<(Journals, Vec<TableMeta>), Error> {
    let mut journals = Journals::default();
    for &number in live.journals.iter().filter(|&&number| manifest.needs_journal(number)) {
        let path = live.journal_dir.join(format!("{number:06}.log"));
        stamps.push(Stamp::of(&path));
        journals.replay(&path, number, live.is_pebble, manifest.last_sequence)?;
    }
    let mut ingested = Vec::new();
    for &(file, sequence) in &journals.ingested {
        let path = live.manifest.with_file_name(format!("{file:06}.sst"));
        let size = fs::metadata(&path).map_err(|error| Error::io(&path, error))?.len();
        let (largest_sequence, global_sequence) = (sequence, Some(sequence));
        ingested.push(TableMeta {
            file,
            size,
            largest_sequence,
            global_sequence,
            ..TableMeta::default()
        });
    }
    Ok((journals, ingested))
}
