//! What a timeline remembers of the first passes that it let go, so that a second pass need not load them to learn
//! that its cycles are new.

use std::{cmp::Reverse, ops::RangeInclusive};

use super::{Reading, Span, timeline::joined};
use crate::time::Instant;

const MOST_SPANS: usize = 4;

#[derive(Default)]
pub struct Forgotten {
    spans: Vec<Span>,
    /// Where the noted readings lie, and what they counted.
    pub noted: Option<Span>,
    counters: Option<RangeInclusive<u64>>,
    pub has_assumed: bool,
}

impl Forgotten {
    pub fn note(&mut self, reading: &Reading) {
        let Some(counter) = reading.counter.filter(|_| reading.is_in_first_pass()) else { return };
        let (least, most) = self.counters.take().map_or((counter, counter), RangeInclusive::into_inner);
        self.counters = Some(least.min(counter)..=most.max(counter));
        let noted = self.noted.take().unwrap_or(reading.at..reading.at);
        self.noted = Some(noted.start.min(reading.at)..noted.end.max(reading.at + 1));
        self.has_assumed |= reading.assumed;
    }

    /// The noted readings are at hand again. They will be noted anew, as they are by then.
    pub fn drop_notes(&mut self) {
        *self = Self { spans: std::mem::take(&mut self.spans), ..Self::default() };
    }

    /// All readings in these spans have been noted.
    pub fn cover(&mut self, spans: impl Iterator<Item = Span>) {
        self.spans = joined(self.spans.drain(..).chain(spans).collect(), 0);
        self.spans.sort_by_key(|span| Reverse(span.end));
        self.spans.truncate(MOST_SPANS);
    }

    pub fn covers(&self, at: Instant) -> bool {
        self.spans.iter().any(|span| span.contains(&at))
    }

    pub fn may_have(&self, counter: Option<u64>) -> bool {
        self.counters.as_ref().zip(counter).is_some_and(|(counters, counter)| counters.contains(&counter))
    }
}
