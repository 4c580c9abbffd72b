//! What is booked, and the changes that an ERP posts from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    inventory::{Booking, Line, Report},
    model::{Id, Name, Quantity},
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
    /// The winning report's.
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub event_id: Name,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub lot: Name,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub location: Name,
    /// Its true fiscal day, if that was closed and it is booked on an open one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occurred_on: Option<Day>,
    /// What the winner sent, where the catalog gave it another id or unit.
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub reported_sku_id: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported_quantity: Option<Quantity>,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    #[schema(value_type = String)]
    pub reported_uom: Name,
}

/// `day` marks a report that gave a date alone. Its instant is the start of that fiscal day.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Day,
}

impl Movement {
    pub fn of(winner: &Report, booking: Booking, tolerance: i64) -> Self {
        let (claim, extras, moment) = (&winner.claim, winner.claim.extras(), winner.moment().unwrap_or_default());
        let ((amount, currency), posted_on) = (winner.value(), winner.circumstances().posted_on);
        let detail = |name: &Name| if booking.has_details { name.clone() } else { Name::default() };
        let converted = extras.reported.as_ref().filter(|it| (it.quantity, &it.uom) != (claim.quantity, &extras.uom));
        Self {
            movement_id: booking.movement,
            sku_id: claim.sku.clone(),
            asn_id: claim.asn.clone(),
            event_type: claim.event_type.clone(),
            receiving_entity: winner.entity().clone(),
            winner_node: claim.node.clone(),
            fiscal_day: posted_on.unwrap_or(moment.fiscal_day),
            event_ts: moment.instant,
            instant_key: moment.instant.floor(tolerance),
            quantity: winner.quantity(),
            precision: moment.is_date().then_some(Precision::Day),
            uom: winner.uom().clone(),
            amount,
            currency: currency.into(),
            event_id: detail(&claim.event_id),
            lot: detail(&extras.lot),
            location: detail(if extras.location.is_empty() { &extras.place } else { &extras.location }),
            occurred_on: posted_on.map(|_| moment.fiscal_day),
            reported_sku_id: Some(claim.reported_sku()).filter(|sku| **sku != claim.sku).cloned().unwrap_or_default(),
            reported_quantity: converted.and_then(|reported| reported.quantity),
            reported_uom: converted.map(|reported| reported.uom.clone()).unwrap_or_default(),
        }
    }
}

impl Line {
    pub fn movements(&self, tolerance: i64) -> impl Iterator<Item = Movement> {
        self.reports.iter().filter_map(move |winner| Some(Movement::of(winner, winner.standing.booking?, tolerance)))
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
