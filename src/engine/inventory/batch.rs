//! Takes a batch's claims into their lines.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Posting, other_lines::OtherLines};
use crate::{
    engine::{Result, State},
    inventory::{Action, Arrivals, Circumstances, Claim, Line, Report, ReportIndex, Slot, Twin},
    log::{BatchInfo, Entry},
    model::{LineId, Name, Objection, RecordRef, Scope},
};

impl Posting<'_> {
    pub async fn batch<S: State>(
        mut self,
        batch: &mut BatchInfo,
        mut arrivals: Arrivals,
        scope: &Scope,
        state: &mut S,
    ) -> Result<()> {
        if let Some(entities) = scope.names() {
            batch.confined_to = Some(entities.into());
        }
        let others = OtherLines::of(&arrivals, self.policy);
        let mut ids = arrivals.lines();
        let own = ids.len();
        ids.extend(others.ids().filter(|id| arrivals.number_of(id).is_none()).unique());
        let mut lines = self.take_lines(state, ids).await?;
        let mut unused = lines.split_off(own);
        let moves = others.moves(&arrivals, lines.iter().chain(&unused));
        if !moves.is_empty() {
            arrivals = refiled(arrivals, &moves, &mut lines, &mut unused);
        }
        unused.retain(|line| !line.reports.is_empty());
        if !unused.is_empty() {
            state.put_lines(unused);
        }
        if !scope.is_all() && replaces_foreign(&arrivals, &lines, scope) {
            state.put_lines(lines);
            return Err(Objection::OutOfReach.into());
        }
        S::compute(batch.records as usize, || {
            self.receive(batch, arrivals, &mut lines);
            state.put_lines(lines);
        });
        Ok(())
    }

    /// `lines` are those of `arrivals`, in the same order.
    fn receive(&mut self, batch: &BatchInfo, mut arrivals: Arrivals, lines: &mut [Line]) {
        let records = batch.records as usize;
        // With room for the older reports whose status changes, since growing would copy megabytes.
        self.draft.entries.reserve(records + records / 2);
        self.draft.entries.resize_with(records, Entry::default);
        self.draft.changes.reserve(records);
        self.draft.facts.reserve(lines.len());
        let (upload, floor) = (batch.upload_key(&self.draft.actor), self.policy.document.inventory.watermark);
        let circumstances =
            Circumstances { upload, floor, confined_to: batch.confined_to.clone(), ..Circumstances::default() };
        let circumstances = (circumstances != Circumstances::default()).then(|| Arc::new(circumstances));
        let (act, arrival_day) = (self.draft.act, batch.arrived_at.utc_day());
        let absent = |(index, claim), twin: Option<&Twin>| {
            let mut report = Report {
                record: RecordRef { batch: act, index },
                arrival_day,
                claim,
                set_aside: true,
                standing: Default::default(),
                counterparts: Default::default(),
                shared_value: None,
                circumstances: circumstances.clone(),
            };
            if let Some(twin) = twin.filter(|twin| **twin != Twin::default()) {
                report.circumstances_mut().twin = twin.clone();
            }
            report
        };
        let mut before = Line::default();
        for (number, line) in lines.iter_mut().enumerate() {
            let twins = Twin::of_each(arrivals.claims_on(number));
            let absent = |(at, claim)| absent(claim, twins.get::<usize>(at));
            if let Some(mut excerpt) = line.excerpt(arrivals.claims_on(number), &[], &self.rules(line)) {
                before.copy_from(&excerpt.line);
                let index = ReportIndex::of(&excerpt.line, arrivals.claims_on(number));
                let repeats = self.take_in(&mut excerpt.line, arrivals.copy(number).enumerate().map(absent), index);
                if excerpt.stands_for_the_line(&before) {
                    self.record_excerpt(&before, excerpt, line, &repeats);
                    continue;
                }
            }
            before.copy_from(line);
            let index = ReportIndex::of(line, arrivals.claims_on(number));
            let repeats = self.take_in(line, arrivals.take(number).enumerate().map(absent), index);
            self.record(&before, line, &repeats);
        }
    }

    /// Returns the exact redeliveries.
    fn take_in(
        &self,
        line: &mut Line,
        reports: impl ExactSizeIterator<Item = Report>,
        index: ReportIndex,
    ) -> Vec<Report> {
        let known = line.reports.len();
        let repeats = line.add_reports(reports, index);
        let new: SmallVec<[Slot; 4]> = (known as Slot..line.reports.len() as Slot).collect();
        if !new.is_empty() {
            if line.reports[..known].iter().all(|report| report.claim.fault().is_some()) {
                line.policy_version = self.policy.version;
            }
            let rules = self.rules(line);
            line.admit_all(&new, &rules);
            line.decide(&rules);
        }
        repeats
    }
}

/// Gives these claims their other SKUs, and makes `lines` those of the result.
fn refiled(arrivals: Arrivals, moves: &HashMap<u32, Name>, lines: &mut Vec<Line>, unused: &mut Vec<Line>) -> Arrivals {
    let arrivals = arrivals.refiled(|index, claim| match moves.get(&index) {
        None => claim,
        Some(sku) if sku == claim.reported_sku() => claim.into_reported(),
        Some(sku) => claim.into_product(sku),
    });
    let mut all: HashMap<LineId, Line> =
        lines.drain(..).chain(unused.drain(..)).map(|it| (it.id.clone(), it)).collect();
    lines
        .extend(arrivals.lines().into_iter().map(|id| all.remove(id).expect("every line that it can have was loaded")));
    unused.extend(all.into_values());
    arrivals
}

/// Whether the batch corrects or cancels a report outside the scope.
fn replaces_foreign(arrivals: &Arrivals, lines: &[Line], scope: &Scope) -> bool {
    lines.iter().enumerate().any(|(number, line)| {
        let replacing: Vec<&Claim> =
            arrivals.claims_on(number).filter(|claim| claim.action != Action::Report).collect();
        let stored = line.reports.iter().map(|report| &report.claim);
        let mut foreign = stored.filter(|old| old.action != Action::Cancel && !scope.sees(&old.entity));
        foreign.any(|old| replacing.iter().any(|new| new.shares_event_id(old)))
    })
}
