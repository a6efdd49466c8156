//! Telling the kinds of source apart, by their content.

use std::io::Read;
use std::path::{Path, PathBuf};

use rowcast_change_log::ChangeLog;
use rowcast_cosmos::{Archive, ErrorKind, NodeBlocks, NodeSource, Options, Probed, RpcOptions};
use rowcast_orm::OrmSource;
use rowcast_temporal::{Connection, HistoryFiles};

use super::listing::Listing;
use super::text;
use crate::bucket::{self, Found, Mirror};
use crate::{Error, Remedy, Settings};

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) nodes: Vec<NodeSource>,
    pub(crate) blocks: Option<NodeBlocks>,
    pub(crate) logs: Vec<PathBuf>,
    pub(crate) table_stores: Vec<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) listings: Vec<Listing>,
    pub(crate) servers: Vec<String>,
    /// Local copies of what is in buckets. The other sources may point into them.
    pub(crate) mirrors: Vec<Mirror>,
    /// One of the `files`, which was opened to see what is in it.
    pub(super) pipe: Option<(PathBuf, Box<dyn Read + Send>)>,
    /// The `paths` that have yet to be unpacked, by position. Until then, no block store is looked for.
    pub(super) archives: Vec<(usize, Archive)>,
    /// All that was given or fetched, but for listings and RPCs.
    pub(super) paths: Vec<PathBuf>,
}

/// What is among an [`Indexer`](crate::Indexer)'s sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceKinds {
    /// A chain.
    pub chain: bool,
    /// A chain's state, and not only its blocks.
    pub state: bool,
    /// Blocks with heights: a chain, a change log or a table store.
    pub heights: bool,
    /// Temporal's histories, from files or servers.
    pub histories: bool,
    /// A Temporal server.
    pub servers: bool,
    /// Payloads that a keyring opens: histories or a table store.
    pub payloads: bool,
}

/// Makes `error` name the objects in their buckets, and not their local copies.
pub(super) fn in_buckets(mut error: Error, mirrors: &[Mirror]) -> Error {
    for mirror in mirrors {
        error.diagnostic.message = mirror.name_sources(&error.diagnostic.message);
    }
    error
}

fn as_rpc(source: &Path) -> Option<&str> {
    source.to_str().filter(|text| RpcOptions::is_address(text))
}

/// The sources that are addresses of a chain's RPC, and how to call them.
pub(super) fn rpc(settings: &Settings) -> RpcOptions {
    let mut rpc = RpcOptions::default();
    rpc.addresses = settings.source.iter().filter_map(|it| as_rpc(it)).map(str::to_owned).collect();
    for index in 0..rpc.addresses.len() {
        let header = std::env::var_os(RpcOptions::header_variable(index)).unwrap_or_default();
        if !header.is_empty() {
            rpc.headers.insert(index, header.to_string_lossy().into_owned());
        }
    }
    rpc.rate = settings.rate;
    rpc.concurrency = settings.concurrency;
    rpc
}

/// The other sources. An RPC's address may hold a key, and so must not be taken for a path.
pub(crate) fn paths(settings: &Settings) -> Vec<PathBuf> {
    settings.source.iter().filter(|source| as_rpc(source).is_none()).cloned().collect()
}

/// The host of what is no path here, and may be an address without its scheme. The rest may be an API key.
fn bare_host(source: &Path) -> Option<&str> {
    let text = source.to_str()?;
    let first = text.split(['/', '?']).next()?;
    let host = first.rsplit('@').next()?;
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    // A name with a dot is as often a file's, so it counts only with more after it or a host's ending.
    let labels = Vec::from_iter(host.split('.'));
    let is_domain = match labels[..] {
        [_, .., ending] if !labels.contains(&"") => {
            first != text || ["com", "io", "net", "network", "org", "xyz", "zone"].contains(&ending)
        }
        _ => false,
    };
    let is_missing = !source.exists() && !Path::new(first).exists();
    (is_missing && (has_port || is_domain)).then_some(host)
}

fn is_history(path: &Path) -> bool {
    let looks_like_one = path == Path::new("-")
        || !path.is_dir() && HistoryFiles::recognises(path)
        // An archive's numbered files would otherwise pass for a snapshot's chunks.
        || HistoryFiles::begins_with_history(path);
    looks_like_one && !NodeSource::is_trace(path) && !NodeSource::is_genesis(path)
}

impl Sources {
    pub(super) fn kinds(&self) -> SourceKinds {
        let state = !self.nodes.is_empty() || !self.archives.is_empty();
        let servers = !self.servers.is_empty();
        let chain = state || self.blocks.is_some();
        let histories = servers || !self.files.is_empty() || !self.listings.is_empty();
        let has_table_store = !self.table_stores.is_empty();
        let heights = chain || has_table_store || !self.logs.is_empty();
        SourceKinds {
            chain,
            state,
            heights,
            histories,
            servers,
            payloads: histories || has_table_store,
        }
    }

    pub(super) fn find(settings: &Settings, options: &mut Options) -> Result<Sources, Error> {
        if settings.source.is_empty() {
            return Err(Error::settings(
                "give a source: a node's home or RPC address, history files, or temporal://HOST:PORT/NAMESPACE",
            ));
        }
        let mut sources = Sources::default();
        for source in paths(settings) {
            match bucket::open(&source, settings)? {
                None => sources.add_path(source, None)?,
                Some(Found { mirror, histories: Some(files) }) => {
                    sources.listings.push(Listing::new(files, Some(mirror)));
                }
                Some(Found { mirror, histories: None }) => {
                    let url = source.display().to_string();
                    options.aliases.add(mirror.root(), &url);
                    sources.add_path(mirror.root().to_owned(), Some(url))?;
                    sources.mirrors.push(mirror);
                }
            }
        }
        sources.open_paths(options)?;
        if settings.source.len() == 1 {
            sources.refuse_text().map_err(|error| in_buckets(error, &sources.mirrors))?;
        }
        Ok(sources)
    }

    /// A pipe or a `.json` passes for a history. Alone, it may as well have been meant for a chain.
    fn refuse_text(&mut self) -> Result<(), Error> {
        let [file] = &self.files[..] else { return Ok(()) };
        let name =
            if file == Path::new("-") { Path::new("standard input") } else { file }.display();
        let description = match &mut self.pipe {
            Some((_, pipe)) => {
                text::describe_pipe(pipe).map_err(Error::within(format!("cannot read {name}")))?
            }
            None => text::describe_file(file),
        };
        let Some(description) = description else { return Ok(()) };
        Err(Error::settings(format!(
            "{name} is no archive, genesis export or Temporal history: it is {description}"
        )))
    }

    /// `url` is that of the object whose copy it is.
    fn add_path(&mut self, path: PathBuf, url: Option<String>) -> Result<(), Error> {
        // After a pipe of histories, others are not opened yet: their writer may be waiting for the first.
        let probed = if self.pipe.is_none() || path.is_file() {
            Archive::probe(&path)?
        } else {
            Probed::Other
        };
        match probed {
            Probed::Archive(archive) => {
                let archive = url.into_iter().fold(archive, Archive::named);
                self.archives.push((self.paths.len(), archive));
            }
            Probed::Pipe(pipe) => self.pipe = Some((path.clone(), pipe)),
            Probed::Other => {}
        }
        self.paths.push(path);
        Ok(())
    }

    /// Recognises the paths. While some are archives, this only checks the others.
    pub(super) fn open_paths(&mut self, options: &Options) -> Result<(), Error> {
        let (mut paths, mut options) = (self.paths.clone(), options.clone());
        for (position, _) in self.archives.iter().rev() {
            paths.remove(*position);
            // It may be meant for the archive, as a stream's base.
            options.app_hash = None;
        }
        let found = Sources::on_disk(paths, &options, !self.archives.is_empty())
            .map_err(|error| in_buckets(error, &self.mirrors))?;
        Sources {
            nodes: self.nodes,
            blocks: self.blocks,
            logs: self.logs,
            table_stores: self.table_stores,
            files: self.files,
            servers: self.servers,
            ..
        } = found;
        if self.archives.is_empty() || !options.rpc.addresses.is_empty() {
            self.find_blocks(&options).map_err(|error| in_buckets(error, &self.mirrors))?;
        }
        Ok(())
    }

    /// An RPC comes first, then a block store that was named, and then that of the last node.
    pub(super) fn find_blocks(&mut self, options: &Options) -> Result<(), Error> {
        if !options.rpc.addresses.is_empty() {
            self.blocks = Some(NodeBlocks::from_rpc(options.clone())?);
        } else if let (None, Some(node)) = (&self.blocks, self.nodes.last_mut()) {
            self.blocks = node.blocks(options.clone())?;
        }
        Ok(())
    }

    fn on_disk(
        given: Vec<PathBuf>,
        options: &Options,
        has_archive: bool,
    ) -> Result<Sources, Error> {
        let (streams, given): (Vec<_>, Vec<_>) =
            given.into_iter().partition(|path| NodeSource::is_stream(path, options));
        // Beside a stream, a state is only its base. It is recognised here, and opened with the stream.
        let own_options = if streams.is_empty() { options.clone() } else { Options::default() };
        let (mut sources, mut bases, mut unknown) = (Sources::default(), Vec::new(), Vec::new());
        for path in given {
            if let Some(url) = path.to_str().filter(|text| Connection::is_url(text)) {
                sources.servers.push(url.to_owned());
            } else if let Some(host) = bare_host(&path) {
                return Err(Error::settings(format!(
                    "there is no file or folder {host}. If that is a server, put https://, http:// or temporal:// before it"
                )));
            } else if ChangeLog::recognises(&path) {
                sources.logs.push(path);
            } else if path.is_file() && OrmSource::recognises(&path) {
                sources.table_stores.push(path);
            } else if NodeBlocks::is_block_store(&path) {
                sources.blocks = NodeBlocks::open(&path, options.clone())?;
            } else if is_history(&path) {
                sources.files.push(path);
            } else {
                match NodeSource::open(&path, own_options.clone()) {
                    Ok(node) if streams.is_empty() => sources.nodes.push(node),
                    Ok(_) => bases.push(path),
                    Err(error) if error.kind() == ErrorKind::Unrecognised || !path.exists() => {
                        if !HistoryFiles::recognises(&path) {
                            unknown.push((error, text::describe_file(&path)));
                        }
                        sources.files.push(path);
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        if streams.len() > 1 {
            return Err(Error::settings("give one folder of streaming files at a time"));
        } else if let Some(stream) = streams.first() {
            sources.nodes.push(NodeSource::open_stream(stream, &bases, options.clone())?);
        }

        // Among histories, an unknown file is reported as one more history that cannot be read.
        let is_among_histories = sources.files.len() > unknown.len() && sources.nodes.is_empty();
        if is_among_histories || unknown.is_empty() {
            return Ok(sources);
        }
        let (error, description) = unknown.swap_remove(0);
        let (kind, mut error) = (error.kind(), Error::from(error));
        if kind == ErrorKind::Unrecognised && error.remedies().is_empty() {
            error.diagnostic.message +=
                ". Nor is it a Temporal history, a change log or a table store";
            if let Some(description) = description {
                error.diagnostic.message += &format!(": it is {description}");
            } else if has_archive {
                error = error.with(Remedy::Chain(rowcast_cosmos::Remedy::JoinParts));
            }
        }
        Err(error)
    }
}
