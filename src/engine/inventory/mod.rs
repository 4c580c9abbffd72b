//! The inventory's acts. Each loads its lines, has the rules decide them, and writes down the difference.

mod disputes;
mod posting;
mod repair;
mod ruling;
mod signal_counts;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
pub use posting::Posting;
use repair::RepairStep;
pub use signal_counts::MIN_DISPUTES;

use super::{RepairCounts, Result, State, read_each};
use crate::{
    inventory::{Action, Arrivals, Line, Sides, Verdict},
    log::{BatchInfo, Ruling},
    model::{Decision, LineId, Objection, RecordRef, Scope},
};

impl Posting<'_> {
    pub async fn batch<S: State>(
        mut self,
        batch: &mut BatchInfo,
        mut arrivals: Arrivals,
        scope: &Scope,
        state: &mut S,
    ) -> Result<()> {
        let mut is_checked = scope.is_all();
        while !arrivals.is_empty() {
            let mut lines = state.take_lines(arrivals.lines()).await?;
            if !std::mem::replace(&mut is_checked, true) && replaces_foreign(&arrivals, &lines, scope) {
                state.put_lines(lines);
                return Err(Objection::OutOfReach.into());
            }
            S::compute(batch.records as usize, || {
                arrivals = self.receive(batch, std::mem::take(&mut arrivals), &mut lines);
                state.put_lines(lines);
            });
        }
        Ok(())
    }

    pub async fn ruling(mut self, line: &LineId, ruling: &Ruling, scope: &Scope, state: &mut impl State) -> Result<()> {
        // It works on copies, so that a ruling which is refused leaves the state as it was.
        let mut lines = state.take_lines(vec![line]).await?;
        state.put_lines(lines.clone());
        let mut corrected = None;
        if ruling.action == Decision::Correct {
            let report = lines[0].at(Sides::of(&lines[0], ruling.dlq_id, ruling.report_id)?.chosen_or_only()?);
            let mut corrections = report.circumstances().corrections.clone();
            corrections.extend(ruling.fields.clone());
            let mut stored = state.records(&[report.record]).await?;
            let reread = stored.reread_report(report.record, corrections, self.policy, self.history)?;
            let target = state.take_lines(Vec::from_iter(reread.moves_from(&lines[0]))).await?;
            state.put_lines(target.clone());
            lines.extend(target);
            corrected = Some(reread);
        }
        self.rule(ruling, &mut lines, corrected)?;
        if !self.draft.entities().all(|entity| scope.sees(entity)) {
            return Err(Objection::OutOfReach.into());
        }
        drop(state.take_lines(lines.iter().map(|line| &line.id).collect()).await?);
        state.put_lines(lines);
        Ok(())
    }

    /// Leaves in `reports` only those that it read again, which is what the log then names.
    pub async fn repair_step<S: State>(
        mut self,
        reports: &mut Vec<(LineId, Vec<RecordRef>)>,
        override_closed: bool,
        scope: &Scope,
        state: &mut S,
    ) -> Result<RepairCounts> {
        let lines = state.take_lines(reports.iter().map(|(line, _)| line).unique().collect()).await?;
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
        loaded.extend(state.take_lines(targets).await?.into_iter().map(|line| (line.id.clone(), line)));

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
}

/// Whether the batch corrects or cancels a report outside the scope.
fn replaces_foreign(arrivals: &Arrivals, lines: &[Line], scope: &Scope) -> bool {
    lines.iter().enumerate().any(|(number, line)| {
        let replacing = arrivals.claims_on(number).filter(|claim| claim.action != Action::Report).collect_vec();
        let stored = line.reports.iter().map(|report| &report.claim);
        let mut foreign = stored.filter(|old| old.action != Action::Cancel && !scope.sees(&old.entity));
        foreign.any(|old| replacing.iter().any(|new| new.shares_event_id(old)))
    })
}

#[cfg(test)]
mod tests;
