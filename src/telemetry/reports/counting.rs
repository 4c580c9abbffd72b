//! Rule 2: follows the cycle counter through wraps, resets and wrong values.

use itertools::Itertools;

use super::window::{SURROUNDINGS, Window};
use crate::telemetry::{
    pace::{Interval, advance, link, median},
    row::Row,
};

/// A rise of this many times what the time allows was not counted up: the counter was set.
pub const INCREDIBLE: f64 = 100.0;

/// What one reading adds to the count of cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub starts_cycle: bool,
    /// Counter values that were passed over.
    pub skipped: u64,
    pub reset: bool,
    /// Its neighbours contradict its counter.
    pub is_suspect: bool,
    /// It goes on with an earlier run of the counter, as after the clock was set back.
    pub is_out_of_turn: bool,
}

impl Count {
    fn of(counts: u64) -> Self {
        Self { starts_cycle: counts > 0, skipped: counts.saturating_sub(1), ..Self::default() }
    }
}

/// If the next other value fits the one before better than it fits this one, how far that next value is. All are
/// measured from the value before. `step` is the usual rise.
pub fn contradicted(rise: f64, later: impl Iterator<Item = f64>, step: Option<f64>) -> Option<f64> {
    let (repeats, next) = later.enumerate().find(|(_, next)| *next != rise)?;
    let readings = (repeats + 2) as f64;
    let step = step.unwrap_or(next / readings);
    let miss_if_real = if rise > 0.0 { rise - step } else { next - rise - step };
    (next >= 0.0 && !(0.0..=next).contains(&rise) && (next - step * readings).abs() < miss_if_real.abs())
        .then_some(next)
}

#[derive(Default)]
pub struct Cycles {
    last: Option<u64>,
    /// Stamps since `last`.
    age: usize,
    last_rise: u64,
}

impl Cycles {
    /// Gives a count for each of the stamp's rows.
    pub fn follow(&mut self, window: &Window, rows: &[Row], modulus: Option<u64>, counts: &mut Vec<Count>) {
        self.age = if window.stamp().first_counter.is_some() { 0 } else { self.age + 1 };
        self.last = self.last.filter(|_| self.age <= SURROUNDINGS);
        counts.clear();
        for (place, row) in rows.iter().enumerate() {
            let (Some(from), Some(to)) = (self.last, row.counter) else {
                let is_uncounted = place == 0 && self.last.or(window.stamp().first_counter).is_none();
                counts.push(Count::of((is_uncounted || row.counter.is_some()).into()));
                self.last = row.counter.or(self.last);
                continue;
            };
            let own = rows[place + 1..].iter().take(SURROUNDINGS).filter_map(|row| row.counter);
            let later = own.chain(window.later().iter().filter_map(|stamp| stamp.first_counter));
            let is_usual = |rise: &u64| *rise <= 1 || (rise / 2 <= self.last_rise && later.clone().next() >= Some(to));
            let since = window.interval_before(window.here).filter(|_| place == 0).unwrap_or(0);
            let count = match to.checked_sub(from).filter(is_usual) {
                Some(rise) => Count::of(rise),
                None => judge(window, (from, to), since, later, modulus),
            };
            if count.starts_cycle {
                self.last_rise = count.skipped;
            }
            let stand_in = from.saturating_add(count.starts_cycle.into());
            self.last = Some(if count.is_suspect { modulus.map_or(stand_in, |all| stand_in % all) } else { to });
            counts.push(count);
        }
    }
}

/// For a counter that neither stands still nor goes on as usual.
fn judge(
    window: &Window,
    (from, to): (u64, u64),
    since: i64,
    later: impl Iterator<Item = u64> + Clone,
    modulus: Option<u64>,
) -> Count {
    // A clock that was set back deals two runs of one counter into each other.
    let earlier = || window.earlier().iter().flat_map(|stamp| [stamp.first_counter, stamp.last_counter]);
    let was_seen = |value: Option<u64>| value.is_some() && earlier().any(|seen| seen == value);
    if was_seen(to.checked_sub(1)) && !was_seen(Some(to)) && (to > from || from - to <= SURROUNDINGS as u64) {
        return Count { is_out_of_turn: to < from, ..Count::of(1) };
    }
    let starts_a_run = to > from && later.clone().contains(&to.saturating_add(1)) && !later.clone().contains(&to);
    let rise = |to: u64| match (advance(from, to, modulus), modulus) {
        (Some(counts), Some(all)) if counts > all / 2 && counts < all => -((all - counts) as f64),
        (counts, _) => counts.map_or_else(|| -((from - to) as f64), |counts| counts as f64),
    };
    let others = window.stamps.iter().map(|stamp| stamp.first_counter.filter(|value| *value != to)).tuple_windows();
    let steps = others.filter_map(|(one, next)| advance(one?, next?, modulus)).filter(|step| *step > 0);
    let step = median(&mut steps.collect_vec()).unwrap_or(1) as f64;
    if let Some(next) = contradicted(rise(to), later.clone().map(rise), Some(step)).filter(|_| !starts_a_run) {
        return Count { is_suspect: true, ..Count::of((next >= 2.0).into()) };
    }
    let (pace, at) = (window.pace(modulus), window.stamp().at);
    let credible = pace.map_or(f64::MAX, |pace| INCREDIBLE * (pace.counts_in(since) + pace.step as f64));
    let is_wrap = || link((at - since, Some(from)), (at, Some(to)), pace, modulus) < Interval::Jump;
    match advance(from, to, modulus) {
        Some(counts) if (to > from && counts as f64 <= credible) || (to < from && is_wrap()) => Count::of(counts),
        // Only the next reading can show that it was set.
        _ if to > from && later.clone().next().is_none() => Count { is_suspect: true, ..Count::of(1) },
        _ => Count { reset: true, ..Count::of(1) },
    }
}
