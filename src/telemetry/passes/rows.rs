//! Arrival times and the order of the rows, for readings that no counter tells apart.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Hint, Pace, Pass, Setting};
use crate::{
    model::Id,
    telemetry::{Reading, row::members},
    time::Instant,
};

/// A reading that counts as a row of its own, where its copies do not.
struct Row {
    /// Its place, and those of its copies, among the setting's readings.
    places: Vec<usize>,
    stamp: Instant,
    /// Set if an identical row counts too.
    twin: Option<Pass>,
    told: Option<(Pass, bool)>,
    /// Set where rows of different signals have to be looked at apart.
    layout: u64,
}

/// Fills in the passes that there is evidence for. `holds_change` if the counter has shown that the change came
/// during this group or right next to it.
pub(super) fn tell(setting: &Setting, group: &[usize], holds_change: bool, passes: &mut [Option<(Pass, bool)>]) {
    let is_stop = setting.cycles[group[0]].counter.is_some();
    let mut rows = Vec::new();
    for cycle in group.iter().map(|at| &setting.cycles[*at]) {
        // A counter that cannot tell the passes still tells two readings apart.
        let says = |at: &usize| (&setting.readings[*at].signals, setting.readings[*at].counter);
        let places: Vec<_> = cycle.members.clone().collect();
        for copies in places.chunk_by(|one, other| says(one) == says(other)) {
            let (firsts, seconds) = twins_among(setting, copies, is_stop);
            let row = |places, twin| Row { places, stamp: cycle.stamp, twin, told: None, layout: 0 };
            rows.push(row(firsts, (!seconds.is_empty()).then_some(Pass::First)));
            rows.extend((!seconds.is_empty()).then(|| row(seconds, Some(Pass::Second))));
        }
    }
    // A stop may have been delivered out of order. Its rows count only once it is seen to lie in both passes.
    let trusts_rows = !is_stop || holds_change || overlaps_itself(setting, &rows);
    put_in_order(setting, &mut rows);
    if !is_stop && is_sorted_by_interval_start(setting, &rows) {
        tell_by_turns(&mut rows, 1, true);
    } else if trusts_rows && !tell_by_step(setting, &mut rows, is_stop) {
        // A historian may list one tag after the other, each through both passes.
        let layouts = sort_by_layout(setting, &mut rows);
        let per_stamp = (setting.pace.map_or(1, |pace| pace.per_stamp) / layouts).max(1);
        for rows in rows.chunk_by_mut(|one, other| one.layout == other.layout) {
            if !tell_by_step(setting, rows, is_stop) && (!is_stop || is_doubled(rows)) {
                let is_sorted = steps_back(setting, rows).is_empty();
                tell_by_turns(rows, per_stamp, is_sorted);
            }
        }
    }
    let in_second_pass = rows.iter().filter(|row| matches!(row.told, Some((Pass::Second, _))));
    let in_second_pass: HashSet<_> = in_second_pass.map(|row| row.stamp).collect();
    for row in rows {
        let told = match (row.twin, Hint::of(setting.readings[row.places[0]], setting.fold), row.told) {
            (Some(Pass::Second), Hint::First, _) if !is_stop => Some((Pass::Second, false)),
            (Some(pass), ..) if !is_stop => Some((pass, true)),
            (_, Hint::First, _) => Some((Pass::First, true)),
            // Both passes of a stamp can arrive together, after the line to the broker was down.
            (_, Hint::Second, Some((Pass::First, _))) if in_second_pass.contains(&row.stamp) => row.told,
            (_, Hint::Second, _) | (_, Hint::LikelySecond, None) => Some((Pass::Second, true)),
            (_, _, told) => told,
        };
        row.places.iter().for_each(|at| passes[*at] = told);
    }
}

/// A meter's export that is sorted by the start of each interval has the passes interleaved, but for the interval that
/// ends at the change: its stamp comes last, and only seems to step back.
fn is_sorted_by_interval_start(setting: &Setting, rows: &[Row]) -> bool {
    let layout = |row: &Row| setting.readings[row.places[0]].layout();
    let is_pair = |(one, next): &(&Row, &Row)| one.stamp == next.stamp && layout(one) == layout(next);
    setting.plant.clock.ends_interval
        && rows.iter().tuple_windows().any(|pair| is_pair(&pair))
        && matches!(steps_back(setting, rows)[..], [(_, place)] if rows[place].stamp == setting.fold.span().start)
}

/// Tells the passes if the clock steps back once, or once far more than elsewhere.
fn tell_by_step(setting: &Setting, rows: &mut [Row], is_stop: bool) -> bool {
    let steps = steps_back(setting, rows);
    let Some(&(length, place)) = steps.first().filter(|it| steps.get(1).is_none_or(|next| it.0 > 2 * next.0)) else {
        return false;
    };
    // Rows that were sent out of order look the same, but would leave a hole at the change.
    let others = rows.iter().tuple_windows().map(|(one, next)| (next.stamp - one.stamp) * 7 / 4);
    let longest = setting.pace.map(Pace::longest_interval).or(others.max()).unwrap_or(0);
    let is_sure = !is_stop || setting.fold.length - length <= longest || !rows.iter().map(|row| row.stamp).all_unique();
    for (at, row) in rows.iter_mut().enumerate() {
        row.told = Some((if at < place { Pass::First } else { Pass::Second }, is_sure));
    }
    true
}

/// Puts the rows of each tag or metric together, and counts those. Rows that only lack some values are one layout.
fn sort_by_layout(setting: &Setting, rows: &mut [Row]) -> usize {
    let reading = |row: &Row| setting.readings[row.places[0]];
    let layouts = rows.iter().map(reading).unique_by(|it| it.layout()).collect_vec();
    let widest = layouts.iter().max_by_key(|it| members(&it.signals).count());
    if layouts.iter().filter(|it| widest.is_some_and(|widest| widest.overlaps(it))).count() > 1 {
        return 1;
    }
    rows.iter_mut().for_each(|row| row.layout = reading(row).layout());
    rows.sort_by_key(|row| row.layout);
    layouts.len().max(1)
}

/// Parts the copies of one stamp and signals, given by seniority, into those of one reading and those of a second.
fn twins_among(setting: &Setting, copies: &[usize], is_stop: bool) -> (Vec<usize>, Vec<usize>) {
    let reading = |at: &usize| setting.readings[*at];
    let Some(earliest) = reading(&copies[0]).arrival else {
        let mut uploads = HashSet::default();
        let by_row = copies.iter().sorted_by_key(|at| reading(at).upload_and_row());
        return by_row.partition(|at| uploads.insert(reading(at).upload_and_row().0));
    };
    let arrivals = copies.iter().filter_map(|at| Some((reading(at).arrival?, Hint::of(reading(at), setting.fold))));
    let mut apart = arrivals.filter(|(arrival, _)| *arrival - earliest > setting.plant.dedup_window).peekable();
    let any = apart.peek().copied().filter(|_| !is_stop);
    let second = apart.find(|(_, hint)| *hint == Hint::Second).or(any).map(|(arrival, _)| arrival);
    copies.iter().partition(|at| second.is_none() || reading(at).arrival < second)
}

/// `rows` are by stamp.
fn overlaps_itself(setting: &Setting, rows: &[Row]) -> bool {
    let close = setting.pace.map_or(0, |pace| pace.period / 2);
    setting.pace.is_none() || rows.iter().tuple_windows().any(|(one, next)| next.stamp - one.stamp <= close)
}

fn is_doubled(rows: &[Row]) -> bool {
    2 * rows.iter().duplicates_by(|row| row.stamp).count() >= rows.iter().unique_by(|row| row.stamp).count()
}

/// Oldest first: by arrival if all have one, else as they stood in one upload that holds them all, else as sent.
fn put_in_order(setting: &Setting, rows: &mut [Row]) {
    let reading = |at: &usize| setting.readings[*at];
    let uploads = |row: &Row| row.places.iter().map(|at| reading(at).upload_and_row().0).unique().collect_vec();
    let mut started: HashMap<u64, Id> = HashMap::default();
    for reading in rows.iter().flat_map(|row| &row.places).map(reading) {
        let batch = started.entry(reading.upload_and_row().0).or_insert(reading.record.batch);
        *batch = reading.record.batch.min(*batch);
    }
    let complete = rows.iter().flat_map(uploads).counts().into_iter().filter(|(_, count)| *count == rows.len());
    let complete = complete.map(|(upload, _)| upload).min_by_key(|upload| started[upload]);
    let position = |row: &Row| {
        let positions = row.places.iter().map(|at| reading(at).upload_and_row());
        let positions = positions.filter(|(upload, _)| complete.is_none_or(|complete| complete == *upload));
        positions.map(|(upload, row)| (started[&upload], row)).min()
    };
    rows.sort_by_cached_key(position);
    if runs_newest_first(setting, rows) {
        rows.reverse();
    }
    if rows.iter().all(|row| reading(&row.places[0]).arrival.is_some()) {
        rows.sort_by_key(|row| reading(&row.places[0]).arrival);
    }
}

fn runs_newest_first(setting: &Setting, rows: &[Row]) -> bool {
    let inside = rows.iter().tuple_windows().map(|(one, next)| next.stamp.cmp(&one.stamp) as i32);
    let outside = setting.before.iter().rev().chain(setting.after).map(|it: &&Reading| it.upload_and_row());
    let outside =
        outside.tuple_windows().filter(|(one, next)| one.0 == next.0).map(|(one, next)| next.cmp(&one) as i32);
    // A single step back is the change itself.
    inside.sum::<i32>() + 2 * outside.sum::<i32>() <= -2
}

/// The length of each step back of the clock with the row that follows it, the longest first.
fn steps_back(setting: &Setting, rows: &[Row]) -> Vec<(i64, usize)> {
    let steps = (1..rows.len()).filter_map(|at| {
        let length = rows[at - 1].stamp - rows[at].stamp;
        let is_straggler =
            rows[at].twin.is_some() && rows.get(at + 1).is_some_and(|next| next.stamp > rows[at - 1].stamp);
        (length >= setting.fold.length / 12 && !is_straggler).then_some((length, at))
    });
    steps.sorted_by_key(|step| Reverse(*step)).collect()
}

/// Rows sorted by wall clock hold the passes interleaved: under each stamp, the earlier half is the first pass.
fn tell_by_turns(rows: &mut [Row], usual: usize, is_sure: bool) {
    rows.sort_by_key(|row| row.stamp);
    for same_stamp in rows.chunk_by_mut(|one, other| one.stamp == other.stamp).filter(|rows| rows.len() > usual) {
        let firsts = same_stamp.len().div_ceil(2);
        let is_sure = is_sure && same_stamp.len() == 2 * usual;
        for (turn, row) in same_stamp.iter_mut().enumerate() {
            row.told = Some((if turn < firsts { Pass::First } else { Pass::Second }, is_sure));
        }
    }
}
