//! Gathers what the signals are worked out from.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::{
    App, Result, View,
    access::Caller,
    dead_letters::DeadLetterFilter,
    movements::{Ledger, MovementFilter, START},
    now,
    paging::{MAX_LIMIT, Page, Paging},
    summary::{self, SummaryFilter},
    tallies::days,
    totals::Period,
};
use crate::{
    audit::{Counter, DisputeStatus, Metric, Tag},
    failure::Reason,
    id::Id,
    inventory::signals::{LOOK_BACK_DAYS, Signal, SignalName, Survey, phantom_adjustments},
    store,
    time::{Day, HOUR},
};

const USUAL_WINDOW_DAYS: i32 = 14;
/// Each costs a read of all its lines.
const MAX_SKUS_WITH_NEGATIVES: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct Signals {
    /// Fiscal days, inclusive.
    pub from: Day,
    pub to: Day,
    /// Firing ones first. Each of the six has at least one row.
    pub items: Vec<Signal>,
    #[schema(required)]
    pub next_cursor: Option<String>,
    pub has_more: bool,
}

type Key = (bool, u8, Option<String>, Option<String>, String);

fn key(row: &Signal) -> Key {
    (!row.fires, row.signal as u8, row.node.clone(), row.partner.clone(), row.detail.clone())
}

pub async fn page(app: &App, caller: &Caller, period: &Period, paging: &Paging) -> Result<Signals> {
    let after: Option<Key> = paging.key("signals")?;
    let (window, mut rows) = survey(app, caller, period).await?;
    rows.retain(|row| Some(key(row)) > after);
    rows.sort_by_cached_key(key);
    let Page { items, next_cursor, has_more } = Page::cut(rows, paging.limit(), "signals", key);
    Ok(Signals { from: *window.start(), to: *window.end(), items, next_cursor, has_more })
}

/// A page without its window, for streaming.
pub async fn list(app: Arc<App>, caller: Caller, period: Period, paging: Paging) -> Result<Page<Signal>> {
    let Signals { items, next_cursor, has_more, .. } = page(&app, &caller, &period, &paging).await?;
    Ok(Page { items, next_cursor, has_more })
}

async fn survey(app: &App, caller: &Caller, period: &Period) -> Result<(RangeInclusive<Day>, Vec<Signal>)> {
    let mut view = app.read().await?;
    store::tallies::fold(&mut view.link).await?;
    let last = period.to.or(store::tallies::last_day(&mut view.link, caller.scope()).await?).unwrap_or(now().utc_day());
    let window = period.from.unwrap_or(last - (USUAL_WINDOW_DAYS - 1))..=period.to.unwrap_or(last.max(now().utc_day()));
    let metrics =
        [Metric::Compared, Metric::AcrossMidnight, Metric::LocalDaySkew, Metric::TroubledKey, Metric::DeadLetters];
    let mut tallies = view.tallies(caller, &metrics, *window.start() - LOOK_BACK_DAYS..=*window.end()).await?;
    tallies.extend(view.tallies(caller, &[Metric::Received], days(Some(*window.start()), None)).await?);

    let rulebook = view.rulebook.clone();
    let mut survey = Survey::new(tallies, window.clone(), &rulebook.policy);
    for (pair, change) in survey.bursts() {
        let (node, partner, day) = (Some(pair.0.to_string()), Some(pair.1.to_string()), change.utc_day());
        let around = DeadLetterFilter {
            node,
            partner,
            day_from: Some(day - 1),
            day_to: Some(day + 1),
            ..DeadLetterFilter::default()
        };
        for letter in store::dead_letters::list(&mut view.link, &around, caller.scope(), Id(0), MAX_LIMIT).await? {
            let dispute = letter.dispute;
            let in_the_hour =
                dispute.candidates.iter().filter_map(|side| side.instant).any(|at| at.distance(change) <= HOUR);
            if in_the_hour && dispute.status != DisputeStatus::Cleared && caller.sees(&dispute.held().entity) {
                *survey.pairs.entry(pair.clone()).or_default().in_change_hour.entry(dispute.day).or_default() += 1;
            }
        }
    }
    let mut items = survey.signals();
    items.extend(phantoms(&mut view, caller, &window).await?);
    drop(view);
    name_suspects(app, caller, &window, &mut items).await?;
    let silent = SignalName::iter().filter(|name| items.iter().all(|item| item.signal != *name)).collect_vec();
    items.extend(silent.into_iter().map(|name| survey.quiet(name)));
    Ok((window, items))
}

/// The node that is held most is not always the one at fault: a trusted node with the wrong zone wins.
async fn name_suspects(app: &App, caller: &Caller, window: &RangeInclusive<Day>, items: &mut [Signal]) -> Result<()> {
    if items.iter().all(|item| item.node_to_fix.is_none()) {
        return Ok(());
    }
    let filter =
        SummaryFilter { day_from: Some(*window.start()), day_to: Some(*window.end()), ..SummaryFilter::default() };
    for cause in
        summary::summarize(app, caller, &filter).await?.causes.iter().filter(|cause| cause.suspect_node.is_some())
    {
        let of_pair = items.iter_mut().filter(|item| (&item.node, &item.partner) == (&cause.node, &cause.partner));
        for item in of_pair.filter(|item| item.node_to_fix.is_some()) {
            item.node_to_fix.clone_from(&cause.suspect_node);
            item.detail = format!("{}: {}", item.detail, cause.diagnosis);
        }
    }
    Ok(())
}

async fn phantoms(view: &mut View, caller: &Caller, window: &RangeInclusive<Day>) -> Result<Vec<Signal>> {
    let position = view.position(None, None).await?;
    let days = MovementFilter {
        fiscal_day_from: Some(*window.start() - 2),
        fiscal_day_to: Some(*window.end() + 2),
        ..MovementFilter::default()
    };
    let (mut negatives, mut skus) = (Ledger::new(caller, days.clone(), position, START), BTreeSet::new());
    negatives.scan.tag(Some(Tag::NegativeQuantity));
    while skus.len() < MAX_SKUS_WITH_NEGATIVES
        && let Some(movements) = negatives.step(view, MAX_LIMIT).await?
    {
        skus.extend(movements.into_iter().filter(|(_, it)| it.quantity.is_negative()).map(|(_, it)| it.sku_id));
    }
    let (mut signals, rulebook) = (Vec::new(), view.rulebook.clone());
    let settings = rulebook.history.settings(rulebook.policy.version);
    for sku in skus.into_iter().take(MAX_SKUS_WITH_NEGATIVES) {
        let mut ledger =
            Ledger::new(caller, MovementFilter { sku_id: Some(sku.into()), ..days.clone() }, position, START);
        let mut movements = Vec::new();
        while let Some(more) = ledger.step(view, MAX_LIMIT).await? {
            movements.extend(more.into_iter().map(|(_, it)| it).filter(|it| !settings.is_level(&it.event_type)));
        }
        signals.extend(phantom_adjustments(&movements, window));
    }
    Ok(signals)
}

/// The signals and the open dead letters, with one series for each signal and reason whatever the number of nodes.
pub async fn gauges(app: &App, caller: &Caller) -> Result<Registry> {
    type Gauges = Family<[(&'static str, &'static str); 1], Gauge<f64, std::sync::atomic::AtomicU64>>;
    let (firing, worst, open) = (Gauges::default(), Gauges::default(), Gauges::default());
    for signal in survey(app, caller, &Period { from: None, to: None }).await?.1 {
        let label = [("signal", signal.signal.into())];
        firing.get_or_create(&label).inc_by(f64::from(u8::from(signal.fires)));
        let value = worst.get_or_create(&label).get().max(signal.value);
        worst.get_or_create(&label).set(value);
    }
    Reason::iter().for_each(|reason| drop(open.get_or_create(&[("reason", reason.into())])));
    for (key, sum) in app.read().await?.tallies(caller, &[Metric::DeadLetters], days(None, None)).await? {
        if let Counter::DeadLetters { status: DisputeStatus::Open, reason, .. } = key.counter {
            open.get_or_create(&[("reason", reason.into())]).inc_by(sum.count as f64);
        }
    }
    let mut registry = Registry::with_prefix("dateline");
    registry.register("signal_firing", "Pairs, keys or SKUs for which the signal fires", firing);
    registry.register("signal_value", "The signal's highest value", worst);
    registry.register("open_dead_letters", "Dead letters that wait for a person", open);
    Ok(registry)
}
