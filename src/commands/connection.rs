//! How to reach a Temporal server, from flags, variables and settings.

use std::path::PathBuf;

use rowcast_temporal::Connection;

use crate::cli::ConnectionFlags;
use crate::config::Config;

const DEFAULT_CONCURRENCY: usize = 8;

pub(super) fn concurrency(given: &ConnectionFlags, config: &Config) -> usize {
    given.concurrency.or(config.concurrency).map_or(DEFAULT_CONCURRENCY, |calls| calls.get().into())
}

/// A flag wins over a variable, which wins over the settings file.
pub(super) fn connection(
    url: &str,
    namespace: Option<&str>,
    given: &ConnectionFlags,
    config: &Config,
) -> anyhow::Result<Connection> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let configured =
        config.namespace.clone().map(|namespace| ("TEMPORAL_NAMESPACE".to_owned(), namespace));
    let mut connection = Connection::parse(url, namespace, variables.chain(configured))?;
    let pem =
        |given: &Option<PathBuf>, inherited: Option<Vec<u8>>, configured: &Option<String>| match (
            given, inherited,
        ) {
            (Some(file), _) => Connection::read_pem(file).map(Some),
            (None, None) => {
                configured.as_ref().map(|file| Connection::read_pem(&config.path(file))).transpose()
            }
            (None, inherited) => Ok(inherited),
        };
    connection.query = given.query.clone().or(config.query.clone());
    connection.tls = given.tls.then_some(true).or(connection.tls).or(config.tls);
    connection.ca_certificate =
        pem(&given.tls_ca, connection.ca_certificate.take(), &config.tls_ca)?;
    connection.client_certificate =
        pem(&given.tls_cert, connection.client_certificate.take(), &config.tls_cert)?;
    connection.client_key = pem(&given.tls_key, connection.client_key.take(), &config.tls_key)?;
    connection.server_name = given
        .tls_server_name
        .clone()
        .or(connection.server_name.take())
        .or(config.tls_server_name.clone());
    Ok(connection)
}
