//! The layouts that a run has, and the built-in definitions.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rowcast_table::document::DocumentError;
use rowcast_table::{Layout, NamedDecoder};
use sha2::{Digest, Sha256};

use crate::contracts::parse_layouts;
use crate::{Error, Options, Result};

/// Each file's name and text.
macro_rules! embed {
    ($folder:literal: $($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../", $folder, "/", $file)))),*]
    };
}

pub(crate) const LAYOUTS: &[(&str, &str)] = embed!("layouts":
    "auth.toml", "authz.toml", "bank.toml", "capability.toml", "circuit.toml", "consensus.toml",
    "crisis.toml", "distribution.toml", "epochs.toml", "evidence.toml", "feegrant.toml", "gov.toml",
    "group.toml", "ibc.toml", "icacontroller.toml", "icahost.toml", "mint.toml", "nft.toml",
    "params.toml", "protocolpool.toml", "slashing.toml", "staking.toml", "transfer.toml",
    "upgrade.toml", "wasm.toml", "cw20.toml", "cw721.toml",
);

/// Not among [`LAYOUTS`], as it adds a large row for every block.
const HISTORICAL_INFO: &[(&str, &str)] = embed!("layouts": "staking_historical_info.toml");

pub(crate) const PROTOS: &[(&str, &str)] = embed!("proto":
    "auth.proto", "authz.proto", "bank.proto", "base.proto", "bls12_381.proto", "capability.proto",
    "circuit.proto", "consensus.proto", "crisis.proto", "distribution.proto", "ed25519.proto",
    "epochs.proto", "evidence.proto", "feegrant.proto", "gogo.proto", "gov.proto",
    "gov_v1beta1.proto", "group.proto", "ibc_accounts.proto", "ibc_accounts_controller.proto",
    "ibc_accounts_host.proto", "ibc_attestations.proto", "ibc_channel.proto",
    "ibc_channel_v2.proto", "ibc_client.proto", "ibc_client_v2.proto", "ibc_commitment.proto",
    "ibc_connection.proto", "ibc_gmp.proto", "ibc_localhost_v1.proto", "ibc_localhost_v2.proto",
    "ibc_rate_limiting.proto", "ibc_solomachine_v1.proto", "ibc_solomachine_v2.proto",
    "ibc_solomachine_v3.proto", "ibc_tendermint.proto", "ibc_transfer.proto", "ibc_wasm.proto",
    "ics23.proto", "mint.proto", "mldsa65.proto", "multisig.proto", "multisig_v1beta1.proto",
    "nft.proto", "params.proto", "protocolpool.proto", "scalar.proto", "secp256k1.proto",
    "secp256k1eth.proto", "secp256r1.proto", "slashing.proto", "staking.proto", "storage.proto",
    "tendermint_abci.proto", "tendermint_crypto.proto", "tendermint_types.proto",
    "tendermint_version.proto", "tx.proto", "tx_signing.proto", "upgrade.proto", "vesting.proto",
    "wasm.proto", "wasm_v1beta1.proto",
);

/// Goes up when the same settings give other rows, so that stored tables are brought up to date.
pub(crate) const REVISION: u32 = 1;

fn parse(files: &[(&str, &str)]) -> Result<Vec<Layout>, DocumentError> {
    let layouts = files.iter().map(|(name, text)| parse_layouts(name, text));
    Ok(layouts.collect::<Result<Vec<_>, _>>()?.concat())
}

pub(crate) fn is_built_in(layout: &Layout) -> bool {
    LAYOUTS.iter().chain(HISTORICAL_INFO).any(|(_, text)| *text == layout.text())
}

/// In the order in which they are tried: the user's, and then the built-in ones.
pub(crate) fn all(options: &Options) -> Result<Vec<Layout>> {
    static BUILT_IN: LazyLock<Result<Vec<Layout>, DocumentError>> =
        LazyLock::new(|| parse(LAYOUTS));
    let optional = parse(if options.historical_info { HISTORICAL_INFO } else { &[] })
        .map_err(Error::settings)?;
    Ok([&options.layouts[..], &optional, BUILT_IN.as_ref().map_err(Error::settings)?].concat())
}

/// The keys of `layout` that may take entries from one of `built_in`, in words.
pub(crate) fn overlaps_of(layout: &Layout, built_in: &[Layout]) -> impl Iterator<Item = String> {
    let keys = built_in.iter().flat_map(|other| layout.overlaps(other));
    keys.map(|key| format!("`{key}` of store `{}`", layout.store()))
}

/// The keys of the user's layouts that may take entries from a built-in one.
pub(crate) fn overlaps(options: &Options) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let layouts = all(options)?;
    let (own, built_in) = layouts.split_at(options.layouts.len());
    for layout in own {
        found.extend(overlaps_of(layout, built_in));
    }
    // A decoder does not list its keys, so it may take any of its store's.
    for NamedDecoder { name, decoder } in &options.decoders {
        match decoder.store() {
            Some(store) if built_in.iter().all(|layout| layout.store() != store) => continue,
            Some(store) => found.insert(format!("the keys of decoder `{name}` in store `{store}`")),
            None => found.insert(format!("the keys of decoder `{name}` in any store")),
        };
    }
    Ok(found)
}

pub(crate) fn settings_hash(options: &Options) -> Result<String> {
    let Options { only, bech32_prefix, module_versions, descriptors, .. } = options;
    let version = env!("CARGO_PKG_VERSION");
    let mut hash = Sha256::new_with_prefix(
        serde_json::json!([version, REVISION, only, bech32_prefix, module_versions]).to_string(),
    );
    all(options)?.iter().for_each(|layout| hash.update(layout.text()));
    PROTOS.iter().for_each(|(_, text)| hash.update(text));
    descriptors.iter().for_each(|set| hash.update(set.encode()));
    for own in &options.decoders {
        hash.update(format!("decoder {:?}", own.name));
    }
    Ok(hex::encode(&hash.finalize()[..16]))
}
