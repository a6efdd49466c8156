//! The manifest, and the record that each part leaves. The types here are their stored form.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Blocks, Error, ErrorKind, Remedy, Result, Segment, Store, names};

/// A kind of file that is stored as JSON, with its version in the member `format`.
pub(crate) trait Versioned: Serialize + DeserializeOwned {
    /// The version that is written. Each from 1 on is read.
    const FORMAT: u32;
}

impl Versioned for Manifest {
    const FORMAT: u32 = 1;
}

impl Versioned for Record {
    /// In format 1 the files lay in the tables' folders, and there were no magnitudes.
    const FORMAT: u32 = 2;
}

/// What a finished export holds. Only the files that it lists belong to the export.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    pub(crate) format: u32,
    /// What was exported.
    #[serde(flatten)]
    pub origin: Origin,
    /// How many parts wrote it.
    pub parts: u32,
    /// What could not be read, and was left out as the user allowed.
    pub skipped: Vec<String>,
    /// What else the parts had to say of their source.
    pub warnings: BTreeSet<String>,
    /// The tables that could not be read, each with the reason. They have no files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unread: BTreeMap<String, String>,
    /// The tables that have rows but lack entries, each with the reason. Their sums are too small.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub incomplete: BTreeMap<String, String>,
    /// Which blocks have their transactions, and which of those have a ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Blocks>,
    /// By name.
    pub tables: BTreeMap<String, Table>,
}

/// What the tables of an export are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// The rows at one height.
    #[default]
    State,
    /// The changes over a range of heights.
    Changes,
    /// Temporal's tables.
    Workflows,
    /// A chain's blocks, without its state.
    Blocks,
}

/// What was exported. All parts of an export have the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// What its tables are.
    pub content: Content,
    /// Where changes begin, with every row of that height; or the first of the blocks.
    pub first_height: Option<u64>,
    /// The height of the state, or the last of the changes or blocks.
    pub height: Option<u64>,
    /// A chain's hash at that height, in hex.
    pub app_hash: Option<String>,
    /// Whether every row of the state was hashed up to a hash that the node recorded or the user gave.
    pub verified: bool,
    /// What identifies a source that has no app hash.
    pub source_digest: Option<String>,
    /// What identifies all that decided how it was decoded.
    pub settings_digest: Option<String>,
    /// How many entries, heights or files the parts share out.
    pub units: u64,
    /// The first and the last of the blocks that the parts share out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_heights: Option<[u64; 2]>,
}

impl Origin {
    /// An origin of which nothing else is known yet.
    pub fn new(content: Content, units: u64) -> Origin {
        Origin { content, units, ..Origin::default() }
    }

    /// The error's message says how `other` differs, in words that can follow "as".
    pub(crate) fn check_same(&self, other: &Origin) -> Result<()> {
        let heights = |origin: &Origin| match (origin.first_height, origin.height) {
            (Some(first), Some(last)) => format!("heights {first} to {last}"),
            (_, Some(height)) => format!("height {height}"),
            (_, None) => "no height".into(),
        };
        let blocks = |origin: &Origin| match origin.block_heights {
            Some([first, last]) => format!("the transactions of blocks {first} to {last}"),
            None => "no transactions".into(),
        };
        if self == other {
            return Ok(());
        }
        let how = if self.content != other.content {
            &format!("one holds {:?}, and the other {:?}", self.content, other.content)
        } else if heights(self) != heights(other) {
            let how = format!("one has {}, and the other {}", heights(self), heights(other));
            return Err(Error::conflict(how).with(Remedy::FixHeights));
        } else if self.block_heights != other.block_heights {
            let how = format!("one has {}, and the other {}", blocks(self), blocks(other));
            let mut error = Error::conflict(how);
            if self.block_heights.and(other.block_heights).is_some() {
                error = error.with(Remedy::FixHeights);
            }
            return Err(error);
        } else if self.app_hash != other.app_hash {
            "their app hashes differ"
        } else if self.source_digest != other.source_digest {
            "their sources differ"
        } else if self.verified != other.verified {
            "only one was verified"
        } else {
            "their settings, keys or versions of rowcast differ"
        };
        Err(Error::conflict(how.to_lowercase()))
    }
}

/// A table of an export.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Table {
    /// The columns that tell its rows apart. Each file is sorted by them.
    pub key: Vec<String>,
    /// For changes, the first height that they answer for. Before it, the table was not decoded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_height: Option<u64>,
    /// The columns of its files, in order.
    pub columns: Vec<Field>,
    /// At least one, even if it has no rows.
    pub files: Vec<DataFile>,
}

impl Table {
    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.files.iter().fold(0, |rows, file| rows.saturating_add(file.rows))
    }

    /// How many values of `column` are null there, and stand as text in its overflow column. That
    /// happens only in a part, and in an export that rowcast 0.1.0 finished.
    pub fn overflows(&self, column: &str) -> u64 {
        let counts = self.files.iter().filter_map(|file| file.overflows.get(column));
        counts.fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub(crate) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == column)
    }

    /// The position of the overflow column of `column`, if it has one.
    pub(crate) fn overflow_position(&self, column: &Field) -> Option<usize> {
        self.position(column.overflow.as_ref()?)
    }
}

/// A column of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub ty: FieldType,
    /// The column that has each number as text, if this one could not stay a decimal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overflow: Option<String>,
}

/// What a column of an export holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FieldType {
    /// True or false.
    Boolean,
    /// A signed 32-bit integer.
    Int,
    /// A signed 64-bit integer.
    Bigint,
    /// An unsigned 64-bit integer, which not every engine has.
    #[serde(rename = "decimal(20,0)")]
    Unsigned,
    /// A whole amount.
    #[serde(rename = "decimal(38,0)")]
    Whole,
    /// An amount that may have a fraction.
    #[serde(rename = "decimal(38,18)")]
    Fractional,
    /// A binary floating-point number.
    Double,
    /// Text.
    String,
    /// JSON, as text.
    Json,
    /// Bytes.
    Binary,
    /// An instant, to the microsecond.
    Timestamp,
}

/// A Parquet file of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataFile {
    /// Relative to the manifest's folder.
    pub path: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
    /// By column, how many numbers are in its overflow column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overflows: BTreeMap<String, u64>,
}

/// By column, the sum of its numbers' magnitudes, in units of their last digit. It saturates.
pub(crate) type Magnitudes = BTreeMap<String, u128>;

/// A finished part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) format: u32,
    pub(crate) origin: Origin,
    pub(crate) input_digest: Option<String>,
    /// The units that it read.
    pub(crate) span: Range<u64>,
    pub(crate) skipped: Vec<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) tables: BTreeMap<String, Table>,
    /// By table, the file of the hashes of its keys.
    pub(crate) keys: BTreeMap<String, String>,
    /// By table.
    #[serde(default)]
    pub(crate) magnitudes: BTreeMap<String, Magnitudes>,
    /// By table, the reason.
    #[serde(default)]
    pub(crate) unread: BTreeMap<String, String>,
    /// The same, for the tables that lack some of its entries.
    #[serde(default)]
    pub(crate) incomplete: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) blocks: Option<Blocks>,
    /// What it read of the origin's `block_heights`.
    #[serde(default)]
    pub(crate) segments: Vec<Segment>,
}

impl Record {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        paths(&self.tables).chain(self.keys.values())
    }
}

pub(crate) fn paths(tables: &BTreeMap<String, Table>) -> impl Iterator<Item = &String> {
    tables.values().flat_map(|table| &table.files).map(|file| &file.path)
}

impl Manifest {
    /// The manifest in `store`, if its export is finished.
    ///
    /// # Errors
    /// If the store fails, or something else or a newer rowcast wrote the file.
    pub fn read(store: &Store) -> Result<Option<Manifest>> {
        read(store, names::MANIFEST)
    }
}

pub(crate) fn read<T: Versioned>(store: &Store, path: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Some(bytes) = store.read(path)? else { return Ok(None) };
    let damaged =
        |error| Error::damaged(format!("{store}/{path} is not as rowcast writes it: {error}"));
    let Header { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if !(1..=T::FORMAT).contains(&format) {
        return Err(Error::conflict(format!(
            "{store}/{path} is in format {format}, and this rowcast knows format {}; upgrade it",
            T::FORMAT
        )));
    }
    serde_json::from_slice(&bytes).map_err(damaged)
}

/// Writes `own`, unless another process was first. Returns what is there then.
pub(crate) fn publish<T: Versioned>(store: &Store, path: &str, own: T) -> Result<T> {
    let bytes = serde_json::to_vec_pretty(&own).map_err(|it| Error::damaged(it.to_string()))?;
    if store.write_new(path, bytes)? {
        return Ok(own);
    }
    let busy = format!("another process is writing {store}/{path}; try again");
    read(store, path)?.ok_or(Error::new(ErrorKind::Storage, busy))
}
