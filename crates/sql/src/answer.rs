//! The result of a query, in a form that is the same for both databases.

use std::collections::BTreeMap;
use std::io;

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
        Cell::Number(match text.contains('.') {
            true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => text.to_owned(),
        })
    }

    /// PostgreSQL reorders keys and adds spaces, so both databases' JSON is brought to one form.
    pub(crate) fn json(text: &str) -> Cell {
        let mut out = String::with_capacity(text.len());
        match serde_json::from_str(text).and_then(|document| write_sorted(document, 0, &mut out)) {
            Ok(()) => Cell::Json(out),
            Err(_) => Cell::Text(text.to_owned()),
        }
    }
}

fn write_sorted(
    document: &RawValue,
    depth: usize,
    out: &mut String,
) -> Result<(), serde_json::Error> {
    let text = document.get();
    match text.as_bytes().first().filter(|_| depth < 256) {
        Some(b'{') => {
            out.push('{');
            for (position, (key, value)) in
                serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?.iter().enumerate()
            {
                out.extend([
                    if position > 0 { "," } else { "" },
                    &serde_json::to_string(key)?,
                    ":",
                ]);
                write_sorted(value, depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (position, item) in serde_json::from_str::<Vec<&RawValue>>(text)?.iter().enumerate()
            {
                out.push_str(if position > 0 { "," } else { "" });
                write_sorted(item, depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') if text.contains('\\') => {
            out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(text)?)?)
        }
        _ => out.push_str(text),
    }
    Ok(())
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
