//! Rule 1: which pass of a repeated hour each reading belongs to.
//!
//! Each kind of evidence decides only what the one before it left open: the counter, the arrival times, the order of
//! the rows, and last the device's pace, which shows where the extra hour can lie without tearing a hole. What is
//! still open then is put in the first pass and marked as assumed.

mod counter;
mod interval_ends;
mod neighbours;
mod rows;
mod runs;
mod unwrap;

use itertools::Itertools;

use self::unwrap::Dealt;
pub(super) use self::{
    interval_ends::settle_interval_ends,
    neighbours::{Shortcut, shortcut, unsettles},
};
use super::{
    Fold, Reading,
    once::{Placement, keep_each_cycle_once},
    pace::{Interval, Pace, Tick, advance, link},
};
use crate::{
    policy::Plant,
    time::{Instant, MINUTE, SECOND},
};

/// How far an arrival may lie from its reading, either way, and still be called prompt.
const PROMPT: i64 = 5 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Pass {
    First,
    Second,
}

/// What an arrival time, or a stamp with an offset, says about the pass.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Hint {
    /// It was at the broker before the second pass reached its stamp.
    First,
    Second,
    /// It came late for either pass, but less so for the second.
    LikelySecond,
    None,
}

/// The readings under one stamp and one counter value.
struct Cycle {
    /// The stamp, as its instant in the first pass.
    stamp: Instant,
    counter: Option<u64>,
    /// Places in the fold's readings.
    members: std::ops::Range<usize>,
    hint: Hint,
}

/// One repeated hour of one device.
struct Setting<'a> {
    fold: Fold,
    plant: &'a Plant,
    /// The neighbours outside the fold, nearest first.
    before: &'a [&'a Reading],
    after: &'a [&'a Reading],
    pace: Option<Pace>,
    /// By stamp, counter, signals and seniority.
    readings: &'a [&'a Reading],
    cycles: Vec<Cycle>,
}

/// Places all of a device's readings in a fold, which come back in the order given.
pub(super) fn settle(
    fold: Fold,
    plant: &Plant,
    (before, after): (&[&Reading], &[&Reading]),
    readings: &[&Reading],
) -> Vec<Placement> {
    let mut placements: Vec<_> = readings.iter().copied().map(Placement::of).collect();
    let modulus = plant.sequence_modulus;
    let pace = Pace::of(before.iter().rev().map(|it| it.tick()), modulus)
        .or_else(|| Pace::of(after.iter().map(|it| it.tick()), modulus));
    let is_blind = pace.is_some_and(|pace| pace.is_blind_over(fold.length, modulus));
    let counter_of = |reading: &Reading| reading.counter.filter(|_| !is_blind);

    let mut order: Vec<_> = (0..readings.len()).collect();
    let cycle_of =
        |at: &usize| (counter_of(readings[*at]).is_some(), fold.first(readings[*at].at), counter_of(readings[*at]));
    let within_cycle = |at: &usize| (&readings[*at].signals, readings[*at].counter, readings[*at].seniority());
    order.sort_by(|a, b| cycle_of(a).cmp(&cycle_of(b)).then_with(|| within_cycle(a).cmp(&within_cycle(b))));
    for part in order.chunk_by(|one, other| cycle_of(one).0 == cycle_of(other).0) {
        let readings: Vec<_> = part.iter().map(|at| readings[*at]).collect();
        let mut setting = Setting { fold, plant, before, after, pace, readings: &readings, cycles: Vec::new() };
        setting.gather(counter_of, false);
        setting.pace = pace.or_else(|| setting.own_pace());
        let (groups, dealt) = match counter::rising(&setting) {
            Some(groups) => (groups, setting.may_lap().then(|| Dealt::of(&setting))),
            None => {
                // A counter that comes round again may show one value under one stamp in both passes.
                setting.gather(counter_of, true);
                let dealt = Dealt::of(&setting);
                (counter::grouped(&setting, dealt.order()), Some(dealt))
            }
        };
        for ((at, reading), (pass, is_sure)) in part.iter().zip(&readings).zip(setting.decide(&groups, dealt.as_ref()))
        {
            if reading.fold.is_some() {
                placements[*at].at = setting.instant(fold.first(reading.at), pass);
                placements[*at].assumed = !is_sure;
            }
        }
    }
    keep_each_cycle_once(readings, &mut placements);
    placements
}

impl Hint {
    fn proves(self, pass: Pass) -> bool {
        matches!((self, pass), (Self::First, Pass::First) | (Self::Second, Pass::Second))
    }

    fn of(reading: &Reading, fold: Fold) -> Self {
        if reading.fold.is_none() {
            return if reading.at < fold.change { Self::First } else { Self::Second };
        }
        let second = fold.first(reading.at) + fold.length;
        match reading.arrival.map(|arrival| arrival - second) {
            // An arrival long before either pass only shows that the device's clock is wrong.
            Some(delay) if delay < -fold.length - fold.length / 2 => Self::None,
            Some(delay) if delay < -PROMPT => Self::First,
            Some(delay) if delay <= PROMPT => Self::Second,
            Some(delay) if delay < fold.length / 2 => Self::LikelySecond,
            _ => Self::None,
        }
    }
}

impl Setting<'_> {
    fn gather(&mut self, counter_of: impl Fn(&Reading) -> Option<u64>, by_signals: bool) {
        let (fold, mut start) = (self.fold, 0);
        self.cycles.clear();
        let cycle_of = |reading: &Reading| (fold.first(reading.at), counter_of(reading));
        for members in
            self.readings.chunk_by(|a, b| cycle_of(a) == cycle_of(b) && (!by_signals || a.signals == b.signals))
        {
            let (stamp, counter) = cycle_of(members[0]);
            let hint = members.iter().min_by_key(|it| it.seniority()).map_or(Hint::None, |it| Hint::of(it, fold));
            self.cycles.push(Cycle { stamp, counter, members: start..start + members.len(), hint });
            start += members.len();
        }
    }

    /// The pace of a device that has too few neighbours outside the fold. Stamps of both passes lie mixed, so a reading's
    /// successor is the one nearby that the counter puts next.
    fn own_pace(&self) -> Option<Pace> {
        let modulus = self.plant.sequence_modulus;
        let pairs = self.cycles.iter().enumerate().filter_map(|(at, from)| {
            let later = self.cycles[at..].iter().take(32).filter(|to| to.stamp > from.stamp).take(3);
            let counts = |to: &&Cycle| Some(advance(from.counter?, to.counter?, modulus).unwrap_or(u64::MAX));
            let to = later.min_by_key(counts).filter(|to| counts(to) != Some(u64::MAX))?;
            Some(((from.stamp, from.counter), (to.stamp, to.counter)))
        });
        let (before, after) = (self.before.iter().rev().tuple_windows(), self.after.iter().tuple_windows());
        let outside = before.chain(after).map(|(from, to): (&&Reading, &&Reading)| (from.tick(), to.tick()));
        let pace = Pace::between(pairs.chain(outside.filter(|(from, to)| from.0 < to.0)), modulus)?;
        let per_stamp =
            self.cycles.iter().dedup_by_with_count(|a, b| a.stamp == b.stamp).map(|(count, _)| count).max()?;
        Some(Pace { per_stamp: if per_stamp > 2 { per_stamp } else { 1 }, ..pace })
    }

    /// Whether the counter can come all the way round within the fold.
    fn may_lap(&self) -> bool {
        let laps = |(pace, modulus): (Pace, u64)| pace.counts_in(2 * self.fold.length) >= modulus as f64;
        self.cycles[0].counter.is_some() && self.pace.zip(self.plant.sequence_modulus).is_some_and(laps)
    }

    fn instant(&self, stamp: Instant, pass: Pass) -> Instant {
        if pass == Pass::First { stamp } else { stamp + self.fold.length }
    }

    fn tick(&self, cycle: &Cycle, pass: Pass) -> Tick {
        (self.instant(cycle.stamp, pass), cycle.counter)
    }

    fn link(&self, from: Option<Tick>, to: Option<Tick>) -> Interval {
        from.zip(to).map_or(Interval::Steady, |(from, to)| link(from, to, self.pace, self.plant.sequence_modulus))
    }

    fn last_before(&self) -> Option<Tick> {
        self.before.first().map(|reading| reading.tick())
    }

    fn first_after(&self) -> Option<Tick> {
        self.after.first().map(|reading| reading.tick())
    }

    /// The pass of each reading, and whether there is evidence for it.
    fn decide(&self, groups: &[Vec<usize>], dealt: Option<&Dealt>) -> Vec<(Pass, bool)> {
        let mut passes = vec![None; self.readings.len()];
        let mut open = Vec::new();
        let by_counter = counter::bounds(self, groups);

        let is_doubted = |cycle: usize, pass| {
            !self.cycles[cycle].hint.proves(pass)
                && dealt.is_some_and(|dealt| dealt.doubts(cycle, pass, by_counter[cycle].is_some()))
        };
        let is_open = |cycle: &usize| by_counter[*cycle].is_none();
        let lone = groups.iter().filter(|group| group.iter().any(is_open)).exactly_one().ok();
        match lone.filter(|group| self.may_lie_in_both_passes(group)) {
            Some(group) => rows::tell(self, group, !group.iter().all(is_open), &mut passes),
            None => self.tell_by_arrival(groups, &by_counter, &mut passes),
        }
        for &at in groups.iter().flatten() {
            let cycle = &self.cycles[at];
            if let Some(pass) = by_counter[at] {
                passes[cycle.members.clone()].fill(Some((pass, !is_doubted(at, pass))));
            } else if passes[cycle.members.clone()].contains(&None) {
                open.push(at);
            }
        }
        let by_pace = self.split(&open.iter().map(|at| &self.cycles[*at]).collect_vec(), &passes);
        // Few readings show no pace that would rule out a lap, so one count a second is allowed for.
        let is_small = |modulus: u64| modulus <= (2 * self.fold.length / SECOND) as u64;
        let may_hide_laps = self.cycles[0].counter.and(self.plant.sequence_modulus).is_some_and(is_small);
        let mut by_fit = vec![dealt.is_some() || may_hide_laps; passes.len()];
        for (at, (pass, is_sure)) in open.into_iter().zip(by_pace) {
            by_fit[self.cycles[at].members.clone()].fill(true);
            let told = (pass, is_sure && !is_doubted(at, pass));
            passes[self.cycles[at].members.clone()].iter_mut().for_each(|pass| *pass = pass.or(Some(told)));
        }
        let mut passes = passes.into_iter().flatten().collect_vec();
        for cycle in &self.cycles {
            cycle.members.clone().for_each(|at| by_fit[at] &= !cycle.hint.proves(passes[at].0));
        }
        runs::doubt_loose(self, &mut passes, &by_fit);
        runs::doubt_few(self, &mut passes, may_hide_laps);
        if may_hide_laps {
            runs::doubt_small_counter(self, &mut passes);
        }
        passes
    }

    /// Whether one stamp in this group can stand for two readings: there is no counter, or it is seen standing still.
    fn may_lie_in_both_passes(&self, group: &[usize]) -> bool {
        let counter = self.cycles[group[0]].counter;
        let mut neighbours = self.last_before().into_iter().chain(self.first_after());
        counter.is_none()
            || !group.iter().map(|at| self.cycles[*at].stamp).all_equal()
            || neighbours.any(|(_, neighbour)| neighbour == counter)
    }

    /// The counter gives the order, so one arrival speaks for all before it or all after it.
    fn tell_by_arrival(&self, groups: &[Vec<usize>], by_counter: &[Option<Pass>], passes: &mut [Option<(Pass, bool)>]) {
        let open = groups.iter().flatten().filter(|at| by_counter[**at].is_none());
        let open: Vec<_> = open.map(|at| &self.cycles[*at]).collect();
        let firsts = open.iter().rposition(|cycle| cycle.hint == Hint::First).map_or(0, |last| last + 1);
        let seconds = open[firsts..].iter().skip_while(|cycle| cycle.hint == Hint::None);
        for (cycle, pass) in
            open[..firsts].iter().map(|it| (it, Pass::First)).chain(seconds.map(|it| (it, Pass::Second)))
        {
            passes[cycle.members.clone()].fill(Some((pass, true)));
        }
    }

    /// Finds the place for the extra hour among cycles whose order is known. Those between two equally good places
    /// are assumed to come before it.
    fn split(&self, open: &[&Cycle], passes: &[Option<(Pass, bool)>]) -> Vec<(Pass, bool)> {
        let (Some(first), Some(last)) = (open.first(), open.last()) else { return Vec::new() };
        let placed = |wanted: Pass| {
            let is_in = move |cycle: &&Cycle| passes[cycle.members.clone()].contains(&Some((wanted, true)));
            self.cycles.iter().filter(is_in).map(move |cycle| self.tick(cycle, wanted))
        };
        let start = placed(Pass::First).next_back().or(self.last_before());
        let end = placed(Pass::Second).next().or(self.first_after());
        let is_between = start.is_none_or(|start| start.0 <= first.stamp)
            && end.is_none_or(|end| end.0 >= last.stamp + self.fold.length);
        // With no counter, a slow device's missing reading is as likely as any other story.
        let has_rhythm = first.counter.is_some() || self.pace.is_some_and(|pace| pace.period <= self.fold.length / 4);
        if !is_between || !has_rhythm {
            return vec![(Pass::First, false); open.len()];
        }
        let cost = |link: Interval| (link as i32).min(Interval::Jump as i32);
        let extra_cost = |place: usize| {
            let from = |pass| if place == 0 { start } else { Some(self.tick(open[place - 1], pass)) };
            let to = |pass| open.get(place).map_or(end, |cycle| Some(self.tick(cycle, pass)));
            let undisturbed = if place == open.len() { Pass::Second } else { Pass::First };
            cost(self.link(from(Pass::First), to(Pass::Second))) - cost(self.link(from(undisturbed), to(undisturbed)))
        };
        let best = (0..=open.len()).min_set_by_key(|place| extra_cost(*place));
        let (earliest, latest) = (best[0], best[best.len() - 1]);
        let pass = |at| if at < latest { Pass::First } else { Pass::Second };
        (0..open.len()).map(|at| (pass(at), at < earliest || at >= latest)).collect()
    }
}
