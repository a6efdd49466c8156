//! From the settings to what decodes: definitions, layouts and keys.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rowcast_change_log::LogDecoding;
use rowcast_orm::OrmDecoder;
use rowcast_payload::{Codecs, KeyringFile, Renderer};
use rowcast_table::{DecoderSet, Descriptors, LayoutSignature, Types};
use rowcast_temporal::CodecEndpoint;

use crate::{Error, Remedy, Settings, inputs};

/// The definitions and keys that the settings name, loaded.
pub(crate) struct Decoding {
    pub(crate) histories: rowcast_temporal::Options,
    descriptors: Vec<Descriptors>,
    /// Each file that the keys came from, and when it was last changed.
    key_files: Vec<(PathBuf, Option<SystemTime>)>,
    /// The ids of each keyring's keys, as far as they may be shown.
    #[cfg_attr(not(feature = "lake"), expect(dead_code, reason = "only an export records them"))]
    pub(crate) key_ids: Vec<String>,
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|about| about.modified()).ok()
}

impl Decoding {
    pub(crate) fn load(settings: &Settings) -> Result<Decoding, Error> {
        Decoding::load_keys(settings, inputs::descriptors(&settings.proto)?)
    }

    fn load_keys(settings: &Settings, descriptors: Vec<Descriptors>) -> Result<Decoding, Error> {
        let types = inputs::message_types(&descriptors)?;
        let mut options = rowcast_temporal::Options::default();
        let (mut key_files, mut key_ids) = (Vec::new(), Vec::new());
        options.renderer = Renderer::default().types(types.clone());
        // Storing plaintext has to be asked for, as the same keyrings serve other work too.
        for (namespace, path) in settings.keyring.iter().filter(|_| settings.decrypt) {
            // The time is taken first, so that a change during the reading is noticed later.
            key_files.push((path.clone(), modified(path)));
            let file = KeyringFile::read(path)?;
            key_files.extend(file.files().into_iter().map(|file| (file.clone(), modified(&file))));
            let keyring = file.resolve()?;
            key_ids.push(format!("{namespace:?} {keyring:?}"));
            let renderer = Renderer::new(Codecs::new().decrypt(keyring)).types(types.clone());
            match namespace {
                Some(name) => _ = options.namespace_renderers.insert(name.clone(), renderer),
                None => options.renderer = renderer,
            }
        }
        if let Some(url) = &settings.codec_endpoint {
            let authorization = std::env::var("TEMPORAL_CODEC_AUTH").ok();
            let authorization = authorization.filter(|value| !value.trim().is_empty());
            options.codec_endpoint = Some(CodecEndpoint::new(url, authorization.as_deref())?);
        }
        options.values.clone_from(&settings.values);
        options.retention = settings.retention;

        let decoding = Decoding { histories: options, descriptors, key_files, key_ids };
        if settings.decrypt && !decoding.decrypts() {
            return Err(Error::settings("there is nothing to decrypt with").with(Remedy::GiveKeys));
        }
        Ok(decoding)
    }

    /// Whether what was encrypted may be stored in clear.
    pub(crate) fn decrypts(&self) -> bool {
        !self.key_files.is_empty() || self.histories.codec_endpoint.is_some()
    }

    /// Loads the keys again if their files have changed, and says whether it did.
    pub(crate) fn reload_keys(&mut self, settings: &Settings) -> Result<bool, Error> {
        let has_changed = self.key_files.iter().any(|(file, before)| modified(file) != *before);
        if has_changed {
            *self = Decoding::load_keys(settings, self.descriptors.clone())?;
        }
        Ok(has_changed)
    }

    /// How to decode a chain or a change log. They do not say which heights or stores to read.
    pub(crate) fn options(&self, settings: &Settings) -> Result<rowcast_cosmos::Options, Error> {
        let mut options = rowcast_cosmos::Options::default();
        options.renderer = self.histories.renderer.clone();
        options.descriptors.clone_from(&self.descriptors);
        options.decoders.clone_from(&settings.decoders);
        options.historical_info = settings.historical_info;
        options.strict = settings.strict;
        options.bech32_prefix.clone_from(&settings.bech32_prefix);
        options.module_versions.clone_from(&settings.module_version);
        for path in &settings.layout {
            options.layouts.extend(inputs::layouts(path)?);
        }
        Ok(options)
    }
}

/// The decoder for a change log, which has no built-in layouts.
pub(crate) fn log_decoding(options: &rowcast_cosmos::Options) -> Result<LogDecoding, Error> {
    let types = Types::new(&options.descriptors);
    let mut set = DecoderSet::new();
    let mut identity = format!("{} {:?}", env!("CARGO_PKG_VERSION"), options.module_versions);
    for own in &options.decoders {
        set.add_shared(Arc::clone(&own.decoder)).map_err(Error::within(&own.name))?;
        identity += &own.name;
    }
    for layout in &options.layouts {
        if let Some(tables) = OrmDecoder::from_layout(layout, &options.descriptors, &types)? {
            set.add(tables.codecs(options.renderer.codecs().clone()))?;
        }
        let version = options.module_versions.get(layout.module()).copied();
        let decoder = layout.decoder(&types, version)?.with_renderer(options.renderer.clone());
        set.add(decoder).map_err(Error::within(layout.name()))?;
        identity += layout.text();
    }
    identity.extend(options.descriptors.iter().map(|set| hex::encode(set.encode())));
    let signature = LayoutSignature::of(&options.layouts, &options.decoders);
    Ok(LogDecoding::new(Arc::new(set), &identity, signature))
}
