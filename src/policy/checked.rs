use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use super::{Catalog, Plant, PlantSection, document::*};
use crate::{
    model::{INVENTORY, MAX_ID_BYTES, Name, TELEMETRY, canonical_id, currency_code, quoted},
    time::{Clock, DateOrder, Day, Zone, ZoneRules, check_format},
};

/// A valid policy with its zones looked up.
#[derive(Clone)]
pub struct Policy {
    /// 0 until one is stored.
    pub version: u32,
    pub document: Document,
    pub catalog: Catalog,
    pub zones: ZoneRules,
    pub nodes: HashMap<Name, Node>,
    /// The node of each EDI sender id.
    pub edi_nodes: HashMap<Name, Name>,
    pub entities: HashMap<Name, Entity>,
    pub plants: HashMap<Name, Plant>,
    pub former_clocks: super::FormerClocks,
    /// Through which day. An entity that has left the policy stays closed.
    pub(super) closed: HashMap<Name, Day>,
    unlisted_plant: Plant,
    places: foldhash::HashSet<Name>,
    /// By plant, the devices that have settings of their own.
    devices: HashMap<Name, HashMap<Name, Plant>>,
}

#[derive(Clone)]
pub struct Node {
    pub clock: Clock,
    pub entity: Option<Name>,
    pub ambiguous: Ambiguous,
    pub posting_lag_s: u32,
    pub confirms: Vec<Name>,
    pub location: Option<Name>,
    trust: i32,
    trust_by_event_type: Vec<(Name, i32)>,
}

impl Node {
    pub fn trust_for(&self, event_type: &str) -> i32 {
        self.trust_by_event_type.iter().find(|(kind, _)| kind == event_type).map_or(self.trust, |(_, trust)| *trust)
    }
}

#[derive(Clone)]
pub struct Entity {
    pub zone: Zone,
    pub closed_through: Option<Day>,
    pub currency: Option<Name>,
}

/// `field: cause`, ready to show.
pub(super) type Checked<T> = Result<T, String>;

pub(super) fn require(holds: bool, field: &str, cause: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(format!("{field}: {cause}")) }
}

impl Policy {
    pub fn check(document: Document, version: u32, zones: &ZoneRules) -> Checked<Self> {
        check_texts(&serde_json::json!(document), "")?;
        check_inventory(&document)?;
        let are_in_order = document.slow_clock.iter().all(|it| it.first_batch_id <= it.last_batch_id);
        require(are_in_order, "slow_clock", "last_batch_id must not lie before first_batch_id")?;
        section("feeds", &document.feeds, check_feed)?;
        Ok(Self {
            version,
            nodes: section("nodes", &document.nodes, |node| check_node(node, &document, zones))?,
            edi_nodes: check_edi_ids(&document)?,
            entities: section("entities", &document.entities, |entity| check_entity(entity, zones))?,
            plants: section("plants", &document.plants, |plant| Plant::check(plant, zones))?,
            closed: document.entities.iter().filter_map(|(name, it)| Some((name.into(), it.closed_through?))).collect(),
            devices: section("plants", &document.plants, |plant| Plant::check_devices(plant, zones))?,
            unlisted_plant: Plant::check(&PlantSection::default(), zones)?,
            catalog: Catalog::default(),
            former_clocks: Default::default(),
            places: document.inventory.locations.iter().map(|place| canonical_id(place)).collect(),
            zones: zones.clone(),
            document,
        })
    }

    pub fn empty(zones: &ZoneRules) -> Self {
        Self::check(Document::default(), 0, zones).expect("the defaults are valid")
    }

    /// The place that a report's `location` names, if the policy declares it.
    pub fn place_named(&self, location: &str) -> Option<&Name> {
        if self.places.is_empty() { None } else { self.places.get(&canonical_id(location)) }
    }

    pub fn has_closed_days(&self) -> bool {
        !self.closed.is_empty()
    }

    /// A device's settings. A plant that the policy does not list has the defaults, and no zone.
    pub fn device(&self, plant: &str, id: &str) -> &Plant {
        let own = self.devices.get(plant).and_then(|devices| devices.get(id));
        own.or_else(|| self.plants.get(plant)).unwrap_or(&self.unlisted_plant)
    }

    pub fn is_closed(&self, entity: &str, day: Day) -> bool {
        self.closed.get(entity).is_some_and(|closed| day <= *closed)
    }
}

pub(super) fn section<S, T>(
    title: &str,
    members: &BTreeMap<String, S>,
    check: impl Fn(&S) -> Checked<T>,
) -> Checked<HashMap<Name, T>> {
    let checked = members.iter().map(|(name, member)| {
        let usable = !name.is_empty() && name != "*" && name.len() <= MAX_ID_BYTES && !name.contains(char::is_control);
        let cause = format!("{} is no usable name: it takes 1 to 256 bytes of text, and * is reserved", quoted(name));
        require(usable, title, &cause)?;
        Ok((name.into(), check(member).map_err(|error| format!("{title}.{name}.{error}"))?))
    });
    checked.collect()
}

/// Any text of the policy can end up in a record or in the database, so it keeps to the rules of an id.
fn check_texts(value: &Value, path: &str) -> Checked<()> {
    let check = |text: &str| {
        let usable = text.len() <= MAX_ID_BYTES && !text.contains('\0');
        require(usable, path.trim_start_matches('.'), &format!("{} holds a NUL or is over 256 bytes", quoted(text)))
    };
    match value {
        Value::String(text) => check(text),
        Value::Array(items) => items.iter().try_for_each(|item| check_texts(item, path)),
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            check(key)?;
            check_texts(member, &format!("{path}.{key}"))
        }),
        _ => Ok(()),
    }
}

fn check_inventory(document: &Document) -> Checked<()> {
    let inventory = &document.inventory;
    require(inventory.dedup_tolerance_s <= 300, "inventory.dedup_tolerance_s", "must be 0 to 300")?;
    require((0.1..=5.0).contains(&inventory.conflict_alert_pct), "inventory.conflict_alert_pct", "must be 0.1 to 5")?;
    check_entity_name(document, "inventory.default_entity", &inventory.default_entity)
}

fn check_entity_name(document: &Document, field: &str, name: &Option<String>) -> Checked<()> {
    let unknown = name.as_ref().filter(|name| !document.entities.contains_key(*name));
    unknown.map_or(Ok(()), |name| Err(format!("{field}: {} is not under entities", quoted(name))))
}

fn check_zone(field: &str, name: &str, zones: &ZoneRules) -> Checked<Zone> {
    zones.zone(name).map_err(|failure| format!("{field}: {}", failure.detail))
}

pub(super) fn check_clock(
    zone: &Option<String>,
    date_order: Option<DateOrder>,
    format: &Option<String>,
    zones: &ZoneRules,
) -> Checked<Clock> {
    format.as_deref().map_or(Ok(()), check_format).map_err(|cause| format!("timestamp_format: {cause}"))?;
    let zone = zone.as_deref().map(|name| check_zone("timezone", name, zones)).transpose()?;
    Ok(Clock { zone, date_order, format: format.clone(), ends_interval: false })
}

fn check_node(node: &NodeSection, document: &Document, zones: &ZoneRules) -> Checked<Node> {
    check_entity_name(document, "receiving_entity", &node.receiving_entity)?;
    require(node.posting_lag_s.is_none_or(|lag| lag <= 366 * 86_400), "posting_lag_s", "must be at most a year")?;
    let by_type = node.trust_by_event_type.iter().map(|(kind, trust)| (Name::from(kind.to_lowercase()), *trust));
    let trust_by_event_type: Vec<_> = by_type.collect();
    let distinct = trust_by_event_type.iter().map(|(kind, _)| kind).all_unique();
    require(distinct, "trust_by_event_type", "names one event type twice, in two letter cases")?;
    Ok(Node {
        clock: check_clock(&node.timezone, node.date_order, &node.timestamp_format, zones)?,
        entity: node.receiving_entity.as_deref().map(Name::from),
        ambiguous: node.ambiguous.unwrap_or(Ambiguous::Hold),
        posting_lag_s: node.posting_lag_s.unwrap_or(0),
        confirms: node.confirms.iter().map(|kind| kind.to_lowercase().into()).collect(),
        location: node.location.as_deref().map(canonical_id),
        trust: node.trust_rank,
        trust_by_event_type,
    })
}

fn check_edi_ids(document: &Document) -> Checked<HashMap<Name, Name>> {
    let mut nodes = HashMap::default();
    for (name, id) in
        document.nodes.iter().flat_map(|(name, node)| node.edi_ids.iter().map(move |id| (name, id.trim())))
    {
        let owner: &Name = nodes.entry(Name::from(id)).or_insert(name.into());
        let cause = format!("{} is empty, or is also an id of {owner}", quoted(id));
        require(!id.is_empty() && owner == name, &format!("nodes.{name}.edi_ids"), &cause)?;
    }
    Ok(nodes)
}

fn check_entity(entity: &EntitySection, zones: &ZoneRules) -> Checked<Entity> {
    let currency = entity.currency.as_deref().map(|code| currency_code(code).ok_or(()));
    Ok(Entity {
        zone: check_zone("fiscal_zone", &entity.fiscal_zone, zones)?,
        closed_through: entity.closed_through,
        currency: currency.transpose().or(Err("currency: must be three letters, such as USD"))?,
    })
}

fn check_feed(feed: &Feed) -> Checked<()> {
    let columns = feed.columns.keys().map(|field| ("columns", field));
    let coded = feed.values.keys().map(|field| ("values", field));
    for (part, field) in columns.chain(feed.constants.keys().map(|field| ("constants", field))).chain(coded) {
        let fields = || INVENTORY.fields.iter().chain(TELEMETRY.fields);
        let cause = format!("no such field; the fields are {}", fields().join(", "));
        require(fields().any(|known| known == field), &format!("{part}.{field}"), &cause)?;
    }
    for (field, columns) in &feed.columns {
        let named = !columns.names().is_empty() && columns.names().iter().all(|name| !name.trim().is_empty());
        require(named, &format!("columns.{field}"), "names no column")?;
    }
    for (part, rule) in [("negate_when", &feed.negate_when), ("skip_when", &feed.skip_when)] {
        require(rule.keys().all(|column| !column.trim().is_empty()), part, "names no column")?;
    }
    let [name, value] = [&feed.signal_name, &feed.signal_value];
    require(name.is_some() || value.is_none(), "signal_name", "is needed with signal_value")?;
    require(value.is_some() || name.is_none(), "signal_value", "is needed with signal_name")?;
    require(name.is_none() || name != value, "signal_value", "must differ from signal_name")?;
    require(feed.expected_every_s != Some(0), "expected_every_s", "must be 1 or more")
}
