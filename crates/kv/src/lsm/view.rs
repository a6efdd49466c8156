//! One consistent picture of a database's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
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
    /// The range deletions in the journals.
    pub(super) tombstones: Tombstones,
    pub(super) has_journal: bool,
    /// The newest first.
    pub(super) runs: Arc<[Run]>,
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
    ///
    /// `manifest` is what earlier calls have read of it. One of Pebble's can reach 128 MiB, which
    /// takes longer to read than a busy writer pauses.
    pub(super) fn read(dir: &Path, manifest: &mut Manifest) -> Result<View, Error> {
        let mut before = list(dir)?.live;
        for _ in 0..ATTEMPTS {
            let mut stamps = Vec::from([dir, &before.journal_dir, &before.manifest].map(Stamp::of));
            let journals = match manifest.catch_up(&before.manifest) {
                Ok(()) => replay(&before, manifest, &mut stamps),
                Err(error) => {
                    *manifest = Manifest::default();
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
        manifest: &mut Manifest,
        (journals, ingested): (Journals, Vec<TableMeta>),
        stamps: Vec<Stamp>,
    ) -> Result<View, Error> {
        let has_journal = has_first_journal(&directory.live, manifest);
        // Pebble 2 makes its new journal before its options, so without a write this may be a node that is starting.
        if !has_journal && journals.has_writes() {
            let path = journal_path(&directory.live, manifest.journal);
            return Err(Error::Missing { path });
        }
        let runs = manifest.runs(ingested);
        let ldb = directory.files(".ldb");
        let sst = &directory.files(".sst") - &ldb;
        let mut files = runs.iter().flat_map(|run| &run.tables).map(|table| table.file);
        if let Some(file) = files.find(|file| !ldb.contains(file) && !sst.contains(file)) {
            return Err(Error::Missing { path: table_path(dir, file, directory.live.is_pebble) });
        }
        Ok(View {
            dir: dir.to_owned(),
            memtable: journals.memtable,
            tombstones: Tombstones::new(journals.tombstones),
            has_journal,
            runs,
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

fn journal_path(live: &LiveFiles, number: u64) -> PathBuf {
    live.journal_dir.join(format!("{number:06}.log"))
}

/// Whether the journal that follows the manifest's tables is there. A copy of a running node can have
/// only later ones.
fn has_first_journal(live: &LiveFiles, manifest: &Manifest) -> bool {
    let first = live.journals.iter().find(|&&number| manifest.needs_journal(number));
    match (first, live.options_number) {
        // Pebble's manifest names it, but for the one that Pebble 2 makes as it opens: that has some
        // higher number, below that of the options.
        (Some(&first), Some(options)) => first <= manifest.journal || first < options,
        // goleveldb removes an empty journal without telling the manifest.
        (first, _) => first.is_some(),
    }
}

/// Reads the journals that the manifest needs, and finds the tables that they ingest.
fn replay(
    live: &LiveFiles,
    manifest: &Manifest,
    stamps: &mut Vec<Stamp>,
) -> Result<(Journals, Vec<TableMeta>), Error> {
    let mut journals = Journals::default();
    for &number in live.journals.iter().filter(|&&number| manifest.needs_journal(number)) {
        let path = journal_path(live, number);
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
