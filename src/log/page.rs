//! Entries and changes are stored as JSON lines, many to a row. Tags and ranges let a filter skip whole pages.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Change, ChangeKind, Entry, EntryKind};
use crate::{
    model::{Quantity, Reason, Status},
    time::{Day, Instant},
};

/// Something that a page holds. Only its hash is stored, so a match is a candidate, never an answer.
#[derive(Clone, Copy)]
pub enum Tag<'a> {
    Actor(&'a str),
    Source(&'a str),
    Entity(&'a str),
    EventType(&'a str),
    Device(&'a str),
    Kind(EntryKind),
    Status(Status),
    Reason(Reason),
    Day(Day),
    Quantity(Quantity),
    NegativeQuantity,
}

impl Tag<'_> {
    pub fn code(self) -> i32 {
        let hash = |seed, bytes: &[u8]| xxh3_64_with_seed(bytes, seed) as i32;
        match self {
            Self::Actor(name) => hash(1, name.as_bytes()),
            Self::Source(name) => hash(2, name.as_bytes()),
            Self::Entity(name) => hash(3, name.as_bytes()),
            Self::EventType(name) => hash(4, name.as_bytes()),
            Self::Device(name) => hash(5, name.as_bytes()),
            Self::Kind(kind) => hash(6, <&str>::from(kind).as_bytes()),
            Self::Status(status) => hash(7, <&str>::from(status).as_bytes()),
            Self::Reason(reason) => hash(8, <&str>::from(reason).as_bytes()),
            Self::Day(day) => hash(9, &day.0.to_be_bytes()),
            Self::Quantity(quantity) => hash(10, &quantity.to_bytes()),
            Self::NegativeQuantity => hash(11, &[]),
        }
    }
}

#[derive(Debug, Default)]
pub struct Page {
    /// The number of its first line, and of its last.
    pub first: u64,
    pub last: u64,
    pub tags: Vec<i32>,
    pub days: Option<(Day, Day)>,
    /// When its movements happened, or when its entries were made.
    pub instants: Option<(Instant, Instant)>,
    /// The `mark` of each of its movements.
    pub marks: Vec<u8>,
    pub lines: String,
}

impl Page {
    /// Stands for an instant. There are too many different ones to index as tags.
    pub fn mark(instant: Instant) -> [u8; 2] {
        (xxh3_64_with_seed(&instant.0.to_be_bytes(), 0) as u16).to_be_bytes()
    }

    pub(super) fn of_entries(entries: &[Entry], actor: &str, at: Instant) -> Self {
        let mut page = Self::of(entries[0].seq, entries);
        let mut tags = Tags::default();
        tags.add(Tag::Actor(actor));
        page.instants = Some((at, at));
        for entry in entries {
            tags.add(Tag::Kind(entry.kind));
            tags.add(Tag::Entity(&entry.entity));
            tags.add(Tag::Source(&entry.source));
            tags.add(Tag::EventType(&entry.event_type));
            if !entry.winner_node.is_empty() {
                tags.add(Tag::Source(&entry.winner_node));
            }
            if !entry.device_id.is_empty() {
                tags.add(Tag::Device(&entry.device_id));
            }
            entry.resolve_status.inspect(|status| tags.add(Tag::Status(*status)));
            entry.failure_reason.inspect(|reason| tags.add(Tag::Reason(*reason)));
            if let Some(day) = entry.fiscal_day {
                tags.add(Tag::Day(day));
                widen(&mut page.days, day);
            }
        }
        Self { tags: tags.sorted(), ..page }
    }

    pub(super) fn of_changes(changes: &[Change]) -> Self {
        let mut page = Self::of(changes[0].change, changes);
        let mut tags = Tags::default();
        for Change { kind, movement, previous, .. } in changes {
            tags.add(Tag::Entity(&movement.receiving_entity));
            previous.as_ref().inspect(|previous| tags.add(Tag::Entity(&previous.receiving_entity)));
            if *kind != ChangeKind::Withdrawn {
                tags.add(Tag::Source(&movement.winner_node));
                tags.add(Tag::EventType(&movement.event_type));
                tags.add(Tag::Day(movement.fiscal_day));
                tags.add(Tag::Quantity(movement.quantity));
                if movement.quantity.is_negative() {
                    tags.add(Tag::NegativeQuantity);
                }
                widen(&mut page.days, movement.fiscal_day);
                widen(&mut page.instants, movement.event_ts);
                page.marks.extend(Self::mark(movement.event_ts));
            }
        }
        Self { tags: tags.sorted(), ..page }
    }

    fn of(first: u64, items: &[impl Serialize]) -> Self {
        let mut lines = Vec::with_capacity(items.len() * 384);
        for item in items {
            serde_json::to_writer(&mut lines, item).expect("log lines always serialize");
            lines.push(b'\n');
        }
        let lines = String::from_utf8(lines).expect("JSON is UTF-8");
        Self { first, last: first + items.len() as u64 - 1, lines, ..Self::default() }
    }
}

#[derive(Default)]
struct Tags(foldhash::HashSet<i32>);

impl Tags {
    fn add(&mut self, tag: Tag) {
        self.0.insert(tag.code());
    }

    fn sorted(self) -> Vec<i32> {
        itertools::sorted_unstable(self.0).collect()
    }
}

fn widen<T: Ord + Copy>(range: &mut Option<(T, T)>, value: T) {
    *range = Some(range.map_or((value, value), |(low, high)| (low.min(value), high.max(value))));
}
