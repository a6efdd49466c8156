//! Prefixes, ranges and pages of rows.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use prost::Message;

use crate::access_path::AccessPath;
use crate::error::Result;
use crate::key::{Part, after_key, after_prefix, parts_of};
use crate::view::Entries;
use crate::{Error, PrefixOf, View};

/// The first byte of a cursor.
const CURSOR_FORMAT: u8 = 1;

/// Some rows of a table, in the order of its primary key or of an index.
///
/// A bound is the first fields of the key `K`, or all of them, and compares whole fields: the prefix
/// `"ab"` does not match `"abc"`. All bounds hold at once.
///
/// Keys are in the order of their values, with unset times last. But enums, bytes that other fields
/// follow, and negative durations in the beta encoding are in an order of their own. A range that
/// would start or end within such a field is [`Error::Unordered`].
#[must_use]
pub struct Scan<M, K> {
    path: AccessPath,
    prefix: Vec<Part>,
    lower: Option<Limit>,
    upper: Option<Limit>,
    is_reversed: bool,
    types: PhantomData<fn() -> (M, K)>,
}

struct Limit {
    parts: Vec<Part>,
    is_included: bool,
}

/// Some rows of a [`Scan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page<M> {
    /// The rows.
    pub rows: Vec<M>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<Cursor>,
}

/// The place after a page's last row, which stays valid whatever is written meanwhile.
///
/// `Display` and `FromStr` turn it into text and back. The text reveals that row's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    is_reversed: bool,
    key: Vec<u8>,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{CURSOR_FORMAT:02x}{:02x}{}", u8::from(self.is_reversed), hex::encode(&self.key))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Cursor> {
        match hex::decode(text).as_deref() {
            Ok([CURSOR_FORMAT, direction @ (0 | 1), key @ ..]) => {
                Ok(Cursor { is_reversed: *direction == 1, key: key.to_vec() })
            }
            _ => Err(Error::InvalidCursor),
        }
    }
}

impl<M: Message + Default, K> Scan<M, K> {
    pub(crate) fn new(path: AccessPath) -> Self {
        let (prefix, types) = (Vec::new(), PhantomData);
        Scan { path, prefix, lower: None, upper: None, is_reversed: false, types }
    }

    /// Only the rows whose keys start with these values.
    pub fn prefix(self, prefix: impl PrefixOf<K>) -> Self {
        Scan { prefix: parts_of(prefix), ..self }
    }

    /// Only the rows with these values or greater ones.
    pub fn from(self, start: impl PrefixOf<K>) -> Self {
        Scan { lower: Some(Limit { parts: parts_of(start), is_included: true }), ..self }
    }

    /// Only the rows with greater values, in place of [`from`](Scan::from).
    pub fn above(self, start: impl PrefixOf<K>) -> Self {
        Scan { lower: Some(Limit { parts: parts_of(start), is_included: false }), ..self }
    }

    /// Only the rows with these values or lesser ones.
    pub fn through(self, end: impl PrefixOf<K>) -> Self {
        Scan { upper: Some(Limit { parts: parts_of(end), is_included: true }), ..self }
    }

    /// Only the rows with lesser values, in place of [`through`](Scan::through).
    pub fn below(self, end: impl PrefixOf<K>) -> Self {
        Scan { upper: Some(Limit { parts: parts_of(end), is_included: false }), ..self }
    }

    /// The greatest key first.
    pub fn reverse(self) -> Self {
        Scan { is_reversed: true, ..self }
    }

    /// The rows, read as they are asked for.
    ///
    /// # Errors
    /// If a bound is [unordered](Error::Unordered) or not a key, or the store cannot be read.
    pub fn rows<'v, 'a>(
        &self,
        view: &'v View<'a>,
    ) -> Result<impl Iterator<Item = Result<M>> + use<'v, 'a, M, K>> {
        let path = self.path.clone();
        Ok(self.entries(view, None)?.map(move |entry| path.row(view, &entry?)))
    }

    /// The first `rows` rows, at least one, that come after `cursor`.
    ///
    /// # Errors
    /// As for [`rows`](Scan::rows), or if the cursor is from another table, index or direction.
    pub fn page(&self, view: &View<'_>, rows: usize, cursor: Option<&Cursor>) -> Result<Page<M>> {
        let mut entries = self.entries(view, cursor)?;
        let mut page = Page { rows: Vec::new(), next: None };
        for entry in entries.by_ref().take(rows.max(1)) {
            let entry = entry?;
            page.rows.push(self.path.row(view, &entry)?);
            page.next = Some(Cursor { is_reversed: self.is_reversed, key: entry.0 });
        }
        if entries.next().transpose()?.is_none() {
            page.next = None;
        }
        Ok(page)
    }

    fn entries<'v>(&self, view: &'v View<'_>, cursor: Option<&Cursor>) -> Result<Entries<'v>> {
        view.check_handle(&self.path.table)?;
        let (mut start, mut end) = self.span(&self.prefix)?;
        if let Some(lower) = &self.lower {
            self.check_order(lower, self.upper.as_ref())?;
            let (first, past) = self.span(&lower.parts)?;
            start = start.max(if lower.is_included { first } else { past });
        }
        if let Some(upper) = &self.upper {
            self.check_order(upper, self.lower.as_ref())?;
            let (first, past) = self.span(&upper.parts)?;
            end = end.min(if upper.is_included { past } else { first });
        }
        if let Some(Cursor { is_reversed, key }) = cursor {
            if *is_reversed != self.is_reversed || !key.starts_with(&self.path.format().prefix) {
                return Err(Error::ForeignCursor { table: self.path.table.name() });
            } else if self.is_reversed {
                end = end.min(key.clone());
            } else {
                start = start.max(after_key(key));
            }
        }
        view.range(&start, Some(&end), self.is_reversed)
    }

    /// The first key that starts with `parts`, and the first after all those.
    fn span(&self, parts: &[Part]) -> Result<(Vec<u8>, Vec<u8>)> {
        let index = self.path.format();
        let first = self.path.table.key(index, parts)?;
        // A last field has no terminator, so longer values start with its bytes.
        let is_whole_key = parts.len() == index.key.len();
        let past = if is_whole_key { None } else { after_prefix(&first) };
        // There always is a key past a prefix, whose ids end in a byte below 0x80.
        let past = past.unwrap_or_else(|| after_key(&first));
        Ok((first, past))
    }

    /// The order of a field does not matter where the prefix or the other limit has the same value.
    fn check_order(&self, limit: &Limit, other: Option<&Limit>) -> Result<()> {
        let shared =
            |parts: &[Part]| limit.parts.iter().zip(parts).take_while(|(a, b)| a == b).count();
        let fixed = shared(&self.prefix).max(other.map_or(0, |other| shared(&other.parts)));
        let fields = &self.path.format().key;
        for (position, (field, part)) in fields.iter().zip(&limit.parts).enumerate().skip(fixed) {
            if !field.is_ordered_at(part, position + 1 == fields.len()) {
                let (table, field) = (self.path.table.name(), field.name.clone());
                return Err(Error::Unordered { table, field });
            }
        }
        Ok(())
    }
}
