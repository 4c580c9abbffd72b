//! Follows a running total of parts or rejects through wraps, resets and wrong values.

use itertools::Itertools;

use super::{
    counting::{INCREDIBLE, contradicted},
    seconds,
    window::{SURROUNDINGS, Stamp, Window},
};
use crate::{policy::Plant, telemetry::pace::median, time::Instant};

/// Where registers and displays return to 0.
const USUAL_MODULI: [f64; 13] =
    [256.0, 1e3, 1e4, 32768.0, 65536.0, 1e5, 1e6, 1e7, 16777216.0, 1e8, 1e9, 2147483648.0, 4294967296.0];
/// A rise of this many times the pace, back to where the total stood before a fall, is its return and no count from 0.
const TOO_FAST: f64 = 10.0;

/// What a running total shows at one stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Made {
    pub was_sent: bool,
    pub count: f64,
    pub is_suspect: bool,
    /// When it had its last value, if there was a gap since. With no value here, what it counted is yet to come.
    pub before_gap: Option<Instant>,
}

impl Made {
    fn of(count: f64) -> Self {
        Self { was_sent: true, count, ..Self::default() }
    }

    fn suspect(count: f64) -> Self {
        Self { is_suspect: true, ..Self::of(count) }
    }
}

/// How a total rises around a stamp.
struct Rises {
    usual: f64,
    /// How far apart they are.
    spread: f64,
    /// In the time since its last value.
    expected: f64,
}

/// The most that it has counted in the time since its last value.
#[derive(Clone, Copy)]
struct Bounds {
    likely: f64,
    credible: f64,
}

#[derive(Default)]
pub struct Total {
    last: Option<(Instant, f64)>,
    /// Stamps since `last`, and whether a gap or a reading of bad quality lay among them.
    age: usize,
    has_gap: bool,
    /// The last rise that was counted, and the time that it took.
    last_rise: Option<(f64, i64)>,
    /// Where it stood before it fell or was set, until it counts on. A PLC that is off reads 0 for hours.
    left_at: Option<f64>,
}

impl Total {
    #[inline]
    pub fn follow(&mut self, window: &Window, total: usize, follows_gap: bool, plant: &Plant) -> Made {
        (self.age, self.has_gap) = (self.age + 1, self.has_gap || follows_gap);
        let before_gap = self.last.filter(|_| self.has_gap && self.age <= SURROUNDINGS).map(|(since, _)| since);
        let Some(to) = window.stamp().totals[total] else { return Made { before_gap, ..Made::default() } };
        Made { before_gap, ..self.go_to(to, window, total, plant) }
    }

    fn go_to(&mut self, to: f64, window: &Window, total: usize, plant: &Plant) -> Made {
        let (at, value_of) = (window.stamp().at, |stamp: &Stamp| Some((stamp.at, stamp.totals[total]?)));
        let (since, from) = self.last.unwrap_or((at, to));
        let (rise, time) = (to - from, at - since);
        let later = || window.later().iter().filter_map(value_of).map(|(_, next)| next - from);
        let is_usual = self.left_at.is_none()
            && self.last_rise.is_some_and(|(last, _)| (0.0..=10.0 * last).contains(&rise))
            && later().next().is_none_or(|next| next >= rise);
        let made = if rise == 0.0 || is_usual {
            Made::of(rise)
        } else {
            let rises = rises_among(window.stamps.iter().filter_map(value_of), to, time);
            let bounds = self.bounds(rises.as_ref(), time, plant);
            let is_unconfirmed =
                rise > bounds.credible && later().next().is_none() && !self.is_return((from, to), bounds);
            if is_unconfirmed || contradicted(rise, later(), rises.as_ref().map(|it| it.usual)).is_some() {
                return Made::suspect(0.0);
            }
            self.judge((from, to), rises, bounds, plant.sequence_modulus)
        };
        (self.last, self.age, self.has_gap) = (Some((at, to)), 0, false);
        if made.count > 0.0 {
            self.last_rise = Some((made.count, time));
        }
        made
    }

    fn bounds(&self, rises: Option<&Rises>, time: i64, plant: &Plant) -> Bounds {
        let expected = rises.map(|it| it.expected).or(plant.ideal_cycle_s.map(|cycle| seconds(time) / cycle));
        let at_last_pace = self.last_rise.map(|(count, took)| count * (time as f64 / took as f64).max(1.0));
        // With nothing to go by, a part a second.
        Bounds {
            likely: TOO_FAST * (expected.or(at_last_pace).unwrap_or(seconds(time)) + 1.0),
            credible: INCREDIBLE * (expected.unwrap_or(seconds(time)) + 10.0),
        }
    }

    fn is_return(&self, (from, to): (f64, f64), Bounds { likely, .. }: Bounds) -> bool {
        let is_near = |left_at: f64| (to - from).abs() > likely && (left_at..=left_at + likely).contains(&to);
        self.left_at.is_some_and(|left_at| to == left_at || is_near(left_at))
    }

    /// For a value that is not the usual next one, and that its neighbours do not contradict.
    fn judge(&mut self, (from, to): (f64, f64), rises: Option<Rises>, bounds: Bounds, modulus: Option<u64>) -> Made {
        let is_credible = |count: &f64| *count <= bounds.credible;
        if self.is_return((from, to), bounds) {
            return Made::suspect(to - self.left_at.take().unwrap_or(to));
        }
        if self.left_at.is_some() && to <= 0.0 {
            return Made::of(0.0);
        }
        let counted = if to > from { Some(to - from) } else { wrapped((from, to), rises.as_ref(), modulus) };
        if let Some(count) = counted.filter(is_credible) {
            self.left_at = None;
            return Made::of(count);
        }
        self.left_at = self.left_at.or(Some(from));
        // A small fall is a correction by hand. After a large one the total has counted up from 0.
        let is_reset = to < from && (to <= from / 2.0 || rises.is_some_and(|it| to / 3.0 <= it.expected));
        match Some(to.max(0.0)).filter(|count| is_reset && is_credible(count)) {
            Some(count) => Made::of(count),
            None if to < from && !is_reset => Made::of(0.0),
            None => Made::suspect(0.0),
        }
    }
}

/// Leaves out the rises to and from `to`, which is in doubt.
fn rises_among(values: impl Iterator<Item = (Instant, f64)>, to: f64, time: i64) -> Option<Rises> {
    let links = values.tuple_windows().filter(|((_, one), (_, next))| one < next && *one != to && *next != to);
    let (mut times, mut steps): (Vec<_>, Vec<_>) = links.map(|(one, next)| (next.0 - one.0, next.1 - one.1)).unzip();
    let (least, most) = steps.iter().copied().minmax().into_option()?;
    let usual = median(&mut steps)?;
    Some(Rises { usual, spread: most - least, expected: usual * (time as f64 / median(&mut times)? as f64).max(1.0) })
}

/// The rise, if a fall is the total coming round. A signed register goes on with negative numbers.
fn wrapped((from, to): (f64, f64), rises: Option<&Rises>, declared: Option<u64>) -> Option<f64> {
    let declared = declared.map(|modulus| modulus as f64);
    let fits = |modulus: &f64| {
        let (rise, left) = (modulus - from + to, modulus - from);
        if to < 0.0 {
            let is_signed = [256.0, 65536.0, 4294967296.0].contains(modulus) && from.max(-to - 1.0) < modulus / 2.0;
            return is_signed && (0.0..=modulus / 4.0).contains(&rise);
        }
        // A total that is reset at 995 has not come round at 1,000, unless the pace says so.
        let fits_the_pace = rises.is_some_and(|Rises { expected, spread, .. }| {
            let miss = (rise - expected).abs();
            miss < (to - expected).abs() && miss <= spread.max(1.0) && left <= 3.0 * expected
        });
        // However long the silence before it: a total that is at 0 after a weekend was reset.
        let step = rises.filter(|_| to > 0.0).map_or(1.0, |it| it.usual);
        let is_nearly_full = left <= 3.0 * step.max(to.min(modulus / 64.0));
        left > 0.0 && (fits_the_pace || (is_nearly_full && (*modulus > 1e4 || declared == Some(*modulus))))
    };
    declared.into_iter().chain(USUAL_MODULI).find(fits).map(|modulus| modulus - from + to)
}
