//! One step of a repair: reads stored reports again and has their lines replayed.

use bigdecimal::BigDecimal;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Posting;
use crate::{
    engine::{RepairCounts, Result, State, read_each},
    inventory::{Claim, Line, Reread, Ruled, Rules, Verdict},
    log::Movement,
    model::{LineId, RecordRef, Scope},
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
    /// Leaves in `reports` only those that it read again, which is what the log then names.
    pub async fn repair_step<S: State>(
        mut self,
        reports: &mut Vec<(LineId, Vec<RecordRef>)>,
        override_closed: bool,
        scope: &Scope,
        state: &mut S,
    ) -> Result<RepairCounts> {
        reports.iter_mut().for_each(|(line, _)| *line = line.canonical());
        let lines = self.take_lines(state, reports.iter().map(|(line, _)| line).unique().collect()).await?;
        let mut loaded: HashMap<LineId, Line> = lines.into_iter().map(|line| (line.id.clone(), line)).collect();
        // A ruling may have moved a report to another line since it was selected.
        let present = reports.iter().flat_map(|(id, records)| {
            let line = &loaded[id];
            let found = records.iter().filter_map(|record| Some(line.at(line.slot_of(record.id())?)));
            found.filter(|report| report.verdict() != Verdict::Moved).map(move |report| (id, report))
        });
        let present = present.collect_vec();
        let corrections: HashMap<_, _> =
            present.iter().map(|(_, it)| (it.record, &it.circumstances().corrections)).collect();
        let rereads = read_each(state, corrections.keys().copied().collect(), |stored, record| {
            stored.reread_report(record, corrections[&record].clone(), self.policy, self.history)
        });
        let mut rereads = rereads.await?;
        let steps = present.into_iter().filter_map(|(line, report)| {
            Some(RepairStep { line: line.clone(), record: report.record, reread: rereads.remove(&report.record)? })
        });
        let mut steps = steps.collect_vec();
        let targets =
            steps.iter().map(|step| &step.reread.line).filter(|id| !loaded.contains_key(*id)).unique().collect();
        loaded.extend(self.take_lines(state, targets).await?.into_iter().map(|line| (line.id.clone(), line)));

        let ours: HashSet<_> = loaded
            .values()
            .filter(|line| line.reports.iter().all(|it| scope.sees(&it.claim.entity)))
            .map(|line| &line.id)
            .collect();
        let is_ours = |step: &RepairStep| {
            ours.contains(&step.line) && ours.contains(&step.reread.line) && scope.sees(&step.reread.claim.entity)
        };
        let foreign: HashSet<LineId> =
            steps.iter().filter(|step| !is_ours(step)).map(|step| step.line.clone()).collect();
        steps.retain(|step| !foreign.contains(&step.line));

        let by_line = steps.chunk_by(|one, other| one.line == other.line);
        *reports =
            by_line.map(|steps| (steps[0].line.clone(), steps.iter().map(|step| step.record).collect())).collect();
        let (read, mut lines) =
            (steps.len(), RepairStep::lines(&steps).iter().filter_map(|id| loaded.remove(id)).collect_vec());
        let skipped_closed = S::compute(read, || self.repair(steps, &mut lines, override_closed));
        state.put_lines(lines.into_iter().chain(loaded.into_values()).collect());
        Ok(RepairCounts { read, skipped_closed, out_of_reach: foreign.len(), ..RepairCounts::default() })
    }

    /// `lines` holds every line that the reports are on or move to. Returns how many were left as they were
    /// because their repair would disturb a closed period.
    fn repair(&mut self, steps: Vec<RepairStep>, lines: &mut [Line], override_closed: bool) -> usize {
        let before = lines.to_vec();
        let places: HashMap<&LineId, usize> = before.iter().enumerate().map(|(at, line)| (&line.id, at)).collect();
        let (mut skipped, mut kept_back) = (vec![false; lines.len()], vec![false; lines.len()]);
        // A report that moves ties two lines together, so leaving one alone means starting over without it.
        loop {
            for step in &steps {
                let (from, to) = (places[&step.line], places[&step.reread.line]);
                if !skipped[from] && !skipped[to] {
                    self.refile(step, lines, from, to);
                }
            }
            let (mut start_over, moves) = (false, steps.iter().any(|step| step.line != step.reread.line));
            for (at, line) in lines.iter_mut().enumerate() {
                let replayed =
                    if skipped[at] { Replayed::Whole } else { self.replay(&before[at], line, override_closed) };
                kept_back[at] = replayed == Replayed::ButForClosedDays;
                if replayed == Replayed::Not {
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
        skipped.into_iter().zip(kept_back).filter(|(whole, partly)| *whole || *partly).count()
    }

    pub(super) fn refile(&self, step: &RepairStep, lines: &mut [Line], from: usize, to: usize) {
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
        } else {
            lines[from].set_aside(slot, Verdict::Moved, None);
            // The report that it was joined to stays behind.
            if report.circumstances().rulings.iter().any(|(_, ruled)| matches!(ruled, Ruled::Joins(_))) {
                report
                    .circumstances_mut()
                    .rulings
                    .retain(|(_, ruled)| matches!(ruled, Ruled::Discarded | Ruled::Withdrawn));
            }
            lines[to].refile(report);
        }
    }

    fn replay(&self, before: &Line, line: &mut Line, override_closed: bool) -> Replayed {
        line.policy_version = self.policy.version;
        let (rules, frozen) = (self.rules(line), self.closed_bookings(before));
        let reread = (rules.has_closed_days() && !override_closed).then(|| line.clone());
        line.replay(&Rules { closings: None, ..rules });
        let unguarded = self.closed_bookings(line);
        let Some(reread) = reread.filter(|_| unguarded != frozen) else { return Replayed::Whole };
        *line = reread;
        line.replay(&rules);
        let total =
            |bookings: &[(u32, Movement)]| bookings.iter().map(|(_, it)| it.quantity.wide().abs()).sum::<BigDecimal>();
        match self.closed_bookings(line) == frozen {
            true if total(&unguarded) < total(&frozen) => Replayed::ButForClosedDays,
            true => Replayed::Whole,
            false => Replayed::Not,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Replayed {
    Whole,
    /// A closed day keeps a booking that the repair would have withdrawn.
    ButForClosedDays,
    /// A booking on a closed day reads differently now, so the line must be left as it was.
    Not,
}
