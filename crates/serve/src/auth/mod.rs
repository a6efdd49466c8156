//! Who is calling, by a static token or a JWT.

mod claims;
mod jwt;
mod principal;
mod tokens;

use std::path::PathBuf;

use axum::http::{HeaderMap, header};

use crate::{Error, Refusal, Reloader, Watched};
pub use claims::JwtSettings;
use jwt::Jwt;
pub use principal::Principal;
use tokens::Tokens;

/// Checks bearer tokens. With neither a file of them nor JWTs, it lets everyone in.
pub struct Authenticator {
    tokens: Option<Watched<Tokens>>,
    jwt: Option<Jwt>,
}

impl Authenticator {
    /// Each line of `token_file` has a token, and then its namespaces if it is not for all.
    ///
    /// # Errors
    /// If the file or the issuer's keys cannot be used, or `jwt` has no usable rule.
    pub fn new(
        token_file: Option<PathBuf>,
        jwt: Option<JwtSettings>,
        reloader: &Reloader,
    ) -> Result<Authenticator, Error> {
        Ok(Authenticator {
            jwt: jwt.map(|settings| Jwt::new(settings, reloader)).transpose()?,
            tokens: token_file.map(|path| Tokens::watch(path, reloader)).transpose()?,
        })
    }

    /// The bearer of the request's token, who must still be [authorized](Principal::authorize).
    ///
    /// # Errors
    /// If a token is needed, and it is missing, unknown or invalid.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Principal, Refusal> {
        if self.tokens.is_none() && self.jwt.is_none() {
            return Ok(Principal::default());
        }
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let given = given.ok_or_else(|| Refusal::unauthenticated("a bearer token is required"))?;
        // Temporal's CLI sends what the user typed as it is, so the scheme may be missing.
        let token = match given.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
            _ => given.trim(),
        };
        match (self.tokens.as_ref().and_then(|tokens| tokens.get().find(token)), &self.jwt) {
            (Some(principal), _) => Ok(principal),
            (None, Some(jwt)) => jwt.verify(token),
            (None, None) => Err(Refusal::unauthenticated("the token is not known")),
        }
    }
}
