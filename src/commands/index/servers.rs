//! Indexing Temporal servers.

use std::sync::Arc;

use anyhow::bail;
use rowcast_sql::Writer;
use rowcast_temporal::ServerSource;

use super::follow::Passes;
use super::{Job, Run};
use crate::commands::connection::{concurrency, connection};
use crate::commands::outcome::Outcome;
use crate::decoding::Decoding;
use crate::progress;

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
        let concurrency = concurrency(given, config);
        let sources = urls.iter().map(|url| {
            let connection = connection(url, flags.source.namespace.as_deref(), given, config)?;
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
