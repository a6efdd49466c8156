use std::io;
use std::path::PathBuf;

use rowcast_engine::{Gap, RedecodeError, RetryPolicy, Retryable, Stopped};

pub(crate) type Result<T, E = ChangeLogError> = std::result::Result<T, E>;

/// Why a change log could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ChangeLogError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Line { path: PathBuf, line: u64, problem: String },
    #[error("{}, line {line}: the log begins at height {}, so it lacks {gap}. Index the earlier file first, or set `first_height` in the header if the store began here", path.display(), gap.last + 1)]
    MissingStart { path: PathBuf, line: u64, gap: Gap },
    #[error("{}, line {line}: the log lacks {gap}. Index the file that has them first", path.display())]
    MissingBlocks { path: PathBuf, line: u64, gap: Gap },
    #[error("the database's change log was indexed by a newer rowcast; upgrade this one")]
    Newer,
    #[error("{0}. Give it as before, or index the whole log into another database")]
    Changed(String),
    #[error(transparent)]
    Redecode(#[from] RedecodeError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

impl Retryable for ChangeLogError {
    fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy::Never
    }
}
