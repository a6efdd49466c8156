//! A namespace of a running server.
//!
//! A pass looks at the runs that were open, then lists, and then reads the Schedules. Listings are
//! updated late, with no bound, so no window of close times is enough: the whole listing is *swept*
//! whenever that takes a small share of the time since the last sweep. Either way, only what is not
//! held yet is fetched, which is also how an interrupted pass resumes.

mod client;
mod connection;
mod cursor;
mod division;
mod namespace;
mod seen;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rowcast_engine::{Block, Checkpoint, Condition, Feed, Select, Source};
use rowcast_table::{DecodeError, Timestamp};

pub use connection::Connection;
pub use cursor::Cursor;
pub use survey::{EndpointsUnread, Gap, Holder, HolderKind, Obstacle, Presence, Survey};

use crate::decode::{Record, Subject, state, store};
use crate::held::{self, Pages, recall};
use crate::history::Id;
use crate::indexer::{Copy, Indexer};
use crate::policy::timestamp;
use crate::tables::{Draft, HISTORIES, SCHEDULES, Table, WORKFLOWS};
use crate::{Error, ErrorKind, Options, Summary, parallel};
use client::{Client, Failure};
use namespace::{Listed, Namespace};
use seen::Seen;

/// How far before the latest close time that was seen a listing starts, in seconds.
const OVERLAP: i64 = 60;
/// A sweep is due after this many seconds for each of its pages, of which a server gives ten a second.
const SECONDS_PER_PAGE: u64 = 3;
/// A listing of no more pages is swept whenever a process starts.
const FEW_PAGES: u64 = 10;
/// Describing a Schedule runs a query on a worker of the server's, so it is done sparingly.
const SCHEDULES_PER_SECOND: usize = 2;
const LONGEST_SCHEDULE_INTERVAL: usize = 300;

/// What says whether a held copy is current.
const STANDING: &[&str] = &["server", "server_state", "revision", "stored_values", "lacks_values"];

/// A [`Source`] of the runs and Schedules of one namespace. Each read is one pass, which brings the
/// tables up to date; to follow the server, read again.
pub struct ServerSource {
    namespace: Namespace,
    stream: String,
    concurrency: usize,
    indexer: Indexer,
    is_first_pass: bool,
    /// Whether what is held unread has yet to be tried with the present keys.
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
    ) -> Result<ServerSource, Error> {
        Ok(ServerSource {
            stream: connection.to_string(),
            namespace: Namespace { client: Client::new(&connection)?, connection },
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

    /// For a call without which the pass cannot go on.
    fn essential(&self, failure: Failure) -> Error {
        let kind = match failure {
            Failure::Fatal(error) => return error,
            // Before the first pass is through, it is most likely a mistake in what was asked.
            Failure::NotFound(_) | Failure::Denied(_) if self.is_first_pass => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("{} answers: {failure}", self.stream))
    }

    fn check_namespace(&self) -> Result<(), Error> {
        match self.namespace.describe_namespace() {
            // A role may be allowed to read runs and nothing else.
            Ok(_) | Err(Failure::Denied(_)) => Ok(()),
            Err(failure) => Err(self.essential(failure)),
        }
    }

    fn ours(&self, table: &Table, columns: &[&str]) -> Select {
        let Connection { address, namespace, .. } = &self.namespace.connection;
        table
            .select(columns)
            .and(Condition::Equals(table.column("server"), address.as_str().into()))
            .and(Condition::Equals(table.column("namespace"), namespace.as_str().into()))
    }

    fn runs_in_state(&self, server_state: &str) -> Pages {
        let is_in_state = Condition::Equals(HISTORIES.column("server_state"), server_state.into());
        Pages::new(&HISTORIES, self.ours(&HISTORIES, STANDING).and(is_in_state))
    }

    /// A held copy's revision, unless it was stored under another setting of values.
    fn revision(&self, (id, row): (Id, Draft)) -> (Id, Option<String>) {
        (
            id,
            row.text("revision").filter(|_| self.indexer.policy.is_met_by(&row)).map(str::to_owned),
        )
    }

    /// Indexes what `get` finds for each of `wanted`. Returns how many could not be indexed.
    fn fetch<T: Send>(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        wanted: Vec<(Id, T)>,
        get: impl Fn(&Namespace, &Id, T) -> Result<Option<Record>, Failure> + Sync,
    ) -> Result<u64, Error> {
        let (has_failed, problems) = (AtomicBool::new(false), self.indexer.summary.problems.len());
        let mut wanted = wanted.into_iter().take_while(|_| !has_failed.load(Ordering::Relaxed));
        let work = |(id, hint): (Id, T)| {
            let result = get(&self.namespace, &id, hint);
            has_failed.fetch_or(matches!(result, Err(Failure::Fatal(_))), Ordering::Relaxed);
            (id, result)
        };
        let mut gone = Vec::new();
        loop {
            let batch = parallel::batch(&mut wanted, self.concurrency, work, |(_, result)| {
                // A floor, so that a batch is committed every second or so.
                result.iter().flatten().map(|record| record.history.len().max(16 << 10)).sum()
            });
            if batch.is_empty() {
                break;
            }
            let (mut copies, mut fatal) = (Vec::new(), None);
            for (id, result) in batch {
                match result {
                    Ok(record) => copies.extend(record.map(|record| Copy {
                        id,
                        record,
                        origin: self.stream.clone(),
                    })),
                    Err(Failure::NotFound(_)) => gone.push(id),
                    Err(Failure::Denied(said) | Failure::Transient(said)) => {
                        self.indexer.summary.problems.push(format!("{}: {id}: {said}", self.stream))
                    }
                    Err(Failure::Fatal(error)) => fatal = Some(error),
                }
            }
            self.indexer.offer(feed, subject, copies)?;
            fatal.map_or(Ok(()), Err)?;
        }
        if !gone.is_empty() {
            self.note_gone(feed, subject, &gone)?;
        }
        Ok((self.indexer.summary.problems.len() - problems) as u64)
    }

    /// A run's rows stay, and a Schedule's go.
    fn note_gone(&mut self, feed: &mut Feed, subject: Subject, gone: &[Id]) -> Result<(), Error> {
        // A namespace that is not there yet, as after a restart, is "not found" too.
        self.check_namespace()?;
        let ours = self.ours(subject.originals(), &[]).among(gone.iter().map(Id::key));
        self.indexer.step(feed, |indexer, feed, block| {
            let ours = recall(feed, subject.originals(), ours)?;
            if subject == Subject::Schedule {
                ours.iter().for_each(|(id, _)| block.delete(store::SCHEDULE, &id.to_bytes()));
                indexer.summary.schedules += ours.len() as u64;
                return Ok(());
            }
            let statuses = WORKFLOWS.select(&["status"]).among(ours.iter().map(|(id, _)| id.key()));
            for (id, row) in recall(feed, &WORKFLOWS, statuses)? {
                block.set(
                    store::DELETED,
                    &id.to_bytes(),
                    row.text("status").unwrap_or_default().as_bytes(),
                );
            }
            Ok(())
        })
    }

    /// Returns whether the server gave an answer for each run that it was asked for.
    fn restore_key_ids(&mut self, feed: &mut Feed) -> Result<bool, Error> {
        let (namespace, mut is_complete) = (&self.namespace, true);
        self.indexer.restore_key_ids(feed, &namespace.connection.namespace, |id| {
            match namespace.with_history(id, None) {
                Ok(record) => return Ok(Some(record.history)),
                Err(Failure::Fatal(error)) => return Err(error),
                Err(Failure::Transient(_)) => is_complete = false,
                Err(Failure::NotFound(_) | Failure::Denied(_)) => {}
            }
            Ok(None)
        })?;
        Ok(is_complete)
    }

    fn refresh_open_runs(&mut self, feed: &mut Feed) -> Result<u64, Error> {
        let (mut pages, mut missing) = (self.runs_in_state(state::OPEN), 0);
        while let Some(page) = pages.next(feed)? {
            let wanted = page.into_iter().map(|held| self.revision(held)).collect();
            missing += self.fetch(feed, Subject::Run, wanted, |namespace, id, revision| {
                let described = namespace.describe(id)?;
                (described.revision != revision)
                    .then(|| namespace.with_history(id, Some(described)))
                    .transpose()
            })?;
        }
        Ok(missing)
    }

    /// Indexes what a page of the listing shows and the sink lacks. Returns how many it could not.
    fn index_listed(
        &mut self,
        feed: &mut Feed,
        listed: Vec<Result<Listed, DecodeError>>,
    ) -> Result<u64, Error> {
        let (mut runs, mut missing) = (BTreeMap::new(), 0);
        for run in listed {
            match run {
                Ok(Listed { id, close_time }) => drop(runs.insert(id, close_time)),
                Err(error) => {
                    self.indexer.summary.problems.push(format!("{}: {error}", self.stream));
                    missing += 1;
                }
            }
        }
        let select = HISTORIES.select(STANDING).among(runs.keys().map(Id::key));
        for (id, row) in recall(feed, &HISTORIES, select)? {
            let is_ours = row.text("server") == Some(&self.namespace.connection.address);
            let is_current = match row.text("server_state") {
                Some(state::CLOSED) => self.indexer.policy.is_met_by(&row),
                Some(state::OPEN) => is_ours && runs.get(&id) == Some(&None),
                _ => false,
            };
            if is_current {
                runs.remove(&id);
            }
        }
        let (count, cutoff, forgotten) =
            (runs.len(), self.indexer.policy.cutoff(), held::forgotten(feed, runs.keys())?);
        runs.retain(|id, closed| {
            !forgotten.contains(id)
                && closed.zip(cutoff).is_none_or(|(closed, cutoff)| closed >= cutoff)
        });
        let left_out = (count - runs.len()) as u64;
        self.indexer.summary.left_out += if self.is_first_pass { left_out } else { 0 };

        let failed =
            self.fetch(feed, Subject::Run, runs.into_iter().collect(), |namespace, id, closed| {
                let described = closed.is_none().then(|| namespace.describe(id)).transpose()?;
                namespace.with_history(id, described).map(Some)
            })?;
        Ok(missing + left_out + failed)
    }

    fn list(&mut self, feed: &mut Feed, cursor: &mut Cursor, now: i64) -> Result<(), Error> {
        let is_due =
            |swept_at: i64| now.abs_diff(swept_at) >= cursor.pages.saturating_mul(SECONDS_PER_PAGE);
        let is_sweep =
            cursor.swept_at.is_none_or(is_due) || self.is_first_pass && cursor.pages <= FEW_PAGES;
        let since = cursor
            .closed_through
            .filter(|_| !is_sweep)
            .and_then(|time| Timestamp::from_unix(time.saturating_sub(OVERLAP), 0).ok());
        let recent = since.map(|since| format!("CloseTime IS NULL OR CloseTime >= \"{since}\""));

        let (mut seen, mut token, mut pages, mut missing) =
            (is_sweep.then(Seen::new), Vec::new(), 0, 0);
        while pages == 0 || !token.is_empty() {
            let listed;
            (listed, token) = self
                .namespace
                .list(recent.as_deref(), token)
                .map_err(|failure| self.essential(failure))?;
            for run in listed.iter().flatten() {
                seen.iter_mut().for_each(|seen| seen.insert(&run.id));
                cursor.closed_through =
                    cursor.closed_through.max(run.close_time.map(|time| time.to_unix().0));
            }
            missing += self.index_listed(feed, listed)?;
            pages += 1;
        }
        let Some(seen) = seen else {
            cursor.missing_runs = cursor.missing_runs.max(missing);
            return Ok(());
        };
        (cursor.swept_at, cursor.pages, cursor.missing_runs) = (Some(now), pages, missing);

        // Under a query, a run that is not listed may simply not match.
        let mut held = self.runs_in_state(state::CLOSED);
        while let Some(page) = held.next(feed)?.filter(|_| cursor.query.is_none()) {
            let unlisted =
                page.into_iter().filter(|(id, _)| !seen.may_contain(id)).map(|(id, _)| (id, ()));
            self.fetch(feed, Subject::Run, unlisted.collect(), |namespace, id, ()| {
                namespace.describe(id).map(|_| None)
            })?;
        }
        Ok(())
    }

    fn refresh_schedules(&mut self, feed: &mut Feed, now: i64) -> Result<(), Error> {
        let (mut ids, mut token) = (BTreeSet::new(), Vec::new());
        loop {
            match self.namespace.list_schedules(token) {
                Ok((page, next)) => {
                    ids.extend(page);
                    token = next;
                }
                Err(failure @ (Failure::Fatal(_) | Failure::Transient(_))) => {
                    return Err(self.essential(failure));
                }
                Err(Failure::Denied(said) | Failure::NotFound(said)) => {
                    self.indexer
                        .summary
                        .warnings
                        .push(format!("{} does not list its Schedules: {said}", self.stream));
                    self.schedules_due_at = now + 60;
                    return Ok(());
                }
            }
            if token.is_empty() {
                break;
            }
        }
        let mut wanted: BTreeMap<Id, Option<String>> =
            ids.into_iter().map(|id| (id, None)).collect();
        let held = recall(feed, &SCHEDULES, self.ours(&SCHEDULES, STANDING))?;
        wanted.extend(held.into_iter().map(|held| self.revision(held)));
        self.schedules_due_at =
            now + 2 + (wanted.len() / SCHEDULES_PER_SECOND).min(LONGEST_SCHEDULE_INTERVAL) as i64;
        self.fetch(
            feed,
            Subject::Schedule,
            wanted.into_iter().collect(),
            |namespace, id, revision| {
                Ok(Some(namespace.schedule(id)?).filter(|record| record.revision != revision))
            },
        )?;
        Ok(())
    }
}

impl Source for ServerSource {
    type Error = Error;

    fn stream(&self) -> &str {
        &self.stream
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        self.namespace.client.stop = feed.shutdown().flag();
        let query =
            self.namespace.connection.query.clone().filter(|query| !query.trim().is_empty());
        let resumed =
            resume.map(Cursor::from_checkpoint).transpose()?.filter(|cursor| cursor.query == query);
        let mut cursor = resumed.unwrap_or_else(|| Cursor::new(query));
        self.indexer.checkpoint = cursor.to_checkpoint();
        let now = timestamp(SystemTime::now()).map_or(0, |now| now.to_unix().0);

        if self.is_first_pass {
            self.check_namespace()?;
        }
        self.indexer.step(feed, |_, _, _| Ok(()))?;
        if self.is_first_pass && !cursor.has_restored_key_ids {
            cursor.has_restored_key_ids = self.restore_key_ids(feed)?;
        }
        if self.has_untried_keys && self.indexer.has_keys() {
            self.indexer.redecode(feed, Some(&self.namespace.connection.namespace))?;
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
        self.indexer.commit(feed, Block::new())
    }
}
