//! Rules 3 and 4: what the interval before a stamp is. The counter and `arrival_ts` say whether its time really passed.

use itertools::Itertools;

use super::window::{Stamp, Window};
use crate::{
    policy::{DriftMethod, Plant, Sampling},
    telemetry::pace::{Pace, advance, median},
    time::{DAY, MINUTE, SECOND, Zone},
};

/// A longer silence is a device that was out of service, or a clock that started from its factory date.
const LONGEST_OUTAGE: i64 = 366 * DAY;
/// The stamps on one side of an interval whose delivery times are compared.
const SIDE: usize = 5;

/// A stretch with no readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    Outage,
    /// It matches a spring-forward change, and nothing shows that the machine stood still.
    Bridged,
    /// The stamps on its two sides are not of one clock, so nothing is known about it.
    Void,
}

#[derive(Default)]
pub struct Verdict {
    /// The usual interval here; 0 if there is only one stamp.
    pub period: i64,
    pub gap: Option<Gap>,
    pub is_suspect: bool,
}

/// `zone` is asked only for a hole.
pub fn judge(window: &Window, plant: &Plant, sampling: Sampling, zone: impl FnOnce() -> Option<Zone>) -> Verdict {
    let (low, period, high) = (window.quartile(1), window.quartile(2), window.quartile(3));
    let Some(interval) = window.interval_before(window.here) else { return Verdict { period, ..Verdict::default() } };
    // A historian reads its tags one after the other, and the wait for the next poll is no hole.
    let round = if sampling == Sampling::Periodic { window.round().filter(|round| *round > 2 * period) } else { None };
    let period = round.unwrap_or(period);
    let hole = Hole { window, interval, period, modulus: plant.sequence_modulus };
    if interval > DAY && (interval > LONGEST_OUTAGE || hole.follows_stray_stamp() || hole.is_step_by_arrival()) {
        let period = if period < interval { period } else { 0 };
        return Verdict { period, gap: Some(Gap::Void), is_suspect: true };
    }
    if sampling == Sampling::OnChange || (round.is_some() && interval <= period) {
        return Verdict { period, ..Verdict::default() };
    }
    let alike = |stamp: usize| window.interval_before(stamp) == Some(interval);
    if alike(window.here - 1) && alike(window.here + 1) && alike(window.here + 2) {
        return Verdict { period: interval, ..Verdict::default() };
    }
    let longest = Pace { period, step: 1, per_stamp: 1 }.longest_interval().max(high + 3 * (high - low));
    if interval > longest {
        let matches_change = zone().is_some_and(|zone| hole.matches_spring_forward(&zone));
        let gap = match hole.is_step() {
            is_step if matches_change && (is_step || hole.may_have_run()) => Some(Gap::Bridged),
            true => None,
            false => Some(Gap::Outage),
        };
        if gap.is_some() {
            return Verdict { period, gap, is_suspect: false };
        }
    }
    let is_outlier = || match plant.drift_method {
        DriftMethod::Iqr => interval < low - (high - low) * 3 / 2 || interval > high + (high - low) * 3 / 2,
        DriftMethod::Zscore => {
            let usual = window.intervals.iter().filter(|other| **other <= longest.max(interval)).map(|it| *it as f64);
            let count = usual.clone().count() as f64;
            let mean = usual.clone().sum::<f64>() / count;
            let deviation = (usual.map(|other| (other - mean).powi(2)).sum::<f64>() / count).sqrt();
            (interval as f64 - mean).abs() > plant.zscore_limit * deviation
        }
    };
    let jitter = (period / 10).clamp(SECOND, 10 * SECOND);
    Verdict { period, gap: None, is_suspect: (interval - period).abs() > jitter && is_outlier() }
}

/// A long interval, which ends at the window's stamp.
struct Hole<'w> {
    window: &'w Window<'w>,
    interval: i64,
    period: i64,
    modulus: Option<u64>,
}

fn delays<'s>(stamps: impl Iterator<Item = &'s Stamp<'s>>) -> Vec<i64> {
    stamps.take(SIDE).filter_map(|stamp| Some(stamp.arrival? - stamp.at)).collect()
}

impl Hole<'_> {
    fn start(&self) -> &Stamp<'_> {
        &self.window.stamps[self.window.here - 1]
    }

    /// How long the readings before it and after it took to reach the broker.
    fn delays(&self) -> Option<(Vec<i64>, Vec<i64>)> {
        let sides = (delays(self.window.earlier().iter().rev()), delays(self.window.stamps[self.window.here..].iter()));
        (!sides.0.is_empty() && !sides.1.is_empty()).then_some(sides)
    }

    /// How far the counter went on, in its usual steps. `None` with no counter, and 0 if it started again.
    fn steps_counted(&self) -> Option<f64> {
        let counts = advance(self.start().first_counter?, self.window.stamp().first_counter?, self.modulus);
        Some(counts.unwrap_or(0) as f64 / self.window.pace(self.modulus).map_or(1, |pace| pace.step) as f64)
    }

    /// Whether it is the clock's doing. With no broker to ask, it must be short and the counter must skip nothing.
    fn is_step(&self) -> bool {
        match self.delays() {
            Some(_) => self.is_step_by_arrival(),
            None => self.steps_counted() == Some(1.0) && self.interval - self.period <= MINUTE,
        }
    }

    /// No such time passed at the broker. None does within a backlog either, but there the delay falls with every reading.
    fn is_step_by_arrival(&self) -> bool {
        let Some((mut before, mut after)) = self.delays() else { return false };
        let changes = median(&mut before.iter().tuple_windows().map(|(one, next)| (next - one).abs()).collect_vec());
        let lost_time = self.interval - self.period;
        let was_live = changes.map_or(lost_time < 15 * MINUTE, |change| change < self.period / 2 + SECOND / 4);
        let (before, after) = (median(&mut before).unwrap_or(0), median(&mut after).unwrap_or(0));
        let readings_were_lost = self.steps_counted().is_some_and(|steps| 2.0 * steps > 2.0 + self.periods());
        (before - after - lost_time).abs() <= lost_time / 4
            && (was_live || after < -lost_time / 2)
            && !readings_were_lost
    }

    fn periods(&self) -> f64 {
        self.interval as f64 / self.period as f64
    }

    /// The stamp before it stands alone, and its arrival or its counter puts it among the readings that follow.
    fn follows_stray_stamp(&self) -> bool {
        let (stray, next) = (self.start(), self.window.stamp());
        let stands_alone = self.window.interval_before(self.window.here - 1).is_none_or(|before| before > DAY);
        let is_prompt = next.arrival.is_some_and(|arrival| arrival - next.at < 5 * MINUTE);
        let came_with_them = is_prompt && stray.arrival.is_some_and(|arrival| next.at - arrival < 5 * MINUTE);
        let counters = self.window.stamps[self.window.here..].iter().filter_map(|stamp| stamp.first_counter);
        let fills_a_skip = |own: u64| counters.tuple_windows().any(|(from, to)| from < own && own < to);
        stands_alone && self.period < self.interval && (came_with_them || stray.first_counter.is_some_and(fills_a_skip))
    }

    fn matches_spring_forward(&self, zone: &Zone) -> bool {
        let change = zone.transitions_after(self.start().at - SECOND).next();
        let change = change.filter(|change| change.at <= self.window.stamp().at && change.shift > 0);
        change.is_some_and(|change| (self.interval - i64::from(change.shift) * SECOND).abs() <= 2 * self.period)
    }

    /// The counter shows that the machine ran. With none, a broker that got readings on time on both sides shows that
    /// the device really was silent.
    fn may_have_run(&self) -> bool {
        let Some(steps) = self.steps_counted() else {
            let is_prompt = |mut delays: Vec<i64>| median(&mut delays).is_some_and(|delay| delay.abs() < 5 * MINUTE);
            return !self.delays().is_some_and(|(before, after)| is_prompt(before) && is_prompt(after));
        };
        // A counter that wraps within the hole shows only the rest of a lap.
        let lap = self.modulus.map_or(f64::MAX, |modulus| modulus as f64);
        steps >= (self.periods() % lap) / 2.0
    }
}
