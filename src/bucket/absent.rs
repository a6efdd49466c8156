//! What stands in for sources in S3, in a build without the `lake` feature.

use std::path::Path;

use rowcast_temporal::HistoryFile;

use crate::{Error, Remedy, Settings};

pub(crate) struct Found {
    pub(crate) mirror: Mirror,
    pub(crate) histories: Option<Vec<HistoryFile>>,
}

pub(crate) enum Mirror {}

pub(crate) fn open(source: &Path, _: &Settings) -> Result<Option<Found>, Error> {
    let text = source.to_string_lossy().to_ascii_lowercase();
    if text.starts_with("s3://") || text.starts_with("s3a://") {
        return Err(Error::settings("this build cannot read from S3").with(Remedy::BuildWithLake));
    }
    Ok(None)
}

impl Mirror {
    pub(crate) fn root(&self) -> &Path {
        match *self {}
    }

    pub(crate) fn size(&self, _: &Path) -> u64 {
        match *self {}
    }

    pub(crate) fn fetch<'a>(&self, _: impl IntoIterator<Item = &'a Path>) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn remove(&self, _: &Path) -> std::io::Result<()> {
        match *self {}
    }

    pub(crate) fn name_sources(&self, _: &str) -> String {
        match *self {}
    }
}
