//! What stands in for sources in S3, in a build without the `lake` feature.

use std::path::Path;

use anyhow::anyhow;
use rowcast_temporal::HistoryFile;

pub(crate) struct Found {
    pub(crate) mirror: Mirror,
    pub(crate) histories: Option<Vec<HistoryFile>>,
}

pub(crate) enum Mirror {}

pub(crate) fn needs_feature(what: &str) -> anyhow::Error {
    anyhow!(
        "{what} needs Parquet and S3, which this build leaves out. Build rowcast with `--features lake`"
    )
}

pub(crate) fn open(source: &Path, _: Option<u64>, _: bool) -> anyhow::Result<Option<Found>> {
    let text = source.to_string_lossy().to_ascii_lowercase();
    match text.starts_with("s3://") || text.starts_with("s3a://") {
        true => Err(needs_feature("a source in S3")),
        false => Ok(None),
    }
}

impl Mirror {
    pub(crate) fn root(&self) -> &Path {
        match *self {}
    }

    pub(crate) fn size(&self, _: &Path) -> u64 {
        match *self {}
    }

    pub(crate) fn fetch<'a>(&self, _: impl IntoIterator<Item = &'a Path>) -> anyhow::Result<()> {
        match *self {}
    }

    pub(crate) fn remove(&self, _: &Path) -> std::io::Result<()> {
        match *self {}
    }

    pub(crate) fn name_sources(&self, _: &str) -> String {
        match *self {}
    }
}
