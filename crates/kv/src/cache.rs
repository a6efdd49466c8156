use std::hash::Hash;

use lru::LruCache;

/// Keeps the most recently used values whose weights fit a budget.
pub(crate) struct Cache<K, V> {
    entries: LruCache<K, (V, usize)>,
    weight: usize,
    budget: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn new(budget: usize) -> Self {
        Cache { entries: LruCache::unbounded(), weight: 0, budget }
    }

    pub(crate) fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    /// Adds a value for a key that is not there, and returns it.
    pub(crate) fn insert(&mut self, key: K, value: V, weight: usize) -> V {
        self.weight += weight;
        while self.weight > self.budget
            && let Some((_, (_, evicted))) = self.entries.pop_lru()
        {
            self.weight -= evicted;
        }
        self.entries.put(key, (value.clone(), weight));
        value
    }
}
