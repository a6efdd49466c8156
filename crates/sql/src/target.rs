//! Names a database, and connects to it. Only this module knows which drivers were compiled.

use std::fmt;
use std::path::PathBuf;

use crate::backend::{Access, Backend};
use crate::{Error, Result};

/// A database to write or read. It displays without its password.
#[derive(Clone, Debug)]
pub struct Target(Location);

#[derive(Clone, Debug)]
enum Location {
    /// A scratch database has no path.
    Sqlite(Option<PathBuf>),
    #[cfg(feature = "postgres")]
    Postgres(crate::postgres::Conninfo),
}

impl Target {
    /// A SQLite file.
    pub fn file(path: impl Into<PathBuf>) -> Target {
        Target(Location::Sqlite(Some(path.into())))
    }

    /// A new SQLite database in the temporary folder, for each connection. No other can open it,
    /// and it is gone when the connection or the process ends. Secondary indexes are not built.
    /// [`Writer::into_reader`](crate::Writer::into_reader) reads it.
    pub fn scratch() -> Target {
        Target(Location::Sqlite(None))
    }

    /// A `postgres://` URL, or else the path of a SQLite file. What a URL leaves out comes from the
    /// service file, the `PG*` variables and the password file, as with libpq.
    ///
    /// # Errors
    /// If it is a URL of another kind, or has a mistake.
    pub fn parse(text: &str) -> Result<Target> {
        let url = text.split_once("://").map(|(scheme, rest)| (scheme.trim().to_lowercase(), rest));
        match url.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest)) {
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => {
                let conninfo =
                    crate::postgres::Conninfo::parse(rest, &|name| std::env::var(name).ok());
                Ok(Target(Location::Postgres(conninfo?)))
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => Err(Error::settings(
                "this program cannot use PostgreSQL: rowcast-sql was built without its feature `postgres`",
            )),
            None if text.is_empty() => Err(Error::settings("the database's name is empty")),
            // As a file name, this would put a password on the screen and the disk.
            None if resembles_connection(text) => Err(Error::settings(
                "give PostgreSQL's options as a URL: postgres://user@host/database?sslmode=require",
            )),
            None => Ok(Target::file(text)),
            Some(_) => Err(Error::settings("the database must be a file or a postgres:// URL")),
        }
    }

    /// The file, if it is SQLite.
    pub fn path(&self) -> Option<&std::path::Path> {
        if let Location::Sqlite(Some(path)) = &self.0 { Some(path) } else { None }
    }

    /// Uses this PostgreSQL schema, which a writer creates if it must. The default is the first
    /// schema of the connection's search path.
    ///
    /// # Errors
    /// If the target is a SQLite file, or the name is empty or too long.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub fn with_schema(self, schema: &str) -> Result<Target> {
        match self.0 {
            #[cfg(feature = "postgres")]
            Location::Postgres(conninfo) => {
                Ok(Target(Location::Postgres(conninfo.with_schema(schema)?)))
            }
            Location::Sqlite(_) => {
                Err(Error::settings("a schema can be chosen only in PostgreSQL"))
            }
        }
    }

    pub(crate) fn connect(&self, access: Access) -> Result<Box<dyn Backend>> {
        match &self.0 {
            #[cfg(feature = "sqlite")]
            Location::Sqlite(path) => {
                Ok(Box::new(crate::sqlite::open(path.as_deref(), self.to_string(), access)?))
            }
            #[cfg(not(feature = "sqlite"))]
            Location::Sqlite(_) => Err(Error::settings(format!(
                "cannot use {self}: rowcast-sql was built without its feature `sqlite`"
            ))),
            #[cfg(feature = "postgres")]
            Location::Postgres(conninfo) => {
                Ok(Box::new(crate::postgres::connect(conninfo, access)?))
            }
        }
    }
}

/// A mistyped URL, or libpq's other syntax.
fn resembles_connection(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let is_credentials = |before: &str| before.contains(':') && !before.contains('\\');
    let signs = ["postgres:", "postgresql:", "host=", "dbname=", "password="];
    text.split_once('@').is_some_and(|(before, _)| is_credentials(before))
        || signs.iter().any(|sign| text.contains(sign))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Sqlite(Some(path)) => path.display().fmt(f),
            Location::Sqlite(None) => f.write_str("the scratch database in TMPDIR"),
            #[cfg(feature = "postgres")]
            Location::Postgres(conninfo) => conninfo.fmt(f),
        }
    }
}
