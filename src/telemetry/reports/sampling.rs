//! Whether a device is polled or reports on change, told from its own readings where the policy does not say.

use itertools::Itertools;

use super::window::Window;
use crate::{
    policy::{Plant, Sampling},
    telemetry::pace::{Pace, is_about},
};

pub fn sampling(window: &Window, plant: &Plant) -> Sampling {
    let is_on_change = || mostly_changes_state(window) || has_no_rhythm(window) || rests(window);
    match plant.sampling {
        Some(declared) => declared,
        None if !plant.clock.ends_interval && is_on_change() => Sampling::OnChange,
        None => Sampling::Periodic,
    }
}

/// Most readings bring a new state, where a polled device repeats its state most of the time. The more changes there
/// are and the less steady the pace, the more repeats they outweigh.
fn mostly_changes_state(window: &Window) -> bool {
    let changes = (window.stamps[window.stamps.len() - 1].state_changes - window.stamps[0].state_changes) as usize;
    let percent = match changes {
        0..2 => return false,
        2..6 => 90,
        _ if 2 * window.quartile(3) >= 5 * window.quartile(1) => 50,
        6..20 => 75,
        _ => 60,
    };
    100 * changes >= percent * window.intervals.len()
}

/// The intervals vary widely, and no reading repeats the one before it, unless as a sign of life after a long wait.
/// A polled device that loses most of its readings still has a period that keeps coming up, or a counter.
fn has_no_rhythm(window: &Window) -> bool {
    let (count, [low, middle, high]) = (window.intervals.len(), [1, 2, 3].map(|nth| window.quartile(nth)));
    if count < 5 || 2 * high < 5 * low || window.stamps.iter().any(|stamp| stamp.first_counter.is_some()) {
        return false;
    }
    let again = |usual: i64| window.intervals.iter().filter(|interval| is_about(**interval, usual)).count() - 1;
    let usual = [low, middle, high].into_iter().dedup_by(|one, other| is_about(*one, *other)).map(again).sum::<usize>();
    let pairs = window.stamps.iter().tuple_windows();
    let repeats = pairs.filter(|(one, next)| next.at - one.at <= middle && one.signals == next.signals).count();
    4 * again(window.intervals[0]) < count && 2 * usual < count && 16 * repeats <= count
}

/// It never repeats a state, and is silent just while it stands: a machine that counts its parts at a steady pace, and
/// has next to nothing to send during a stop.
fn rests(window: &Window) -> bool {
    const MOST_IN_STOPS: usize = 4;
    let longest = Pace { period: window.quartile(2), step: 1, per_stamp: 1 }.longest_interval();
    let mut silences = window.stamps.iter().tuple_windows().filter(|(one, next)| next.at - one.at > longest);
    window.quartile(4) > longest
        && window.stamps[0].state_repeats == window.stamps[window.stamps.len() - 1].state_repeats
        && silences.all(|(start, _)| start.is_stopped)
        && window.stamps.iter().filter(|stamp| stamp.is_stopped && stamp.state.is_none()).count() <= MOST_IN_STOPS
}
