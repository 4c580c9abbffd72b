//! What was dispatched and has not been received.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    breaks::{Deadlines, index::Sought},
    movements::{MovementFilter, Position},
    walk::{Ledger, Place},
};
use crate::{
    inventory::{Break, BreakKind, Excess, Line, Report, Verdict},
    log::{Metric, TallyKey},
    model::{Id, LineId, canonical_unit, plain},
    service::{
        App, Result, View,
        access::Caller,
        paging::{MAX_LIMIT, Page, Paging},
        triage::dead_letters::text,
    },
    store,
    time::{Day, Instant},
};

#[derive(Clone, Default, Deserialize, IntoParams)]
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

impl TransitFilter {
    fn is_old_enough(&self, shown: &TransitView) -> bool {
        self.min_age_days.is_none_or(|age| i64::from(shown.age_days) >= age.into())
    }
}

pub async fn list(app: Arc<App>, caller: Caller, filter: TransitFilter, paging: Paging) -> Result<Page<TransitView>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    if filter.on.is_none() && filter.sku_id.is_none() && filter.asn_id.is_none() {
        return now_in_transit(&mut view, &caller, &filter, &paging).await;
    }
    let (position, after) = view.resume(&paging, "transit", &MovementFilter::default()).await?;
    let found = by_dispatch(&mut view, &caller, &filter, (position, after), limit + 1).await?;
    let mut page = Page::cut(found, limit, "transit", |(place, _)| (position, *place));
    let items = page.items.drain(..).map(|(_, balance)| balance).collect();
    Ok(page.with(items))
}

/// These lines are counted with the breaks, which they become if they take too long, so no other line is read.
async fn now_in_transit(
    view: &mut View,
    caller: &Caller,
    filter: &TransitFilter,
    paging: &Paging,
) -> Result<Page<TransitView>> {
    let (rulebook, limit) = (view.rulebook.clone(), paging.limit());
    let deadlines = Deadlines::now(&rulebook);
    let last_day = filter.min_age_days.map_or(Instant::MAX.utc_day(), |age| deadlines.last_day_aged(age.into()));
    let sought = Sought {
        scope: &caller.scope().narrowed_to(filter.receiving_entity.as_deref()),
        metrics: vec![(Metric::InTransit, last_day), (Metric::AcceptedBreaks, last_day)],
        first_day: filter.dispatched_from.unwrap_or(Instant::MIN.utc_day()),
        after: paging.key("in transit now")?,
        wanted: limit + 1,
    };
    let may_hold = |key: &TallyKey| key.counter.breaks().is_some_and(|(kind, _)| kind == BreakKind::ShortReceived);
    let show = |line: &Line, found: &Break| {
        let unit = Some(canonical_unit(found.booking.uom())).filter(|_| found.kind == BreakKind::ShortReceived)?;
        let mut balances = balances(&deadlines, caller, line, None).into_iter();
        let (first, shown) = balances.find(|(_, shown)| canonical_unit(shown.uom.as_deref().unwrap_or("")) == unit)?;
        (first.fiscal_day() >= filter.dispatched_from && filter.is_old_enough(&shown)).then_some(shown)
    };
    let mut page =
        Page::cut(view.find_breaks(sought, may_hold, show).await?, limit, "in transit now", |(place, _)| *place);
    let items = page.items.drain(..).map(|(_, balance)| balance).collect();
    Ok(page.with(items))
}

/// At least `wanted` balances, if there are that many, by walking the dispatches that pass the filter.
pub(super) async fn by_dispatch(
    view: &mut View,
    caller: &Caller,
    filter: &TransitFilter,
    (position, after): (Position, Place),
    wanted: usize,
) -> Result<Vec<(Place, TransitView)>> {
    let dispatches = MovementFilter {
        event_type: Some("dispatch".into()),
        sku_id: filter.sku_id.clone(),
        asn_id: filter.asn_id.clone(),
        receiving_entity: filter.receiving_entity.clone(),
        fiscal_day_from: filter.dispatched_from,
        fiscal_day_to: filter.on,
        ..MovementFilter::default()
    };
    let (mut ledger, mut found) = (Ledger::new(caller, dispatches, position, after), Vec::new());
    let (rulebook, mut at_once) = (view.rulebook.clone(), 2 * wanted);
    let deadlines = Deadlines::now(&rulebook);
    while found.len() < wanted
        && let Some(dispatches) = ledger.step(view, at_once).await?
    {
        at_once = (2 * at_once).min(MAX_LIMIT);
        let ids = dispatches.iter().map(|(_, it)| LineId::new(&it.sku_id, &it.asn_id)).unique().collect_vec();
        let lines = store::lines::load(&mut view.conn, ids, position.seq).await?;
        let all = lines.iter().flat_map(|line| balances(&deadlines, caller, line, filter.on));
        let mut balances: HashMap<Id, TransitView> =
            all.filter_map(|(first, shown)| Some((first.standing.booking?.movement, shown))).collect();
        let listed = dispatches.into_iter().filter_map(|(place, it)| Some((place, balances.remove(&it.movement_id)?)));
        found.extend(listed.filter(|(_, shown)| filter.is_old_enough(shown)));
    }
    Ok(found)
}

/// Each with the dispatch that was booked first, which stands for it in a listing.
fn balances<'l>(
    deadlines: &Deadlines,
    caller: &Caller,
    line: &'l Line,
    on: Option<Day>,
) -> Vec<(&'l Report, TransitView)> {
    let counts = |it: &Report| caller.sees(it.entity()) && on.is_none_or(|on| it.fiscal_day() <= Some(on));
    let mut held = line.reports.iter().filter(|it| it.reason().is_some() && it.verdict() != Verdict::Disagrees);
    let receipt_in_dispute = held.any(|it| it.claim.event_type == "receipt" && caller.sees(&it.claim.entity));
    let mut shown = Vec::new();
    line.excess(["dispatch", "receipt"], counts, |Excess { total, against, oldest, first_booked, .. }| {
        let (oldest, dispatched, received) = (line.at(oldest), total.wide(), against.wide());
        let dispatch_day = oldest.fiscal_day().unwrap_or(oldest.arrival_day);
        let balance = TransitView {
            sku_id: oldest.claim.sku.to_string(),
            asn_id: oldest.claim.asn.to_string(),
            receiving_entity: oldest.entity().to_string(),
            uom: text(oldest.uom()),
            quantity: plain(&(&dispatched - &received)),
            dispatched: plain(&dispatched),
            received: plain(&received),
            dispatched_at: oldest.moment().unwrap_or_default().instant,
            dispatch_day,
            age_days: on.map_or_else(|| deadlines.age(oldest.entity(), dispatch_day), |on| on - dispatch_day),
            receipt_in_dispute,
        };
        shown.push((line.at(first_booked), balance));
    });
    shown
}
