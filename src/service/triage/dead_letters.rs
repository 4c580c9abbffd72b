//! Dead letters with their evidence.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

pub use crate::store::dead_letters::DeadLetterFilter;
use crate::{
    engine::read_each,
    log::{Action, Candidate, DisputeKey, DisputeStatus, Facts, Ruling},
    model::{Corrections, Decision, Id, LineId, Name, Quantity, Reason, RecordRef, Status, Stream},
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{Page, Paging},
        raw_budget::RawBudget,
    },
    store::{self, dead_letters::DeadLetter},
    time::{Day, Instant},
};

/// One dispute.
#[derive(Serialize, ToSchema)]
#[schema(as = DeadLetter)]
pub struct DeadLetterView {
    pub dlq_id: Id,
    /// Changes whenever the entry does. A ruling must quote it.
    pub revision: Id,
    pub stream: Stream,
    pub failure_reason: Reason,
    pub status: DisputeStatus,
    #[schema(example = "erp is exactly 1 h after memphis")]
    pub detail: String,
    pub rule: String,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub plant_id: Option<String>,
    pub device_id: Option<String>,
    pub instant_key: Option<Instant>,
    /// The key's watermark when the entry was opened.
    pub watermark: Option<Instant>,
    pub opened_at: Instant,
    pub changed_at: Instant,
    /// The held records first.
    pub candidates: Vec<CandidateView>,
    /// The ruling that resolved it.
    pub ruling: Option<RulingView>,
    /// A ruling that waits for a second person's approval.
    pub proposal: Option<RulingView>,
}

/// One side of a dispute. Outside the token's entities, all but `redacted` is null.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = Candidate)]
pub struct CandidateView {
    pub redacted: bool,
    /// Names the candidate in a ruling.
    pub report_id: Option<Id>,
    pub batch_id: Option<Id>,
    pub index: Option<u32>,
    /// Where it starts in a CSV or NDJSON file.
    pub line: Option<u64>,
    /// Whether it is one of those that wait.
    pub held: Option<bool>,
    pub resolve_status: Option<Status>,
    /// The node or the plant.
    pub source_node: Option<String>,
    pub receiving_entity: Option<String>,
    pub event_type: Option<String>,
    pub trust: Option<i32>,
    pub quantity: Option<Quantity>,
    pub uom: Option<String>,
    /// The stamp as it was sent.
    pub raw_ts: Option<String>,
    pub event_ts: Option<Instant>,
    /// Both passes of a repeated hour, while neither is settled.
    pub possible_instants: Vec<Instant>,
    /// Of the source's own clock.
    pub utc_offset_s: Option<i32>,
    pub fiscal_day: Option<Day>,
    /// The record as it was sent.
    pub raw: Option<String>,
    /// The header of its CSV file.
    pub raw_columns: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Ruling)]
pub struct RulingView {
    /// The audit entry that records it. For a proposal, the `proposal_id` to approve.
    pub id: Id,
    pub action: Decision,
    pub report_id: Option<Id>,
    pub fields: Corrections,
    pub note: String,
    pub override_closed: bool,
    pub actor: String,
    pub approved_by: Option<String>,
}

impl RulingView {
    /// `signer` is who made it take effect, if it has.
    fn new(id: Id, ruling: Ruling, signer: Option<String>) -> Self {
        let Ruling { action, report_id, fields, note, override_closed, proposed_by, .. } = ruling;
        let (actor, approved_by) = proposed_by.map_or((signer.clone().unwrap_or_default(), None), |by| (by, signer));
        Self { id, action, report_id, fields, note, override_closed, actor, approved_by }
    }
}

pub fn text(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.into())
}

pub async fn list(
    app: Arc<App>,
    caller: Caller,
    filter: DeadLetterFilter,
    paging: Paging,
) -> Result<Page<DeadLetterView>> {
    let (mut view, after) = (app.read().await?, paging.key("dlq")?.unwrap_or_default());
    let found = view.dead_letters(&caller, &filter, after, paging.limit() + 1).await?;
    let mut page = Page::cut(found, paging.limit(), "dlq", |last| last.dispute.id);
    let letters = std::mem::take(&mut page.items);
    Ok(page.with(view.show_dead_letters(&caller, letters).await?))
}

pub async fn get(app: &App, caller: &Caller, id: Id) -> Result<DeadLetterView> {
    let mut view = app.read().await?;
    let found = find(&mut view.conn, caller, &[id]).await?;
    Ok(view.show_dead_letters(caller, found).await?.remove(0))
}

/// In order of id. Fails unless the caller may see every one.
pub async fn find(conn: &mut store::Conn, caller: &Caller, ids: &[Id]) -> Result<Vec<DeadLetter>> {
    let mut found = store::dead_letters::by_ids(conn, ids).await?;
    found.retain(|letter| letter.dispute.candidates.iter().any(|side| caller.sees(&side.entity)));
    match ids.iter().find(|id| found.binary_search_by_key(*id, |letter| letter.dispute.id).is_err()) {
        Some(id) => Err(Error::NotFound(format!("there is no dead letter {id}"))),
        None => Ok(found),
    }
}

impl View {
    /// The first `wanted` entries after `after` that pass the filter as the caller sees them.
    pub async fn dead_letters(
        &mut self,
        caller: &Caller,
        filter: &DeadLetterFilter,
        after: Id,
        wanted: usize,
    ) -> Result<Vec<DeadLetter>> {
        let (mut found, mut after) = (Vec::new(), Some(after));
        while let Some(id) = after.filter(|_| found.len() < wanted) {
            let ids = id.0.saturating_add(1)..=self.head.disputes;
            let letters = store::dead_letters::list(&mut self.conn, filter, caller.scope(), ids, wanted).await?;
            after = letters.get(wanted - 1).map(|last| last.dispute.id);
            found.extend(letters.into_iter().filter(|DeadLetter { dispute, .. }| {
                let key = DisputeKey::seen(dispute.heading(), &dispute.sides(), |entity| caller.sees(entity));
                key.is_some_and(|key| filter.admits(&key))
            }));
        }
        found.truncate(wanted);
        Ok(found)
    }

    pub async fn show_dead_letters(
        &mut self,
        caller: &Caller,
        letters: Vec<DeadLetter>,
    ) -> Result<Vec<DeadLetterView>> {
        let with_status = |status| letters.iter().filter(move |letter| letter.dispute.status == status);
        let open = with_status(DisputeStatus::Open).map(|letter| letter.dispute.id).collect_vec();
        let ruled = with_status(DisputeStatus::Resolved).map(|letter| letter.revision).collect_vec();
        let mut rulings = HashMap::default();
        for proposal in store::dead_letters::proposals(&mut self.conn, &open).await? {
            rulings.insert(
                (proposal.ruling.dlq_id, proposal.revision),
                RulingView::new(proposal.id, proposal.ruling, None),
            );
        }
        for act in store::log::acts(&mut self.conn, &ruled).await? {
            if let Action::Ruling { ruling, .. } | Action::ReadingRuling { ruling, .. } = act.action {
                rulings.insert((ruling.dlq_id, act.act), RulingView::new(act.act, ruling, Some(act.actor)));
            }
        }
        let sides = letters.iter().flat_map(|letter| &letter.dispute.candidates).collect_vec();
        let mut candidates = self.show_candidates(caller, &sides).await?.into_iter();
        let shared_keys = self.keys_shared_with_others(caller, &letters).await?;

        let shown = letters.iter().map(|DeadLetter { dispute, revision, opened_at, changed_at }| {
            let candidates = candidates.by_ref().take(dispute.candidates.len()).collect_vec();
            // The sentence, a ruling's fields and the watermark can all tell of the hidden side.
            let is_whole = candidates.iter().all(|candidate| !candidate.redacted);
            let is_shared = |line: &LineId| shared_keys.contains(&(line.clone(), dispute.event_type.clone()));
            let ruling = rulings.remove(&(dispute.id, *revision)).filter(|_| is_whole);
            let (ruling, proposal) =
                if dispute.status == DisputeStatus::Open { (None, ruling) } else { (ruling, None) };
            DeadLetterView {
                dlq_id: dispute.id,
                revision: *revision,
                stream: dispute.stream,
                failure_reason: dispute.reason,
                status: dispute.status,
                detail: if is_whole {
                    dispute.detail.clone()
                } else {
                    "one side lies outside this token's entities".into()
                },
                rule: dispute.rule.to_string(),
                sku_id: dispute.line.as_ref().and_then(|line| text(&line.sku)),
                asn_id: dispute.line.as_ref().and_then(|line| text(&line.asn)),
                event_type: match candidates[0].redacted {
                    true => candidates.iter().find_map(|candidate| candidate.event_type.clone()),
                    false => text(&dispute.event_type),
                },
                plant_id: text(&dispute.plant_id),
                device_id: text(&dispute.device_id),
                instant_key: dispute.instant_key.filter(|_| !candidates[0].redacted),
                watermark: dispute.watermark.filter(|_| is_whole && !dispute.line.as_ref().is_some_and(is_shared)),
                opened_at: *opened_at,
                changed_at: *changed_at,
                candidates,
                ruling,
                proposal,
            }
        });
        Ok(shown.collect())
    }

    /// The keys of these entries' lines on which a booking outside the caller's entities may have set the watermark.
    async fn keys_shared_with_others(
        &mut self,
        caller: &Caller,
        letters: &[DeadLetter],
    ) -> Result<HashSet<(LineId, Name)>> {
        let mut shared = HashSet::default();
        if caller.scope().is_all() {
            return Ok(shared);
        }
        let with_watermark = letters.iter().map(|letter| &letter.dispute).filter(|it| it.watermark.is_some());
        let keys = with_watermark.filter_map(|dispute| dispute.line.as_ref()).map(LineId::key).collect_vec();
        let collect = store::lines::each_fact(&mut self.conn, &keys, self.head.seq, |_, facts| {
            let Facts { line, reports, .. } = facts;
            let booked = reports.iter().filter(|(_, it)| it.standing.booking.is_some()).map(|(_, it)| &it.claim);
            let foreign = booked.filter(|claim| !caller.sees(&claim.entity));
            shared.extend(foreign.map(|claim| (LineId::clone(&line), claim.event_type.clone())));
        });
        collect.await?;
        Ok(shared)
    }

    pub async fn show_candidates(&mut self, caller: &Caller, sides: &[&Candidate]) -> Result<Vec<CandidateView>> {
        let records = sides.iter().filter(|side| caller.sees(&side.entity)).map(|side| side.record).collect();
        let (history, mut budget) = (&self.rulebook.history, RawBudget::default());
        let sent = read_each(&mut *self.conn, records, |stored, record| {
            let (read, raw, batch) = stored.read(record, &Corrections::new(), history)?;
            let stamp = batch.stream.shape().fields.iter().position(|field| matches!(*field, "event_ts" | "local_ts"));
            let stamp = stamp.and_then(|at| read.named[at].text()).map(|stamp| budget.spend(stamp));
            let columns = batch.layout.csv.as_ref().map(|csv| csv.columns.clone());
            Ok((budget.spend(raw.text), raw.line, stamp, columns, record.id_in(batch.stream)))
        });
        let sent = sent.await?;
        let shown = sides.iter().map(|side| {
            let Some((raw, line, raw_ts, raw_columns, id)) =
                sent.get(&side.record).filter(|_| caller.sees(&side.entity)).cloned()
            else {
                return CandidateView { redacted: true, ..CandidateView::default() };
            };
            let RecordRef { batch, index } = side.record;
            CandidateView {
                redacted: false,
                report_id: Some(id),
                batch_id: Some(batch),
                index: Some(index),
                line: Some(line).filter(|line| *line > 0),
                held: Some(side.is_held),
                resolve_status: Some(side.status),
                source_node: text(&side.source),
                receiving_entity: text(&side.entity),
                event_type: text(&side.event_type),
                trust: side.trust,
                quantity: side.quantity,
                uom: text(&side.uom),
                raw_ts,
                event_ts: side.instant,
                possible_instants: side.possible_instants.clone(),
                utc_offset_s: side.offset_s,
                fiscal_day: side.fiscal_day,
                raw: Some(raw),
                raw_columns,
            }
        });
        Ok(shown.collect())
    }
}
