//! What one EPCIS event says about stock.

use std::collections::{BTreeMap, BTreeSet};

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use xxhash_rust::xxh3::xxh3_128;

use super::gtin::gtin;
use crate::{
    intake::{MAX_DEPTH, json},
    model::{MAX_ID_BYTES, Quantity, plain, quoted},
    time::Instant,
};

const MAX_EVENT_BYTES: usize = 4 << 20;
/// Leaves room in an id for the unit.
const MAX_EVENT_ID_BYTES: usize = MAX_ID_BYTES - 16;
const MOVING_KINDS: [&str; 3] = ["ObjectEvent", "AggregationEvent", "TransactionEvent"];
const OTHER_KINDS: [&str; 2] = ["TransformationEvent", "AssociationEvent"];

pub(super) enum Meaning {
    Movement(Movement),
    /// Why the event is not one.
    Other(String),
}

pub(super) struct Movement {
    pub kind: &'static str,
    pub id: String,
    pub event_type: &'static str,
    pub stamp: String,
    /// Absent when the event names several despatch advices, so that a person must choose.
    pub asn: Option<String>,
    pub items: Vec<Item>,
    pub is_withdrawn: bool,
    /// Equal for events that say the same of the same goods.
    pub substance: u128,
}

pub(super) struct Item {
    pub sku: String,
    pub uom: Option<String>,
    /// The standard lets a sender leave it open.
    pub quantity: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an event object")]
struct Event<'t> {
    #[serde(rename = "type")]
    kind: String,
    event_time: String,
    event_time_zone_offset: String,
    action: String,
    biz_step: String,
    biz_transaction_list: Vec<Transaction>,
    error_declaration: Option<IgnoredAny>,
    epc_list: BTreeSet<String>,
    #[serde(rename = "childEPCs")]
    child_epcs: BTreeSet<String>,
    #[serde(borrow)]
    quantity_list: Vec<Amount<'t>>,
    #[serde(borrow)]
    child_quantity_list: Vec<Amount<'t>>,
}

#[derive(Deserialize)]
struct Transaction {
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(rename = "bizTransaction")]
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Amount<'t> {
    epc_class: String,
    #[serde(borrow)]
    quantity: Option<&'t RawValue>,
    uom: Option<String>,
}

/// The `eventID`, even of an event that is otherwise unreadable. Of two, the last counts, as in most JSON readers.
pub(super) fn id_of(text: &str) -> Option<String> {
    let mut id: Option<String> = None;
    let _ = json::members(text, |key, json| {
        if key == "eventID" {
            id = serde_json::from_str(json).ok();
        }
    });
    id.filter(|id| !id.trim().is_empty())
}

pub(super) fn read(text: &str) -> Result<Meaning, String> {
    if text.len() > MAX_EVENT_BYTES || json::depth(text) > MAX_DEPTH || !text.starts_with('{') {
        return Err("an event must be a JSON object of at most 4 MiB, nested at most 32 deep".into());
    }
    let event: Event = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| format!("{}: {}", error.path(), quoted(&error.inner().to_string())))?;
    let instant = event.check()?;
    let kind = MOVING_KINDS.into_iter().find(|kind| *kind == event.kind);
    let (kind, event_type) = match (kind, term(&event.biz_step, "bizstep", "BizStep"), &*event.action) {
        // That takes goods off a transaction; it moves nothing.
        (Some("TransactionEvent"), _, "DELETE") => return Ok(event.other()),
        (Some(kind), "shipping", _) => (kind, "dispatch"),
        (Some(kind), "receiving", _) => (kind, "receipt"),
        _ => return Ok(event.other()),
    };
    let items = event.items()?;
    if items.is_empty() {
        return Ok(Meaning::Other("it lists no items".into()));
    }
    let id = match id_of(text) {
        Some(id) if id.len() > MAX_EVENT_ID_BYTES => format!("epcis:{:032x}", xxh3_128(id.as_bytes())),
        Some(id) => id,
        None => format!("epcis:{:032x}", content_hash(text, instant)?),
    };
    let asn = event.asn(&id)?;
    let is_withdrawn = event.error_declaration.is_some();
    let amounts = items.iter().map(|item| (&item.sku, &item.uom, &item.quantity)).collect_vec();
    let substance = (event_type, instant, is_withdrawn, asn.as_ref().filter(|asn| **asn != id), amounts);
    let substance = postcard::to_stdvec(&(substance, event.serials().collect_vec())).expect("plain values");
    let stamp = event.event_time;
    Ok(Meaning::Movement(Movement {
        kind,
        id,
        event_type,
        stamp,
        asn,
        items,
        is_withdrawn,
        substance: xxh3_128(&substance),
    }))
}

impl Event<'_> {
    fn check(&self) -> Result<Instant, String> {
        let is_moving = MOVING_KINDS.contains(&&*self.kind);
        // An extension's event type is a URI.
        if !is_moving && !OTHER_KINDS.contains(&&*self.kind) && !self.kind.contains(':') {
            return Err(format!("type {} is not an EPCIS event type", quoted(&self.kind)));
        }
        if is_moving && !["ADD", "OBSERVE", "DELETE"].contains(&&*self.action) {
            return Err(format!("action {} must be ADD, OBSERVE or DELETE", quoted(&self.action)));
        }
        if self.event_time_zone_offset.parse::<chrono::FixedOffset>().is_err() {
            return Err(format!("eventTimeZoneOffset {} must be like +01:00", quoted(&self.event_time_zone_offset)));
        }
        self.event_time.parse().map_err(|expected| format!("eventTime {}: {expected}", quoted(&self.event_time)))
    }

    fn other(&self) -> Meaning {
        let (kind, step) = (quoted(&self.kind), quoted(&self.biz_step));
        Meaning::Other(format!("type {kind} with bizStep {step} is not a shipment or a receipt"))
    }

    fn serials(&self) -> impl Iterator<Item = &String> {
        self.epc_list.union(&self.child_epcs)
    }

    /// One total for each product and unit, over all lots and serial numbers.
    fn items(&self) -> Result<Vec<Item>, String> {
        let mut totals = BTreeMap::new();
        let mut add = |identifier: &str, uom: Option<String>, quantity: Option<BigDecimal>| {
            let sku = gtin(identifier).unwrap_or_else(|| identifier.into());
            let total = totals.entry((sku, uom)).or_insert(Some(BigDecimal::default()));
            *total = total.take().zip(quantity).map(|(total, quantity)| total + quantity);
        };
        self.serials().for_each(|epc| add(epc, None, Some(1.into())));
        for Amount { epc_class, quantity, uom } in self.quantity_list.iter().chain(&self.child_quantity_list) {
            let read = |json: &RawValue| {
                let quantity = Quantity::parse(json.get()).filter(|quantity| !quantity.is_negative());
                quantity.ok_or_else(|| {
                    format!("quantity {} must be a number from 0, of up to 28 digits", quoted(json.get()))
                })
            };
            if let Some(uom) = uom.as_ref().filter(|uom| !(2..=3).contains(&uom.len())) {
                return Err(format!("uom {} must be a UN/CEFACT code, such as KGM", quoted(uom)));
            }
            add(epc_class, uom.clone(), quantity.map(read).transpose()?.map(Quantity::wide));
        }
        let item = |((sku, uom), total): (_, Option<_>)| Item { sku, uom, quantity: total.as_ref().map(plain) };
        Ok(totals.into_iter().map(item).collect())
    }

    /// The despatch advice, else the one purchase order, else the event itself.
    fn asn(&self, event_id: &str) -> Result<Option<String>, String> {
        let of_type = |kind| {
            let listed = self.biz_transaction_list.iter().filter(move |it| term(&it.kind, "btt", "BTT") == kind);
            listed.map(|it| it.id.as_str()).unique().collect_vec()
        };
        match (&of_type("desadv")[..], &of_type("po")[..]) {
            ([id], _) | ([], [id]) if id.len() > MAX_ID_BYTES => {
                Err(format!("bizTransaction {} is longer than {MAX_ID_BYTES} bytes", quoted(id)))
            }
            ([id], _) | ([], [id]) => Ok(Some((*id).into())),
            ([], _) => Ok(Some(event_id.into())),
            _ => Ok(None),
        }
    }
}

/// A word of the Core Business Vocabulary, from its bare, URN or web spelling.
fn term<'t>(text: &'t str, urn_part: &str, web_part: &str) -> &'t str {
    let urn = || text.strip_prefix("urn:epcglobal:cbv:")?.strip_prefix(urn_part)?.strip_prefix(':');
    let web = ["https://ref.gs1.org/cbv/", "cbv:"].into_iter().find_map(|start| text.strip_prefix(start));
    web.and_then(|rest| rest.strip_prefix(web_part)?.strip_prefix('-')).or_else(urn).unwrap_or(text)
}

/// Names an event that has no id by what it says, so that a resend or its error declaration finds it again.
fn content_hash(text: &str, instant: Instant) -> Result<u128, String> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|error| quoted(&error.to_string()))?;
    fields.retain(|name, _| !["errorDeclaration", "recordTime", "eventID", "@context"].contains(&name.as_str()));
    fields.insert("eventTime".into(), instant.0.into());
    Ok(unordered_hash(&fields.into()))
}

/// The order of keys and of lists means nothing in EPCIS.
fn unordered_hash(value: &Value) -> u128 {
    let parts = match value {
        Value::Array(items) => items.iter().map(unordered_hash).collect_vec(),
        Value::Object(members) => {
            let member =
                |(key, value): (&String, _)| xxh3_128(&[key.as_bytes(), &unordered_hash(value).to_le_bytes()].concat());
            members.iter().map(member).collect()
        }
        // 200 and 200.0 are one quantity.
        Value::Number(number) if number.is_f64() => {
            return xxh3_128(number.to_string().trim_end_matches(".0").as_bytes());
        }
        scalar => return xxh3_128(scalar.to_string().as_bytes()),
    };
    xxh3_128(&parts.into_iter().sorted().flat_map(u128::to_le_bytes).collect_vec())
}
