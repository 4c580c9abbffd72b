//! What one report says, once its stamp is an instant and its node has a rank.

use crate::{
    model::{Failure, Name, Quantity},
    time::{Day, Instant},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub instant: Instant,
    pub fiscal_day: Day,
    /// Of the node's own clock, in seconds. `None` for a date alone, which matches other reports by day.
    pub offset: Option<i32>,
}

impl Moment {
    pub fn is_date(&self) -> bool {
        self.offset.is_none()
    }

    pub fn local_day(&self) -> Day {
        self.offset.map_or(self.fiscal_day, |offset| self.instant.at_offset(offset).day())
    }

    pub fn is_near(&self, other: &Self, tolerance: i64) -> bool {
        match self.is_date() || other.is_date() {
            true => self.fiscal_day == other.fiscal_day,
            false => self.instant.distance(other.instant) <= tolerance,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Report,
    Correct,
    Cancel,
}

/// Text that is missing or could not be read is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub node: Name,
    pub event_type: Name,
    pub event_id: Name,
    pub entity: Name,
    /// False when the entity is only the policy's default.
    pub names_entity: bool,
    pub action: Action,
    pub trust: i32,
    pub quantity: Option<Quantity>,
    /// In a repeated hour, the first pass.
    pub moment: Option<Moment>,
    /// Of the named fields as they were sent, so that a redelivery is known under any later policy.
    pub fingerprint: u64,
    pub extras: Option<Box<Extras>>,
}

/// What most reports lack, kept apart so that they stay small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub uom: Name,
    pub amount: Option<Quantity>,
    pub currency: Name,
    pub second_pass: Option<Moment>,
    pub fault: Option<Failure>,
}

static NO_EXTRAS: Extras =
    Extras { uom: Name::const_new(""), amount: None, currency: Name::const_new(""), second_pass: None, fault: None };

impl Claim {
    pub fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(&NO_EXTRAS)
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn fault(&self) -> Option<&Failure> {
        self.extras().fault.as_ref()
    }

    /// Whether both carry one node's id for one event.
    pub fn shares_event_id(&self, other: &Self) -> bool {
        self.event_id == other.event_id
            && !self.event_id.is_empty()
            && self.node == other.node
            && self.event_type == other.event_type
    }

    /// Whether the two can be one movement without a dispute. What one leaves unsaid contradicts nothing.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let (unit, other_unit) = (&self.extras().uom, &other.extras().uom);
        self.quantity == other.quantity
            && (unit.is_empty() || other_unit.is_empty() || unit.eq_ignore_ascii_case(other_unit))
            && (!self.names_entity || !other.names_entity || self.entity == other.entity)
    }

    /// Whether every named field but the stamp means the same.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let (extras, other_rare) = (self.extras(), other.extras());
        (&self.node, &self.event_type, &self.event_id) == (&other.node, &other.event_type, &other.event_id)
            && (&self.entity, self.action, self.quantity) == (&other.entity, other.action, other.quantity)
            && (extras.amount, &extras.currency) == (other_rare.amount, &other_rare.currency)
            && extras.uom.eq_ignore_ascii_case(&other_rare.uom)
    }
}
