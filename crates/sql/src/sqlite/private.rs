//! Keeping a file with decrypted values, and its logs, from other users.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rowcast_engine::private_mode;
use rowcast_table::TableInfo;

use super::connection::{Privacy, Sqlite};
use crate::backend::Backend;
use crate::dialect::quote;
use crate::{Error, Result, catalog};

/// The setting that a file has once it was closed for its decrypted values.
const CLOSED: &str = "closed to other users";

/// Creates the file, unless it is there, so that no other user can ever have had it open. SQLite
/// gives the logs that it makes the mode of their file.
pub(super) fn create(path: &Path) -> io::Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    }
}

impl Sqlite {
    /// Before the first write, closes a file that has decrypted values or is about to.
    pub(super) fn keep_private(&mut self) -> Result<()> {
        let (Privacy::Unchecked { decrypts }, Some(path)) = (self.privacy, self.path.clone())
        else {
            return Ok(());
        };
        let format = catalog::format(self)?;
        let was_closed = format.is_some() && catalog::setting(self, CLOSED)?.is_some();
        // Only format 1 can have such values and not say so, so a migrated file is never searched.
        let is_private = decrypts || was_closed || format == Some(1) && self.finds_plaintext()?;
        if is_private {
            restrict(&path, was_closed).map_err(|error| {
                let problem = "is for decrypted values, and cannot be closed to other users";
                Error::unavailable(format!("{} {problem}: {error}", self.place))
            })?;
        }
        self.privacy =
            if is_private && !was_closed { Privacy::Unrecorded } else { Privacy::Settled };
        // It is recorded now if it can be, as this run may have nothing to commit.
        self.record_privacy()
    }

    /// A new file has no place for the record until its first transaction.
    pub(super) fn record_privacy(&mut self) -> Result<()> {
        if self.privacy == Privacy::Unrecorded && catalog::is_present(self)? {
            catalog::save_setting(self, CLOSED, "")?;
            self.privacy = Privacy::Settled;
        }
        Ok(())
    }

    fn finds_plaintext(&mut self) -> Result<bool> {
        for (name, table) in catalog::tables(self)? {
            let signs = signs_of_plaintext(&table.info).join(" OR ");
            let search = format!("SELECT 1 FROM {} WHERE {signs} LIMIT 1", quote(&name));
            if !signs.is_empty() && self.exists(&name)? && !self.select(&search)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Conditions on a row with a payload that a key or a codec server has opened.
fn signs_of_plaintext(table: &TableInfo) -> Vec<String> {
    let names = || table.columns().iter().map(|column| column.name.as_str());
    let has = |wanted: &str| names().any(|name| name == wanted);
    if ["is_clear", "key_fingerprints", "value"].into_iter().all(has) {
        let sign = "(is_clear IS NOT 1 OR key_fingerprints IS NOT NULL) AND value IS NOT NULL";
        return vec![sign.to_owned()];
    }
    // A layout's payload has columns that end so.
    let sign = |key_id: &str| {
        let error = format!("{}_error", key_id.strip_suffix("_key_id")?);
        has(&error).then(|| format!("{} IS NOT NULL AND {} IS NULL", quote(key_id), quote(&error)))
    };
    names().filter_map(sign).collect()
}

fn restrict(path: &Path, was_closed: bool) -> io::Result<()> {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        let restricted = fs::metadata(&name).and_then(|about| {
            let mode = about.permissions().mode();
            match private_mode(mode, was_closed) {
                same if same == mode => Ok(()),
                closed => fs::set_permissions(&name, Permissions::from_mode(closed)),
            }
        });
        match restricted {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
