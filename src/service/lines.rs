//! Views of whole lines: one line's reports, and what is in transit.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App, Error, Result, View,
    access::Caller,
    dead_letters::{CandidateView, text},
    movements::{Ledger, MovementFilter},
    now,
    paging::{MAX_LIMIT, Page, Paging},
    rates::{self, PricedMovement},
};
use crate::{
    failure::Reason,
    id::Id,
    inventory::{Corrections, Line, LineId, Movement, Verdict, transit::in_transit},
    quantity::plain,
    store,
    time::{Day, Instant},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LineQuery {
    pub sku_id: String,
    pub asn_id: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Line)]
pub struct LineView {
    pub sku_id: String,
    pub asn_id: String,
    /// The policy version whose settings the line keeps.
    pub policy_version: u32,
    /// In order of arrival. A redelivery of the very same text is only in the audit.
    pub reports: Vec<ReportView>,
    pub movements: Vec<PricedMovement>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LineReport)]
pub struct ReportView {
    #[serde(flatten)]
    #[schema(inline)]
    pub record: CandidateView,
    pub arrival_day: Day,
    pub rule: String,
    /// The rule in words.
    pub detail: String,
    pub failure_reason: Option<Reason>,
    pub dlq_id: Option<Id>,
    /// The movement that it wins or has joined.
    pub movement_id: Option<Id>,
    pub ruled: bool,
    pub corrections: Corrections,
}

impl View {
    pub(super) fn movements_of(&self, line: &Line, caller: &Caller) -> Vec<Movement> {
        let movements = line.movements(self.rulebook.history.settings(line.policy_version).tolerance);
        movements.filter(|movement| caller.sees(&movement.receiving_entity)).collect()
    }
}

pub async fn history(app: &App, caller: &Caller, LineQuery { sku_id, asn_id }: LineQuery) -> Result<LineView> {
    let mut view = app.read().await?;
    let until = view.head.seq;
    let line = store::lines::load(&mut view.link, [LineId::new(&sku_id, &asn_id)], until).await?.remove(0);
    let visible = line.reports.iter().filter(|report| caller.sees(&report.claim.entity));
    let reports = visible.sorted_by_key(|report| report.id()).collect_vec();
    if reports.is_empty() {
        return Err(Error::NotFound("there is no report on that line".into()));
    }
    let sides = reports.iter().map(|report| report.as_candidate(report.standing.dispute)).collect_vec();
    let records = view.show_candidates(caller, &sides.iter().collect_vec()).await?;
    let reports = reports.into_iter().zip(records).map(|(report, record)| ReportView {
        record,
        arrival_day: report.arrival_day,
        rule: <&str>::from(report.verdict()).into(),
        detail: report.claim.fault().map_or(report.verdict().in_words(), |fault| &fault.detail).into(),
        failure_reason: report.reason(),
        dlq_id: report.standing.dispute,
        movement_id: line.at(report.standing.lead).standing.booking.map(|booking| booking.movement),
        ruled: report.ruled().is_some(),
        corrections: report.circumstances().corrections.clone(),
    });
    let (reports, movements) = (reports.collect(), view.movements_of(&line, caller));
    let movements = rates::price(&mut view, movements, until).await?;
    Ok(LineView { sku_id, asn_id, policy_version: line.policy_version, reports, movements })
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TransitFilter {
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    #[serde(alias = "entity")]
    pub receiving_entity: Option<String>,
    /// Only lines first dispatched on or after this fiscal day. It also spares reading the older ones.
    pub dispatched_from: Option<Day>,
    /// What was in transit at the end of this fiscal day, aged as of then. The default is today in each entity's zone.
    pub on: Option<Day>,
    pub min_age_days: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = InTransit)]
pub struct TransitView {
    pub sku_id: String,
    pub asn_id: String,
    pub receiving_entity: String,
    pub uom: Option<String>,
    pub dispatched: String,
    pub received: String,
    /// Dispatched less received.
    pub quantity: String,
    /// Of the oldest dispatch that receipts have not used up.
    pub dispatched_at: Instant,
    pub dispatch_day: Day,
    /// In the entity's fiscal days.
    pub age_days: i32,
    /// Whether a receipt of the line waits in the dead-letter queue.
    pub receipt_in_dispute: bool,
}

pub async fn transit(
    app: Arc<App>,
    caller: Caller,
    filter: TransitFilter,
    paging: Paging,
) -> Result<Page<TransitView>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let dispatches = MovementFilter {
        event_type: Some("dispatch".into()),
        sku_id: filter.sku_id.clone(),
        asn_id: filter.asn_id.clone(),
        receiving_entity: filter.receiving_entity.clone(),
        fiscal_day_from: filter.dispatched_from,
        fiscal_day_to: filter.on,
        ..MovementFilter::default()
    };
    let (position, after) = view.resume(&paging, "transit", &dispatches).await?;
    let (mut ledger, mut found) = (Ledger::new(&caller, dispatches, position, after), Vec::new());
    while found.len() <= limit
        && let Some(dispatches) = ledger.step(&mut view, (limit * 4).clamp(1000, MAX_LIMIT)).await?
    {
        let ids = dispatches.iter().map(|(_, it)| LineId::new(&it.sku_id, &it.asn_id)).unique().collect_vec();
        let lines = store::lines::load(&mut view.link, ids, position.seq).await?;
        let mut balances: HashMap<Id, TransitView> =
            lines.iter().flat_map(|line| balances(&view, &caller, line, filter.on)).collect();
        let listed = dispatches.into_iter().filter_map(|(place, it)| Some((place, balances.remove(&it.movement_id)?)));
        found.extend(
            listed.filter(|(_, it)| filter.min_age_days.is_none_or(|age| i64::from(it.age_days) >= age.into())),
        );
    }
    let mut page = Page::cut(found, limit, "transit", |(place, _)| (position, *place));
    let items = page.items.drain(..).map(|(_, balance)| balance).collect();
    Ok(page.with(items))
}

fn balances(view: &View, caller: &Caller, line: &Line, on: Option<Day>) -> Vec<(Id, TransitView)> {
    let mut movements = view.movements_of(line, caller);
    movements.retain(|movement| on.is_none_or(|on| movement.fiscal_day <= on));
    let held = line.reports.iter().filter(|it| it.reason().is_some() && it.verdict() != Verdict::Disagrees);
    let receipt_in_dispute =
        held.into_iter().any(|it| it.claim.event_type == "receipt" && caller.sees(&it.claim.entity));
    let shown = in_transit(&movements).into_iter().map(|balance| {
        let oldest = balance.oldest;
        let entity = view.rulebook.policy.entities.get(&oldest.receiving_entity);
        let today = on.unwrap_or_else(|| entity.map_or(now().utc_day(), |entity| entity.zone.day_of(now())));
        let shown = TransitView {
            sku_id: line.id.sku.to_string(),
            asn_id: line.id.asn.to_string(),
            receiving_entity: oldest.receiving_entity.to_string(),
            uom: text(&oldest.uom),
            quantity: plain(&(&balance.dispatched - &balance.received)),
            dispatched: plain(&balance.dispatched),
            received: plain(&balance.received),
            dispatched_at: oldest.event_ts,
            dispatch_day: oldest.fiscal_day,
            age_days: today - oldest.fiscal_day,
            receipt_in_dispute,
        };
        (balance.first_booked.movement_id, shown)
    });
    shown.collect()
}
