//! Sums of the ledger, with what is still in dispute beside them.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    movements::MovementFilter,
    walk::{Ledger, START},
};
use crate::{
    log::{Counter, DisputeStatus, Metric, Sum},
    model::{Id, Name, Quantity, Stream, plain, quoted},
    service::{
        App, Error, Result, View,
        access::Caller,
        filters::{days, in_lower_case, narrowed_days, passes},
        paging::{MAX_LIMIT, Page, Paging},
        triage::dead_letters::{DeadLetterFilter, text},
    },
    time::{Day, Instant},
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TotalsFilter {
    /// Any of `fiscal_day`, `receiving_entity` and `sku_id`, with commas between them. The default is the first two.
    /// Event types and units are always kept apart.
    pub group_by: Option<String>,
    pub fiscal_day: Option<Day>,
    /// Inclusive.
    pub fiscal_day_from: Option<Day>,
    /// Inclusive.
    pub fiscal_day_to: Option<Day>,
    #[serde(alias = "entity")]
    pub receiving_entity: Option<String>,
    pub sku_id: Option<String>,
    pub event_type: Option<String>,
}

/// What is not grouped by is null.
#[derive(Serialize, ToSchema)]
pub struct Total {
    pub fiscal_day: Option<Day>,
    pub receiving_entity: Option<String>,
    pub sku_id: Option<String>,
    pub event_type: String,
    pub uom: Option<String>,
    pub movements: i64,
    /// Null for an event type that states a level, since levels do not add up.
    pub quantity: Option<String>,
    /// For such a type, by SKU and entity: the latest level.
    pub level: Option<Quantity>,
    /// Open dead letters that have a day and a quantity.
    pub disputes: i64,
    /// The held account's total of each of them. It may repeat a quantity that is booked.
    pub disputed_quantity: Option<String>,
}

/// Day, entity, SKU, event type and unit.
type Key = (Option<Day>, Name, Name, Name, Name);

#[derive(Default)]
struct Row {
    booked: Sum,
    disputed: Sum,
    latest: Option<(Instant, Quantity)>,
}

/// The first rows after a cursor, and no more, so that memory does not grow with the period.
struct Rows {
    by_day: bool,
    by_entity: bool,
    by_sku: bool,
    after: Option<Key>,
    room: usize,
    rows: BTreeMap<Key, Row>,
}

impl Rows {
    fn new(filter: &TotalsFilter, paging: &Paging) -> Result<Self> {
        let groups =
            filter.group_by.as_deref().unwrap_or("fiscal_day,receiving_entity").split(',').map(str::trim).collect_vec();
        let known = ["fiscal_day", "receiving_entity", "sku_id", "event_type", "uom", ""];
        if let Some(unknown) = groups.iter().find(|group| !known.contains(group)) {
            return Err(Error::Malformed(format!(
                "group_by: {} is not fiscal_day, receiving_entity or sku_id",
                quoted(unknown)
            )));
        }
        Ok(Self {
            by_day: groups.contains(&"fiscal_day"),
            by_entity: groups.contains(&"receiving_entity") || filter.receiving_entity.is_some(),
            by_sku: groups.contains(&"sku_id") || filter.sku_id.is_some(),
            after: paging.key("totals")?,
            room: paging.limit() + 1,
            rows: BTreeMap::new(),
        })
    }

    fn add(&mut self, day: Day, [entity, sku, event_type, uom]: [&str; 4], update: impl FnOnce(&mut Row)) {
        let kept = |name: &str, is_grouped| if is_grouped { Name::from(name) } else { Name::default() };
        let key = (
            self.by_day.then_some(day),
            kept(entity, self.by_entity),
            kept(sku, self.by_sku),
            event_type.into(),
            uom.into(),
        );
        let is_past_the_page =
            self.rows.len() == self.room && self.rows.last_key_value().is_some_and(|(last, _)| key > *last);
        if Some(&key) <= self.after.as_ref() || is_past_the_page {
            return;
        }
        update(self.rows.entry(key).or_default());
        if self.rows.len() > self.room {
            self.rows.pop_last();
        }
    }
}

pub async fn list(app: Arc<App>, caller: Caller, mut filter: TotalsFilter, paging: Paging) -> Result<Page<Total>> {
    filter.event_type = in_lower_case(filter.event_type);
    let (mut view, mut rows) = (app.read().await?, Rows::new(&filter, &paging)?);
    let period =
        narrowed_days(filter.fiscal_day, filter.fiscal_day_from, filter.fiscal_day_to).unwrap_or(days(None, None));
    let resumed = rows.after.as_ref().and_then(|after| after.0).unwrap_or(*period.start());
    let period = resumed.max(*period.start())..=*period.end();
    let tallies = match filter.sku_id {
        Some(_) => Vec::new(),
        None => view.tallies(caller.scope(), &[Metric::Booked, Metric::Disputed], period.clone()).await?,
    };
    if !rows.by_sku {
        for (key, sum) in
            tallies.iter().filter(|(key, _)| passes(filter.receiving_entity.as_deref(), key.entity.as_str()))
        {
            let (Counter::Booked { event_type, uom } | Counter::Disputed { event_type, uom }) = &key.counter else {
                continue;
            };
            let is_booked = matches!(key.counter, Counter::Booked { .. });
            if passes(filter.event_type.as_deref(), event_type.as_str()) {
                let names = [&key.entity, "", event_type, uom];
                rows.add(key.day, names, |row| if is_booked { row.booked.add(sum) } else { row.disputed.add(sum) });
            }
        }
    } else if rows.by_day && filter.sku_id.is_none() {
        // Day by day, so that a page reads only the days that it shows.
        for day in tallies.iter().map(|(key, _)| key.day).dedup().collect_vec() {
            if rows.rows.len() < rows.room {
                sum_records(&mut view, &caller, &filter, day..=day, &mut rows).await?;
            }
        }
    } else {
        sum_records(&mut view, &caller, &filter, period, &mut rows).await?;
    }

    let (settings, shows_levels) =
        (view.rulebook.history.settings(view.rulebook.policy.version), rows.by_sku && rows.by_entity);
    let mut page = Page::cut(rows.rows.into_iter().collect(), paging.limit(), "totals", |(key, _)| key.clone());
    let totals = page.items.drain(..).map(|((fiscal_day, entity, sku, event_type, uom), row)| {
        let is_level = settings.is_level(&event_type);
        Total {
            fiscal_day,
            receiving_entity: text(&entity),
            sku_id: text(&sku),
            event_type: event_type.into(),
            uom: text(&uom),
            movements: row.booked.count,
            quantity: (!is_level).then(|| plain(&row.booked.quantity)),
            level: row.latest.filter(|_| is_level && shows_levels).map(|(_, level)| level),
            disputes: row.disputed.count,
            disputed_quantity: (!is_level).then(|| plain(&row.disputed.quantity)),
        }
    });
    let totals = totals.collect();
    Ok(page.with(totals))
}

/// The tallies have no SKU, so these sums come from the movements and dead letters themselves.
async fn sum_records(
    view: &mut View,
    caller: &Caller,
    filter: &TotalsFilter,
    days: RangeInclusive<Day>,
    rows: &mut Rows,
) -> Result<()> {
    let TotalsFilter { receiving_entity, sku_id, event_type, .. } = filter.clone();
    let (day_from, day_to) = (Some(*days.start()), Some(*days.end()));
    let booked = MovementFilter {
        sku_id: sku_id.clone(),
        event_type: event_type.clone(),
        receiving_entity: receiving_entity.clone(),
        fiscal_day_from: day_from,
        fiscal_day_to: day_to,
        ..MovementFilter::default()
    };
    let mut ledger = Ledger::new(caller, booked, view.position(None, None).await?, START);
    while let Some(movements) = ledger.step(view, MAX_LIMIT).await? {
        for (_, it) in movements {
            rows.add(it.fiscal_day, [&it.receiving_entity, &it.sku_id, &it.event_type, &it.uom], |row| {
                row.booked.add(&Sum { count: 1, quantity: it.quantity.wide() });
                row.latest = row.latest.max(Some((it.event_ts, it.quantity)));
            });
        }
    }

    let (status, stream) = (Some(DisputeStatus::Open), Some(Stream::Inventory));
    let open = DeadLetterFilter {
        status,
        stream,
        sku_id,
        entity: receiving_entity,
        day_from,
        day_to,
        ..DeadLetterFilter::default()
    };
    let mut after = Some(Id(0));
    while let Some(id) = after {
        let letters = view.dead_letters(caller, &open, id, MAX_LIMIT).await?;
        after = letters.get(MAX_LIMIT - 1).map(|last| last.dispute.id);
        for dispute in letters.iter().map(|letter| &letter.dispute) {
            let (held, sku) = (dispute.held(), dispute.line.as_ref().map_or("", |line| &line.sku));
            let is_wanted = caller.sees(&held.entity) && passes(event_type.as_deref(), dispute.event_type.as_str());
            if let Some((day, quantity)) = held.fiscal_day.zip(dispute.held_quantity()).filter(|_| is_wanted) {
                let sum = Sum { count: 1, quantity: quantity.wide() };
                rows.add(day, [&held.entity, sku, &dispute.event_type, &held.uom], |row| row.disputed.add(&sum));
            }
        }
    }
    Ok(())
}
