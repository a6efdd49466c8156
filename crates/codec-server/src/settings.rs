use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use rowcast_payload::{Compression, MessageTypes};

/// Why the server cannot start, or cannot take up a changed file. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn new(message: impl ToString) -> Error {
        Error(message.to_string())
    }
}

/// How a [`Server`](crate::Server) behaves. Files are read again when they change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where to listen; `127.0.0.1:8081` by default.
    pub listen: SocketAddr,
    /// The keyring for namespaces that have none of their own.
    pub keyring: Option<PathBuf>,
    /// Keyrings by namespace.
    pub namespace_keyrings: BTreeMap<String, PathBuf>,
    /// How `/encode` compresses.
    pub compression: Compression,
    /// The messages that the display routes show as JSON.
    pub types: MessageTypes,
    /// The first segment of the display routes' paths; `display` by default.
    pub display_prefix: String,
    /// The origins whose pages may call, such as `http://localhost:8233`.
    pub origins: Vec<String>,
    /// Names besides `localhost` that a server on loopback answers to, as behind a proxy.
    pub hosts: Vec<String>,
    /// The only namespaces to serve; all if it is empty.
    pub namespaces: Vec<String>,
    /// A file of bearer tokens. Each line has one, and optionally the namespaces that it is for.
    pub tokens: Option<PathBuf>,
    /// Accept JSON Web Tokens.
    pub jwt: Option<JwtSettings>,
    /// PEM files of a certificate chain and of its key, to serve HTTPS.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Listen beyond loopback without authentication.
    pub allow_unauthenticated: bool,
    /// The largest request body; 16 MiB by default.
    pub max_body_bytes: usize,
}

/// Which JSON Web Tokens to accept.
///
/// An issuer may serve strangers too, as Temporal Cloud's does. So a server starts only with
/// `namespaces_claim`, `required_claims` or `allow_any`. A token must pass each that is set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JwtSettings {
    /// The issuer's public keys: an `https` URL, or a file.
    pub jwks: String,
    /// The `iss` that a token must have.
    pub issuer: String,
    /// The `aud` that a token must have.
    pub audience: String,
    /// A claim that lists the bearer's namespaces, each as `name` or as `name:role`.
    pub namespaces_claim: Option<String>,
    /// Claims that a token must have, each with one of its values. `*@example.com` stands for every
    /// address at that domain.
    pub required_claims: BTreeMap<String, Vec<String>>,
    /// Start without either, so that any token of the issuer and audience opens every namespace.
    pub allow_any: bool,
}

impl JwtSettings {
    /// Accepts tokens of `issuer` for `audience`, signed by a key in `jwks`. It still needs a rule.
    pub fn new(jwks: String, issuer: String, audience: String) -> JwtSettings {
        JwtSettings {
            jwks,
            issuer,
            audience,
            namespaces_claim: None,
            required_claims: BTreeMap::new(),
            allow_any: false,
        }
    }
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            listen: (Ipv4Addr::LOCALHOST, 8081).into(),
            keyring: None,
            namespace_keyrings: BTreeMap::new(),
            compression: Compression::None,
            types: MessageTypes::new(),
            display_prefix: "display".into(),
            origins: Vec::new(),
            hosts: Vec::new(),
            namespaces: Vec::new(),
            tokens: None,
            jwt: None,
            tls: None,
            allow_unauthenticated: false,
            max_body_bytes: 16 << 20,
        }
    }
}

impl Settings {
    pub(crate) fn is_on_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    /// Refuses what is unsafe, and brings names to the form in which requests have them.
    pub(crate) fn checked(mut self) -> Result<Settings, Error> {
        if !self.is_on_loopback()
            && self.tokens.is_none()
            && self.jwt.is_none()
            && !self.allow_unauthenticated
        {
            return Err(Error(format!(
                "{} is not a loopback address, and the server would decrypt for whoever reaches it. \
                 Give --token-file or --jwks, or if something else guards it, --allow-unauthenticated",
                self.listen
            )));
        }
        if let Some(jwt) = &self.jwt {
            jwt.check()?;
        }
        for origin in &mut self.origins {
            *origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
            let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
            if host.is_none_or(|host| host.is_empty() || host.contains(['/', '*'])) {
                return Err(Error(format!(
                    "`{origin}` is not one origin, such as http://localhost:8233"
                )));
            }
            let default_port = if origin.starts_with("https") { ":443" } else { ":80" };
            *origin = origin.strip_suffix(default_port).unwrap_or(origin).to_owned();
        }
        self.display_prefix = self.display_prefix.trim_matches('/').to_owned();
        if self.display_prefix.is_empty() || self.display_prefix.contains('/') {
            return Err(Error::new("the display prefix must be one segment of a path"));
        }
        Ok(self)
    }
}
