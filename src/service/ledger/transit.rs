//! What was dispatched and has not been received.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{balance::in_transit, movements::MovementFilter, walk::Ledger};
use crate::{
    inventory::{Line, Verdict},
    model::{Id, LineId, plain},
    service::{
        App, Result, View,
        access::Caller,
        now,
        paging::{MAX_LIMIT, Page, Paging},
        triage::dead_letters::text,
    },
    store,
    time::{Day, Instant},
};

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

pub async fn list(app: Arc<App>, caller: Caller, filter: TransitFilter, paging: Paging) -> Result<Page<TransitView>> {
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
    let mut at_once = 2 * limit;
    while found.len() <= limit
        && let Some(dispatches) = ledger.step(&mut view, at_once).await?
    {
        at_once = (2 * at_once).min(MAX_LIMIT);
        let ids = dispatches.iter().map(|(_, it)| LineId::new(&it.sku_id, &it.asn_id)).unique().collect_vec();
        let lines = store::lines::load(&mut view.conn, ids, position.seq).await?;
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
            sku_id: oldest.sku_id.to_string(),
            asn_id: oldest.asn_id.to_string(),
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
