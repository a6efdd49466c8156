//! The result of a query, in a form that is the same for both databases.

use std::collections::BTreeMap;
use std::io;

use itertools::Itertools;
use serde::Serialize;
use serde_json::value::RawValue;

/// One value of a result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// NULL.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of a type that fits 64 signed bits.
    Integer(i64),
    /// A float.
    Float(f64),
    /// A `numeric`, such as an amount or a uint64, with all its digits, in plain notation without needless zeros.
    Number(String),
    /// Text. Times are RFC 3339 in UTC, with six decimals.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// A compact JSON document, with the keys of its objects sorted.
    Json(String),
}

impl Cell {
    /// As plain text. Null is empty, and bytes are hex.
    pub fn into_text(self) -> String {
        match self {
            Cell::Null => String::new(),
            Cell::Bool(flag) => flag.to_string(),
            Cell::Integer(number) => number.to_string(),
            Cell::Float(number) => format!("{number:?}"),
            Cell::Number(text) | Cell::Text(text) | Cell::Json(text) => text,
            Cell::Bytes(bytes) => hex::encode(bytes),
        }
    }

    /// Without the zeros that only a `numeric`'s scale accounts for.
    pub(crate) fn number(text: &str) -> Cell {
        let digits = if text.contains('.') { text.trim_end_matches('0') } else { text };
        Cell::Number(digits.trim_end_matches('.').to_owned())
    }

    /// PostgreSQL reorders keys and adds spaces, so both databases' JSON is brought to one form.
    pub(crate) fn json(text: &str) -> Cell {
        let sorted = serde_json::from_str(text).and_then(|json| Sorted::read(json, MAX_JSON_DEPTH));
        match sorted.and_then(|sorted| serde_json::to_string(&sorted)) {
            Ok(json) => Cell::Json(json),
            Err(_) => Cell::Text(text.to_owned()),
        }
    }
}

/// Bounds the stack. What is nested deeper is left as it is.
const MAX_JSON_DEPTH: usize = 256;

/// JSON with sorted keys and one spelling of each string. Numbers keep all their digits.
#[derive(Serialize)]
#[serde(untagged)]
enum Sorted<'a> {
    Object(BTreeMap<String, Sorted<'a>>),
    Array(Vec<Sorted<'a>>),
    Text(String),
    Verbatim(&'a RawValue),
}

impl<'a> Sorted<'a> {
    fn read(json: &'a RawValue, depth: usize) -> serde_json::Result<Sorted<'a>> {
        let (text, inner) = (json.get(), |json| Sorted::read(json, depth - 1));
        Ok(match text.as_bytes() {
            _ if depth == 0 => Sorted::Verbatim(json),
            [b'{', ..] => {
                let members: BTreeMap<String, _> = serde_json::from_str(text)?;
                let members =
                    members.into_iter().map(|(key, json)| inner(json).map(|it| (key, it)));
                Sorted::Object(members.try_collect()?)
            }
            [b'[', ..] => {
                let items: Vec<_> = serde_json::from_str(text)?;
                Sorted::Array(items.into_iter().map(inner).try_collect()?)
            }
            [b'"', ..] if text.contains('\\') => Sorted::Text(serde_json::from_str(text)?),
            _ => Sorted::Verbatim(json),
        })
    }
}

/// Receives a result as it is read, so that it need not fit in memory.
pub trait Output {
    /// Called once, before any row.
    ///
    /// # Errors
    /// An error ends the query.
    fn columns(&mut self, names: Vec<String>) -> io::Result<()>;

    /// Called once, before [`Output::columns`], with the names under which a [`Cell::Float`] is a stored
    /// value. Any other float was computed, and is an estimate.
    fn stored_floats(&mut self, _names: Vec<String>) {}

    /// Called for each row.
    ///
    /// # Errors
    /// An error ends the query.
    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()>;
}

/// An [`Output`] that keeps the whole result.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The rows.
    pub rows: Vec<Vec<Cell>>,
}

impl Output for Answer {
    fn columns(&mut self, names: Vec<String>) -> io::Result<()> {
        self.columns = names;
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.rows.push(cells);
        Ok(())
    }
}
