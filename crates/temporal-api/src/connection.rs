//! Where a server is, and how to prove who is asking.

use std::path::Path;

use percent_encoding::percent_decode_str;

use ConnectionError::Invalid;

/// The namespace that Temporal's tools use when none is named.
pub const DEFAULT_NAMESPACE: &str = "default";
const DEFAULT_ADDRESS: &str = "127.0.0.1:7233";

/// Why a [`Connection`] cannot be made or used. The message never holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    /// The URL names the first namespace, and the caller the second.
    #[error("the URL names namespace `{0}`, but namespace `{1}` was asked for")]
    TwoNamespaces(String, String),
    /// The URL, a variable, a certificate or a header has a mistake.
    #[error("{0}")]
    Invalid(String),
}

/// One namespace of one server. It displays as its URL, and never shows a credential.
#[derive(Clone, Default, derive_more::Debug, derive_more::Display)]
#[display("temporal://{address}/{namespace}")]
#[debug("{self}")]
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
    ) -> Result<Connection, ConnectionError> {
        let variables = Variables::new(variables);
        if variables.switch("TLS_DISABLE_HOST_VERIFICATION")? == Some(true) {
            return Err(Invalid(
                "TEMPORAL_TLS_DISABLE_HOST_VERIFICATION is not supported; give the server's authority and name instead".into(),
            ));
        }
        let (address, in_url) = split_url(url, variables.get("ADDRESS")).ok_or_else(|| {
            Invalid("write a server as temporal://HOST:PORT/NAMESPACE, with its credentials in TEMPORAL_* variables".into())
        })?;
        let namespace = match namespace {
            _ if in_url.is_empty() => namespace.or(variables.get("NAMESPACE")),
            Some(other) if other != in_url => {
                return Err(ConnectionError::TwoNamespaces(in_url, other.to_owned()));
            }
            _ => Some(&*in_url),
        };
        let metadata = variables.0.iter().filter_map(|(name, value)| {
            let name = name.strip_prefix("GRPC_META_")?;
            Some((name.to_ascii_lowercase().replace('_', "-"), value.clone()))
        });
        Ok(Connection {
            address,
            namespace: namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned(),
            query: None,
            tls: variables.switch("TLS")?,
            ca_certificate: variables.pem("SERVER_CA_CERT", "CA")?,
            server_name: variables.get("TLS_SERVER_NAME").map(str::to_owned),
            client_certificate: variables.pem("CLIENT_CERT", "CERT")?,
            client_key: variables.pem("CLIENT_KEY", "KEY")?,
            api_key: variables.get("API_KEY").map(str::to_owned),
            metadata: metadata.collect(),
        })
    }

    /// Reads a certificate or a key, however its editor saved it.
    ///
    /// # Errors
    /// If the file cannot be read, or is not PEM.
    pub fn read_pem(file: &Path) -> Result<Vec<u8>, ConnectionError> {
        let name = file.display().to_string();
        // The variable may have been given the key itself.
        let name = if name.contains("-----") { "a certificate's path".to_owned() } else { name };
        let bytes =
            std::fs::read(file).map_err(|error| Invalid(format!("cannot read {name}: {error}")))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed || !text.contains("-----BEGIN") {
            return Err(Invalid(format!("{name} is not a PEM file")));
        }
        Ok(text.replace("\r\n", "\n").replace('\r', "\n").into_bytes())
    }

    pub(crate) fn uses_tls(&self) -> bool {
        let pems = [&self.ca_certificate, &self.client_certificate, &self.client_key];
        let has_pem = pems.into_iter().any(Option::is_some);
        self.tls.unwrap_or(has_pem || self.api_key.is_some() || self.server_name.is_some())
    }
}

/// The address with its port, and the namespace, which may be empty.
fn split_url(url: &str, fallback: Option<&str>) -> Option<(String, String)> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = if host.is_empty() { fallback.unwrap_or(DEFAULT_ADDRESS) } else { host };
    let has_extras = rest.contains(['?', '#']) || host.contains(['@', '/', ' ']);
    if has_extras || !scheme.eq_ignore_ascii_case("temporal") {
        return None;
    }
    let mut address = host.to_ascii_lowercase();
    match host.rsplit_once(':') {
        Some((_, port)) if !port.ends_with(']') => _ = port.parse::<u16>().ok()?,
        _ => address.push_str(":7233"),
    }
    Some((address, percent_decode_str(path.trim_end_matches('/')).decode_utf8().ok()?.into()))
}

/// The `TEMPORAL_*` variables that are not blank, without that prefix. The first of a name counts.
struct Variables(Vec<(String, String)>);

impl Variables {
    fn new(all: impl IntoIterator<Item = (String, String)>) -> Variables {
        let own = all.into_iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("TEMPORAL_")?.to_owned(), value.trim().to_owned()))
        });
        Variables(own.filter(|(_, value)| !value.is_empty()).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn switch(&self, name: &str) -> Result<Option<bool>, ConnectionError> {
        match self.get(name).map(str::to_ascii_lowercase).as_deref() {
            None => Ok(None),
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            _ => Err(Invalid(format!("TEMPORAL_{name} must be true or false"))),
        }
    }

    /// Each has a current `name`, and the `older` one of the CLI.
    fn pem(&self, name: &str, older: &str) -> Result<Option<Vec<u8>>, ConnectionError> {
        let get = |name, suffix| self.get(&format!("TLS_{name}{suffix}"));
        if let Some(data) = get(name, "_DATA").or(get(older, "_DATA")) {
            return Ok(Some(data.into()));
        }
        let path = get(name, "_PATH").or(get(older, ""));
        path.map(|path| Connection::read_pem(path.as_ref())).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Connection, ConnectionError> {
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

    #[test]
    fn debug_shows_no_credential() {
        let connection = parse("temporal://host/ns", &[("API_KEY", "hunter2")]).unwrap();
        assert_eq!(format!("{connection:?}"), "temporal://host:7233/ns");
    }
}
