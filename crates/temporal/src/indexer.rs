//! What every source does with the copies that it finds: compares them with what the sink holds,
//! and feeds the winners. Streams share the tables, so each such step is one [`Feed::turn`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use prost::Message;
use rowcast_engine::{Block, Checkpoint, Condition, Feed};
use rowcast_payload::key_id;
use rowcast_table::{Key, TableDecoder, Value};

use crate::compare::{Verdict, judge};
use crate::decode::secrets::{SecretIds, key_ids};
use crate::decode::{Decoder, Record, SizeClass, Subject, Want, is_reduced, state, store};
use crate::held::{self, Held, Pages};
use crate::history::{Id, event_count, events};
use crate::policy::Policy;
use crate::remote::Retries;
use crate::repair::{KnownIds, may_have_concealed_ids};
use crate::tables::{Draft, HISTORIES};
use crate::{Error, Options, Summary, Values, parallel};

const TURN: &str = "temporal";
const CODEC_REQUESTS: usize = 4;
/// The engine holds a block's rows all at once, and they may take some 200 times this.
const BLOCK_BYTES: usize = 128 << 10;
/// Once this much is fed, unpacked bytes included, the source waits for the commit.
const UNCOMMITTED_BYTES: usize = 16 << 20;

/// A run or a Schedule as a source found it.
pub(crate) struct Copy {
    pub(crate) id: Id,
    pub(crate) record: Record,
    /// Where it is from, for messages.
    pub(crate) origin: String,
}

/// When a copy's rows take the place of those that are held.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    New,
    /// It is a better copy. The one that was held has this many events.
    Always(i64),
    /// It is the same copy, under other settings.
    UnlessValuesAreLost,
    /// It is the same copy, and there may be more keys now.
    IfValuesAreGained,
}

pub(crate) struct Indexer {
    pub(crate) decoder: Arc<Decoder>,
    /// Its values and retention period are taken out once they are stored.
    options: Options,
    /// As of the last step; another process may change it between steps.
    pub(crate) policy: Policy,
    has_changed_values: bool,
    /// What is committed with each block.
    pub(crate) checkpoint: Checkpoint,
    pub(crate) summary: Summary,
    pub(crate) key_ids: KnownIds,
    retries: Retries,
}

impl Indexer {
    pub(crate) fn new(options: Options) -> Indexer {
        Indexer {
            decoder: Arc::new(Decoder::new(&options)),
            options,
            policy: Policy::default(),
            has_changed_values: false,
            checkpoint: Checkpoint::default(),
            summary: Summary::default(),
            key_ids: KnownIds::new(),
            retries: Retries::default(),
        }
    }

    /// Opens payloads with the keys of `options` from now on.
    pub(crate) fn rekey(&mut self, options: &Options) {
        self.decoder = Arc::new(Decoder::new(options));
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.options.codec_endpoint.is_some() || self.decoder.has_keys()
    }

    pub(crate) fn take_summary(&mut self) -> Summary {
        let unreadable_payloads = self.decoder.unreadable_payloads.swap(0, Ordering::Relaxed);
        Summary { unreadable_payloads, ..std::mem::take(&mut self.summary) }
    }

    /// Runs `work` under the current policy, and commits what it adds to the block.
    pub(crate) fn step(
        &mut self,
        feed: &mut Feed,
        work: impl FnOnce(&mut Indexer, &mut Feed, &mut Block) -> Result<(), Error>,
    ) -> Result<(), Error> {
        feed.turn(TURN, |feed| {
            self.policy = Policy::read(feed)?;
            let given = self.policy.with(self.options.values.as_ref(), self.options.retention);
            self.has_changed_values |= self.options.values.is_some();
            if given != self.policy {
                self.commit(feed, given.to_block())?;
                // Reading it back waits for the commit, after which it is the sink's to remember.
                self.policy = Policy::read(feed).and(Ok(given))?;
            }
            (self.options.values, self.options.retention) = (None, None);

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

    fn warn(&mut self, warning: &str) {
        if !self.summary.warnings.iter().any(|said| said == warning) {
            self.summary.warnings.push(warning.to_owned());
        }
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
        self.step(feed, |indexer, feed, _| {
            if subject == Subject::Run {
                indexer.drop_unwanted(feed, &mut copies)?;
            }
            let mut held = held::originals(feed, subject, copies.iter().map(|copy| copy.id.key()))?;
            let mut rules: BTreeMap<Id, Rule> = BTreeMap::new();
            // All are heard first, as a later copy may prove an id to be a key.
            if held.values().any(|known| may_have_concealed_ids(&known.record)) {
                copies
                    .iter()
                    .for_each(|copy| indexer.learn_key_ids(subject, &copy.id, &copy.record));
            }
            for Copy { id, mut record, origin } in copies {
                record.lacks_values |= is_reduced(&record.history);
                let mut is_restored = false;
                if let Some(known) = held.get_mut(&id).filter(|known| known.origin.is_none()) {
                    is_restored = indexer.restore(feed, subject, &id, &mut known.record)?;
                }
                let unchanged = indexer.summary.unchanged;
                let rule = held.get(&id).map_or(Some(Rule::New), |known| {
                    indexer.rule(subject, &id, &mut record, &origin, known)
                });
                if is_restored && rule.is_none() {
                    indexer.summary.unchanged = unchanged;
                    indexer.summary.updated += 1;
                }
                if let Some(rule) = rule {
                    let rule = if record.is_held { rule } else { Rule::New };
                    indexer.summary.unchanged +=
                        u64::from(rules.insert(id.clone(), rule).is_some());
                    held.insert(
                        id,
                        Held { record, has_unreadable_payloads: false, origin: Some(origin) },
                    );
                }
            }
            let winners = rules
                .into_iter()
                .filter_map(|(id, rule)| Some((held.remove(&id)?.record, id, rule)));
            indexer.write(feed, subject, winners.collect())
        })
    }

    /// Makes all rows again from their originals; or with `namespace`, those of its runs that gain
    /// values by it.
    pub(crate) fn redecode(
        &mut self,
        feed: &mut Feed,
        namespace: Option<&str>,
    ) -> Result<(), Error> {
        let rule =
            if namespace.is_some() { Rule::IfValuesAreGained } else { Rule::UnlessValuesAreLost };
        for subject in [Subject::Run, Subject::Schedule] {
            let is_wanted =
                |_: &Id, row: &Draft| namespace.is_none() || row.int("unreadable_payloads") > 0;
            held::each_batch(feed, subject, namespace, is_wanted, |feed, ids| {
                self.redecode_some(feed, subject, ids, rule)
            })?;
        }
        Ok(())
    }

    /// Asks the codec server again for what it failed on, if that is due.
    fn retry_codec_failures(&mut self, feed: &mut Feed) -> Result<(), Error> {
        let (now, unchanged) = (Instant::now(), self.summary.unchanged);
        for (subject, id) in self.retries.due(now) {
            self.redecode_some(feed, subject, std::slice::from_ref(&id), Rule::IfValuesAreGained)?;
            self.retries.forget_if_due(subject, &id, now);
        }
        self.summary.unchanged = unchanged;
        Ok(())
    }

    fn redecode_some(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        ids: &[Id],
        rule: Rule,
    ) -> Result<(), Error> {
        self.step(feed, |indexer, feed, _| {
            let mut all = Vec::new();
            for (id, Held { mut record, .. }) in held::originals(feed, subject, ids.iter().map(Id::key))? {
                record.lacks_values |= !record.values.parse::<Values>()?.covers(&indexer.policy.values);
                if record.lacks_values {
                    indexer.warn("values that were left out, and were not encrypted, come back only when their source is indexed again");
                }
                indexer.restore(feed, subject, &id, &mut record)?;
                all.push((record, id, rule));
            }
            indexer.write(feed, subject, all)
        })
    }

    fn drop_unwanted(&mut self, feed: &mut Feed, copies: &mut Vec<Copy>) -> Result<(), Error> {
        let (count, cutoff) = (copies.len(), self.policy.cutoff());
        let forgotten = held::forgotten(feed, copies.iter().map(|copy| &copy.id))?;
        let is_expired = |record: &Record| {
            let last = || events(&record.history).last()?.time();
            record.server_state.as_deref() != Some(state::OPEN)
                && cutoff.is_some_and(|cutoff| last().is_some_and(|last| last < cutoff))
        };
        copies.retain(|copy| !forgotten.contains(&copy.id) && !is_expired(&copy.record));
        self.summary.left_out += (count - copies.len()) as u64;
        Ok(())
    }

    /// As [`judge`], but a key id that only one of the two conceals is no difference.
    fn judge(&self, subject: Subject, id: &Id, offered: &Record, held: &Record) -> Verdict {
        let verdict = judge(&offered.history, &held.history);
        if !matches!(verdict, Verdict::Differs(_)) {
            return verdict;
        }
        let (held_ids, mut hidden) = (key_ids(subject, held), key_ids(subject, offered));
        hidden.retain(|name| {
            !key_id::is_concealed(name) && held_ids.contains(key_id::concealed(name).as_bytes())
        });
        let [ours, theirs] = [offered, held].map(|record| {
            let mut secrets = SecretIds::of(subject, record, self.decoder.keyring(id));
            secrets.assume(hidden.iter().copied());
            secrets.conceal(subject, record)
        });
        judge(&ours.as_ref().unwrap_or(offered).history, &theirs.as_ref().unwrap_or(held).history)
    }

    /// Whether `record` is to be written. It takes over what only the held copy knows.
    fn rule(
        &mut self,
        subject: Subject,
        id: &Id,
        record: &mut Record,
        origin: &str,
        held: &Held,
    ) -> Option<Rule> {
        let (known, is_from_server) = (&held.record, record.server.is_some());
        // After a failover, a server may tell an open run's story differently.
        let verdict = match is_from_server && record.server == known.server {
            true => Verdict::Better,
            false => match self.judge(subject, id, record, known) {
                Verdict::Better | Verdict::Same
                    if record.lacks_values
                        && event_count(&record.history) == event_count(&known.history) =>
                {
                    Verdict::Worse
                }
                verdict => verdict,
            },
        };
        record.is_held = known.is_held;
        record.values.clone_from(&known.values);
        if !is_from_server {
            record.server.clone_from(&known.server);
            record.server_state.clone_from(&known.server_state);
        }
        let always = || Some(Rule::Always(event_count(&known.history) as i64));
        match (verdict, is_from_server) {
            (Verdict::Differs(event), _) => {
                self.summary.problems.push(format!(
                    "{origin}: it claims to be {id}, as does {}, but their event {event} differs. It is not indexed; give it another --namespace to keep both",
                    held.origin.as_deref().unwrap_or("a history that is indexed already")
                ));
                return None;
            }
            // A file may be a decoded copy, and so hide the keys that the server's needs.
            (Verdict::Shorter, true) => {
                record.history.clone_from(&known.history);
                record.hidden_payloads = 1;
                return always();
            }
            (Verdict::Better, false) => {
                record.hidden_payloads = known.server.is_some().into();
                return always();
            }
            (_, true) => return always(),
            (Verdict::Same, false) if held.origin.is_none() => {
                record.description.clone_from(&known.description);
                record.revision.clone_from(&known.revision);
                record.hidden_payloads = known.hidden_payloads;
                if known.values != self.policy.values.to_string()
                    || known.lacks_values
                    || self.decoder.holds_too_much(subject, id, known)
                {
                    return Some(Rule::UnlessValuesAreLost);
                } else if held.has_unreadable_payloads
                    && (self.has_keys() || self.policy.values.has_paths())
                {
                    return Some(Rule::IfValuesAreGained);
                }
            }
            (Verdict::Same | Verdict::Worse | Verdict::Shorter, false) => {}
        }
        self.summary.unchanged += 1;
        None
    }

    fn write(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        winners: Vec<(Record, Id, Rule)>,
    ) -> Result<(), Error> {
        let Some(endpoint) = self.options.codec_endpoint.clone() else {
            return self.write_decoded(feed, subject, winners);
        };
        // After one failure no more are asked for, so a server that is down is waited for once.
        let has_failed = AtomicBool::new(false);
        let mut waiting = winners.into_iter().take_while(|_| !has_failed.load(Ordering::Relaxed));
        let ask = |(mut record, id, rule): (Record, Id, Rule)| {
            let asked = endpoint.decode(subject, &id.part(0), &mut record);
            has_failed.fetch_or(asked.is_err(), Ordering::Relaxed);
            asked.map(|()| (record, id, rule))
        };
        loop {
            // Replies are unpacked, so their size ends a batch.
            let batch = parallel::batch(&mut waiting, CODEC_REQUESTS, ask, |asked| {
                asked.as_ref().map_or(0, |(record, ..)| record.encoded_len())
            });
            let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            for (record, id, _) in &batch {
                let is_to_retry = self.retries.note(subject, id, record, Instant::now());
                if is_to_retry && self.has_unreadable(subject, id, record) {
                    self.summary.codec_failures += 1;
                    self.warn(&endpoint.failure());
                }
            }
            self.write_decoded(feed, subject, batch)?;
        }
    }

    /// Whether a payload of `record` would have an error under the current policy.
    fn has_unreadable(&self, subject: Subject, id: &Id, record: &Record) -> bool {
        let record = Record { values: self.policy.values.to_string(), ..record.clone() };
        !self.decoder.unreadable(subject, id, &record).is_empty()
    }

    fn write_decoded(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        winners: Vec<(Record, Id, Rule)>,
    ) -> Result<(), Error> {
        let replaced =
            winners.iter().filter(|winner| winner.2 != Rule::New).map(|winner| winner.1.key());
        let (table, payloads) =
            (subject.payloads(), subject.payloads().select(&[]).among(replaced));
        let mut unread =
            feed.select(payloads.clone().and(Condition::IsSet(table.column("error"))))?;
        if self.policy.values.has_paths() {
            let is_nameless = Condition::Equals(table.column("kind"), "fields".into());
            unread.extend(feed.select(payloads.clone().and(is_nameless))?);
        }
        let kept = match winners.iter().any(|(record, ..)| record.values == "none") {
            true => feed.select(payloads.and(Condition::IsSet(table.column("value"))))?,
            false => Vec::new(),
        };
        let kept: BTreeSet<Key> = kept.into_iter().map(Key).collect();
        let unread: BTreeSet<Key> = unread.into_iter().map(Key).collect();

        let mut accepted = Vec::new();
        for (mut record, id, rule) in winners {
            let held_values = std::mem::replace(&mut record.values, self.policy.values.to_string());
            let bookkeeping = (held_values == "none").then_some(&kept);
            if rule != Rule::New
                && !self.is_worth_it(subject, &id, &record, rule, &unread, bookkeeping)
            {
                continue;
            }
            *match (subject, record.is_held) {
                (Subject::Schedule, _) => &mut self.summary.schedules,
                (Subject::Run, true) => &mut self.summary.updated,
                (Subject::Run, false) => &mut self.summary.added,
            } += 1;
            self.summary.events += event_count(&record.history) as u64;
            accepted.push((id, record));
        }
        // An earlier step that failed may have left some, which other writers may have replaced since.
        self.decoder.take_deferred();
        while !accepted.is_empty() {
            self.feed_records(feed, subject, accepted)?;
            feed.wait_until_decoded()?;
            accepted = self.decoder.take_deferred();
        }
        Ok(())
    }

    /// Cuts `records` into blocks whose rows fit in memory.
    fn feed_records(
        &self,
        feed: &mut Feed,
        subject: Subject,
        records: Vec<(Id, Record)>,
    ) -> Result<(), Error> {
        let (mut block, mut bytes, mut uncommitted) = (Block::new(), 0, 0);
        for (id, record) in records {
            block.set(subject.store(), &id.to_bytes(), &record.encode_to_vec());
            let weight = record.encoded_len().max(match record.size_class() {
                SizeClass::Small => 0,
                SizeClass::Medium => UNCOMMITTED_BYTES / 4,
                SizeClass::Large => UNCOMMITTED_BYTES,
            });
            (bytes, uncommitted) = (bytes + weight, uncommitted + weight);
            if bytes >= BLOCK_BYTES {
                self.commit(feed, std::mem::take(&mut block))?;
                bytes = 0;
            }
            if bytes == 0 && uncommitted >= UNCOMMITTED_BYTES {
                feed.flush()?;
                uncommitted = 0;
            }
        }
        if block.is_empty() { Ok(()) } else { self.commit(feed, block) }
    }

    /// Weighs the payloads that cannot be read now against `unread`, those that could not before.
    /// A copy that was held without values has only its `bookkeeping` to lose.
    fn is_worth_it(
        &mut self,
        subject: Subject,
        id: &Id,
        record: &Record,
        rule: Rule,
        unread: &BTreeSet<Key>,
        bookkeeping: Option<&BTreeSet<Key>>,
    ) -> bool {
        let before =
            unread.range(id.key()..).take_while(|key| key.0.starts_with(&id.key().0)).count();
        let now = self.decoder.unreadable(subject, id, record);
        let was_there = |key: &&Key| match (rule, &key.0[..]) {
            (Rule::Always(events), [.., Value::Int(event), Value::Text(path)]) => {
                *event <= events && !path.as_str().starts_with("pending")
            }
            _ => true,
        };
        // Erasing all values must work without the keys.
        let is_worth_keeping = |key: &&Key| {
            bookkeeping.map_or(!self.policy.values.is_none(), |kept| kept.contains(key))
        };
        let lost: Vec<&Key> = now
            .keys()
            .filter(was_there)
            .filter(is_worth_keeping)
            .filter(|key| !unread.contains(key))
            .collect();
        let is_loss = !lost.is_empty();
        match rule {
            Rule::IfValuesAreGained if is_loss || now.len() >= before => self.summary.unchanged += 1,
            Rule::UnlessValuesAreLost if is_loss => self.summary.problems.push(format!(
                "{id} is left as it was, as it has values that cannot be read now. Give the keys, the definitions or the codec endpoint that it was indexed with"
            )),
            // Unlike ciphertext, such a payload is not kept for a later try.
            _ if lost.iter().any(|key| now[*key] == Want::Definition) => self.summary.problems.push(format!(
                "{id} is left as it was, as its newer copy would lose values. Give the --proto that it was indexed with"
            )),
            _ if is_loss => {
                self.warn("some values that were readable are not in the newer copies of their runs, for want of a key; `rowcast redecode --keyring FILE` fills them in");
                return true;
            }
            _ => return true,
        }
        false
    }

    /// Deletes every row of these runs.
    pub(crate) fn delete(&mut self, block: &mut Block, runs: &[(Id, Draft)]) {
        runs.iter().for_each(|(id, _)| block.delete(store::RUN, &id.to_bytes()));
        self.summary.deleted += runs.len() as u64;
    }

    /// Applies the retention period, and says if a new setting of values has left rows behind.
    pub(crate) fn finish(&mut self, feed: &mut Feed) -> Result<(), Error> {
        self.step(feed, |_, _, _| Ok(()))?;
        self.retry_codec_failures(feed)?;
        if let Some(cutoff) = self.policy.cutoff() {
            let is_old = Condition::Below(HISTORIES.column("last_event_time"), cutoff.into());
            let (mut pages, mut has_more) =
                (Pages::new(&HISTORIES, HISTORIES.select(&["server_state"]).and(is_old)), true);
            while has_more {
                self.step(feed, |indexer, feed, block| {
                    let mut runs = pages.next(feed)?.unwrap_or_default();
                    has_more = !runs.is_empty();
                    runs.retain(|(_, row)| row.text("server_state") != Some(state::OPEN));
                    indexer.delete(block, &runs);
                    Ok(())
                })?;
            }
        }
        if !std::mem::take(&mut self.has_changed_values) {
            return Ok(());
        }
        for table in [Subject::Run, Subject::Schedule].map(Subject::originals) {
            let mut pages = Pages::new(table, table.select(&["stored_values"]));
            while let Some(page) = pages.next(feed)? {
                let stored = page
                    .iter()
                    .filter_map(|(_, row)| row.text("stored_values")?.parse::<Values>().ok());
                if !stored.into_iter().all(|stored| self.policy.values.covers(&stored)) {
                    self.warn("what was indexed before keeps the values that it stored, until `rowcast redecode`");
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
