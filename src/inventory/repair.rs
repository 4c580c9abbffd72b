//! Reads stored reports again and replays their lines, as if the policy had been right all along.

use foldhash::HashSet;

use super::{Claim, Line, Report, Ruled, Rules, Slot, Standing, Verdict};
use crate::model::{Corrections, LineId};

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

    /// Lets every report arrive and every ruling happen again in order, and decides the line once at the end.
    pub fn replay(&mut self, rules: &Rules) {
        let mut events: Vec<(_, _, Slot, Option<Ruled>)> = Vec::new();
        for slot in 0..self.reports.len() as Slot {
            let report = self.at_mut(slot);
            if report.verdict() == Verdict::Moved {
                continue;
            }
            events.push((report.record.batch, report.record.index, slot, None));
            if report.ruled().is_some() {
                events.extend(
                    report.circumstances_mut().rulings.drain(..).map(|(act, ruled)| (act, 0, slot, Some(ruled))),
                );
            }
            self.set_aside(slot, Verdict::Absent, None);
        }
        events.sort_by_key(|(act, index, ..)| (*act, *index));

        // Only a repeated hour leaves a trace of the moment at which it was settled: on a resend, and on a ruling.
        let in_repeated_hour = self.reports.iter().filter(|report| report.claim.extras().second_pass.is_some());
        let texts: HashSet<_> = in_repeated_hour.map(|it| (it.claim.node.clone(), it.claim.event_id.clone())).collect();
        let mut index = super::ReportIndex::of(self, self.reports.iter().map(|report| &report.claim));
        let mut last_act = None;
        for (act, _, slot, ruled) in events {
            let claim = &self.at(slot).claim;
            if !texts.is_empty()
                && texts.contains(&(claim.node.clone(), claim.event_id.clone()))
                && last_act.replace(act) != Some(act)
            {
                self.settle_repeated_hours(rules);
            }
            match (ruled, self.at(slot).circumstances().kept_out) {
                (Some(ruled), _) => self.enact(slot, act, ruled),
                (None, Some(verdict)) => self.set_aside(slot, verdict, None),
                (None, None) => self.admit(slot, &mut index, rules),
            }
            index.add(slot, &self.at(slot).claim);
        }
        self.decide(rules);
    }
}
