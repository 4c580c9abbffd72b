//! Applies a ruling to its line.

use super::Posting;
use crate::{
    inventory::{Claim, Line, MAX_REPORTS_ON_LINE, ReportIndex, Reread, Sides, Slot, Verdict},
    log::{Entry, Ruling},
    model::{Decision, LineId, Objection},
};

impl Posting<'_> {
    /// Applies a ruling to `lines[0]`. A correction comes with its record read again, and `lines[1]` is then
    /// the line that it moves to, if any.
    pub fn rule(&mut self, ruling: &Ruling, lines: &mut [Line], corrected: Option<Reread>) -> Result<(), Objection> {
        let before = lines.to_vec();
        let (settings, act) = (self.settings(&lines[0]), self.draft.act);
        let sides = Sides::of(&lines[0], ruling.dlq_id, ruling.report_id)?;
        let held = &lines[0].at(sides.held[0]).claim;
        let LineId { sku: sku_id, asn: asn_id, .. } = lines[0].id.clone();
        let (event_type, entity) = (held.event_type.clone(), held.entity.clone());
        self.draft.add_entry(Entry { sku_id, asn_id, event_type, entity, ..ruling.entry() });
        match (ruling.action, corrected) {
            (Decision::Correct, Some(reread)) => self.correct(lines, sides.chosen_or_only()?, reread)?,
            (Decision::Correct, None) => return Err(Objection::Invalid("correct needs fields".into())),
            (Decision::Discard, _) => lines[0].enact_all(act, sides.discard()?),
            (Decision::PickWinner, _) => lines[0].enact_all(act, sides.pick_winner(&before[0])?),
            (Decision::BookSeparately, _) => lines[0].enact_all(act, sides.separate(&before[0], settings)?),
        }
        for (before, line) in before.iter().zip(&mut *lines) {
            line.decide(self.settings(line));
            let closed = |line: &Line| line.closed_bookings(self.policy, self.settings(line));
            if !ruling.override_closed && closed(line) != closed(before) {
                return Err(Objection::Closed);
            }
        }
        self.ruled_on = Some(ruling.dlq_id);
        before.iter().zip(lines).for_each(|(before, line)| self.record(before, line, &[]));
        Ok(())
    }

    fn correct(&mut self, lines: &mut [Line], slot: Slot, reread: Reread) -> Result<(), Objection> {
        if let Some(fault) = reread.claim.fault() {
            return Err(Objection::Invalid(format!(
                "fields: the corrected record would be {}: {}",
                fault.reason, fault.detail
            )));
        }
        let mut report = lines[0].at(slot).clone();
        // It keeps its fingerprint, so that the uncorrected record is still known when it is sent again.
        report.claim = Claim { fingerprint: report.claim.fingerprint, ..reread.claim };
        let circumstances = report.circumstances_mut();
        (circumstances.corrections, circumstances.corrected_in) = (reread.corrections, Some(self.draft.act));
        (circumstances.rulings, circumstances.kept_out) = (Vec::new(), None);
        report.late = false;
        let line = match lines {
            [line] => line,
            [old, line, ..] if line.reports.len() < MAX_REPORTS_ON_LINE => {
                old.set_aside(slot, Verdict::Moved, None);
                line
            }
            _ => return Err(Objection::Invalid("fields: that line already holds 10,000 reports".into())),
        };
        if line.reports.iter().all(|report| report.claim.fault().is_some()) {
            line.policy_version = self.policy.version;
        }
        let slot = line.refile(report);
        line.admit(slot, &mut ReportIndex::default());
        Ok(())
    }
}
