//! Selects the reports for one step of a repair.

use foldhash::HashSet;
use itertools::Itertools;

use super::{RepairFilter, Sweep};
use crate::{
    inventory::{Line, Report, Verdict},
    log::{Action, Entry, EntryKind, Tag},
    model::{Id, LineId, Scope},
    service::{
        Result, View,
        filters::{passes, passes_id},
        scan::Scan,
    },
    store::{self, pages::PageTable},
};

/// Keeps the writer's lock for about as long as a batch does.
const ENTRIES_IN_A_STEP: usize = 4000;

const LINES_IN_A_STEP: usize = 1000;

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

/// Moves the sweep past the lines of the step that it returns.
pub async fn select(view: &mut View, sweep: &mut Sweep, repair_id: Id) -> Result<Action> {
    let (arrived, filter, scope) = (sweep.arrivals(view).await?, sweep.filter.clone(), sweep.caller.entities.clone());
    let is_selected = |report: &&Report| {
        filter.selects(report) && arrived.contains(&report.id().0) && scope.sees(&report.claim.entity)
    };
    let (sku, asn) = (filter.sku_id.as_deref(), filter.asn_id.as_deref());
    let lines = if sku.or(asn).is_some() {
        let from = sweep.next_line_key.unwrap_or(i64::MIN);
        let keys = store::lines::keys(&mut view.conn, sku, asn, from, LINES_IN_A_STEP).await?;
        sweep.next_line_key = keys.get(LINES_IN_A_STEP - 1).and_then(|last| last.checked_add(1));
        if sweep.next_line_key.is_none() {
            sweep.next = sweep.as_of + 1;
        }
        let mut lines = store::lines::under_keys(&mut view.conn, &keys, sweep.as_of).await?;
        lines.retain(|line| passes_id(sku, line.id.sku.as_str()) && passes_id(asn, line.id.asn.as_str()));
        lines
    } else {
        // The audit has the reports in the order that their raw records are stored in. A line is taken whole, at the
        // entry that put its first selected report there.
        let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, sweep.next.max(*arrived.start()), sweep.as_of);
        scan.tag(filter.source_node.as_deref().map(Tag::Source));
        let files = |entry: &Entry| {
            matches!(entry.kind, EntryKind::Report | EntryKind::Refiled)
                && passes(filter.source_node.as_deref(), entry.source.as_str())
        };
        let entries = scan.take(&mut view.conn, ENTRIES_IN_A_STEP, files).await?;
        sweep.next = (*scan.rest().start()).min(sweep.as_of + 1);
        let filed = entries.iter().filter_map(|(act, entry)| Some((entry.line_id(), entry.record_in(*act)?.id())));
        let filed = filed.filter(|(_, report)| arrived.contains(&report.0)).collect_vec();
        let ids = filed.iter().map(|(line, _)| line.clone()).unique().collect_vec();
        let mut lines = store::lines::load(&mut view.conn, ids, sweep.as_of).await?;
        let filed: HashSet<(&LineId, Id)> = filed.iter().map(|(line, report)| (line, *report)).collect();
        lines.retain(|line| {
            line.reports.iter().find(is_selected).is_some_and(|first| filed.contains(&(&line.id, first.id())))
        });
        lines
    };
    let selected =
        |line: Line| (line.id, line.reports.iter().filter(is_selected).map(|report| report.record).collect_vec());
    let reports = lines.into_iter().map(selected).filter(|(_, records)| !records.is_empty()).collect();
    Ok(Action::Repair { repair_id, override_closed: sweep.override_closed, reports })
}
