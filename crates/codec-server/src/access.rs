//! Who may call: by host, origin, token and namespace.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::http::uri::Authority;

use crate::jwt::Jwt;
use crate::refusal::Refusal;
use crate::tokens::Tokens;
use crate::watched::{Reload, Watched};
use crate::{Error, Settings};

#[derive(Clone, Default)]
pub(crate) struct Principal {
    pub(crate) name: Option<String>,
    /// `None` for all.
    pub(crate) namespaces: Option<Vec<String>>,
    /// Why its token fails a required claim. It is refused only once the log has its name.
    pub(crate) unmet_claim: Option<String>,
}

impl Principal {
    pub(crate) fn check_namespace(
        &self,
        namespace: Option<&str>,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let limits =
            [self.namespaces.as_ref(), Some(&settings.namespaces).filter(|list| !list.is_empty())];
        match (
            limits
                .into_iter()
                .flatten()
                .all(|allowed| allowed.iter().any(|name| Some(name.as_str()) == namespace)),
            namespace,
        ) {
            (true, _) => Ok(()),
            (false, Some(_)) => Err(Refusal::forbidden("this namespace is not allowed")),
            (false, None) => {
                Err(Refusal::forbidden("name a namespace, in X-Namespace or in the path"))
            }
        }
    }
}

pub(crate) struct Authenticator {
    tokens: Option<Watched<Tokens>>,
    jwt: Option<Jwt>,
}

impl Authenticator {
    pub(crate) fn new(settings: &Settings) -> Result<Authenticator, Error> {
        let tokens = settings.tokens.clone().map(|path| {
            Watched::new(path.display().to_string(), move |watch| {
                watch(&path);
                Tokens::read(&path)
            })
        });
        Ok(Authenticator {
            tokens: tokens.transpose()?,
            jwt: settings.jwt.clone().map(Jwt::new).transpose()?,
        })
    }

    pub(crate) fn reloadable(&self) -> impl Iterator<Item = &dyn Reload> {
        self.tokens.iter().map(|tokens| tokens as _).chain(self.jwt.iter().map(|jwt| jwt as _))
    }

    pub(crate) fn authenticate(&self, headers: &HeaderMap) -> Result<Principal, Refusal> {
        if self.tokens.is_none() && self.jwt.is_none() {
            return Ok(Principal::default());
        }
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let given = given.ok_or_else(|| Refusal::unauthenticated("a bearer token is required"))?;
        // The CLI sends what follows --codec-auth as it is, so the scheme may be missing.
        let token = given
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or(given, |(_, token)| token)
            .trim();
        match (self.tokens.as_ref().and_then(|tokens| tokens.get().find(token)), &self.jwt) {
            (Some(principal), _) => Ok(principal),
            (None, Some(jwt)) => jwt.verify(token),
            (None, None) => Err(Refusal::unauthenticated("the token is not known")),
        }
    }
}

pub(crate) fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A page of any site can reach loopback under its own name, by making that name resolve there.
pub(crate) fn check_host(headers: &HeaderMap, settings: &Settings) -> Result<(), Refusal> {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = |authority: Authority| {
        let is_named = |name: &String| {
            name.eq_ignore_ascii_case(authority.host())
                || name.eq_ignore_ascii_case(authority.as_str())
        };
        is_loopback_host(authority.host()) || settings.hosts.iter().any(is_named)
    };
    if settings.is_on_loopback() && !authority.is_some_and(is_ours) {
        return Err(Refusal::forbidden(
            "the Host header is not a loopback name; allow another with --allow-host",
        ));
    }
    Ok(())
}

/// The request's origin, if it comes from a page.
pub(crate) fn check_origin(
    headers: &HeaderMap,
    settings: &Settings,
) -> Result<Option<HeaderValue>, Refusal> {
    match headers.get(ORIGIN) {
        Some(origin)
            if !settings.origins.iter().any(|allowed| allowed.as_bytes() == origin.as_bytes()) =>
        {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            Err(Refusal::forbidden(format!(
                "the origin {origin:.200} is not allowed; allow it with --allow-origin"
            )))
        }
        origin => Ok(origin.cloned()),
    }
}
