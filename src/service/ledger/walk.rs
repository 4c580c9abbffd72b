//! Walks the booked movements that pass a filter: through their lines if it names any, or else through the changes.

use std::{collections::VecDeque, ops::RangeInclusive};

use itertools::Itertools;

use super::movements::{MovementFilter, Position};
use crate::{
    log::{CURRENT_DAY, Change, ChangeKind, Counter, Metric, Movement, STRETCH_CHANGES, Tag, changes_of_stretch},
    model::{Id, LineId, Scope},
    service::{
        Result, View,
        access::Caller,
        filters::{in_lower_case, narrowed_days, narrowed_instants, passes, passes_id},
        paging::MAX_LIMIT,
        scan::Scan,
    },
    store::{self, pages::PageTable},
    time::{Day, Instant, MINUTE},
};

const LONGEST_TOLERANCE: i64 = 5 * MINUTE;

/// Where a movement stands in a listing: its line's key and its id, or 0 and its latest change.
pub type Place = (i64, u64);
pub const START: Place = (i64::MIN, 0);

pub struct Ledger<'c> {
    sought: Sought<'c>,
    position: Position,
    /// `None` at the end.
    after: Option<Place>,
    scan: Scan,
    /// How many of the changes that matched were outdated.
    outdated: usize,
    /// Once they are looked up: the later runs of changes in which the filter's winner has bookings that stand.
    runs: Option<VecDeque<RangeInclusive<u64>>>,
}

struct Sought<'c> {
    caller: &'c Caller,
    filter: MovementFilter,
    days: Option<RangeInclusive<Day>>,
    instants: Option<RangeInclusive<Instant>>,
    instant_keys: Option<RangeInclusive<Instant>>,
}

impl<'c> Sought<'c> {
    fn new(caller: &'c Caller, mut filter: MovementFilter) -> Self {
        filter.event_type = in_lower_case(filter.event_type);
        Self {
            caller,
            days: narrowed_days(filter.fiscal_day, filter.fiscal_day_from, filter.fiscal_day_to),
            instants: narrowed_instants(filter.event_ts, filter.event_ts_from, filter.event_ts_before),
            instant_keys: narrowed_instants(filter.instant_key, filter.instant_key_from, filter.instant_key_before),
            filter,
        }
    }

    fn scan(&self, first: u64, last: u64) -> Scan {
        let (filter, mut scan) = (&self.filter, Scan::new(PageTable::Changes, self.caller.scope(), first, last));
        scan.tag(filter.event_type.as_deref().map(Tag::EventType));
        scan.tag(filter.receiving_entity.as_deref().map(Tag::Entity));
        scan.tag(filter.winner_node.as_deref().map(Tag::Source));
        scan.tag(filter.quantity.map(Tag::Quantity));
        scan.field("event_type", filter.event_type.as_ref());
        scan.field("receiving_entity", filter.receiving_entity.as_ref());
        scan.field("winner_node", filter.winner_node.as_ref());
        scan.field("quantity", filter.quantity);
        scan.field("event_ts", filter.event_ts);
        scan.field("instant_key", filter.instant_key);
        scan.fiscal_days(self.days.clone());
        let of_keys = self.instant_keys.as_ref().map(|keys| *keys.start()..=*keys.end() + LONGEST_TOLERANCE);
        scan.filter.instants = self.instants.clone().or(of_keys);
        scan
    }

    fn matches(&self, movement: &Movement) -> bool {
        let filter = &self.filter;
        self.caller.sees(&movement.receiving_entity)
            && passes(filter.movement_id.as_ref(), &movement.movement_id)
            && passes_id(filter.sku_id.as_deref(), movement.sku_id.as_str())
            && passes_id(filter.asn_id.as_deref(), movement.asn_id.as_str())
            && passes(filter.event_type.as_deref(), movement.event_type.as_str())
            && passes(filter.quantity.as_ref(), &movement.quantity)
            && passes(filter.receiving_entity.as_deref(), movement.receiving_entity.as_str())
            && passes(filter.winner_node.as_deref(), movement.winner_node.as_str())
            && self.days.as_ref().is_none_or(|days| days.contains(&movement.fiscal_day))
            && self.instants.as_ref().is_none_or(|instants| instants.contains(&movement.event_ts))
            && self.instant_keys.as_ref().is_none_or(|keys| keys.contains(&movement.instant_key))
    }
}

impl<'c> Ledger<'c> {
    pub fn new(caller: &'c Caller, filter: MovementFilter, position: Position, after: Place) -> Self {
        let sought = Sought::new(caller, filter);
        let scan = sought.scan(after.1.saturating_add(1), position.changes);
        Self { sought, position, after: Some(after), scan, outdated: 0, runs: None }
    }

    /// Passes over the pages of changes that lack this tag.
    pub fn on_pages_with(mut self, tag: Tag) -> Self {
        self.scan.tag(Some(tag));
        self
    }

    /// Some more movements, about `wanted` and perhaps none. `None` at the end.
    pub async fn step(&mut self, view: &mut View, wanted: usize) -> Result<Option<Vec<(Place, Movement)>>> {
        let Some(after) = self.after else { return Ok(None) };
        let MovementFilter { movement_id, sku_id, asn_id, .. } = &self.sought.filter;
        let (keys, is_last) = match (movement_id, sku_id, asn_id) {
            (None, None, None) => return self.step_through_changes(view, wanted).await.map(Some),
            (Some(id), ..) => (view.line_of(*id).await?.iter().map(LineId::key).collect_vec(), true),
            (None, sku, asn) => {
                let limit = wanted.clamp(16, 512);
                let keys = store::lines::keys(&mut view.conn, sku.as_deref(), asn.as_deref(), after.0, limit).await?;
                let is_last = keys.len() < limit;
                (keys, is_last)
            }
        };
        self.after = keys.last().filter(|_| !is_last).and_then(|last| Some((last.checked_add(1)?, 0)));
        let lines = store::lines::under_keys(&mut view.conn, &keys, self.position.seq).await?;
        let movements = lines.iter().flat_map(|line| {
            let (key, tolerance) = (line.id.key(), view.rulebook.history.settings(line.policy_version).tolerance);
            line.movements(tolerance).map(move |movement| ((key, movement.movement_id.0), movement))
        });
        let wanted = movements.filter(|(place, movement)| *place > after && self.sought.matches(movement));
        Ok(Some(wanted.sorted_by_key(|(place, _)| *place).collect()))
    }

    async fn step_through_changes(&mut self, view: &mut View, wanted: usize) -> Result<Vec<(Place, Movement)>> {
        let is_match = |change: &Change| change.kind != ChangeKind::Withdrawn && self.sought.matches(&change.movement);
        // More than is wanted, since some will turn out to be outdated.
        let spare = (wanted / 8).max(self.outdated.min(MAX_LIMIT));
        let mut found = self.scan.step(&mut view.conn, wanted + spare, is_match).await?;
        let numbers = found.iter().map(|(_, change)| change.change as i64).collect_vec();
        let outdated = store::pages::superseded(&mut view.conn, &numbers, self.position.changes).await?;
        found.retain(|(_, change)| outdated.binary_search(&(change.change as i64)).is_err());
        self.outdated += outdated.len();

        if let Some(winner) = &self.sought.filter.winner_node
            && self.runs.is_none()
            && outdated.len() > found.len()
        {
            self.runs = Some(view.runs_won_by(winner, self.scan.rest(), self.position).await?);
        } else if !self.scan.is_done() {
            return Ok(placed(found));
        }
        match self.runs.as_mut().and_then(VecDeque::pop_front) {
            Some(run) => self.scan.move_to(run),
            None => self.after = None,
        }
        Ok(placed(found))
    }
}

fn placed(changes: Vec<(Id, Change)>) -> Vec<(Place, Movement)> {
    changes.into_iter().map(|(_, change)| ((0, change.change), change.movement)).collect()
}

impl View {
    /// The line on which the movement was booked.
    pub async fn line_of(&mut self, id: Id) -> Result<Option<LineId>> {
        let mut scan = Scan::new(PageTable::Changes, &Scope::ALL, id.0, id.0.min(self.head.changes));
        let found = scan.take(&mut self.conn, 1, |change: &Change| change.movement.movement_id == id).await?;
        Ok(found.first().map(|(_, first)| LineId::new(&first.movement.sku_id, &first.movement.asn_id)))
    }

    /// The parts of `changes` that may hold a booking of this node which stood at `position`.
    async fn runs_won_by(
        &mut self,
        node: &str,
        changes: RangeInclusive<u64>,
        position: Position,
    ) -> Result<VecDeque<RangeInclusive<u64>>> {
        let standing = self.tallies(&Scope::only(node), &[Metric::Standing], CURRENT_DAY..=CURRENT_DAY).await?;
        let standing = standing.into_iter().filter_map(|(key, _)| match key.counter {
            Counter::Standing { stretch } => Some(stretch),
            _ => None,
        });
        // The counts may be newer than the position, and then lack what has been outdated since.
        let mut stretches = match store::log::head(&mut self.conn).await?.changes > position.changes {
            true => store::pages::outdated_since(&mut self.conn, position.changes, STRETCH_CHANGES).await?,
            false => Vec::new(),
        };
        stretches.extend(standing);
        let runs = stretches.into_iter().sorted_unstable().dedup().map(changes_of_stretch).coalesce(|one, next| {
            if one.end() + 1 == *next.start() { Ok(*one.start()..=*next.end()) } else { Err((one, next)) }
        });
        let within = runs.map(|run| *run.start().max(changes.start())..=*run.end().min(changes.end()));
        Ok(within.filter(|run| !run.is_empty()).collect())
    }
}
