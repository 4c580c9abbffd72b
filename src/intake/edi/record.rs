//! A line's raw record, and the report that it gives.
//!
//! ```text
//! #2 9f3a1c2b4d5e6f70 *>
//! ISA*00*…
//! ST*856*0001
//! …
//! SN1**10*EA
//! ```
//!
//! The heading has what only the whole document shows: that this is the second line of its product (`#2/3` in a
//! change that lists three), a digest of the document, the separators, and why the document is refused, if it is.

use std::fmt::Write;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use compact_str::format_compact;
use smallvec::SmallVec;

use super::{
    facts::{Adjustment, Facts, Kind, Purpose},
    segments::{Segment, Separators},
};
use crate::{
    intake::{Record, Value},
    model::{Failure, MAX_ID_BYTES, Name, Quantity, canonical_id, invalid, plain, quoted},
};

/// A price per dozen can give an amount that never ends.
const AMOUNT_DECIMALS: i64 = 8;

/// Where an EDI record came from, which its named fields do not say.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The interchange's sender, which a node's `edi_ids` may list.
    pub sender: Name,
    /// Tells a document that is issued anew from one that is sent again.
    pub digest: u64,
    /// In a change, which may list only some lines: the event id that a further line like this one would have.
    pub next_event_id: Name,
}

#[derive(Clone, Copy)]
pub(super) struct Heading<'h> {
    pub ordinal: u32,
    /// In a change: how many such lines it lists.
    pub listed: Option<u32>,
    pub digest: u64,
    pub separators: Separators,
    pub flaw: &'h str,
}

impl<'h> Heading<'h> {
    pub fn write(&self, out: &mut String) {
        let Separators { element, component, release, .. } = self.separators;
        let listed = self.listed.map(|count| format_compact!("/{count}")).unwrap_or_default();
        write!(out, "#{}{listed} {:016x} {element}{component}", self.ordinal, self.digest)
            .expect("a string takes any text");
        if release.is_some() || !self.flaw.is_empty() {
            out.push(release.unwrap_or(' '));
        }
        out.push_str(self.flaw);
    }

    fn read(line: &'h str) -> Option<Self> {
        let mut words = line.strip_prefix('#')?.splitn(3, ' ');
        let mut numbers = words.next()?.split('/').map(|number| number.parse().ok());
        let (ordinal, listed) = (numbers.next()??, numbers.next().flatten());
        let digest = u64::from_str_radix(words.next()?, 16).ok()?;
        let mut rest = words.next()?.chars();
        let (element, component, release) = (rest.next()?, rest.next()?, rest.next().filter(|c| *c != ' '));
        let separators = Separators { element, component, release, terminator: '\n' };
        Some(Self { ordinal, listed, digest, separators, flaw: rest.as_str() })
    }
}

/// Lines are counted within their product, lot and serial, so that a document which is numbered anew still names the
/// same ones. The document's number is one id however it is padded.
pub(super) fn event_id(kind: Kind, number: &str, ordinal: u32) -> Name {
    [kind.into(), "/", &canonical_id(number), "/", itoa::Buffer::new().format(ordinal)].into_iter().collect()
}

/// The document's number in such an id.
pub fn number_in(event_id: &str) -> Option<&str> {
    Some(event_id.split_once('/')?.1.rsplit_once('/')?.0)
}

/// Fills an empty inventory record, but for `source_node`.
pub(in crate::intake) fn read(raw: &str, record: &mut Record) {
    let mut lines = raw.split('\n');
    let Some(heading) = lines.next().and_then(Heading::read).filter(|_| !raw.contains('\0')) else {
        return record.spoil("the segments hold a NUL character, or have no usable separators");
    };
    let separators = heading.separators;
    let segments: SmallVec<[_; 16]> = lines.map(|text| Segment { text: text.into(), separators }).collect();
    let mut facts = Facts::default();
    for segment in &segments {
        facts.take(segment);
    }
    if !heading.flaw.is_empty() {
        record.spoil(heading.flaw);
    }
    let next = |(kind, listed): (Kind, u32)| event_id(kind, &separators.plain(facts.number), listed.saturating_add(1));
    let next_event_id = facts.kind.zip(heading.listed).map(next).unwrap_or_default();
    record.edi = Some(Origin { sender: separators.plain(facts.sender), digest: heading.digest, next_event_id });
    let Some(kind) = facts.kind else { return };
    let mut fields = Fields { record, separators };
    fields.set_ids(kind, &facts, heading.ordinal);
    for outcome in [fields.set_stamp(&facts), fields.set_numbers(kind, &facts)] {
        fields.record.flaw = fields.record.flaw.take().or(outcome.err());
    }
}

/// Where the feed has named no node, the sender's id stands for it. That keeps two senders' records apart.
pub(in crate::intake) fn name_sender(record: &mut Record) {
    let Some(origin) = record.edi.as_ref().filter(|_| record.value("source_node") == Some(&Value::Missing)) else {
        return;
    };
    set(record, "source_node", Value::Text(origin.sender.clone()));
}

fn set(record: &mut Record, field: &str, value: Value) {
    let at = record.shape.fields.iter().position(|name| *name == field);
    record.named[at.expect("inventory records have this field")] = value;
}

struct Fields<'r> {
    record: &'r mut Record,
    separators: Separators,
}

impl Fields<'_> {
    fn set(&mut self, field: &str, value: Value) {
        set(self.record, field, value);
    }

    fn set_text(&mut self, field: &str, sent: &str) {
        if !sent.is_empty() {
            self.set(field, Value::Text(self.separators.plain(sent)));
        }
    }

    fn set_ids(&mut self, kind: Kind, facts: &Facts, ordinal: u32) {
        let is_correction = matches!(facts.purpose, Purpose::Change | Purpose::Replace);
        self.set("event_type", Value::Text(Name::const_new(kind.event_type())));
        self.set("edi_document", Value::Text(Name::const_new(kind.into())));
        self.set("event_id", Value::Text(event_id(kind, &self.separators.plain(facts.number), ordinal)));
        self.set_text("action", if is_correction { "correct" } else { "" });
        self.set_text("asn_id", facts.shipment.text());
        self.set_text("sku_id", facts.products.first().unwrap_or(&""));
        self.set_text("lot", facts.lot.text());
        self.set_text("serial", facts.serial.text());
        let mut others = Name::default();
        for id in facts.products.iter().skip(1).map(|id| self.separators.plain(id)) {
            if others.len() + id.len() < MAX_ID_BYTES && !id.contains('|') {
                others.extend([if others.is_empty() { "" } else { "|" }, id.as_str()]);
            }
        }
        if !others.is_empty() {
            self.set("edi_product_ids", Value::Text(others));
        }
    }

    fn set_stamp(&mut self, facts: &Facts) -> Result<(), Failure> {
        let stamp = facts.moved.value.or(facts.issued.value);
        let stamp = stamp.ok_or_else(|| invalid("the document has neither a date of its own nor one for its goods"))?;
        let stamp = stamp.to_iso()?;
        self.set("event_ts", Value::Text(stamp.text));
        self.set_text("timezone", stamp.zone);
        Ok(())
    }

    fn set_numbers(&mut self, kind: Kind, facts: &Facts) -> Result<(), Failure> {
        // Not a cancel, which would be final, since a later version may have the line again.
        if facts.own.is_deleted {
            self.set_text("uom", facts.own.quantity.value.unwrap_or_default().1);
            self.set("quantity", Value::Number(Name::const_new("0")));
            return Ok(());
        }
        if facts.own.is_ambiguous {
            return Err(invalid("the line gives several quantities of one kind, and no total"));
        }
        let Some((sent, unit)) = facts.own.quantity.value else { return Ok(()) };
        self.set_text("uom", unit);
        let mut quantity = decimal(kind, "quantity", sent)?;
        if !facts.own.more.is_empty() {
            let parts = facts.own.more.iter().map(|part| Ok(decimal(kind, "quantity", part)?.wide()));
            quantity = narrow("quantity", quantity.wide() + parts.sum::<Result<BigDecimal, Failure>>()?)?;
        }
        // A credit note's numbers are mostly written without their sign.
        let signed = |number: Quantity| {
            let number = if facts.is_credit && !number.is_negative() { number.negated() } else { number };
            Value::Number(format_compact!("{number}"))
        };
        self.set("quantity", signed(quantity));
        if let Some(amount) = amount(kind, facts, quantity)? {
            self.set("amount", signed(amount));
            self.set_text("currency", facts.currency.text());
        }
        Ok(())
    }
}

/// The line's own amount, else its price times its quantity with its allowances and charges.
fn amount(kind: Kind, facts: &Facts, quantity: Quantity) -> Result<Option<Quantity>, Failure> {
    let own = &facts.own;
    if let Some(amount) = own.amount.value {
        return decimal(kind, "amount", amount).map(Some);
    }
    let Some(price) = own.price.value.filter(|_| !own.is_adjusted || own.price.rank() > Some(0)) else {
        return Ok(None);
    };
    let mut total = quantity.wide() * decimal(kind, "price", price.amount)?.wide();
    if !price.per.is_empty() {
        let per = Some(decimal(kind, "price basis", price.per)?.wide()).filter(|per| !per.is_zero());
        total = total / per.ok_or_else(|| invalid("the price is for 0 units"))?;
    }
    let gross = total.clone();
    for Adjustment { is_allowance, amount, percent } in &own.adjustments {
        let number = |sent| Ok::<_, Failure>(decimal(kind, "allowance or charge", sent)?.wide().abs());
        let amount = match *amount {
            "" => &gross * number(percent)? / 100,
            // The standard implies two decimals, but some senders write the point.
            sent if sent.contains('.') => number(sent)?,
            sent => number(sent)? / 100,
        };
        total += if *is_allowance { -amount } else { amount };
    }
    narrow("amount", total.with_scale_round(AMOUNT_DECIMALS, RoundingMode::HalfEven)).map(Some)
}

fn narrow(name: &str, number: BigDecimal) -> Result<Quantity, Failure> {
    Quantity::parse(&plain(&number)).ok_or_else(|| invalid(format!("the {name} needs more than 28 digits")))
}

/// Neither standard has a thousands separator, and only EDIFACT has a decimal comma.
fn decimal(kind: Kind, name: &str, sent: &str) -> Result<Quantity, Failure> {
    let number = match kind.is_edifact() && sent.contains(',') {
        true => Quantity::parse(&sent.replace(',', ".")),
        false => Quantity::parse(sent),
    };
    number.ok_or_else(|| invalid(format!("the {name} {} is not a number of up to 28 digits", quoted(sent))))
}
