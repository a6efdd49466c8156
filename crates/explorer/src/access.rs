//! Keeps other users away from the database, and other sites' pages, which the user's browser also runs.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;

use super::token::Token;

pub struct Access {
    /// Names that it is reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// Needed for data. The page itself holds none, and is given to anyone.
    pub token: Option<Token>,
}

impl Access {
    /// A link from another site may open the page, but nothing there may ask `for_data`.
    pub fn check(&self, headers: &HeaderMap, for_data: bool) -> Result<(), &'static str> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = header(HOST.as_str()).unwrap_or_default();
        // Another site can point a name of its own at this machine, but cannot be called by an address.
        let is_known = |name: &str| {
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self
                    .hosts
                    .iter()
                    .map(String::as_str)
                    .chain(["localhost"])
                    .any(|known| known.eq_ignore_ascii_case(name))
        };
        if !host.parse::<Authority>().is_ok_and(|authority| is_known(authority.host())) {
            return Err("this host name is not known; pass it as --allow-host");
        }
        let is_own = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host))
        };
        let is_foreign = header(ORIGIN.as_str()).is_some_and(|origin| !is_own(origin))
            || for_data
                && header("sec-fetch-site")
                    .is_some_and(|site| !matches!(site, "same-origin" | "none"));
        if is_foreign { Err("only the explorer's own page may ask this") } else { Ok(()) }
    }
}
