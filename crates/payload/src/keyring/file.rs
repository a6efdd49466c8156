//! Reading a keyring file. No error quotes it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};
use zeroize::Zeroizing;

use super::source::Source;
use super::{Key, Keyring, keyring_error, looks_like_a_name};
use crate::forms::unicode;
use crate::key_id::fingerprint;
use crate::{Error, json};

pub(super) const FORMAT: i64 = 1;

/// A keyring's TOML file, which says where its keys are. Edits keep its comments and order.
///
/// ```toml
/// active = "2026-12"
///
/// [keys]
/// "2026-12" = { env = "PAYLOAD_KEY" }
/// "2026-06" = { command = "vault kv get -field=key secret/payloads" }
/// ```
pub struct KeyringFile {
    pub(super) path: PathBuf,
    pub(super) document: DocumentMut,
    /// Held while it is open for editing.
    pub(super) lock: Option<File>,
}

/// One key of a [`KeyringFile`], in words that are safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo {
    /// Its id, or if that may be a secret, the fingerprint.
    pub label: String,
    /// The fingerprint of its id, which is what errors show when a keyring lacks the key.
    pub fingerprint: String,
    /// `base64`, `env`, `file` or `command`.
    pub source: &'static str,
    /// Whether it is the one that encrypts.
    pub active: bool,
    /// Why it cannot be had here, if it cannot.
    pub problem: Option<Error>,
}

impl Keyring {
    /// Reads the keyring file at `path`, and fetches each key from where it says.
    ///
    /// # Errors
    /// If the file has a mistake or no key, or a key cannot be had.
    pub fn load(path: impl AsRef<Path>) -> Result<Keyring, Error> {
        KeyringFile::read(path)?.resolve()
    }
}

/// Whether `text` has the length of a key, as it is, in base64 or in hex.
pub(super) fn may_be_a_key(text: &str) -> bool {
    text.len() == 32 || [32, 48].contains(&json::decode_base64(text).map_or(0, |bytes| bytes.len()))
}

/// For an id whose key is not at hand to compare it with.
pub(super) fn cautious_label(id: &str) -> String {
    if looks_like_a_name(id) && !may_be_a_key(id) {
        id.to_owned()
    } else {
        fingerprint(id.as_bytes())
    }
}

impl KeyringFile {
    /// Reads the file, and fetches no key.
    ///
    /// # Errors
    /// If it cannot be read, or has a mistake.
    pub fn read(path: impl AsRef<Path>) -> Result<KeyringFile, Error> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|error| {
            keyring_error(format!("cannot read the keyring {}: {error}", path.display()))
        })?;
        let mut file =
            KeyringFile { path: path.to_owned(), document: DocumentMut::new(), lock: None };
        let text = Zeroizing::new(
            unicode(&Zeroizing::new(bytes)).ok_or_else(|| file.error("it is not UTF-8 text"))?,
        );
        file.document = text.parse().map_err(|error: toml_edit::TomlError| {
            let line = text
                .bytes()
                .take(error.span().map_or(0, |span| span.start))
                .filter(|&byte| byte == b'\n')
                .count()
                + 1;
            file.error(format!("line {line} is not valid TOML, or repeats a name"))
        })?;
        file.check()?;
        Ok(file)
    }

    fn check(&self) -> Result<(), Error> {
        if self.field("format").is_some_and(|format| format.as_integer() != Some(FORMAT)) {
            return Err(self
                .error(format!("its `format` is not {FORMAT}, the one that this version reads")));
        }
        let known = ["format", "active", "keys"].iter().filter(|name| self.field(name).is_some());
        if known.count() != self.document.len()
            || self.field("keys").is_some_and(|keys| !keys.is_table_like())
        {
            return Err(
                self.error("it may hold only `format`, `active` and a table [keys], once each")
            );
        }
        let sources = self.sources()?;
        if self.field("active").is_some()
            && !sources.iter().any(|(id, _)| Some(*id) == self.active())
        {
            return Err(self.error("`active` must be the id of one of its keys, in quotes"));
        }
        Ok(())
    }

    /// Fetches every key.
    ///
    /// # Errors
    /// If there is none, or one cannot be had.
    pub fn resolve(&self) -> Result<Keyring, Error> {
        let mut keyring = Keyring::new();
        for (id, source) in self.sources()? {
            keyring.insert(id, self.fetch(id, &source)?);
        }
        if keyring.keys.is_empty() {
            return Err(self.error("it has no keys"));
        }
        self.active().map_or(Ok(()), |id| keyring.activate(id))?;
        Ok(keyring)
    }

    /// Its keys, in the file's order. Each is fetched, to tell whether it can be.
    pub fn keys(&self) -> Vec<KeyInfo> {
        let sources = self.sources().unwrap_or_default();
        let mut keyring = Keyring::new();
        let mut fetch = |(id, source): &(&str, Source)| {
            source.resolve(self.folder()).map(|key| keyring.insert(*id, key)).err()
        };
        let problems: Vec<Option<Error>> = sources.iter().map(&mut fetch).collect();
        let describe = |((id, source), problem): (&(&str, Source), Option<Error>)| KeyInfo {
            label: if problem.is_some() { cautious_label(id) } else { keyring.label(id) },
            fingerprint: fingerprint(id.as_bytes()),
            source: source.kind(),
            active: self.active() == Some(id),
            problem,
        };
        sources.iter().zip(problems).map(describe).collect()
    }

    /// The file itself and those that hold its keys: what to watch for changes.
    pub fn files(&self) -> Vec<PathBuf> {
        let key_files =
            self.sources().unwrap_or_default().into_iter().filter_map(|(_, source)| match source {
                Source::File(path) => Some(path),
                _ => None,
            });
        [self.path.clone()].into_iter().chain(key_files).collect()
    }

    pub(super) fn fetch(&self, id: &str, source: &Source) -> Result<Key, Error> {
        source.resolve(self.folder()).map_err(|error| self.key_error(id, &error))
    }

    pub(super) fn sources(&self) -> Result<Vec<(&str, Source)>, Error> {
        let keys = self
            .field("keys")
            .and_then(Item::as_table_like)
            .into_iter()
            .flat_map(|keys| keys.iter());
        keys.map(|(id, item)| {
            Ok((
                id,
                Source::parse(item, self.folder()).map_err(|error| self.key_error(id, &error))?,
            ))
        })
        .collect()
    }

    pub(super) fn active(&self) -> Option<&str> {
        self.field("active")?.as_str()
    }

    /// The file's own spelling of a top-level name.
    pub(super) fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        self.document
            .iter()
            .map(|(written, _)| written)
            .find(|written| written.eq_ignore_ascii_case(name))
            .unwrap_or(name)
    }

    fn field(&self, name: &str) -> Option<&Item> {
        self.document.get(self.spelling(name))
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub(super) fn error(&self, problem: impl std::fmt::Display) -> Error {
        keyring_error(format!("keyring {}: {problem}", self.path.display()))
    }

    fn key_error(&self, id: &str, problem: &Error) -> Error {
        self.error(format!("key {}: {problem}", cautious_label(id)))
    }
}
