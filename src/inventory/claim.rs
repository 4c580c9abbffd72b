//! What one report says, once its stamp is an instant and its node has a rank.

use std::sync::{Arc, LazyLock};

use crate::{
    model::{Failure, LineId, Name, Quantity, canonical_unit},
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
    /// The catalog's id, or else as the node spells it.
    pub sku: Name,
    pub asn: Name,
    pub is_in_catalog: bool,
    pub node: Name,
    pub event_type: Name,
    pub event_id: Name,
    pub entity: Name,
    /// False when the entity is only the policy's default.
    pub names_entity: bool,
    pub action: Action,
    pub trust: i32,
    /// How long after the fact its node may have stamped it.
    pub lag_s: u32,
    /// Its node confirms movements of this type, and never books one.
    pub only_confirms: bool,
    /// In the catalog's base unit, where it could be converted.
    pub quantity: Option<Quantity>,
    /// In a repeated hour, the first pass.
    pub moment: Option<Moment>,
    /// Of the named fields as they were sent, so that a redelivery is known under any later policy.
    pub fingerprint: u64,
    pub extras: Option<Arc<Extras>>,
}

/// What most reports lack, kept apart so that they stay small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub uom: Name,
    pub amount: Option<Quantity>,
    pub currency: Name,
    pub second_pass: Option<Moment>,
    pub fault: Option<Failure>,
    pub lot: Name,
    pub serial: Name,
    pub location: Name,
    /// Its `location` or its node's, if the policy declares that as a place.
    pub place: Name,
    /// The type of the EDI document that it came in. Each is an account of its own.
    pub document: Name,
    /// From a document that changes only some lines: the event id of the first like line that it does not list.
    pub next_event_id: Name,
    /// Further ids that its document gives the product, with `|` between them.
    pub other_skus: Name,
    pub reported: Option<Reported>,
    /// Without an event id: the columns that nothing reads, each with a hash of its text.
    pub unread: Vec<(Name, u32)>,
    /// Read again, its feed says that it is no movement.
    pub is_skipped: bool,
}

// With this, two copies of a report compare their extras by address.
impl Eq for Extras {}

/// What the node sent, where the catalog gave it another id, quantity or unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Reported {
    pub sku: Name,
    pub quantity: Option<Quantity>,
    pub uom: Name,
}

static NO_EXTRAS: LazyLock<Extras> = LazyLock::new(Extras::default);

impl Claim {
    pub fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or_else(|| &NO_EXTRAS)
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }

    pub fn fault(&self) -> Option<&Failure> {
        self.extras.as_ref()?.fault.as_ref()
    }

    /// Whether both carry one node's id for one event.
    pub fn shares_event_id(&self, other: &Self) -> bool {
        self.event_id == other.event_id
            && !self.event_id.is_empty()
            && self.node == other.node
            && self.event_type == other.event_type
            && self.reported_sku() == other.reported_sku()
    }

    /// A record that lacks one of the two ids can join no line, and waits on one of its own.
    pub fn line(&self) -> LineId {
        let stray = if self.sku.is_empty() || self.asn.is_empty() { self.fingerprint | 1 } else { 0 };
        LineId { stray, ..LineId::new(&self.sku, &self.asn) }
    }

    pub fn reported_sku(&self) -> &Name {
        self.extras().reported.as_ref().map_or(&self.sku, |reported| &reported.sku)
    }

    pub fn other_skus(&self) -> impl Iterator<Item = &str> {
        self.extras().other_skus.split('|').filter(|id| !id.is_empty())
    }

    /// The node, and the type of its document.
    pub fn account(&self) -> (&Name, &Name) {
        (&self.node, &self.extras().document)
    }

    /// What makes two reports of one account separate pallets, with or without an event id.
    pub fn pallet(&self) -> [&Name; 3] {
        let extras = self.extras();
        [&extras.lot, &extras.serial, &extras.location]
    }

    /// Whether every named field but the stamp and the action means the same.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let (extras, others) = (self.extras(), other.extras());
        (self.account(), &self.event_type, &self.event_id) == (other.account(), &other.event_type, &other.event_id)
            && (&self.entity, self.quantity) == (&other.entity, other.quantity)
            && (extras.amount, &extras.currency) == (others.amount, &others.currency)
            && (&self.sku, self.pallet()) == (&other.sku, other.pallet())
            && canonical_unit(&extras.uom) == canonical_unit(&others.uom)
    }

    /// The columns that nothing reads, and in which the two differ. One may come twice.
    pub fn unread_differences<'c>(&'c self, other: &'c Self) -> impl Iterator<Item = &'c Name> {
        let (own, others) = (&self.extras().unread, &other.extras().unread);
        let lacking =
            |from: &'c [(Name, u32)], within: &'c [(Name, u32)]| from.iter().filter(|it| !within.contains(it));
        lacking(own, others).chain(lacking(others, own)).map(|(name, _)| name)
    }

    /// Takes what tells a report from another from a fresh reading of its raw text.
    pub fn take_identity(&mut self, read: &Self) {
        self.fingerprint = read.fingerprint;
        let Extras { lot, serial, location, unread, .. } = read.extras().clone();
        if (read.pallet(), &unread) != (self.pallet(), &self.extras().unread) {
            let extras = self.extras_mut();
            (extras.lot, extras.serial, extras.location, extras.unread) = (lot, serial, location, unread);
        }
    }

    /// As a report of another product of the catalog.
    pub fn into_product(mut self, sku: &str) -> Self {
        let reported = Reported {
            sku: std::mem::replace(&mut self.sku, sku.into()),
            quantity: self.quantity,
            uom: self.extras().uom.clone(),
        };
        self.extras_mut().reported.get_or_insert(reported);
        self
    }

    /// Takes back what the catalog changed.
    pub fn into_reported(mut self) -> Self {
        if let Some(Reported { sku, quantity, uom }) =
            self.extras.as_mut().and_then(|extras| Arc::make_mut(extras).reported.take())
        {
            (self.sku, self.quantity, self.extras_mut().uom) = (sku, quantity, uom);
        }
        Self { is_in_catalog: false, ..self }
    }
}
