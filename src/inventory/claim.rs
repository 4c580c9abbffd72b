//! What one report says, once its stamp is an instant and its node has a rank.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Name,
    failure::Failure,
    quantity::Quantity,
    time::{Day, Instant},
};

/// A SKU on a shipping notice. An id that could not be read is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LineId {
    pub sku: Name,
    pub asn: Name,
    /// Not 0 for a record that can join no line. It waits on one of its own, named by its fingerprint.
    pub stray: u64,
}

impl LineId {
    pub fn new(sku: &str, asn: &str) -> Self {
        Self { sku: sku.into(), asn: asn.into(), stray: 0 }
    }

    /// Finds candidates only. The ASN leads, so that lines which arrive together sit together in the index.
    pub fn key(&self) -> i64 {
        let asn = if self.asn.is_empty() { self.stray } else { xxh3_64(self.asn.as_bytes()) };
        (asn & !0xffff_ffff | (xxh3_64(self.sku.as_bytes()) ^ self.stray) & 0xffff_ffff) as i64
    }

    /// The keys of every line of the same ASN.
    pub fn keys_beside(key: i64) -> RangeInclusive<i64> {
        key & !0xffff_ffff..=key | 0xffff_ffff
    }

    pub fn sku_key(sku: &str) -> i64 {
        xxh3_64(sku.as_bytes()) as i64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Action {
    #[default]
    Report,
    Correct,
    Cancel,
}

/// Text that is missing or could not be read is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    #[serde(with = "postcard::fixint::le")]
    pub fingerprint: u64,
    pub rare: Option<Box<Rare>>,
}

/// What most reports lack, kept apart so that they stay small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rare {
    pub uom: Name,
    pub amount: Option<Quantity>,
    pub currency: Name,
    pub second_pass: Option<Moment>,
    pub fault: Option<Failure>,
}

static NOTHING_RARE: Rare =
    Rare { uom: Name::const_new(""), amount: None, currency: Name::const_new(""), second_pass: None, fault: None };

impl Claim {
    pub fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&NOTHING_RARE)
    }

    pub fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn fault(&self) -> Option<&Failure> {
        self.rare().fault.as_ref()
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
        let (unit, other_unit) = (&self.rare().uom, &other.rare().uom);
        self.quantity == other.quantity
            && (unit.is_empty() || other_unit.is_empty() || unit.eq_ignore_ascii_case(other_unit))
            && (!self.names_entity || !other.names_entity || self.entity == other.entity)
    }

    /// Whether every named field but the stamp means the same.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let (rare, other_rare) = (self.rare(), other.rare());
        (&self.node, &self.event_type, &self.event_id) == (&other.node, &other.event_type, &other.event_id)
            && (&self.entity, self.action, self.quantity) == (&other.entity, other.action, other.quantity)
            && (rare.amount, &rare.currency) == (other_rare.amount, &other_rare.currency)
            && rare.uom.eq_ignore_ascii_case(&other_rare.uom)
    }
}
