//! How often a device reports and how fast it counts, and so what the step from one reading to the next looks like.

use itertools::Itertools;
use smallvec::SmallVec;

use super::Reading;
use crate::time::{Instant, MINUTE, SECOND};

/// An instant and the counter's value at it.
pub type Tick = (Instant, Option<u64>);

impl Reading {
    pub fn tick(&self) -> Tick {
        (self.at, self.counter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub period: i64,
    /// Counts in one period.
    pub step: u64,
    /// The most readings seen under one stamp.
    pub per_stamp: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Interval {
    Steady,
    /// Readings are missing, and the counter shows as many as fit into the time.
    Counted,
    /// Too much time has passed, or none at all.
    Odd,
    /// The counter went on by more than the time allows.
    Jump,
    /// The counter starts again.
    Restart,
    /// The counter went back, but not to its start.
    Fall,
}

/// Counts from one value to the next. `None` if the counter went back and has no modulus.
pub fn advance(from: u64, to: u64, modulus: Option<u64>) -> Option<u64> {
    match modulus {
        Some(modulus) if to < from && from < modulus => Some(modulus - from + to),
        _ => to.checked_sub(from),
    }
}

pub fn median<T: Copy + PartialOrd>(values: &mut [T]) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}

impl Pace {
    /// From readings in order of time. It takes three stamps.
    pub fn of(ticks: impl Iterator<Item = Tick>, modulus: Option<u64>) -> Option<Self> {
        let mut per_stamp = 1;
        let stamps = ticks.dedup_by_with_count(|one, other| one.0 == other.0).map(|(count, tick)| {
            per_stamp = per_stamp.max(count);
            tick
        });
        let pace = Self::between(stamps.tuple_windows(), modulus)?;
        Some(Self { per_stamp, ..pace })
    }

    /// From pairs of readings that follow each other.
    pub fn between(pairs: impl Iterator<Item = (Tick, Tick)>, modulus: Option<u64>) -> Option<Self> {
        let (mut periods, mut steps) = (SmallVec::<[i64; 8]>::new(), SmallVec::<[u64; 8]>::new());
        for (from, to) in pairs {
            periods.push(to.0 - from.0);
            steps.extend(from.1.zip(to.1).and_then(|(from, to)| advance(from, to, modulus)).filter(|step| *step > 0));
        }
        let period = median(&mut periods).filter(|_| periods.len() >= 2)?;
        Some(Self { period, step: median(&mut steps).unwrap_or(1), per_stamp: 1 })
    }

    /// The longest interval from which no reading is missing.
    pub fn longest_interval(self) -> i64 {
        (self.period + self.period * 3 / 4).max(self.period + SECOND)
    }

    pub fn counts_in(self, interval: i64) -> f64 {
        self.step as f64 * interval as f64 / self.period as f64
    }

    /// Whether a link is tied at this pace, or is as long as usual and counts no more than twice as much.
    pub fn ties(self, from: Tick, to: Tick, modulus: Option<u64>, reach: i64) -> bool {
        let is_modest = || counts_between(from, to, modulus).is_some_and(|counts| counts / 2 <= self.step);
        self.per_stamp > 1
            || (is_about(to.0 - from.0, self.period) && is_modest())
            || is_tied(from, to, self.counts_in(1), modulus, reach)
    }

    /// Whether the counter comes round to the same value after `interval`, and so cannot tell its two ends apart.
    pub fn is_blind_over(self, interval: i64, modulus: Option<u64>) -> bool {
        modulus.is_some_and(|modulus| (self.counts_in(interval).round() as u64).is_multiple_of(modulus))
    }
}

pub fn is_about(interval: i64, period: i64) -> bool {
    (interval - period).abs() <= period / 10 + SECOND
}

fn counts_between(from: Tick, to: Tick, modulus: Option<u64>) -> Option<u64> {
    from.1.zip(to.1).map_or(Some(0), |(from, to)| advance(from, to, modulus))
}

/// How far the counts lie from those expected, whole laps aside.
fn miss(counts: u64, expected: f64, modulus: Option<u64>) -> f64 {
    let miss = (counts as f64 - expected).abs();
    modulus.map(|modulus| modulus as f64).map_or(miss, |all| (miss % all).min(all - miss % all))
}

/// Whether no pass can hide between two readings: the counter skips nothing within `reach`, or little within a minute,
/// or just as much as `rate`, in counts a microsecond, makes in the time.
pub fn is_tied(from: Tick, to: Tick, rate: f64, modulus: Option<u64>, reach: i64) -> bool {
    let (interval, Some(counts)) = (to.0 - from.0, counts_between(from, to, modulus)) else { return false };
    let expected = rate * interval as f64;
    let burst = (rate * reach as f64).min(modulus.map_or(f64::MAX, |modulus| (modulus / 16) as f64));
    (counts <= 1 && interval <= reach)
        || (interval <= MINUTE && counts as f64 <= burst.max(2.0 * expected + 1.0))
        || (rate > 0.0 && counts > 0 && miss(counts, expected, modulus) <= 0.75 + expected / 100.0)
}

/// With no known pace, only the counter's direction and a repeated stamp say anything.
pub fn link(from: Tick, to: Tick, pace: Option<Pace>, modulus: Option<u64>) -> Interval {
    let interval = to.0 - from.0;
    let by_time = match pace {
        _ if interval == 0 && pace.is_none_or(|pace| pace.per_stamp == 1) => Interval::Odd,
        Some(pace) if interval > pace.longest_interval() => Interval::Odd,
        _ => Interval::Steady,
    };
    let (Some(old), Some(new)) = (from.1, to.1) else { return by_time };
    let most = match pace {
        Some(pace) => 3.0 * (pace.counts_in(interval) + pace.step.max(pace.per_stamp as u64) as f64),
        None => modulus.map_or(f64::MAX, |modulus| modulus as f64 / 2.0),
    };
    // Under one stamp the order of the readings is not known.
    let backwards = advance(new, old, modulus).filter(|_| interval == 0 && by_time == Interval::Steady);
    let counts = advance(old, new, modulus).into_iter().chain(backwards).min();
    match (counts.filter(|counts| *counts as f64 <= most), pace) {
        (Some(counts), Some(pace)) if by_time == Interval::Odd && interval > 0 => {
            let expected = pace.counts_in(interval);
            let is_counted = miss(counts, expected, modulus) <= pace.step as f64 / 2.0 + expected / 10.0;
            if is_counted { Interval::Counted } else { Interval::Odd }
        }
        (Some(_), _) => by_time,
        (None, _) if new > old => Interval::Jump,
        (None, _) if new <= old / 2 && pace.is_none_or(|_| new as f64 <= most) => Interval::Restart,
        (None, _) => Interval::Fall,
    }
}
