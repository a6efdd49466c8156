//! The sections `[codec_server]` and `[explore]`.
#![allow(missing_docs, reason = "the manual's pages on the two servers describe each key")]

use std::num::NonZero;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Keyrings, file};

/// The section `[codec_server]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CodecServerSettings {
    /// Keyrings that nothing else uses.
    #[serde(deserialize_with = "file::keyrings")]
    pub keyring: Keyrings,
    pub listen: Option<String>,
    pub display_prefix: Option<String>,
    #[serde(deserialize_with = "file::comma_separated")]
    pub allow_origin: Vec<String>,
    #[serde(deserialize_with = "file::comma_separated")]
    pub allow_host: Vec<String>,
    #[serde(deserialize_with = "file::comma_separated")]
    pub allow_namespace: Vec<String>,
    pub token_file: Option<PathBuf>,
    pub jwks: Option<String>,
    pub jwt_issuer: Option<String>,
    pub jwt_audience: Option<String>,
    pub jwt_namespaces_claim: Option<String>,
    #[serde(deserialize_with = "file::one_or_many")]
    pub jwt_require: Vec<String>,
    pub jwt_allow_any: bool,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub allow_unauthenticated: bool,
    pub max_body: Option<usize>,
}

/// The section `[explore]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ExplorerSettings {
    pub listen: Option<String>,
    pub time_limit: Option<NonZero<u32>>,
    #[serde(deserialize_with = "file::comma_separated")]
    pub allow_host: Vec<String>,
    pub allow_unauthenticated: bool,
}
