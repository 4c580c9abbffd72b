//! Dead letters with their evidence.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

pub use super::candidates::CandidateView;
use super::rulings::proposals;
pub use crate::store::dead_letters::DeadLetterFilter;
use crate::{
    log::{Act, Decided, DisputeKey, DisputeStatus, Facts, Ruling, Undoing},
    model::{Corrections, Decision, Id, LineId, Name, Reason, Stream},
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{MAX_LIMIT, Page, Paging},
    },
    store::{self, dead_letters::DeadLetter},
    time::Instant,
};

const MAX_COUNTED: usize = 4 * MAX_LIMIT;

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
    /// What took that ruling back. The dispute then goes on in the entry that the candidates' `now.waits_in` names.
    pub reopening: Option<RulingView>,
    /// A ruling or a reopening that waits for a second person's approval.
    pub proposal: Option<RulingView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Ruling)]
pub struct RulingView {
    /// The audit entry that records it. For a proposal, the `proposal_id` to approve.
    pub id: Id,
    pub action: RulingAction,
    pub report_id: Option<Id>,
    pub fields: Corrections,
    pub note: String,
    pub override_closed: bool,
    pub actor: String,
    pub approved_by: Option<String>,
}

/// A ruling's `action`, or `reopen` for what takes one back.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RulingAction {
    PickWinner,
    BookSeparately,
    BookInOpenPeriod,
    Correct,
    Discard,
    Reopen,
}

impl From<Decision> for RulingAction {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::PickWinner => Self::PickWinner,
            Decision::BookSeparately => Self::BookSeparately,
            Decision::BookInOpenPeriod => Self::BookInOpenPeriod,
            Decision::Correct => Self::Correct,
            Decision::Discard => Self::Discard,
        }
    }
}

impl RulingView {
    fn of(act: &Act) -> Option<Self> {
        act.action.decided().map(|decided| Self::new(act.act, decided, Some(act.actor.clone())))
    }

    /// `signer` is who made it take effect, if it has.
    fn new(id: Id, decided: Decided, signer: Option<String>) -> Self {
        let (actor, approved_by) = match decided.proposed_by() {
            Some(proposer) => (proposer.to_owned(), signer),
            None => (signer.unwrap_or_default(), None),
        };
        match decided {
            Decided::Ruling(Ruling { action, report_id, fields, note, override_closed, .. }) => {
                Self { id, action: action.into(), report_id, fields, note, override_closed, actor, approved_by }
            }
            Decided::Undoing(Undoing { note, override_closed, .. }) => {
                let (action, fields) = (RulingAction::Reopen, Corrections::new());
                Self { id, action, report_id: None, fields, note, override_closed, actor, approved_by }
            }
        }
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

#[derive(Serialize, ToSchema)]
pub struct DeadLetterCount {
    pub count: i64,
    /// False if there are more. Under a filter on ids or on the time of opening, counting stops at 20,000.
    pub is_exact: bool,
}

pub async fn count(app: &App, caller: &Caller, filter: &DeadLetterFilter) -> Result<DeadLetterCount> {
    let mut view = app.read().await?;
    let DeadLetterFilter { sku_id, asn_id, plant_id, device_id, opened_from, opened_before, .. } = filter;
    if [sku_id, asn_id, plant_id, device_id].iter().all(|id| id.is_none()) && opened_from.or(*opened_before).is_none() {
        let count = view.count_dead_letters(caller, filter).await?.iter().map(|(_, count)| count).sum();
        return Ok(DeadLetterCount { count, is_exact: true });
    }
    let (mut count, mut after) = (0, Some(Id(0)));
    while let Some(id) = after.filter(|_| count <= MAX_COUNTED) {
        let letters = view.dead_letters(caller, filter, id, MAX_LIMIT).await?;
        after = letters.get(MAX_LIMIT - 1).map(|last| last.dispute.id);
        count += letters.len();
    }
    Ok(DeadLetterCount { count: count.min(MAX_COUNTED) as i64, is_exact: count <= MAX_COUNTED })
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
        let resolved = letters.iter().filter(|letter| letter.dispute.status == DisputeStatus::Resolved);
        let ruled = resolved.map(|letter| letter.revision).collect_vec();
        let mut rulings = HashMap::default();
        for act in store::log::acts(&mut self.conn, &ruled).await? {
            rulings.extend(act.action.ruling().map(|ruling| ((ruling.dlq_id, act.act), RulingView::of(&act))));
        }
        let undoings = self.undoings(&letters).await?;
        let mut proposals = proposals::waiting_on(&mut self.conn, letters.iter().collect()).await?.into_iter();
        let mut candidates = self.present_candidates(caller, &letters, &undoings).await?.into_iter();
        let shared_keys = self.keys_shared_with_others(caller, &letters).await?;

        let shown = letters.iter().map(|DeadLetter { dispute, revision, opened_at, changed_at }| {
            let candidates = candidates.by_ref().take(dispute.candidates.len()).collect_vec();
            // The sentence, a ruling's fields and the watermark can all tell of the hidden side.
            let is_whole = candidates.iter().all(|candidate| !candidate.redacted);
            let is_shared = |line: &LineId| shared_keys.contains(&(line.canonical(), dispute.event_type.clone()));
            let ruling = rulings.remove(&(dispute.id, *revision)).flatten().filter(|_| is_whole);
            let proposal = proposals.next().flatten().filter(|_| is_whole);
            let proposal = proposal.map(|proposal| RulingView::new(proposal.id, proposal.ruling, None));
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
                reopening: undoings.get(&dispute.id).and_then(RulingView::of).filter(|_| is_whole),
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
        let keys =
            with_watermark.filter_map(|dispute| dispute.line.as_ref()).map(|line| line.canonical().key()).collect_vec();
        let collect = store::lines::each_fact(&mut self.conn, &keys, self.head.seq, |_, facts| {
            let Facts { line, reports, .. } = facts;
            let booked = reports.iter().filter(|(_, it)| it.standing.booking.is_some()).map(|(_, it)| &it.claim);
            let foreign = booked.filter(|claim| !caller.sees(&claim.entity));
            shared.extend(foreign.map(|claim| (LineId::clone(&line), claim.event_type.clone())));
        });
        collect.await?;
        Ok(shared)
    }
}
