//! A store's recorded commits as a source for the engine.

mod cursor;
mod error;

#[cfg(feature = "redb")]
use std::path::Path;
use std::sync::Arc;

use rowcast_engine::{Block, Checkpoint, Feed, RAW_TABLE, Redecoder, Source};
use rowcast_payload::Codecs;
use rowcast_table::TableDecoder;

use cursor::Cursor;
pub use error::OrmSourceError;

use crate::journal::{self, Header, Position};
#[cfg(feature = "redb")]
use crate::store::file::ReadOnlyFile;
use crate::{Error, Schema, Snapshot, Space, Store};

/// Reads a store's commits exactly once, while its application runs. It needs no configuration, as
/// the store records its own schema, and it writes nothing.
///
/// Each run of the engine catches up with the present. Each commit is a block, whose height is its
/// number. The first run loads the whole state instead, as does the first after a table was dropped.
/// After a change of schema, it is loaded once the commits are fed, as old rows gain the new columns.
///
/// The stream, and the `store` of its rows in `raw_entries`, are called `orm-<the schema's name>`.
#[must_use]
pub struct OrmSource {
    store: Arc<dyn Store>,
    stream: String,
    codecs: Codecs,
    resyncs: bool,
    replays: bool,
    redecodes: bool,
    /// With the commit that brought in its schema.
    decoder: Option<(u64, Arc<dyn TableDecoder>)>,
    caught_up_with: Option<Position>,
}

#[cfg(feature = "redb")]
impl OrmSource {
    /// Whether `path` is the kind of file that a [`RedbStore`](crate::RedbStore) writes, by its
    /// first bytes. [`OrmSource::open`] tells it from other redb files.
    pub fn recognises(path: impl AsRef<Path>) -> bool {
        ReadOnlyFile::has_magic(path.as_ref())
    }

    /// Opens a [`RedbStore`](crate::RedbStore)'s file for reading, whether its application is
    /// running, has ended or was killed. This reads the whole file once, to verify its checksums.
    ///
    /// # Errors
    /// If the file cannot be read, is not a table store, is damaged, or has a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<OrmSource, OrmSourceError> {
        OrmSource::new(Arc::new(ReadOnlyFile::open(path.as_ref())?))
    }
}

impl OrmSource {
    /// Reads any store that a [`Database`](crate::Database) has written.
    ///
    /// # Errors
    /// If it cannot be read, has no recorded schema, or has a newer format.
    pub fn new(store: Arc<dyn Store>) -> Result<OrmSource, OrmSourceError> {
        let header = Header::read(&*store.snapshot()?)?.ok_or(OrmSourceError::NotAStore)?;
        Ok(OrmSource {
            store,
            stream: format!("orm-{}", header.definition.name),
            codecs: Codecs::new(),
            resyncs: false,
            replays: false,
            redecodes: false,
            decoder: None,
            caught_up_with: None,
        })
    }

    /// Opens payload values with these codecs' keys. A value that cannot be opened is kept in
    /// `raw_entries`, and its row is missing until it is [redecoded](OrmSource::redecode).
    pub fn codecs(self, codecs: Codecs) -> OrmSource {
        OrmSource { codecs, decoder: None, ..self }
    }

    /// Has the next run first decode what earlier ones kept in `raw_entries`. What decodes now
    /// joins the tables and their history, and the stream stays at its height.
    pub fn redecode(self, redecodes: bool) -> OrmSource {
        OrmSource { redecodes, caught_up_with: None, ..self }
    }

    /// Loads the whole state where a run would otherwise fail with [`OrmSourceError::Gap`] or
    /// [`OrmSourceError::Diverged`].
    pub fn resync(self, resyncs: bool) -> OrmSource {
        OrmSource { resyncs, ..self }
    }

    /// Has a stream's first run start from empty tables and feed every commit, for a sink that
    /// keeps history, unless the log was trimmed.
    pub fn replay(self, replays: bool) -> OrmSource {
        OrmSource { replays, ..self }
    }

    /// Gives a source that is in use other [`codecs`](OrmSource::codecs), and has it [redecode](OrmSource::redecode).
    pub fn rekey(&mut self, codecs: Codecs) {
        self.codecs = codecs;
        self.decoder = None;
        self.redecodes = true;
        self.caught_up_with = None;
    }

    /// The number of the store's latest commit.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn latest_commit(&self) -> Result<u64, OrmSourceError> {
        Ok(Position::head(&*self.store.snapshot()?)?.commit)
    }

    fn decoder(&mut self, header: &Header) -> Result<Arc<dyn TableDecoder>, Error> {
        if let Some((_, decoder)) = self.decoder.as_ref().filter(|it| it.0 == header.defined_at) {
            return Ok(Arc::clone(decoder));
        }
        let decoder = Schema::recorded(header.definition.clone())?.decoder_of(&self.stream)?;
        let decoder: Arc<dyn TableDecoder> = Arc::new(decoder.codecs(self.codecs.clone()));
        self.decoder = Some((header.defined_at, Arc::clone(&decoder)));
        Ok(decoder)
    }
}

impl Source for OrmSource {
    type Error = OrmSourceError;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn has_news(&mut self) -> bool {
        let head = || Ok::<_, OrmSourceError>(Position::head(&*self.store.snapshot()?)?);
        // A store that cannot be read counts as news, so that the next read reports why.
        !head().is_ok_and(|head| self.caught_up_with == Some(head))
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), OrmSourceError> {
        let is_first_read = self.caught_up_with.take().is_none();
        let store = Arc::clone(&self.store);
        let snapshot = &*store.snapshot()?;
        let header = Header::read(snapshot)?.ok_or(OrmSourceError::NotAStore)?;
        let (decoder, head) = (self.decoder(&header)?, Position::head(snapshot)?);
        feed.report_tip(head.commit)?;
        let run = Run { snapshot, header, head, decoder, store: &self.stream };

        let stored = resume.map(Cursor::read).transpose()?;
        let (start, defined_at) = match stored {
            Some((cursor, _)) if cursor.store != run.header.identity => {
                return Err(OrmSourceError::OtherStore { name: run.header.definition.name });
            }
            Some((cursor, position)) => (Some(position), cursor.defined_at),
            None => (self.replays.then(Position::default), run.header.defined_at),
        };
        let reached = match start.map(|start| run.continues_from(start)).transpose() {
            Ok(Some(start)) if feed.lost_tables().is_empty() => {
                if let Some(checkpoint) = resume {
                    // A table that the schema has gained had no rows.
                    feed.backdate(true);
                    // Even with no commit to feed, this builds new indexes and histories.
                    if is_first_read {
                        feed.block(&run.decoder, Block::new(), checkpoint.clone())?;
                    }
                    if self.redecodes {
                        Redecoder::begin(feed, Arc::clone(&run.decoder), checkpoint.clone())?
                            .raw_entries(feed, run.store)?;
                    }
                } else {
                    let checkpoint = cursor::checkpoint(&run.header, defined_at, start);
                    feed.state(&run.decoder, Some(0))?
                        .finish(checkpoint, vec![run.store.into()])?;
                }
                let reached = run.commits_after(start, defined_at, feed)?;
                let has_new_schema = reached == head && defined_at != run.header.defined_at;
                if has_new_schema { run.load(false, feed)? } else { reached }
            }
            Ok(_) => run.load(false, feed)?,
            Err(OrmSourceError::Gap { .. }) if self.resyncs || resume.is_none() => {
                run.load(false, feed)?
            }
            Err(OrmSourceError::Diverged { .. }) if self.resyncs => run.load(true, feed)?,
            Err(error) => return Err(error),
        };
        self.caught_up_with = Some(reached);
        self.redecodes = false;
        Ok(())
    }
}

/// One reading of one snapshot, in which the state, the log and the schema agree.
struct Run<'a> {
    snapshot: &'a dyn Snapshot,
    header: Header,
    head: Position,
    decoder: Arc<dyn TableDecoder>,
    store: &'a str,
}

impl Run<'_> {
    /// Returns `start` if the log leads from there to the head.
    fn continues_from(&self, start: Position) -> Result<Position, OrmSourceError> {
        let next = journal::commits_after(self.snapshot, start.commit)?.next().transpose()?;
        match next.map_or(self.head, |next| next.previous) {
            oldest if oldest == start => Ok(start),
            oldest if oldest.commit > start.commit => Err(OrmSourceError::Gap {
                needed: start.commit + 1,
                trimmed_through: oldest.commit,
            }),
            _ => Err(OrmSourceError::Diverged { commit: start.commit }),
        }
    }

    /// Loads the whole state. If the store `has_diverged`, it is not known at which commit, so the
    /// history starts again.
    fn load(&self, has_diverged: bool, feed: &mut Feed) -> Result<Position, OrmSourceError> {
        let shutdown = feed.shutdown().clone();
        let mut state = feed.state(&self.decoder, None)?;
        if has_diverged {
            let tables = self.decoder.schema().tables().iter().map(|table| table.name());
            state.restart_history(tables.chain([RAW_TABLE]).map(str::to_owned).collect());
        }
        for entry in self.snapshot.range(Space::Data, &[], None)? {
            if shutdown.is_stopped() {
                return Err(OrmSourceError::Interrupted);
            }
            let (key, value) = entry?;
            state.put(self.store, &key, &value)?;
        }
        let checkpoint = cursor::checkpoint(&self.header, self.header.defined_at, self.head);
        state.finish(checkpoint, vec![self.store.to_owned()])?;
        Ok(self.head)
    }

    fn commits_after(
        &self,
        mut reached: Position,
        defined_at: u64,
        feed: &mut Feed,
    ) -> Result<Position, OrmSourceError> {
        let mut commits = journal::commits_after(self.snapshot, reached.commit)?;
        while reached != self.head && !feed.shutdown().is_stopped() {
            let commit = commits.next().transpose()?.filter(|commit| commit.previous == reached);
            let commit = commit.ok_or_else(|| {
                Error::Damaged(format!("its log lacks the commit after {}", reached.commit))
            })?;
            let mut block = Block::new();
            for change in &commit.changes {
                match &change.value {
                    Some(value) => block.set(self.store, &change.key, value),
                    None => block.delete(self.store, &change.key),
                }
            }
            reached = commit.position;
            let checkpoint = cursor::checkpoint(&self.header, defined_at, reached);
            feed.block(&self.decoder, block, checkpoint)?;
        }
        Ok(reached)
    }
}
