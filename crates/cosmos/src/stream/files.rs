//! The names of a stream's files, and what reading them can give.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;

use crate::block::{BlockInfo, Write};
use crate::{Error, Result};

pub(super) const SPOOL_ENDING: &str = ".spool";

/// The names of one stream's files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Files {
    pub(super) is_spool: bool,
    folder: PathBuf,
    pub(super) prefix: String,
}

impl Files {
    pub(super) fn of(folder: &Path, name: &str) -> Option<(Files, u64)> {
        let (prefix, rest) = name.rsplit_once("block-")?;
        let (digits, ending) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        if !["-meta", "-data", "-begin", SPOOL_ENDING].contains(&ending) {
            return None;
        }
        let height =
            digits.parse::<i64>().ok().filter(|_| !digits.starts_with('0'))?.cast_unsigned();
        // A hidden file is a copy's temporary one, or an archiver's.
        let is_ours = (prefix.is_empty() || prefix.ends_with('-')) && !prefix.starts_with('.');
        let (folder, prefix) = (folder.to_owned(), prefix.to_owned());
        is_ours.then_some((Files { is_spool: ending == SPOOL_ENDING, folder, prefix }, height))
    }

    pub(super) fn path(&self, height: u64, ending: &str) -> PathBuf {
        self.folder.join(format!("{}block-{height}{ending}", self.prefix))
    }
}

/// `None` if it is not there.
pub(super) fn read_file(path: &Path) -> Result<Option<Bytes>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io(path, &error)),
        Ok(bytes) => Ok(Some(bytes.into())),
    }
}

pub(super) enum Found {
    Complete(Box<Streamed>),
    Absent,
    Unfinished,
    /// Its files are finished, and lack its writes.
    Lost,
}

pub(super) struct Streamed {
    pub(super) info: BlockInfo,
    pub(super) writes: Vec<Write>,
}
