//! What the segments above and in one line of a document say, in terms that both syntaxes share.

use smallvec::SmallVec;

use super::{edifact, segments::Segment, stamps::Stamp, x12};

/// More ids than this are not kept for one line.
const MAX_PRODUCT_IDS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
pub enum Kind {
    #[strum(serialize = "856")]
    ShipNotice,
    #[strum(serialize = "945")]
    WarehouseShipment,
    #[strum(serialize = "861")]
    ReceivingAdvice,
    #[strum(serialize = "944")]
    WarehouseReceipt,
    #[strum(serialize = "810")]
    Invoice,
    #[strum(serialize = "DESADV")]
    Desadv,
    #[strum(serialize = "RECADV")]
    Recadv,
    #[strum(serialize = "INVOIC")]
    Invoic,
}

impl Kind {
    pub fn event_type(self) -> &'static str {
        match self {
            Self::ShipNotice | Self::WarehouseShipment | Self::Desadv => "dispatch",
            Self::ReceivingAdvice | Self::WarehouseReceipt | Self::Recadv => "receipt",
            Self::Invoice | Self::Invoic => "invoice",
        }
    }

    pub(super) fn is_edifact(self) -> bool {
        matches!(self, Self::Desadv | Self::Recadv | Self::Invoic)
    }
}

/// What a document does to the earlier ones of its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    #[default]
    Original,
    /// Says again what was said before.
    Copy,
    /// Corrects the lines that it has, and leaves the others.
    Change,
    Replace,
    Cancel,
}

impl Purpose {
    pub fn revises(self) -> bool {
        !matches!(self, Self::Original | Self::Copy)
    }

    /// Whether it takes the place of all the lines of earlier versions.
    pub fn supersedes(self) -> bool {
        matches!(self, Self::Replace | Self::Cancel)
    }
}

/// A value that several segments can offer. The best rank wins; among equals the deepest level, and there the first.
#[derive(Clone, Copy, Default)]
pub(super) struct Best<T> {
    pub value: Option<T>,
    standing: (u8, u8),
}

impl<T> Best<T> {
    /// Returns whether it was taken.
    pub fn offer(&mut self, rank: u8, depth: u8, value: T) -> bool {
        let is_better = self.value.is_none() || (rank, depth) > self.standing;
        if is_better {
            *self = Self { value: Some(value), standing: (rank, depth) };
        }
        is_better
    }

    pub fn rank(&self) -> Option<u8> {
        self.value.as_ref().map(|_| self.standing.0)
    }
}

impl<'s> Best<&'s str> {
    pub fn offer_text(&mut self, rank: u8, depth: u8, text: &'s str) -> bool {
        !text.is_empty() && self.offer(rank, depth, text)
    }

    pub fn text(&self) -> &'s str {
        self.value.unwrap_or_default()
    }
}

/// A lot or a serial number. A line that lists several has none of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Sole<'s> {
    text: &'s str,
    depth: u8,
    is_one_of_several: bool,
}

impl<'s> Sole<'s> {
    pub fn offer(&mut self, depth: u8, text: &'s str) -> bool {
        if text.is_empty() {
            false
        } else if self.text.is_empty() || depth > self.depth {
            *self = Self { text, depth, is_one_of_several: false };
            true
        } else {
            text != self.text && !std::mem::replace(&mut self.is_one_of_several, true)
        }
    }

    pub fn text(&self) -> &'s str {
        if self.is_one_of_several { "" } else { self.text }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Price<'s> {
    pub amount: &'s str,
    /// How many units it is for. Empty for one.
    pub per: &'s str,
}

/// An X12 line's allowance or charge.
pub(super) struct Adjustment<'s> {
    pub is_allowance: bool,
    /// In hundredths. If it is empty, `percent` is given.
    pub amount: &'s str,
    pub percent: &'s str,
}

/// Text is as it stands in its segment, release characters included.
#[derive(Default)]
pub(super) struct Facts<'s> {
    pub sender: &'s str,
    /// The document's type as its header names it.
    pub type_code: &'s str,
    pub kind: Option<Kind>,
    pub number: &'s str,
    /// The number of an earlier document that this one replaces or cancels, if it has a new one itself.
    pub earlier_number: Best<&'s str>,
    pub purpose: Purpose,
    /// A purpose code that is not understood.
    pub odd_purpose: Option<&'s str>,
    /// Why a document of a known type books nothing.
    pub no_movement: Option<&'static str>,
    pub is_credit: bool,
    pub has_beginning: bool,
    pub issued: Best<Stamp<'s>>,
    pub moved: Best<Stamp<'s>>,
    pub shipment: Best<&'s str>,
    pub currency: Best<&'s str>,
    pub lot: Sole<'s>,
    pub serial: Sole<'s>,
    pub depth: u8,
    pub products: SmallVec<[&'s str; 4]>,
    products_depth: u8,
    pub own: Own<'s>,
}

/// What a level does not inherit from the one above.
#[derive(Default)]
pub(super) struct Own<'s> {
    pub is_item: bool,
    /// With its unit.
    pub quantity: Best<(&'s str, &'s str)>,
    /// Further parts of a quantity that is given only package by package.
    pub more: Vec<&'s str>,
    pub is_in_packages: bool,
    pub is_counted_by_package: bool,
    pub amount: Best<&'s str>,
    pub price: Best<Price<'s>>,
    /// Two quantities of one kind, either of which may be the line's or a part of it.
    pub is_ambiguous: bool,
    /// A change has taken the line out of its document.
    pub is_deleted: bool,
    pub adjustments: Vec<Adjustment<'s>>,
    /// An EDIFACT line has an allowance or a charge, so its gross price does not give its amount.
    pub is_adjusted: bool,
}

impl<'s> Facts<'s> {
    /// Returns whether the segment changed anything. So those that did, read alone, give the same facts.
    pub fn take(&mut self, segment: &'s Segment) -> bool {
        match (segment.tag(), self.kind) {
            ("ISA", None) => self.sender = segment.first::<7>()[6],
            ("GS", None) => self.sender = segment.first::<3>()[2],
            ("UNB", None) => [self.sender] = segment.components(segment.first::<3>()[2]),
            ("ST" | "UNH", None) => {
                let [tag, x12_type, edifact_type] = segment.first();
                [self.type_code] = if tag == "ST" { [x12_type] } else { segment.components(edifact_type) };
                self.kind = self.type_code.parse().ok().filter(|kind: &Kind| kind.is_edifact() == (tag == "UNH"));
            }
            (_, Some(kind)) if kind.is_edifact() => return edifact::take(self, kind, segment),
            (_, Some(kind)) => return x12::take(self, kind, segment),
            (_, None) => return false,
        }
        true
    }

    /// Its shipment, product, lot and serial. Lines that share these are told apart by their order.
    pub fn goods(&self) -> [&'s str; 4] {
        [self.shipment.text(), self.products.first().unwrap_or(&""), self.lot.text(), self.serial.text()]
    }

    /// What a level below starts with.
    pub fn inherited(&self) -> Self {
        Self { products: self.products.clone(), own: Own::default(), ..*self }
    }

    pub fn open_level(&mut self, is_item: bool) {
        self.depth = self.depth.saturating_add(1);
        self.own = Own { is_item, ..Own::default() };
    }

    fn has_own_product(&self) -> bool {
        !self.products.is_empty() && self.products_depth == self.depth
    }

    /// The first id of a level takes the place of those that it inherited.
    pub fn add_product(&mut self, id: &'s str) -> bool {
        if !id.is_empty() && !self.has_own_product() {
            self.products.clear();
            self.products_depth = self.depth;
        }
        let is_new = !id.is_empty() && self.products.len() < MAX_PRODUCT_IDS && !self.products.contains(&id);
        self.products.extend(is_new.then_some(id));
        is_new
    }

    pub fn offer_quantity(&mut self, rank: u8, quantity: &'s str, unit: &'s str) -> bool {
        !quantity.is_empty() && self.own.quantity.offer(rank, 0, (quantity, unit))
    }

    pub fn offer_shipment(&mut self, rank: u8, number: &'s str) -> bool {
        self.shipment.offer_text(rank, self.depth, number)
    }

    /// When the goods left or came.
    pub fn offer_moved(&mut self, rank: u8, stamp: Stamp<'s>) -> bool {
        stamp.is_given() && self.moved.offer(rank, self.depth, stamp)
    }

    /// Completes a date alone that this level has given for when the goods moved.
    pub fn add_time_moved(&mut self, time: &'s str, code: &'s str) -> bool {
        let Some(Stamp::X12 { date, time: "", .. }) = self.moved.value else { return false };
        let is_own = self.moved.standing.1 == self.depth;
        if is_own {
            self.moved.value = Some(Stamp::X12 { date, time, code });
        }
        is_own
    }

    pub fn offer_issued(&mut self, stamp: Stamp<'s>) -> bool {
        stamp.is_given() && self.depth == 0 && self.issued.offer(0, 0, stamp)
    }

    pub fn set_purpose(&mut self, code: &'s str, purpose: Option<Purpose>) {
        self.purpose = purpose.unwrap_or_default();
        self.odd_purpose = purpose.is_none().then_some(code);
    }
}
