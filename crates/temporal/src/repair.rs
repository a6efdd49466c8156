//! Puts back the key ids that version 0.1 stored as hashes, for no more than being as long as a key.
//!
//! Only the stored original changes, so this needs no key and can lose no value.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use rowcast_engine::{Block, Feed};
use rowcast_payload::key_id;

use crate::Error;
use crate::decode::secrets::{KEY_ID, SecretIds, key_ids, key_ids_where, rewrite_payloads};
use crate::decode::{Record, Subject};
use crate::held;
use crate::history::Id;
use crate::indexer::Indexer;

/// The key ids that sources have shown, by their hashes. One that is a key is `None`.
pub(crate) type KnownIds = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// Nearly no history has one, and looking is faster than walking.
pub(crate) fn may_have_concealed_ids(record: &Record) -> bool {
    let has_hash = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"sha256:").is_some();
    has_hash(&record.history) || has_hash(&record.description)
}

impl Indexer {
    /// An id that has proved to be a key in one run stays hidden in all. One with no ciphertext to
    /// try it on is not learned, as it may be a key too.
    pub(crate) fn learn_key_ids(&mut self, subject: Subject, id: &Id, source: &Record) {
        let secrets = SecretIds::of(subject, source, self.decoder.keyring(id));
        let tried = key_ids_where(subject, source, key_id::can_be_whole);
        for name in key_ids(subject, source) {
            if key_id::is_concealed(name) || !tried.contains(name) && !secrets.contains(name) {
                continue;
            }
            let known = self.key_ids.entry(key_id::concealed(name).into());
            let known = known.or_insert_with(|| Some(name.to_vec()));
            known.take_if(|name| secrets.contains(name));
        }
    }

    /// Restores in `stored`, and in the sink, the ids that a source or the keyring has named.
    /// Returns whether there were any.
    pub(crate) fn restore(
        &self,
        feed: &mut Feed,
        subject: Subject,
        id: &Id,
        stored: &mut Record,
    ) -> Result<bool, Error> {
        if !may_have_concealed_ids(stored) {
            return Ok(false);
        }
        let keyring = self.decoder.keyring(id);
        let name_of = |hash: &[u8]| match self.key_ids.get(hash) {
            Some(known) => known.as_deref(),
            None => keyring.full_id(hash).map(str::as_bytes),
        };
        let with_names = |is_key: &dyn Fn(&[u8]) -> bool| {
            rewrite_payloads(subject, stored, |payload| {
                let Some(hash) = payload.metadata.get_mut(KEY_ID) else { return false };
                let name = name_of(hash).filter(|name| name != hash && !is_key(name));
                name.map(|name| *hash = name.to_vec()).is_some()
            })
        };
        // A trial shows which ids indexing would conceal again, by any payload of the record.
        let secrets = SecretIds::of(subject, &with_names(&|_| false), keyring);
        let restored = with_names(&|name| secrets.contains(name) || keyring.has_key_within(name));
        let has_changed = key_ids(subject, &restored) != key_ids(subject, stored);
        if has_changed {
            let mut block = Block::new();
            block.set(subject.restored_store(), &id.to_bytes(), &restored.encode_to_vec());
            self.commit(feed, block)?;
            *stored = restored;
        }
        Ok(has_changed)
    }

    /// Restores the ids in all that is stored of `namespace`. `fetch` gives a run's history, if its
    /// server still has it. One run names an id for all that use it, so few are fetched.
    pub(crate) fn restore_key_ids(
        &mut self,
        feed: &mut Feed,
        namespace: &str,
        mut fetch: impl FnMut(&Id) -> Result<Option<Vec<u8>>, Error>,
    ) -> Result<(), Error> {
        let mut affected: Vec<(Subject, Vec<Id>)> = Vec::new();
        let mut asked_for = BTreeSet::new();
        for subject in [Subject::Run, Subject::Schedule] {
            held::each_batch(
                feed,
                subject,
                Some(namespace),
                |_, _| true,
                |feed, ids| {
                    let mut stored = held::originals(feed, subject, ids.iter().map(Id::key))?;
                    stored.retain(|_, held| may_have_concealed_ids(&held.record));
                    for (id, held) in stored.iter().filter(|_| subject == Subject::Run) {
                        let mut hashes = key_ids(subject, &held.record);
                        hashes.retain(|hash| {
                            key_id::is_concealed(hash) && !asked_for.contains(*hash)
                        });
                        if !hashes.is_empty()
                            && let Some(history) = fetch(id)?
                        {
                            self.learn_key_ids(
                                subject,
                                id,
                                &Record { history, ..Record::default() },
                            );
                            asked_for.extend(hashes.into_iter().map(<[u8]>::to_vec));
                        }
                    }
                    affected.push((subject, stored.into_keys().collect()));
                    Ok(())
                },
            )?;
        }
        for (subject, ids) in affected.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            self.step(feed, |indexer, feed, _| {
                for (id, mut held) in held::originals(feed, subject, ids.iter().map(Id::key))? {
                    let is_restored = indexer.restore(feed, subject, &id, &mut held.record)?;
                    indexer.summary.updated += u64::from(is_restored && subject == Subject::Run);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
