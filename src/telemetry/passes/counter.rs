//! What the counter proves: it puts the cycles in order, and along that order the clock steps back at most once.

use itertools::Itertools;

use super::{Hint, Interval, Pass, Setting, advance};
use crate::time::Instant;

/// Cycles that follow each other under one standing counter value form a group, by stamp.
pub(super) fn grouped(setting: &Setting, order: Vec<usize>) -> Vec<Vec<usize>> {
    let groups = order.chunk_by(|one, other| setting.cycles[*one].counter == setting.cycles[*other].counter);
    groups.map(|group| group.iter().copied().sorted().collect()).collect()
}

/// The groups in the order in which they happened, unless the counter wraps or starts again in a way that hides it.
pub(super) fn rising(setting: &Setting) -> Option<Vec<Vec<usize>>> {
    let all: Vec<_> = (0..setting.cycles.len()).collect();
    if setting.cycles[0].counter.is_none() {
        return Some(vec![all]);
    }
    let origin = origin(setting);
    let rank = |counter: Option<u64>| advance(origin, counter?, setting.plant.sequence_modulus);
    let rising = grouped(setting, all.into_iter().sorted_by_key(|at| rank(setting.cycles[*at].counter)).collect());
    let ranks = rising.iter().map(|group| rank(setting.cycles[group[0]].counter));
    let ends_in_order = ranks.chain(setting.first_after().and_then(|(_, counter)| counter).map(|it| rank(Some(it))));
    let only_rises = [Some(0)].into_iter().chain(ends_in_order).is_sorted();
    (only_rises && is_believable(setting, &rising)).then_some(rising)
}

/// The value from which the counter rises through the fold.
fn origin(setting: &Setting) -> u64 {
    let after_widest_gap = || {
        let modulus = setting.plant.sequence_modulus?;
        let values: Vec<_> = setting.cycles.iter().filter_map(|cycle| cycle.counter).sorted().dedup().collect();
        let gaps = values.iter().circular_tuple_windows();
        gaps.max_by_key(|(from, to)| advance(**from, **to, Some(modulus))).map(|(_, to)| *to)
    };
    setting.last_before().and_then(|(_, counter)| counter).or_else(after_widest_gap).unwrap_or(0)
}

/// Whether the counter can have risen all through, with no wrap or reboot that sorting by it would hide.
fn is_believable(setting: &Setting, groups: &[Vec<usize>]) -> bool {
    if Stretches::of(setting, groups).places().next().is_none() {
        return false;
    }
    let cycles = || groups.iter().map(|group| &setting.cycles[group[0]]);
    if setting.all_arrived_promptly() && !cycles().is_sorted_by_key(|cycle| cycle.hint == Hint::Second) {
        return false;
    }
    if setting.plant.sequence_modulus.is_none() && setting.has_neighbours() {
        return true;
    }
    let lasts = groups.iter().map(|group| &setting.cycles[group[group.len() - 1]]);
    lasts.zip(cycles().skip(1)).all(|(from, to)| {
        let pass = if to.stamp <= from.stamp { Pass::Second } else { Pass::First };
        setting.link(Some(setting.tick(from, Pass::First)), Some(setting.tick(to, pass))) < Interval::Jump
    })
}

impl Setting<'_> {
    pub(super) fn all_arrived_promptly(&self) -> bool {
        self.cycles.iter().all(|cycle| matches!(cycle.hint, Hint::First | Hint::Second))
    }

    pub(super) fn has_neighbours(&self) -> bool {
        !self.before.is_empty() || !self.after.is_empty()
    }
}

/// The first and last stamp of each group, and where the clock steps back between two groups.
struct Stretches<'s> {
    setting: &'s Setting<'s>,
    groups: &'s [Vec<usize>],
    /// The groups that start before their predecessor ends.
    steps_back: Vec<usize>,
}

impl<'s> Stretches<'s> {
    fn of(setting: &'s Setting, groups: &'s [Vec<usize>]) -> Self {
        let mut stretches = Self { setting, groups, steps_back: Vec::new() };
        stretches.steps_back = (1..groups.len()).filter(|at| stretches.start(*at) < stretches.end(at - 1)).collect();
        stretches
    }

    fn start(&self, group: usize) -> Instant {
        self.groups.get(group).map_or(Instant::MAX, |group| self.setting.cycles[group[0]].stamp)
    }

    fn end(&self, group: usize) -> Instant {
        self.groups[group].last().map_or(Instant::MIN, |last| self.setting.cycles[*last].stamp)
    }

    /// Whether a stamp of the group that holds the change fits into the first pass, and into the second.
    fn fits(&self, group: usize, stamp: Instant) -> (bool, bool) {
        (group == 0 || stamp >= self.end(group - 1), stamp <= self.start(group + 1))
    }

    /// The groups during or next to which the change can have come.
    fn places(&self) -> impl DoubleEndedIterator<Item = usize> {
        let from = self.steps_back.last().map_or(0, |last| last - 1);
        let to = self.steps_back.first().map_or(self.groups.len(), |first| first + 1);
        let fits = |group, cycle: &usize| self.fits(group, self.setting.cycles[*cycle].stamp) != (false, false);
        (from..to).filter(move |group| self.groups[*group].iter().all(|cycle| fits(*group, cycle)))
    }
}

/// For each cycle, the only pass that the order allows, if there is only one.
pub(super) fn bounds(setting: &Setting, groups: &[Vec<usize>]) -> Vec<Option<Pass>> {
    let mut passes = vec![None; setting.cycles.len()];
    let stretches = Stretches::of(setting, groups);
    let (Some(earliest), Some(latest)) = (stretches.places().next(), stretches.places().next_back()) else {
        return passes;
    };
    for (place, group) in groups.iter().enumerate() {
        for &cycle in group {
            let stamp = setting.cycles[cycle].stamp;
            let (fits_first, fits_second) = stretches.fits(place, stamp);
            // A device that never has two readings under one stamp has none at the edges of a stop either.
            let is_strict =
                earliest == latest && fits_first && fits_second && setting.pace.is_none_or(|pace| pace.per_stamp == 1);
            let (fits_first, fits_second) = match is_strict {
                true => (stretches.fits(place, stamp - 1).0, stretches.fits(place, stamp + 1).1),
                false => (fits_first, fits_second),
            };
            let first = place < latest || (place == latest && fits_first);
            let second = place > earliest || (place == earliest && fits_second);
            passes[cycle] = (first != second).then_some(if first { Pass::First } else { Pass::Second });
        }
    }
    passes
}
