//! The names that the user knows scratch copies by.

use std::path::Path;

/// What to call sources that are read from a copy, such as an unpacked archive.
#[derive(Clone, Debug, Default)]
pub struct Aliases(Vec<Alias>);

#[derive(Clone, Debug)]
struct Alias {
    copy: String,
    original: String,
}

impl Aliases {
    /// Has the file or folder `copy` stand for `original`.
    pub fn add(&mut self, copy: &Path, original: &str) {
        self.0.push(Alias { copy: copy.display().to_string(), original: original.to_owned() });
    }

    /// A message, with each original in the place of its copy.
    pub fn rename(&self, message: &str) -> String {
        let rename = |text: String, alias: &Alias| text.replace(&alias.copy, &alias.original);
        self.0.iter().fold(message.to_owned(), rename)
    }

    /// The source to record for `place`: the original if it lies in a copy, and otherwise itself.
    pub(crate) fn source(&self, place: String) -> String {
        let alias = self.0.iter().find(|alias| Path::new(&place).starts_with(&alias.copy));
        alias.map_or(place, |alias| alias.original.clone())
    }
}
