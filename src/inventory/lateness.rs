//! Which reports arrive below their key's watermark: the first half of rule 6.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use smallvec::SmallVec;

use super::{Line, Moment, Report, Slot, Verdict};
use crate::{policy::LineSettings, time::DAY};

impl Report {
    fn last_moment(&self) -> Option<Moment> {
        self.claim.extras().second_pass.or(self.claim.moment)
    }

    /// Whether it lies before the watermark that the policy had when it arrived.
    pub fn is_below_floor(&self, tolerance: i64) -> bool {
        self.circumstances().floor.zip(self.last_moment()).is_some_and(|(floor, moment)| {
            floor - if moment.is_date() { moment.instant + DAY - 1 } else { moment.instant } > tolerance
        })
    }

    pub fn lies_before(&self, mark: Moment, tolerance: i64) -> bool {
        self.last_moment().is_some_and(|moment| match moment.is_date() {
            true => moment.fiscal_day < mark.fiscal_day,
            false => mark.instant - moment.instant > tolerance,
        })
    }
}

impl Line {
    pub fn mark_late(&mut self, batch: &[Slot], settings: &LineSettings) {
        for (slot, late) in batch.iter().zip(self.lateness(batch, settings)) {
            self.at_mut(*slot).late = late;
        }
    }

    fn lateness(&self, batch: &[Slot], settings: &LineSettings) -> SmallVec<[bool; 16]> {
        let Some(first) = batch.first().map(|slot| self.at(*slot)) else { return SmallVec::new() };
        // In a replay, a corrected report is there from its arrival, though it was booked only with the ruling.
        let is_earlier = |report: &Report| {
            report.upload() != first.upload() && report.circumstances().corrected_in < Some(first.record.batch)
        };
        let watermarks = self.latest_by_key(|report| match report.verdict() {
            Verdict::Won => is_earlier(report),
            // It was booked until this very upload outranked it.
            Verdict::Joined => is_earlier(report) && !is_earlier(self.at(report.standing.lead)),
            _ => false,
        });
        let nodes_by_lead = LazyCell::new(|| -> BTreeSet<(Slot, &str)> {
            let members = self.reports.iter().filter(|report| report.is_in_a_movement());
            members.map(|report| (report.standing.lead, report.claim.node.as_str())).collect()
        });
        let is_the_better_account = |report: &Report, mark: Moment, winner: Slot| {
            let (claim, booked) = (&report.claim, &self.at(winner).claim);
            claim.trust > booked.trust
                && claim.quantity == booked.quantity
                && !settings.is_level(&claim.event_type)
                && report.last_moment().is_some_and(|at| mark.instant - at.instant <= settings.duplicate_window)
                && !nodes_by_lead.contains(&(winner, claim.node.as_str()))
        };
        let is_late = |report: &Report| {
            report.is_below_floor(settings.tolerance)
                || watermarks.get(report.claim.event_type.as_str()).is_some_and(|&(mark, winner)| {
                    report.lies_before(mark, settings.tolerance) && !is_the_better_account(report, mark, winner)
                })
        };
        // A person who corrects a report has seen its date.
        batch
            .iter()
            .map(|slot| self.at(*slot))
            .map(|it| it.circumstances().corrections.is_empty() && is_late(it))
            .collect()
    }

    /// For each event type, the latest moment of the reports that count, and the lead of its movement.
    pub fn latest_by_key(&self, counts: impl Fn(&Report) -> bool) -> BTreeMap<&str, (Moment, Slot)> {
        let mut latest = BTreeMap::new();
        for (report, moment) in self.reports.iter().filter(|it| counts(it)).filter_map(|it| Some((it, it.moment()?))) {
            let mark = (moment, report.standing.lead);
            let known = latest.entry(report.claim.event_type.as_str()).or_insert(mark);
            if moment.instant >= known.0.instant {
                *known = mark;
            }
        }
        latest
    }
}
