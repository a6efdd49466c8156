//! `rowcast.toml`. It can set how to read, decode and serve, and a flag wins.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;
use rowcast_payload::Compression;
use rowcast_sql::Target;
use rowcast_table::document;
use serde::{Deserialize, Deserializer};

use crate::cli::{CompressionFlag, RowFormat, SchemaFormat};
use crate::inputs;

const DEFAULT_FILE: &str = "rowcast.toml";
pub(crate) const DEFAULT_KEYRING: &str = "keyring.toml";
const DEFAULT_DB: &str = "rowcast.db";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    db: Option<String>,
    schema: Option<String>,
    format: Option<String>,
    #[serde(alias = "sources", deserialize_with = "one_or_many")]
    pub(crate) source: Vec<String>,
    pub(crate) height: Option<u64>,
    pub(crate) app_hash: Option<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) memory_store: Vec<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) only: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) layout: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) proto: Vec<String>,
    pub(crate) bech32_prefix: Option<String>,
    pub(crate) module_version: BTreeMap<String, u64>,
    pub(crate) historical_info: bool,
    pub(crate) strict: bool,
    pub(crate) index: Vec<IndexSetting>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) keyring: Vec<String>,
    /// Whether commands that store values may use `keyring`, and the variables.
    pub(crate) decrypt: bool,
    compression: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) codec_endpoint: Option<String>,
    #[serde(deserialize_with = "given_list")]
    pub(crate) values: Option<Vec<String>>,
    pub(crate) retention: Option<String>,
    pub(crate) follow: bool,
    /// An empty list is all tables.
    #[serde(deserialize_with = "all_or_some")]
    pub(crate) history: Option<Vec<String>>,
    pub(crate) from: Option<u64>,
    pub(crate) resync: bool,
    pub(crate) allow_partial: bool,
    pub(crate) allow_gaps: bool,
    pub(crate) listen: Option<String>,
    pub(crate) after_schema_change: Option<String>,
    pub(crate) spool: Option<String>,
    pub(crate) spool_only: bool,
    pub(crate) to: Option<String>,
    pub(crate) skip_unreadable: bool,
    pub(crate) instance_credentials: bool,
    pub(crate) query: Option<String>,
    pub(crate) concurrency: Option<NonZero<u8>>,
    pub(crate) tls: Option<bool>,
    pub(crate) tls_ca: Option<String>,
    pub(crate) tls_cert: Option<String>,
    pub(crate) tls_key: Option<String>,
    pub(crate) tls_server_name: Option<String>,
    pub(crate) codec_server: ServerSettings,
    pub(crate) explore: ExploreSettings,
    #[serde(skip)]
    pub(crate) file: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct IndexSetting {
    pub(crate) table: String,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) on: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerSettings {
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) keyring: Vec<String>,
    pub(crate) listen: Option<String>,
    pub(crate) display_prefix: Option<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) allow_origin: Vec<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) allow_host: Vec<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) allow_namespace: Vec<String>,
    pub(crate) token_file: Option<String>,
    pub(crate) jwks: Option<String>,
    pub(crate) jwt_issuer: Option<String>,
    pub(crate) jwt_audience: Option<String>,
    pub(crate) jwt_namespaces_claim: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) jwt_require: Vec<String>,
    pub(crate) jwt_allow_any: bool,
    pub(crate) tls_cert: Option<String>,
    pub(crate) tls_key: Option<String>,
    pub(crate) allow_unauthenticated: bool,
    pub(crate) max_body: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExploreSettings {
    pub(crate) listen: Option<String>,
    pub(crate) time_limit: Option<NonZero<u32>>,
    #[serde(deserialize_with = "comma_separated")]
    pub(crate) allow_host: Vec<String>,
    pub(crate) allow_unauthenticated: bool,
}

/// The keyring that `rowcast keys new` makes when it is given no other, if it is there.
pub(crate) fn default_keyring() -> Option<PathBuf> {
    Some(PathBuf::from(DEFAULT_KEYRING)).filter(|file| file.exists())
}

/// Reads `NAMESPACE=FILE`, or `FILE`. A file whose name has a `=` is written `./a=b`.
fn split_namespace(keyring: &str) -> (Option<&str>, &str) {
    match keyring.split_once('=') {
        Some((namespace, file)) if !namespace.contains('/') => (Some(namespace), file),
        _ => (None, keyring),
    }
}

impl Config {
    pub(crate) fn load(given: Option<&Path>) -> anyhow::Result<Config> {
        let Some(file) = given.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()))
        else {
            return Ok(Config::default());
        };
        let name = file.display().to_string();
        let config: Config =
            document::from_toml(&name, &inputs::read_text(file)?, &["module_version"])?;
        if config.format.is_some()
            && config.format::<RowFormat>().is_none()
            && config.format::<SchemaFormat>().is_none()
        {
            bail!("{name}: `format` must be table, json, csv, exact-csv, sql or proto");
        }
        Ok(Config { file: file.to_owned(), ..config })
    }

    /// A codec server may have keyrings of its own, which no other command uses.
    pub(crate) fn for_codec_server(mut self) -> Config {
        if !self.codec_server.keyring.is_empty() {
            self.keyring = std::mem::take(&mut self.codec_server.keyring);
        }
        self
    }

    /// The file's `format`, if it is one of those that `T` offers.
    pub(crate) fn format<T: ValueEnum>(&self) -> Option<T> {
        T::from_str(self.format.as_deref()?, true).ok()
    }

    /// A path as the file gives it: from the file's own folder, or from the home folder after `~`.
    pub(crate) fn path(&self, written: &str) -> PathBuf {
        match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.file.parent().unwrap_or(Path::new("")).join(written),
        }
    }

    /// The paths that flags gave, or else those that the file gives.
    pub(crate) fn paths(&self, given: &[PathBuf], configured: &[String]) -> Vec<PathBuf> {
        match given {
            [] => configured.iter().map(|path| self.path(path)).collect(),
            _ => given.to_vec(),
        }
    }

    /// The same for definitions, which may also be at a node's address.
    pub(crate) fn protos(&self, given: &[PathBuf]) -> Vec<PathBuf> {
        let place = |written: &String| match self.path(written) {
            path if path.exists() || inputs::node_url(written).is_none() => path,
            _ => written.into(),
        };
        if given.is_empty() { self.proto.iter().map(place).collect() } else { given.to_vec() }
    }

    /// The keyring that a flag gave, or else the one of the file's that is for no one namespace.
    pub(crate) fn keyring(&self, given: Option<&Path>) -> anyhow::Result<Option<PathBuf>> {
        let general = self.keyring.iter().find(|keyring| split_namespace(keyring).0.is_none());
        match given.map(Path::to_owned).or(general.map(|keyring| self.path(keyring))) {
            None if !self.keyring.is_empty() => bail!(
                "{} has a keyring for each namespace; choose one with --keyring",
                self.file.display()
            ),
            keyring => Ok(keyring.or_else(default_keyring)),
        }
    }

    /// The keyring of each namespace, and under `None` that of all others. A flag replaces only the
    /// file's keyring for the same namespace: were the others dropped, their namespaces would
    /// silently be encrypted with keys that their workers lack.
    pub(crate) fn keyrings(
        &self,
        given: &[String],
    ) -> anyhow::Result<BTreeMap<Option<String>, PathBuf>> {
        let mut chosen = BTreeMap::new();
        for (list, is_configured) in [(&self.keyring[..], true), (given, false)] {
            let mut named = BTreeSet::new();
            for (namespace, keyring) in list.iter().map(|written| split_namespace(written)) {
                if !named.insert(namespace) {
                    bail!(
                        "there are two keyrings for {}",
                        namespace.map_or("all namespaces".to_owned(), |name| format!(
                            "namespace `{name}`"
                        ))
                    );
                }
                chosen.insert(
                    namespace.map(str::to_owned),
                    if is_configured { self.path(keyring) } else { keyring.into() },
                );
            }
        }
        Ok(chosen)
    }

    pub(crate) fn compression(&self, flag: &CompressionFlag) -> anyhow::Result<Compression> {
        let configured = self
            .compression
            .as_deref()
            .map(str::parse)
            .transpose()
            .with_context(|| self.file.display().to_string())?;
        Ok(flag.compression.or(configured).unwrap_or_default())
    }

    pub(crate) fn target(
        &self,
        db: Option<String>,
        schema: Option<String>,
    ) -> anyhow::Result<Target> {
        let is_url = |db: &str| db.contains("://");
        let db = db.filter(|db| !db.is_empty());
        let target = match (&db, &self.db) {
            (Some(db), _) => Target::parse(db)?,
            (None, Some(db)) => {
                match Target::parse(db).with_context(|| self.file.display().to_string())? {
                    target if is_url(db) => target,
                    _ => Target::file(self.path(db)),
                }
            }
            (None, None) => Target::file(DEFAULT_DB),
        };
        // The file's schema goes with the file's database, and not with a SQLite file given instead.
        let from_file = self.schema.clone().filter(|_| db.as_deref().is_none_or(is_url));
        Ok(match schema.or(from_file) {
            Some(schema) => target.with_schema(&schema)?,
            None => target,
        })
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected text in quotes, or a list of such")]
    enum OneOrMany {
        One(String),
        Many(Vec<String>),
    }
    Ok(match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(one) => vec![one],
        OneOrMany::Many(many) => many,
    })
}

fn given_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_many(deserializer).map(Some)
}

fn all_or_some<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected true, false, or a list of names in quotes")]
    enum Choice {
        All(bool),
        Some(#[serde(deserialize_with = "comma_separated")] Vec<String>),
    }
    Ok(match Choice::deserialize(deserializer)? {
        Choice::All(is_on) => is_on.then(Vec::new),
        Choice::Some(names) => Some(names).filter(|names| !names.is_empty()),
    })
}

fn comma_separated<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(one_or_many(deserializer)?
        .iter()
        .flat_map(|item| item.split(','))
        .map(|name| name.trim().to_owned())
        .collect())
}
