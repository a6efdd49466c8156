//! Indexing Temporal servers.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use rowcast_sql::Writer;
use rowcast_temporal::{Connection, ServerSource};

use super::follow::Passes;
use super::{Job, Run};
use crate::cli::IndexFlags;
use crate::commands::outcome::Outcome;
use crate::config::Config;
use crate::decoding::Decoding;
use crate::progress;

const DEFAULT_CONCURRENCY: usize = 8;

pub(super) struct Servers<'a> {
    sources: Vec<(String, ServerSource)>,
    decoding: Decoding,
    job: &'a Job<'a>,
}

impl<'a> Servers<'a> {
    pub(super) fn new(
        urls: &[String],
        job: &'a Job<'a>,
        decoding: Decoding,
    ) -> anyhow::Result<Servers<'a>> {
        let Job { flags, config, .. } = *job;
        let given = &flags.source.connection;
        if urls.is_empty() && given.query.is_some() {
            bail!("--query needs a source of the form temporal://HOST:PORT/NAMESPACE");
        }
        let concurrency = given
            .concurrency
            .or(config.concurrency)
            .map_or(DEFAULT_CONCURRENCY, |calls| calls.get().into());
        let sources = urls.iter().map(|url| {
            let connection = connection(url, flags, config)?;
            let name = connection.to_string();
            let mut source = ServerSource::new(connection, concurrency, decoding.options.clone())?;
            source.stop_on(Arc::clone(&job.ending.stop));
            anyhow::Ok((name, source))
        });

        let sources = sources.collect::<Result<_, _>>()?;
        Ok(Servers { sources, decoding, job })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }
}

impl Passes for Servers<'_> {
    /// One server's failure does not keep the others from their turn.
    fn pass(
        &mut self,
        writer: &mut Writer,
        is_first: bool,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()> {
        self.rekey(outcome);
        let mut failure = None;
        for (name, source) in &mut self.sources {
            let label = is_first.then(|| format!("Reading {name}"));
            let result =
                Run { monitor: Some(self.job.monitor), ..Run::new(self.job.config, label) }
                    .start(source, writer);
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
}

impl Servers<'_> {
    /// Keys are rotated while a follower runs.
    fn rekey(&mut self, outcome: &mut Outcome) {
        if self.is_empty() || !self.decoding.keys_have_changed() {
            return;
        }
        match Decoding::with(
            &self.job.flags.source.decoding,
            self.decoding.descriptors.clone(),
            self.job.config,
        ) {
            Ok(fresh) => {
                self.sources.iter_mut().for_each(|(_, source)| source.rekey(&fresh.options));
                self.decoding = fresh;
                progress::note("Reloaded the keyring");
            }
            Err(error) => {
                outcome.warn(format!("the keys that were loaded before stay in use: {error:#}"))
            }
        }
    }
}

/// A flag wins over a variable, which wins over the settings file.
fn connection(url: &str, flags: &IndexFlags, config: &Config) -> anyhow::Result<Connection> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let configured =
        config.namespace.clone().map(|namespace| ("TEMPORAL_NAMESPACE".to_owned(), namespace));
    let mut connection =
        Connection::parse(url, flags.source.namespace.as_deref(), variables.chain(configured))?;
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
    let given = &flags.source.connection;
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
