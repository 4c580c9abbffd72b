//! Reads stored reports again and replays their lines, as if the policy had been right all along.

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Claim, Corrections, Line, LineId, MAX_REPORTS_ON_LINE, Moment, Posting, Report, Verdict,
    arrival::HeldBack,
    line::{Ruled, Slot, Standing},
};
use crate::{Name, audit::RecordRef, policy::LineSettings};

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

/// One report to read again, and the line that it is on.
pub struct RepairStep {
    pub line: LineId,
    pub record: RecordRef,
    pub reread: Reread,
}

impl RepairStep {
    /// The lines that the reports are on, and then those that they move to.
    pub fn lines(steps: &[Self]) -> Vec<LineId> {
        let targets = steps.iter().map(|step| &step.reread.line);
        steps.iter().map(|step| &step.line).chain(targets).unique().cloned().collect()
    }
}

impl Posting<'_> {
    /// `lines` holds every line that the reports are on or move to. Returns how many were left as they were
    /// because their repair would disturb a closed period.
    pub fn repair(&mut self, steps: Vec<RepairStep>, lines: &mut [Line], override_closed: bool) -> usize {
        let before = lines.to_vec();
        let places: HashMap<&LineId, usize> = before.iter().enumerate().map(|(at, line)| (&line.id, at)).collect();
        let mut skipped = vec![false; lines.len()];
        // A report that moves ties two lines together, so leaving one alone means starting over without it.
        loop {
            for step in &steps {
                let (from, to) = (places[&step.line], places[&step.reread.line]);
                if !skipped[from] && !skipped[to] {
                    self.reread(step, lines, from, to);
                }
            }
            let (mut start_over, moves) = (false, steps.iter().any(|step| step.line != step.reread.line));
            for (at, line) in lines.iter_mut().enumerate() {
                if !skipped[at] && !self.replay_guarded(&before[at], line, override_closed) {
                    (skipped[at], start_over) = (true, moves);
                    line.copy_from(&before[at]);
                }
            }
            if !start_over {
                break;
            }
            lines.clone_from_slice(&before);
        }
        for (before, line) in before.iter().zip(lines).filter(|(_, line)| !line.reports.is_empty()) {
            self.record(before, line, &[]);
        }
        skipped.into_iter().filter(|skipped| *skipped).count()
    }

    fn reread(&self, step: &RepairStep, lines: &mut [Line], from: usize, to: usize) {
        let Some(slot) = lines[from].slot_of(step.record.id()) else { return };
        let mut report = lines[from].at(slot).clone();
        let is_corrected = !step.reread.corrections.is_empty();
        let fingerprint = if is_corrected { report.claim.fingerprint } else { step.reread.claim.fingerprint };
        report.claim = Claim { fingerprint, ..step.reread.claim.clone() };
        // Lowering the policy's watermark frees old reports. Raising it must not withdraw what was booked.
        if report.circumstances().floor.is_some() {
            report.circumstances_mut().floor =
                report.circumstances().floor.min(self.policy.document.inventory.watermark);
        }
        if from == to {
            *lines[from].at_mut(slot) = report;
        } else if lines[to].reports.len() < MAX_REPORTS_ON_LINE {
            lines[from].set_aside(slot, Verdict::Moved, None);
            // The report that it was joined to stays behind.
            if report.circumstances().rulings.iter().any(|(_, ruled)| matches!(ruled, Ruled::Joins(_))) {
                report.circumstances_mut().rulings.retain(|(_, ruled)| *ruled == Ruled::Discarded);
            }
            lines[to].refile(report);
        }
    }

    /// False if the line cannot be replayed without touching a closed period.
    fn replay_guarded(&self, before: &Line, line: &mut Line, override_closed: bool) -> bool {
        line.policy_version = self.policy.version;
        let (settings, frozen) = (self.settings(line), before.closed_bookings(self.policy, self.settings(before)));
        let held = line.slots().filter(|(_, it)| it.verdict() == Verdict::ClosedPeriod);
        let held: HeldBack = held.map(|(slot, report)| (slot, report.standing.against)).collect();
        line.replay(settings, &HeldBack::default());
        if override_closed || line.closed_bookings(self.policy, settings) == frozen {
            return true;
        }
        line.replay(settings, &held);
        line.closed_bookings(self.policy, settings) == frozen
    }
}

impl Line {
    /// Puts a report that was read again in its old slot or a new one, ready to be admitted.
    pub(super) fn refile(&mut self, report: Report) -> Slot {
        let slot = self.slot_of(report.id()).unwrap_or_else(|| {
            self.reports.push(Report::default());
            self.reports.len() as Slot - 1
        });
        *self.at_mut(slot) =
            Report { standing: Standing { lead: slot, ..Standing::default() }, set_aside: true, ..report };
        slot
    }

    /// Lets every batch and ruling happen again in order.
    fn replay(&mut self, settings: &LineSettings, held_back: &HeldBack) {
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
        !self.reports.iter().any(|report| is_late(report) || report.claim.rare().second_pass.is_some())
    }
}

/// For each event type, a moment that no watermark can be past.
#[derive(Default)]
struct Horizon(HashMap<Name, Moment>);

impl Horizon {
    fn add(&mut self, report: &Report) {
        for moment in report.claim.moment.into_iter().chain(report.claim.rare().second_pass) {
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
