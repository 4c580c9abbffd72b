//! An instant among its neighbours. Every mark comes from a fixed number of stamps on either side, so it is the same
//! in any range and on any page.

use std::ops::Range;

use foldhash::HashMap;

use crate::{
    telemetry::pace::{Pace, median},
    time::{Instant, MINUTE},
};

/// The stamps on either side of a reading that its marks depend on.
pub const SURROUNDINGS: usize = 32;

/// Assumed where a device has so many tags that none comes round within the surroundings.
const LONGEST_ROUND: i64 = 15 * MINUTE;

/// The readings of one instant, as far as their neighbours' marks depend on them.
#[derive(Default)]
pub struct Stamp<'t> {
    pub at: Instant,
    pub rows: Range<usize>,
    pub first_counter: Option<u64>,
    pub last_counter: Option<u64>,
    pub arrival: Option<Instant>,
    /// The first row's.
    pub signals: &'t str,
    /// What it measures: its Telegraf metric, and the name of its first number or state. Other text, such as a host or
    /// a unit, comes with every tag. Neither is `""` for none, which some processors compare a hundred times more slowly.
    pub tag: (Option<&'t str>, Option<&'t str>),
    /// These two are from the last row that has them and is of good quality.
    pub state: Option<&'t str>,
    pub totals: [Option<f64>; 2],
    /// Two metrics give one total different values, so it has none here.
    pub has_rival_totals: bool,
    /// By the last state that was sent among these stamps.
    pub is_stopped: bool,
    /// How often, up to and including this stamp, a state was sent that was not the one before, and one that was.
    pub state_changes: u32,
    pub state_repeats: u32,
}

pub struct Window<'w> {
    pub stamps: &'w [Stamp<'w>],
    pub here: usize,
    /// The intervals between the stamps, shortest first.
    pub intervals: &'w [i64],
}

impl<'w> Window<'w> {
    pub fn stamp(&self) -> &'w Stamp<'w> {
        &self.stamps[self.here]
    }

    pub fn earlier(&self) -> &'w [Stamp<'w>] {
        &self.stamps[..self.here]
    }

    pub fn later(&self) -> &'w [Stamp<'w>] {
        &self.stamps[self.here + 1..]
    }

    pub fn interval_before(&self, stamp: usize) -> Option<i64> {
        Some(self.stamps.get(stamp)?.at - self.stamps[stamp.checked_sub(1)?].at)
    }

    /// 0 if there is only one stamp.
    pub fn quartile(&self, nth: usize) -> i64 {
        self.intervals.get(self.intervals.len().saturating_sub(1) * nth / 4).copied().unwrap_or(0)
    }

    /// The usual time in which a tag comes round again, where each has a stamp of its own.
    pub fn round(&self) -> Option<i64> {
        self.earlier().last().filter(|before| before.tag != self.stamp().tag)?;
        let (mut last, mut rounds, mut most_tags) = (HashMap::default(), Vec::new(), 0);
        // A round across this interval says nothing of whether that is a hole.
        for side in [self.earlier(), &self.stamps[self.here..]] {
            rounds.extend(side.iter().filter_map(|stamp| Some(stamp.at - last.insert(stamp.tag, stamp.at)?)));
            most_tags = most_tags.max(last.drain().count());
        }
        let assumed = self.interval_before(self.here).filter(|_| most_tags >= SURROUNDINGS);
        median(&mut rounds).or(assumed.map(|interval| interval.min(LONGEST_ROUND)))
    }

    pub fn pace(&self, modulus: Option<u64>) -> Option<Pace> {
        Pace::of(self.stamps.iter().map(|stamp| (stamp.at, stamp.first_counter)), modulus)
    }
}

/// Moves a window along stamps, and keeps its intervals sorted.
pub struct Slider<'w> {
    stamps: &'w [Stamp<'w>],
    covered: Range<usize>,
    intervals: Vec<i64>,
}

impl<'w> Slider<'w> {
    pub fn new(stamps: &'w [Stamp<'w>]) -> Self {
        Self { stamps, covered: 0..1, intervals: Vec::with_capacity(2 * SURROUNDINGS + 1) }
    }

    /// `here` never goes back.
    pub fn around(&mut self, here: usize) -> Window<'_> {
        let wanted = here.saturating_sub(SURROUNDINGS)..(here + SURROUNDINGS + 1).min(self.stamps.len());
        let before = |stamp: usize| self.stamps[stamp].at - self.stamps[stamp - 1].at;
        let is_one_step = (wanted.start, wanted.end) == (self.covered.start + 1, self.covered.end + 1);
        if !is_one_step || before(wanted.start) != before(self.covered.end) {
            for entering in (self.covered.end..wanted.end).map(before) {
                self.intervals.insert(self.intervals.partition_point(|it| *it <= entering), entering);
            }
            for leaving in (self.covered.start + 1..=wanted.start).map(before) {
                self.intervals.remove(self.intervals.partition_point(|it| *it <= leaving) - 1);
            }
        }
        self.covered = wanted.clone();
        Window { here: here - wanted.start, stamps: &self.stamps[wanted], intervals: &self.intervals }
    }
}
