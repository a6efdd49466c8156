//! Why an archive could not be unpacked.

use std::io;
use std::path::{Path, PathBuf};

use rowcast_engine::Stopped;

use crate::{Error, Remedy};

#[derive(Debug)]
pub(super) enum Fault {
    /// The archive is cut short or damaged, or cannot be read.
    Read(io::Error),
    /// The scratch folder cannot be written to.
    Write(io::Error),
    /// The entry of this name is a link.
    Link(String),
    /// The entry of this name leads outside.
    Outside(String),
    /// Each of these folders has a state.
    Ambiguous([PathBuf; 2]),
    OnlyBlocks,
    NoState,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::Read(error)
    }
}

impl Fault {
    /// `by_hand` is how to unpack the archive called `name` with other tools.
    pub(super) fn explain(self, name: &str, by_hand: Option<Remedy>) -> Error {
        let or_by_hand = |error: Error| by_hand.into_iter().fold(error, Error::with);
        match self {
            Fault::Read(error) => unreadable(name, &error),
            Fault::Write(error) => unwritable(name, &error),
            Fault::Link(entry) => or_by_hand(failure!(
                Unsupported,
                "{name} is refused, as its entry `{}` is a link",
                entry.escape_debug()
            )),
            Fault::Outside(entry) => or_by_hand(failure!(
                Unsupported,
                "{name} is refused, as its entry `{}` leads outside the archive",
                entry.escape_debug()
            )),
            Fault::Ambiguous(folders) => {
                let [a, b] =
                    folders.map(|folder| Path::new(".").join(folder).display().to_string());
                or_by_hand(failure!(
                    Unsupported,
                    "{name} is ambiguous, as it has a state in both {a} and {b}"
                ))
            }
            Fault::OnlyBlocks => failure!(Settings, "{name} has a node's blocks, and no state")
                .with(Remedy::ReadBlocks),
            Fault::NoState => or_by_hand(failure!(
                Unrecognised,
                "{name} holds neither an application.db nor a state-sync snapshot nor a genesis export"
            )),
        }
    }
}

fn unreadable(name: &str, error: &io::Error) -> Error {
    if error.get_ref().is_some_and(|cause| cause.is::<Stopped>()) {
        Stopped.into()
    } else if error.raw_os_error().is_some() {
        Error::io(name.as_ref(), error)
    } else if error.kind() == io::ErrorKind::UnexpectedEof {
        failure!(Damaged, "{name} is cut short, as by a download that did not finish")
            .with(Remedy::DownloadAgain)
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
