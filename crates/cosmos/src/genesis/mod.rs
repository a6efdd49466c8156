//! A chain's genesis file: the JSON of `<node binary> export`, or the one that it was launched with.
//!
//! Each element becomes the entries that a node would hold for it, so the layouts that read a database
//! give its rows. The file is read twice: for an [`overview`], and then a [`module`] at a time.

mod accounts;
mod bank;
mod batch;
mod convert;
mod coverage;
mod first_pass;
mod gov;
mod grants;
mod ibc;
mod members;
mod module;
mod order;
mod overview;
mod recognise;
mod repair;
mod scanner;
mod singles;
mod slashing;
mod source;
mod staking;
mod supply;
mod traces;
mod wasm;

use std::path::Path;

pub(crate) use recognise::begins_like;

use crate::Result;
use crate::input::StateSource;

/// Whether `path` is a genesis file, plain or gzipped.
pub(crate) fn recognises(path: &Path) -> bool {
    path.is_file() && begins_like(&recognise::head(path))
}

/// The state in a file that [`recognises`] accepts.
pub(crate) fn open(path: &Path) -> Result<Box<dyn StateSource>> {
    Ok(Box::new(source::ExportFile::open(path)?))
}
