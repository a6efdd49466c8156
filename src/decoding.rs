//! From flags and settings to what opens payloads.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail};
use rowcast_payload::{Codecs, KeyringFile, Renderer};
use rowcast_sql::{Target, Writer};
use rowcast_table::Descriptors;
use rowcast_temporal::{CodecEndpoint, Options};

use crate::cli::{DecodingFlags, period};
use crate::config::Config;
use crate::{inputs, progress};

const KEYRING_VARIABLE: &str = "ROWCAST_KEYRING";
const ENDPOINT_VARIABLE: &str = "TEMPORAL_CODEC_ENDPOINT";

/// The options, and the files that their keys came from.
pub(crate) struct Decoding {
    pub(crate) options: Options,
    pub(crate) descriptors: Vec<Descriptors>,
    key_files: Vec<(PathBuf, Option<SystemTime>)>,
    /// The ids of each keyring's keys, as far as they may be shown.
    #[cfg_attr(not(feature = "lake"), expect(dead_code, reason = "only an export records them"))]
    pub(crate) key_ids: Vec<String>,
    /// A setting that could decrypt, and is not used for want of `--decrypt`.
    unused: Option<String>,
}

fn modified(file: &PathBuf) -> Option<SystemTime> {
    std::fs::metadata(file).and_then(|about| about.modified()).ok()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// A database that already has decrypted values is closed to other users either way.
pub(crate) fn open_writer(target: &Target, holds_plaintext: bool) -> anyhow::Result<Writer> {
    Ok(if holds_plaintext { Writer::open_private(target) } else { Writer::open(target) }?)
}

impl Decoding {
    /// Storing plaintext has to be asked for. The variables and the settings' `keyring` also serve
    /// other commands and Temporal's own tools, so they count only with `--decrypt`.
    pub(crate) fn load(
        flags: &DecodingFlags,
        protos: &[PathBuf],
        config: &Config,
    ) -> anyhow::Result<Decoding> {
        Decoding::with(flags, inputs::all_descriptors(&config.protos(protos))?, config)
    }

    pub(crate) fn with(
        flags: &DecodingFlags,
        descriptors: Vec<Descriptors>,
        config: &Config,
    ) -> anyhow::Result<Decoding> {
        let in_file = || config.file.display().to_string();
        let types = inputs::as_message_types(&descriptors)?;
        let (mut options, mut key_files, mut key_ids) =
            (Options::default(), Vec::new(), Vec::new());
        options.renderer = Renderer::default().types(types.clone());
        let takes_shared = flags.decrypt || config.decrypt;
        let keyrings = match variable(KEYRING_VARIABLE) {
            _ if !takes_shared => Config::default().keyrings(&flags.keyring)?,
            Some(shared) if flags.keyring.is_empty() => config.keyrings(&[shared])?,
            _ => config.keyrings(&flags.keyring)?,
        };
        for (namespace, path) in keyrings {
            let before = (path.clone(), modified(&path));
            let file = KeyringFile::read(&path)?;
            key_files.push(before);
            key_files.extend(file.files().into_iter().map(|file| (file.clone(), modified(&file))));
            let keyring = file.resolve()?;
            key_ids.push(format!("{namespace:?} {keyring:?}"));
            let renderer = Renderer::new(Codecs::new().decrypt(keyring)).types(types.clone());
            match namespace {
                Some(namespace) => drop(options.namespace_renderers.insert(namespace, renderer)),
                None => options.renderer = renderer,
            }
        }

        let inherited =
            variable(ENDPOINT_VARIABLE).filter(|_| takes_shared && key_files.is_empty());
        let endpoint = flags.codec_endpoint.clone().or(inherited).or(config.codec_endpoint.clone());
        let authorization = variable("TEMPORAL_CODEC_AUTH");
        options.codec_endpoint =
            endpoint.map(|url| CodecEndpoint::new(&url, authorization.as_deref())).transpose()?;

        // An empty list keeps no path.
        let values = config
            .values
            .as_ref()
            .map(|paths| if paths.is_empty() { "none".parse() } else { paths.join(",").parse() });
        options.values = flags.values.clone().or(values.transpose().with_context(in_file)?);
        let retention = config
            .retention
            .as_deref()
            .map(period)
            .transpose()
            .map_err(|problem| anyhow!("`retention`: {problem}"));
        options.retention = flags.retention.or(retention.with_context(in_file)?);

        let mut decoding = Decoding { options, descriptors, key_files, key_ids, unused: None };
        if decoding.decrypts() {
            return Ok(decoding);
        } else if takes_shared {
            bail!(
                "there is nothing to decrypt with: give --keyring or --codec-endpoint, or set {KEYRING_VARIABLE}, {ENDPOINT_VARIABLE} or `keyring` in the settings"
            );
        }
        let set =
            [KEYRING_VARIABLE, ENDPOINT_VARIABLE].into_iter().find(|name| variable(name).is_some());
        let configured =
            (!config.keyring.is_empty()).then(|| format!("The keyring of {}", in_file()));
        decoding.unused = set.map(str::to_owned).or(configured);
        Ok(decoding)
    }

    /// Whether what was encrypted may be stored in clear.
    pub(crate) fn decrypts(&self) -> bool {
        !self.key_files.is_empty() || self.options.codec_endpoint.is_some()
    }

    /// Tells whoever has keys at hand, and may expect values, why there are none.
    pub(crate) fn note_unused_keys(&self) {
        if let Some(unused) = &self.unused {
            progress::note(&format!(
                "{unused} is not used, so encrypted values stay encrypted; --decrypt stores them in clear"
            ));
        }
    }

    pub(crate) fn keys_have_changed(&self) -> bool {
        self.key_files.iter().any(|(file, before)| modified(file) != *before)
    }
}
