//! A chain's genesis file.

mod home;

use std::path::Path;

pub(crate) use home::Genesis;

use crate::input::StateSource;
use crate::{Result, wrong_file};

/// Whether `path` is a genesis file, plain or gzipped.
pub(crate) fn recognises(path: &Path) -> bool {
    wrong_file::head(path).is_ok_and(|head| memchr::memmem::find(&head, b"\"app_state\"").is_some())
}

/// The state in a file that [`recognises`] accepts.
pub(crate) fn open(path: &Path) -> Result<Box<dyn StateSource>> {
    Err(failure!(Unsupported, "{} is a genesis file, which is not read", path.display()))
}
