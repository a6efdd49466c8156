//! What each server needs.

use std::net::{SocketAddr, ToSocketAddrs};

/// Reads `HOST:PORT`. A port alone is on loopback.
///
/// # Errors
/// If it is neither.
pub fn listen_address(listen: &str) -> Result<SocketAddr, String> {
    let found = match listen.trim_start_matches(':').parse::<u16>() {
        Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
        Err(_) => listen.to_socket_addrs(),
    };
    let first = found.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first
        .ok_or_else(|| format!("`{listen}` is not an address to listen on, such as 127.0.0.1:8081"))
}
