//! What is booked, and the changes that an ERP posts from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    inventory::{Line, Report},
    model::{Id, LineId, Name, Quantity},
    time::{Day, Instant},
};

/// One physical movement, as its winning report tells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Booking)]
pub struct Movement {
    /// Stays the same when the winner changes.
    pub movement_id: Id,
    #[schema(value_type = String, example = "SKU-1")]
    pub sku_id: Name,
    #[schema(value_type = String, example = "ASN-7")]
    pub asn_id: Name,
    #[schema(value_type = String, example = "receipt")]
    pub event_type: Name,
    #[schema(value_type = String, example = "us")]
    pub receiving_entity: Name,
    #[schema(value_type = String, example = "memphis")]
    pub winner_node: Name,
    pub fiscal_day: Day,
    pub event_ts: Instant,
    /// `event_ts` floored to the tolerance.
    pub instant_key: Instant,
    pub quantity: Quantity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub uom: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<Quantity>,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub currency: Name,
}

/// `day` marks a report that gave a date alone. Its instant is the start of that fiscal day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Day,
}

impl Movement {
    pub fn of(line: &LineId, winner: &Report, movement_id: Id, tolerance: i64) -> Self {
        let (claim, moment) = (&winner.claim, winner.moment().unwrap_or_default());
        Self {
            movement_id,
            sku_id: line.sku.clone(),
            asn_id: line.asn.clone(),
            event_type: claim.event_type.clone(),
            receiving_entity: claim.entity.clone(),
            winner_node: claim.node.clone(),
            fiscal_day: moment.fiscal_day,
            event_ts: moment.instant,
            instant_key: moment.instant.floor(tolerance),
            quantity: claim.quantity.unwrap_or_default(),
            precision: moment.is_date().then_some(Precision::Day),
            uom: claim.extras().uom.clone(),
            amount: claim.extras().amount,
            currency: claim.extras().currency.clone(),
        }
    }
}

impl Line {
    pub fn movements(&self, tolerance: i64) -> impl Iterator<Item = Movement> {
        let booked = self.reports.iter().filter_map(|report| Some((report, report.standing.booking?)));
        booked.map(move |(winner, booking)| Movement::of(&self.id, winner, booking.movement, tolerance))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ChangeKind {
    Booked,
    Amended,
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Gapless, in commit order. A movement's id is the number of the change that booked it.
    pub change: u64,
    pub kind: ChangeKind,
    pub movement: Movement,
    /// What an amendment replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Box<Movement>>,
    /// The change that this one outdates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<u64>,
}
