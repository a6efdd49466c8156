//! The options for a chain.

use anyhow::{Context, bail};
use rowcast_cosmos::Options;

use crate::cli::{DecodingFlags, IndexFlags, LayoutFlags, ReadingFlags};
use crate::config::Config;
use crate::decoding::Decoding;
use crate::inputs;

pub(crate) fn reading_options(flags: &ReadingFlags, config: &Config) -> anyhow::Result<Options> {
    let keys = DecodingFlags {
        keyring: flags.keyring.clone(),
        decrypt: flags.decrypt,
        ..DecodingFlags::default()
    };
    chain_options(&flags.layouts, config, &Decoding::load(&keys, &flags.proto.proto, config)?)
}

/// Those that say how to decode.
pub(crate) fn chain_options(
    flags: &LayoutFlags,
    config: &Config,
    decoding: &Decoding,
) -> anyhow::Result<Options> {
    let mut options = Options::default();
    options.renderer = decoding.options.renderer.clone();
    options.descriptors.clone_from(&decoding.descriptors);
    options.historical_info = flags.historical_info || config.historical_info;
    options.strict = flags.strict || config.strict;
    options.bech32_prefix = flags.bech32_prefix.clone().or(config.bech32_prefix.clone());
    options.module_versions =
        config.module_version.clone().into_iter().chain(flags.module_version.clone()).collect();
    for path in config.paths(&flags.layout, &config.layout) {
        options.layouts.extend(inputs::layouts(&path)?);
    }
    Ok(options)
}

pub(super) fn options(
    flags: &IndexFlags,
    config: &Config,
    decoding: &Decoding,
) -> anyhow::Result<Options> {
    let names = |given: &[String], configured: &[String]| {
        if given.is_empty() { configured } else { given }.to_vec()
    };
    let configured_hash = config.app_hash.as_deref().map(str::parse).transpose();

    let IndexFlags { source: flags, following: given } = flags;
    let mut options = chain_options(&flags.layouts, config, decoding)?;
    options.height = flags.height.or(config.height);
    options.app_hash =
        flags.app_hash.or(configured_hash.with_context(|| config.file.display().to_string())?);
    options.memory_stores = names(&flags.memory_store, &config.memory_store);
    options.only = names(&flags.only, &config.only);
    options.from = given.from.or(config.from);
    options.resync = given.resync || config.resync;
    options.leniency.allow_partial = given.allow_partial || config.allow_partial;
    options.leniency.allow_gaps = given.allow_gaps || config.allow_gaps;
    options.follow = given.follow || config.follow && flags.height.is_none();
    if options.follow && options.height.is_some() {
        bail!("--height is where to stop, and --follow does not; --from is where to begin");
    }
    Ok(options)
}
