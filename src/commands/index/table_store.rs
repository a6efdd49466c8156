//! An application's table store as a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Context;
use rowcast_cosmos::Options;
use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_orm::{OrmSource, OrmSourceError};

use super::Monitor;
use super::stores::Followed;

pub(super) struct TableStore {
    path: PathBuf,
    source: OrmSource,
    tip: Arc<AtomicU64>,
}

impl TableStore {
    pub(super) fn open(
        path: &Path,
        options: &Options,
        stop: &Arc<AtomicBool>,
        monitor: &Monitor,
    ) -> anyhow::Result<TableStore> {
        let source = OrmSource::open(path).with_context(|| path.display().to_string())?;
        let source =
            source.codecs(options.renderer.codecs().clone()).redecode(options.renderer.has_keys());
        let source =
            source.resync(options.resync).replay(options.history).stop_when(Arc::clone(stop));
        Ok(TableStore { path: path.to_owned(), tip: monitor.tip(source.stream()), source })
    }
}

impl Source for TableStore {
    type Error = OrmSourceError;

    fn stream(&self) -> &str {
        self.source.stream()
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), OrmSourceError> {
        self.tip.store(self.source.latest_commit()?, Ordering::Relaxed);
        self.source.read(resume, feed)
    }
}

impl Followed for TableStore {
    fn path(&self) -> &Path {
        &self.path
    }

    fn has_news(&mut self) -> bool {
        self.source.has_news().unwrap_or(true)
    }
}
