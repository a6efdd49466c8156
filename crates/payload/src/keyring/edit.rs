//! Changing a keyring file, so that no key is lost to a crash or to another editor.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, value};
use zeroize::Zeroizing;

use super::file::{FORMAT, KeyringFile, cautious_label};
use super::{Key, looks_like_a_name};
use crate::key_id::fingerprint;
use crate::{Error, json};

impl KeyringFile {
    /// Opens the file for changes, or starts an empty one if there is none. Other editors wait
    /// until the result is saved or dropped.
    ///
    /// # Errors
    /// As for [`KeyringFile::read`].
    pub fn edit(path: impl AsRef<Path>) -> Result<KeyringFile, Error> {
        // Saving replaces the file, which must not cut a link to it.
        let path = if path.as_ref().is_symlink() { fs::canonicalize(&path).ok() } else { None }
            .unwrap_or_else(|| path.as_ref().to_owned());
        let mut file = KeyringFile { path, document: DocumentMut::new(), lock: None };
        // The lock is the folder's, as it must outlast the file.
        let lock = cfg!(unix)
            .then(|| File::open(file.folder()).and_then(|folder| folder.lock().map(|()| folder)));
        let lock = lock
            .transpose()
            .map_err(|error| file.error(format!("cannot open its folder: {error}")))?;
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
        Ok(fingerprint(self.find(id)?.as_bytes()))
    }

    /// Whether it has no key yet.
    pub fn is_empty(&self) -> bool {
        self.sources().is_ok_and(|sources| sources.is_empty())
    }

    /// Adds `key` for reading, written into the file as base64.
    ///
    /// # Errors
    /// If the id is taken, or is not a plain name.
    pub fn add(&mut self, id: &str, key: &Key) -> Result<(), Error> {
        if self.contains(id) {
            return Err(self.error(format!("it has a key {} already", cautious_label(id))));
        } else if !looks_like_a_name(id) {
            return Err(self.error(
                "a new key's id may have up to 128 letters, digits and any of - _ . : / @",
            ));
        }
        let name = self.spelling("keys").to_owned();
        let source: InlineTable =
            [("base64", json::encode_base64(&key.0.bytes))].into_iter().collect();
        self.document.entry(&name).or_insert_with(toml_edit::table)[id] = value(source);
        Ok(())
    }

    /// Makes the key of this id or fingerprint the one that encrypts.
    ///
    /// # Errors
    /// If there is no such key.
    pub fn activate(&mut self, id: &str) -> Result<(), Error> {
        let (name, mut active) =
            (self.spelling("active").to_owned(), toml_edit::Value::from(self.find(id)?));
        if let Some(previous) = self.document.get(&name).and_then(|item| item.as_value()) {
            *active.decor_mut() = previous.decor().clone();
        }
        self.document[&name] = value(active);
        Ok(())
    }

    /// Removes the key of this id or fingerprint. What it encrypted can no longer be read.
    ///
    /// # Errors
    /// If there is no such key, or it is the active one.
    pub fn remove(&mut self, id: &str) -> Result<(), Error> {
        let (name, id) = (self.spelling("keys").to_owned(), self.find(id)?);
        if self.active() == Some(&id) {
            return Err(self
                .error(format!("key {} is active; rotate to another first", cautious_label(&id))));
        }
        self.document[&name].as_table_like_mut().and_then(|keys| keys.remove(&id));
        Ok(())
    }

    /// Replaces the file at once and durably, readable by its owner alone.
    ///
    /// # Errors
    /// If it cannot be written. The old file is then as it was.
    pub fn save(self) -> Result<(), Error> {
        let mut suffix = [0; 8];
        super::random(&mut suffix)?;
        let draft = self.folder().join(format!(".keyring-{:016x}.tmp", u64::from_le_bytes(suffix)));
        self.replace_by_way_of(&draft).map_err(|error| {
            let _ = fs::remove_file(&draft);
            self.error(format!("cannot write it: {error}"))
        })
    }

    fn replace_by_way_of(&self, draft: &Path) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(draft)?;
        // A service must still be able to read its keyring after root has rotated it.
        #[cfg(unix)]
        if let Ok(old) = fs::metadata(&self.path) {
            std::os::unix::fs::fchown(
                &file,
                Some(std::os::unix::fs::MetadataExt::uid(&old)),
                None,
            )?;
        }
        file.write_all(Zeroizing::new(self.document.to_string()).as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        self.lock.as_ref().map_or(Ok(()), File::sync_all)
    }

    fn find(&self, wanted: &str) -> Result<String, Error> {
        let ids = self.sources()?.into_iter().map(|(id, _)| id);
        let found = ids
            .filter(|id| *id == wanted || fingerprint(id.as_bytes()) == wanted)
            .max_by_key(|id| *id == wanted);
        found.map(str::to_owned).ok_or_else(|| {
            self.error(format!(
                "it has no key {}; `rowcast keys list` shows those that it has",
                cautious_label(wanted)
            ))
        })
    }
}
