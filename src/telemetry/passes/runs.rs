//! A device whose readings come unevenly, as when most are lost, has no pace to go by: the best fit may be chance.
//! Its passes are then believed only along runs that the counter ties, link by link, to a certain instant.

use itertools::Itertools;

use super::{Cycle, Pass, Setting, Tick, advance};
use crate::{
    telemetry::pace::{is_about, is_tied, median},
    time::Instant,
};

/// Takes the certainty from the readings at the places `by_fit` that lie in no such run.
pub(super) fn doubt_loose(setting: &Setting, passes: &mut [(Pass, bool)], by_fit: &[bool]) {
    if !passes.iter().zip(by_fit).any(|((_, is_sure), by_fit)| *is_sure && *by_fit) {
        return;
    }
    let places = setting.cycles.iter().flat_map(|cycle| cycle.members.clone().map(move |at| (cycle, at)));
    let inside = places.map(|(cycle, at)| (setting.tick(cycle, passes[at].0), Some(at)));
    let outside = setting.before.iter().chain(setting.after).map(|reading| (reading.tick(), None));
    let ticks: Vec<(Tick, Option<usize>)> = inside.chain(outside).sorted().collect();
    if is_even(ticks.iter().map(|((at, _), _)| *at)) {
        return;
    }
    let (modulus, fold) = (setting.plant.sequence_modulus, setting.fold);
    let rate = rate(ticks.iter().map(|(tick, _)| *tick), modulus);
    // A reading that is itself in doubt passes no certainty on.
    let is_sure = |at: &Option<usize>| at.is_none_or(|at| passes[at].1);
    let runs = ticks.chunk_by(|(from, one), (to, other)| {
        is_sure(one) && is_sure(other) && is_tied(*from, *to, rate, modulus, fold.length / 4)
    });
    for run in runs.collect_vec() {
        let is_certain = |(_, at): &(Tick, Option<usize>)| at.is_none_or(|at| passes[at].1 && !by_fit[at]);
        let holds_change = !run.iter().map(|((at, _), _)| *at < fold.change).all_equal();
        if !holds_change && !run.iter().any(is_certain) {
            run.iter().filter_map(|(_, at)| *at).for_each(|at| passes[at].1 = false);
        }
    }
}

/// Two or three readings show no pace, so a reboot or a lap between them would tell another story. They are believed
/// only where the counter skips nothing and cannot have lapped, or an arrival proves the pass.
pub(super) fn doubt_few(setting: &Setting, passes: &mut [(Pass, bool)], may_hide_laps: bool) {
    if setting.cycles.len() + setting.before.len() + setting.after.len() > 3 {
        return;
    }
    let inside = setting.cycles.iter().map(|cycle| setting.tick(cycle, passes[cycle.members.start].0));
    let ticks = inside.chain(setting.before.iter().chain(setting.after).map(|reading| reading.tick())).sorted();
    let skips = |(from, to): (u64, u64)| advance(from, to, setting.plant.sequence_modulus).is_none_or(|it| it > 1);
    if may_hide_laps || ticks.filter_map(|(_, counter)| counter).tuple_windows().any(skips) {
        for cycle in setting.cycles.iter().filter(|cycle| cycle.counter.is_some()) {
            passes[cycle.members.clone()].iter_mut().for_each(|(pass, is_sure)| *is_sure &= cycle.hint.proves(*pass));
        }
    }
}

/// After an outage or a reboot, a small counter can fit the wrong pass best by chance. It is not believed against rows
/// that tell a whole story of their own, nor where one value under one stamp came with two sets of signals.
pub(super) fn doubt_small_counter(setting: &Setting, passes: &mut [(Pass, bool)]) {
    let readings = |cycle: &Cycle| &setting.readings[cycle.members.clone()];
    let first_sent = |cycle: &&Cycle| readings(cycle).iter().map(|it| it.record).min();
    let as_sent = setting.cycles.iter().sorted_by_cached_key(first_sent).collect_vec();
    let found = as_sent.iter().map(|cycle| passes[cycle.members.start].0).collect_vec();
    let steps_back = as_sent.iter().tuple_windows().positions(|(one, next)| next.stamp < one.stamp).collect_vec();
    let turns_back = found.iter().tuple_windows().positions(|(one, next)| next < one).collect_vec();
    let against_rows = |place: usize| match (&steps_back[..], &turns_back[..]) {
        ([step], _) => (found[place] == Pass::First) != (place <= *step),
        ([], [turn]) => (found[place] == Pass::First) != (place <= *turn),
        _ => false,
    };
    for (place, cycle) in as_sent.into_iter().enumerate() {
        let has_versions = readings(cycle).iter().tuple_windows().any(|(a, b)| a.signals != b.signals && a.overlaps(b));
        if has_versions || against_rows(place) {
            passes[cycle.members.clone()].iter_mut().for_each(|(pass, is_sure)| *is_sure &= cycle.hint.proves(*pass));
        }
    }
}

/// Whether three quarters of the intervals are about the same, and hardly any shows that the period is shorter.
fn is_even(instants: impl Iterator<Item = Instant>) -> bool {
    let mut intervals = instants.dedup().tuple_windows().map(|(from, to)| to - from).collect_vec();
    let period = median(&mut intervals).unwrap_or_default();
    let odd = || intervals.iter().filter(|interval| !is_about(**interval, period));
    4 * odd().count() <= intervals.len() && 8 * odd().filter(|interval| **interval < period).count() <= intervals.len()
}

/// Counts in a microsecond while the machine runs, over the links that agree with the median.
fn rate(ticks: impl Iterator<Item = Tick>, modulus: Option<u64>) -> f64 {
    let links = ticks.tuple_windows().filter_map(|(from, to)| {
        let counts = advance(from.1?, to.1?, modulus).filter(|counts| *counts > 0 && to.0 > from.0)?;
        Some((counts as f64, (to.0 - from.0) as f64))
    });
    let links = links.collect_vec();
    let Some(usual) = median(&mut links.iter().map(|(counts, time)| counts / time).collect_vec()) else { return 0.0 };
    let agreeing = links.iter().filter(|(counts, time)| (counts / time - usual).abs() <= usual / 10.0).collect_vec();
    // A link always agrees with itself.
    if agreeing.len() < 2 {
        return 0.0;
    }
    agreeing.iter().map(|(counts, _)| counts).sum::<f64>() / agreeing.iter().map(|(_, time)| time).sum::<f64>()
}
