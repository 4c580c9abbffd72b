//! Rule 2: follows the cycle counter and the running totals of parts through wraps, resets and wrong values.

use itertools::Itertools;

use super::window::{SURROUNDINGS, Stamp, Window};
use crate::{
    telemetry::{
        pace::{Interval, advance, link, median},
        row::Row,
    },
    time::Instant,
};

/// A rise of this many times what the time allows was not counted up: the counter was set.
const INCREDIBLE: f64 = 100.0;
/// Where registers and displays return to 0.
const USUAL_MODULI: [f64; 12] =
    [256.0, 1e3, 1e4, 32768.0, 65536.0, 1e5, 1e6, 1e7, 1e8, 1e9, 2147483648.0, 4294967296.0];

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
fn contradicted(rise: f64, later: impl Iterator<Item = f64>, step: Option<f64>) -> Option<f64> {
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

/// What a running total shows at one stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Made {
    pub was_sent: bool,
    pub count: f64,
    pub is_suspect: bool,
}

impl Made {
    fn of(count: f64) -> Self {
        Self { was_sent: true, count, is_suspect: false }
    }
}

#[derive(Default)]
pub struct Total {
    last: Option<(Instant, f64)>,
    last_rise: f64,
}

impl Total {
    #[inline]
    pub fn follow(&mut self, window: &Window, total: usize, modulus: Option<u64>) -> Made {
        window.stamp().totals[total].map_or_else(Made::default, |to| self.go_to(to, window, total, modulus))
    }

    fn go_to(&mut self, to: f64, window: &Window, total: usize, modulus: Option<u64>) -> Made {
        let (at, value_of) = (window.stamp().at, |stamp: &Stamp| Some((stamp.at, stamp.totals[total]?)));
        let Some((since, from)) = self.last.replace((at, to)) else { return Made::of(0.0) };
        let later = || window.later().iter().filter_map(value_of).map(|(_, next)| next - from);
        let rise = to - from;
        let is_usual = rise > 0.0 && rise <= 10.0 * self.last_rise && later().next().is_none_or(|next| next >= rise);
        if rise == 0.0 || is_usual {
            self.last_rise = if is_usual { rise } else { self.last_rise };
            return Made::of(rise);
        }
        let links = window.stamps.iter().filter_map(value_of).tuple_windows();
        let links = links.filter(|((_, one), (_, next))| one < next && *one != to && *next != to);
        let (mut times, mut steps): (Vec<_>, Vec<_>) =
            links.map(|(one, next)| (next.0 - one.0, next.1 - one.1)).unzip();
        let spread = steps.iter().copied().minmax().into_option().map_or(0.0, |(least, most)| most - least);
        let step = median(&mut steps);
        let expected =
            step.zip(median(&mut times)).map(|(step, time)| step * ((at - since) as f64 / time as f64).max(1.0));
        let is_credible = |count: f64| expected.is_none_or(|expected| count <= INCREDIBLE * (expected + 10.0));
        if contradicted(rise, later(), step).is_some() || (!is_credible(rise) && later().next().is_none()) {
            self.last = Some((since, from));
            return Made { is_suspect: true, ..Made::of(0.0) };
        }
        // A small fall is a correction by hand. After a large one the total has counted up from 0.
        let after_reset = || if to <= from / 2.0 || Some(to / 3.0) <= expected { to.max(0.0) } else { 0.0 };
        let count =
            if rise > 0.0 { rise } else { wrapped((from, to), expected, spread, modulus).unwrap_or_else(after_reset) };
        self.last_rise = if is_credible(count) { count } else { 0.0 };
        Made::of(self.last_rise)
    }
}

/// The rise, if a fall is the total coming round. A signed register goes on with negative numbers. `spread` is how
/// far apart the other rises are.
fn wrapped((from, to): (f64, f64), expected: Option<f64>, spread: f64, declared: Option<u64>) -> Option<f64> {
    let is_signed = |modulus: f64| to < 0.0 && modulus >= from - to;
    let declared = declared.map(|modulus| modulus as f64);
    let fits = |modulus: &f64| {
        let (rise, left) = (modulus - from + to, modulus - from);
        let is_nearly_full = left <= 3.0 * expected.unwrap_or(to.max(modulus.min(65536.0) / 256.0));
        // A total that is reset at 995 has not come round at 1,000, unless the pace says so.
        let is_likelier = expected.is_some_and(|expected| {
            let miss = (rise - expected).abs();
            miss < (to - expected).abs() && miss <= spread.max(1.0)
        });
        match is_signed(*modulus) {
            true => [65536.0, 4294967296.0].contains(modulus) && rise <= modulus / 4.0,
            false => {
                to >= 0.0
                    && left > 0.0
                    && is_nearly_full
                    && (is_likelier || *modulus > 1e4 || declared == Some(*modulus))
            }
        }
    };
    declared.into_iter().chain(USUAL_MODULI).find(fits).map(|modulus| modulus - from + to)
}
