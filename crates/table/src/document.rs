//! Reads files that people write, however their editor saved them.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A mistake in a file that someone wrote, with its place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
#[non_exhaustive]
pub struct DocumentError {
    /// The file's name.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl DocumentError {
    pub(crate) fn at(
        file: &str,
        text: &str,
        offset: Option<usize>,
        message: impl fmt::Display,
    ) -> Self {
        let line = offset.map(|at| text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1);
        DocumentError { file: file.to_owned(), line, message: message.to_string() }
    }
}

/// The text of `file`, from UTF-8 or, given a byte-order mark, UTF-16.
///
/// # Errors
/// If the bytes are neither.
pub fn text(file: &str, bytes: &[u8]) -> Result<String, DocumentError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, rest) = bytes.as_chunks();
        let text = char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<_, _>>();
        text.ok().filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    };
    let unreadable = || DocumentError::at(file, "", None, "not UTF-8 text; save it as UTF-8");
    Ok(text.ok_or_else(unreadable)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads TOML into `T`. Keys match in any case and with `-` for `_`, except inside the tables
/// named in `verbatim`, whose keys are the user's own names.
///
/// # Errors
/// If the text is not TOML, or does not describe a `T`.
pub fn from_toml<T: DeserializeOwned>(
    file: &str,
    text: &str,
    verbatim: &[&str],
) -> Result<T, DocumentError> {
    let located = |error: toml::de::Error| {
        DocumentError::at(file, text, error.span().map(|span| span.start), error.message())
    };
    let mut root = DeTable::parse(text).map_err(located)?;
    fold_keys(root.get_mut(), verbatim).map_err(|key| {
        DocumentError::at(file, text, Some(key.span().start), format!("`{key}` is given twice"))
    })?;
    T::deserialize(toml::de::Deserializer::from(root)).map_err(located)
}

/// Fails with a key that another spelling has already set.
fn fold_keys(table: &mut DeTable<'_>, verbatim: &[&str]) -> Result<(), Spanned<String>> {
    for (key, mut value) in std::mem::take(table) {
        let folded = key.get_ref().to_ascii_lowercase().replace('-', "_");
        if !verbatim.contains(&folded.as_str()) {
            fold_value(value.get_mut(), verbatim)?;
        }
        if table.insert(Spanned::new(key.span(), Cow::Owned(folded.clone())), value).is_some() {
            return Err(Spanned::new(key.span(), folded));
        }
    }
    Ok(())
}

fn fold_value(value: &mut DeValue<'_>, verbatim: &[&str]) -> Result<(), Spanned<String>> {
    match value {
        DeValue::Table(table) => fold_keys(table, verbatim),
        DeValue::Array(items) => {
            items.iter_mut().try_for_each(|item| fold_value(item.get_mut(), verbatim))
        }
        _ => Ok(()),
    }
}
