//! Indexing sources whose blocks have heights: a chain, change logs and table stores.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rowcast_cosmos::{NodeSource, Options};
use rowcast_engine::{ChangeLog, History, LogDecoding, Source, Tally};
use rowcast_orm::OrmDecoder;
use rowcast_sql::Writer;
use rowcast_table::{DecoderSet, Meanings, Types};

use super::follow::Passes;
use super::{Job, Run};
use crate::commands::outcome::Outcome;

/// What a follower needs of such a source.
pub(super) trait Followed: Source<Error: Sync + 'static> {
    fn path(&self) -> &Path;
    fn has_news(&mut self) -> bool;
    fn take_warnings(&mut self, _is_following: bool) -> Vec<String> {
        Vec::new()
    }
}

impl Followed for NodeSource {
    fn path(&self) -> &Path {
        self.path()
    }

    fn has_news(&mut self) -> bool {
        self.has_news()
    }

    fn take_warnings(&mut self, _: bool) -> Vec<String> {
        self.take_warnings()
    }
}

impl Followed for ChangeLog {
    fn path(&self) -> &Path {
        self.path()
    }

    fn has_news(&mut self) -> bool {
        ChangeLog::has_news(self)
    }

    fn take_warnings(&mut self, is_following: bool) -> Vec<String> {
        let warning = || {
            format!(
                "the last line of {} is not all written, and is left for the next run",
                self.path().display()
            )
        };
        Vec::from_iter((self.has_unfinished_line() && !is_following).then(warning))
    }
}

pub(super) struct Stores<'a, S> {
    job: &'a Job<'a>,
    sources: Vec<S>,
    options: &'a Options,
    history: Option<History>,
    /// The entries that were read, by stream.
    pub(super) read: BTreeMap<String, Tally>,
}

impl<'a, S> Stores<'a, S> {
    pub(super) fn new(
        job: &'a Job<'a>,
        sources: Vec<S>,
        options: &'a Options,
        history: Option<History>,
    ) -> Self {
        Stores { job, sources, options, history, read: BTreeMap::new() }
    }
}

impl<S: Followed> Passes for Stores<'_, S> {
    fn pass(
        &mut self,
        writer: &mut Writer,
        is_first: bool,
        outcome: &mut Outcome,
    ) -> anyhow::Result<()> {
        for (position, source) in self.sources.iter_mut().enumerate() {
            let run = Run {
                is_strict: self.options.strict,
                history: self.history.clone(),
                monitor: Some(self.job.monitor),
                ..Run::new(
                    self.job.config,
                    is_first.then(|| format!("Reading {}", source.path().display())),
                )
            };
            let result = run.start(source, writer);
            source
                .take_warnings(self.options.follow)
                .into_iter()
                .for_each(|warning| outcome.warn(warning));
            let report = match position {
                0 => result?,
                _ => result.with_context(|| {
                    format!(
                        "the sources before {} are indexed, but it is not",
                        source.path().display()
                    )
                })?,
            };
            outcome.warn_of_failures(&report);
            let read = self.read.entry(source.stream().to_owned()).or_default();
            report
                .stores
                .into_iter()
                .for_each(|(store, counts)| *read.entry(store).or_default() += counts);
        }
        Ok(())
    }

    fn has_news(&mut self) -> bool {
        self.sources.iter_mut().any(S::has_news)
    }
}

/// The decoder of the layouts for a store that is no chain's.
pub(crate) fn log_decoding(options: &Options) -> anyhow::Result<LogDecoding> {
    let types = Types::new(&options.descriptors).with_renderer(options.renderer.clone());
    let (mut set, mut identity) =
        (DecoderSet::new(), format!("{} {:?}", env!("CARGO_PKG_VERSION"), options.module_versions));
    for layout in &options.layouts {
        let tables = OrmDecoder::from_layout(layout, &options.descriptors, &types)?;
        tables
            .map_or(Ok(()), |tables| set.add(tables.codecs(options.renderer.codecs().clone())))?;
        set.add(layout.decoder(&types, options.module_versions.get(layout.module()).copied())?)
            .context(layout.name().to_owned())?;
        identity += layout.text();
    }
    identity.extend(options.descriptors.iter().map(|set| hex::encode(set.encode())));
    Ok(LogDecoding::new(Arc::new(set), &identity, Meanings::of(&options.layouts)))
}
