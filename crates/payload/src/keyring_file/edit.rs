//! Changing a keyring file, so that no key is lost to a crash or to another editor.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::Builder;
use toml_edit::{DocumentMut, InlineTable, Item, TableLike, value};
use zeroize::Zeroizing;

use super::source::Source;
use super::{FORMAT, KEYS, KeyringFile, RETIRED, cautious_label};
use crate::key_id::fingerprint;
use crate::keyring::looks_like_a_name;
use crate::{Error, ErrorKind, Key};

/// Where the key that [`KeyringFile::add_new`] adds is kept.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum NewKey<'a> {
    /// A fresh key, written into the file, provided that the keyring keeps its keys there.
    Generated,
    /// A fresh key, written into the file wherever the other keys are.
    Base64,
    /// In this variable.
    Env(&'a str),
    /// In this file, from the keyring's folder.
    File(&'a str),
    /// This shell line prints it.
    Command(&'a str),
}

impl KeyringFile {
    /// Opens the file for changes, or starts an empty one if there is none. Other editors wait
    /// until the result is saved or dropped.
    ///
    /// # Errors
    /// As for [`KeyringFile::read`].
    pub fn edit(path: impl AsRef<Path>) -> Result<KeyringFile, Error> {
        // Saving replaces the file, which must not cut a link to it.
        let mut path = path.as_ref().to_owned();
        if path.is_symlink() {
            path = fs::canonicalize(&path).unwrap_or(path);
        }
        let mut file = KeyringFile { path, document: DocumentMut::new(), lock: None };
        // The lock is the folder's, as it must outlast the file.
        let lock_folder = || File::open(file.folder()).and_then(|it| it.lock().map(|()| it));
        let lock = cfg!(unix).then(lock_folder).transpose();
        let lock = lock.map_err(|error| file.error(format!("cannot open its folder: {error}")))?;
        if file.path.symlink_metadata().is_ok() {
            file = KeyringFile::read(&file.path)?;
        } else {
            file.document["format"] = value(FORMAT);
        }
        Ok(KeyringFile { lock, ..file })
    }

    /// Whether it has a key of this id, or of an id with this fingerprint.
    pub fn contains(&self, id: &str) -> bool {
        self.find(id).is_ok()
    }

    /// The fingerprint of the key with this id, or with this fingerprint.
    ///
    /// # Errors
    /// If there is no such key.
    pub fn fingerprint(&self, id: &str) -> Result<String, Error> {
        Ok(fingerprint(self.find(id)?.1.as_bytes()))
    }

    /// The id of the key with this id or fingerprint, or if that may be a secret, the fingerprint.
    /// No key is fetched.
    ///
    /// # Errors
    /// If there is no such key.
    pub fn label(&self, id: &str) -> Result<String, Error> {
        Ok(cautious_label(&self.find(id)?.1))
    }

    /// Whether it has no key yet, apart from retired ones.
    pub fn is_empty(&self) -> bool {
        self.sources(KEYS).is_ok_and(|sources| sources.is_empty())
    }

    /// Where it keeps its keys, if that is outside the file: `env`, `file` or `command`. The active
    /// key decides, or else any key.
    pub fn external_source(&self) -> Option<&'static str> {
        let sources = self.sources(KEYS).ok()?;
        let mut deciding =
            sources.iter().filter(|(id, _)| self.active().is_none_or(|active| active == *id));
        let (_, source) = deciding.find(|(_, source)| !matches!(source, Source::Base64(_)))?;
        Some(source.kind())
    }

    /// Adds `key` for reading, written into the file as base64.
    ///
    /// # Errors
    /// If the id is taken, or is not a plain name.
    pub fn add(&mut self, id: &str, key: &Key) -> Result<(), Error> {
        self.insert(id, "base64", &key.to_base64())
    }

    /// Adds a key for reading: a fresh one, or the place of one.
    ///
    /// # Errors
    /// As for [`KeyringFile::add`], and for [`NewKey::Generated`] if the keyring has an
    /// [external source](KeyringFile::external_source): such a file is not guarded as a secret.
    pub fn add_new(&mut self, id: &str, key: NewKey<'_>) -> Result<(), Error> {
        let (kind, place) = match key {
            NewKey::Generated if let Some(source) = self.external_source() => {
                let problem =
                    format!("its keys are given by `{source}`, so no key is written into the file");
                return Err(self.error(problem));
            }
            NewKey::Generated | NewKey::Base64 => return self.add(id, &Key::generate()?),
            NewKey::Env(variable) => ("env", variable),
            NewKey::File(path) => ("file", path),
            NewKey::Command(line) => ("command", line),
        };
        if place.trim().is_empty() || place.ends_with('=') && Key::from_base64(place).is_ok() {
            return Err(self.error("give the place where the key is kept, and not the key itself"));
        }
        self.insert(id, kind, place)
    }

    fn insert(&mut self, id: &str, kind: &str, text: &str) -> Result<(), Error> {
        if self.contains(id) {
            return Err(self.error(format!("it has a key {} already", cautious_label(id))));
        } else if !looks_like_a_name(id) {
            return Err(self.error(
                "a new key's id may have up to 128 letters, digits and any of - _ . : / @",
            ));
        }
        let source: InlineTable = [(kind, text)].into_iter().collect();
        self.table(KEYS)?.insert(id, value(source));
        Ok(())
    }

    /// Makes the key of this id or fingerprint the one that encrypts.
    ///
    /// # Errors
    /// If there is no such key, or it is retired.
    pub fn activate(&mut self, id: &str) -> Result<(), Error> {
        let mut active = toml_edit::Value::from(self.find_in(KEYS, id)?);
        let name = self.spelling("active").to_owned();
        if let Some(previous) = self.document.get(&name).and_then(|item| item.as_value()) {
            *active.decor_mut() = previous.decor().clone();
        }
        self.document[&name] = value(active);
        Ok(())
    }

    /// Takes the key of this id or fingerprint out of use. It stays in the file, and
    /// [`KeyringFile::restore`] brings it back.
    ///
    /// # Errors
    /// If there is no such key, or it is active or retired.
    pub fn retire(&mut self, id: &str) -> Result<(), Error> {
        let id = self.find_in(KEYS, id)?;
        if self.active() == Some(&id) {
            let label = cautious_label(&id);
            return Err(self.error(format!("key {label} is active; rotate to another first")));
        }
        self.move_key(&id, KEYS, RETIRED)
    }

    /// Makes a retired key decrypt again.
    ///
    /// # Errors
    /// If there is no such key, or it is not retired.
    pub fn restore(&mut self, id: &str) -> Result<(), Error> {
        let id = self.find_in(RETIRED, id)?;
        self.move_key(&id, RETIRED, KEYS)
    }

    /// Removes a retired key from the file. If that was its only copy, what it encrypted can never
    /// be read again.
    ///
    /// # Errors
    /// If there is no such key, or it is not retired.
    pub fn destroy(&mut self, id: &str) -> Result<(), Error> {
        let id = self.find_in(RETIRED, id)?;
        self.table(RETIRED)?.remove(&id);
        self.drop_empty_retired()
    }

    /// The key's comments go with it.
    fn move_key(&mut self, id: &str, from: &str, to: &str) -> Result<(), Error> {
        let origin = self.table(from)?;
        let (Some(mut name), Some(item)) = (origin.key(id).cloned(), origin.remove(id)) else {
            return Ok(());
        };
        let mut source = match item {
            Item::Value(source) if source.as_inline_table().is_none_or(|it| !it.is_dotted()) => {
                source
            }
            // `[keys.id]` and `id.env = ...` become `id = { env = ... }`, which fits any table.
            other => {
                let fields = other.as_table_like().into_iter().flat_map(TableLike::iter);
                let fields = fields.filter_map(|(kind, it)| Some((kind, it.as_value()?.clone())));
                let mut source: InlineTable = fields.collect();
                source.fmt();
                name.fmt();
                source.into()
            }
        };
        if self.field(to).is_some_and(Item::is_inline_table) {
            // An inline table has no room for comments.
            name.fmt();
            source.decor_mut().clear();
        }
        self.table(to)?.entry_format(&name).or_insert(Item::Value(source));
        self.drop_empty_retired()
    }

    fn drop_empty_retired(&mut self) -> Result<(), Error> {
        if self.table(RETIRED)?.is_empty() {
            let name = self.spelling(RETIRED).to_owned();
            self.document.remove(&name);
        }
        Ok(())
    }

    /// Makes the table if there is none.
    fn table(&mut self, name: &str) -> Result<&mut dyn TableLike, Error> {
        let (name, error) = (self.spelling(name).to_owned(), self.error("its keys are no table"));
        self.document.entry(&name).or_insert_with(toml_edit::table).as_table_like_mut().ok_or(error)
    }

    /// Replaces the file at once and durably, readable by its owner alone.
    ///
    /// # Errors
    /// If it cannot be written. The old file is then as it was.
    pub fn save(self) -> Result<(), Error> {
        // What is about to replace the only copy of the keys must itself read as a keyring.
        let text = Zeroizing::new(self.document.to_string());
        KeyringFile::parse(&self.path, &text)?;
        self.replace_with(&text).map_err(|error| self.error(format!("cannot write it: {error}")))
    }

    fn replace_with(&self, text: &str) -> io::Result<()> {
        // The draft has mode 0600, and is deleted if a step fails.
        let mut draft =
            Builder::new().prefix(".keyring-").suffix(".tmp").tempfile_in(self.folder())?;
        // A service must still be able to read its keyring after root has rotated it.
        #[cfg(unix)]
        if let Ok(old) = fs::metadata(&self.path) {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&draft, Some(old.uid()), None)?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        self.lock.as_ref().map_or(Ok(()), File::sync_all)
    }

    /// The table and the id of the key with this id or fingerprint.
    fn find(&self, wanted: &str) -> Result<(&'static str, String), Error> {
        let mut ids = Vec::new();
        for table in [KEYS, RETIRED] {
            ids.extend(self.sources(table)?.into_iter().map(|(id, _)| (table, id)));
        }
        let by_fingerprint = || ids.iter().rfind(|(_, id)| fingerprint(id.as_bytes()) == wanted);
        if let Some((table, id)) = ids.iter().find(|(_, id)| *id == wanted).or_else(by_fingerprint)
        {
            return Ok((table, id.to_string()));
        }
        let problem = self.error(format!("it has no key {}", cautious_label(wanted)));
        Err(Error::new(ErrorKind::NoSuchKey, problem))
    }

    fn find_in(&self, table: &str, wanted: &str) -> Result<String, Error> {
        let (found_in, id) = self.find(wanted)?;
        if found_in == table {
            return Ok(id);
        }
        let state = if found_in == RETIRED { "is retired" } else { "is not retired" };
        Err(self.error(format!("key {} {state}", cautious_label(&id))))
    }
}
