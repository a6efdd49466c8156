//! `sslmode` and its companions, with libpq's meanings.

use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    SupportedProtocolVersion, version,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::conninfo::Conninfo;
use crate::{Error, Result};

/// The mode to try, and the one to fall back on.
pub(super) type Modes = (SslMode, Option<SslMode>);

pub(super) fn configure(conninfo: &Conninfo) -> Result<(Modes, MakeRustlsConnect)> {
    let uses_system_roots = conninfo.get("sslrootcert") == Some("system");
    let mode =
        conninfo.get("sslmode").unwrap_or(if uses_system_roots { "verify-full" } else { "prefer" });
    let modes = match mode {
        "verify-full" => (SslMode::Require, None),
        // Anyone can get a public certificate for some name, so the name must be checked.
        _ if uses_system_roots => {
            return Err(Error::settings("sslrootcert=system needs sslmode=verify-full"));
        }
        "disable" => (SslMode::Disable, None),
        "allow" => (SslMode::Disable, Some(SslMode::Require)),
        "prefer" => (SslMode::Prefer, Some(SslMode::Disable)),
        "require" | "verify-ca" => (SslMode::Require, None),
        _ => {
            let known = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(Error::settings(format!("sslmode must be {known}")));
        }
    };

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let is_required = modes == (SslMode::Require, None);
    // As in libpq, `require` checks the chain too once there is a file of roots.
    let roots = match conninfo.file("sslrootcert", ".postgresql/root.crt") {
        Some(path) if is_required && !uses_system_roots => read_all(&path)?,
        _ if mode == "verify-full" => rustls_native_certs::load_native_certs().certs,
        _ if mode == "verify-ca" => {
            let message = "sslmode=verify-ca needs the authority's certificate in sslrootcert";
            return Err(Error::settings(message));
        }
        _ => Vec::new(),
    };
    let checks_chain = mode.starts_with("verify") || !roots.is_empty();
    let chain =
        if checks_chain { Some(chain_verifier(conninfo, &roots, &provider)?) } else { None };
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { chain, roots, checks_name: mode == "verify-full", algorithms };

    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(conninfo)?)
        .map_err(Error::settings)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let offers_certificate = match conninfo.get("sslcertmode") {
        None | Some("allow") => mode != "disable",
        Some("disable") => false,
        Some(_) => return Err(Error::settings("sslcertmode must be allow or disable")),
    };
    let mut config = match conninfo.file("sslcert", ".postgresql/postgresql.crt") {
        Some(certificate) if offers_certificate => {
            let key = conninfo.file("sslkey", ".postgresql/postgresql.key");
            let key = key.ok_or_else(|| Error::settings("sslcert needs sslkey"))?;
            let key =
                PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
            let config = builder.with_client_auth_cert(read_all(&certificate)?, key);
            config.map_err(|error| unreadable(&certificate, error))?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((modes, MakeRustlsConnect::new(config)))
}

fn versions(conninfo: &Conninfo) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minor = |option: &str, default: usize| {
        let Some(given) = conninfo.get(option) else { return Ok(default) };
        let names = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
        let found = names.iter().position(|name| name.eq_ignore_ascii_case(given));
        found
            .ok_or_else(|| Error::settings(format!("{option} must be one of {}", names.join(", "))))
    };
    let wanted = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let known = [(3, &version::TLS13), (2, &version::TLS12)].into_iter();
    let versions: Vec<_> = known.filter(|it| wanted.contains(&it.0)).map(|it| it.1).collect();
    if versions.is_empty() {
        return Err(Error::settings("the range of TLS versions must include TLSv1.2 or TLSv1.3"));
    }
    Ok(versions)
}

fn chain_verifier(
    conninfo: &Conninfo,
    roots: &[CertificateDer<'static>],
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<WebPkiServerVerifier>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let revoked =
        conninfo.file("sslcrl", ".postgresql/root.crl").map(|path| read_all(&path)).transpose()?;
    let builder =
        WebPkiServerVerifier::builder_with_provider(Arc::new(store), Arc::clone(provider));
    builder.with_crls(revoked.unwrap_or_default()).build().map_err(|error| {
        let advice = "give its authority's certificate in sslrootcert";
        Error::settings(format!("cannot verify the server: {error}; {advice}"))
    })
}

fn read_all<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<T>, _>>) {
        Ok(items) if !items.is_empty() => Ok(items),
        Ok(_) => Err(unreadable(path, "it holds nothing of the expected kind in PEM")),
        Err(error) => Err(unreadable(path, error)),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::settings(format!("cannot use {}: {cause}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    /// `None` in the modes that encrypt without authenticating the server.
    chain: Option<Arc<WebPkiServerVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let problem = match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(problem)) => problem,
            other => return other,
        };
        match problem {
            // The name is checked last, so the chain has passed.
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }
                if !self.checks_name => {}
            // A self-signed certificate that is its own root, as PostgreSQL's manual makes them,
            // is marked as an authority, which the web's rules forbid for a server.
            CertificateError::Other(_) if self.roots.iter().any(|root| root == certificate) => {
                if self.checks_name {
                    rustls::client::verify_server_name(&certificate.try_into()?, name)?;
                }
            }
            _ => return Err(problem.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
