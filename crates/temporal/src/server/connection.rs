//! Where a server is, and how to prove who is asking.

use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::{DEFAULT_NAMESPACE, Error};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7233";

/// One namespace of one server. It displays as its URL, and never shows a credential.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// `HOST:PORT`.
    pub address: String,
    /// The namespace.
    pub namespace: String,
    /// A visibility query that limits the runs.
    pub query: Option<String>,
    /// Whether to use TLS. By default it is used with an API key or any certificate.
    pub tls: Option<bool>,
    /// The authority to trust in place of the system's, as PEM.
    pub ca_certificate: Option<Vec<u8>>,
    /// The name that the server's certificate must have, if it is not the host's.
    pub server_name: Option<String>,
    /// For mutual TLS, as PEM.
    pub client_certificate: Option<Vec<u8>>,
    /// Its key, as PEM.
    pub client_key: Option<Vec<u8>>,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// Further gRPC metadata.
    pub metadata: Vec<(String, String)>,
}

impl Connection {
    /// Whether `text` is meant for [`Connection::parse`].
    pub fn is_url(text: &str) -> bool {
        text.trim_start().get(..9).is_some_and(|scheme| scheme.eq_ignore_ascii_case("temporal:"))
    }

    /// Reads `temporal://HOST:PORT/NAMESPACE`. What it leaves out, and all credentials, come from
    /// the `TEMPORAL_*` names among `variables`, as for Temporal's CLI; `namespace` comes before those.
    ///
    /// # Errors
    /// If the URL or a variable has a mistake, or a certificate's file cannot be read.
    pub fn parse(
        url: &str,
        namespace: Option<&str>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Connection, Error> {
        let variables: Vec<(String, String)> = variables
            .into_iter()
            .filter_map(|(name, value)| {
                Some((name.strip_prefix("TEMPORAL_")?.to_owned(), value.trim().to_owned()))
            })
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let variable = |name: &str| {
            variables.iter().find(|known| known.0 == name).map(|known| known.1.clone())
        };
        let switch = |name: &str| {
            let parsed = variable(name).map(|value| match value.to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(true),
                "false" | "0" => Ok(false),
                _ => Err(Error::settings(format!("TEMPORAL_{name} must be true or false"))),
            });
            parsed.transpose()
        };
        // Each has a current name and the older one of the CLI.
        let pem = |name: &str, older: &str| {
            let data = variable(&format!("TLS_{name}_DATA"))
                .or_else(|| variable(&format!("TLS_{older}_DATA")));
            let path =
                variable(&format!("TLS_{name}_PATH")).or_else(|| variable(&format!("TLS_{older}")));
            data.map(|data| Ok(data.into_bytes()))
                .or_else(|| path.map(|path| Connection::read_pem(path.as_ref())))
                .transpose()
        };
        if switch("TLS_DISABLE_HOST_VERIFICATION")? == Some(true) {
            return Err(Error::settings(
                "TEMPORAL_TLS_DISABLE_HOST_VERIFICATION is not supported; give the server's authority and name instead",
            ));
        }

        let wrong = || {
            Error::settings(
                "write a server as temporal://HOST:PORT/NAMESPACE, with its credentials in TEMPORAL_* variables",
            )
        };
        let rest = url
            .trim()
            .get(9..)
            .filter(|_| Connection::is_url(url))
            .and_then(|rest| rest.strip_prefix("//"));
        let rest = rest.filter(|rest| !rest.contains(['?', '#'])).ok_or_else(wrong)?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host =
            Some(host.to_owned()).filter(|host| !host.is_empty()).or_else(|| variable("ADDRESS"));
        let mut address = host.unwrap_or(DEFAULT_ADDRESS.to_owned()).to_ascii_lowercase();
        match address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            _ if address.contains(['@', '/', ' ']) => return Err(wrong()),
            Some((_, port)) => _ = port.parse::<u16>().map_err(|_| wrong())?,
            None => address.push_str(":7233"),
        }
        let in_url =
            percent_decode_str(path.trim_end_matches('/')).decode_utf8().map_err(|_| wrong())?;
        if let Some(other) = namespace.filter(|name| !in_url.is_empty() && *name != in_url) {
            return Err(Error::settings(format!(
                "the URL names namespace `{in_url}`, and --namespace `{other}`"
            )));
        }
        let namespace =
            Some(&*in_url).filter(|name| !name.is_empty()).or(namespace).map(str::to_owned);
        let metadata = variables.iter().filter_map(|(name, value)| {
            Some((
                name.strip_prefix("GRPC_META_")?.to_ascii_lowercase().replace('_', "-"),
                value.clone(),
            ))
        });
        Ok(Connection {
            address,
            namespace: namespace
                .or_else(|| variable("NAMESPACE"))
                .unwrap_or(DEFAULT_NAMESPACE.to_owned()),
            query: None,
            tls: switch("TLS")?,
            ca_certificate: pem("SERVER_CA_CERT", "CA")?,
            server_name: variable("TLS_SERVER_NAME"),
            client_certificate: pem("CLIENT_CERT", "CERT")?,
            client_key: pem("CLIENT_KEY", "KEY")?,
            api_key: variable("API_KEY"),
            metadata: metadata.collect(),
        })
    }

    /// Reads a certificate or a key, however its editor saved it.
    ///
    /// # Errors
    /// If the file cannot be read, or is not PEM.
    pub fn read_pem(file: &Path) -> Result<Vec<u8>, Error> {
        let name = file.display().to_string();
        // The variable may have been given the key itself.
        let name = if name.contains("-----") { "a certificate's path".to_owned() } else { name };
        let bytes = std::fs::read(file)
            .map_err(|error| Error::settings(format!("cannot read {name}: {error}")))?;
        let text = rowcast_table::document::text(&name, &bytes)
            .ok()
            .filter(|text| text.contains("-----BEGIN"));
        text.map(String::into_bytes)
            .ok_or_else(|| Error::settings(format!("{name} is not a PEM file")))
    }

    pub(super) fn uses_tls(&self) -> bool {
        let has_pem = [&self.ca_certificate, &self.client_certificate, &self.client_key]
            .iter()
            .any(|pem| pem.is_some());
        self.tls.unwrap_or(has_pem || self.api_key.is_some() || self.server_name.is_some())
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "temporal://{}/{}", self.address, self.namespace)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Connection, Error> {
        Connection::parse(
            url,
            None,
            variables.iter().map(|(name, value)| (format!("TEMPORAL_{name}"), value.to_string())),
        )
    }

    #[test]
    fn the_url_wins_over_the_variables() {
        let variables = [("ADDRESS", "Other.example:1"), ("NAMESPACE", "theirs")];
        for (url, variables, meant) in [
            ("temporal://", &[][..], "temporal://127.0.0.1:7233/default"),
            ("temporal://", &variables, "temporal://other.example:1/theirs"),
            ("temporal:///ours", &variables, "temporal://other.example:1/ours"),
            ("TEMPORAL://[::1]/a%20b/", &variables, "temporal://[::1]:7233/a b"),
        ] {
            assert_eq!(parse(url, variables).unwrap().to_string(), meant);
        }
        for url in [
            "temporal:host",
            "temporal://me:hunter2@host/ns",
            "temporal://host:port",
            "temporal://h/n?key=hunter2",
        ] {
            assert!(!parse(url, &[]).unwrap_err().to_string().contains("hunter2"));
        }
    }

    #[test]
    fn an_api_key_goes_in_clear_only_when_asked() {
        assert!(!parse("temporal://", &[]).unwrap().uses_tls());
        assert!(parse("temporal://", &[("API_KEY", "k")]).unwrap().uses_tls());
        assert!(!parse("temporal://", &[("API_KEY", "k"), ("TLS", "False")]).unwrap().uses_tls());
        assert!(parse("temporal://", &[("TLS", "perhaps")]).is_err());
    }
}
