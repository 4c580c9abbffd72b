use std::collections::BTreeMap;

use chrono::{NaiveTime, Timelike};
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use super::{Catalog, document::*};
use crate::{
    model::{INVENTORY, MAX_ID_BYTES, Name, TELEMETRY, canonical_id, currency_code, quoted},
    time::{Clock, DAY, DateOrder, Day, SECOND, Zone, ZoneRules, check_format},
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
    pub entities: HashMap<Name, Entity>,
    pub plants: HashMap<Name, Plant>,
    /// Through which day. An entity that has left the policy stays closed.
    pub(super) closed: HashMap<Name, Day>,
    unlisted_plant: Plant,
    places: foldhash::HashSet<Name>,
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

#[derive(Clone)]
pub struct Plant {
    pub clock: Clock,
    pub shifts: Vec<Shift>,
    pub sequence_modulus: Option<u64>,
    pub discrete_signals: Vec<String>,
    pub state_signal: String,
    pub running_states: Vec<String>,
    pub dedup_window: i64,
    pub drift_method: DriftMethod,
    pub zscore_limit: f64,
}

/// Microseconds on the wall clock since the midnight before the shift starts, so `end` may pass a day.
#[derive(Clone)]
pub struct Shift {
    pub name: Name,
    pub start: i64,
    pub end: i64,
}

/// `field: cause`, ready to show.
type Checked<T> = Result<T, String>;

fn require(holds: bool, field: &str, cause: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(format!("{field}: {cause}")) }
}

impl Policy {
    pub fn check(document: Document, version: u32, zones: &ZoneRules) -> Checked<Self> {
        check_texts(&serde_json::json!(document), "")?;
        check_inventory(&document)?;
        section("feeds", &document.feeds, check_feed)?;
        Ok(Self {
            version,
            nodes: section("nodes", &document.nodes, |node| check_node(node, &document, zones))?,
            entities: section("entities", &document.entities, |entity| check_entity(entity, zones))?,
            plants: section("plants", &document.plants, |plant| Plant::check(plant, zones))?,
            closed: document.entities.iter().filter_map(|(name, it)| Some((name.into(), it.closed_through?))).collect(),
            unlisted_plant: Plant::check(&PlantSection::default(), zones)?,
            catalog: Catalog::default(),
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

    /// A plant that the policy does not list has the defaults, and no zone.
    pub fn plant(&self, name: &str) -> &Plant {
        self.plants.get(name).unwrap_or(&self.unlisted_plant)
    }

    pub fn is_closed(&self, entity: &str, day: Day) -> bool {
        self.closed.get(entity).is_some_and(|closed| day <= *closed)
    }
}

fn section<S, T>(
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

fn check_clock(
    zone: &Option<String>,
    date_order: Option<DateOrder>,
    format: &Option<String>,
    zones: &ZoneRules,
) -> Checked<Clock> {
    format.as_deref().map_or(Ok(()), check_format).map_err(|cause| format!("timestamp_format: {cause}"))?;
    let zone = zone.as_deref().map(|name| check_zone("timezone", name, zones)).transpose()?;
    Ok(Clock { zone, date_order, format: format.clone() })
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

fn check_entity(entity: &EntitySection, zones: &ZoneRules) -> Checked<Entity> {
    let currency = entity.currency.as_deref().map(|code| currency_code(code).ok_or(()));
    Ok(Entity {
        zone: check_zone("fiscal_zone", &entity.fiscal_zone, zones)?,
        closed_through: entity.closed_through,
        currency: currency.transpose().or(Err("currency: must be three letters, such as USD"))?,
    })
}

impl Plant {
    pub fn check(plant: &PlantSection, zones: &ZoneRules) -> Checked<Self> {
        require(plant.sequence_modulus.is_none_or(|modulus| modulus >= 2), "sequence_modulus", "must be 2 or more")?;
        require(plant.zscore_limit.is_none_or(|limit| limit > 0.0), "zscore_limit", "must be above 0")?;
        require(plant.shifts.is_empty() || plant.timezone.is_some(), "timezone", "is needed to place the shifts")?;
        require(plant.shifts.iter().map(|shift| &shift.name).all_unique(), "shifts", "two shifts have one name")?;
        let shifts = plant.shifts.iter().enumerate().map(|(at, shift)| {
            let start = time_of_day(&shift.start, &format!("shifts[{at}].start"))? % DAY;
            let end = time_of_day(&shift.end, &format!("shifts[{at}].end"))?;
            Ok(Shift { name: (&shift.name).into(), start, end: if end <= start { end + DAY } else { end } })
        });
        Ok(Self {
            clock: check_clock(&plant.timezone, plant.date_order, &plant.timestamp_format, zones)?,
            shifts: shifts.collect::<Checked<_>>()?,
            sequence_modulus: plant.sequence_modulus,
            discrete_signals: plant.discrete_signals.clone(),
            state_signal: plant.state_signal.clone().unwrap_or_else(|| "machine_state".into()),
            running_states: plant.running_states.clone().unwrap_or_else(|| vec!["RUN".into()]),
            dedup_window: i64::from(plant.dedup_window_s.unwrap_or(300)) * SECOND,
            drift_method: plant.drift_method.unwrap_or(DriftMethod::Iqr),
            zscore_limit: plant.zscore_limit.unwrap_or(3.0),
        })
    }
}

fn time_of_day(text: &str, field: &str) -> Checked<i64> {
    if text == "24:00" {
        return Ok(DAY);
    }
    let time: NaiveTime = text.parse().map_err(|_| format!("{field}: {} is not a time such as 22:00", quoted(text)))?;
    Ok(i64::from(time.num_seconds_from_midnight()) * SECOND)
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
    require(feed.expected_every_s != Some(0), "expected_every_s", "must be 1 or more")
}
