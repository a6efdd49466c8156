use std::fmt;
use std::path::PathBuf;

use crate::Error;
use crate::postgres::Conninfo;

/// A database to write or read. It displays without its password.
#[derive(Clone, Debug)]
pub struct Target(pub(crate) Location);

#[derive(Clone, Debug)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    Scratch,
    Postgres(Conninfo),
}

impl Target {
    /// A SQLite file.
    pub fn file(path: impl Into<PathBuf>) -> Target {
        Target(Location::Sqlite(path.into()))
    }

    /// A new SQLite database in the temporary folder, for each connection. No other can open it,
    /// and it is gone when the connection or the process ends. Secondary indexes are not built.
    /// [`Writer::into_reader`](crate::Writer::into_reader) reads it.
    pub fn scratch() -> Target {
        Target(Location::Scratch)
    }

    /// A `postgres://` URL, or else the path of a SQLite file. What a URL leaves out comes from the
    /// service file, the `PG*` variables and the password file, as with libpq.
    ///
    /// # Errors
    /// If it is a URL of another kind, or has a mistake.
    pub fn parse(text: &str) -> Result<Target, Error> {
        let url =
            text.split_once("://").map(|(scheme, rest)| (scheme.trim().to_ascii_lowercase(), rest));
        match url {
            Some((scheme, rest)) if scheme == "postgres" || scheme == "postgresql" => {
                Ok(Target(Location::Postgres(Conninfo::parse(rest, &|name| {
                    std::env::var(name).ok()
                })?)))
            }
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
        if let Location::Sqlite(path) = &self.0 { Some(path) } else { None }
    }

    /// Uses this PostgreSQL schema, which a writer creates if it must. The default is the first
    /// schema of the connection's search path.
    ///
    /// # Errors
    /// If the target is a SQLite file, or the name is empty or too long.
    pub fn with_schema(mut self, schema: &str) -> Result<Target, Error> {
        match &mut self.0 {
            Location::Postgres(conninfo) => conninfo.set_schema(schema)?,
            Location::Sqlite(_) | Location::Scratch => {
                return Err(Error::settings("a schema can be chosen only in PostgreSQL"));
            }
        }
        Ok(self)
    }
}

/// A mistyped URL, or libpq's other syntax.
fn resembles_connection(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let has_credentials = text
        .split_once('@')
        .is_some_and(|(before, _)| before.contains(':') && !before.contains('\\'));
    has_credentials
        || ["postgres:", "postgresql:", "host=", "dbname=", "password="]
            .iter()
            .any(|word| text.contains(word))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Sqlite(path) => path.display().fmt(f),
            Location::Scratch => f.write_str("the scratch database in TMPDIR"),
            Location::Postgres(conninfo) => conninfo.fmt(f),
        }
    }
}
