//! One step of a repair over inventory reports.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Effects, RepairFilter, Sweep};
use crate::{
    audit::{Action, Draft, Entry, EntryKind, Head},
    id::Id,
    inventory::{Line, LineId, Posting, RepairStep, Report, Verdict},
    policy::Rulebook,
    service::{Result, View, audit_log::AuditFilter, compute, filters::passes, now, records::recall_each},
    store::{self, Link},
};

/// Keeps the writer's lock for about as long as a batch does.
const ENTRIES_IN_A_STEP: usize = 4000;

/// Reports that were read again, line by line.
pub struct Step {
    steps: Vec<RepairStep>,
    /// The lines that they are on, as they stood when the repair began.
    lines: Vec<Line>,
}

pub struct Decided {
    pub draft: Draft,
    pub action: Action,
    pub lines: Vec<LineId>,
}

impl RepairFilter {
    fn selects(&self, report: &Report) -> bool {
        let day = report.fiscal_day();
        report.verdict() != Verdict::Moved
            && passes(self.source_node.as_deref(), report.claim.node.as_str())
            && passes(self.receiving_entity.as_deref(), report.claim.entity.as_str())
            && passes(self.batch_id.as_ref(), &report.record.batch)
            && self.failure_reason.is_none_or(|reason| report.reason() == Some(reason))
            && self.fiscal_day_from.is_none_or(|from| day.is_some_and(|day| day >= from))
            && self.fiscal_day_to.is_none_or(|to| day.is_some_and(|day| day <= to))
    }
}

impl Step {
    /// Walks the audit, which has the reports in the order that their raw records are stored in.
    /// A line is taken whole, at the entry that put its first selected report there.
    pub async fn select(view: &mut View, sweep: &mut Sweep) -> Result<Self> {
        let filter = &sweep.filter;
        let arrived = AuditFilter {
            batch_id: filter.batch_id,
            resolved_from: filter.received_from,
            resolved_before: filter.received_before,
            ..AuditFilter::default()
        };
        let arrived = view.stretch(&arrived, 1..=sweep.as_of).await?;
        let (node, sku_id, asn_id) = (filter.source_node.clone(), filter.sku_id.clone(), filter.asn_id.clone());
        let entries = AuditFilter { node, sku_id, asn_id, ..AuditFilter::default() };
        let seqs = sweep.next.max(*arrived.start())..=sweep.as_of;
        let everyone = crate::service::access::Caller::local("");
        let entries = view.search(&everyone, entries, seqs, ENTRIES_IN_A_STEP).await?;
        sweep.next =
            entries.last().filter(|_| entries.len() >= ENTRIES_IN_A_STEP).map_or(sweep.as_of, |(_, last)| last.seq) + 1;

        let files = |entry: &Entry| matches!(entry.kind, EntryKind::Report | EntryKind::Refiled);
        let filings = entries
            .iter()
            .filter(|(_, entry)| files(entry) && passes(filter.source_node.as_deref(), entry.source.as_str()));
        let filed = filings.filter_map(|(act, entry)| Some((entry.line_id(), entry.record_in(*act)?.id())));
        let filed = filed.filter(|(_, report)| arrived.contains(&report.0)).collect_vec();
        let mut lines = store::lines::load(
            &mut view.link,
            filed.iter().map(|(line, _)| line.clone()).unique().collect_vec(),
            sweep.as_of,
        )
        .await?;
        let filed: HashSet<(&LineId, Id)> = filed.iter().map(|(line, report)| (line, *report)).collect();

        let is_selected = |report: &&Report| {
            filter.selects(report) && arrived.contains(&report.id().0) && sweep.caller.sees(&report.claim.entity)
        };
        let is_due = |line: &Line| {
            line.reports.iter().find(is_selected).is_some_and(|first| filed.contains(&(&line.id, first.id())))
        };
        lines.retain(is_due);
        let selected = lines.iter().flat_map(|line| line.reports.iter().filter(is_selected).map(move |it| (line, it)));
        let selected = selected.collect_vec();
        let corrections: HashMap<_, _> =
            selected.iter().map(|(_, it)| (it.record, &it.circumstances().corrections)).collect();
        let Rulebook { policy, history } = &*view.rulebook;
        let rereads = recall_each(&mut view.link, corrections.keys().copied().collect(), |recall, record| {
            recall.reread_report(record, corrections[&record].clone(), policy, history)
        });
        let mut rereads = rereads.await?;
        let steps = selected.into_iter().filter_map(|(line, report)| {
            Some(RepairStep { line: line.id.clone(), record: report.record, reread: rereads.remove(&report.record)? })
        });
        Ok(Self { steps: steps.collect(), lines })
    }

    /// Decides the lines as they stand at `head`. `None` if that changes nothing.
    pub async fn decide(
        self,
        link: &mut Link,
        head: &Head,
        rulebook: &Rulebook,
        sweep: &Sweep,
        repair_id: Id,
        effects: &mut Effects,
    ) -> Result<Option<Decided>> {
        let (Self { mut steps, mut lines }, caller) = (self, &sweep.caller);
        store::lines::add_facts(link, lines.iter_mut().collect(), sweep.as_of + 1..=head.seq).await?;
        let mut loaded: HashMap<LineId, Line> = lines.into_iter().map(|line| (line.id.clone(), line)).collect();
        let targets = steps.iter().map(|step| &step.reread.line).filter(|id| !loaded.contains_key(*id));
        let targets = store::lines::load(link, targets.unique().cloned().collect_vec(), head.seq).await?;
        loaded.extend(targets.into_iter().map(|line| (line.id.clone(), line)));
        // A ruling may have corrected or moved a report since it was selected.
        steps.retain(|step| {
            let report = loaded[&step.line].slot_of(step.record.id()).map(|slot| loaded[&step.line].at(slot));
            report.is_some_and(|it| {
                it.verdict() != Verdict::Moved && it.circumstances().corrections == step.reread.corrections
            })
        });
        if caller.entities.is_some() {
            let is_ours = |line: &LineId| loaded[line].reports.iter().all(|report| caller.sees(&report.claim.entity));
            let reaches_out = |step: &&RepairStep| {
                !(is_ours(&step.line) && is_ours(&step.reread.line) && caller.sees(&step.reread.claim.entity))
            };
            let foreign: HashSet<LineId> = steps.iter().filter(reaches_out).map(|step| step.line.clone()).collect();
            effects.counts.lines_skipped_out_of_reach += foreign.len();
            steps.retain(|step| !foreign.contains(&step.line));
        }
        effects.counts.records_read += steps.len();

        let ids = RepairStep::lines(&steps);
        let mut lines = ids.iter().filter_map(|id| loaded.remove(id)).collect_vec();
        let by_line = steps.chunk_by(|one, other| one.line == other.line);
        let reports =
            by_line.map(|steps| (steps[0].line.clone(), steps.iter().map(|step| step.record).collect())).collect();
        let mut draft = Draft::new(head, &caller.sub, now());
        draft.add_entry(Entry::repair_step(repair_id));
        effects.counts.lines_skipped_closed += compute(steps.len(), || {
            Posting::new(&mut draft, &rulebook.policy, &rulebook.history).repair(
                steps,
                &mut lines,
                sweep.override_closed,
            )
        });
        effects.add(&draft, head);
        let action = Action::Repair { repair_id, override_closed: sweep.override_closed, reports };
        Ok((!draft.facts.is_empty()).then_some(Decided { draft, action, lines: ids }))
    }
}
