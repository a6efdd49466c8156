//! Opening a file, and its journal: rollback for the first load, write-ahead from then on.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::connection::{Privacy, Sqlite, UnusedFile, WRITING_CACHE, explain};
use super::{functions, private};
use crate::backend::Access;
use crate::{Error, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens the file at `path`, or else a scratch database. Messages call it `place`.
pub(crate) fn open(path: Option<&Path>, place: String, access: Access) -> Result<Sqlite> {
    let path = path.map(|path| resolve(path, &place, access)).transpose()?;
    let unused_file = UnusedFile(path.clone().filter(|path| !path.exists()));
    let decrypts = access == Access::WritePrivate;
    let (connection, privacy) = match &path {
        None => (connect_scratch(), Privacy::Settled),
        Some(path) if access == Access::Read => (connect_for_reading(path), Privacy::Settled),
        Some(path) => {
            if decrypts {
                private::create(path).map_err(|error| unusable(&place, error))?;
            }
            (connect(path, OpenFlags::SQLITE_OPEN_CREATE), Privacy::Unchecked { decrypts })
        }
    };
    let connection = connection.map_err(|error| explain(&place, &error))?;
    Ok(Sqlite { connection, unused_file, locks: Default::default(), path, place, privacy })
}

/// The absolute path, so that SQLite takes neither `:memory:` nor `file:` for anything but a name.
fn resolve(given: &Path, place: &str, access: Access) -> Result<PathBuf> {
    let path = fs::canonicalize(given).or_else(|_| std::path::absolute(given));
    let path = path.map_err(|error| unusable(place, error))?;
    if access == Access::Read && !path.exists() {
        Err(Error::not_indexed(place))
    } else if path.is_dir() {
        Err(unusable(place, "it is a folder"))
    } else if !path.parent().is_some_and(Path::is_dir) {
        Err(unusable(place, "its folder does not exist"))
    } else {
        Ok(path)
    }
}

fn unusable(place: &str, problem: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("cannot use {place}: {problem}"))
}

impl Sqlite {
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
        let check = self.connection.prepare_cached(check);
        check.and_then(|mut check| check.exists([])).unwrap_or(false)
    }
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(256);
    functions::register(&connection)?;
    Ok(connection)
}

fn connect_scratch() -> rusqlite::Result<Connection> {
    // Without a name, SQLite makes a file and unlinks it at once.
    let connection = connect(Path::new(""), OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.execute_batch(WRITING_CACHE)?;
    connection.execute_batch("PRAGMA temp.cache_size = -16384; PRAGMA analysis_limit = 1000")?;
    Ok(connection)
}

/// The file is opened for writing where that is allowed, so that SQLite can undo a killed load
/// and tidy its log away. No statement can write.
fn connect_for_reading(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = connect(path, OpenFlags::empty())?;
    let probe = connection.execute_batch("SELECT 1 FROM sqlite_schema LIMIT 0");
    let code = probe.err().and_then(|error| error.sqlite_error_code());
    let cannot_make_log = matches!(code, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
    let has = |suffix: &str| Path::new(&format!("{}{suffix}", path.display())).exists();
    // In a read-only folder, a file without a log or journal has no writer.
    if cannot_make_log && !has("-wal") && !has("-journal") {
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        connection =
            connect(Path::new(&format!("file:{name}?immutable=1")), OpenFlags::SQLITE_OPEN_URI)?;
    }
    // A misspelt "column" must be an error, not a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection
        .execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -65536; PRAGMA threads = 2")?;
    Ok(connection)
}
