//! An application's table store as a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;
use rowcast_cosmos::Options;
use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_orm::{OrmSource, OrmSourceError};

use super::Job;
use super::stores::Followed;
use crate::decoding::Decoding;

pub(super) struct TableStore<'a> {
    job: &'a Job<'a>,
    path: PathBuf,
    source: OrmSource,
    keys: Decoding,
    tip: Arc<AtomicU64>,
    warnings: Vec<String>,
}

impl<'a> TableStore<'a> {
    pub(super) fn open(
        path: &Path,
        options: &Options,
        job: &'a Job<'a>,
    ) -> anyhow::Result<TableStore<'a>> {
        let source = OrmSource::open(path).with_context(|| path.display().to_string())?;
        let mut source = source
            .resync(options.resync)
            .replay(options.history)
            .stop_when(Arc::clone(&job.ending.stop));
        let keys = TableStore::load_keys(job, &mut source)?;
        Ok(TableStore {
            job,
            path: path.to_owned(),
            tip: job.monitor.tip(source.stream()),
            source,
            keys,
            warnings: Vec::new(),
        })
    }

    fn load_keys(job: &Job<'_>, source: &mut OrmSource) -> anyhow::Result<Decoding> {
        let keys = Decoding::with(&job.flags.source.decoding, Vec::new(), job.config)?;
        if keys.options.renderer.has_keys() {
            source.rekey(keys.options.renderer.codecs().clone());
        }
        Ok(keys)
    }
}

impl Source for TableStore<'_> {
    type Error = OrmSourceError;

    fn stream(&self) -> &str {
        self.source.stream()
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), OrmSourceError> {
        if self.keys.keys_have_changed() {
            match TableStore::load_keys(self.job, &mut self.source) {
                Ok(keys) => self.keys = keys,
                Err(error) => self
                    .warnings
                    .push(format!("the keys that were loaded before stay in use: {error:#}")),
            }
        }
        self.tip.store(self.source.latest_commit()?, Ordering::Relaxed);
        self.source.read(resume, feed)
    }
}

impl Followed for TableStore<'_> {
    fn take_warnings(&mut self, _: bool) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn has_news(&mut self) -> bool {
        self.source.has_news().unwrap_or(true)
    }
}
