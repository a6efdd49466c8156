//! What each of rowcast's HTTP clients needs, once.

use std::net::IpAddr;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// Whether `server` is on this machine.
pub fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

/// The settings of a client of `server`.
///
/// It trusts the system's roots, and takes no status for an error. It follows no redirect, so that
/// credentials reach no other host. It uses the environment's proxy, except for loopback.
pub fn config(server: &Uri) -> ConfigBuilder<AgentScope> {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = Vec::from_iter(roots.iter().map(|der| Certificate::from_der(der).to_owned()));
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .max_redirects(0)
        .http_status_as_error(false);
    if is_loopback(server) { config.proxy(None) } else { config }
}
