//! The part of one device's readings that is at hand. Asking about any other part says what to load, so what the
//! rules decide never depends on what happens to be in memory.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{CONTEXT, Reading, Span};
use crate::{
    audit::RecordRef,
    time::{Instant, MINUTE},
};

/// How many stamps on one side show a device's pace.
const NEIGHBOURS: usize = 7;
/// Bounds the work for a clock that stands still.
const MOST_NEIGHBOURS: usize = 1024;
/// Most devices have enough neighbours this close, so it is asked for first.
const NEARBY: i64 = 10 * MINUTE;

/// Readings in this span are needed to go on.
#[derive(Debug, PartialEq)]
pub struct Unknown(pub Span);

pub(super) type Neighbours<'t> = SmallVec<[&'t Reading; 8]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    at: Instant,
    counter: Option<u64>,
    is_aside: bool,
    signals: u64,
    record: RecordRef,
}

impl Key {
    fn of(reading: &Reading) -> Self {
        let Reading { at, counter, record, .. } = *reading;
        Self { at, counter, is_aside: !reading.is_kept(), signals: xxh3_64(reading.signals.as_bytes()), record }
    }

    fn first_at(at: Instant) -> Self {
        Self { at, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Timeline {
    readings: BTreeMap<Key, Box<Reading>>,
    /// Rising, and apart from each other.
    known: Vec<Span>,
    weight: usize,
}

impl Timeline {
    /// For a device that has no reading after `latest`.
    pub fn ending(latest: Option<Instant>) -> Self {
        let future = latest.map_or(Instant::MIN, |latest| latest + 1)..Instant::MAX;
        Self { known: vec![future], ..Self::default() }
    }

    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        self.weight + 16 * self.known.len() + if self.readings.is_empty() { 200 } else { 1000 }
    }

    /// Takes in all stored readings of these spans.
    pub fn learn(&mut self, spans: &[Span], readings: impl Iterator<Item = Reading>) {
        for reading in readings {
            if self.known_around(reading.at).is_none() {
                self.insert(reading);
            }
        }
        self.known.extend_from_slice(spans);
        self.known = joined(std::mem::take(&mut self.known), 0);
    }

    /// Frees memory. The newest readings are the ones that redeliveries and neighbours ask for.
    pub fn forget_older_half(&mut self) {
        let middle = self.readings.keys().nth(self.readings.len() / 2).map(|key| key.at + 1);
        let Some(cut) = middle.or(self.known.last().map(|span| span.start)) else { return };
        self.readings = self.readings.split_off(&Key::first_at(cut));
        self.weight = self.readings.values().map(|reading| weight_of(reading)).sum();
        self.known.retain(|span| span.end > cut);
        self.known.iter_mut().for_each(|span| span.start = span.start.max(cut));
    }

    pub(super) fn insert(&mut self, reading: Reading) {
        self.weight += weight_of(&reading);
        self.readings.insert(Key::of(&reading), reading.into());
    }

    pub(super) fn remove(&mut self, reading: &Reading) {
        self.weight -= self.readings.remove(&Key::of(reading)).map_or(0, |removed| weight_of(&removed));
    }

    fn known_around(&self, at: Instant) -> Option<&Span> {
        self.known.get(self.known.partition_point(|span| span.end <= at)).filter(|span| span.contains(&at))
    }

    pub(super) fn require(&self, span: Span) -> Result<(), Unknown> {
        let known_until = self.known_around(span.start).map_or(span.start, |known| known.end);
        if known_until >= span.end {
            return Ok(());
        }
        let known_from = self.known_around(span.end - 1).map_or(span.end, |known| known.start);
        Err(Unknown(known_until..known_from))
    }

    pub(super) fn within(&self, span: Span) -> Result<impl DoubleEndedIterator<Item = &Reading>, Unknown> {
        self.require(span.clone())?;
        Ok(self.readings.range(Key::first_at(span.start)..Key::first_at(span.end)).map(|(_, reading)| &**reading))
    }

    /// A quick way to the answer that there is nothing in a span. False may only mean that it is not at hand.
    pub(super) fn is_quiet(&self, span: Span) -> bool {
        self.within(span).is_ok_and(|mut readings| readings.next().is_none())
    }

    /// The readings at `at` with this counter value, the kept ones first.
    pub(super) fn cycle(&self, at: Instant, counter: Option<u64>) -> Result<impl Iterator<Item = &Reading>, Unknown> {
        self.require(at..at + 1)?;
        let start = Key { at, counter, ..Key::default() };
        let same =
            self.readings.range(start..).take_while(move |(key, _)| (key.at, key.counter) == (at, start.counter));
        Ok(same.map(|(_, reading)| &**reading))
    }

    /// The readings at `at` with this one's counter and signals, the kept one first.
    pub(super) fn copies(&self, at: Instant, like: &Reading) -> Result<impl Iterator<Item = &Reading>, Unknown> {
        self.require(at..at + 1)?;
        let wanted = self.reaches(at).then(|| Key { at, record: RecordRef::default(), ..Key::of(like) });
        let starts = wanted.into_iter().flat_map(|wanted| [false, true].map(|is_aside| Key { is_aside, ..wanted }));
        let alike = starts.flat_map(|start| {
            self.readings.range(start..).take_while(move |(key, _)| Key { record: start.record, ..**key } == start)
        });
        Ok(alike.map(|(_, reading)| &**reading).filter(|reading| reading.signals == like.signals))
    }

    /// Whether any reading at hand is this late. Most new ones are later than all others, and need no search.
    pub(super) fn reaches(&self, at: Instant) -> bool {
        self.readings.last_key_value().is_some_and(|(last, _)| last.at >= at)
    }

    /// The last few kept readings before `end`, nearest first.
    pub(super) fn before(&self, end: Instant) -> Result<Neighbours<'_>, Unknown> {
        let known = self.known_around(end - 1).map_or(end, |known| known.start).max(end - CONTEXT);
        let (found, is_enough) = nearest(self.within(known..end)?.rev());
        match end - known {
            reach if is_enough || reach == CONTEXT => Ok(found),
            reach => Err(Unknown(end - if reach < NEARBY { NEARBY } else { CONTEXT }..known)),
        }
    }

    /// The first few kept readings from `start` on.
    pub(super) fn after(&self, start: Instant) -> Result<Neighbours<'_>, Unknown> {
        let known = self.known_around(start).map_or(start, |known| known.end).min(start + CONTEXT);
        let (found, is_enough) = nearest(self.within(start..known)?);
        match known - start {
            reach if is_enough || reach == CONTEXT => Ok(found),
            reach => Err(Unknown(known..start + if reach < NEARBY { NEARBY } else { CONTEXT })),
        }
    }
}

fn weight_of(reading: &Reading) -> usize {
    220 + reading.signals.len() + if reading.rare.is_some() { 80 } else { 0 }
}

fn nearest<'t>(readings: impl Iterator<Item = &'t Reading>) -> (Neighbours<'t>, bool) {
    let (mut found, mut stamps) = (Neighbours::new(), 0);
    for (seen, reading) in readings.enumerate() {
        stamps += usize::from(reading.is_kept() && found.last().is_none_or(|last| last.at != reading.at));
        if stamps > NEIGHBOURS || seen == MOST_NEIGHBOURS {
            return (found, true);
        }
        found.extend(Some(reading).filter(|reading| reading.is_kept()));
    }
    (found, false)
}

/// Sorts spans, and makes one of those that are at most `slack` apart.
pub(super) fn joined(mut spans: Vec<Span>, slack: i64) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start - earlier.end <= slack;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans
}
