//! A store in a redb file, which one process writes while others read.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use redb::{
    Builder, ConcurrencyMode, DatabaseError, ReadOnlyDatabase, ReadOnlyTable, ReadableDatabase,
    ReadableTable, StorageError, TableDefinition, TableError,
};

use super::abandoned::AbandonedFile;
use super::{Pairs, Snapshot, Space, Store, StoreError, Writes};

type Bytes = &'static [u8];

const MAGIC: [u8; 9] = *b"redb\x1a\x0a\xa9\x0d\x0a";
/// A reader meets most pages once.
const READER_CACHE_BYTES: usize = 32 << 20;

fn table(space: Space) -> TableDefinition<'static, Bytes, Bytes> {
    TableDefinition::new(match space {
        Space::Data => "rowcast.data",
        Space::Journal => "rowcast.journal",
    })
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::SingleWriter);
    // Unchecked, redb trusts the file, and a flipped bit would become a wrong row or a panic.
    builder.set_check_integrity_on_open(true);
    builder
}

fn failed(path: &Path, error: impl Display) -> StoreError {
    StoreError::new(format!("{}: {error}", path.display()))
}

fn cannot_open(path: &Path, error: DatabaseError) -> StoreError {
    match error {
        DatabaseError::Storage(StorageError::Corrupted(problem)) => {
            failed(path, format!("the store is damaged: {problem}; restore it from a backup"))
        }
        error => failed(path, error),
    }
}

/// A [`Store`] in one [redb](https://docs.rs/redb) file. A commit is on the disk when it returns.
/// Other processes can read it meanwhile, as an [`OrmSource`](crate::OrmSource).
#[derive(Debug)]
pub struct RedbStore {
    path: PathBuf,
    database: redb::Database,
}

impl RedbStore {
    /// Opens the file, or creates it. After a crash, this recovers the last commit. It reads the
    /// whole file once, to verify its checksums.
    ///
    /// # Errors
    /// If it cannot be opened, is not a redb file, is damaged, or has another writer.
    pub fn open(path: impl AsRef<Path>) -> Result<RedbStore, StoreError> {
        let path = path.as_ref();
        let database = builder().create(path).map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => {
                failed(path, "the store has another writer; close that one first")
            }
            error => cannot_open(path, error),
        })?;
        Ok(RedbStore { path: path.to_owned(), database })
    }

    fn apply(&self, mut writes: Writes) -> Result<(), redb::Error> {
        let transaction = self.database.begin_write()?;
        for space in [Space::Data, Space::Journal] {
            let mut entries = transaction.open_table(table(space))?;
            for (key, value) in writes.take(space) {
                match value {
                    Some(value) => entries.insert(&key[..], &value[..])?,
                    None => entries.remove(&key[..])?,
                };
            }
        }
        Ok(transaction.commit()?)
    }
}

impl Store for RedbStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError> {
        FileSnapshot::begin(&self.path, &self.database)
    }

    fn commit(&self, writes: Writes) -> Result<(), StoreError> {
        self.apply(writes).map_err(|error| failed(&self.path, error))
    }
}

/// Another process's store. The file is opened for reading only; redb's shared byte-range locks
/// keep the writer from reusing the pages of a snapshot.
pub(crate) struct ReadOnlyFile {
    path: PathBuf,
    inode: Option<(u64, u64)>,
    database: ReadOnlyDatabase,
}

impl ReadOnlyFile {
    pub(crate) fn has_magic(path: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        // Opening a pipe would wait for its writer.
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == MAGIC
    }

    pub(crate) fn open(path: &Path) -> Result<ReadOnlyFile, StoreError> {
        let inode = inode(&path.metadata().map_err(|error| failed(path, error))?);
        if !ReadOnlyFile::has_magic(path) {
            return Err(failed(path, "not a table store, or not readable"));
        }
        let mut builder = builder();
        builder.set_cache_size(READER_CACHE_BYTES);
        let database = match builder.open_read_only(path) {
            Err(DatabaseError::RepairAborted) => {
                let file = File::open(path).map_err(|error| failed(path, error))?;
                builder.open_read_only_with_backend(AbandonedFile(FileBackend::new(file)))
            }
            opened => opened,
        };
        let database = database.map_err(|error| cannot_open(path, error))?;
        Ok(ReadOnlyFile { path: path.to_owned(), inode, database })
    }
}

impl Store for ReadOnlyFile {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError> {
        // A follower would otherwise wait for ever on a file that nobody writes.
        if !self.path.metadata().is_ok_and(|now| inode(&now) == self.inode) {
            let problem = "the file was removed or replaced while it was read; start again";
            return Err(failed(&self.path, problem));
        }
        FileSnapshot::begin(&self.path, &self.database)
    }

    fn commit(&self, _: Writes) -> Result<(), StoreError> {
        Err(failed(&self.path, "the store is open for reading only"))
    }
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> Option<(u64, u64)> {
    None
}

struct FileSnapshot<'a> {
    path: &'a Path,
    /// By [`Space`]. They are missing until the first commit.
    tables: [Option<ReadOnlyTable<Bytes, Bytes>>; 2],
}

impl<'a> FileSnapshot<'a> {
    fn begin(
        path: &'a Path,
        database: &impl ReadableDatabase,
    ) -> Result<Box<dyn Snapshot + 'a>, StoreError> {
        let transaction = database.begin_read().map_err(|error| failed(path, error))?;
        let open = |space| match transaction.open_table(table(space)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            opened => opened.map(Some).map_err(|error| failed(path, error)),
        };
        Ok(Box::new(FileSnapshot { path, tables: [open(Space::Data)?, open(Space::Journal)?] }))
    }
}

impl Snapshot for FileSnapshot<'_> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(table) = &self.tables[space as usize] else { return Ok(None) };
        let value = table.get(key).map_err(|error| failed(self.path, error))?;
        Ok(value.map(|value| value.value().to_vec()))
    }

    fn range(
        &self,
        space: Space,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> Result<Pairs<'_>, StoreError> {
        let Some(table) = &self.tables[space as usize] else {
            return Ok(Box::new(std::iter::empty()));
        };
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let entries = table.range(bounds).map_err(|error| failed(self.path, error))?;
        Ok(Box::new(entries.map(|entry| {
            let (key, value) = entry.map_err(|error| failed(self.path, error))?;
            Ok((key.value().to_vec(), value.value().to_vec()))
        })))
    }
}
