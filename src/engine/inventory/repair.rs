//! One step of a repair: reads stored reports again and has their lines replayed.

use foldhash::HashMap;
use itertools::Itertools;

use super::Posting;
use crate::{
    inventory::{Claim, HeldBack, Line, MAX_REPORTS_ON_LINE, Reread, Ruled, Verdict},
    model::{LineId, RecordRef},
};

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
