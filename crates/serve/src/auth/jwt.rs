//! JSON Web Tokens, checked against their issuer's public keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::{JwtSettings, Principal};
use crate::{Error, Refusal, Reloader, Watched};

/// How often keys from a URL are fetched again.
const REFRESH: Duration = Duration::from_secs(300);
/// The same, once a token has named a key that is not among them.
const REFRESH_FOR_NEW_KEY: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_JWKS_BYTES: u64 = 1 << 20;

pub(super) struct Jwt {
    settings: JwtSettings,
    /// Each with its id.
    keys: Watched<Vec<(Option<String>, DecodingKey)>>,
    saw_unknown_key: Arc<AtomicBool>,
}

impl Jwt {
    pub(super) fn new(settings: JwtSettings, reloader: &Reloader) -> Result<Jwt, Error> {
        settings.check()?;
        let place = settings.jwks.clone();
        let is_url = place.contains("://");
        let saw_unknown_key = Arc::new(AtomicBool::new(false));
        let (is_urgent, mut fetched) = (Arc::clone(&saw_unknown_key), Instant::now());
        let is_due = move || {
            let wait =
                if is_urgent.load(Ordering::Relaxed) { REFRESH_FOR_NEW_KEY } else { REFRESH };
            if !is_url || fetched.elapsed() < wait {
                return false;
            }
            fetched = Instant::now();
            is_urgent.store(false, Ordering::Relaxed);
            true
        };
        let mut has_loaded = false;
        let keys =
            reloader.watch_or_refresh(format!("the JWKS {place}"), is_due, move |files| {
                let text = if is_url { fetch(&place)? } else { files.read_text(place.as_ref())? };
                let set = serde_json::from_str::<Value>(&text).unwrap_or_default();
                let listed = set["keys"].as_array();
                let keys: Vec<_> = listed.into_iter().flatten().filter_map(signing_key).collect();
                // Emptying the set is how its last key is withdrawn. To start with none is a mistake.
                let is_emptied = has_loaded && listed.is_some_and(Vec::is_empty);
                if keys.is_empty() && !is_emptied {
                    return Err(Error::jwks(&place, "it is not a set with a public signing key"));
                }
                has_loaded = true;
                Ok(keys)
            })?;
        Ok(Jwt { settings, keys, saw_unknown_key })
    }

    pub(super) fn verify(&self, token: &str) -> Result<Principal, Refusal> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Refusal::unauthenticated("the token is not known"))?;
        // The library refuses an algorithm that is not of the key's family.
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;

        let mut problem = None;
        let keys = self.keys.get();
        for (_, key) in keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid) {
            match jsonwebtoken::decode::<Value>(token, key, &validation) {
                Ok(token) => return Ok(self.settings.principal(&token.claims)),
                Err(error) => problem = Some(describe(error.kind())),
            }
        }
        self.saw_unknown_key.fetch_or(problem.is_none(), Ordering::Relaxed);
        let problem = problem.unwrap_or("is signed with a key that the JWKS lacks");
        Err(Refusal::unauthenticated(format!("the token {problem}")))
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

/// `None` for a kind of key that is not supported, and for a shared secret, as a JWKS is public.
fn signing_key(key: &Value) -> Option<(Option<String>, DecodingKey)> {
    let key = Jwk::deserialize(key).ok()?;
    let is_secret = matches!(key.algorithm, AlgorithmParameters::OctetKey(_));
    if is_secret || key.common.public_key_use == Some(PublicKeyUse::Encryption) {
        return None;
    }
    Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
}

fn fetch(url: &str) -> Result<String, Error> {
    let is_safe =
        |server: &hyper::Uri| url.starts_with("https://") || rowcast_http::is_loopback(server);
    let Some(server) = url.parse().ok().filter(is_safe) else {
        return Err(Error::jwks(url, "it must be fetched over https"));
    };
    let config = rowcast_http::config(&server)
        .http_status_as_error(true)
        .timeout_global(Some(FETCH_TIMEOUT));
    let failed = |error| Error::jwks(url, error);
    let mut reply = config.build().new_agent().get(url).call().map_err(failed)?;
    reply.body_mut().with_config().limit(MAX_JWKS_BYTES).read_to_string().map_err(failed)
}
