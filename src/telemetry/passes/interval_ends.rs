//! The repeated hour of a meter whose stamps end their intervals.
//!
//! With clocks going back at 03:00, one interval ends at the change itself. Some meters call that 03:00, on the clock
//! that the interval had, and others 02:00, on the new one. Whichever of the two stamps comes twice tells which it is.

use itertools::Itertools;

use super::{Hint, Placement, keep_each_cycle_once, settle};
use crate::{
    policy::Plant,
    telemetry::{Fold, Reading},
    time::Instant,
};

/// As [`settle`], for all readings from the fold's start to its end, both included.
pub(in crate::telemetry) fn settle_interval_ends(
    fold: Fold,
    plant: &Plant,
    (before, after): (&[&Reading], &[&Reading]),
    readings: &[&Reading],
) -> Vec<Placement> {
    let span = fold.span();
    let is_new_clock = times_sent(readings, span.start) > times_sent(readings, fold.change);
    // The other of the two stamps was shown only once, and so is a neighbour of the fold.
    let (fold, lone_stamp, its_instant) = match is_new_clock {
        true => (fold, fold.change, span.end),
        false => (fold.of_interval_ends(), span.start, span.start),
    };
    let is_lone = |it: &Reading| if it.fold.is_some() { it.says().0 == lone_stamp } else { it.at == its_instant };
    let (lone, inside): (Vec<&Reading>, Vec<_>) = readings.iter().partition(|reading| is_lone(reading));
    let mut placed =
        lone.iter().map(|it| Placement { at: its_instant, assumed: false, ..Placement::of(it) }).collect_vec();
    keep_each_cycle_once(&lone, &mut placed);

    let nearest = lone.iter().zip(&placed).map(|(it, placed)| placed.apply(it)).filter(Reading::is_kept).collect_vec();
    let side = if is_new_clock { after } else { before };
    let side = nearest.iter().chain(side.iter().copied()).collect_vec();
    let neighbours = if is_new_clock { (before, &side[..]) } else { (&side[..], after) };
    let (mut lone, mut inside) = (placed.into_iter(), settle(fold, plant, neighbours, &inside).into_iter());
    readings.iter().filter_map(|reading| if is_lone(reading) { lone.next() } else { inside.next() }).collect()
}

/// How many readings have this stamp, redeliveries aside. It is given as its instant in the first pass.
fn times_sent(readings: &[&Reading], stamp: Instant) -> usize {
    let stamped = || readings.iter().filter_map(|it| Some((*it, it.fold?))).filter(|(it, _)| it.says().0 == stamp);
    let distinct = stamped().map(|(it, fold)| (it.counter, it.content(), Hint::of(it, fold) == Hint::Second)).unique();
    let in_one_upload = stamped().map(|(it, _)| it.upload_and_row().0).counts().into_values().max();
    distinct.count().max(in_one_upload.unwrap_or(0))
}
