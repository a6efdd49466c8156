//! `rowcast codec-server`.

use std::io::{self, Write};

use rowcast::Error;
use rowcast_codec_server::{Event, Handle, JwtSettings, Server, Settings};

use crate::render::Terminal;

pub(super) fn run(settings: &rowcast::Settings) -> Result<(), Error> {
    let settings = server_settings(settings)?;
    if settings.keyring.is_none() && settings.namespace_keyrings.is_empty() {
        tracing::warn!("there is no --keyring, so /encode does not encrypt");
    }
    if !settings.listen.ip().is_loopback() && settings.tls.is_none() {
        tracing::warn!(
            "without --tls-cert, tokens and decrypted values cross the network in clear"
        );
    }
    let display_prefix = settings.display_prefix.trim_matches('/').to_owned();
    // In one write, so that the lines of several threads do not mix.
    let server = Server::bind(settings, |event: Event<'_>| {
        drop(Terminal::new(io::stderr()).write_all(format!("{event}\n").as_bytes()))
    })
    .map_err(Error::settings)?;
    obey_signals(server.handle())?;
    let _ =
        writeln!(io::stderr(), "Listening on {} (for the UI, add /{display_prefix})", server.url());
    server.run().map_err(Error::settings)
}

#[cfg(unix)]
fn obey_signals(server: Handle) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        signals
            .forever()
            .for_each(|signal| if signal == SIGHUP { server.reload() } else { server.stop() })
    });
    Ok(())
}

#[cfg(not(unix))]
fn obey_signals(_: Handle) -> io::Result<()> {
    Ok(())
}

fn server_settings(all: &rowcast::Settings) -> Result<Settings, Error> {
    let own = all.codec_server.clone();
    let mut settings = Settings::default();
    if let Some(listen) = &own.listen {
        settings.listen = rowcast_serve::listen_address(listen).map_err(Error::settings)?;
    }
    if own.keyring.is_empty() {
        settings.keyring = all.general_keyring()?;
    }
    for (namespace, keyring) in own.keyring {
        match namespace {
            Some(namespace) => _ = settings.namespace_keyrings.insert(namespace, keyring),
            None => settings.keyring = Some(keyring),
        }
    }
    settings.compression = all.compression.unwrap_or_default();
    settings.types = all.message_types()?;
    settings.display_prefix = own.display_prefix.unwrap_or(settings.display_prefix);
    settings.origins = own.allow_origin;
    settings.hosts = own.allow_host;
    settings.namespaces = own.allow_namespace;
    settings.tokens = own.token_file;
    settings.allow_unauthenticated = own.allow_unauthenticated;
    settings.max_body_bytes = own.max_body.unwrap_or(settings.max_body_bytes);
    settings.tls = match (own.tls_cert, own.tls_key) {
        (None, None) => None,
        (Some(chain), Some(key)) => Some((chain, key)),
        _ => return Err(Error::settings("--tls-cert and --tls-key go together")),
    };
    let has_rule =
        own.jwt_namespaces_claim.is_some() || !own.jwt_require.is_empty() || own.jwt_allow_any;
    settings.jwt = match (own.jwks, own.jwt_issuer, own.jwt_audience) {
        (None, None, None) if !has_rule => None,
        (Some(jwks), Some(issuer), Some(audience)) => {
            let mut jwt = JwtSettings::new(jwks, issuer, audience);
            (jwt.namespaces_claim, jwt.allow_any) = (own.jwt_namespaces_claim, own.jwt_allow_any);
            for rule in &own.jwt_require {
                let Some((claim, value)) = rule.split_once('=') else {
                    return Err(Error::settings(format!(
                        "--jwt-require takes CLAIM=VALUE, and not `{rule}`"
                    )));
                };
                jwt.required_claims.entry(claim.into()).or_default().push(value.into());
            }
            if !jwt.has_rule() {
                return Err(Error::settings(
                    "every token of this issuer would open every namespace, and an issuer such as Temporal Cloud's serves other customers too. Say which to let in: --jwt-require CLAIM=VALUE, --jwt-namespaces-claim CLAIM, or --jwt-allow-any",
                ));
            }
            Some(jwt)
        }
        _ => return Err(Error::settings("--jwks, --jwt-issuer and --jwt-audience go together")),
    };
    Ok(settings)
}
