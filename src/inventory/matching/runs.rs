//! Rule 4: finds the runs of an account's reports that confirm runs of bookings with the same sum.
//!
//! Running sums do most of it. The search is bounded for each report, so that a long key takes near-linear time.

use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::{Item, Items, item::around, plan::Run, window::Window};

/// How many bookings a run is tried from, and for how many of them it may be many to many.
const STARTS: usize = 64;
const THOROUGH_STARTS: usize = 8;
/// How often the two running sums may overtake each other within one run.
const OVERTAKINGS: usize = 32;
/// How many ways of getting to one report are followed further.
const PATHS: usize = 3;
/// Among this many reports with equal stamps, any can form a run.
const ANY_ORDER: usize = 10;

/// All in order of time.
#[derive(Default)]
pub struct Matched<'i> {
    pub runs: SmallVec<[Run<'i>; 2]>,
    pub left: Items<'i>,
    pub unconfirmed: Items<'i>,
}

/// Both are in order of time.
pub fn find<'i>(bookings: &[&'i Item<'i>], reports: &[&'i Item<'i>]) -> Matched<'i> {
    let is_pair =
        |(booking, report): (&&Item, &&Item)| booking.units == report.units && booking.window.fits(&report.window);
    if reports.len() <= bookings.len() && bookings.iter().zip(reports).all(is_pair) {
        let pairs = bookings
            .iter()
            .zip(reports)
            .map(|(booking, report)| Run { bookings: smallvec![*booking], reports: smallvec![*report] });
        return Matched { runs: pairs.collect(), left: Items::new(), unconfirmed: bookings[reports.len()..].into() };
    }
    let is_near = |report: &&Item| around(bookings, report).any(|(_, booking)| booking.window.overlaps(&report.window));
    let (near, far): (Items, Items) = reports.iter().copied().partition(is_near);
    let matched_by = |steps: [fn(&mut Matched); 4]| {
        let mut matched = Matched { runs: SmallVec::new(), left: near.clone(), unconfirmed: bookings.into() };
        for step in steps {
            if !matched.left.is_empty() && !matched.unconfirmed.is_empty() {
                step(&mut matched);
            }
        }
        matched
    };
    let mut best = matched_by([by_running_sums, one_to_one, in_any_order, net_of_reversals]);
    // A node that posts in another order than things happened is better matched one to one first.
    if !best.left.is_empty() && !best.runs.is_empty() && near.len() > 2 {
        let other = matched_by([one_to_one, by_running_sums, in_any_order, net_of_reversals]);
        let runs = better_runs(std::mem::take(&mut best.runs).into_vec(), other.runs.into_vec());
        best = Matched { runs: SmallVec::new(), left: near.clone(), unconfirmed: bookings.into() };
        best.take(runs);
    }
    if !far.is_empty() {
        best.left = best.left.into_iter().merge_by(far, |one, other| one.in_time(other).is_le()).collect();
    }
    best
}

/// Wherever two matchings differ, the second's runs if they take in more reports there, and else the first's.
fn better_runs<'i>(first: Vec<Run<'i>>, second: Vec<Run<'i>>) -> Vec<Run<'i>> {
    // Runs that share a report or a booking are in one group, which is named by one of them.
    let mut parents = (0..first.len() + second.len()).collect_vec();
    let group_of = |parents: &mut [usize], mut run: usize| {
        while parents[run] != run {
            parents[run] = parents[parents[run]];
            run = parents[run];
        }
        run
    };
    let mut run_of = HashMap::default();
    for (at, run) in first.iter().chain(&second).enumerate() {
        for other in run.bookings.iter().chain(&run.reports).filter_map(|item| run_of.insert(item.slot, at)) {
            let group = group_of(&mut parents, other);
            parents[group] = at;
        }
    }
    let runs = first.into_iter().map(|run| (0, run)).chain(second.into_iter().map(|run| (1, run)));
    let runs = runs.enumerate().map(|(at, (side, run))| (group_of(&mut parents, at), side, run)).collect_vec();
    let mut reports = vec![[0; 2]; runs.len()];
    runs.iter().for_each(|(group, side, run)| reports[*group][*side] += run.reports.len());
    let is_better =
        |(group, side, _): &(usize, usize, _)| *side == usize::from(reports[*group][1] > reports[*group][0]);
    runs.into_iter().filter(is_better).map(|(.., run)| run).collect()
}

impl<'i> Matched<'i> {
    fn take(&mut self, runs: Vec<Run<'i>>) {
        let taken = runs.iter().flat_map(|run| run.bookings.iter().chain(&run.reports)).map(|item| item.slot);
        let taken: SmallVec<[_; 16]> = taken.sorted_unstable().collect();
        self.left.retain(|item| taken.binary_search(&item.slot).is_err());
        self.unconfirmed.retain(|item| taken.binary_search(&item.slot).is_err());
        self.runs.extend(runs);
    }
}

/// Items in order of time, grouped into terms of one sign.
struct Terms<'i> {
    items: Items<'i>,
    /// Where each term starts among the items, and the sum before it. The last is the end.
    starts: SmallVec<[(usize, i128); 8]>,
}

impl<'i> Terms<'i> {
    fn of(items: Items<'i>, sign: i128, starts_term: impl Fn(usize, &Item) -> bool) -> Self {
        let (mut starts, mut sum) = (SmallVec::new(), 0);
        for (at, item) in items.iter().enumerate() {
            starts.extend((at == 0 || starts_term(at, item)).then_some((at, sum)));
            sum += sign * item.units;
        }
        starts.push((items.len(), sum));
        Self { items, starts }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn items(&self, terms: &Range<usize>) -> &[&'i Item<'i>] {
        &self.items[self.starts[terms.start].0..self.starts[terms.end].0]
    }

    fn sum(&self, terms: &Range<usize>) -> i128 {
        self.starts[terms.end].1 - self.starts[terms.start].1
    }

    fn first(&self, term: usize) -> &Window {
        &self.items[self.starts[term].0].window
    }

    /// Grows the terms until they add up to at least `sum`. `None` if they never do.
    fn reach(&self, terms: &Range<usize>, sum: i128) -> Option<Range<usize>> {
        let goal = self.starts[terms.start].1 + sum;
        let end = terms.end + 1 + self.starts[terms.end + 1..].partition_point(|(_, before)| *before < goal);
        (end <= self.len()).then_some(terms.start..end)
    }

    /// The window of the first and the last, which is enough to give up early.
    fn ends(&self, terms: &Range<usize>) -> Window {
        self.first(terms.start).and(self.first(terms.end - 1))
    }
}

fn window(items: &[&Item]) -> Window {
    items.iter().fold(items[0].window, |window, item| window.and(&item.window))
}

/// Terms of the bookings, and terms of the reports.
type Span = (Range<usize>, Range<usize>);

fn is_run(bookings: &Terms, reports: &Terms, (booked, told): &Span) -> bool {
    bookings.sum(booked) == reports.sum(told) && window(bookings.items(booked)).fits(&window(reports.items(told)))
}

/// The shortest run that starts with just these two terms.
fn run_from(bookings: &Terms, reports: &Terms, booking: usize, report: usize, overtakings: usize) -> Option<Span> {
    let (mut booked, mut told) = (booking..booking + 1, report..report + 1);
    for _ in 0..=overtakings {
        if !bookings.ends(&booked).fits(&reports.ends(&told)) {
            return None;
        }
        match (bookings.sum(&booked), reports.sum(&told)) {
            (one, other) if one < other => booked = bookings.reach(&booked, other)?,
            (one, other) if one > other => told = reports.reach(&told, one)?,
            _ => return Some((booked, told)).filter(|span| is_run(bookings, reports, span)),
        }
    }
    None
}

/// One way of getting to a report.
#[derive(Clone, Copy)]
struct Path {
    left_over: usize,
    /// The first booking that it has not passed.
    booking: usize,
    last_run: Option<usize>,
}

/// The runs that leave the fewest reports over without crossing, and among those take the earliest bookings.
fn best_spans(bookings: &Terms, reports: &Terms) -> Vec<Span> {
    // Each run, with the one before it on its path.
    let mut runs: Vec<(Span, Option<usize>)> = Vec::new();
    let mut paths: Vec<SmallVec<[Path; PATHS + 1]>> = vec![SmallVec::new(); reports.len() + 1];
    paths[0].push(Path { left_over: 0, booking: 0, last_run: None });
    let offer = |paths: &mut SmallVec<[Path; PATHS + 1]>, new: Path| {
        let is_as_good = |one: &Path, other: &Path| one.left_over <= other.left_over && one.booking <= other.booking;
        if !paths.iter().any(|old| is_as_good(old, &new)) {
            paths.retain(|old| !is_as_good(&new, old));
            paths.insert(paths.partition_point(|old| old.left_over < new.left_over), new);
            paths.truncate(PATHS);
        }
    };
    let mut in_window = 0;
    for report in 0..reports.len() {
        while in_window < bookings.len() && bookings.first(in_window).is_before(reports.first(report)) {
            in_window += 1;
        }
        for path in std::mem::take(&mut paths[report]) {
            let starts = (path.booking.max(in_window)..bookings.len()).take(STARTS);
            let starts = starts.take_while(|start| !reports.first(report).is_before(bookings.first(*start)));
            let found = starts.enumerate().filter_map(|(tried, start)| {
                run_from(bookings, reports, start, report, if tried < THOROUGH_STARTS { OVERTAKINGS } else { 1 })
            });
            for span in found.take(if bookings.len() <= 2 * THOROUGH_STARTS { STARTS } else { 1 }) {
                offer(&mut paths[span.1.end], Path { booking: span.0.end, last_run: Some(runs.len()), ..path });
                runs.push((span, path.last_run));
            }
            offer(&mut paths[report + 1], Path { left_over: path.left_over + 1, ..path });
        }
    }
    let best = paths[reports.len()][0];
    let whole = (0..bookings.len(), 0..reports.len());
    if best.left_over > 0 && is_run(bookings, reports, &whole) {
        return vec![whole];
    }
    let taken = std::iter::successors(best.last_run, |run| runs[*run].1).map(|run| runs[run].0.clone());
    taken.collect_vec().into_iter().rev().collect()
}

fn take_best<'i>(matched: &mut Matched<'i>, bookings: &Terms<'i>, reports: &Terms<'i>) {
    if bookings.len() > 0 && reports.len() > 0 {
        let run = |(booked, told): Span| Run {
            bookings: bookings.items(&booked).into(),
            reports: reports.items(&told).into(),
        };
        matched.take(best_spans(bookings, reports).into_iter().map(run).collect());
    }
}

/// Gains with gains and losses with losses, so that the sums only rise.
fn by_running_sums(matched: &mut Matched) {
    for sign in [1, -1] {
        let [bookings, reports] = [&matched.unconfirmed, &matched.left].map(|items| {
            Terms::of(items.iter().copied().filter(|item| (item.units < 0) == (sign < 0)).collect(), sign, |_, _| true)
        });
        take_best(matched, &bookings, &reports);
    }
}

/// 100 and -10 against 90: each loss counts with the gain before it.
fn net_of_reversals(matched: &mut Matched) {
    if matched.unconfirmed.iter().chain(&matched.left).any(|item| item.units < 0) {
        let [bookings, reports] = [&matched.unconfirmed, &matched.left].map(|items| {
            let first_gain = items.iter().position(|item| item.units > 0);
            Terms::of(items.clone(), 1, |at, item| item.units > 0 && Some(at) != first_gain)
        });
        take_best(matched, &bookings, &reports);
    }
}

/// Each report takes the earliest booking of its quantity that fits, in whatever order.
fn one_to_one(matched: &mut Matched) {
    let mut bookings = matched.unconfirmed.iter().copied().rev().into_group_map_by(|item| item.units);
    let pairs = matched.left.iter().filter_map(|&report| {
        let latest_first = bookings.get_mut(&report.units)?;
        while latest_first.pop_if(|booking| booking.window.is_before(&report.window)).is_some() {}
        let passed = latest_first.iter().rev().take(STARTS).position(|booking| booking.window.fits(&report.window))?;
        Some(Run {
            bookings: smallvec![latest_first.remove(latest_first.len() - 1 - passed)],
            reports: smallvec![report],
        })
    });
    let pairs = pairs.collect();
    matched.take(pairs);
}

/// Equal stamps and dates alone may stand in any order, so one report may tell any few of them, or one booking.
fn in_any_order(matched: &mut Matched) {
    let runs = subsets(&matched.left, &matched.unconfirmed)
        .map(|(report, bookings)| Run { bookings, reports: smallvec![report] });
    let runs = runs.collect();
    matched.take(runs);
    let runs = subsets(&matched.unconfirmed, &matched.left)
        .map(|(booking, reports)| Run { bookings: smallvec![booking], reports });
    let runs = runs.collect();
    matched.take(runs);
}

/// Each whole with a few of the parts that add up to it. No part is used twice.
fn subsets<'s, 'i>(
    wholes: &'s [&'i Item<'i>],
    parts: &'s [&'i Item<'i>],
) -> impl Iterator<Item = (&'i Item<'i>, Items<'i>)> {
    let mut is_used = vec![false; parts.len()];
    wholes.iter().filter(|_| parts.len() > 2).filter_map(move |&whole| {
        let first = parts.partition_point(|part| part.window.is_before(&whole.window));
        let near =
            (first..parts.len()).take(STARTS).filter(|at| !is_used[*at] && parts[*at].window.fits(&whole.window));
        let near: SmallVec<[usize; ANY_ORDER]> = near.take(ANY_ORDER).collect();
        let mut sums = vec![0];
        for at in &near {
            sums.extend_from_within(..);
            let half = sums.len() / 2;
            sums[half..].iter_mut().for_each(|sum| *sum += parts[*at].units);
        }
        let chosen = (1..sums.len()).filter(|mask| sums[*mask] == whole.units).find_map(|mask| {
            let (chosen, passed): (Vec<_>, Vec<_>) = near.iter().enumerate().partition(|(bit, _)| mask >> bit & 1 == 1);
            let items: Items = chosen.iter().map(|(_, at)| parts[**at]).collect();
            let timed = || items.iter().filter(|item| !item.moment.is_date()).map(|item| item.moment.instant);
            let lies_between = |part: &Item| {
                !part.moment.is_date()
                    && timed().any(|at| at < part.moment.instant)
                    && timed().any(|at| at > part.moment.instant)
            };
            let is_run = !passed.iter().any(|(_, at)| lies_between(parts[**at])) && window(&items).fits(&whole.window);
            is_run.then_some((chosen, items))
        })?;
        chosen.0.into_iter().for_each(|(_, at)| is_used[*at] = true);
        Some((whole, chosen.1))
    })
}
