//! The secret that tells the user who started the explorer from everyone else who can reach its port.
//!
//! It is never a cookie: a browser sends those to every port of a host, and so to other users' servers.

use std::io::{self, Write};

use hyper::http::request::Parts;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// New for each run, and never taken from a flag, which a process list would show.
pub struct Token(String);

impl Token {
    pub fn generate() -> Result<Token, getrandom::Error> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)?;
        Ok(Token(hex::encode(bytes)))
    }

    pub fn link(&self, origin: &str) -> String {
        format!("{origin}/?token={}", self.0)
    }

    pub fn is_in(&self, request: &Parts) -> bool {
        // Not `Authorization`, which a proxy in front may need for a login of its own.
        let in_header = request.headers.get("rowcast-token").and_then(|value| value.to_str().ok());
        let query = request.uri.query().unwrap_or_default();
        let given = in_header.or(query.split('&').find_map(|pair| pair.strip_prefix("token=")));
        // Hashes are compared, so that the time this takes says nothing of the token.
        given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.0))
    }
}

/// A private page that leads to `link`. A terminal opens a link by passing it to a browser as an
/// argument, where other users can see it; this file's name tells them nothing.
pub fn redirect_file(link: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("rowcast-").suffix(".html").tempfile()?;
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0; url={link}">"#)?;
    Ok(file)
}
