use std::io;
use std::path::{Path, PathBuf};

/// The result of reading a database.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a database could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file that the database needs is not there. Beside a running writer this means that it
    /// has compacted: [refresh](crate::KvReader::refresh), and try again.
    #[error("{} is missing", path.display())]
    Missing {
        /// The file.
        path: PathBuf,
    },
    /// A file could not be read.
    #[error("cannot read {}: {error}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
    /// The database has a format that cannot be read.
    #[error("{} is a {backend} database", path.display())]
    Unsupported {
        /// Its directory.
        path: PathBuf,
        /// The format's name.
        backend: &'static str,
    },
    /// The database has a format that can be read, and uses a part of it that cannot.
    #[error("{} uses {feature}, which cannot be read", path.display())]
    UnsupportedFeature {
        /// The file that shows it.
        path: PathBuf,
        /// The feature's name.
        feature: String,
    },
    /// A file's content is not what its format allows.
    #[error("{} is damaged: {problem}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        problem: String,
    },
}

impl Error {
    pub(crate) fn io(path: &Path, error: io::Error) -> Error {
        let path = path.to_owned();
        match error.kind() {
            io::ErrorKind::NotFound => Error::Missing { path },
            _ => Error::Io { path, error },
        }
    }

    pub(crate) fn unsupported(path: &Path, feature: impl Into<String>) -> Error {
        Error::UnsupportedFeature { path: path.to_owned(), feature: feature.into() }
    }

    pub(crate) fn damaged(path: &Path, problem: impl Into<String>) -> Error {
        Error::Damaged { path: path.to_owned(), problem: problem.into() }
    }
}
