//! Why an archive could not be unpacked.

use std::io;
use std::path::{Path, PathBuf};

use rowcast_engine::Stopped;

use crate::packing::Packing;
use crate::{Error, Remedy, wrong_file};

#[derive(Debug)]
pub(super) enum UnpackError {
    /// The archive is cut short or damaged, or cannot be read.
    Read(io::Error),
    /// The tar crate cannot parse an entry's headers.
    Header(io::Error),
    /// The scratch folder cannot be written to.
    Write(io::Error),
    /// The entry of this name is a link.
    Link(String),
    /// The entry of this name is a link in the place of the node's data.
    LinkedData(String),
    /// The entry of this name leads outside.
    Outside(String),
    /// Each of these folders has a state.
    Ambiguous([PathBuf; 2]),
    OnlyBlocks,
    /// It has no state, and files that are not a node's.
    UnknownFiles,
    NoState,
}

impl From<io::Error> for UnpackError {
    fn from(error: io::Error) -> UnpackError {
        UnpackError::Read(error)
    }
}

impl UnpackError {
    /// The archive is called `name`, and is this `file` unless it is a pipe.
    pub(super) fn explain(self, name: &str, file: Option<(PathBuf, Packing)>) -> Error {
        let path = file.as_ref().map(|(path, _)| path.as_path());
        let by_hand =
            file.as_ref().map(|(path, packing)| wrong_file::unpack_by_hand(*packing, path));
        let or_by_hand = |error: Error| by_hand.into_iter().fold(error, Error::with);
        match self {
            UnpackError::Read(error) => unreadable(name, &error, path),
            // The crate's message quotes the damaged bytes.
            UnpackError::Header(_) => {
                Error::damaged(name, "a header of its tar is malformed").with(Remedy::DownloadAgain)
            }
            UnpackError::Write(error) => unwritable(name, &error),
            UnpackError::Link(entry) => or_by_hand(link(name, &entry)),
            UnpackError::LinkedData(entry) => link(name, &entry),
            UnpackError::Outside(entry) => or_by_hand(failure!(
                Unsupported,
                "{name} is refused, as its entry `{}` leads outside the archive",
                entry.escape_debug()
            )),
            UnpackError::Ambiguous(folders) => {
                let [a, b] =
                    folders.map(|folder| Path::new(".").join(folder).display().to_string());
                or_by_hand(failure!(
                    Unsupported,
                    "{name} is ambiguous, as it has a state in both {a} and {b}"
                ))
            }
            UnpackError::OnlyBlocks => {
                failure!(Settings, "{name} has a node's blocks, and no state")
                    .with(Remedy::ReadBlocks)
            }
            UnpackError::UnknownFiles => or_by_hand(no_state(name)),
            UnpackError::NoState => no_state(name),
        }
    }
}

fn link(name: &str, entry: &str) -> Error {
    let entry = entry.escape_debug();
    failure!(Unsupported, "{name} is refused, as its entry `{entry}` is a link")
        .with(Remedy::PackLinkTargets)
}

fn no_state(name: &str) -> Error {
    failure!(
        Unrecognised,
        "{name} holds neither an application.db nor a state-sync snapshot nor a genesis export"
    )
}

fn unreadable(name: &str, error: &io::Error, file: Option<&Path>) -> Error {
    let of_lz4 = error.get_ref().and_then(|cause| cause.downcast_ref());
    if error.get_ref().is_some_and(|cause| cause.is::<Stopped>()) {
        Stopped.into()
    } else if error.raw_os_error().is_some() {
        Error::io(name.as_ref(), error)
    } else if error.kind() == io::ErrorKind::UnexpectedEof {
        let error = failure!(Damaged, "{name} is cut short, as by a download that did not finish")
            .with(Remedy::DownloadAgain);
        if file.is_some() { error.with(Remedy::JoinParts) } else { error }
    } else if matches!(of_lz4, Some(lz4_flex::frame::Error::InvalidBlockInfo)) {
        // The format allows one, and lz4_flex does not.
        failure!(Unsupported, "{name} has an empty lz4 block, which cannot be read")
            .with(Remedy::Decompress(Packing::Lz4.command(file.unwrap_or("FILE".as_ref()))))
    } else {
        Error::damaged(name, error).with(Remedy::DownloadAgain)
    }
}

fn unwritable(name: &str, error: &io::Error) -> Error {
    use io::ErrorKind::{
        FileTooLarge, InvalidFilename, IsADirectory, NotADirectory, QuotaExceeded, StorageFull,
    };
    let folder = std::env::temp_dir();
    let failed = format!("cannot unpack {name} into {}", folder.display());
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            failure!(Io, "{failed}, as the disk is full: {error}").with(Remedy::MoveScratch)
        }
        InvalidFilename | IsADirectory | NotADirectory if folder.is_dir() => {
            Error::damaged(name, format!("an entry has a name that no file can have: {error}"))
        }
        _ => failure!(Io, "{failed}: {error}").with(Remedy::MoveScratch),
    }
}
