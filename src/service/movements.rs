//! What is booked, now or as of an earlier point of the audit.

use std::{ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{
    App, Error, Result, View,
    access::Caller,
    paging::{Page, Paging},
    rates::{self, PricedMovement},
    scan::{Scan, narrowed, passes},
};
use crate::{
    audit::Tag,
    id::Id,
    inventory::{Change, ChangeKind, LineId, Movement},
    quantity::Quantity,
    store::{self, pages::Shelf},
    time::{Day, Instant, MINUTE},
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MovementFilter {
    pub movement_id: Option<Id>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub event_type: Option<String>,
    pub quantity: Option<Quantity>,
    pub receiving_entity: Option<String>,
    pub winner_node: Option<String>,
    pub fiscal_day: Option<Day>,
    /// Inclusive.
    pub fiscal_day_from: Option<Day>,
    /// Inclusive.
    pub fiscal_day_to: Option<Day>,
    pub event_ts: Option<Instant>,
    /// Inclusive.
    pub event_ts_from: Option<Instant>,
    /// Exclusive.
    pub event_ts_before: Option<Instant>,
    pub instant_key: Option<Instant>,
    /// Inclusive.
    pub instant_key_from: Option<Instant>,
    /// Exclusive.
    pub instant_key_before: Option<Instant>,
    /// The ledger as it stood once this audit entry was committed.
    pub as_of_seq: Option<u64>,
    /// The ledger as it stood at this time.
    pub as_of: Option<Instant>,
}

/// A point of the log. Every page of one listing reads the ledger as of the same point.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    pub changes: u64,
}

/// Where a movement stands in a listing: its line's key and its id, or 0 and its latest change.
pub type Place = (i64, u64);
pub const START: Place = (i64::MIN, 0);

impl View {
    pub(super) async fn position(&mut self, seq: Option<u64>, time: Option<Instant>) -> Result<Position> {
        let act = match (seq, time) {
            (None, None) => return Ok(Position { seq: self.head.seq, changes: self.head.changes }),
            (Some(seq), None) => store::log::act_holding(&mut self.link, seq.min(self.head.seq)).await?,
            (None, Some(time)) => store::log::last_act_until(&mut self.link, time).await?,
            _ => return Err(Error::Malformed("as_of_seq and as_of: give only one of them".into())),
        };
        let position = act.map(|act| Position { seq: act.last_seq, changes: act.last_change }).unwrap_or_default();
        Ok(Position { seq: position.seq.min(self.head.seq), changes: position.changes.min(self.head.changes) })
    }

    /// Where a listing of the ledger goes on, or starts.
    pub(super) async fn resume(
        &mut self,
        paging: &Paging,
        list: &str,
        filter: &MovementFilter,
    ) -> Result<(Position, Place)> {
        match paging.key::<(Position, Place)>(list)? {
            Some((position, _)) if position.seq > self.head.seq => Err(super::changes::ahead_of_the_log()),
            Some(cursor) => Ok(cursor),
            None => Ok((self.position(filter.as_of_seq, filter.as_of).await?, START)),
        }
    }

    /// The movement as it was first booked.
    pub(super) async fn first_booking(&mut self, id: Id) -> Result<Option<Movement>> {
        let mut scan = Scan::new(Shelf::Changes, id.0, id.0.min(self.head.changes));
        let found = scan.take(&mut self.link, 1, |change: &Change| change.movement.movement_id == id).await?;
        Ok(found.into_iter().next().map(|(_, change)| change.movement))
    }
}

/// Walks the booked movements that pass a filter.
pub struct Ledger<'c> {
    caller: &'c Caller,
    filter: MovementFilter,
    days: Option<RangeInclusive<Day>>,
    instants: Option<RangeInclusive<Instant>>,
    instant_keys: Option<RangeInclusive<Instant>>,
    position: Position,
    /// Through the change feed, unless the filter names lines.
    pub scan: Scan,
    after: Option<Place>,
}

impl<'c> Ledger<'c> {
    pub fn new(caller: &'c Caller, mut filter: MovementFilter, position: Position, after: Place) -> Self {
        filter.event_type = filter.event_type.map(|word| word.trim().to_lowercase());
        let (all_time, all_days) = ((Instant::MIN, Instant::MAX), (Instant::MIN.utc_day(), Instant::MAX.utc_day()));
        let last = |before: Option<Instant>| before.map(|before| before - 1);
        let days = narrowed(filter.fiscal_day, (filter.fiscal_day_from, filter.fiscal_day_to), all_days);
        let instants = narrowed(filter.event_ts, (filter.event_ts_from, last(filter.event_ts_before)), all_time);
        let keys = narrowed(filter.instant_key, (filter.instant_key_from, last(filter.instant_key_before)), all_time);

        let mut scan = Scan::new(Shelf::Changes, after.1.saturating_add(1), position.changes);
        scan.tag(filter.event_type.as_deref().map(Tag::EventType));
        scan.tag(filter.receiving_entity.as_deref().map(Tag::Entity));
        scan.tag(filter.winner_node.as_deref().map(Tag::Source));
        scan.tag(filter.quantity.map(Tag::Quantity));
        scan.tag(days.as_ref().filter(|days| days.start() == days.end()).map(|days| Tag::Day(*days.start())));
        scan.field("event_type", filter.event_type.as_ref());
        scan.field("receiving_entity", filter.receiving_entity.as_ref());
        scan.field("winner_node", filter.winner_node.as_ref());
        scan.field("quantity", filter.quantity);
        scan.field("fiscal_day", filter.fiscal_day);
        scan.field("event_ts", filter.event_ts);
        scan.field("instant_key", filter.instant_key);
        scan.filter.any_tag = caller.entity_tags();
        scan.filter.days = days.clone().filter(|days| days.start() != days.end());
        // No tolerance is longer than five minutes.
        scan.filter.instants = instants.clone().or(keys.as_ref().map(|keys| *keys.start()..=*keys.end() + 5 * MINUTE));
        Self { caller, filter, days, instants, instant_keys: keys, position, scan, after: Some(after) }
    }

    fn matches(&self, movement: &Movement) -> bool {
        let filter = &self.filter;
        self.caller.sees(&movement.receiving_entity)
            && passes(filter.movement_id.as_ref(), &movement.movement_id)
            && passes(filter.sku_id.as_deref(), movement.sku_id.as_str())
            && passes(filter.asn_id.as_deref(), movement.asn_id.as_str())
            && passes(filter.event_type.as_deref(), movement.event_type.as_str())
            && passes(filter.quantity.as_ref(), &movement.quantity)
            && passes(filter.receiving_entity.as_deref(), movement.receiving_entity.as_str())
            && passes(filter.winner_node.as_deref(), movement.winner_node.as_str())
            && self.days.as_ref().is_none_or(|days| days.contains(&movement.fiscal_day))
            && self.instants.as_ref().is_none_or(|instants| instants.contains(&movement.event_ts))
            && self.instant_keys.as_ref().is_none_or(|keys| keys.contains(&movement.instant_key))
    }

    /// Some more movements, about `wanted` at most and perhaps none. `None` at the end.
    pub async fn step(&mut self, view: &mut View, wanted: usize) -> Result<Option<Vec<(Place, Movement)>>> {
        let Some(after) = self.after else { return Ok(None) };
        let MovementFilter { movement_id, sku_id, asn_id, .. } = &self.filter;
        let (keys, is_last) = match (movement_id, sku_id, asn_id) {
            (None, None, None) => return self.step_through_changes(view, wanted).await.map(Some),
            (Some(id), ..) => {
                let line = view.first_booking(*id).await?.map(|first| LineId::new(&first.sku_id, &first.asn_id));
                (line.iter().map(LineId::key).collect_vec(), true)
            }
            (None, sku, asn) => {
                let limit = wanted.clamp(16, 512);
                let keys = store::lines::keys(&mut view.link, sku.as_deref(), asn.as_deref(), after.0, limit).await?;
                let is_last = keys.len() < limit;
                (keys, is_last)
            }
        };
        self.after = keys.last().filter(|_| !is_last).and_then(|last| Some((last.checked_add(1)?, 0)));
        let lines = store::lines::under_keys(&mut view.link, &keys, self.position.seq).await?;
        let movements = lines.iter().flat_map(|line| {
            let (key, tolerance) = (line.id.key(), view.rulebook.history.settings(line.policy_version).tolerance);
            line.movements(tolerance).map(move |movement| ((key, movement.movement_id.0), movement))
        });
        let wanted = movements.filter(|(place, movement)| *place > after && self.matches(movement));
        Ok(Some(wanted.sorted_by_key(|(place, _)| *place).collect()))
    }

    async fn step_through_changes(&mut self, view: &mut View, wanted: usize) -> Result<Vec<(Place, Movement)>> {
        let mut scan = std::mem::replace(&mut self.scan, Scan::new(Shelf::Changes, 1, 0));
        let is_match = |change: &Change| change.kind != ChangeKind::Withdrawn && self.matches(&change.movement);
        // A little more than is wanted, since some will turn out to be outdated.
        let found = scan.step(&mut view.link, wanted + wanted / 8, is_match).await?;
        self.after.take_if(|_| scan.is_done());
        self.scan = scan;
        let numbers = found.iter().map(|(_, change)| change.change as i64).collect_vec();
        let outdated = store::pages::superseded(&mut view.link, &numbers, self.position.changes).await?;
        let current = found.into_iter().filter(|(_, change)| outdated.binary_search(&(change.change as i64)).is_err());
        Ok(current.map(|(_, change)| ((0, change.change), change.movement)).collect())
    }
}

pub async fn list(
    app: Arc<App>,
    caller: Caller,
    filter: MovementFilter,
    paging: Paging,
) -> Result<Page<PricedMovement>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let (position, after) = view.resume(&paging, "movements", &filter).await?;
    let (mut ledger, mut found) = (Ledger::new(&caller, filter, position, after), Vec::new());
    while found.len() <= limit
        && let Some(more) = ledger.step(&mut view, limit + 1 - found.len()).await?
    {
        found.extend(more);
    }
    let mut page = Page::cut(found, limit, "movements", |(place, _)| (position, *place));
    let movements = page.items.drain(..).map(|(_, movement)| movement).collect();
    Ok(page.with(rates::price(&mut view, movements, position.seq).await?))
}
