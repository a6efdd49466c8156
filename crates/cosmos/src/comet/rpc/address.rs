//! An RPC's URL, split into what may be shown and what may hold an API key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};

const PASTED_PATHS: [&str; 7] =
    ["/status", "/block", "/block_results", "/health", "/abci_info", "/net_info", "/websocket"];

/// It has no `Debug`, and no error of it quotes the URL or the header.
pub(super) struct Address {
    /// The scheme, the host and the port.
    pub(super) place: String,
    /// Without its user info, which is among the headers.
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
}

impl Address {
    /// `header` is `NAME: VALUE`. The error completes a sentence about the address.
    pub(super) fn parse(url: &str, header: Option<&str>) -> Result<Address, &'static str> {
        const MALFORMED: &str = "is not a URL like https://HOST:PORT/PATH. In a password or a key, percent-encode signs";
        let (scheme, rest) = url.trim().split_once("://").ok_or(MALFORMED)?;
        let scheme = match &*scheme.to_ascii_lowercase() {
            // A node's configuration says `tcp`.
            "http" | "tcp" => "http",
            "https" => "https",
            _ => {
                return Err(
                    "must begin with http:// or https://. The other URLs that are sources begin with temporal:// or s3://",
                );
            }
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // If a password has a slash, what looks like the host is a part of the credentials.
        if tail.contains('@') {
            return Err(MALFORMED);
        }
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let place = format!("{scheme}://{host}");
        let slash = if tail.starts_with('/') { "" } else { "/" };
        let uri: Uri = format!("{place}{slash}{tail}").parse().map_err(|_| MALFORMED)?;
        let name = uri.host().unwrap_or_default();
        if name.is_empty() || name != host && uri.port().is_none() {
            return Err(MALFORMED);
        }

        // At such a path a node answers every call as that method.
        if PASTED_PATHS.iter().any(|path| uri.path().trim_end_matches('/').ends_with(path)) {
            return Err("ends with the name of a method, such as /status; give it without that");
        }

        let mut headers = HeaderMap::new();
        if !user.is_empty() {
            let colon = if user.contains(':') { "" } else { ":" };
            let pair = Vec::from_iter(percent_decode_str(user).chain(colon.bytes()));
            let basic = secret(&format!("Basic {}", STANDARD.encode(pair))).ok_or(MALFORMED)?;
            headers.insert(header::AUTHORIZATION, basic);
        }
        if let Some(line) = header {
            let (name, value) = parse_header(line).ok_or("has a header that is not NAME: VALUE")?;
            headers.insert(name, value);
        }
        Ok(Address { place, uri, headers })
    }

    /// Whether requests may carry a key. A server can echo one in any encoding, so its words are then not shown.
    pub(super) fn may_have_key(&self) -> bool {
        !self.headers.is_empty() || self.uri.path() != "/" || self.uri.query().is_some()
    }
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, secret(value.trim())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_nothing_that_may_be_a_key() {
        for (url, expected) in [
            (" tcp://localhost:26657\n", Some(("http://localhost:26657", false))),
            ("HTTPS://rpc.example.org/", Some(("https://rpc.example.org", false))),
            ("https://rpc.example.org?key=KEY", Some(("https://rpc.example.org", true))),
            ("https://me:K@Y@[::1]:443/KEY#x", Some(("https://[::1]:443", true))),
            ("https://me:12/KEY@rpc.example.org", None),
            ("https://me:KEY", None),
            ("https://rpc.example.org:99999", None),
            ("https://rpc.example.org/a KEY", None),
            ("https:///KEY", None),
            ("https://rpc.example.org/KEY/block?height=5", None),
            ("wss://rpc.example.org/KEY", None),
        ] {
            let address = Address::parse(url, None).ok();
            assert_eq!(
                address.as_ref().map(|it| (&*it.place, it.may_have_key())),
                expected,
                "{url}"
            );
        }
    }
}
