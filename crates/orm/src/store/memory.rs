use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Pairs, Snapshot, Space, Store, StoreError, Writes};

/// A [`Store`] in memory. A commit copies it only while a snapshot is open.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<Arc<Spaces>>);

#[derive(Clone, Debug, Default)]
struct Spaces([BTreeMap<Vec<u8>, Vec<u8>>; 2]);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> MemoryStore {
        MemoryStore::default()
    }
}

impl Store for MemoryStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>, StoreError> {
        Ok(Box::new(Arc::clone(&self.0.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    fn commit(&self, mut writes: Writes) -> Result<(), StoreError> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for space in [Space::Data, Space::Journal] {
            let entries = &mut Arc::make_mut(&mut current).0[space as usize];
            for (key, value) in writes.take(space) {
                match value {
                    Some(value) => entries.insert(key, value),
                    None => entries.remove(&key),
                };
            }
        }
        Ok(())
    }
}

impl Snapshot for Arc<Spaces> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0[space as usize].get(key).cloned())
    }

    fn range(
        &self,
        space: Space,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> Result<Pairs<'_>, StoreError> {
        let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(end.max(start)));
        let entries = self.0[space as usize].range::<[u8], _>((Bound::Included(start), end));
        Ok(Box::new(entries.map(|(key, value)| Ok((key.clone(), value.clone())))))
    }
}
