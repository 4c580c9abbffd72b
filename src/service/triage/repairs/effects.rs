//! What a repair changes, summed over its steps.

use bigdecimal::{BigDecimal, Zero};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    engine::Executed,
    log::{Action, Change, ChangeKind, Counter, DisputeStatus},
    model::{Id, Quantity, plain},
    service::triage::dead_letters::text,
    time::Day,
};

const EXAMPLES: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Effects {
    pub counts: RepairCounts,
    /// How the totals change, in order of day.
    pub quantity_by_day: Vec<DayEffect>,
    /// The first few bookings that change day.
    pub day_changes: Vec<DayChange>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct RepairCounts {
    pub records_read: usize,
    /// Records whose instant, day, trust or status changes.
    pub records_changed: usize,
    pub entries_cleared: usize,
    pub entries_opened: usize,
    pub bookings_added: usize,
    pub bookings_amended: usize,
    pub bookings_withdrawn: usize,
    /// Among the amended.
    pub bookings_changing_day: usize,
    /// Readings whose instant changes.
    pub readings_moved: usize,
    /// Lines left as they were because of a closed period.
    pub lines_skipped_closed: usize,
    /// Lines and readings left as they were because they reach outside the token's entities.
    pub lines_skipped_out_of_reach: usize,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct DayEffect {
    pub fiscal_day: Day,
    pub receiving_entity: String,
    pub event_type: String,
    pub uom: Option<String>,
    pub movements_change: i64,
    pub quantity_change: String,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct DayChange {
    pub movement_id: Id,
    pub sku_id: String,
    pub asn_id: String,
    pub event_type: String,
    pub quantity: Quantity,
    pub from: Day,
    pub to: Day,
}

impl Effects {
    pub fn add(&mut self, Executed { draft, action, repaired, .. }: &Executed) {
        let counts = &mut self.counts;
        counts.records_read += repaired.read;
        counts.records_changed += match action {
            Action::ReadingRepair { .. } => repaired.readings_changed,
            _ => draft.entries.iter().filter(|entry| entry.record.is_some()).count(),
        };
        counts.readings_moved += repaired.readings_moved;
        counts.lines_skipped_closed += repaired.skipped_closed;
        counts.lines_skipped_out_of_reach += repaired.out_of_reach;
        counts.entries_opened += draft.disputes.iter().filter(|it| draft.opens(it)).count();
        counts.entries_cleared += draft.disputes.iter().filter(|it| it.status == DisputeStatus::Cleared).count();
        draft.changes.iter().for_each(|change| self.add_change(change));
        for (key, sum) in draft.tallies.iter() {
            let Counter::Booked { event_type, uom } = &key.counter else { continue };
            let new = DayEffect {
                fiscal_day: key.day,
                receiving_entity: key.entity.to_string(),
                event_type: event_type.to_string(),
                uom: text(uom),
                movements_change: 0,
                quantity_change: "0".into(),
            };
            let days = &mut self.quantity_by_day;
            let place = days.binary_search_by(|day| day.key().cmp(&new.key()));
            let at = place.inspect_err(|at| days.insert(*at, new)).unwrap_or_else(|at| at);
            let quantity = days[at].quantity_change.parse::<BigDecimal>().unwrap_or_default() + &sum.quantity;
            days[at].movements_change += sum.count;
            days[at].quantity_change = plain(&quantity);
            if days[at].movements_change == 0 && quantity.is_zero() {
                days.remove(at);
            }
        }
    }

    fn add_change(&mut self, Change { kind, movement, previous, .. }: &Change) {
        match kind {
            ChangeKind::Booked => self.counts.bookings_added += 1,
            ChangeKind::Amended => self.counts.bookings_amended += 1,
            ChangeKind::Withdrawn => self.counts.bookings_withdrawn += 1,
        }
        let Some(previous) = previous.as_ref().filter(|previous| previous.fiscal_day != movement.fiscal_day) else {
            return;
        };
        self.counts.bookings_changing_day += 1;
        if self.day_changes.len() < EXAMPLES {
            self.day_changes.push(DayChange {
                movement_id: movement.movement_id,
                sku_id: movement.sku_id.to_string(),
                asn_id: movement.asn_id.to_string(),
                event_type: movement.event_type.to_string(),
                quantity: movement.quantity,
                from: previous.fiscal_day,
                to: movement.fiscal_day,
            });
        }
    }
}

impl DayEffect {
    fn key(&self) -> (Day, &str, &str, Option<&str>) {
        (self.fiscal_day, &self.receiving_entity, &self.event_type, self.uom.as_deref())
    }
}
