//! The evidence that each movement near a period's end is on the right side of it.

use std::{ops::RangeInclusive, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use utoipa::{IntoParams, ToSchema};

use super::{
    closing::{days_of_period, entity_named},
    movements::{MovementFilter, Position},
    transit::{self, TransitFilter},
    walk::Ledger,
};
use crate::{
    inventory::{Line, Report},
    log::{Action, Change, ChangeKind, Movement},
    model::{Id, LineId, Quantity, Scope},
    service::{
        App, Error, Result, View,
        access::Caller,
        filters::passes,
        paging::{Page, Paging},
        scan::Scan,
        triage::dead_letters::text,
    },
    store::{self, pages::PageTable},
    time::{Day, Instant},
};

const AT_ONCE: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum CutOffSection {
    /// One row for each node's report of each movement within `days` of the period's end.
    #[default]
    NearEnd,
    /// What occurred in the period and was booked after it, or occurred before it and was booked in it.
    BookedLater,
    /// Dispatched less received at the period's end.
    InTransit,
    /// Every change to the period's bookings since it was first closed.
    ChangedAfterClose,
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CutOffQuery {
    pub entity: String,
    /// The default is the first of the month of `period_end`.
    pub period_start: Option<Day>,
    /// Inclusive.
    pub period_end: Day,
    /// How many fiscal days on either side of the end count as near it.
    #[param(minimum = 1, maximum = 366, default = 5)]
    pub days: Option<u32>,
    /// Without it, all four in turn.
    pub section: Option<CutOffSection>,
}

/// A field that its section has no use for is null.
#[derive(Clone, Default, Serialize, ToSchema)]
pub struct CutOffRow {
    pub section: CutOffSection,
    pub movement_id: Option<Id>,
    pub sku_id: String,
    pub asn_id: String,
    pub event_type: String,
    /// The movement's, or what is in transit.
    pub quantity: String,
    pub uom: Option<String>,
    pub amount: Option<Quantity>,
    pub currency: Option<String>,
    pub event_ts: Instant,
    pub fiscal_day: Day,
    /// Its true day, if it was booked on a later one.
    pub occurred_on: Option<Day>,
    pub node: Option<String>,
    pub report_id: Option<Id>,
    /// Whether this is the report that is booked. The others confirm it, or were overruled.
    pub is_booked: Option<bool>,
    pub reported_quantity: Option<Quantity>,
    /// The node's stamp as it was sent.
    pub raw_ts: Option<String>,
    pub utc_offset_s: Option<i32>,
    /// The day that the node's own stamp shows.
    pub local_day: Option<Day>,
    /// Whether that day and the fiscal day lie on different sides of the period's end.
    pub crosses_end: Option<bool>,
    pub change: Option<ChangeKind>,
    pub previous_quantity: Option<Quantity>,
    pub previous_fiscal_day: Option<Day>,
    pub changed_at: Option<Instant>,
    pub changed_by: Option<String>,
    pub cause: Option<String>,
    /// The audit entry that opens the act which made the change.
    pub seq: Option<Id>,
}

impl CutOffRow {
    fn of(section: CutOffSection, movement: &Movement) -> Self {
        Self {
            section,
            movement_id: Some(movement.movement_id),
            sku_id: movement.sku_id.to_string(),
            asn_id: movement.asn_id.to_string(),
            event_type: movement.event_type.to_string(),
            quantity: movement.quantity.to_string(),
            uom: text(&movement.uom),
            amount: movement.amount,
            currency: text(&movement.currency),
            event_ts: movement.event_ts,
            fiscal_day: movement.fiscal_day,
            occurred_on: movement.occurred_on,
            node: text(&movement.winner_node),
            ..Self::default()
        }
    }
}

/// A row's section, its change, and its place among that change's rows.
type Place = (CutOffSection, u64, usize);

/// One section's rows from a change on.
struct Part<'r> {
    caller: &'r Caller,
    entity: &'r str,
    period: RangeInclusive<Day>,
    position: Position,
    from: u64,
    /// That many of the changes that give rows, or all that are left.
    wanted: usize,
}

pub async fn list(app: Arc<App>, caller: Caller, query: CutOffQuery, paging: Paging) -> Result<Page<CutOffRow>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    entity_named(&view.rulebook.policy, &caller, &query.entity)?;
    let (period, days) = (days_of_period(query.period_start, query.period_end)?, query.days.unwrap_or(5));
    if !(1..=366).contains(&days) {
        return Err(Error::Malformed("query parameter days: must be 1 to 366".into()));
    }
    let (position, after) = match paging.key::<(Position, Place)>("cut-off")? {
        Some((position, _)) if position.seq > view.head.seq => return Err(super::changes::ahead_of_the_log()),
        Some((position, after)) => (position, Some(after)),
        None => (view.position(None, None).await?, None),
    };
    let mut found = Vec::new();
    let is_left = |section: &CutOffSection| after.is_none_or(|(reached, ..)| reached <= *section);
    for section in CutOffSection::iter().filter(is_left).filter(|it| passes(query.section.as_ref(), it)).collect_vec() {
        if found.len() > limit {
            break;
        }
        let from = after.filter(|(reached, ..)| *reached == section).map_or(1, |(_, change, _)| change.max(1));
        // The change that the last page ended on may have no row left.
        let wanted = limit + 2 - found.len();
        let part = Part { caller: &caller, entity: &query.entity, period: period.clone(), position, from, wanted };
        let rows = match section {
            CutOffSection::NearEnd => part.near_end(&mut view, days as i32).await?,
            CutOffSection::BookedLater => part.booked_later(&mut view).await?,
            CutOffSection::InTransit => part.in_transit(&mut view).await?,
            CutOffSection::ChangedAfterClose => part.changed_after_close(&mut view).await?,
        };
        let mut last = (section, 0, 0);
        for (change, row) in rows {
            last = (section, change, if last.1 == change { last.2 + 1 } else { 0 });
            found.extend((Some(last) > after).then_some((last, row)));
        }
    }
    let mut page = Page::cut(found, limit, "cut-off", |(place, _)| (position, *place));
    let items = page.items.drain(..).map(|(_, row)| row).collect();
    Ok(page.with(items))
}

impl Part<'_> {
    async fn movements(
        &self,
        view: &mut View,
        filter: MovementFilter,
        keep: impl Fn(&Movement) -> bool + Send,
    ) -> Result<Vec<(u64, Movement)>> {
        let filter = MovementFilter { receiving_entity: Some(self.entity.into()), ..filter };
        let (mut ledger, mut found) = (Ledger::new(self.caller, filter, self.position, (0, self.from - 1)), Vec::new());
        while found.len() < self.wanted
            && let Some(more) = ledger.step(view, self.wanted.min(AT_ONCE)).await?
        {
            found.extend(more.into_iter().filter(|(_, it)| keep(it)).map(|((_, change), it)| (change, it)));
        }
        found.truncate(self.wanted);
        Ok(found)
    }

    async fn near_end(&self, view: &mut View, days: i32) -> Result<Vec<(u64, CutOffRow)>> {
        let end = *self.period.end();
        let near = MovementFilter {
            fiscal_day_from: Some(end + 1 - days),
            fiscal_day_to: Some(end + days),
            ..Default::default()
        };
        let movements = self.movements(view, near, |_| true).await?;
        let ids = movements.iter().map(|(_, it)| LineId::new(&it.sku_id, &it.asn_id)).unique().collect_vec();
        let lines = store::lines::load(&mut view.conn, ids, self.position.seq).await?;
        let mut witnesses: HashMap<Id, Vec<&Report>> = lines.iter().flat_map(Line::witnesses).collect();
        let (mut rows, mut sides) = (Vec::new(), Vec::new());
        for (change, movement) in &movements {
            let reports = witnesses.remove(&movement.movement_id).unwrap_or_default();
            for report in
                reports.into_iter().filter(|it| it.standing.booking.is_some() || self.caller.sees(&it.claim.entity))
            {
                let row = CutOffRow {
                    node: text(&report.claim.node),
                    report_id: Some(report.id()),
                    is_booked: Some(report.standing.booking.is_some()),
                    reported_quantity: report.claim.quantity,
                    local_day: report.local_day(),
                    crosses_end: report.local_day().map(|day| (day <= end) != (movement.fiscal_day <= end)),
                    ..CutOffRow::of(CutOffSection::NearEnd, movement)
                };
                rows.push((*change, row));
                sides.push(report.as_candidate(None));
            }
        }
        let sent = view.show_candidates(self.caller, &sides.iter().collect_vec()).await?;
        for ((_, row), sent) in rows.iter_mut().zip(sent) {
            (row.raw_ts, row.utc_offset_s) = (sent.raw_ts, sent.utc_offset_s);
        }
        Ok(rows)
    }

    async fn booked_later(&self, view: &mut View) -> Result<Vec<(u64, CutOffRow)>> {
        let (start, end) = self.period.clone().into_inner();
        // Two days more than any zone needs, since the entity's may have changed.
        let before = Some((end + 3).utc_start().min(Instant::MAX));
        let filter = MovementFilter { fiscal_day_from: Some(start), event_ts_before: before, ..Default::default() };
        let crosses =
            |it: &Movement| it.occurred_on.is_some_and(|day| self.period.contains(&day) != (it.fiscal_day <= end));
        let movements = self.movements(view, filter, |it| crosses(it) && it.occurred_on <= Some(end)).await?;
        Ok(movements.iter().map(|(change, it)| (*change, CutOffRow::of(CutOffSection::BookedLater, it))).collect())
    }

    async fn in_transit(&self, view: &mut View) -> Result<Vec<(u64, CutOffRow)>> {
        let (receiving_entity, on) = (Some(self.entity.into()), Some(*self.period.end()));
        let filter = TransitFilter { receiving_entity, on, ..TransitFilter::default() };
        let found =
            transit::by_dispatch(view, self.caller, &filter, (self.position, (0, self.from - 1)), self.wanted).await?;
        let rows = found.into_iter().map(|((_, change), it)| {
            let row = CutOffRow {
                section: CutOffSection::InTransit,
                sku_id: it.sku_id,
                asn_id: it.asn_id,
                event_type: "dispatch".into(),
                quantity: it.quantity,
                uom: it.uom,
                event_ts: it.dispatched_at,
                fiscal_day: it.dispatch_day,
                ..CutOffRow::default()
            };
            (change, row)
        });
        Ok(rows.collect())
    }

    async fn changed_after_close(&self, view: &mut View) -> Result<Vec<(u64, CutOffRow)>> {
        let closings = view.rulebook.history.closings().of(self.entity);
        let first_close = closings.iter().find(|it| it.to >= Some(*self.period.end())).map(|it| it.version);
        let Some(close) = store::amendments::acts_of(&mut view.conn, first_close.as_slice()).await?.pop() else {
            return Ok(Vec::new());
        };
        let first = self.from.max(view.position(Some(close.act.0), None).await?.changes + 1);
        // Pages are not indexed by the days that their changes take a booking from, so all of the entity's are read.
        let mut scan = Scan::new(PageTable::Changes, &Scope::only(self.entity), first, self.position.changes);
        let is_ours = |it: &Movement| it.receiving_entity == self.entity;
        let is_in = |it: &Movement| is_ours(it) && self.period.contains(&it.fiscal_day);
        let touches = |change: &Change| is_in(&change.movement) || change.previous.as_deref().is_some_and(is_in);
        let changes = scan.take(&mut view.conn, self.wanted, touches).await?;
        let numbers = changes.iter().map(|(act, _)| *act).dedup().collect_vec();
        let acts: HashMap<_, _> =
            store::log::acts(&mut view.conn, &numbers).await?.into_iter().map(|it| (it.act, it)).collect();
        let rows = changes.iter().map(|(number, Change { change, kind, movement, previous, .. })| {
            // A booking that moves between entities is a new one to the one and withdrawn from the other.
            let (kind, movement, previous) = match previous.as_deref() {
                Some(previous) if !is_ours(movement) => (ChangeKind::Withdrawn, previous, None),
                Some(previous) if !is_ours(previous) => (ChangeKind::Booked, movement, None),
                previous => (*kind, movement, previous),
            };
            let act = acts.get(number);
            let row = CutOffRow {
                change: Some(kind),
                previous_quantity: previous.map(|it| it.quantity),
                previous_fiscal_day: previous.map(|it| it.fiscal_day),
                changed_at: act.map(|act| act.at),
                changed_by: act.map(|act| act.actor.clone()),
                cause: act.map(|act| cause(*number, &act.action)),
                seq: Some(*number),
                ..CutOffRow::of(CutOffSection::ChangedAfterClose, movement)
            };
            (*change, row)
        });
        Ok(rows.collect())
    }
}

/// Without a ruling's note and fields, which may tell of another entity's record. The audit has them.
fn cause(act: Id, action: &Action) -> String {
    let (cause, overrides) = match action {
        Action::Batch(_) => (format!("batch {act}"), false),
        Action::Repair { repair_id, override_closed, .. } => (format!("repair {repair_id}"), *override_closed),
        Action::Ruling { ruling, .. } => {
            (format!("the ruling {} on dead letter {}", ruling.action, ruling.dlq_id), ruling.override_closed)
        }
        _ => (format!("audit entry {act}"), false),
    };
    let proposer = action.proposed_by().map(|actor| format!(", proposed by {actor}")).unwrap_or_default();
    format!("{cause}{}{proposer}", if overrides { ", overriding closed periods" } else { "" })
}
