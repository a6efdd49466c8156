//! Keeps out other users, and other sites' pages, which the user's browser also runs.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use rowcast_serve::Refusal;
use sha2::{Digest, Sha256};

pub(crate) struct Access {
    /// Names that it is reached by, besides `localhost` and addresses.
    pub(crate) hosts: Vec<String>,
    /// The secret that data needs. The page itself holds no data, and is given to anyone.
    ///
    /// It is never a cookie: a browser sends those to every port of a host, and so to other users.
    pub(crate) token: Option<String>,
}

/// A token is new for each run, and is no setting, which a process list could show.
pub(crate) fn new_token() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

/// A link from another site may open the page, but nothing there may ask for data.
pub(crate) async fn guard(
    State(access): State<Arc<Access>>,
    request: Request,
) -> Result<Request, Refusal> {
    if !rowcast_serve::is_address_or_named(request.headers(), &access.hosts) {
        return Err(Refusal::forbidden("this host name is not known; add it to `allow_host`"));
    }
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header("host").unwrap_or_default();
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host))
    };
    let is_for_data = request.uri().path().starts_with("/api/");
    let is_cross_site = !matches!(header("sec-fetch-site"), None | Some("same-origin" | "none"));
    if !header("origin").is_none_or(is_own) || (is_for_data && is_cross_site) {
        return Err(Refusal::forbidden("only the explorer's own page may ask this"));
    }
    if is_for_data && access.token.as_ref().is_some_and(|token| !has_token(&request, token)) {
        let advice = "Open the link that the explorer printed when it started. It has the token, which is new for each run.";
        return Err(Refusal::unauthenticated(advice));
    }
    Ok(request)
}

fn has_token(request: &Request, token: &str) -> bool {
    // A proxy in front may need `Authorization` for a login of its own.
    let in_header = request.headers().get("rowcast-token").and_then(|value| value.to_str().ok());
    let query = request.uri().query().unwrap_or_default();
    let given = in_header.or(query.split('&').find_map(|pair| pair.strip_prefix("token=")));
    // Hashes are compared, so that the time this takes says nothing of the token.
    given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(token))
}
