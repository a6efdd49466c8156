use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rowcast_engine::{Checkpoint, Diagnostic, Feed, Part, Source};

use crate::follow::{self, EARLIER_HEIGHTS, HeaderSource, Sources};
use crate::follower::{Follower, Run};
use crate::input::{Input, Outline, StateSource};
use crate::locate::{self, Located};
use crate::stream::Stream;
use crate::{
    AppHash, CHAIN_STREAM, ChainState, Error, ErrorKind, NodeBlocks, Options, Remedy, Result,
    Warning, Warnings, comet, genesis, heights, wrong_file,
};

/// What all parts of a node's database read together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// Just the last, unless a [history](Options::history) is read.
    pub heights: RangeInclusive<u64>,
    /// The hash of the state at the last height.
    pub app_hash: AppHash,
    /// The entries at that height, in the stores that are read.
    pub entries: u64,
}

/// What a state of one height is, where messages must say.
#[derive(Default)]
enum Form {
    #[default]
    Snapshot,
    /// A snapshot, in place of a database that cannot be read for this reason.
    Fallback(Error),
    Export,
}

/// A node's `application.db`, a state-sync snapshot or a stream of its blocks, as a source.
///
/// A read catches up to what the node has written so far. Nothing of the node's is ever written to
/// or locked.
pub struct NodeSource {
    sources: Sources,
    form: Form,
    path: PathBuf,
    options: Options,
    warnings: Warnings,
    /// Where the last read left off.
    follower: Option<Follower>,
}

impl NodeSource {
    /// Finds what is under `path`: a node's home or data folder, its `application.db`, its
    /// `snapshots` folder or any level of that, an archive from `snapshots dump`, a folder of
    /// streaming files, or the plugin's spool. If the home's backend cannot be read, its newest snapshot
    /// is taken, with a warning. A provider's [`Archive`](crate::Archive) must be unpacked first.
    ///
    /// # Errors
    /// If there is none, or it is in a form that cannot be read.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<NodeSource> {
        let path = path.as_ref();
        if NodeSource::is_stream(path, &options) {
            return NodeSource::open_stream(path, &[], options);
        }
        let mut source = NodeSource::new(options);
        source.add_base(path, source.options.height)?;
        if source.options.follow && source.options.app_hash.is_some() {
            let error =
                Error::settings("a trusted app hash is that of one height, and cannot be followed");
            return Err(error.with(Remedy::FollowAfterwards));
        } else if source.options.follow
            && let Form::Fallback(reason) = &source.form
        {
            let error = failure!(
                Settings,
                "the node cannot be followed, as {reason}, and a snapshot has one height"
            );
            return Err(error.with(Remedy::IndexEachSnapshot));
        } else if source.options.follow && matches!(source.form, Form::Export) {
            let place = source.path.display();
            return Err(failure!(
                Settings,
                "{place} is a genesis export, which has one height and cannot be followed"
            ));
        } else if source.options.follow && !source.can_grow() && !source.options.asks_for_blocks() {
            return Err(failure!(
                Settings,
                "{} is a snapshot. To follow on from it, also give a stream; or index it, and then follow the node",
                source.path.display()
            ));
        }
        source.sources.headers = HeaderSource::beside(source.home());
        Ok(source)
    }

    /// Whether `path` is a folder of streaming files or a spool. To follow, an empty folder is one.
    pub fn is_stream(path: &Path, options: &Options) -> bool {
        let is_empty = || std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        !locate::has_database(path)
            && (Stream::find(path).is_some() || options.follow && is_empty())
    }

    /// Whether `path` is the output of a node's `--trace-store`, which [`NodeSource::open`] refuses with the reason.
    pub fn is_trace(path: &Path) -> bool {
        path.is_file() && wrong_file::head(path).is_ok_and(|head| wrong_file::is_trace(&head))
    }

    /// Whether `path` is a genesis file, such as the output of `<node binary> export`.
    pub fn is_genesis(path: &Path) -> bool {
        genesis::recognises(path)
    }

    /// A stream, with `bases` for it to build on and to be repaired from: a node's database, a
    /// snapshot, or both. Without a database, that of the node whose home holds the stream is used.
    ///
    /// # Errors
    /// As for [`NodeSource::open`].
    pub fn open_stream(path: &Path, bases: &[PathBuf], options: Options) -> Result<NodeSource> {
        let mut source = NodeSource::new(options);
        bases.iter().try_for_each(|base| source.add_base(base, None))?;
        if source.options.app_hash.is_some() && source.sources.snapshot.is_none() {
            let message = "a stream cannot be rehashed, so a trusted app hash is only for a snapshot that it builds on";
            return Err(Error::settings(message).with(Remedy::CheckAppHash));
        }
        let folder = Stream::find(path).unwrap_or_else(|| path.to_owned());
        source.path = std::fs::canonicalize(&folder).map_err(|error| Error::io(&folder, &error))?;
        source.sources.node =
            source.sources.node.take().or_else(|| locate::database_above(&source.path));
        source.sources.stream = Some(Stream::open(source.path.clone())?);
        source.sources.headers = HeaderSource::beside(source.home());
        Ok(source)
    }

    /// The path beside which the node's block store would be.
    fn home(&self) -> &Path {
        self.sources.node.as_ref().map_or(&self.path, Input::path)
    }

    /// The node's blocks, if it has a block store. `options` say whether and how they are to be read.
    ///
    /// # Errors
    /// If they are asked for, and cannot be read.
    pub fn blocks(&mut self, options: Options) -> Result<Option<NodeBlocks>> {
        let is_asked = options.asks_for_blocks();
        let is_needed = is_asked && (self.sources.stream.is_none() || options.from.is_some());
        match NodeBlocks::beside(self.home(), options, self.can_grow()) {
            Ok(None) if is_needed => {
                let place = self.path.display();
                let error = failure!(
                    Settings,
                    "there is no blockstore.db beside {place}, so it has no transactions"
                );
                Err(error.with(Remedy::GiveArchive))
            }
            Err(error) if !is_asked => {
                let mut loss = "the node's transactions cannot be read".to_owned();
                let data = comet::data_folder(self.home());
                if data.is_some_and(|data| comet::Headers::open(&data).is_err()) {
                    loss += ", and blocks get no time or hash";
                    self.sources.headers = HeaderSource::default();
                }
                self.warnings.push(format!("{loss}: {error}").into());
                Ok(None)
            }
            found => found,
        }
    }

    /// Whether it may come to have later heights. A snapshot does not.
    pub fn can_grow(&self) -> bool {
        self.sources.node.is_some() || self.sources.stream.is_some()
    }

    fn new(mut options: Options) -> NodeSource {
        if options.asks_for_blocks() && !options.history {
            options.from = None;
        }
        let (sources, form, path, warnings) = Default::default();
        NodeSource { sources, form, path, options, warnings, follower: None }
    }

    fn add_base(&mut self, path: &Path, height: Option<u64>) -> Result<()> {
        let sources = &mut self.sources;
        let is_second = match locate::locate(path, height, &mut self.warnings)? {
            Located::Database(database) => {
                self.path = database.path().to_owned();
                sources.is_node_given = true;
                sources.node.replace(database).is_some()
            }
            Located::Genesis(export) => {
                self.path = export.path().to_owned();
                self.form = Form::Export;
                sources.snapshot.replace(export).is_some()
            }
            Located::Snapshot(mut snapshot) => {
                self.form = snapshot.unreadable.take().map_or(Form::Snapshot, Form::Fallback);
                self.path = snapshot.path().to_owned();
                sources.snapshot.replace(Box::new(snapshot)).is_some()
            }
        };
        if is_second {
            return Err(Error::settings(
                "a stream goes with at most one node's database and one snapshot",
            ));
        }
        Ok(())
    }

    /// Reads only `part`, into a sink that holds nothing: with a [history](Options::history), its share of
    /// the heights, on top of the state before them; otherwise its share of the entries, in key order.
    ///
    /// Returns the whole, if the source is a database. A part with no height is not to be read.
    ///
    /// # Errors
    /// If the source cannot be split so, or does not have the last height.
    pub fn take_part(&mut self, part: Part) -> Result<Option<Extent>> {
        let options = &mut self.options;
        let unsplittable = |what| {
            failure!(Settings, "{} is {what}; this needs a node's database", self.path.display())
        };
        let database = match (&self.sources.stream, &mut self.sources.node) {
            (None, Some(database)) => database,
            (Some(_), _) if part != Part::WHOLE => {
                return Err(unsplittable("a stream, which is read in order"));
            }
            (None, None) if options.history => {
                return Err(unsplittable(match self.form {
                    Form::Export => "a genesis export, of one height",
                    _ => "a snapshot, of one height",
                }));
            }
            _ => {
                options.part = part;
                return Ok(None);
            }
        };
        let Outline { height: last, entries, .. } =
            database.outline(options, &mut self.warnings)?;
        let app_hash = database.required_commit_info(last, &options.only)?.app_hash();
        let first = match options.from {
            _ if !options.history => last,
            Some(from) if from > last => return Err(heights::from_after_last(from, last)),
            Some(from) => database.required_commit_info(from, &options.only).map(|_| from)?,
            None => database.oldest_before(last, &options.only)?,
        };
        if options.history {
            let share = part.of((last - first).saturating_add(1));
            options.from = Some(first + share.start.saturating_sub(1));
            options.height = Some(first + share.end.saturating_sub(1));
            // The trusted hash was checked above, and is not that of an earlier height.
            if options.app_hash.take().is_some() && first < last {
                self.warnings.push(Warning::new(EARLIER_HEIGHTS));
            }
        } else {
            options.from = None;
            options.height = Some(last);
            options.part = part;
        }
        Ok(Some(Extent { heights: first..=last, app_hash, entries }))
    }

    /// The stream, database or snapshot that was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the user should know of the reading since the last call.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic<Remedy>> {
        std::mem::take(&mut self.warnings)
    }
}

impl Source for NodeSource {
    type Error = Error;

    fn has_news(&mut self) -> bool {
        match (&self.sources.stream, &mut self.sources.node) {
            (Some(stream), _) => stream.has_news(),
            (None, node) => node.as_mut().is_some_and(|node| node.has_news()),
        }
    }

    fn stream(&self) -> &str {
        CHAIN_STREAM
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let stored = resume.map(ChainState::from_checkpoint).transpose()?;
        if let Some(stored) = &stored
            && (stored.entries_of_all_parts().is_some() || self.options.part != Part::WHOLE)
        {
            return Err(failure!(
                Conflict,
                "a part of a state needs a database of its own, and cannot be brought up to date"
            ));
        }
        let is_current = |follower: &Follower| {
            stored.as_ref() == Some(&follower.state) && feed.lost_tables().is_empty()
        };
        let known = self.follower.take().filter(is_current);
        let run = Run { options: &self.options, warnings: &mut self.warnings, feed };
        let result = follow::catch_up(&mut self.sources, stored.as_ref(), known, run);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::PrunedDuringRead) {
            self.sources.times_pruned += 1;
        }
        // A table file's format shows only once the file is read.
        let advise = |error: Error| {
            if error.is_of_backend() { error.with(Remedy::GiveSnapshots) } else { error }
        };
        self.follower = result.map_err(advise)?;

        let folder = self.path.display();
        if self.options.follow {
            return Ok(());
        } else if self.follower.is_none() {
            return Err(failure!(HeightUnavailable, "{folder} has no whole block to begin with"));
        }
        if let Some(height) = self.sources.stream.as_ref().and_then(|stream| stream.unfinished) {
            let message = format!(
                "block {height} of {folder} is not all written, and is left for the next run"
            );
            self.warnings.push(message.into());
        }
        Ok(())
    }
}
