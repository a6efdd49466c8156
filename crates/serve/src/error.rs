use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Why a server cannot start, or cannot reload a file. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("`{0}` is not an address to listen on, such as 127.0.0.1:8081")]
    Address(String),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot start the server's threads: {0}")]
    Threads(io::Error),
    #[error("cannot use {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("cannot use the JWKS {place}: {problem}")]
    Jwks { place: String, problem: String },
    #[error(
        "every token of this issuer would open every namespace, and an issuer such as Temporal Cloud's serves other customers too"
    )]
    NoJwtRule,
    #[error(
        "the required claim `{0}` needs a name, and values that are exact or like *@example.com"
    )]
    RequiredClaim(String),
    #[error("there are two keyrings for {0}")]
    TwoKeyrings(String),
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Error {
        Error::File { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn jwks(place: &str, problem: impl Display) -> Error {
        Error::Jwks { place: place.to_owned(), problem: problem.to_string() }
    }
}
