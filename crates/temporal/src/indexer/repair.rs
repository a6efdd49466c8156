//! Puts back the key ids that version 0.1 stored as hashes only because they were as long as a key.
//!
//! Only the stored original changes, so this needs no key and can lose no value.

use std::collections::BTreeSet;

use prost::Message;
use rowcast_engine::{Block, Feed};
use rowcast_payload::key_id;

use super::Indexer;
use crate::Result;
use crate::history::Id;
use crate::record::{KEY_ID, Record, Subject, store};
use crate::secrets::{SecretIds, key_ids, rewrite_payloads};
use crate::stored::{self, Pages, Stored};

/// Nearly no history has one, and a search of its bytes is faster than a walk of its payloads.
pub(crate) fn may_have_concealed_ids(record: &Record) -> bool {
    let has_hash = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"sha256:").is_some();
    has_hash(&record.history) || has_hash(&record.description)
}

impl Indexer {
    /// An id that has proved to be a key in one run stays hidden in all. One with no ciphertext to
    /// try it on is not learned, as it may be a key too.
    pub(crate) fn learn_key_ids(&mut self, id: &Id, source: &Record) {
        let secrets = SecretIds::of(source, self.decoder.keyring(id));
        for (name, has_ciphertext) in key_ids(source) {
            if key_id::is_concealed(name) || !has_ciphertext && !secrets.contains(name) {
                continue;
            }
            let known = self.key_ids.entry(key_id::concealed(name).into());
            let known = known.or_insert_with(|| Some(name.to_vec()));
            known.take_if(|name| secrets.contains(name));
        }
    }

    /// Restores in `stored`, and in the sink, the ids that a source or the keyring has named.
    /// Returns whether there were any.
    pub(crate) fn restore(&self, feed: &mut Feed, id: &Id, stored: &mut Record) -> Result<bool> {
        if !may_have_concealed_ids(stored) {
            return Ok(false);
        }
        let keyring = self.decoder.keyring(id);
        let name_of = |hash: &[u8]| match self.key_ids.get(hash) {
            Some(known) => known.as_deref(),
            None => keyring.full_id(hash).map(str::as_bytes),
        };
        let with_names = |is_key: &dyn Fn(&[u8]) -> bool| {
            rewrite_payloads(stored, |payload| {
                let Some(hash) = payload.metadata.get_mut(KEY_ID) else { return false };
                let name = name_of(hash).filter(|name| name != hash && !is_key(name));
                name.map(|name| *hash = name.to_vec()).is_some()
            })
        };
        // A trial shows which ids indexing would conceal again, by any payload of the record.
        let secrets = SecretIds::of(&with_names(&|_| false), keyring);
        let restored = with_names(&|name| secrets.contains(name) || keyring.has_key_within(name));
        let has_changed = key_ids(&restored).keys().ne(key_ids(stored).keys());
        if has_changed {
            let mut block = Block::new();
            block.set(store::RESTORED, &id.to_bytes(), &restored.encode_to_vec());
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
        mut fetch: impl FnMut(&Id) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        let (mut affected, mut asked_for) = (Vec::new(), BTreeSet::new());
        for subject in Subject::ALL {
            let mut pages = Pages::of_originals(subject, Some(namespace));
            while let Some(page) = pages.next(feed)? {
                for ids in stored::batches(&page) {
                    let mut batch = stored::originals(feed, subject, &ids)?;
                    batch.retain(|_, stored| may_have_concealed_ids(&stored.record));
                    for (id, Stored { record, .. }) in &batch {
                        let mut hashes = Vec::from_iter(key_ids(record).into_keys());
                        hashes.retain(|hash| {
                            key_id::is_concealed(hash) && !asked_for.contains(*hash)
                        });
                        let is_needed = subject == Subject::Run && !hashes.is_empty();
                        if is_needed && let Some(history) = fetch(id)? {
                            self.learn_key_ids(id, &Record { history, ..Record::default() });
                            asked_for.extend(hashes.into_iter().map(<[u8]>::to_vec));
                        }
                    }
                    affected.push((subject, batch.into_keys().collect::<Vec<Id>>()));
                }
            }
        }
        for (subject, ids) in affected.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            self.step(feed, |indexer, feed| {
                for (id, mut stored) in stored::originals(feed, subject, &ids)? {
                    let is_restored = indexer.restore(feed, &id, &mut stored.record)?;
                    indexer.summary.updated += u64::from(is_restored && subject == Subject::Run);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
