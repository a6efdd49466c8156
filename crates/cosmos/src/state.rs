//! What databases and snapshots have in common: the whole state at one height.

use rowcast_table::Timestamp;

use crate::context::Survey;
use crate::database::Database;
use crate::{AppHash, Error, ErrorKind, Options};

/// Receives a store's name, a key and its value.
pub(crate) type Visit<'a> = dyn FnMut(&str, &[u8], &[u8]) -> Result<(), Error> + 'a;

pub(crate) trait State: Send {
    /// Looks the state over without reading all of it, where that is possible.
    fn outline(&mut self, options: &Options, warnings: &mut Vec<String>) -> Result<Outline, Error>;

    /// Visits the options' part of the entries of the outline's selected stores, and hashes the state on the way.
    fn read(
        &mut self,
        outline: &Outline,
        options: &Options,
        visit: &mut Visit<'_>,
    ) -> Result<Proof, Error>;

    /// The app hash that the node recorded for `height`, if that is at hand.
    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>, Error>;

    /// The database that it is in, if it is no snapshot.
    fn database(&mut self) -> Option<&mut Database> {
        None
    }
}

pub(crate) struct Outline {
    pub(crate) height: u64,
    pub(crate) time: Option<Timestamp>,
    /// All stores that hold state, in order.
    pub(crate) stores: Vec<String>,
    /// Those of them that are to be read.
    pub(crate) selected: Vec<String>,
    /// The entries in those.
    pub(crate) entries: u64,
    pub(crate) survey: Survey,
}

pub(crate) struct Proof {
    pub(crate) app_hash: AppHash,
    /// Whether the hash was compared with one that the node recorded or the user gave.
    pub(crate) verified: bool,
}

/// Whether `only` names `store`, or is empty. The auth module's store goes by another name.
pub(crate) fn is_named(store: &str, only: &[String]) -> bool {
    let names = |name: &String| {
        name.trim().eq_ignore_ascii_case(store)
            || store == "acc" && name.trim().eq_ignore_ascii_case("auth")
    };
    only.is_empty() || only.iter().any(names)
}

/// The stores that `only` names; all of them if it is empty.
pub(crate) fn select(stores: &[String], only: &[String]) -> Result<Vec<String>, Error> {
    let is_unknown =
        |name: &&String| !stores.iter().any(|store| is_named(store, std::slice::from_ref(name)));
    match only.iter().find(is_unknown) {
        Some(name) => Err(Error::settings(format!(
            "--only names `{}`, but the stores are {}",
            name.trim(),
            stores.join(", ")
        ))),
        None => Ok(stores.iter().filter(|store| is_named(store, only)).cloned().collect()),
    }
}

/// The error for a state that is not the one the user's hash commits to.
pub(crate) fn mismatch(
    place: impl std::fmt::Display,
    height: u64,
    found: AppHash,
    given: AppHash,
    hint: &str,
) -> Error {
    Error::new(
        ErrorKind::HashMismatch,
        format!(
            "{place} has app hash {found} at height {height}, but --app-hash is {given}. The hash \
             of this state is in the header of block {}.{hint}",
            height.saturating_add(1)
        ),
    )
}
