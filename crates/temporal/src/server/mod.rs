//! A namespace of a running server.
//!
//! A pass looks at the runs that were open, then lists, and then reads the Schedules. Listings are
//! updated late, with no bound, so no window of close times is enough: the whole listing is *swept*
//! whenever that takes a small share of the time since the last sweep. Either way, only what is not
//! stored yet is fetched, which is also how an interrupted pass resumes.

mod bloom;
mod cursor;
pub(crate) mod division;
pub(crate) mod namespace;

use std::collections::BTreeMap;
use std::time::SystemTime;

use rowcast_engine::{Block, Checkpoint, Feed, Select, Source};
use rowcast_table::Timestamp;

pub use cursor::Cursor;

use crate::api::{CallError, Client, Connection};
use crate::history::Id;
use crate::indexer::{Candidate, Indexer};
use crate::policy::timestamp;
use crate::record::{Record, Subject, state, store};
use crate::stored::{self, Pages};
use crate::tables::{HISTORIES, NamedRow, SCHEDULES, Table, WORKFLOWS};
use crate::{Error, ErrorKind, Options, Result, Summary, parallel};
use bloom::BloomFilter;
use namespace::{Listed, Namespace, all_pages, pages};

/// How far before the latest close time that was seen a listing starts, in seconds.
const OVERLAP: i64 = 60;
/// A sweep is due after this many seconds for each of its pages, of which a server gives ten a second.
const SECONDS_PER_PAGE: u64 = 3;
/// A listing of no more pages is swept whenever a process starts.
const FEW_PAGES: u64 = 10;
/// Describing a Schedule runs a query on a worker of the server's, so it is done sparingly.
const SCHEDULES_PER_SECOND: usize = 2;
const LONGEST_SCHEDULE_INTERVAL: usize = 300;

/// The columns that say whether a stored copy is current.
const FRESHNESS: &[&str] = &["server", "server_state", "revision", "stored_values", "lacks_values"];

/// Nothing if the stored copy is current.
type Fetched = Result<Option<Record>, CallError>;

/// A [`Source`] of the runs and Schedules of one namespace. Each read is one pass, which brings the
/// tables up to date; to follow the server, read again.
pub struct ServerSource {
    namespace: Namespace,
    stream: String,
    concurrency: usize,
    indexer: Indexer,
    is_first_pass: bool,
    /// Whether the stored payloads that are unreadable have yet to be tried with the present keys.
    has_untried_keys: bool,
    schedules_due_at: i64,
}

impl ServerSource {
    /// A source that has at most `concurrency` calls under way. It connects at its first read.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn new(
        connection: Connection,
        concurrency: usize,
        options: Options,
    ) -> Result<ServerSource> {
        Ok(ServerSource {
            stream: connection.to_string(),
            namespace: Namespace { client: Client::new(&connection)? },
            concurrency,
            indexer: Indexer::new(options),
            is_first_pass: true,
            has_untried_keys: true,
            schedules_due_at: 0,
        })
    }

    /// Opens payloads with the renderers of `options` from the next pass on.
    pub fn rekey(&mut self, options: &Options) {
        self.indexer.rekey(options);
        self.has_untried_keys = true;
    }

    /// What was done since the last call.
    pub fn take_summary(&mut self) -> Summary {
        self.indexer.take_summary()
    }

    /// The error of a call without which the pass cannot go on.
    fn abort_pass(&self, error: CallError) -> Error {
        let kind = match error {
            _ if error.is_fatal() => return error.into(),
            // Before the first pass is through, it is most likely a mistake in what was asked.
            CallError::NotFound(_) | CallError::Denied(..) if self.is_first_pass => {
                ErrorKind::Refused
            }
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("{} answers: {error}", self.stream))
    }

    fn check_namespace(&self) -> Result<()> {
        match self.namespace.describe() {
            // A role may be allowed to read runs and nothing else.
            Ok(_) | Err(CallError::Denied(..)) => Ok(()),
            Err(error) => Err(self.abort_pass(error)),
        }
    }

    /// Selects the rows that came from this server and namespace.
    fn ours(&self, table: &Table, columns: &[&str]) -> Select {
        let of_server = table.select(columns).and(table.equals("server", self.namespace.address()));
        of_server.and(table.equals("namespace", &self.namespace.name()))
    }

    fn runs_in_state(&self, server_state: &str) -> Pages {
        let is_in_state = HISTORIES.equals("server_state", server_state);
        Pages::new(&HISTORIES, self.ours(&HISTORIES, FRESHNESS).and(is_in_state))
    }

    /// A stored copy's revision, unless it was stored under another setting of values.
    fn revision(&self, (id, row): (Id, NamedRow)) -> (Id, Option<String>) {
        (id, if self.indexer.policy.is_met_by(&row) { row.string("revision") } else { None })
    }

    /// Indexes what `get` finds for each of `wanted`. Returns how many could not be indexed.
    fn fetch<T: Send>(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        wanted: impl IntoIterator<Item = (Id, T), IntoIter: Send>,
        get: impl Fn(&Namespace, &Id, T) -> Fetched + Sync,
    ) -> Result<u64> {
        let (problems, mut gone) = (self.indexer.summary.problems.len(), Vec::new());
        let work = |(id, hint)| (get(&self.namespace, &id, hint), id);
        let weight = |(fetched, _): &(Fetched, Id)| match fetched {
            // A floor, so that a batch is committed every second or so.
            Ok(Some(record)) => record.history.len().max(16 << 10),
            Err(error) if error.is_fatal() => parallel::FULL_BATCH,
            _ => 0,
        };
        for batch in parallel::batches(wanted, self.concurrency, work, weight) {
            let (mut copies, mut outcome) = (Vec::new(), Ok(()));
            for (fetched, id) in batch {
                let origin = self.stream.clone();
                match fetched {
                    Ok(Some(record)) => copies.push(Candidate { id, record, origin }),
                    Ok(None) => {}
                    Err(CallError::NotFound(_)) => gone.push(id),
                    Err(error) if error.is_fatal() => outcome = Err(error),
                    Err(error) => self.indexer.problem(format!("{origin}: {id}: {error}")),
                }
            }
            self.indexer.offer(feed, copies)?;
            outcome?;
        }
        if !gone.is_empty() {
            self.note_gone(feed, subject, &gone)?;
        }
        Ok((self.indexer.summary.problems.len() - problems) as u64)
    }

    /// Keeps the rows of a run that the server has deleted, and deletes those of such a Schedule.
    fn note_gone(&mut self, feed: &mut Feed, subject: Subject, gone: &[Id]) -> Result<()> {
        // A namespace that is not there yet, as after a restart, is "not found" too.
        self.check_namespace()?;
        let ours = self.ours(subject.originals(), &[]).among(gone.iter().map(Id::key));
        self.indexer.step(feed, |indexer, feed| {
            let ours = stored::rows(feed, subject.originals(), ours)?;
            let (ids, mut block) = (ours.iter().map(|(id, _)| id), Block::new());
            if subject == Subject::Schedule {
                indexer.summary.schedules += ours.len() as u64;
                ids.for_each(|id| block.delete(store::SCHEDULE, &id.to_bytes()));
            } else {
                let statuses = WORKFLOWS.select_of(ids, &["status"]);
                for (id, row) in stored::rows(feed, &WORKFLOWS, statuses)? {
                    let status = row.text("status").unwrap_or_default();
                    block.set(store::DELETED, &id.to_bytes(), status.as_bytes());
                }
            }
            indexer.commit(feed, block)
        })
    }

    /// Returns whether the server gave an answer for each run that it was asked for.
    fn restore_key_ids(&mut self, feed: &mut Feed) -> Result<bool> {
        let mut is_complete = true;
        self.indexer.restore_key_ids(feed, &self.namespace.name(), |id| {
            match self.namespace.with_history(id, None) {
                Ok(record) => return Ok(Some(record.history)),
                Err(error) if error.is_fatal() => return Err(error.into()),
                Err(CallError::Transient(_)) => is_complete = false,
                Err(_) => {}
            }
            Ok(None)
        })?;
        Ok(is_complete)
    }

    fn refresh_open_runs(&mut self, feed: &mut Feed) -> Result<u64> {
        let (mut pages, mut missing) = (self.runs_in_state(state::OPEN), 0);
        while let Some(page) = pages.next(feed)? {
            let wanted: Vec<_> = page.into_iter().map(|stored| self.revision(stored)).collect();
            missing += self.fetch(feed, Subject::Run, wanted, |server, id, revision| {
                let open = server.open_run(id)?;
                if open.revision == revision {
                    return Ok(None);
                }
                server.with_history(id, Some(open)).map(Some)
            })?;
        }
        Ok(missing)
    }

    /// Indexes what a page of the listing shows and the sink lacks. Returns how many it could not.
    fn index_listed(&mut self, feed: &mut Feed, listed: Vec<Listed>) -> Result<u64> {
        let (mut runs, mut missing) = (BTreeMap::new(), 0);
        for run in listed {
            match run {
                Ok((id, close_time)) => drop(runs.insert(id, close_time)),
                Err(error) => {
                    self.indexer.problem(format!("{}: {error}", self.stream));
                    missing += 1;
                }
            }
        }
        let select = HISTORIES.select_of(runs.keys(), FRESHNESS);
        for (id, row) in stored::rows(feed, &HISTORIES, select)? {
            let is_ours = row.text("server") == Some(self.namespace.address());
            let is_current = match row.text("server_state") {
                Some(state::CLOSED) => self.indexer.policy.is_met_by(&row),
                Some(state::OPEN) => is_ours && runs.get(&id) == Some(&None),
                _ => false,
            };
            if is_current {
                runs.remove(&id);
            }
        }
        let (count, cutoff) = (runs.len(), self.indexer.policy.cutoff());
        let forgotten = stored::forgotten(feed, runs.keys())?;
        runs.retain(|id, closed| {
            !forgotten.contains(id) && (closed.is_none() || *closed >= cutoff)
        });
        let left_out = (count - runs.len()) as u64;
        self.indexer.summary.left_out += if self.is_first_pass { left_out } else { 0 };

        let failed = self.fetch(feed, Subject::Run, runs, |namespace, id, closed| {
            let open = if closed.is_none() { Some(namespace.open_run(id)?) } else { None };
            namespace.with_history(id, open).map(Some)
        })?;
        Ok(missing + left_out + failed)
    }

    fn list(&mut self, feed: &mut Feed, cursor: &mut Cursor, now: i64) -> Result<()> {
        let interval = cursor.pages.saturating_mul(SECONDS_PER_PAGE);
        let is_sweep = cursor.swept_at.is_none_or(|swept_at| now.abs_diff(swept_at) >= interval)
            || self.is_first_pass && cursor.pages <= FEW_PAGES;
        let since = match cursor.closed_through {
            Some(time) if !is_sweep => Timestamp::from_unix(time.saturating_sub(OVERLAP), 0).ok(),
            _ => None,
        };
        let recent = since.map(|since| format!("CloseTime IS NULL OR CloseTime >= \"{since}\""));

        let (namespace, mut seen) = (self.namespace.clone(), is_sweep.then(BloomFilter::new));
        let (mut count, mut missing) = (0, 0);
        for listed in pages(|token| namespace.list_runs(recent.as_deref(), token)) {
            let listed = listed.map_err(|error| self.abort_pass(error))?;
            for (id, close_time) in listed.iter().flatten() {
                if let Some(seen) = &mut seen {
                    seen.insert(id);
                }
                cursor.closed_through =
                    cursor.closed_through.max(close_time.map(|it| it.to_unix().0));
            }
            missing += self.index_listed(feed, listed)?;
            count += 1;
        }
        let Some(seen) = seen else {
            cursor.missing_runs = cursor.missing_runs.max(missing);
            return Ok(());
        };
        (cursor.swept_at, cursor.pages, cursor.missing_runs) = (Some(now), count, missing);

        // Under a query, a run that is not listed may simply not match.
        let mut closed = self.runs_in_state(state::CLOSED);
        while cursor.query.is_none()
            && let Some(mut page) = closed.next(feed)?
        {
            page.retain(|(id, _)| !seen.may_contain(id));
            self.fetch(feed, Subject::Run, page, |server, id, _| {
                server.open_run(id).map(|_| None)
            })?;
        }
        Ok(())
    }

    fn refresh_schedules(&mut self, feed: &mut Feed, now: i64) -> Result<()> {
        let listed = match all_pages(|token| self.namespace.list_schedules(token)) {
            Err(CallError::Denied(_, reason) | CallError::NotFound(reason)) => {
                self.indexer.warn(format!("{} does not list its Schedules: {reason}", self.stream));
                self.schedules_due_at = now + 60;
                return Ok(());
            }
            listed => listed.map_err(|error| self.abort_pass(error))?,
        };
        let mut wanted: BTreeMap<_, _> = listed.into_iter().map(|id| (id, None)).collect();
        let stored = stored::rows(feed, &SCHEDULES, self.ours(&SCHEDULES, FRESHNESS))?;
        wanted.extend(stored.into_iter().map(|stored| self.revision(stored)));
        let interval = (wanted.len() / SCHEDULES_PER_SECOND).min(LONGEST_SCHEDULE_INTERVAL);
        self.schedules_due_at = now + 2 + interval as i64;
        self.fetch(feed, Subject::Schedule, wanted, |namespace, id, revision| {
            Ok(Some(namespace.schedule(id)?).filter(|record| record.revision != revision))
        })?;
        Ok(())
    }
}

impl Source for ServerSource {
    type Error = Error;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        self.namespace.client.cancel = feed.shutdown().flag();
        let query = self.namespace.client.connection().query.clone();
        let query = query.filter(|query| !query.trim().is_empty());
        let mut cursor = match resume.map(Cursor::from_checkpoint).transpose()? {
            Some(cursor) if cursor.query == query => cursor,
            _ => Cursor::new(query),
        };
        self.indexer.checkpoint = cursor.to_checkpoint();
        let now = timestamp(SystemTime::now()).map_or(0, |now| now.to_unix().0);

        if self.is_first_pass {
            self.check_namespace()?;
        }
        self.indexer.refresh_policy(feed)?;
        if self.is_first_pass && !cursor.has_restored_key_ids {
            cursor.has_restored_key_ids = self.restore_key_ids(feed)?;
        }
        if self.has_untried_keys && self.indexer.has_keys() {
            self.indexer.redecode(feed, Some(&self.namespace.name()))?;
        }
        self.has_untried_keys = false;
        let stale = self.refresh_open_runs(feed)?;
        self.list(feed, &mut cursor, now)?;
        cursor.missing_runs = cursor.missing_runs.max(stale);
        if now >= self.schedules_due_at {
            self.refresh_schedules(feed, now)?;
        }
        self.indexer.finish(feed)?;

        (cursor.passed_at, self.is_first_pass) = (Some(now), false);
        self.indexer.checkpoint = cursor.to_checkpoint();
        self.indexer.commit_checkpoint(feed, Block::new())
    }
}
