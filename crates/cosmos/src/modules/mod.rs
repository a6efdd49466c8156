//! The decoder for one chain: the user's layouts, then the built-in modules.

mod accounts;
mod dialect;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rowcast_table::{DecoderSet, Descriptors, Layout, Types};

use crate::context::Context;
use crate::{Error, Options};
use accounts::Accounts;
use dialect::Cosmos;

macro_rules! embed {
    ($folder:literal: $($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../../", $folder, "/", $file)))),*]
    };
}

const LAYOUTS: &[(&str, &str)] = embed!("layouts": "auth.toml", "bank.toml", "staking.toml");

const PROTOS: &[(&str, &str)] = embed!("proto":
    "auth.proto", "bank.proto", "base.proto", "ed25519.proto", "gogo.proto", "multisig.proto",
    "secp256k1.proto", "secp256r1.proto", "staking.proto", "vesting.proto",
);

/// The decoder for `stores`. A store whose module has an unknown version is left undecoded, with a
/// warning: its keys may look right and mean something else.
pub(crate) fn decoder(
    context: &Context,
    stores: &[String],
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<DecoderSet, Error> {
    let built_in =
        LAYOUTS.iter().map(|(name, text)| Layout::parse(name, text).map_err(Error::settings));
    let built_in: Vec<Layout> = built_in.collect::<Result<_, _>>()?;
    let version = |layout: &Layout| context.module_versions.get(layout.module()).copied();
    let mut applies = |layout: &&Layout| match version(layout) {
        _ if !stores.iter().any(|store| store == layout.store()) => false,
        Some(version) if !layout.describes(version) => {
            let (store, module) = (layout.store(), layout.module());
            warnings.push(format!(
                "module `{module}` has version {version}, which {} does not describe, so store \
                 `{store}` is in raw_entries. If you know that it has the layout of version N, pass \
                 --module-version {module}=N",
                layout.name()
            ));
            false
        }
        _ => true,
    };
    let custom: Vec<&Layout> = options.layouts.iter().filter(&mut applies).collect();
    let built_in: Vec<&Layout> = built_in.iter().filter(&mut applies).collect();

    let mut set = DecoderSet::new();
    if custom.is_empty() && built_in.is_empty() {
        return Ok(set);
    }
    let dialect = Arc::new(Cosmos::new(context)?);
    let own = Descriptors::compile(PROTOS).map_err(Error::settings)?;
    // Built-in tables keep their shape whatever the user loads; the user's tables follow the user's.
    let own_first =
        Types::with_dialect([&own].into_iter().chain(&options.descriptors), dialect.clone());
    let own_last = Types::with_dialect(options.descriptors.iter().chain([&own]), dialect.clone())
        .with_renderer(options.renderer.clone());

    for (layouts, types) in [(&custom, &own_last), (&built_in, &own_first)] {
        for layout in layouts {
            let decoder = layout.decoder(types, version(layout)).map_err(Error::settings)?;
            set.add(decoder)
                .map_err(|error| Error::settings(format!("{error}; rename it in your layout")))?;
        }
    }
    if built_in.iter().any(|layout| layout.store() == accounts::STORE) {
        let accounts = Accounts::new(own_first, dialect.account.clone());
        accounts.and_then(|accounts| set.add(accounts)).map_err(Error::settings)?;
    }
    Ok(set)
}
