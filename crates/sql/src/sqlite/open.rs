//! Opening a file, and its journal: rollback for the first load, write-ahead from then on.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

#[cfg(unix)]
use super::private::Privacy;
use super::{Sqlite, explain, functions};
use crate::backend::Access;
use crate::reader::not_indexed;
use crate::{Error, ErrorKind, Target};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const WRITING_CACHE: &str = "PRAGMA cache_size = -32768";

/// A file that we created and have not committed to. It is removed on drop.
pub(super) struct UnusedFile(Option<PathBuf>);

impl UnusedFile {
    pub(super) fn keep(&mut self) {
        self.0 = None;
    }
}

impl Drop for UnusedFile {
    fn drop(&mut self) {
        // Empty, or another stream's writer has committed to it meanwhile.
        if let Some(path) =
            self.0.take().filter(|path| fs::metadata(path).is_ok_and(|file| file.len() == 0))
        {
            let _ = fs::remove_file(path);
        }
    }
}

impl Sqlite {
    pub(crate) fn open(given: &Path, access: Access) -> Result<Sqlite, Error> {
        Sqlite::open_after(given, access, |_| Ok(()))
    }

    /// For writing values that other users must not read.
    #[cfg(unix)]
    pub(crate) fn open_private(given: &Path) -> Result<Sqlite, Error> {
        let opened = Sqlite::open_after(given, Access::Write, super::private::create)?;
        Ok(Sqlite { privacy: Privacy::Unchecked { decrypts: true }, ..opened })
    }

    fn open_after(
        given: &Path,
        access: Access,
        prepare: fn(&Path) -> io::Result<()>,
    ) -> Result<Sqlite, Error> {
        let place = given.display().to_string();
        let unusable = |problem: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unavailable, format!("cannot use {place}: {problem}"))
        };
        // Absolute, so that SQLite takes neither `:memory:` nor `file:` for anything but a name.
        let path = fs::canonicalize(given)
            .or_else(|_| std::path::absolute(given))
            .map_err(|error| unusable(&error))?;
        let is_new = !path.exists();
        if is_new && access == Access::Read {
            return Err(not_indexed(&place));
        } else if path.is_dir() {
            return Err(unusable(&"it is a folder"));
        } else if !path.parent().is_some_and(Path::is_dir) {
            return Err(unusable(&"its folder does not exist"));
        }
        prepare(&path).map_err(|error| unusable(&error))?;

        let connection = match access {
            Access::Write => connect(&path, OpenFlags::SQLITE_OPEN_CREATE),
            Access::Read => connect_for_reading(&path),
        };
        let connection = connection.map_err(|error| explain(&place, &error))?;
        Ok(Sqlite {
            connection,
            unused_file: UnusedFile(is_new.then(|| path.clone())),
            locks: Vec::new(),
            path: Some(path),
            #[cfg(unix)]
            privacy: match access {
                Access::Write => Privacy::Unchecked { decrypts: false },
                Access::Read => Privacy::Settled,
            },
            place,
        })
    }

    pub(crate) fn scratch() -> Result<Sqlite, Error> {
        let place = Target::scratch().to_string();
        // Without a name, SQLite makes a file and unlinks it at once.
        let connection = connect(Path::new(""), OpenFlags::SQLITE_OPEN_CREATE)
            .and_then(|connection| {
                connection.execute_batch(WRITING_CACHE)?;
                connection.execute_batch(
                    "PRAGMA temp.cache_size = -16384; PRAGMA analysis_limit = 1000",
                )?;
                Ok(connection)
            })
            .map_err(|error| explain(&place, &error))?;
        Ok(Sqlite {
            connection,
            unused_file: UnusedFile(None),
            locks: Vec::new(),
            path: None,
            #[cfg(unix)]
            privacy: Privacy::Settled,
            place,
        })
    }

    /// This reads the file, so it waits until the writer's lock is held: a second writer must be
    /// refused by name, and not time out.
    pub(super) fn configure_for_writing(&self) -> rusqlite::Result<()> {
        self.connection.execute_batch(WRITING_CACHE)?;
        // Secure deletion, as rows are also deleted for what they say.
        self.connection.execute_batch(
            "PRAGMA synchronous = FULL;
             PRAGMA main.secure_delete = ON;
             PRAGMA temp.cache_size = -16384;
             PRAGMA threads = 2;
             PRAGMA analysis_limit = 1000;
             PRAGMA journal_size_limit = 67108864;
             PRAGMA foreign_keys = OFF;",
        )
    }

    /// A write-ahead log lets readers go on during writes, but would have written the first load
    /// twice. If a reader prevents the switch, the file keeps its rollback journal, which is safe too.
    pub(super) fn after_commit(&mut self) {
        if self.unused_file.0.take().is_some() || self.path.is_some() && self.is_only_ours() {
            let _ = self.connection.execute_batch("PRAGMA journal_mode = WAL");
        }
    }

    /// Whether the file, left by a first load that was killed, has a rollback journal and began with
    /// our tables. The journal of a file that a user began is the user's choice.
    fn is_only_ours(&self) -> bool {
        let check = "SELECT 1 FROM pragma_journal_mode, sqlite_schema
                     WHERE journal_mode = 'delete' AND sqlite_schema.rowid = 1 AND name = '_rowcast_meta'";
        self.connection
            .prepare_cached(check)
            .and_then(|mut check| check.exists([]))
            .unwrap_or(false)
    }
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(256);
    functions::register(&connection)?;
    Ok(connection)
}

/// The file is opened for writing where that is allowed, so that SQLite can undo a killed load
/// and tidy its log away. No statement can write.
fn connect_for_reading(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = connect(path, OpenFlags::empty())?;
    let probe = connection.execute_batch("SELECT 1 FROM sqlite_schema LIMIT 0");
    let cannot_make_log = matches!(
        probe.err().and_then(|error| error.sqlite_error_code()),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)
    );
    let has = |suffix: &str| Path::new(&format!("{}{suffix}", path.display())).exists();
    // In a read-only folder, a file without a log or journal has no writer.
    if cannot_make_log && !has("-wal") && !has("-journal") {
        let name = percent_encoding::percent_encode(
            path.as_os_str().as_encoded_bytes(),
            percent_encoding::NON_ALPHANUMERIC,
        );
        connection =
            connect(Path::new(&format!("file:{name}?immutable=1")), OpenFlags::SQLITE_OPEN_URI)?;
    }
    // A misspelt "column" must be an error, not a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection
        .execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -65536; PRAGMA threads = 2")?;
    Ok(connection)
}
