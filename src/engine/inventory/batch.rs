//! Takes a batch's claims into their lines.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::Posting;
use crate::{
    engine::{Result, State},
    inventory::{Action, Arrivals, Circumstances, Claim, Line, Report, ReportIndex, Slot, ToldUnder, Twin, Verdict},
    log::{BatchInfo, Entry},
    model::{LineId, Name, Objection, RecordRef, Scope, same_id},
};

/// A record of the batch, a line that an older catalog would have put it on, and that line's SKU unless it is the
/// reported one.
type FormerLine = (u32, LineId, Option<Name>);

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
        let former = self.former_lines(&arrivals);
        let mut ids = arrivals.lines();
        let own = ids.len();
        ids.extend(former.iter().map(|(_, id, _)| id).filter(|id| !arrivals.has_line(id)).unique());
        let mut lines = self.take_lines(state, ids).await?;
        let mut others = lines.split_off(own);
        if !former.is_empty() {
            arrivals = keep_with_earlier_reports(arrivals, &former, &mut lines, &mut others);
        }
        let (own, is_refused) = (lines.len(), !scope.is_all() && replaces_foreign(&arrivals, &lines, scope));
        lines.append(&mut others);
        if is_refused {
            put_back(state, lines);
            return Err(Objection::OutOfReach.into());
        }
        let told = self.follow_links(state, &arrivals, &mut lines, batch.confined_to.as_deref()).await?;
        S::compute(batch.records as usize, || {
            self.receive(batch, arrivals, &told, &mut lines[..own]);
            put_back(state, lines);
        });
        Ok(())
    }

    fn former_lines(&self, arrivals: &Arrivals) -> Vec<FormerLine> {
        let (catalog, mut former) = (&self.policy.catalog, Vec::new());
        for (index, line, claim) in
            arrivals.claims().take_while(|_| !catalog.is_empty()).filter(|(_, line, _)| line.stray == 0)
        {
            let reported = claim.reported_sku();
            if !same_id(reported, &claim.sku) {
                former.push((index, LineId::new(reported, &line.asn), None));
            }
            let products = catalog.former_ids(&claim.node, reported).filter(|sku| !same_id(sku, &claim.sku));
            former.extend(products.map(|sku| (index, LineId::new(sku, &line.asn), Some(sku.into()))));
        }
        former
    }

    /// `lines` are those of `arrivals`, in the same order.
    fn receive(
        &mut self,
        batch: &BatchInfo,
        mut arrivals: Arrivals,
        told: &HashMap<u32, ToldUnder>,
        lines: &mut [Line],
    ) {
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
            if let Some(told) = told.get(&index) {
                report.circumstances_mut().told_under = Some(told.clone());
            }
            report
        };
        let mut before = Line::default();
        for (number, line) in lines.iter_mut().enumerate() {
            let twins = Twin::of_each(arrivals.claims_on(number));
            let absent = |(at, claim)| absent(claim, twins.get::<usize>(at));
            let excerpt = told.is_empty().then(|| line.excerpt(arrivals.claims_on(number), &[], &self.rules(line)));
            if let Some(mut excerpt) = excerpt.flatten() {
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

fn put_back(state: &mut impl State, mut lines: Vec<Line>) {
    lines.retain(|line| !line.is_unseen());
    state.put_lines(lines);
}

/// A catalog reaches stored reports only through a repair. Until then a node's further reports of the shipment go
/// where its earlier ones are, or a redelivery would be booked again and a cancel would miss.
fn keep_with_earlier_reports(
    arrivals: Arrivals,
    former: &[FormerLine],
    lines: &mut Vec<Line>,
    unused: &mut Vec<Line>,
) -> Arrivals {
    let known: HashMap<&LineId, &Line> =
        lines.iter().chain(&*unused).filter(|it| !it.reports.is_empty()).map(|it| (&it.id, it)).collect();
    let candidates =
        former.iter().filter_map(|(index, id, sku)| Some((*index, (*known.get(id)?, sku)))).into_group_map();
    let staying = arrivals.claims().take_while(|_| !candidates.is_empty()).filter_map(|(index, _, claim)| {
        let is_earlier = |old: &Report| {
            old.verdict() != Verdict::Moved
                && old.claim.node == claim.node
                && old.claim.reported_sku() == claim.reported_sku()
        };
        let (_, sku) = candidates.get(&index)?.iter().find(|(line, _)| line.reports.iter().any(is_earlier))?;
        Some((index, *sku))
    });
    let staying: HashMap<u32, &Option<Name>> = staying.collect();
    if staying.is_empty() {
        return arrivals;
    }
    let arrivals = arrivals.refiled(|index, claim| match staying.get(&index) {
        None => claim,
        Some(None) => claim.into_reported(),
        Some(Some(sku)) => claim.into_product(sku),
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
