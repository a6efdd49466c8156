//! JSON Web Tokens, checked against their issuer's public keys.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::access::{Principal, is_loopback_host};
use crate::refusal::Refusal;
use crate::watched::{Reload, Watched, read_text};
use crate::{Error, JwtSettings};

/// Keys from a URL are fetched again this often, ...
const REFRESH: Duration = Duration::from_secs(300);
/// ... and this soon after a token names one that is not among them.
const REFRESH_FOR_NEW_KEY: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_JWKS_BYTES: u64 = 1 << 20;

pub(crate) struct Jwt {
    settings: JwtSettings,
    keys: Watched<Vec<(Option<String>, DecodingKey)>>,
    fetched: Mutex<Instant>,
    saw_unknown_key: AtomicBool,
}

fn is_url(jwks: &str) -> bool {
    jwks.contains("://")
}

impl Jwt {
    pub(crate) fn new(settings: JwtSettings) -> Result<Jwt, Error> {
        let (place, has_loaded) = (settings.jwks.clone(), AtomicBool::new(false));
        let keys = Watched::new(format!("the JWKS {place}"), move |watch| {
            let text = if is_url(&place) {
                fetch(&place)?
            } else {
                watch(Path::new(&place));
                read_text(Path::new(&place))?
            };
            // Emptying the set is how its last key is withdrawn. To start with none is a mistake.
            let is_emptied = has_loaded.swap(true, Ordering::Relaxed)
                && serde_json::from_str::<serde_json::Value>(&text)
                    .is_ok_and(|set| set["keys"] == serde_json::json!([]));
            Some(signing_keys(&text))
                .filter(|keys| !keys.is_empty() || is_emptied)
                .ok_or_else(|| Error(format!("{place} is not a JWKS with a public signing key")))
        });
        Ok(Jwt {
            settings,
            keys: keys?,
            fetched: Mutex::new(Instant::now()),
            saw_unknown_key: AtomicBool::new(false),
        })
    }

    pub(crate) fn verify(&self, token: &str) -> Result<Principal, Refusal> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Refusal::unauthenticated("the token is not known"))?;
        // The library refuses an algorithm that is not of the key's family.
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;

        let mut problem = None;
        for (_, key) in
            self.keys.get().iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid)
        {
            match jsonwebtoken::decode::<Value>(token, key, &validation) {
                Ok(token) => return Ok(self.settings.principal(&token.claims)),
                Err(error) => problem = Some(describe(error.kind())),
            }
        }
        self.saw_unknown_key.fetch_or(problem.is_none(), Ordering::Relaxed);
        Err(Refusal::unauthenticated(format!(
            "the token {}",
            problem.unwrap_or("is signed with a key that the JWKS lacks")
        )))
    }
}

fn describe(problem: &ErrorKind) -> &'static str {
    match problem {
        ErrorKind::ExpiredSignature => "has expired",
        ErrorKind::ImmatureSignature => "is not valid yet",
        ErrorKind::InvalidIssuer => "has another issuer",
        ErrorKind::InvalidAudience => "is for another audience",
        ErrorKind::MissingRequiredClaim(_) => "lacks `exp`, `iss` or `aud`",
        _ => "is not validly signed",
    }
}

/// Keys of kinds that are not supported are left out. So are shared secrets: a JWKS is public.
fn signing_keys(jwks: &str) -> Vec<(Option<String>, DecodingKey)> {
    #[derive(Default, Deserialize)]
    struct Set {
        keys: Vec<Value>,
    }
    let keys = serde_json::from_str::<Set>(jwks)
        .unwrap_or_default()
        .keys
        .into_iter()
        .filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
    let signs = |key: &Jwk| {
        !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
            && key.common.public_key_use != Some(PublicKeyUse::Encryption)
    };
    keys.filter(signs)
        .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)))
        .collect()
}

fn fetch(url: &str) -> Result<String, Error> {
    let is_local =
        url.parse::<hyper::Uri>().is_ok_and(|url| url.host().is_some_and(is_loopback_host));
    if !url.starts_with("https://") && !is_local {
        return Err(Error(format!("the JWKS {url} must be fetched over https")));
    }
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<Certificate<'static>> =
        roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(provider)
        .build();
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_global(Some(FETCH_TIMEOUT))
        .max_redirects(0);
    let config = if is_local { config.proxy(None) } else { config };
    let reply = config.build().new_agent().get(url).call();
    let text = reply.and_then(|mut reply| {
        reply.body_mut().with_config().limit(MAX_JWKS_BYTES).read_to_string()
    });
    text.map_err(|error| Error(format!("cannot fetch the JWKS {url}: {error}")))
}

impl Reload for Jwt {
    fn name(&self) -> &str {
        self.keys.name()
    }

    fn reload(&self, forced: bool) -> Option<Result<(), Error>> {
        let mut fetched = self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        let patience = if self.saw_unknown_key.load(Ordering::Relaxed) {
            REFRESH_FOR_NEW_KEY
        } else {
            REFRESH
        };
        let is_due = is_url(&self.settings.jwks) && fetched.elapsed() >= patience;
        if is_due {
            *fetched = Instant::now();
            self.saw_unknown_key.store(false, Ordering::Relaxed);
        }
        self.keys.reload(forced || is_due)
    }
}
