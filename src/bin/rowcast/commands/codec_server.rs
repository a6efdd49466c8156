//! `rowcast codec-server`.

use rowcast::{Error, Settings};
use rowcast_codec_server::{Error as Problem, Server};

pub(super) fn run(settings: &Settings) -> Result<(), Error> {
    let mut own = settings.codec_server.clone();
    if own.keyring.is_empty() {
        match settings.general_keyring()? {
            Some(keyring) => _ = own.keyring.insert(None, keyring),
            None => tracing::warn!("there is no --keyring, so /encode does not encrypt"),
        }
    }
    let compression = settings.compression.unwrap_or_default();
    let server = Server::bind(own, compression, settings.message_types()?).map_err(advise)?;
    if !server.address().ip().is_loopback() && settings.codec_server.tls_cert.is_none() {
        tracing::warn!(
            "without --tls-cert, tokens and decrypted values cross the network in clear"
        );
    }
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGHUP, server.reload_flag())?;
    server.run(&super::stop_on_signals()?.flag());
    Ok(())
}

fn advise(problem: Problem) -> Error {
    let advice = match problem {
        Problem::Unauthenticated(_) => {
            "give --token-file or --jwks, or if something else guards it, --allow-unauthenticated"
        }
        Problem::IncompleteTls => "give both --tls-cert and --tls-key",
        Problem::IncompleteJwt => "give --jwks, --jwt-issuer and --jwt-audience",
        Problem::JwtRequirement(_) => "--jwt-require takes CLAIM=VALUE",
        Problem::Serve(rowcast_serve::Error::NoJwtRule) => {
            "say which to let in: --jwt-require CLAIM=VALUE, --jwt-namespaces-claim CLAIM, or --jwt-allow-any"
        }
        _ => return Error::settings(problem),
    };
    Error::settings(format!("{problem}; {advice}"))
}
