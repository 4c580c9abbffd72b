//! What the rules need from earlier versions of the policy.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Closings, Document, Feed, TieBreak};
use crate::{
    model::{Name, canonical_id},
    time::{Day, SECOND},
};

const USUAL_EVENT_TYPES: [&str; 9] =
    ["receipt", "dispatch", "count", "adjustment", "return", "transfer", "invoice", "sale", "scrap"];

/// The settings that a line keeps from the version it was first decided under.
#[derive(Clone, Debug)]
pub struct LineSettings {
    pub tolerance: i64,
    pub tie_break: TieBreak,
    pub duplicate_window: i64,
    pub confirmers: Vec<Confirmer>,
    level_event_types: Vec<Name>,
    event_types: Vec<Name>,
    max_transit_days: u32,
    max_transit_days_by_entity: HashMap<Name, u32>,
}

/// A node that is expected to confirm every movement of a type, or those of its own entity and place if it has them.
#[derive(Clone, Debug)]
pub struct Confirmer {
    pub node: Name,
    pub event_type: Name,
    pub entity: Option<Name>,
    pub location: Option<Name>,
}

impl LineSettings {
    fn of(document: &Document) -> Self {
        let inventory = &document.inventory;
        let own = document.entities.iter().filter_map(|(name, entity)| Some((name.into(), entity.max_transit_days?)));
        let confirmers = document.nodes.iter().flat_map(|(name, node)| {
            node.confirms.iter().map(|kind| kind.to_lowercase()).unique().map(move |event_type| Confirmer {
                node: name.into(),
                event_type: event_type.into(),
                entity: node.receiving_entity.as_deref().map(Name::from),
                location: node.location.as_deref().map(canonical_id),
            })
        });
        Self {
            confirmers: confirmers.collect(),
            tolerance: i64::from(inventory.dedup_tolerance_s) * SECOND,
            tie_break: inventory.tie_break,
            duplicate_window: i64::from(inventory.duplicate_window_s) * SECOND,
            level_event_types: inventory.level_event_types.iter().map(|kind| kind.to_lowercase().into()).collect(),
            event_types: match &inventory.event_types {
                Some(types) => types.iter().map(|kind| kind.to_lowercase().into()).collect(),
                None => USUAL_EVENT_TYPES.map(Name::const_new).into(),
            },
            max_transit_days: inventory.max_transit_days,
            max_transit_days_by_entity: own.collect(),
        }
    }

    pub fn is_level(&self, event_type: &str) -> bool {
        self.level_event_types.iter().any(|level| level == event_type)
    }

    pub fn is_known(&self, event_type: &str) -> bool {
        self.event_types.iter().any(|known| known == event_type) || self.is_level(event_type)
    }

    pub fn max_transit_days(&self, entity: &str) -> i64 {
        (*self.max_transit_days_by_entity.get(entity).unwrap_or(&self.max_transit_days)).into()
    }
}

#[derive(Clone)]
pub struct History {
    version: u32,
    /// The last version that was not the catalog's alone.
    shown_version: u32,
    /// Each document's, after the version that it came with.
    settings: Vec<(u32, LineSettings)>,
    closings: Closings,
    feeds: HashMap<String, Feed>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            version: 0,
            shown_version: 0,
            settings: vec![(0, LineSettings::of(&Document::default()))],
            closings: Closings::default(),
            feeds: HashMap::default(),
        }
    }
}

impl History {
    /// Versions are added in order, from 1. A document may close more days, and reopens none.
    pub fn add(&mut self, document: &Document) {
        self.version += 1;
        self.shown_version = self.version;
        self.settings.push((self.version, LineSettings::of(document)));
        self.feeds.extend(document.feeds.clone());
        for (name, entity) in &document.entities {
            if entity.closed_through > self.closings.closed_through(name) {
                self.closings.set(name, entity.closed_through, self.version);
            }
        }
    }

    /// Opens the days that the document which was added last does not close.
    pub(super) fn reopen_as_in(&mut self, document: &Document) {
        for name in Vec::from_iter(self.closings.entities().cloned()) {
            let closed_through = document.entities.get(name.as_str()).and_then(|entity| entity.closed_through);
            if closed_through < self.closings.closed_through(&name) {
                self.closings.set(&name, closed_through, self.version);
            }
        }
    }

    pub(super) fn add_catalog_version(&mut self) {
        self.version += 1;
    }

    pub(super) fn add_closing(&mut self, entity: &str, through: Option<Day>) {
        self.version += 1;
        self.shown_version = self.version;
        self.closings.set(entity, through, self.version);
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    /// The versions at which the policy's document has read as it does now.
    pub fn versions_of_document(&self) -> std::ops::RangeInclusive<u32> {
        self.shown_version..=self.version
    }

    /// The version that brought the document which was in force at this one.
    pub fn document_version(&self, version: u32) -> u32 {
        self.document_at(version).0
    }

    pub fn settings(&self, version: u32) -> &LineSettings {
        &self.document_at(version).1
    }

    fn document_at(&self, version: u32) -> &(u32, LineSettings) {
        &self.settings[self.settings.partition_point(|(since, _)| *since <= version) - 1]
    }

    /// The version since which this day has stayed closed, if it is closed now.
    pub fn closed_by(&self, entity: &str, day: Day) -> Option<u32> {
        self.closings.of(entity).iter().rev().take_while(|it| it.to >= Some(day)).last().map(|it| it.version)
    }

    pub fn closings(&self) -> &Closings {
        &self.closings
    }

    /// A feed's latest definition. It outlives its removal, so that its records can still be read.
    pub fn feed(&self, name: &str) -> Option<&Feed> {
        self.feeds.get(name)
    }
}
