//! Rule 2, among readings that are stored: of those that tell the same cycle, one is kept.

use itertools::Itertools;

use super::{MOST_PARTS, Reading, Standing};
use crate::time::Instant;

/// What the rules can change about a stored reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub at: Instant,
    pub assumed: bool,
    pub standing: Standing,
    pub arrival: Option<Instant>,
}

impl Placement {
    pub fn of(reading: &Reading) -> Self {
        Self { at: reading.at, assumed: reading.assumed, standing: reading.standing, arrival: reading.arrival }
    }

    pub fn apply(self, reading: &Reading) -> Reading {
        let Self { at, assumed, standing, arrival } = self;
        Reading { at, assumed, standing, arrival, ..reading.clone() }
    }
}

/// Of differing values for the same signals in one cycle the first that was sent stands. Of copies the first is kept, with the earliest
/// of their arrival times.
pub fn keep_each_cycle_once(readings: &[&Reading], placements: &mut [Placement]) {
    let cycles: Vec<_> =
        placements.iter().zip(readings).map(|(placed, reading)| (placed.at, reading.counter)).collect();
    let signals = |at: &usize| readings[*at].content();
    let rank = |at: &usize| (readings[*at].fold.is_some(), readings[*at].record);
    let order = (0..readings.len()).sorted_by_key(|at| (cycles[*at], signals(at), rank(at))).collect_vec();
    for cycle in order.chunk_by(|one, other| cycles[*one] == cycles[*other]) {
        let versions = || cycle.chunk_by(|one, other| signals(one) == signals(other));
        let is_ruled_out = |copies: &[usize]| copies.iter().any(|at| readings[*at].standing.is_ruled_out());
        let mut standing: Vec<&Reading> = Vec::new();
        for copies in versions().sorted_by_key(|copies| readings[copies[0]].record) {
            for &at in copies.iter().filter(|at| !readings[**at].standing.is_ruled_out()) {
                placements[at].standing = Standing::Copy;
            }
            if is_ruled_out(copies) {
                continue;
            }
            let first = readings[copies[0]];
            let is_separate = first.counter.is_none() || first.extras.as_ref().is_some_and(|extras| extras.separate);
            let stands = is_separate || !standing.iter().take(MOST_PARTS).any(|other| other.overlaps(first));
            standing.extend(stands.then_some(first));
            placements[copies[0]].standing = if stands { Standing::Kept } else { Standing::Disputed };
            // The two trade arrival times, since the later one may yet turn out to be of the other pass.
            let earliest = copies.iter().filter_map(|at| Some((readings[*at].arrival?, *at))).min();
            if let Some((arrival, holder)) = earliest {
                placements[holder].arrival = first.arrival;
                placements[copies[0]].arrival = Some(arrival);
            }
        }
    }
}
