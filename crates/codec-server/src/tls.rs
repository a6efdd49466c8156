use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;
use crate::watched::Watched;

/// Follows the files, so that a renewed certificate needs no restart.
pub(crate) fn watch((chain, key): (PathBuf, PathBuf)) -> Result<Watched<ServerConfig>, Error> {
    Watched::new(chain.display().to_string(), move |watch| {
        watch(&chain);
        watch(&key);
        let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
            Error(format!("cannot use {}: {cause}", path.display()))
        };
        let certificates = CertificateDer::pem_file_iter(&chain)
            .and_then(Iterator::collect)
            .map_err(|error| unusable(&chain, &error))?;
        // The parser's own errors can quote the file.
        let private = PrivateKeyDer::from_pem_file(&key)
            .map_err(|_| unusable(&key, &"it is not a readable private key in PEM"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        builder
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(certificates, private)
            })
            .map_err(|error| unusable(&chain, &error))
    })
}
