//! What every source does with the copies that it finds: compares them with what the sink holds,
//! and feeds the winners. Streams share the tables, so each such step is one [`Feed::turn`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use prost::Message;
use rowcast_engine::{Block, Checkpoint, Condition, Feed, Select};
use rowcast_table::{Change, Key, TableDecoder, Text, Timestamp, Updates, Value};
use sha2::{Digest, Sha256};

use crate::compare::{Verdict, judge};
use crate::decode::{Decoder, FORMAT, Record, Subject, state, store};
use crate::history::{Id, events};
use crate::tables::{self, Draft, Table};
use crate::{Error, Options, Summary, Values, parallel};

const TURN: &str = "temporal";
const CODEC_REQUESTS: usize = 4;

/// The rows of `temporal_settings`.
const VALUES_SETTING: &str = "values";
/// When rows were last deleted of a run that its server still had.
const LAST_DELETION_SETTING: &str = "last_deletion";

/// A run or a Schedule as a source found it.
pub(crate) struct Copy {
    pub(crate) id: Id,
    pub(crate) record: Record,
    /// Where it is from, for messages.
    pub(crate) origin: String,
}

/// A run or a Schedule as the sink holds it.
pub(crate) struct Held {
    pub(crate) record: Record,
    unreadable_payloads: i64,
    /// Set if it was accepted in this very step, and so is not in the sink yet.
    origin: Option<String>,
}

/// When a copy's rows take the place of those that are held.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Always,
    /// It is the same copy, under other settings.
    UnlessValuesAreLost,
    /// It is the same copy, and there may be more keys now.
    IfValuesAreGained,
}

pub(crate) struct Indexer {
    decoder: Arc<Decoder>,
    options: Options,
    /// The setting of values that was given, until it is stored.
    new_values: Option<Values>,
    /// What is committed with each block.
    pub(crate) checkpoint: Checkpoint,
    pub(crate) summary: Summary,
}

pub(crate) fn timestamp(time: SystemTime) -> Option<Timestamp> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Timestamp::from_unix(since.as_secs().try_into().ok()?, since.subsec_nanos().cast_signed()).ok()
}

/// What marks a workflow id as forgotten. The id itself may be what had to go.
pub(crate) fn tombstone(run: &Id) -> Id {
    let hash =
        hex::encode(Sha256::digest(run.parts().get(1).map(Text::to_bytes).unwrap_or_default()));
    Id::of_key(&[run.parts().first().cloned().into(), hash.as_str().into()])
}

/// Some rows of `table`, each with its owner.
pub(crate) fn recall(
    feed: &mut Feed,
    table: &Table,
    select: Select,
) -> Result<Vec<(Id, Draft)>, Error> {
    Ok(feed.select(select.clone())?.into_iter().map(|row| table.recall(&select, row)).collect())
}

/// The rows that `select` gives, a page at a time.
pub(crate) struct Pages {
    table: &'static Table,
    select: Select,
    after: Option<Key>,
}

impl Pages {
    pub(crate) fn new(table: &'static Table, select: Select, rows: usize) -> Pages {
        Pages { table, select: select.limit(rows), after: None }
    }

    pub(crate) fn next(&mut self, feed: &mut Feed) -> Result<Option<Vec<(Id, Draft)>>, Error> {
        let select = self
            .after
            .take()
            .map(Condition::After)
            .into_iter()
            .fold(self.select.clone(), Select::and);
        let rows = recall(feed, self.table, select)?;
        self.after = rows.last().map(|(id, _)| id.key());
        Ok(self.after.is_some().then_some(rows))
    }
}

impl Indexer {
    pub(crate) fn new(options: Options) -> Indexer {
        let renderers = options.namespace_renderers.iter();
        let decoder = Decoder {
            renderer: options.renderer.clone(),
            namespace_renderers: renderers
                .map(|(name, renderer)| (name.as_str().into(), renderer.clone()))
                .collect(),
            unreadable_payloads: 0.into(),
        };
        Indexer {
            decoder: Arc::new(decoder),
            new_values: options.values.clone(),
            options,
            checkpoint: Checkpoint::default(),
            summary: Summary::default(),
        }
    }

    /// Opens payloads with the keys of `options` from now on.
    pub(crate) fn rekey(&mut self, options: Options) {
        self.decoder = Indexer::new(options).decoder;
    }

    pub(crate) fn take_summary(&mut self) -> Summary {
        let unreadable_payloads = self.decoder.unreadable_payloads.swap(0, Ordering::Relaxed);
        Summary { unreadable_payloads, ..std::mem::take(&mut self.summary) }
    }

    /// Runs `work`, and commits what it adds to the block.
    pub(crate) fn step(
        &mut self,
        feed: &mut Feed,
        work: impl FnOnce(&mut Indexer, &mut Feed, &mut Block) -> Result<(), Error>,
    ) -> Result<(), Error> {
        feed.turn(TURN, |feed| {
            let mut block = Block::new();
            work(self, feed, &mut block)?;
            if !block.is_empty() {
                self.commit(feed, block)?;
            }
            Ok(())
        })
    }

    pub(crate) fn commit(&self, feed: &mut Feed, block: Block) -> Result<(), Error> {
        let decoder: Arc<dyn TableDecoder> = Arc::<Decoder>::clone(&self.decoder);
        Ok(feed.block(&decoder, block, self.checkpoint.clone())?)
    }

    /// The time before which runs are not kept.
    pub(crate) fn cutoff(&self) -> Option<Timestamp> {
        self.options
            .retention
            .and_then(|retention: Duration| timestamp(SystemTime::now().checked_sub(retention)?))
    }

    /// Those of `runs` whose workflow id is forgotten.
    pub(crate) fn forgotten<'a>(
        feed: &mut Feed,
        runs: impl Iterator<Item = &'a Id>,
    ) -> Result<BTreeSet<Id>, Error> {
        let marks: Vec<(Id, &Id)> = runs.map(|run| (tombstone(run), run)).collect();
        let found = feed.select(
            tables::FORGOTTEN.select(&[]).among(marks.iter().map(|(mark, _)| mark.key())),
        )?;
        let found: BTreeSet<Id> = found.iter().map(|row| Id::of_key(row)).collect();
        Ok(marks
            .into_iter()
            .filter(|(mark, _)| found.contains(mark))
            .map(|(_, run)| run.clone())
            .collect())
    }

    /// The setting in force. It is read at each step, as another process may have changed it.
    pub(crate) fn values(&mut self, feed: &mut Feed, block: &mut Block) -> Result<Values, Error> {
        let select = tables::SETTINGS.select(&["value"]).among([Key(vec![VALUES_SETTING.into()])]);
        let stored = match feed.select(select)?.pop().and_then(|mut row| row.pop()) {
            Some(Value::Text(text)) => String::from_utf8_lossy(&text.to_bytes())
                .parse()
                .map_err(|_| Error::newer("temporal_settings"))?,
            _ => Values::default(),
        };
        self.new_values.take_if(|given| *given == stored);
        if let Some(given) = &self.new_values {
            block.set(store::SETTING, VALUES_SETTING.as_bytes(), given.to_string().as_bytes());
        }
        Ok(self.new_values.clone().unwrap_or(stored))
    }

    pub(crate) fn held(
        feed: &mut Feed,
        subject: Subject,
        ids: impl Iterator<Item = Key>,
    ) -> Result<BTreeMap<Id, Held>, Error> {
        let mut columns = vec!["format", "server", "server_state", "revision", "stored_values"];
        columns.extend(["unreadable_payloads", "hidden_payloads", "description"]);
        columns.extend((subject == Subject::Run).then_some("history"));
        let rows =
            recall(feed, subject.originals(), subject.originals().select(&columns).among(ids))?;
        let held = rows.into_iter().map(|(id, mut row)| {
            if row.int("format") != FORMAT {
                return Err(Error::newer(&id.to_string()));
            }
            let text = |name: &str| {
                row.text(name).map(|text| {
                    String::from_utf8_lossy(&Text::from_stored(text).to_bytes()).into_owned()
                })
            };
            let record = Record {
                server: text("server"),
                server_state: text("server_state"),
                revision: text("revision"),
                values: text("stored_values").unwrap_or_default(),
                hidden_payloads: row.int("hidden_payloads"),
                description: row.take_bytes("description"),
                history: if subject == Subject::Run {
                    row.take_bytes("history")
                } else {
                    Vec::new()
                },
                ..Record::default()
            };
            Ok((
                id,
                Held { record, unreadable_payloads: row.int("unreadable_payloads"), origin: None },
            ))
        });
        held.collect()
    }

    /// Indexes those of `copies` that are better than what is held.
    pub(crate) fn offer(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        mut copies: Vec<Copy>,
    ) -> Result<(), Error> {
        if copies.is_empty() {
            return Ok(());
        }
        self.step(feed, |indexer, feed, block| {
            let values = indexer.values(feed, block)?;
            if subject == Subject::Run {
                indexer.drop_unwanted(feed, &mut copies)?;
            }
            let mut held = Indexer::held(feed, subject, copies.iter().map(|copy| copy.id.key()))?;
            let mut rules: BTreeMap<Id, Rule> = BTreeMap::new();
            for Copy { id, mut record, origin } in copies {
                let rule = match held.get(&id) {
                    Some(known) => indexer.rule(&id, &mut record, &origin, known, &values),
                    None => Some(Rule::Always),
                };
                if let Some(rule) = rule {
                    record.is_held = held
                        .get(&id)
                        .is_some_and(|known| known.origin.is_none() || known.record.is_held);
                    indexer.summary.unchanged +=
                        u64::from(rules.insert(id.clone(), rule).is_some());
                    held.insert(id, Held { record, unreadable_payloads: 0, origin: Some(origin) });
                }
            }
            let winners = rules
                .into_iter()
                .filter_map(|(id, rule)| Some((held.remove(&id)?.record, id, rule)));
            indexer.write(feed, block, subject, &values, winners.collect())
        })
    }

    /// Makes the rows of these again, from their originals.
    pub(crate) fn redecode(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        ids: &[Id],
    ) -> Result<(), Error> {
        self.step(feed, |indexer, feed, block| {
            let values = indexer.values(feed, block)?;
            let held = Indexer::held(feed, subject, ids.iter().map(Id::key))?.into_iter();
            let all = held.map(|(id, held)| {
                (Record { is_held: true, ..held.record }, id, Rule::UnlessValuesAreLost)
            });
            indexer.write(feed, block, subject, &values, all.collect())
        })
    }

    fn drop_unwanted(&mut self, feed: &mut Feed, copies: &mut Vec<Copy>) -> Result<(), Error> {
        let (count, cutoff) = (copies.len(), self.cutoff());
        let forgotten = Indexer::forgotten(feed, copies.iter().map(|copy| &copy.id))?;
        let is_expired = |record: &Record| {
            let last = || events(&record.history).last()?.time();
            record.server_state.as_deref() != Some(state::OPEN)
                && cutoff.is_some_and(|cutoff| last().is_some_and(|last| last < cutoff))
        };
        copies.retain(|copy| !forgotten.contains(&copy.id) && !is_expired(&copy.record));
        self.summary.left_out += (count - copies.len()) as u64;
        Ok(())
    }

    fn rule(
        &mut self,
        id: &Id,
        record: &mut Record,
        origin: &str,
        held: &Held,
        values: &Values,
    ) -> Option<Rule> {
        let is_from_server = record.server.is_some();
        // After a failover, a server may tell an open run's story differently.
        let verdict = match is_from_server && record.server == held.record.server {
            true => Verdict::Better,
            false => judge(&record.history, &held.record.history),
        };
        if !is_from_server {
            record.server.clone_from(&held.record.server);
            record.server_state.clone_from(&held.record.server_state);
            record.revision.clone_from(&held.record.revision);
        }
        let is_new_copy = held.origin.is_some();
        match verdict {
            Verdict::Better => return Some(Rule::Always),
            Verdict::Same if is_from_server => return Some(Rule::Always),
            Verdict::Same if !is_new_copy => {
                record.description.clone_from(&held.record.description);
                record.values.clone_from(&held.record.values);
                if held.record.values != values.to_string() {
                    return Some(Rule::UnlessValuesAreLost);
                } else if held.unreadable_payloads > 0 {
                    return Some(Rule::IfValuesAreGained);
                }
            }
            Verdict::Same | Verdict::Worse => {}
            Verdict::Differs(event) => {
                self.summary.problems.push(format!(
                    "{origin}: it claims to be {id}, as does {}, but their event {event} differs. It is not indexed; give it another --namespace to keep both",
                    held.origin.as_deref().unwrap_or("a history that is indexed already")
                ));
                return None;
            }
        }
        self.summary.unchanged += 1;
        None
    }

    fn write(
        &mut self,
        feed: &mut Feed,
        block: &mut Block,
        subject: Subject,
        values: &Values,
        mut winners: Vec<(Record, Id, Rule)>,
    ) -> Result<(), Error> {
        if let Some(endpoint) = &self.options.codec_endpoint {
            let ask = |(record, id, _): &mut (Record, Id, Rule)| {
                endpoint.decode(subject, &id.part(0), record)
            };
            // A few at a time, so that a server that is down is not waited for once per run.
            for some in winners.chunks_mut(4 * CODEC_REQUESTS) {
                parallel::batch(&mut some.iter_mut(), CODEC_REQUESTS, ask, |_| 0)
                    .into_iter()
                    .collect::<Result<(), _>>()?;
            }
        }
        let doubtful =
            winners.iter().filter(|winner| winner.2 != Rule::Always).map(|winner| winner.1.key());
        let has_error = Condition::IsSet(subject.payloads().column("error"));
        let unread = feed.select(subject.payloads().select(&[]).among(doubtful).and(has_error))?;
        let unread: BTreeSet<Key> = unread.into_iter().map(Key).collect();

        for (mut record, id, rule) in winners {
            let had_values = std::mem::replace(&mut record.values, values.to_string()) != "none";
            if rule != Rule::Always {
                let before = unread
                    .range(id.key()..)
                    .take_while(|key| key.0.starts_with(&id.key().0))
                    .count();
                let now = self.unreadable(subject, &id, &record);
                let is_loss = had_values && !values.is_none() && !now.is_subset(&unread);
                if rule == Rule::IfValuesAreGained && (is_loss || now.len() >= before) {
                    self.summary.unchanged += 1;
                    continue;
                } else if is_loss {
                    self.summary.problems.push(format!(
                        "{id} is left as it was, as it has values that cannot be read now. Give the keys or the codec endpoint that it was indexed with"
                    ));
                    continue;
                }
            }
            *match (subject, record.is_held) {
                (Subject::Schedule, _) => &mut self.summary.schedules,
                (Subject::Run, true) => &mut self.summary.updated,
                (Subject::Run, false) => &mut self.summary.added,
            } += 1;
            self.summary.events += events(&record.history).count() as u64;
            block.set(subject.store(), &id.to_bytes(), &record.encode_to_vec());
        }
        Ok(())
    }

    /// The keys of the payloads that would have an error.
    fn unreadable(&self, subject: Subject, id: &Id, record: &Record) -> BTreeSet<Key> {
        let (table, error, mut updates) =
            (subject.payloads().id(), subject.payloads().column("error"), Updates::new());
        // It fails only on settings that did not parse.
        let _ = self.decoder.rows(subject, id, record, &mut updates);
        let key_length = tables::SCHEMA[table].key_columns().len();
        let keys =
            updates.drain().filter(|update| update.table == table).filter_map(
                |update| match update.change {
                    Change::Replace(row) if row[error.index()] != Value::Null => {
                        Some(Key(row[..key_length].to_vec()))
                    }
                    _ => None,
                },
            );
        keys.collect()
    }

    /// Deletes every row of these runs, whose rows give `server_state`.
    pub(crate) fn delete(&mut self, block: &mut Block, runs: &[(Id, Draft)]) {
        runs.iter().for_each(|(id, _)| block.delete(store::RUN, &id.to_bytes()));
        self.summary.deleted += runs.len() as u64;
        let is_on_server = runs
            .iter()
            .any(|(_, row)| matches!(row.text("server_state"), Some(state::OPEN | state::CLOSED)));
        if let Some(now) = timestamp(SystemTime::now()).filter(|_| is_on_server) {
            block.set(store::SETTING, LAST_DELETION_SETTING.as_bytes(), now.sortable().as_bytes());
        }
    }

    fn expire(&mut self, feed: &mut Feed) -> Result<(), Error> {
        let Some(cutoff) = self.cutoff() else { return Ok(()) };
        let is_old = Condition::Below(tables::HISTORIES.column("last_event_time"), cutoff.into());
        let mut pages = Pages::new(
            &tables::HISTORIES,
            tables::HISTORIES.select(&["server_state"]).and(is_old),
            1000,
        );
        let mut has_more = true;
        while has_more {
            self.step(feed, |indexer, feed, block| {
                let mut runs = pages.next(feed)?.unwrap_or_default();
                has_more = !runs.is_empty();
                runs.retain(|(_, row)| row.text("server_state") != Some(state::OPEN));
                indexer.delete(block, &runs);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Applies the retention period, and a new setting of values even if nothing was indexed.
    pub(crate) fn finish(&mut self, feed: &mut Feed) -> Result<(), Error> {
        self.expire(feed)?;
        let Some(given) = self.options.values.take() else { return Ok(()) };
        self.step(feed, |indexer, feed, block| indexer.values(feed, block).map(drop))?;
        let mut pages =
            Pages::new(&tables::HISTORIES, tables::HISTORIES.select(&["stored_values"]), 10_000);
        let given = Text::from(given.to_string().as_str());
        while let Some(page) = pages.next(feed)? {
            if page.iter().any(|(_, row)| row.text("stored_values") != Some(given.as_str())) {
                self.summary.warnings.push("some runs were indexed with another --values, and keep what they stored until `rowcast redecode`".to_owned());
                break;
            }
        }
        Ok(())
    }
}
