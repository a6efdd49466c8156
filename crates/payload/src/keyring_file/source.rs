//! Where a keyring file says that a key is.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml_edit::Item;
use zeroize::Zeroizing;

use super::command::{self, MAX_KEY_TEXT};
use crate::forms::decode_text;
use crate::json::decode_base64;
use crate::keyring::keyring_error;
use crate::{Error, Key};

/// Whether `text` has the length of a key, as it is, in base64 or in hex.
pub(super) fn may_be_a_key(text: &str) -> bool {
    text.len() == 32 || decode_base64(text).is_some_and(|bytes| [32, 48].contains(&bytes.len()))
}

/// The items of `list`, if it is a list of one or more strings.
pub(super) fn strings(list: &Item) -> Option<Vec<String>> {
    let items = list.as_array().filter(|items| !items.is_empty())?;
    items.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}

pub(super) enum Source {
    Base64(Zeroizing<String>),
    Env(String),
    File(PathBuf),
    /// A program and its arguments.
    Command(String, Vec<String>),
}

impl Source {
    /// `folder` is the keyring's.
    pub(super) fn parse(item: &Item, folder: &Path) -> Result<Source, Error> {
        let hint =
            "give exactly one of base64, env, file or command, as in { env = \"PAYLOAD_KEY\" }";
        let expected = || keyring_error(hint);
        let mut fields = item.as_table_like().ok_or_else(expected)?.iter();
        let (Some((name, value)), None) = (fields.next(), fields.next()) else {
            return Err(expected());
        };
        Ok(match (name.to_ascii_lowercase().as_str(), value.as_str()) {
            ("base64", Some(text)) => Source::Base64(Zeroizing::new(text.to_owned())),
            ("env", Some(variable)) => Source::Env(variable.to_owned()),
            ("file", Some(path)) => Source::File(folder.join(path)),
            ("command", Some(line)) if cfg!(windows) => {
                Source::Command("cmd".into(), vec!["/C".into(), line.into()])
            }
            ("command", Some(line)) => Source::Command("sh".into(), vec!["-c".into(), line.into()]),
            ("command", None) => {
                let mut words = strings(value).ok_or_else(expected)?;
                Source::Command(words.remove(0), words)
            }
            _ => return Err(expected()),
        })
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Source::Base64(_) => "base64",
            Source::Env(_) => "env",
            Source::File(_) => "file",
            Source::Command(..) => "command",
        }
    }

    /// Fetches the key. An error quotes no command, and no name that could be a misplaced key.
    pub(super) fn resolve(&self, folder: &Path, timeout: Duration) -> Result<Key, Error> {
        let shown = |name: &str| {
            if may_be_a_key(name) { "that it names".to_owned() } else { name.to_owned() }
        };
        let bytes = match self {
            Source::Base64(text) => return Key::from_base64(text),
            Source::Env(variable) => {
                let unset =
                    || keyring_error(format!("the variable {} is not set", shown(variable)));
                let value = std::env::var_os(variable).filter(|value| !value.is_empty());
                Zeroizing::new(value.ok_or_else(unset)?.into_encoded_bytes())
            }
            Source::File(path) => {
                let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_KEY_TEXT));
                let file = File::open(path).map(|file| file.take(MAX_KEY_TEXT as u64));
                file.and_then(|mut file| file.read_to_end(&mut bytes)).map_err(|error| {
                    let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
                    keyring_error(format!("cannot read the file {}: {error}", shown(&name)))
                })?;
                bytes
            }
            Source::Command(program, arguments) => {
                command::run(program, arguments, folder, timeout)?
            }
        };
        let text = decode_text(&bytes).map(Zeroizing::new);
        Key::from_base64(&text.ok_or_else(|| keyring_error("the key is not base64 text"))?)
    }
}
