//! `rowcast codec-server`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use rowcast_codec_server::{Event, Handle, JwtSettings, Server, Settings};

use crate::cli::{ServerFlags, listen_address};
use crate::config::{Config, default_keyring};
use crate::render::Terminal;
use crate::{inputs, progress};

pub(crate) fn run(flags: ServerFlags, config: &Config) -> anyhow::Result<()> {
    let settings = settings(flags, config)?;
    if settings.keyring.is_none() && settings.namespace_keyrings.is_empty() {
        progress::warn("there is no --keyring, so /encode does not encrypt");
    }
    if !settings.listen.ip().is_loopback() && settings.tls.is_none() {
        progress::warn(
            "without --tls-cert, tokens and decrypted values cross the network in clear",
        );
    }
    let display_prefix = settings.display_prefix.trim_matches('/').to_owned();
    // In one write, so that the lines of several threads do not mix.
    let server = Server::bind(settings, |event: Event<'_>| {
        drop(Terminal::new(io::stderr()).write_all(format!("{event}\n").as_bytes()))
    })?;
    obey_signals(server.handle())?;
    let _ =
        writeln!(io::stderr(), "Listening on {} (for the UI, add /{display_prefix})", server.url());
    Ok(server.run()?)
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

fn settings(flags: ServerFlags, config: &Config) -> anyhow::Result<Settings> {
    let file = &config.codec_server;
    let list = |given: Vec<String>, configured: &[String]| {
        if given.is_empty() { configured.to_vec() } else { given }
    };
    let path = |given: Option<PathBuf>, configured: &Option<String>| {
        given.or_else(|| Some(config.path(configured.as_ref()?)))
    };

    let mut settings = Settings::default();
    settings.listen = flags
        .listen
        .or(file.listen.clone())
        .map_or(Ok(settings.listen), |listen| listen_address(&listen))?;
    choose_keyrings(&mut settings, &flags.keyring, config)?;
    settings.compression = config.compression(&flags.compression)?;
    settings.types = inputs::message_types(&config.protos(&flags.proto.proto))?;
    settings.display_prefix =
        flags.display_prefix.or(file.display_prefix.clone()).unwrap_or(settings.display_prefix);
    settings.origins = list(flags.allow_origin, &file.allow_origin);
    settings.hosts = list(flags.allow_host, &file.allow_host);
    settings.namespaces = list(flags.allow_namespace, &file.allow_namespace);
    settings.tokens = path(flags.token_file, &file.token_file);
    settings.allow_unauthenticated = flags.allow_unauthenticated || file.allow_unauthenticated;
    settings.max_body_bytes = flags.max_body.or(file.max_body).unwrap_or(settings.max_body_bytes);
    settings.tls = match (path(flags.tls_cert, &file.tls_cert), path(flags.tls_key, &file.tls_key))
    {
        (None, None) => None,
        (chain, key) => Some(chain.zip(key).context("--tls-cert and --tls-key go together")?),
    };

    let configured_jwks = |jwks: &String| {
        if jwks.contains("://") { jwks.clone() } else { config.path(jwks).display().to_string() }
    };
    let jwks = flags.jwks.or(file.jwks.as_ref().map(configured_jwks));
    let claim = flags.jwt_namespaces_claim.or(file.jwt_namespaces_claim.clone());
    let required = list(flags.jwt_require, &file.jwt_require);
    let allow_any = flags.jwt_allow_any || file.jwt_allow_any;
    settings.jwt = match (
        jwks,
        flags.jwt_issuer.or(file.jwt_issuer.clone()),
        flags.jwt_audience.or(file.jwt_audience.clone()),
    ) {
        (None, None, None) if claim.is_none() && required.is_empty() && !allow_any => None,
        (Some(jwks), Some(issuer), Some(audience)) => {
            let mut jwt = JwtSettings::new(jwks, issuer, audience);
            (jwt.namespaces_claim, jwt.allow_any) = (claim, allow_any);
            for rule in &required {
                let (claim, value) = rule.split_once('=').with_context(|| {
                    format!("--jwt-require takes CLAIM=VALUE, and not `{rule}`")
                })?;
                jwt.required_claims.entry(claim.into()).or_default().push(value.into());
            }
            if !jwt.has_rule() {
                bail!(
                    "every token of this issuer would open every namespace, and an issuer such as Temporal Cloud's serves other customers too. \
                     Say which to let in: --jwt-require CLAIM=VALUE, --jwt-namespaces-claim CLAIM, or --jwt-allow-any"
                );
            }
            Some(jwt)
        }
        _ => bail!("--jwks, --jwt-issuer and --jwt-audience go together"),
    };
    Ok(settings)
}

fn choose_keyrings(
    settings: &mut Settings,
    given: &[String],
    config: &Config,
) -> anyhow::Result<()> {
    let mut chosen = config.keyrings(given)?;
    settings.keyring = if chosen.is_empty() { default_keyring() } else { chosen.remove(&None) };
    settings.namespace_keyrings =
        chosen.into_iter().filter_map(|(namespace, keyring)| Some((namespace?, keyring))).collect();
    Ok(())
}
