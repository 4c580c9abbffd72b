//! Hashes by which earlier events are found: of an event's id, an item, a container, a transaction.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub type Key = i64;

pub(super) fn of(parts: &[&str]) -> Key {
    parts.iter().fold(0, |key, part| joined(key, part.as_bytes()))
}

pub(super) fn joined(key: Key, more: &[u8]) -> Key {
    xxh3_64_with_seed(more, key.cast_unsigned()).cast_signed()
}

pub(super) fn of_event(node: &str, id: &str) -> Key {
    of(&["event", node, id])
}

pub(super) fn of_transaction(id: &str) -> Key {
    of(&["transaction", id])
}
