//! Where a table's rows come from, and how far they can be trusted.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a table's rows come from. A sink uses it to tell an empty table from one that was not read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The store that has its entries.
    pub store: Option<String>,
    /// Whether a source may well lack that store, so that its absence suggests no mistake.
    pub is_store_optional: bool,
    /// Why the table was not read, if it turns out to have no row.
    pub if_empty: Option<String>,
    /// Set if its module is newer than its layout, so that raw entries may be its own.
    pub newer: Option<NewerVersion>,
    /// The other tables whose entries give its rows.
    pub derived_from: Vec<String>,
    /// If a layout for the whole store makes it, a hash that changes whenever its entries may become
    /// other rows.
    pub fingerprint: Option<String>,
    /// Set if its layout is a guess.
    pub guess: Option<Guess>,
}

impl Origin {
    /// Whether a layout that was given for its store makes it, and not one that any source gets.
    pub fn is_of_given_layout(&self) -> bool {
        self.fingerprint.is_some() && !self.is_store_optional
    }
}

/// A module's version that is newer than any that its layout describes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewerVersion {
    /// The module's name.
    pub module: String,
    /// The version that it has.
    pub version: u64,
    /// The newest that the layout describes, by which it is read.
    pub read_as: u64,
}

impl fmt::Display for NewerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NewerVersion { module, version, read_as } = self;
        write!(
            f,
            "module `{module}` has version {version}, and is read by the layout of version {read_as}"
        )
    }
}

/// Marks a table whose entries also stay in the raw table, so that it can be made again from there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guess {
    /// Whether its values have a type. Plain bytes do not count as decoded.
    pub is_typed: bool,
}
