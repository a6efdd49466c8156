//! What to read, how to decode it and where to write it.
//!
//! The fields are the keys of `rowcast.toml`. A program fills them once, from that file or in code,
//! and everything else only reads them.

mod connection;
mod file;
mod values;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rowcast_cosmos::AppHash;
use rowcast_engine::History;
use rowcast_payload::{Compression, MessageTypes};
use rowcast_sql::Target;
use rowcast_table::{NamedDecoder, TableDecoder, document};
use rowcast_temporal::{Connection, Values};
use serde::Deserialize;

pub use connection::ConnectionSettings;
pub use rowcast_serve::setting::{Keyrings, parse_keyrings};
pub use values::{Format, parse_period};

use crate::{Error, Remedy, inputs};

/// The keyring that is used if it exists and no other is named.
pub const DEFAULT_KEYRING: &str = "keyring.toml";
const DEFAULT_DB: &str = "rowcast.db";
const DEFAULT_CONCURRENCY: usize = 8;

/// All settings. It has no `Debug`, as `db` may hold a password.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Settings {
    /// A SQLite file, by default `rowcast.db`, or a `postgres://` URL.
    pub db: Option<String>,
    /// The PostgreSQL schema; by default the first on the search path.
    pub schema: Option<String>,
    /// How a program should print its results.
    #[serde(deserialize_with = "file::parsed")]
    pub format: Option<Format>,
    /// Paths and URLs. Each is recognised by its content.
    #[serde(alias = "sources", deserialize_with = "file::one_or_many")]
    pub source: Vec<PathBuf>,

    /// The chain's height to stop at.
    pub height: Option<u64>,
    /// The hash that the chain's state must have.
    #[serde(deserialize_with = "file::parsed")]
    pub app_hash: Option<AppHash>,
    /// An app's own memory stores, which SDK 0.45 and 0.46 hash but leave out of snapshots.
    #[serde(deserialize_with = "file::comma_separated")]
    pub memory_store: Vec<String>,
    /// The chain's stores to read; by default all.
    #[serde(deserialize_with = "file::comma_separated")]
    pub only: Vec<String>,
    /// Layout files, or folders of them.
    #[serde(deserialize_with = "file::one_or_many")]
    pub layout: Vec<PathBuf>,
    /// The program's own decoders, for a chain or a change log.
    #[serde(skip)]
    pub decoders: Vec<NamedDecoder>,
    /// Protobuf definitions: files, descriptor sets, a chain's binary or a node's gRPC address.
    #[serde(deserialize_with = "file::one_or_many")]
    pub proto: Vec<PathBuf>,
    /// The prefix of account addresses, for a state that does not show it.
    pub bech32_prefix: Option<String>,
    /// Module versions, in place of those that the state records.
    pub module_version: BTreeMap<String, u64>,
    /// Also decode staking's copy of each recent block's header and validators.
    pub historical_info: bool,
    /// Fail if a store that has a layout would leave anything in `raw_entries`.
    pub strict: bool,
    /// Secondary indexes to build.
    pub index: Vec<IndexSetting>,

    /// Keep the tables current until a shutdown, where the sources can be followed.
    pub follow: bool,
    /// The tables that keep every version of each row.
    #[serde(deserialize_with = "file::history")]
    pub history: Option<History>,
    /// Whether to read a node's blocks and transactions; by default with `history`, and once they have been.
    pub transactions: Option<bool>,
    /// The height at which blocks begin, and at which the history of a new database does.
    pub from: Option<u64>,
    /// Reconcile the tables with a whole state, also where that leaves a hole in their history.
    pub resync: bool,
    /// Start in the middle of a stream.
    pub allow_partial: bool,
    /// Go on after blocks that a stream lacks.
    pub allow_gaps: bool,
    /// The address at which to serve `/metrics` and `/health`.
    pub listen: Option<String>,
    /// A file of SQL to run whenever a table or view was made or changed.
    pub after_schema_change: Option<PathBuf>,
    /// The folder in which the plugin's blocks wait for the database.
    pub spool: Option<PathBuf>,
    /// Have the plugin only fill its spool.
    pub spool_only: bool,

    /// Keyrings. Whatever stores values uses them only with `decrypt`.
    #[serde(deserialize_with = "file::keyrings")]
    pub keyring: Keyrings,
    /// Store decrypted values, in clear.
    pub decrypt: bool,
    /// A codec server to decode through. Its authorization is in `TEMPORAL_CODEC_AUTH`.
    pub codec_endpoint: Option<String>,
    /// How to compress payloads.
    #[serde(deserialize_with = "file::parsed")]
    pub compression: Option<Compression>,
    /// What to store of a history's values.
    #[serde(deserialize_with = "file::values")]
    pub values: Option<Values>,
    /// Delete runs whose last event is older than this.
    #[serde(deserialize_with = "file::period")]
    pub retention: Option<Duration>,

    /// The visibility query that a Temporal server's runs must match.
    pub query: Option<String>,
    /// The most calls to make to a chain's RPC in a second.
    pub rate: Option<NonZero<u32>>,
    /// The most calls to have under way to a Temporal server or a chain's RPC; by default 8.
    pub concurrency: Option<NonZero<u8>>,
    /// How to reach Temporal. It wins over the `TEMPORAL_*` variables.
    #[serde(skip)]
    pub connection: ConnectionSettings,
    // The file's values for the same, over which the variables win.
    namespace: Option<String>,
    tls: Option<bool>,
    tls_ca: Option<PathBuf>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    tls_server_name: Option<String>,

    /// Where an export goes: a folder, or `s3://BUCKET/PREFIX`.
    pub to: Option<String>,
    /// Export without the history files and payloads that cannot be read.
    pub skip_unreadable: bool,
    /// Without keys for S3, ask the metadata service for the machine's role.
    pub instance_credentials: bool,

    /// The codec server's own settings.
    pub codec_server: rowcast_codec_server::Settings,
    /// The explorer's own settings.
    pub explore: rowcast_explorer::Settings,
    /// The file that these were read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// A secondary index.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexSetting {
    /// Its table.
    pub table: String,
    /// Columns, or paths into JSON columns.
    #[serde(deserialize_with = "file::comma_separated")]
    pub on: Vec<String>,
}

impl Settings {
    /// The defaults, with a SQLite file or a `postgres://` URL as the database.
    pub fn new(db: impl Into<String>) -> Settings {
        Settings { db: Some(db.into()), ..Settings::default() }
    }

    /// Reads a file such as `rowcast.toml`. Its paths start at its own folder.
    ///
    /// # Errors
    /// If it cannot be read, or has a mistake.
    pub fn from_file(path: &Path) -> Result<Settings, Error> {
        let name = path.display().to_string();
        let mut settings: Settings =
            document::from_toml(&name, &inputs::read_text(path)?, &["module_version"])?;
        settings.resolve_paths(path.parent().unwrap_or(Path::new("")));
        Ok(Settings { file: Some(path.to_owned()), ..settings })
    }

    fn resolve_paths(&mut self, folder: &Path) {
        let resolve = |written: &Path| file::resolve(folder, written);
        let is_url = |text: &str| text.contains("://") || Connection::is_url(text);
        let server = &mut self.codec_server;
        let single = [
            &mut self.after_schema_change,
            &mut self.spool,
            &mut self.tls_ca,
            &mut self.tls_cert,
            &mut self.tls_key,
            &mut server.token_file,
            &mut server.tls_cert,
            &mut server.tls_key,
        ];
        let keyrings = self.keyring.values_mut().chain(server.keyring.values_mut());
        let sources = self
            .source
            .iter_mut()
            .filter(|source| source.as_os_str() != "-" && !is_url(&source.to_string_lossy()));
        let protos = self.proto.iter_mut().filter(|proto| {
            resolve(proto).exists() || inputs::node_url(&proto.to_string_lossy()).is_none()
        });
        let paths = single.into_iter().flatten().chain(&mut self.layout);
        for path in paths.chain(keyrings).chain(sources).chain(protos) {
            *path = resolve(path);
        }
        // A `db` with a mistake stays as it is, so that only what uses the database fails.
        let db = self.db.as_mut().filter(|db| Target::parse(db).is_ok());
        for place in [db, self.to.as_mut(), server.jwks.as_mut()].into_iter().flatten() {
            if !is_url(place) {
                *place = resolve(place.as_ref()).display().to_string();
            }
        }
    }

    /// Adds a source.
    pub fn source(mut self, source: impl Into<PathBuf>) -> Settings {
        self.source.push(source.into());
        self
    }

    /// Has these tables keep their history.
    pub fn history(self, history: History) -> Settings {
        Settings { history: Some(history), ..self }
    }

    /// Also reads a node's blocks and transactions.
    pub fn transactions(self) -> Settings {
        Settings { transactions: Some(true), ..self }
    }

    /// Keeps the tables current until a shutdown.
    pub fn follow(self) -> Settings {
        Settings { follow: true, ..self }
    }

    /// Adds a decoder, which is tried before all layouts. The database remembers `name`, so change
    /// that whenever the decoder gives other rows than it did.
    pub fn decoder(mut self, name: &str, decoder: impl TableDecoder + 'static) -> Settings {
        self.decoders.push(NamedDecoder { name: name.to_owned(), decoder: Arc::new(decoder) });
        self
    }

    /// The database.
    ///
    /// # Errors
    /// If `db` or `schema` has a mistake.
    pub fn target(&self) -> Result<Target, Error> {
        let target = Target::parse(self.db.as_deref().unwrap_or(DEFAULT_DB))?;
        Ok(match &self.schema {
            Some(schema) => target.with_schema(schema)?,
            None => target,
        })
    }

    /// The keyring for all namespaces, or else [`DEFAULT_KEYRING`] if that exists.
    ///
    /// # Errors
    /// If there are only keyrings for single namespaces.
    pub fn general_keyring(&self) -> Result<Option<PathBuf>, Error> {
        match self.keyring.get(&None) {
            Some(keyring) => Ok(Some(keyring.clone())),
            None if self.keyring.is_empty() => {
                Ok(Some(PathBuf::from(DEFAULT_KEYRING)).filter(|file| file.exists()))
            }
            None => {
                let message = format!("{} has a keyring for each namespace", self.origin());
                Err(Error::settings(message).with(Remedy::ChooseKeyring))
            }
        }
    }

    /// The messages that `proto` defines.
    ///
    /// # Errors
    /// If a definition cannot be read.
    pub fn message_types(&self) -> Result<MessageTypes, Error> {
        inputs::message_types(&inputs::descriptors(&self.proto)?)
    }

    /// The namespace of history files, which no variable sets.
    pub(crate) fn namespace(&self) -> Option<String> {
        self.connection.namespace.clone().or(self.namespace.clone())
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.map_or(DEFAULT_CONCURRENCY, |calls| calls.get().into())
    }

    /// How to reach the Temporal server at `url`.
    pub(crate) fn connect_to(&self, url: &str) -> Result<Connection, Error> {
        let from_file = ConnectionSettings {
            namespace: self.namespace.clone(),
            tls: self.tls,
            tls_ca: self.tls_ca.clone(),
            tls_cert: self.tls_cert.clone(),
            tls_key: self.tls_key.clone(),
            tls_server_name: self.tls_server_name.clone(),
        };
        let mut connection = self.connection.resolve(url, from_file)?;
        connection.query.clone_from(&self.query);
        Ok(connection)
    }

    /// What a message calls these settings.
    pub(crate) fn origin(&self) -> String {
        self.file.as_ref().map_or("the settings".to_owned(), |file| file.display().to_string())
    }
}
