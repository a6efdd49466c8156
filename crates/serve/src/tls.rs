use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Error, Reloader, Watched};

/// Follows the PEM files of a certificate chain and its key, so that a renewal needs no restart.
///
/// # Errors
/// If they cannot be used.
pub fn watch_certificate(
    chain: PathBuf,
    key: PathBuf,
    reloader: &Reloader,
) -> Result<Watched<ServerConfig>, Error> {
    reloader.watch(chain.display().to_string(), move |files| {
        let certificates = CertificateDer::pem_file_iter(files.add(&chain))
            .and_then(Iterator::collect)
            .map_err(|error| Error::file(&chain, error))?;
        // The parser's own errors can quote the file.
        let private = PrivateKeyDer::from_pem_file(files.add(&key))
            .map_err(|_| Error::file(&key, "it is not a readable private key in PEM"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, private))
            .map_err(|error| Error::file(&chain, error))
    })
}
