use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rowcast_engine::{Checkpoint, Feed, GapPolicy, Part, Source};
use rowcast_payload::Renderer;
use rowcast_table::{Descriptors, Layout, NamedDecoder};

use crate::follow::{EARLIER_HEIGHTS, Follower, Run, Sources};
use crate::state::{Outline, State};
use crate::stream::Stream;
use crate::{AppHash, CHAIN_STREAM, ChainState, Error, ErrorKind};
use crate::{locate, wrong_file};

/// What to read of a node, and how. The default is its latest state, whole.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Stop at this height.
    pub height: Option<u64>,
    /// With a sink that holds nothing, begin at this height.
    pub from: Option<u64>,
    /// Begin as early as the source allows, for a sink that keeps a
    /// [history](rowcast_engine::Engine::history).
    pub history: bool,
    /// Accept only the state with this hash, taken from a trusted header.
    pub app_hash: Option<AppHash>,
    /// The app's own memory stores, which SDK 0.45 and 0.46 hash but leave out of snapshots.
    pub memory_stores: Vec<String>,
    /// Read only these stores.
    pub only: Vec<String>,
    /// The prefix of account addresses, for a state that does not show it.
    pub bech32_prefix: Option<String>,
    /// Module versions, in place of those that the state records.
    pub module_versions: BTreeMap<String, u64>,
    /// Layouts for the chain's own modules. They are tried before the built-in ones.
    pub layouts: Vec<Layout>,
    /// Decoders of the program's own. They are tried before all layouts.
    pub decoders: Vec<NamedDecoder>,
    /// Protobuf definitions for those layouts, and for the content of `Any` fields.
    pub descriptors: Vec<Descriptors>,
    /// What reads the values that those layouts declare as `payload`.
    pub renderer: Renderer,
    /// Also decode staking's copy of the header and the validators of each recent block.
    pub historical_info: bool,
    /// Have the decoder fail on a key that is unknown in a store that has a layout, for a
    /// [strict](rowcast_engine::Engine::strict) run.
    pub strict: bool,
    /// The source will be read again and again, so a block that is about to come is left for then.
    pub follow: bool,
    /// Where blocks cannot be had, reconcile the tables with a newer state.
    pub resync: bool,
    /// What a stream may lack.
    pub gap_policy: GapPolicy,
    /// Delete blocks from the plugin's spool once the sink has them.
    pub consume_spool: bool,
    /// The share of a state's entries to read.
    pub(crate) part: Part,
}

/// What all parts of a node's database read together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// Just the last, unless a [history](Options::history) is read.
    pub heights: RangeInclusive<u64>,
    /// That of the last height.
    pub app_hash: AppHash,
    /// The entries at that height, in the stores that are read.
    pub entries: u64,
}

/// A node's `application.db`, a state-sync snapshot or a stream of its blocks, as a source.
///
/// A read catches up to what the node has written so far. Nothing of the node's is ever written to
/// or locked.
pub struct NodeSource {
    sources: Sources,
    path: PathBuf,
    options: Options,
    warnings: Vec<String>,
    /// Where the last read left off.
    follower: Option<Follower>,
    times_overtaken: u32,
}

impl NodeSource {
    /// Finds what is under `path`: a node's home or data folder, its `application.db`, its
    /// `snapshots` folder or any level of that, an archive from `snapshots dump`, a folder of
    /// streaming files, or the plugin's spool.
    ///
    /// # Errors
    /// If there is none, or it is in a form that cannot be read.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<NodeSource, Error> {
        let path = path.as_ref();
        if NodeSource::is_stream(path, &options) {
            return NodeSource::open_stream(path, &[], options);
        }
        let mut source = NodeSource::new(options);
        source.add_base(path, source.options.height)?;
        if source.options.follow && source.options.app_hash.is_some() {
            return Err(Error::settings(
                "--app-hash is that of one height; index that first, and then --follow without it",
            ));
        } else if source.options.follow && source.sources.node.is_none() {
            let message = format!(
                "{} is a snapshot. To follow on from it, also give a stream; or index it, and then follow the node",
                source.path.display()
            );
            return Err(Error::settings(message));
        }
        Ok(source)
    }

    /// Whether `path` is a folder of streaming files or a spool. To follow, an empty folder is one.
    pub fn is_stream(path: &Path, options: &Options) -> bool {
        let is_empty = || std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        !locate::has_database(path)
            && (Stream::find(path).is_some() || options.follow && is_empty())
    }

    /// Whether `path` is the output of `--trace-store`, which [`NodeSource::open`] refuses with the reason.
    pub fn is_trace(path: &Path) -> bool {
        path.is_file() && wrong_file::head(path).is_ok_and(|head| wrong_file::is_trace(&head))
    }

    /// A stream, with `bases` for it to build on and to be repaired from: a node's database, a
    /// snapshot, or both. Without a database, that of the node whose home holds the stream is used.
    ///
    /// # Errors
    /// As for [`NodeSource::open`].
    pub fn open_stream(
        path: &Path,
        bases: &[PathBuf],
        options: Options,
    ) -> Result<NodeSource, Error> {
        let mut source = NodeSource::new(options);
        bases.iter().try_for_each(|base| source.add_base(base, None))?;
        if source.options.app_hash.is_some() && source.sources.snapshot.is_none() {
            return Err(Error::settings(
                "a stream cannot be rehashed, so with one, --app-hash is only for a snapshot that it builds on",
            ));
        }
        let folder = Stream::find(path).unwrap_or_else(|| path.to_owned());
        source.path = std::fs::canonicalize(&folder).map_err(|error| Error::io(&folder, &error))?;
        source.sources.node =
            source.sources.node.take().or_else(|| locate::database_above(&source.path));
        source.sources.stream = Some(Stream::open(source.path.clone())?);
        Ok(source)
    }

    fn new(options: Options) -> NodeSource {
        let (sources, path, warnings) = Default::default();
        NodeSource { sources, path, options, warnings, follower: None, times_overtaken: 0 }
    }

    fn add_base(&mut self, path: &Path, height: Option<u64>) -> Result<(), Error> {
        let mut located = locate::locate(path, height, &mut self.warnings)?;
        self.path.clone_from(&located.path);
        let is_database = located.state.database().is_some();
        self.sources.is_node_given |= is_database;
        match if is_database { &mut self.sources.node } else { &mut self.sources.snapshot }
            .replace(located)
        {
            Some(_) => Err(Error::settings(
                "a stream goes with at most one node's database and one snapshot",
            )),
            None => Ok(()),
        }
    }

    /// Reads only `part`, into a sink that holds nothing: with a [history](Options::history), its share of
    /// the heights, on top of the state before them; otherwise its share of the entries, in key order.
    ///
    /// Returns the whole, if the source is a database. A part with no height is not to be read.
    ///
    /// # Errors
    /// If the source cannot be split so, or does not have the last height.
    pub fn take_part(&mut self, part: Part) -> Result<Option<Extent>, Error> {
        let (options, is_stream) = (&mut self.options, self.sources.stream.is_some());
        let database = self.sources.node.as_mut().and_then(|node| node.state.database());
        let Some(database) = database.filter(|_| !is_stream) else {
            if is_stream && part != Part::WHOLE || !is_stream && options.history {
                let what = if is_stream {
                    "a stream, which is read in order"
                } else {
                    "a snapshot, of one height"
                };
                return Err(Error::settings(format!(
                    "{} is {what}; this needs a node's database",
                    self.path.display()
                )));
            }
            options.part = part;
            return Ok(None);
        };
        let Outline { height: last, entries, .. } =
            database.outline(options, &mut self.warnings)?;
        let app_hash = database.required_commit_info(last, &options.only)?.app_hash();
        let first = match options.from {
            _ if !options.history => last,
            Some(from) if from > last => {
                return Err(Error::settings(format!(
                    "--from {from} is after the last height, {last}"
                )));
            }
            Some(from) => database.required_commit_info(from, &options.only).map(|_| from)?,
            None => database.oldest_before(last, &options.only)?,
        };
        if options.history {
            let share = part.of((last - first).saturating_add(1));
            options.from = Some(first + share.start.saturating_sub(1));
            options.height = Some(first + share.end.saturating_sub(1));
            // It was checked above, and is not that of an earlier height.
            self.warnings.extend(
                options.app_hash.take().filter(|_| first < last).map(|_| EARLIER_HEIGHTS.into()),
            );
        } else {
            (options.from, options.height, options.part) = (None, Some(last), part);
        }
        Ok(Some(Extent { heights: first..=last, app_hash, entries }))
    }

    /// The stream, database or snapshot that was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the user should know of the reading since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

impl Source for NodeSource {
    type Error = Error;

    fn has_news(&mut self) -> bool {
        match (&self.sources.stream, &mut self.sources.node) {
            (Some(stream), _) => stream.has_news(),
            (None, node) => node
                .as_mut()
                .and_then(|node| node.state.database())
                .is_some_and(|database| database.has_news()),
        }
    }

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let held = resume.map(ChainState::from_checkpoint).transpose()?;
        if held.as_ref().is_some_and(|held| {
            held.entries_of_all_parts().is_some() || self.options.part != Part::WHOLE
        }) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a part of a state needs a database of its own, and cannot be brought up to date",
            ));
        }
        let is_current = |follower: &Follower| {
            held.as_ref() == Some(&follower.state) && feed.lost_tables().is_empty()
        };
        let known = self.follower.take().filter(is_current);
        let mut run = Run {
            options: &self.options,
            warnings: &mut self.warnings,
            shutdown: feed.shutdown().clone(),
            times_overtaken: self.times_overtaken,
            has_stream: self.sources.stream.is_some(),
            has_fed: false,
        };
        let result = run.catch_up(&mut self.sources, held, known, feed);
        self.times_overtaken += u32::from(
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::PrunedDuringRead),
        );
        self.follower = result?;

        let (folder, unfinished) = (
            self.path.display(),
            self.sources.stream.as_ref().and_then(|stream| stream.unfinished),
        );
        match (&self.follower, unfinished) {
            _ if self.options.follow => {}
            (None, _) => {
                return Err(Error::new(
                    ErrorKind::HeightUnavailable,
                    format!("{folder} has no whole block to begin with"),
                ));
            }
            (_, Some(height)) => self.warnings.push(format!(
                "block {height} of {folder} is not all written, and is left for the next run"
            )),
            _ => {}
        }
        Ok(())
    }
}
