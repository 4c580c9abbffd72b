//! Selects the reports for one step of a repair.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use itertools::Itertools;

use super::{RepairFilter, Sweep};
use crate::{
    inventory::{Line, Report, Verdict},
    log::{Action, Entry, EntryKind, Tag},
    model::{Id, LineId, RecordRef, Scope},
    service::{
        Result, View,
        filters::{passes, passes_id},
        scan::Scan,
    },
    store::{self, pages::PageTable},
};

/// Keeps the writer's lock for about as long as a batch does.
const REPORTS_IN_A_STEP: usize = 5000;
/// How far one step looks for them.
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

/// The lines of one step, gathered until they are as much work as a large batch.
#[derive(Default)]
struct Step {
    lines: Vec<(LineId, Vec<RecordRef>)>,
    /// All on those lines, since a line is decided again as a whole.
    reports: usize,
    /// How many lines were last loaded at once.
    loaded: usize,
}

impl Step {
    /// Starts small, since the lines may be long.
    fn lines_to_load(&mut self) -> usize {
        self.loaded = (4 * self.loaded).max(4);
        self.loaded
    }

    /// A line that is longer than a step gets one of its own.
    fn has_room_for(&self, line: &Line) -> bool {
        self.lines.is_empty() || self.reports + line.reports.len() <= REPORTS_IN_A_STEP
    }

    fn add(&mut self, line: Line, is_selected: impl Fn(&&Report) -> bool) {
        let records = line.reports.iter().filter(is_selected).map(|report| report.record).collect_vec();
        if !records.is_empty() {
            self.reports += line.reports.len();
            self.lines.push((line.id, records));
        }
    }
}

/// Moves the sweep past the lines of the step that it returns.
pub async fn select(view: &mut View, sweep: &mut Sweep, repair_id: Id) -> Result<Action> {
    let (arrived, filter, scope) = (sweep.arrivals(view).await?, sweep.filter.clone(), sweep.caller.entities.clone());
    let is_selected = |report: &&Report| {
        filter.selects(report) && arrived.contains(&report.id().0) && scope.sees(&report.claim.entity)
    };
    let step = match filter.sku_id.is_some() || filter.asn_id.is_some() {
        true => by_key(view, sweep, is_selected).await?,
        false => by_arrival(view, sweep, &arrived, is_selected).await?,
    };
    Ok(Action::Repair { repair_id, override_closed: sweep.override_closed, reports: step.lines })
}

async fn by_key(view: &mut View, sweep: &mut Sweep, is_selected: impl Fn(&&Report) -> bool) -> Result<Step> {
    let (sku, asn) = (sweep.filter.sku_id.as_deref(), sweep.filter.asn_id.as_deref());
    let from = sweep.next_line_key.unwrap_or(i64::MIN);
    let keys = store::lines::keys(&mut view.conn, sku, asn, from, LINES_IN_A_STEP).await?;
    let (mut step, mut rest) = (Step::default(), &keys[..]);
    while let Some(some) = rest.split_off(..step.lines_to_load().min(rest.len())).filter(|some| !some.is_empty()) {
        let lines = store::lines::under_keys(&mut view.conn, some, sweep.as_of).await?;
        for line in
            lines.into_iter().filter(|it| passes_id(sku, it.id.sku.as_str()) && passes_id(asn, it.id.asn.as_str()))
        {
            // The sweep can only stop between keys, and two lines can share one.
            if !step.has_room_for(&line) && step.lines.last().is_some_and(|(last, _)| last.key() != line.id.key()) {
                sweep.next_line_key = Some(line.id.key());
                return Ok(step);
            }
            step.add(line, &is_selected);
        }
    }
    sweep.next_line_key = keys.get(LINES_IN_A_STEP - 1).and_then(|last| last.checked_add(1));
    if sweep.next_line_key.is_none() {
        sweep.next = sweep.as_of + 1;
    }
    Ok(step)
}

/// The audit has the reports in the order that their raw records are stored in. A line is taken whole, at the entry that
/// put its first selected report there.
async fn by_arrival(
    view: &mut View,
    sweep: &mut Sweep,
    arrived: &RangeInclusive<u64>,
    is_selected: impl Fn(&&Report) -> bool,
) -> Result<Step> {
    let node = sweep.filter.source_node.as_deref();
    let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, sweep.next.max(*arrived.start()), sweep.as_of);
    scan.tag(node.map(Tag::Source));
    let files = |entry: &Entry| {
        matches!(entry.kind, EntryKind::Report | EntryKind::Refiled) && passes(node, entry.source.as_str())
    };
    let entries = scan.take(&mut view.conn, ENTRIES_IN_A_STEP, files).await?;
    let filed =
        entries.iter().filter_map(|(act, entry)| Some((entry.seq, entry.line_id(), entry.record_in(*act)?.id())));
    let filed = filed.filter(|(.., report)| arrived.contains(&report.0)).collect_vec();

    // Each line that is still to be taken, with its first selected report.
    let (mut step, mut loaded) = (Step::default(), HashMap::<LineId, Option<(Id, Line)>>::default());
    for (at, (seq, id, report)) in filed.iter().enumerate() {
        if !loaded.contains_key(id) {
            let ids = filed[at..].iter().map(|(_, id, _)| id).filter(|id| !loaded.contains_key(*id)).unique();
            let ids = ids.take(step.lines_to_load()).cloned().collect_vec();
            for line in store::lines::load(&mut view.conn, ids, sweep.as_of).await? {
                let first = line.reports.iter().find(&is_selected).map(Report::id);
                loaded.insert(line.id.clone(), first.map(|first| (first, line)));
            }
        }
        if let Some((_, line)) = loaded.get_mut(id).and_then(|line| line.take_if(|(first, _)| first == report)) {
            if !step.has_room_for(&line) {
                sweep.next = *seq;
                return Ok(step);
            }
            step.add(line, &is_selected);
        }
    }
    sweep.next = (*scan.rest().start()).min(sweep.as_of + 1);
    Ok(step)
}
