//! Layout files: decoders written as TOML. `docs/layouts.md` describes the language.

mod compile;
mod decoder;
mod key;
mod members;
mod orm;
mod round_trip;
mod signature;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml::Spanned;

pub use decoder::LayoutDecoder;
pub use orm::{OrmLayout, TimeEncoding};
pub use signature::LayoutSignature;

use crate::document::{self, DocumentError};

/// The version of the layout language.
const FORMAT: u32 = 1;

/// A layout file: how the keys and values of one store map to tables.
#[derive(Clone, Debug)]
pub struct Layout {
    name: String,
    text: String,
    file: LayoutFile,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayoutFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    store: String,
    module: Option<String>,
    versions: Option<Vec<u64>>,
    guess: Option<bool>,
    #[serde(skip)]
    scope: Option<Scope>,
    orm: Option<OrmLayout>,
    #[serde(default)]
    entry: Vec<EntrySpec>,
    #[serde(default)]
    skip: Vec<SkipSpec>,
    #[serde(default)]
    index: Vec<IndexSpec>,
}

/// Narrows a layout to some of the tenants that share its store, each under a key prefix of its own.
/// The caller reads the section that chooses them, and gives the decoder only their entries.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The name of that section, and of the first column of each table.
    pub name: &'static str,
    /// The type of the key part that names a tenant. Each key of the layout comes after it.
    pub key_type: &'static str,
    /// What the section chooses by. Two scopes overlap only if they share one of these.
    pub selectors: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct EntrySpec {
    store: Option<String>,
    table: Spanned<String>,
    key: Spanned<String>,
    value: Spanned<String>,
    versions: Option<Vec<u64>>,
    primary_key: Option<Vec<String>>,
    #[serde(default)]
    constants: BTreeMap<String, String>,
    #[serde(default)]
    rename: BTreeMap<String, String>,
    #[serde(default)]
    require: Vec<String>,
    #[serde(default)]
    exact: bool,
    #[serde(default)]
    history: bool,
    guess: Option<bool>,
}

/// What an `[[entry]]` says of the rows that it makes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LayoutEntry<'a> {
    /// Their table.
    pub table: &'a str,
    /// The pattern of their keys.
    pub key: &'a str,
    /// The text columns that have one value in all of them.
    pub constants: &'a BTreeMap<String, String>,
    /// Whether the table is a guess, so that its entries also stay in the raw table.
    pub is_guess: bool,
}

impl LayoutFile {
    /// Whether any entry of `table` is a guess. A tenant's entries keep their bytes anyway.
    fn guesses(&self, table: &str) -> bool {
        let mut own = self.entry.iter().filter(|entry| entry.table.get_ref() == table);
        self.scope.is_none() && own.any(|entry| entry.guess.or(self.guess) == Some(true))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SkipSpec {
    store: Option<String>,
    key: Spanned<String>,
    value: Option<Spanned<String>>,
    #[serde(default)]
    holds: Vec<Spanned<String>>,
    versions: Option<Vec<u64>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexSpec {
    table: Spanned<String>,
    on: Vec<String>,
}

/// Whether a list of versions admits `version`. No list, and no version, admit everything.
fn admits(versions: Option<&[u64]>, version: Option<u64>) -> bool {
    versions.zip(version).is_none_or(|(versions, version)| versions.contains(&version))
}

/// Where `word` first stands by itself, outside comments.
fn find_word(text: &str, word: &str) -> Option<usize> {
    let is_inner = |c: char| c.is_alphanumeric() || "_/".contains(c);
    text.match_indices(word).map(|(at, _)| at).find(|&at| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let is_comment = before.rsplit('\n').next().is_some_and(|line| line.contains('#'));
        !is_comment && !before.ends_with(is_inner) && !after.starts_with(is_inner)
    })
}

impl Layout {
    /// Reads a layout. `name` is the file's name, for error messages.
    ///
    /// # Errors
    /// If the text is not a layout. Keys and values are checked by [`Layout::decoder`].
    pub fn parse(name: &str, text: &str) -> Result<Layout, DocumentError> {
        let several = |_| DocumentError::at(name, text, None, "it must be for one store");
        <[Layout; 1]>::try_from(Layout::parse_all(name, text, None)?)
            .map(|[only]| only)
            .map_err(several)
    }

    /// Reads a file whose entries may name their own stores, as a layout for each.
    ///
    /// # Errors
    /// As for [`Layout::parse`].
    pub fn parse_all(
        name: &str,
        text: &str,
        scope: Option<Scope>,
    ) -> Result<Vec<Layout>, DocumentError> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u32>,
        }
        let mistake = |at, message: &str| Err(DocumentError::at(name, text, at, message));
        let verbatim = &["columns", "constants", "rename"];
        let Header { format } = document::from_toml(name, text, verbatim)?;
        if let Some(format) = format.filter(|&format| format != FORMAT) {
            let message =
                format!("this is layout format {format}, and this rowcast reads {FORMAT}");
            return mistake(None, &message);
        }
        let section = scope.as_ref().map(|scope| scope.name);
        let whole =
            LayoutFile { scope, ..document::from_toml_without(name, text, verbatim, section)? };
        let of_entries = whole.entry.iter().map(|entry| &entry.store);
        let named = of_entries.chain(whole.skip.iter().map(|skip| &skip.store));
        let mut stores: BTreeSet<&String> =
            named.map(|store| store.as_ref().unwrap_or(&whole.store)).collect();
        if stores.is_empty() || whole.orm.is_some() {
            stores.insert(&whole.store);
        }
        if let Some(section) = section
            && whole.orm.is_some()
        {
            let message = format!("a {section} has no ORM tables; give `[orm]` a file of its own");
            return mistake(find_word(text, section), &message);
        }
        if stores.contains(&String::new()) {
            let message = "missing field `store`; name it at the top, as in store = \"bank\"";
            return mistake(None, message);
        }
        let part = |store: &String| {
            let is_own = |named: &Option<String>| named.as_ref().unwrap_or(&whole.store) == store;
            let others = whole.entry.iter().filter(|entry| !is_own(&entry.store));
            let other_tables: Vec<&String> = others.map(|entry| entry.table.get_ref()).collect();
            let mut file = whole.clone();
            file.store.clone_from(store);
            file.orm.take_if(|_| *store != whole.store);
            file.entry.retain(|entry| is_own(&entry.store));
            file.skip.retain(|skip| is_own(&skip.store));
            file.index.retain(|index| !other_tables.contains(&index.table.get_ref()));
            Layout { name: name.to_owned(), text: text.to_owned(), file }
        };
        Ok(stores.into_iter().map(part).collect())
    }

    /// Makes a guess of each table for which `is_guess` holds, unless the file says whether it is one.
    pub fn guess_by_default(&mut self, is_guess: impl Fn(&str) -> bool) {
        for entry in &mut self.file.entry {
            entry.guess = entry.guess.or(self.file.guess).or(Some(is_guess(entry.table.get_ref())));
        }
    }

    /// The name that the layout was read under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it describes the keys of a [`Scope`]'s tenants, and not the store's own.
    pub fn is_scoped(&self) -> bool {
        self.file.scope.is_some()
    }

    /// Its `[orm]` section. [`Layout::decoder`] covers only the rest of the file.
    pub fn orm(&self) -> Option<&OrmLayout> {
        self.file.orm.as_ref()
    }

    /// An error for a mistake that is found later in the `[orm]` section, at the line that has
    /// `word`, or else at the section's first.
    pub fn orm_error(&self, word: Option<&str>, message: impl ToString) -> DocumentError {
        let start = find_word(&self.text, "orm").unwrap_or(0);
        let within = word.and_then(|word| find_word(&self.text[start..], word)).unwrap_or(0);
        DocumentError::at(&self.name, &self.text, Some(start + within), message)
    }

    /// The store that the layout describes.
    pub fn store(&self) -> &str {
        &self.file.store
    }

    /// The module whose version selects the layout's entries; by default the store's name.
    pub fn module(&self) -> &str {
        self.file.module.as_deref().unwrap_or(&self.file.store)
    }

    /// Whether the layout describes this version of its module.
    pub fn describes(&self, version: u64) -> bool {
        admits(self.file.versions.as_deref(), Some(version))
    }

    /// The newest version that it describes, unless it is for all.
    pub fn newest_version(&self) -> Option<u64> {
        self.file.versions.iter().flatten().copied().max()
    }

    /// Its entries, in the order of the file.
    pub fn entries(&self) -> impl Iterator<Item = LayoutEntry<'_>> {
        self.file.entry.iter().map(|entry| LayoutEntry {
            table: entry.table.get_ref(),
            key: entry.key.get_ref(),
            constants: &entry.constants,
            is_guess: self.file.guesses(entry.table.get_ref()),
        })
    }
}
