//! Reads stored reports again and replays their lines, as if the policy had been right all along.

use foldhash::HashMap;

use super::{Claim, Line, Moment, Report, Ruled, Slot, Standing, Verdict, arrival::HeldBack};
use crate::{
    model::{Corrections, LineId, Name},
    policy::LineSettings,
};

/// A stored record as the current policy reads it.
pub struct Reread {
    pub line: LineId,
    pub claim: Claim,
    pub corrections: Corrections,
}

impl Reread {
    /// The line that the report moves to, unless it stays on this one.
    pub fn moves_from(&self, line: &Line) -> Option<&LineId> {
        Some(&self.line).filter(|target| **target != line.id)
    }
}

impl Line {
    /// Puts a report that was read again in its old slot or a new one, ready to be admitted.
    pub fn refile(&mut self, report: Report) -> Slot {
        let slot = self.slot_of(report.id()).unwrap_or_else(|| {
            self.reports.push(Report::default());
            self.reports.len() as Slot - 1
        });
        *self.at_mut(slot) =
            Report { standing: Standing { lead: slot, ..Standing::default() }, set_aside: true, ..report };
        slot
    }

    /// Lets every batch and ruling happen again in order.
    pub fn replay(&mut self, settings: &LineSettings, held_back: &HeldBack) {
        let mut events = Vec::new();
        for slot in 0..self.reports.len() as Slot {
            let report = self.at_mut(slot);
            if report.verdict() == Verdict::Moved {
                continue;
            }
            events.push((report.record.batch, report.record.index, slot, None));
            let rulings = report.circumstances.iter_mut().flat_map(|it| it.rulings.drain(..));
            events.extend(rulings.map(|(act, ruled)| (act, 0, slot, Some(ruled))));
            self.set_aside(slot, Verdict::Absent, None);
        }
        events.sort_by_key(|(act, index, ..)| (*act, *index));
        let (mut backlog, mut horizon) = (Vec::new(), Horizon::default());
        let mut is_calm = self.is_calm();
        for events in events.chunk_by(|one, other| one.0 == other.0) {
            let arrives = |&(_, _, slot, ruled): &(_, _, Slot, Option<Ruled>)| {
                ruled.is_none() && self.at(slot).circumstances().kept_out.is_none() && !held_back.contains_key(&slot)
            };
            let reports = events.iter().map(|event| self.at(event.2));
            let is_punctual = reports.clone().all(|report| !horizon.may_be_late(report, settings.tolerance));
            reports.for_each(|report| horizon.add(report));
            if is_calm && is_punctual && events.iter().all(arrives) {
                backlog.extend(events.iter().map(|event| event.2));
                continue;
            }
            if !backlog.is_empty() {
                self.arrive(&std::mem::take(&mut backlog), settings);
            }
            let mut batch = Vec::new();
            for &(act, _, slot, ruled) in events {
                match (ruled, self.at(slot).circumstances().kept_out, held_back.get(&slot)) {
                    (Some(ruled), ..) => self.enact(slot, act, ruled),
                    (None, Some(verdict), _) => self.set_aside(slot, verdict, None),
                    (None, None, Some(rival)) => self.set_aside(slot, Verdict::ClosedPeriod, *rival),
                    (None, None, None) => batch.push(slot),
                }
            }
            self.arrive(&batch, settings);
            is_calm = self.is_calm();
        }
        if !backlog.is_empty() {
            self.arrive(&backlog, settings);
        }
    }

    /// Deciding leaves a lasting trace only on a late report and in a repeated hour. Without them, batches that cannot
    /// be late may as well be one, and a long line is not decided again for each.
    fn is_calm(&self) -> bool {
        let is_late = |report: &Report| report.late && report.is_in_a_movement();
        !self.reports.iter().any(|report| is_late(report) || report.claim.extras().second_pass.is_some())
    }
}

/// For each event type, a moment that no watermark can be past.
#[derive(Default)]
struct Horizon(HashMap<Name, Moment>);

impl Horizon {
    fn add(&mut self, report: &Report) {
        for moment in report.claim.moment.into_iter().chain(report.claim.extras().second_pass) {
            let latest = self.0.entry(report.claim.event_type.clone()).or_insert(moment);
            latest.instant = latest.instant.max(moment.instant);
            latest.fiscal_day = latest.fiscal_day.max(moment.fiscal_day);
        }
    }

    fn may_be_late(&self, report: &Report, tolerance: i64) -> bool {
        report.is_below_floor(tolerance)
            || self.0.get(&report.claim.event_type).is_some_and(|latest| report.lies_before(*latest, tolerance))
    }
}
