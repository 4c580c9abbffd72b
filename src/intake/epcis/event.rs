//! What one EPCIS event says, before anything else is known.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    epc,
    key::{self, Key},
};
use crate::{
    intake::{MAX_DEPTH, json},
    model::{MAX_ID_BYTES, Quantity, quoted},
    policy::StepMeaning,
    time::Instant,
};

pub(super) const MAX_EVENT_BYTES: usize = 4 << 20;
/// Leaves room in an id for the unit.
const MAX_EVENT_ID_BYTES: usize = MAX_ID_BYTES - 16;
const MOVING_KINDS: [&str; 3] = ["ObjectEvent", "AggregationEvent", "TransactionEvent"];
const OTHER_KINDS: [&str; 2] = ["TransformationEvent", "AssociationEvent"];

/// It is stored, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Statement {
    pub id: String,
    pub kind: String,
    pub action: String,
    pub step: String,
    /// Of its step, for its node.
    pub meaning: StepMeaning,
    pub stamp: String,
    pub instant: Instant,
    pub despatch_advices: Vec<String>,
    pub orders: Vec<String>,
    /// What its goods are packed in or on.
    pub parent: Option<Container>,
    pub containers: Vec<Container>,
    pub goods: Vec<Goods>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_xml: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Container {
    /// Of its SSCC, or of its identifier if that is something else.
    pub key: Key,
    pub identifier: String,
}

/// A serialized item, or a quantity of a class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Goods {
    /// Of the item, or of the class with its lot and unit.
    pub key: Key,
    pub is_serialized: bool,
    pub sku: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uom: Option<String>,
    /// The standard lets a sender leave it open.
    pub quantity: Option<Quantity>,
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
    #[serde(rename = "parentID")]
    parent_id: Option<String>,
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

/// The statement, and whether the event declares it to be an error.
pub(super) fn read(text: &str, meaning_of: impl Fn(&str) -> StepMeaning) -> Result<(Statement, bool), String> {
    if text.len() > MAX_EVENT_BYTES || json::depth(text) > MAX_DEPTH || !text.starts_with('{') {
        return Err("an event must be a JSON object of at most 4 MiB, nested at most 32 deep".into());
    }
    let event: Event = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| format!("{}: {}", error.path(), quoted(&error.inner().to_string())))?;
    let (instant, step) = (event.check()?, term(&event.biz_step, "bizstep", "BizStep"));
    let meaning = match (&*event.kind, &*event.action) {
        // That takes goods off a transaction; it moves nothing.
        ("TransactionEvent", "DELETE") => StepMeaning::Skip,
        (kind, _) if MOVING_KINDS.contains(&kind) => meaning_of(step),
        _ => StepMeaning::Skip,
    };
    let id = match id_of(text) {
        Some(id) if id.len() > MAX_EVENT_ID_BYTES => format!("epcis:{:032x}", xxh3_128(id.as_bytes())),
        Some(id) => id,
        None => format!("epcis:{:032x}", content_hash(text, instant)?),
    };
    let (despatch_advices, orders) = (event.transactions("desadv"), event.transactions("po"));
    let (containers, goods) = match event.goods() {
        // Only what is booked has to be valid.
        Err(_) if meaning == StepMeaning::Skip => Default::default(),
        read => read?,
    };
    let statement = Statement {
        id,
        step: step.into(),
        meaning,
        instant,
        despatch_advices,
        orders,
        parent: event.parent_id.as_deref().map(container),
        containers,
        goods,
        kind: event.kind,
        action: event.action,
        stamp: event.event_time,
        is_xml: false,
    };
    match statement.own_asn().filter(|asn| meaning != StepMeaning::Skip && asn.len() > MAX_ID_BYTES) {
        Some(asn) => Err(format!("bizTransaction {} is longer than {MAX_ID_BYTES} bytes", quoted(asn))),
        None => Ok((statement, event.error_declaration.is_some())),
    }
}

fn container(identifier: &str) -> Container {
    let name = epc::sscc(identifier).unwrap_or_else(|| epc::instance(identifier));
    Container { key: key::of(&["container", &name]), identifier: identifier.into() }
}

impl Statement {
    /// The despatch advice, else the one purchase order, else the event itself. Of several despatch advices, a person
    /// must choose.
    pub fn own_asn(&self) -> Option<&str> {
        match (&self.despatch_advices[..], &self.orders[..]) {
            ([id], _) | ([], [id]) => Some(id),
            ([], _) => Some(&self.id),
            _ => None,
        }
    }

    pub fn lacks_id(&self) -> bool {
        self.id.starts_with("epcis:")
    }

    /// How well it names its shipment: 2 by a despatch advice, 1 by an order, and 0 not at all.
    pub fn naming(&self) -> u8 {
        match (self.despatch_advices.len(), self.orders.len()) {
            (1, _) => 2,
            (0, 1) => 1,
            _ => 0,
        }
    }

    /// Whether the two name different shipments.
    pub fn contradicts(&self, other: &Self) -> bool {
        let are_apart = |one: &[String], other: &[String]| {
            (!one.is_empty() && !other.is_empty()).then(|| !one.iter().any(|id| other.contains(id)))
        };
        let by_advice = are_apart(&self.despatch_advices, &other.despatch_advices);
        by_advice.or_else(|| are_apart(&self.orders, &other.orders)).unwrap_or(false)
    }

    /// The pallet or parcel whose contents it tells.
    pub fn packs(&self) -> Option<&Container> {
        self.parent.as_ref().filter(|parent| self.kind == "AggregationEvent" && epc::sscc(&parent.identifier).is_some())
    }

    /// Equal for events that list the same goods, in whatever order.
    pub fn goods_key(&self) -> Key {
        let goods = self.goods.iter().map(Goods::counted_key);
        let all = goods.chain(self.containers.iter().map(|container| container.key));
        all.fold(0, Key::wrapping_add)
    }
}

impl Goods {
    /// Of the class together with its quantity.
    pub fn counted_key(&self) -> Key {
        key::joined(self.key, &self.quantity.unwrap_or_default().to_bytes())
    }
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

    fn goods(&self) -> Result<(Vec<Container>, Vec<Goods>), String> {
        let (mut containers, mut goods) = (Vec::new(), Vec::new());
        let sku = |identifier: &str| epc::gtin(identifier).unwrap_or_else(|| identifier.into());
        for identifier in self.epc_list.union(&self.child_epcs) {
            if epc::sscc(identifier).is_some() {
                containers.push(container(identifier));
            } else {
                let key = key::of(&["item", &epc::instance(identifier)]);
                goods.push(Goods {
                    key,
                    is_serialized: true,
                    sku: sku(identifier),
                    uom: None,
                    quantity: Some(1.into()),
                });
            }
        }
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
            goods.push(Goods {
                key: key::of(&["class", epc_class, uom.as_deref().unwrap_or_default()]),
                is_serialized: false,
                sku: sku(epc_class),
                uom: uom.clone(),
                quantity: quantity.map(read).transpose()?,
            });
        }
        Ok((containers, goods))
    }

    fn transactions(&self, kind: &str) -> Vec<String> {
        let listed = self.biz_transaction_list.iter().filter(|it| term(&it.kind, "btt", "BTT") == kind);
        listed.map(|it| &it.id).unique().cloned().collect()
    }
}

/// A word of the Core Business Vocabulary, from its bare, URN or web spelling.
pub(super) fn term<'t>(text: &'t str, urn_part: &str, web_part: &str) -> &'t str {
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
