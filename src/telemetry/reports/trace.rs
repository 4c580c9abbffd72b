//! What each reading looks like among its neighbours: holes (rule 3), resets (rule 2) and odd intervals (rule 4).
//!
//! Every mark comes from a fixed number of stamps on either side, so it is the same in any range and on any page.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::{
    policy::{DriftMethod, Plant},
    telemetry::{
        Reading,
        pace::{Interval, Pace, advance, link, median},
    },
    time::{Instant, MINUTE, SECOND, Zone, ZoneRules},
};

/// The stamps on either side of a reading that its marks depend on.
pub const SURROUNDINGS: usize = 32;

/// A stretch with no readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hole {
    /// It matches a spring-forward change, and so is no outage.
    pub is_bridged: bool,
}

#[derive(Clone, Debug)]
pub struct Marked {
    pub reading: Reading,
    /// Its place among the readings at its instant.
    pub place: u32,
    /// Since the stamp before, for the first reading under a stamp.
    pub interval: Option<i64>,
    /// The usual interval here; 0 if there is only one stamp.
    pub period: i64,
    pub hole: Option<Hole>,
    pub starts_cycle: bool,
    /// Counter values that were passed over.
    pub skipped: u64,
    pub reset: bool,
    pub drift_suspect: bool,
}

/// Takes a device's kept readings in order, and gives each back once enough have followed it.
pub struct Trace {
    plant: Plant,
    rules: ZoneRules,
    stamps: VecDeque<Stamp>,
    /// The first stamp that has not been given back.
    next: usize,
}

struct Stamp {
    at: Instant,
    /// Empty once given back.
    readings: Vec<Reading>,
    first_counter: Option<u64>,
    last_counter: Option<u64>,
    arrival: Option<Instant>,
}

impl Trace {
    pub fn new(plant: &Plant, rules: &ZoneRules) -> Self {
        Self { plant: plant.clone(), rules: rules.clone(), stamps: VecDeque::new(), next: 0 }
    }

    /// `readings` are by instant, and hold all that there are at each of their instants.
    pub fn extend(&mut self, readings: impl Iterator<Item = Reading>, out: &mut Vec<Marked>) {
        for (at, readings) in &readings.filter(Reading::is_kept).chunk_by(|reading| reading.at) {
            let mut readings = readings.collect_vec();
            readings.sort_by(|one, other| (one.counter, &one.signals).cmp(&(other.counter, &other.signals)));
            self.follow_wrap(&mut readings);
            let counters = || readings.iter().filter_map(|reading| reading.counter);
            let (first_counter, last_counter) = (counters().next(), counters().next_back());
            self.stamps.push_back(Stamp { at, first_counter, last_counter, arrival: readings[0].arrival, readings });
            if self.stamps.len() - self.next > SURROUNDINGS {
                self.give_back(out);
            }
        }
    }

    pub fn finish(&mut self, out: &mut Vec<Marked>) {
        while self.next < self.stamps.len() {
            self.give_back(out);
        }
    }

    /// Under one stamp, 255 comes before 0.
    fn follow_wrap(&self, readings: &mut [Reading]) {
        let Some(modulus) = self.plant.sequence_modulus else { return };
        let is_wide = |pair: &[Reading]| pair[0].counter.zip(pair[1].counter).is_some_and(|(a, b)| b - a > modulus / 2);
        if let Some(last_low) = readings.windows(2).position(is_wide) {
            readings.rotate_left(last_low + 1);
        }
    }

    fn give_back(&mut self, out: &mut Vec<Marked>) {
        let readings = std::mem::take(&mut self.stamps[self.next].readings);
        let previous = self.next.checked_sub(1).map(|previous| &self.stamps[previous]);
        let interval = previous.map(|previous| self.stamps[self.next].at - previous.at);
        let (period, hole, is_odd) = self.judge_interval(&readings[0]);
        let mut last_counter = self.stamps.range(..self.next).rev().find_map(|stamp| stamp.last_counter);
        for (place, reading) in readings.into_iter().enumerate() {
            let is_first = place == 0;
            let counted = last_counter.zip(reading.counter).map(|(from, to)| self.judge_counter(from, to, is_first));
            let counted = counted.unwrap_or(Counted::On(1));
            last_counter = reading.counter.or(last_counter);
            out.push(Marked {
                reading,
                place: place as u32,
                interval: interval.filter(|_| is_first),
                period,
                hole: hole.filter(|_| is_first),
                starts_cycle: counted != Counted::On(0),
                skipped: if let Counted::On(counts) = counted { counts.saturating_sub(1) } else { 0 },
                reset: counted == Counted::Reset,
                drift_suspect: (is_odd && is_first) || counted == Counted::OutOfTurn,
            });
        }
        match self.next == SURROUNDINGS {
            true => drop(self.stamps.pop_front()),
            false => self.next += 1,
        }
    }

    fn interval_before(&self, stamp: usize) -> Option<i64> {
        Some(self.stamps.get(stamp)?.at - self.stamps[stamp.checked_sub(1)?].at)
    }

    fn intervals(&self) -> Vec<i64> {
        (1..self.stamps.len()).filter_map(|stamp| self.interval_before(stamp)).sorted_unstable().collect()
    }

    fn pace(&self) -> Option<Pace> {
        Pace::of(self.stamps.iter().map(|stamp| (stamp.at, stamp.first_counter)), self.plant.sequence_modulus)
    }

    /// The usual interval, the hole before this stamp if there is one, and whether the interval is suspect.
    fn judge_interval(&self, reading: &Reading) -> (i64, Option<Hole>, bool) {
        let interval = self.interval_before(self.next);
        let alike = |stamp: usize| self.interval_before(stamp) == interval;
        if let Some(interval) =
            interval.filter(|_| alike(self.next - 1) && alike(self.next + 1) && alike(self.next + 2))
        {
            return (interval, None, false);
        }
        let intervals = self.intervals();
        let quartile = |nth: usize| intervals.get(intervals.len().saturating_sub(1) * nth / 4).copied().unwrap_or(0);
        let (low, period, high) = (quartile(1), quartile(2), quartile(3));
        let Some(interval) = interval else { return (period, None, false) };
        let longest = Pace { period, step: 1, per_stamp: 1 }.longest_interval().max(high + 3 * (high - low));
        if interval > longest && !self.is_step(interval, period) {
            let is_bridged = self.matches_spring_forward(reading, interval, period);
            return (period, Some(Hole { is_bridged }), false);
        }
        let is_outlier = match self.plant.drift_method {
            DriftMethod::Iqr => interval < low - (high - low) * 3 / 2 || interval > high + (high - low) * 3 / 2,
            DriftMethod::Zscore => {
                let usual = intervals.iter().filter(|other| **other <= longest.max(interval)).map(|it| *it as f64);
                let count = usual.clone().count() as f64;
                let mean = usual.clone().sum::<f64>() / count;
                let deviation = (usual.map(|other| (other - mean).powi(2)).sum::<f64>() / count).sqrt();
                (interval as f64 - mean).abs() > self.plant.zscore_limit * deviation
            }
        };
        let jitter = (period / 10).clamp(SECOND, 10 * SECOND);
        (period, None, is_outlier && (interval - period).abs() > jitter)
    }

    /// Whether a long interval is the clock's doing: no such time passed at the broker, or, with no broker to ask,
    /// it is short and the counter shows that no reading is missing.
    fn is_step(&self, interval: i64, period: i64) -> bool {
        let (from, to) = (&self.stamps[self.next - 1], &self.stamps[self.next]);
        let modulus = self.plant.sequence_modulus;
        let counts = from.first_counter.zip(to.first_counter).map(|(from, to)| advance(from, to, modulus));
        let is_complete = counts.map(|counts| counts.is_some() && counts == self.pace().map(|pace| pace.step));
        let delays = |stamps: &mut dyn Iterator<Item = &Stamp>| {
            median(&mut stamps.take(5).filter_map(|stamp| Some(stamp.arrival? - stamp.at)).collect_vec())
        };
        let before = delays(&mut self.stamps.range(..self.next).rev());
        match before.zip(delays(&mut self.stamps.range(self.next..))) {
            Some((before, after)) => {
                let lost_time = interval - period;
                is_complete != Some(false)
                    && (before - after - lost_time).abs() <= lost_time / 4
                    && lost_time < 15 * MINUTE
            }
            None => is_complete == Some(true) && interval - period <= MINUTE,
        }
    }

    fn matches_spring_forward(&self, reading: &Reading, interval: i64, period: i64) -> bool {
        let own = reading.zone().and_then(|name| self.rules.zone(name).ok());
        let changes_within = |zone: &Zone| {
            let change = zone.transitions_after(reading.at - interval - SECOND).next();
            let change = change.filter(|change| change.at <= reading.at && change.shift > 0);
            change.is_some_and(|change| (interval - i64::from(change.shift) * SECOND).abs() <= 2 * period)
        };
        own.as_ref().or(self.plant.clock.zone.as_ref()).is_some_and(changes_within)
    }

    fn judge_counter(&self, from: u64, to: u64, is_first: bool) -> Counted {
        let modulus = self.plant.sequence_modulus;
        if to == from || to.checked_sub(from) == Some(1) {
            return Counted::On(to - from);
        }
        // A clock that was set back deals two runs of one counter into each other.
        let earlier = || self.stamps.range(..self.next).flat_map(|stamp| [stamp.first_counter, stamp.last_counter]);
        let was_seen = |value: Option<u64>| value.is_some() && earlier().any(|seen| seen == value);
        let continues_a_run = was_seen(to.checked_sub(1)) && !was_seen(Some(to));
        let at = self.stamps[self.next].at;
        let since = self.interval_before(self.next).filter(|_| is_first).unwrap_or(0);
        match advance(from, to, modulus) {
            _ if continues_a_run && to > from => Counted::On(1),
            _ if continues_a_run && from - to <= SURROUNDINGS as u64 => Counted::OutOfTurn,
            Some(counts) if to > from => Counted::On(counts),
            Some(counts) if link((at - since, Some(from)), (at, Some(to)), self.pace(), modulus) < Interval::Jump => {
                Counted::On(counts)
            }
            _ => Counted::Reset,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Counted {
    On(u64),
    OutOfTurn,
    Reset,
}
