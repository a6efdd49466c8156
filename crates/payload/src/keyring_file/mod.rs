//! Reading a keyring file. No error quotes it.

mod command;
mod edit;
mod source;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml_edit::{DocumentMut, Item};
use zeroize::Zeroizing;

pub use edit::NewKey;
use source::{Source, may_be_a_key, strings};

use crate::forms::decode_text;
use crate::key_id::fingerprint;
use crate::keyring::{keyring_error, looks_like_a_name};
use crate::{Error, Key, Keyring};

const FORMAT: i64 = 1;
/// The table of the keys in use.
const KEYS: &str = "keys";
/// The table of the keys that are kept and not used. The example codecs ignore it, and rowcast 0.1
/// refuses a file that has it.
const RETIRED: &str = "retired";

const FIELDS: [&str; 6] = ["format", "active", "namespaces", "command_timeout", KEYS, RETIRED];
const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// A keyring's TOML file, which says where its keys are. Edits keep its comments and order.
///
/// ```toml
/// active = "2026-12"
///
/// [keys]
/// "2026-12" = { env = "PAYLOAD_KEY" }
/// "2026-06" = { command = "vault kv get -field=key secret/payloads" }
///
/// [retired]
/// "2026-01" = { file = "2026-01.key" }
/// ```
pub struct KeyringFile {
    path: PathBuf,
    document: DocumentMut,
    /// Held while it is open for editing.
    lock: Option<File>,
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
    /// Whether it is only kept, and neither encrypts nor decrypts.
    pub retired: bool,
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

/// A form of `id` that is safe to show, where there is no key to compare it with.
fn cautious_label(id: &str) -> String {
    let is_safe = looks_like_a_name(id) && !may_be_a_key(id);
    if is_safe { id.to_owned() } else { fingerprint(id.as_bytes()) }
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
        let text = decode_text(&Zeroizing::new(bytes)).ok_or_else(|| {
            keyring_error(format!("keyring {}: it is not UTF-8 text", path.display()))
        })?;
        KeyringFile::parse(path, &Zeroizing::new(text))
    }

    fn parse(path: &Path, text: &str) -> Result<KeyringFile, Error> {
        let mut file =
            KeyringFile { path: path.to_owned(), document: DocumentMut::new(), lock: None };
        file.document = text.parse().map_err(|error: toml_edit::TomlError| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            file.error(format!("line {line} is not valid TOML, or repeats a name"))
        })?;
        file.check()?;
        Ok(file)
    }

    fn check(&self) -> Result<(), Error> {
        if self.field("format").is_some_and(|format| format.as_integer() != Some(FORMAT)) {
            let problem = format!("its `format` is not {FORMAT}, the one that this version reads");
            return Err(self.error(problem));
        }
        let is_table = |name| self.field(name).is_none_or(Item::is_table_like);
        let known = FIELDS.iter().filter(|name| self.field(name).is_some());
        if known.count() != self.document.len() || !is_table(KEYS) || !is_table(RETIRED) {
            return Err(self.error(
                "it may hold only `format`, `active`, `namespaces`, `command_timeout` and the tables [keys] and [retired], once each",
            ));
        }
        if self.field("namespaces").is_some() && self.namespaces().is_none() {
            return Err(self.error("`namespaces` must be a list of one or more names in quotes"));
        }
        if self.field("command_timeout").is_some() && self.command_timeout().is_none() {
            return Err(self.error("`command_timeout` must be whole seconds, from 1 to 3600"));
        }
        let sources = self.sources(KEYS)?;
        for (retired, _) in self.sources(RETIRED)? {
            if sources.iter().any(|(id, _)| *id == retired) {
                let label = cautious_label(retired);
                return Err(self.error(format!("key {label} is in both [keys] and [retired]")));
            }
        }
        let has_active = sources.iter().any(|(id, _)| Some(*id) == self.active());
        if self.field("active").is_some() && !has_active {
            return Err(self.error("`active` must be the id of one of its keys, in quotes"));
        }
        Ok(())
    }

    /// The Temporal namespaces that it says it serves, as names or URLs. Without them, it may serve any.
    pub fn namespaces(&self) -> Option<Vec<String>> {
        strings(self.field("namespaces")?)
    }

    fn command_timeout(&self) -> Option<Duration> {
        let seconds = self.field("command_timeout")?.as_integer()?;
        (1..=3600).contains(&seconds).then(|| Duration::from_secs(seconds.unsigned_abs()))
    }

    /// Fetches every key that is not retired.
    ///
    /// # Errors
    /// If there is none, or one cannot be had.
    pub fn resolve(&self) -> Result<Keyring, Error> {
        let mut keyring = Keyring::new();
        for (id, source) in self.sources(KEYS)? {
            keyring.insert(id, self.fetch(&source).map_err(|error| self.key_error(id, &error))?);
        }
        if keyring.is_empty() {
            return Err(self.error("it has no keys"));
        }
        self.active().map_or(Ok(()), |id| keyring.activate(id))?;
        let retired = self.sources(RETIRED)?;
        keyring.retired = retired.iter().map(|(id, _)| fingerprint(id.as_bytes())).collect();
        Ok(keyring)
    }

    /// Its keys, in the file's order and with the retired ones last. Each is fetched, to tell
    /// whether it can be.
    pub fn keys(&self) -> Vec<KeyInfo> {
        self.inventory().0
    }

    /// The key of this id or fingerprint. It alone is fetched.
    ///
    /// # Errors
    /// If there is no such key.
    pub fn key(&self, id: &str) -> Result<KeyInfo, Error> {
        let wanted = self.fingerprint(id)?;
        let (mut keys, _) = self.fetch_where(|id| fingerprint(id.as_bytes()) == wanted);
        keys.pop().ok_or_else(|| self.error("it has no such key"))
    }

    /// What [`KeyringFile::keys`] gives, and a keyring of all those keys that can be had, retired
    /// ones too. It is for finding out what needs a key, and has none that is active.
    pub fn inventory(&self) -> (Vec<KeyInfo>, Keyring) {
        self.fetch_where(|_| true)
    }

    fn fetch_where(&self, is_wanted: impl Fn(&str) -> bool) -> (Vec<KeyInfo>, Keyring) {
        let (mut keyring, mut fetched) = (Keyring::new(), Vec::new());
        for table in [KEYS, RETIRED] {
            let sources = self.sources(table).unwrap_or_default();
            for (id, source) in sources.into_iter().filter(|(id, _)| is_wanted(id)) {
                let problem = self.fetch(&source).map(|key| keyring.insert(id, key)).err();
                fetched.push((id, source.kind(), table == RETIRED, problem));
            }
        }
        // A label depends on all the keys, as an id may spell any of them.
        let keys = fetched.into_iter().map(|(id, source, retired, problem)| KeyInfo {
            label: if problem.is_some() { cautious_label(id) } else { keyring.label(id) },
            fingerprint: fingerprint(id.as_bytes()),
            source,
            active: self.active() == Some(id),
            retired,
            problem,
        });
        (keys.collect(), keyring)
    }

    /// The file itself and those that hold its keys: what to watch for changes.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.path.clone()];
        for (_, source) in self.sources(KEYS).unwrap_or_default() {
            if let Source::File(path) = source {
                files.push(path);
            }
        }
        files
    }

    fn fetch(&self, source: &Source) -> Result<Key, Error> {
        source.resolve(self.folder(), self.command_timeout().unwrap_or(DEFAULT_COMMAND_TIMEOUT))
    }

    /// The keys of `table`, which is [`KEYS`] or [`RETIRED`].
    fn sources(&self, table: &str) -> Result<Vec<(&str, Source)>, Error> {
        let Some(keys) = self.field(table).and_then(Item::as_table_like) else {
            return Ok(Vec::new());
        };
        let parse =
            |id, item| Source::parse(item, self.folder()).map_err(|it| self.key_error(id, &it));
        keys.iter().map(|(id, item)| Ok((id, parse(id, item)?))).collect()
    }

    fn active(&self) -> Option<&str> {
        self.field("active")?.as_str()
    }

    /// The file's own spelling of a top-level name.
    fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        let mut written = self.document.iter().map(|(written, _)| written);
        written.find(|written| written.eq_ignore_ascii_case(name)).unwrap_or(name)
    }

    fn field(&self, name: &str) -> Option<&Item> {
        self.document.get(self.spelling(name))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        keyring_error(format!("keyring {}: {problem}", self.path.display()))
    }

    fn key_error(&self, id: &str, problem: &Error) -> Error {
        self.error(format!("key {}: {problem}", cautious_label(id)))
    }
}
