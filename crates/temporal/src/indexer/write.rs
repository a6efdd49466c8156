//! Feeds records to the engine, unless that would lose values that are stored.

use std::collections::BTreeSet;

use prost::Message;
use rowcast_engine::{Block, Condition, Diagnostic, Feed};
use rowcast_table::{Key, Value};

use super::Indexer;
use crate::decode::needs_definition;
use crate::history::{Id, event_count};
use crate::record::{Record, SizeClass, Subject};
use crate::{Remedy, Result, parallel};

const CODEC_REQUESTS: usize = 4;
/// The engine holds a block's rows all at once, and they may take some 200 times this.
const BLOCK_BYTES: usize = 128 << 10;
/// Once this much is fed, unpacked bytes included, the source waits for the commit.
const UNCOMMITTED_BYTES: usize = 16 << 20;

/// When a copy's rows take the place of those that are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    New,
    /// It is a better copy. The one that was stored has this many events.
    Always(i64),
    /// It is the same copy, under other settings.
    UnlessValuesAreLost,
    /// It is the same copy, and there may be more keys now.
    IfValuesAreGained,
}

pub(super) struct Pending {
    pub(super) id: Id,
    pub(super) record: Record,
    pub(super) rule: Rule,
}

/// The keys of the payload rows that are about to be replaced.
struct StoredPayloads {
    unreadable: BTreeSet<Key>,
    /// Read only if a copy was stored without values, when they are the SDK's bookkeeping.
    with_value: BTreeSet<Key>,
}

impl Indexer {
    pub(super) fn write(&mut self, feed: &mut Feed, all: Vec<Pending>) -> Result<()> {
        let Some(endpoint) = self.options.codec_endpoint.clone() else {
            return self.write_decoded(feed, all);
        };
        let ask = |mut pending: Pending| {
            endpoint.decode(&pending.id.part(0), &mut pending.record).map(|()| pending)
        };
        // Replies are unpacked, so their size ends a batch. So does a failure, so that a server that
        // is down is waited for only once.
        let weight = |asked: &Result<Pending>| {
            asked.as_ref().map_or(parallel::FULL_BATCH, |pending| pending.record.encoded_len())
        };
        for batch in parallel::batches(all, CODEC_REQUESTS, ask, weight) {
            let batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            for Pending { id, record, .. } in &batch {
                let will_retry = self.retries.note(id, record);
                if will_retry && self.has_unreadable(id, record) {
                    self.summary.codec_failures += 1;
                    self.warn(endpoint.failure());
                }
            }
            self.write_decoded(feed, batch)?;
        }
        Ok(())
    }

    /// Whether a payload of `record` would have an error under the current policy.
    fn has_unreadable(&self, id: &Id, record: &Record) -> bool {
        let record = Record { values: self.policy.values.to_string(), ..record.clone() };
        !self.decoder.unreadable(id, &record).is_empty()
    }

    fn write_decoded(&mut self, feed: &mut Feed, all: Vec<Pending>) -> Result<()> {
        let Some(subject) = all.first().map(|it| it.record.subject()) else { return Ok(()) };
        let table = subject.payloads();
        let replaced = all.iter().filter(|it| it.rule != Rule::New).map(|it| &it.id);
        let payloads = table.select_of(replaced, &[]);
        let mut keys = |condition| {
            let rows = feed.select(payloads.clone().and(condition));
            rows.map(|rows| rows.into_iter().map(Key).collect())
        };
        let unreadable = keys(Condition::IsSet(table.column("error")))?;
        let mut before = StoredPayloads { unreadable, with_value: BTreeSet::new() };
        if self.policy.values.has_paths() {
            before.unreadable.extend(keys(table.equals("kind", "fields"))?);
        }
        if all.iter().any(|pending| pending.record.values == "none") {
            before.with_value = keys(Condition::IsSet(table.column("value")))?;
        }

        let mut accepted = Vec::new();
        for mut pending in all {
            let values = self.policy.values.to_string();
            let old_values = std::mem::replace(&mut pending.record.values, values);
            if !self.may_replace(&pending, &old_values, &before) {
                continue;
            }
            match subject {
                Subject::Schedule => self.summary.schedules += 1,
                Subject::Run if pending.record.is_stored => self.summary.updated += 1,
                Subject::Run => self.summary.added += 1,
            }
            self.summary.events += event_count(&pending.record.history) as u64;
            accepted.push((pending.id, pending.record));
        }
        // An earlier step that failed may have left some, which other writers may have replaced since.
        self.decoder.take_deferred();
        while !accepted.is_empty() {
            self.feed(feed, accepted)?;
            feed.wait_until_decoded()?;
            accepted = self.decoder.take_deferred();
        }
        Ok(())
    }

    /// Applies the rule, by weighing the payloads that cannot be read now against those `before`.
    fn may_replace(&mut self, new: &Pending, old_values: &str, before: &StoredPayloads) -> bool {
        let (id, rule) = (&new.id, new.rule);
        if rule == Rule::New {
            return true;
        }
        let mut lost = self.decoder.unreadable(id, &new.record);
        let own = before.unreadable.range(id.key()..);
        let is_gain = lost.len() < own.take_while(|key| key.0.starts_with(&id.key().0)).count();
        lost.retain(|key, _| {
            let was_there = match (rule, &key.0[..]) {
                (Rule::Always(events), [.., Value::Int(event), Value::Text(path)]) => {
                    *event <= events && !path.as_str().starts_with("pending")
                }
                _ => true,
            };
            let is_worth_keeping = match old_values {
                "none" => before.with_value.contains(key),
                // Erasing all values must work without the keys.
                _ => !self.policy.values.is_none(),
            };
            was_there && is_worth_keeping && !before.unreadable.contains(key)
        });
        let refusal = |why| Diagnostic::new(format!("{id} is left as it was, as {why}"));
        match rule {
            Rule::IfValuesAreGained if !is_gain || !lost.is_empty() => self.summary.unchanged += 1,
            _ if lost.is_empty() => return true,
            Rule::UnlessValuesAreLost => self.problem(
                refusal("it has values that cannot be read now").with(Remedy::GiveEarlierKeys),
            ),
            // Unlike ciphertext, such a payload is not kept for a later try.
            _ if lost.values().any(|error| needs_definition(error.as_str())) => self.problem(
                refusal("its newer copy would lose values").with(Remedy::GiveEarlierDefinitions),
            ),
            _ => {
                let warning = "some values that were readable are not in the newer copies of their runs, for want of a key";
                self.warn(Diagnostic::new(warning).with(Remedy::RedecodeWithKeys));
                return true;
            }
        }
        false
    }

    /// Cuts the records into blocks whose rows fit in memory.
    fn feed(&self, feed: &mut Feed, all: Vec<(Id, Record)>) -> Result<()> {
        let (mut block, mut bytes, mut uncommitted) = (Block::new(), 0, 0);
        for (id, record) in all {
            block.set(record.subject().store(), &id.to_bytes(), &record.encode_to_vec());
            let weight = record.encoded_len().max(match record.size_class() {
                SizeClass::Small => 0,
                SizeClass::Medium => UNCOMMITTED_BYTES / 4,
                SizeClass::Large => UNCOMMITTED_BYTES,
            });
            bytes += weight;
            if bytes >= BLOCK_BYTES {
                self.commit(feed, std::mem::take(&mut block))?;
                uncommitted += std::mem::take(&mut bytes);
            }
            if uncommitted >= UNCOMMITTED_BYTES {
                feed.flush()?;
                uncommitted = 0;
            }
        }
        self.commit(feed, block)
    }
}
