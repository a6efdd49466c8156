//! Reads files that people write, however their editor saved them.

use std::borrow::Cow;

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
    /// What would help, if that is a setting and not a change to the file.
    pub remedy: Option<Remedy>,
}

/// A setting that would resolve a [`DocumentError`]. The program words it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Load the definition of the protobuf message that the file names.
    LoadDefinitions,
}

impl DocumentError {
    /// `at` is an offset in `text`.
    pub(crate) fn at(file: &str, text: &str, at: Option<usize>, message: impl ToString) -> Self {
        let line = at.map(|at| text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1);
        DocumentError { file: file.to_owned(), line, message: message.to_string(), remedy: None }
    }
}

/// The text of `file`, from UTF-8 or, given a byte-order mark, UTF-16.
///
/// # Errors
/// If the bytes are neither.
pub fn text(file: &str, bytes: &[u8]) -> Result<String, DocumentError> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors {
        return Err(DocumentError::at(file, "", None, "not UTF-8 text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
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
    from_toml_without(file, text, verbatim, None)
}

/// The same, without a top-level key that someone else reads.
pub(crate) fn from_toml_without<T: DeserializeOwned>(
    file: &str,
    text: &str,
    verbatim: &[&str],
    ignored: Option<&str>,
) -> Result<T, DocumentError> {
    let located = |error: toml::de::Error| {
        DocumentError::at(file, text, error.span().map(|span| span.start), error.message())
    };
    let mut root = DeTable::parse(text).map_err(located)?;
    fold_keys(root.get_mut(), verbatim).map_err(|key| {
        DocumentError::at(file, text, Some(key.span().start), format!("`{key}` is given twice"))
    })?;
    if let Some(key) = ignored {
        root.get_mut().remove(key);
    }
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
