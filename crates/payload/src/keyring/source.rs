//! Where a keyring file says that a key is.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml_edit::Item;
use zeroize::Zeroizing;

use super::file::may_be_a_key;
use super::{Key, command, keyring_error};
use crate::Error;
use crate::forms::unicode;

/// A key takes 44 bytes, or twice that in UTF-16.
pub(super) const MAX_KEY_TEXT: usize = 4096;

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
        let expected = || {
            keyring_error(
                "give exactly one of base64, env, file or command, as in { env = \"PAYLOAD_KEY\" }",
            )
        };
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
                let words = value.as_array().and_then(|words| {
                    words.iter().map(|word| word.as_str().map(str::to_owned)).collect()
                });
                let mut words: Vec<String> =
                    words.filter(|words: &Vec<_>| !words.is_empty()).ok_or_else(expected)?;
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

    /// No error repeats a command, and a name only if it cannot be a key in the wrong field.
    pub(super) fn resolve(&self, folder: &Path, timeout: Duration) -> Result<Key, Error> {
        let shown = |name: &str| {
            if may_be_a_key(name) { "that it names".to_owned() } else { name.to_owned() }
        };
        let bytes = match self {
            Source::Base64(text) => return Key::from_base64(text),
            Source::Env(variable) => {
                let value = std::env::var_os(variable).filter(|value| !value.is_empty());
                let value = value.ok_or_else(|| {
                    keyring_error(format!("the variable {} is not set", shown(variable)))
                })?;
                Zeroizing::new(value.into_encoded_bytes())
            }
            Source::File(path) => {
                let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_KEY_TEXT));
                File::open(path)
                    .and_then(|file| file.take(MAX_KEY_TEXT as u64).read_to_end(&mut bytes))
                    .map_err(|error| {
                        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
                        keyring_error(format!("cannot read the file {}: {error}", shown(&name)))
                    })?;
                bytes
            }
            Source::Command(program, arguments) => {
                command::run(program, arguments, folder, timeout)?
            }
        };
        Key::from_base64(&Zeroizing::new(
            unicode(&bytes).ok_or_else(|| keyring_error("the key is not base64 text"))?,
        ))
    }
}
