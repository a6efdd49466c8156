//! The built-in layouts and definitions, each as its file's name and text.

macro_rules! embed {
    ($folder:literal: $($file:literal),* $(,)?) => {
        &[$(($file, include_str!(concat!("../../", $folder, "/", $file)))),*]
    };
}

pub(super) const LAYOUTS: &[(&str, &str)] = embed!("layouts":
    "auth.toml", "authz.toml", "bank.toml", "capability.toml", "circuit.toml", "consensus.toml",
    "crisis.toml", "distribution.toml", "epochs.toml", "evidence.toml", "feegrant.toml", "gov.toml",
    "group.toml", "ibc.toml", "icacontroller.toml", "icahost.toml", "mint.toml", "nft.toml",
    "params.toml", "protocolpool.toml", "slashing.toml", "staking.toml", "transfer.toml",
    "upgrade.toml", "wasm.toml", "cw20.toml", "cw721.toml",
);

/// Not among [`LAYOUTS`], as it adds a large row for every block.
pub(super) const HISTORICAL_INFO: &[(&str, &str)] =
    embed!("layouts": "staking_historical_info.toml");

pub(super) const PROTOS: &[(&str, &str)] = embed!("proto":
    "auth.proto", "authz.proto", "bank.proto", "base.proto", "capability.proto", "circuit.proto",
    "consensus.proto", "crisis.proto", "distribution.proto", "ed25519.proto", "epochs.proto",
    "evidence.proto", "feegrant.proto", "gogo.proto", "gov.proto", "gov_v1beta1.proto",
    "group.proto", "ibc_accounts.proto", "ibc_accounts_controller.proto", "ibc_accounts_host.proto",
    "ibc_channel.proto", "ibc_channel_v2.proto", "ibc_client.proto", "ibc_client_v2.proto",
    "ibc_commitment.proto", "ibc_connection.proto", "ibc_localhost_v1.proto",
    "ibc_localhost_v2.proto", "ibc_solomachine_v2.proto", "ibc_solomachine_v3.proto",
    "ibc_tendermint.proto", "ibc_transfer.proto", "ibc_wasm.proto", "ics23.proto", "mint.proto",
    "multisig.proto", "multisig_v1beta1.proto", "nft.proto", "params.proto", "protocolpool.proto",
    "scalar.proto", "secp256k1.proto", "secp256r1.proto", "slashing.proto", "staking.proto",
    "storage.proto", "tendermint_abci.proto", "tendermint_crypto.proto", "tendermint_types.proto",
    "tendermint_version.proto", "tx.proto", "tx_signing.proto", "upgrade.proto", "vesting.proto",
    "wasm.proto",
);
