//! How to reach a Temporal server.

use std::path::PathBuf;

use rowcast_temporal::Connection;

use crate::Error;

/// What a server's URL does not say. Credentials come only from the `TEMPORAL_*` variables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConnectionSettings {
    /// The namespace of history files, or of a server whose URL names none.
    pub namespace: Option<String>,
    /// Whether to use TLS. By default it is used with an API key or any certificate.
    pub tls: Option<bool>,
    /// The authority to trust in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS.
    pub tls_cert: Option<PathBuf>,
    /// Its key.
    pub tls_key: Option<PathBuf>,
    /// The name in the server's certificate, if that is not the host.
    pub tls_server_name: Option<String>,
}

impl ConnectionSettings {
    /// These settings win over the variables, which win over `fallback`.
    pub(super) fn resolve(&self, url: &str, fallback: Self) -> Result<Connection, Error> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let namespace = fallback.namespace.map(|name| ("TEMPORAL_NAMESPACE".to_owned(), name));
        let mut connection =
            Connection::parse(url, self.namespace.as_deref(), variables.chain(namespace))?;
        connection.tls = self.tls.or(connection.tls).or(fallback.tls);
        connection.server_name =
            self.tls_server_name.clone().or(connection.server_name).or(fallback.tls_server_name);
        for (pem, own, fallback) in [
            (&mut connection.ca_certificate, &self.tls_ca, fallback.tls_ca),
            (&mut connection.client_certificate, &self.tls_cert, fallback.tls_cert),
            (&mut connection.client_key, &self.tls_key, fallback.tls_key),
        ] {
            match (own, &pem, &fallback) {
                (Some(file), ..) | (None, None, Some(file)) => {
                    *pem = Some(Connection::read_pem(file)?);
                }
                _ => {}
            }
        }
        Ok(connection)
    }
}
