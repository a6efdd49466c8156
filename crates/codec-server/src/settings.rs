use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use rowcast_serve::JwtSettings;
use rowcast_serve::setting::{Keyrings, comma_separated, keyrings, one_or_many};
use serde::Deserialize;

/// Why the server cannot start, or cannot reload a file. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error(transparent)]
    Serve(#[from] rowcast_serve::Error),
    #[error(transparent)]
    Keyring(#[from] rowcast_payload::Error),
    #[error("{0} is not a loopback address, and the server would decrypt for whoever reaches it")]
    Unauthenticated(SocketAddr),
    #[error("`{0}` is not one origin, such as http://localhost:8233")]
    Origin(String),
    #[error("the display prefix must be one segment of a path")]
    DisplayPrefix,
    #[error("a certificate and its key go together")]
    IncompleteTls,
    #[error("a JWKS, an issuer and an audience go together, and every rule for JWTs needs them")]
    IncompleteJwt,
    #[error("`{0}` names no claim and value")]
    JwtRequirement(String),
}

/// How a [`Server`](crate::Server) behaves: the section `[codec_server]` of `rowcast.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the manual's page on the codec server describes each key")]
pub struct Settings {
    #[serde(deserialize_with = "keyrings")]
    pub keyring: Keyrings,
    pub listen: Option<String>,
    pub display_prefix: Option<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub allow_origin: Vec<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub allow_host: Vec<String>,
    #[serde(deserialize_with = "comma_separated")]
    pub allow_namespace: Vec<String>,
    pub token_file: Option<PathBuf>,
    pub jwks: Option<String>,
    pub jwt_issuer: Option<String>,
    pub jwt_audience: Option<String>,
    pub jwt_namespaces_claim: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub jwt_require: Vec<String>,
    pub jwt_allow_any: bool,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub allow_unauthenticated: bool,
    pub max_body: Option<usize>,
}

impl Settings {
    pub(crate) fn display_prefix(&self) -> &str {
        self.display_prefix.as_deref().map_or("display", |prefix| prefix.trim_matches('/'))
    }

    /// Refuses what is unsafe, and brings origins to the form in which requests have them.
    pub(crate) fn check(&mut self, address: SocketAddr) -> Result<(), Error> {
        let has_tokens = self.token_file.is_some() || self.jwt()?.is_some();
        if !is_loopback(address) && !has_tokens && !self.allow_unauthenticated {
            return Err(Error::Unauthenticated(address));
        }
        for origin in &mut self.allow_origin {
            *origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
            let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
            if host.is_none_or(|host| host.is_empty() || host.contains(['/', '*'])) {
                return Err(Error::Origin(origin.clone()));
            }
            let default_port = if origin.starts_with("https") { ":443" } else { ":80" };
            *origin = origin.strip_suffix(default_port).unwrap_or(origin).to_owned();
        }
        if self.display_prefix().is_empty() || self.display_prefix().contains('/') {
            return Err(Error::DisplayPrefix);
        }
        Ok(())
    }

    pub(crate) fn jwt(&self) -> Result<Option<JwtSettings>, Error> {
        let (namespaces_claim, allow_any) = (self.jwt_namespaces_claim.clone(), self.jwt_allow_any);
        let has_rule = namespaces_claim.is_some() || allow_any || !self.jwt_require.is_empty();
        let mut jwt = match (self.jwks.clone(), self.jwt_issuer.clone(), self.jwt_audience.clone())
        {
            (None, None, None) if !has_rule => return Ok(None),
            (Some(jwks), Some(issuer), Some(audience)) => {
                let required_claims = BTreeMap::new();
                JwtSettings { jwks, issuer, audience, namespaces_claim, required_claims, allow_any }
            }
            _ => return Err(Error::IncompleteJwt),
        };
        for rule in &self.jwt_require {
            let (claim, value) =
                rule.split_once('=').ok_or_else(|| Error::JwtRequirement(rule.clone()))?;
            jwt.required_claims.entry(claim.into()).or_default().push(value.into());
        }
        Ok(Some(jwt))
    }
}

pub(crate) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
