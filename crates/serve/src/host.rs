//! Where a server listens, and the names that it answers to.
//!
//! Any site can make its own name resolve to this machine, and its pages can then call a local
//! server. Only the `Host` header tells such a request from the user's.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};

use crate::Error;

/// Reads `HOST:PORT`. A port alone is on loopback.
///
/// # Errors
/// If it is neither.
pub fn listen_address(listen: &str) -> Result<SocketAddr, Error> {
    if let Ok(port) = listen.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses = listen.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| Error::Address(listen.to_owned()))
}

/// Whether `Host` is `localhost`, a loopback address or one of `names`, which may have ports.
pub fn is_loopback_or_named(headers: &HeaderMap, names: &[String]) -> bool {
    authority(headers).is_some_and(|it| {
        is_loopback(it.host()) || is_among(it.host(), names) || is_among(it.as_str(), names)
    })
}

/// Whether `Host` is `localhost`, any IP address or one of `names`.
pub fn is_address_or_named(headers: &HeaderMap, names: &[String]) -> bool {
    authority(headers).is_some_and(|it| {
        is_loopback(it.host()) || address(it.host()).is_some() || is_among(it.host(), names)
    })
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.is_loopback())
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    headers.get(header::HOST)?.as_bytes().try_into().ok()
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_among(host: &str, names: &[String]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(host))
}
