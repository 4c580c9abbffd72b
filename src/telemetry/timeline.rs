//! The part of one device's readings that is at hand. Asking about any other part says what to load, so what the
//! rules decide never depends on what happens to be in memory.

use smallvec::{SmallVec, smallvec};

use super::{CONTEXT, MOST_PARTS, Reading, Span, forgotten::Forgotten, ordered::Ordered};
use crate::time::{Instant, MINUTE};

/// How many stamps on one side show a device's pace.
const NEIGHBOURS: usize = 7;
/// Bounds the work for a clock that stands still.
const MOST_NEIGHBOURS: usize = 1024;
/// Most devices have enough neighbours this close, so it is asked for first.
pub const NEARBY: i64 = 10 * MINUTE;

/// Readings in this span are needed to go on.
#[derive(Debug, PartialEq)]
pub struct Unknown(pub Span);

pub type Neighbours<'t> = SmallVec<[&'t Reading; 8]>;

#[derive(Default)]
pub struct Timeline {
    readings: Ordered,
    /// Rising, and apart from each other.
    known: SmallVec<[Span; 1]>,
    forgotten: Option<Box<Forgotten>>,
}

impl Timeline {
    /// For a device that has no reading after `latest`.
    pub fn ending(latest: Option<Instant>) -> Self {
        let future = latest.map_or(Instant::MIN, |latest| latest + 1)..Instant::MAX;
        Self { known: smallvec![future], ..Self::default() }
    }

    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        250 + self.forgotten.as_ref().map_or(0, |_| 160) + 16 * self.known.len() + self.readings.bytes()
    }

    /// Takes in all stored readings of these spans.
    pub fn learn(&mut self, spans: &[Span], readings: impl Iterator<Item = Reading>) {
        for reading in readings {
            if self.known_around(reading.at).is_none() {
                self.insert(reading);
            }
        }
        self.known = joined([&self.known, spans].concat(), 0).into();
        let noted = self.forgotten.as_ref().and_then(|forgotten| forgotten.noted.clone());
        if noted.is_some_and(|noted| self.require(noted).is_ok()) {
            self.forgotten.iter_mut().for_each(|forgotten| forgotten.drop_notes());
        }
    }

    /// Frees memory. The newest readings are the ones that redeliveries and neighbours ask for.
    pub fn forget_older_half(&mut self) {
        let middle = self.readings.middle().map(|reading| reading.at + 1);
        let Some(cut) = middle.or(self.known.last().map(|span| span.start)) else { return };
        let forgotten = self.forgotten.get_or_insert_default();
        self.readings.remove_before(cut, |reading| forgotten.note(reading));
        forgotten.cover(self.known.iter().filter(|span| span.start < cut).map(|span| span.start..span.end.min(cut)));
        self.known.retain(|span| span.end > cut);
        self.known.iter_mut().for_each(|span| span.start = span.start.max(cut));
    }

    pub fn insert(&mut self, reading: Reading) {
        self.readings.insert(reading);
    }

    pub fn remove(&mut self, reading: &Reading) {
        self.readings.remove(reading);
    }

    fn known_around(&self, at: Instant) -> Option<&Span> {
        self.known.get(self.known.partition_point(|span| span.end <= at)).filter(|span| span.contains(&at))
    }

    /// What it remembers, if this instant was at hand and no longer is.
    pub fn forgotten_at(&self, at: Instant) -> Option<&Forgotten> {
        self.forgotten.as_deref().filter(|forgotten| forgotten.covers(at) && self.known_around(at).is_none())
    }

    pub fn require(&self, span: Span) -> Result<(), Unknown> {
        let known_until = self.known_around(span.start).map_or(span.start, |known| known.end);
        if known_until >= span.end {
            return Ok(());
        }
        let known_from = self.known_around(span.end - 1).map_or(span.end, |known| known.start);
        Err(Unknown(known_until..known_from))
    }

    pub fn within(&self, span: Span) -> Result<impl Iterator<Item = &Reading>, Unknown> {
        self.require(span.clone())?;
        Ok(self.readings.onward(span.start, |_| false).take_while(move |reading| reading.at < span.end))
    }

    /// A quick way to the answer that there is nothing in a span. False may only mean that it is not at hand.
    pub fn is_quiet(&self, span: Span) -> bool {
        self.require(span.clone()).is_ok()
            && self.readings.backward(span.end).next().is_none_or(|it| it.at < span.start)
    }

    /// The readings at `at` with this counter value, the kept ones first.
    pub fn cycle(&self, at: Instant, counter: Option<u64>) -> Result<impl Iterator<Item = &Reading>, Unknown> {
        self.require(at..at + 1)?;
        let onward = self.readings.onward(at, move |other| other.counter < counter);
        Ok(onward.take_while(move |other| other.tick() == (at, counter)))
    }

    /// The kept reading of this one's cycle that tells of the same signals.
    pub fn rival(&self, of: &Reading) -> Result<Option<&Reading>, Unknown> {
        let kept = self.cycle(of.at, of.counter)?.take_while(|other| other.counter.is_some() && other.is_kept());
        Ok(kept.take(MOST_PARTS).find(|other| other.overlaps(of)))
    }

    /// The readings at `at` with this one's counter and signals, the kept one first.
    pub fn copies(&self, at: Instant, like: &Reading) -> Result<impl Iterator<Item = &Reading>, Unknown> {
        self.require(at..at + 1)?;
        Ok([false, true].into_iter().flat_map(move |is_aside| {
            let wanted = (like.counter, is_aside, like.content());
            let order = move |other: &Reading| (other.counter, !other.is_kept(), other.content()).cmp(&wanted);
            let onward = self.readings.onward(at, move |other| order(other).is_lt());
            onward.take_while(move |other| other.at == at && order(other).is_eq())
        }))
    }

    /// The last few kept readings before `end`, nearest first.
    pub fn before(&self, end: Instant) -> Result<Neighbours<'_>, Unknown> {
        let known = self.known_around(end - 1).map_or(end, |known| known.start).max(end - CONTEXT);
        let (found, is_enough) = nearest(self.readings.backward(end).take_while(|it| it.at >= known));
        match end - known {
            reach if is_enough || reach == CONTEXT => Ok(found),
            reach => Err(Unknown(end - if reach < NEARBY { NEARBY } else { CONTEXT }..known)),
        }
    }

    /// The first few kept readings from `start` on.
    pub fn after(&self, start: Instant) -> Result<Neighbours<'_>, Unknown> {
        let known = self.known_around(start).map_or(start, |known| known.end).min(start + CONTEXT);
        let (found, is_enough) = nearest(self.within(start..known)?);
        match known - start {
            reach if is_enough || reach == CONTEXT => Ok(found),
            reach => Err(Unknown(known..start + if reach < NEARBY { NEARBY } else { CONTEXT })),
        }
    }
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
pub fn joined(mut spans: Vec<Span>, slack: i64) -> Vec<Span> {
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
