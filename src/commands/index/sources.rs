//! Telling the kinds of source apart, by their content.

use std::path::{Path, PathBuf};

use anyhow::bail;
use rowcast_cosmos::{ErrorKind, NodeSource, Options};
use rowcast_engine::ChangeLog;
use rowcast_orm::OrmSource;
use rowcast_temporal::{Connection, HistoryFiles};

use super::Listing;
use crate::bucket::{self, Found, Mirror};
use crate::config::Config;

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) nodes: Vec<NodeSource>,
    pub(crate) logs: Vec<PathBuf>,
    pub(crate) table_stores: Vec<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) listings: Vec<Listing>,
    pub(crate) servers: Vec<String>,
    /// Copies of what is in buckets, which the others may be in.
    pub(crate) mirrors: Vec<Mirror>,
}

/// Those that the command line gives, or else the settings.
pub(crate) fn given(arguments: &[PathBuf], config: &Config) -> Vec<PathBuf> {
    let is_path =
        |source: &str| source != "-" && !source.contains("://") && !Connection::is_url(source);
    let configured = config
        .source
        .iter()
        .map(|source| if is_path(source) { config.path(source) } else { source.into() });
    if arguments.is_empty() { configured.collect() } else { arguments.to_vec() }
}

/// Has `error` name the objects, where it names their copies.
pub(super) fn in_buckets(error: anyhow::Error, mirrors: &[Mirror]) -> anyhow::Error {
    match mirrors {
        [] => error,
        _ => anyhow::Error::msg(
            mirrors.iter().fold(format!("{error:#}"), |text, it| it.name_sources(&text)),
        ),
    }
}

impl Sources {
    pub(super) fn find(
        given: Vec<PathBuf>,
        options: &Options,
        instance_credentials: bool,
    ) -> anyhow::Result<Sources> {
        if given.is_empty() {
            bail!("give a source: a node's home, history files, or temporal://HOST:PORT/NAMESPACE");
        }
        let (mut paths, mut listings, mut mirrors) = (Vec::new(), Vec::new(), Vec::new());
        for source in given {
            match bucket::open(&source, options.height, instance_credentials)? {
                None => paths.push(source),
                Some(Found { mirror, histories: Some(files) }) => {
                    listings.push(Listing::new(files, Some(mirror)))
                }
                Some(Found { mirror, histories: None }) => {
                    paths.push(mirror.root().to_owned());
                    mirrors.push(mirror);
                }
            }
        }
        let sources =
            Sources::on_disk(paths, options).map_err(|error| in_buckets(error, &mirrors))?;
        Ok(Sources { listings, mirrors, ..sources })
    }

    fn on_disk(given: Vec<PathBuf>, options: &Options) -> anyhow::Result<Sources> {
        let (streams, given): (Vec<_>, Vec<_>) =
            given.into_iter().partition(|path| NodeSource::is_stream(path, options));
        // With a stream, a state is what that builds on, and is opened for it in the end.
        let own_options = if streams.is_empty() { options.clone() } else { Options::default() };
        let (mut sources, mut bases, mut unknown) = (Sources::default(), Vec::new(), Vec::new());
        for path in given {
            let is_history = path == Path::new("-")
                || !path.is_dir() && HistoryFiles::recognises(&path)
                // An archive's numbered files would pass for a snapshot's chunks.
                || HistoryFiles::begins_with_history(&path);
            match path.to_str().filter(|text| Connection::is_url(text)) {
                Some(url) => sources.servers.push(url.to_owned()),
                None if ChangeLog::recognises(&path) => sources.logs.push(path),
                None if path.is_file() && OrmSource::recognises(&path) => {
                    sources.table_stores.push(path)
                }
                None if is_history && !NodeSource::is_trace(&path) => sources.files.push(path),
                None => match NodeSource::open(&path, own_options.clone()) {
                    Ok(node) if streams.is_empty() => sources.nodes.push(node),
                    Ok(_) => bases.push(path),
                    Err(error) if error.kind() == ErrorKind::Unrecognised || !path.exists() => {
                        if !HistoryFiles::recognises(&path) {
                            unknown.push(error);
                        }
                        sources.files.push(path);
                    }
                    Err(error) => return Err(error.into()),
                },
            }
        }
        match &streams[..] {
            [] => {}
            [stream] => {
                sources.nodes.push(NodeSource::open_stream(stream, &bases, options.clone())?)
            }
            _ => bail!("give one folder of streaming files at a time"),
        }

        // Among histories, whatever else was named is one more that cannot be read.
        let is_among_histories = sources.files.len() > unknown.len() && sources.nodes.is_empty();
        match unknown.into_iter().next().filter(|_| !is_among_histories) {
            Some(error)
                if error.kind() == ErrorKind::Unrecognised && !error.to_string().contains('\n') =>
            {
                bail!("{error}. Nor is it a Temporal history, a change log or a table store")
            }
            Some(error) => Err(error.into()),
            None => Ok(sources),
        }
    }
}
