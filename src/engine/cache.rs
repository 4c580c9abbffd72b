//! Recently written state, so that the next batch need not read it back.

use std::hash::Hash;

use indexmap::IndexMap;

/// In the order in which they were put, so that what is used together lies together in memory. What is taken out
/// leaves its place empty.
type Generation<K, V> = IndexMap<K, Option<(V, usize)>, foldhash::fast::RandomState>;

/// Two generations: when the young one is full, the old one is forgotten. Unlike a general cache it forgets
/// only when told to, because until a commit it holds the only copy of what a group of batches changed.
pub struct Cache<K, V> {
    young: Generation<K, V>,
    old: Generation<K, V>,
    young_value_bytes: usize,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { young: Generation::default(), old: Generation::default(), young_value_bytes: 0, max_bytes }
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        let take_from = |generation: &mut Generation<K, V>| generation.get_mut(key)?.take();
        let young = take_from(&mut self.young).inspect(|(_, bytes)| self.young_value_bytes -= bytes);
        young.or_else(|| take_from(&mut self.old)).map(|(value, _)| value)
    }

    /// Puts back what was taken or found missing.
    pub fn put(&mut self, key: K, value: V, bytes: usize) {
        let replaced = self.young.insert(key, Some((value, bytes))).flatten();
        self.young_value_bytes = self.young_value_bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
    }

    /// Returns what it forgets.
    pub fn trim(&mut self) -> impl Iterator<Item = (K, V)> {
        let is_full = self.young_value_bytes + self.young.len() * size_of::<K>() > self.max_bytes / 2;
        if is_full {
            std::mem::swap(&mut self.old, &mut self.young);
            self.young_value_bytes = 0;
        }
        let forgotten = is_full.then(|| self.young.drain(..)).into_iter().flatten();
        forgotten.filter_map(|(key, kept)| Some((key, kept?.0)))
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.max_bytes);
    }
}
