//! Recently written state, so that the next batch need not read it back.

use std::hash::Hash;

use foldhash::HashMap;

/// Two generations: when the young one is full, the old one is forgotten. Unlike a general cache it forgets
/// only when told to, because until a commit it holds the only copy of what a group of batches changed.
pub struct Cache<K, V> {
    young: HashMap<K, (V, usize)>,
    old: HashMap<K, (V, usize)>,
    young_bytes: usize,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), young_bytes: 0, max_bytes }
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        let young = self.young.remove(key).inspect(|(_, bytes)| self.young_bytes -= bytes);
        young.or_else(|| self.old.remove(key)).map(|(value, _)| value)
    }

    /// Puts back what was taken or found missing.
    pub fn put(&mut self, key: K, value: V, bytes: usize) {
        let bytes = bytes + size_of::<K>();
        self.young_bytes += bytes;
        self.young.insert(key, (value, bytes));
    }

    /// Returns what it forgets.
    pub fn trim(&mut self) -> impl Iterator<Item = (K, V)> {
        let is_full = self.young_bytes > self.max_bytes / 2;
        if is_full {
            std::mem::swap(&mut self.old, &mut self.young);
            self.young_bytes = 0;
        }
        is_full.then(|| self.young.drain()).into_iter().flatten().map(|(key, (value, _))| (key, value))
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.max_bytes);
    }
}
