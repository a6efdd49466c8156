//! Indexing Temporal servers, once or until stopped.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use rowcast_sql::{Target, Writer};
use rowcast_temporal::{Connection, ErrorKind, ServerSource};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::run_engine;
use crate::cli::IndexFlags;
use crate::commands::histories::Outcome;
use crate::config::Config;
use crate::decoding::Decoding;
use crate::progress;

const DEFAULT_CONCURRENCY: usize = 8;
const BETWEEN_PASSES: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Servers<'a> {
    sources: Vec<(String, ServerSource)>,
    follows: bool,
    flags: &'a IndexFlags,
    config: &'a Config,
}

impl<'a> Servers<'a> {
    pub(super) fn new(
        urls: &[String],
        flags: &'a IndexFlags,
        config: &'a Config,
        decoding: &Decoding,
    ) -> anyhow::Result<Servers<'a>> {
        let given = &flags.connection;
        if urls.is_empty() && (given.follow || given.query.is_some()) {
            bail!("--follow and --query need a source of the form temporal://HOST:PORT/NAMESPACE");
        }
        let concurrency = given
            .concurrency
            .or(config.concurrency)
            .map_or(DEFAULT_CONCURRENCY, |calls| calls.get().into());
        let sources = urls.iter().map(|url| {
            let connection = connection(url, flags, config)?;
            anyhow::Ok((
                connection.to_string(),
                ServerSource::new(connection, concurrency, decoding.options.clone())?,
            ))
        });
        let follows = !urls.is_empty() && (given.follow || config.follow);
        Ok(Servers { sources: sources.collect::<Result<_, _>>()?, follows, flags, config })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub(super) fn index(
        mut self,
        mut writer: Writer,
        target: &Target,
        mut decoding: Decoding,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()> {
        if !self.follows {
            return self.pass(&mut writer, true, outcome);
        }
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // A second signal does not wait.
            signal_hook::flag::register_conditional_shutdown(signal, 130, Arc::clone(&stop))?;
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        self.sources.iter_mut().for_each(|(_, source)| source.stop_on(Arc::clone(&stop)));

        let (mut writer, mut is_first, mut wait) = (Some(writer), true, BETWEEN_PASSES);
        while !stop.load(Ordering::Relaxed) {
            self.rekey(&mut decoding, outcome);
            let passed = writer
                .take()
                .map_or_else(|| Writer::open(target), Ok)
                .map_err(anyhow::Error::from)
                .and_then(|opened| self.pass(writer.insert(opened), is_first, outcome));
            match passed {
                Ok(()) => {
                    if std::mem::take(&mut is_first) {
                        progress::note("Caught up; following");
                    }
                    wait = BETWEEN_PASSES;
                }
                Err(_) if stop.load(Ordering::Relaxed) => break,
                Err(error) if may_pass(&error, is_first) => {
                    progress::warn(&format!("{error:#}; trying again"));
                    writer.take_if(|_| error.is::<rowcast_sql::Error>());
                    wait = LONGEST_WAIT.min(wait * 2);
                }
                Err(error) => return Err(error),
            }
            let since = Instant::now();
            while since.elapsed() < wait && !stop.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(())
    }

    /// One server's failure does not keep the others from their turn.
    fn pass(
        &mut self,
        writer: &mut Writer,
        is_first: bool,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()> {
        let mut failure = None;
        for (name, source) in &mut self.sources {
            let result = run_engine(
                source,
                writer,
                self.config,
                is_first.then(|| format!("Reading {name}")),
            );
            let summary = source.take_summary();
            if !is_first && summary.added + summary.updated > 0 {
                let (added, updated, unreadable) =
                    (summary.added, summary.updated, summary.unreadable_payloads);
                progress::note(&format!(
                    "{name}: runs added {added}, updated {updated}; unreadable payloads {unreadable}"
                ));
            }
            outcome.add(summary, writer)?;
            match result {
                Err(error) if error.is::<rowcast_sql::Error>() => return Err(error),
                result => failure = failure.or(result.err()),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Keys are rotated while a follower runs.
    fn rekey(&mut self, decoding: &mut Decoding, outcome: &mut Outcome) {
        if !decoding.keys_have_changed() {
            return;
        }
        match Decoding::load(&self.flags.decoding, &self.flags.proto, self.config) {
            Ok(fresh) => {
                self.sources.iter_mut().for_each(|(_, source)| source.rekey(&fresh.options));
                *decoding = fresh;
                progress::note("Reloaded the keyring");
            }
            Err(error) => {
                outcome.warn(format!("the keys that were loaded before stay in use: {error:#}"))
            }
        }
    }
}

/// Whether waiting may cure it. At the start, a busy stream means that this is a second follower.
fn may_pass(error: &anyhow::Error, is_first: bool) -> bool {
    let of_sink = error.downcast_ref().map(rowcast_sql::Error::kind);
    error.downcast_ref().map(rowcast_temporal::Error::kind) == Some(ErrorKind::Unavailable)
        || of_sink == Some(rowcast_sql::ErrorKind::Unavailable)
        || of_sink == Some(rowcast_sql::ErrorKind::Busy) && !is_first
}

/// A flag wins over a variable, which wins over the settings file.
fn connection(url: &str, flags: &IndexFlags, config: &Config) -> anyhow::Result<Connection> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let configured =
        config.namespace.clone().map(|namespace| ("TEMPORAL_NAMESPACE".to_owned(), namespace));
    let mut connection =
        Connection::parse(url, flags.namespace.as_deref(), variables.chain(configured))?;
    let pem =
        |given: &Option<PathBuf>, inherited: Option<Vec<u8>>, configured: &Option<String>| match (
            given, inherited,
        ) {
            (Some(file), _) => Connection::read_pem(file).map(Some),
            (None, None) => {
                configured.as_ref().map(|file| Connection::read_pem(&config.path(file))).transpose()
            }
            (None, inherited) => Ok(inherited),
        };
    let given = &flags.connection;
    connection.query = given.query.clone().or(config.query.clone());
    connection.tls = given.tls.then_some(true).or(connection.tls).or(config.tls);
    connection.ca_certificate =
        pem(&given.tls_ca, connection.ca_certificate.take(), &config.tls_ca)?;
    connection.client_certificate =
        pem(&given.tls_cert, connection.client_certificate.take(), &config.tls_cert)?;
    connection.client_key = pem(&given.tls_key, connection.client_key.take(), &config.tls_key)?;
    connection.server_name = given
        .tls_server_name
        .clone()
        .or(connection.server_name.take())
        .or(config.tls_server_name.clone());
    Ok(connection)
}
