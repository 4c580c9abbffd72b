//! What the rules need from earlier versions of the policy.

use foldhash::HashMap;

use super::{Document, Feed, TieBreak};
use crate::{
    model::Name,
    time::{Day, SECOND},
};

/// The settings that a line keeps from the version it was first decided under.
#[derive(Clone, Debug)]
pub struct LineSettings {
    pub tolerance: i64,
    pub tie_break: TieBreak,
    pub duplicate_window: i64,
    level_event_types: Vec<Name>,
    max_transit_days: u32,
    max_transit_days_by_entity: HashMap<Name, u32>,
}

impl LineSettings {
    fn of(document: &Document) -> Self {
        let inventory = &document.inventory;
        let own = document.entities.iter().filter_map(|(name, entity)| Some((name.into(), entity.max_transit_days?)));
        Self {
            tolerance: i64::from(inventory.dedup_tolerance_s) * SECOND,
            tie_break: inventory.tie_break,
            duplicate_window: i64::from(inventory.duplicate_window_s) * SECOND,
            level_event_types: inventory.level_event_types.iter().map(|kind| kind.to_lowercase().into()).collect(),
            max_transit_days: inventory.max_transit_days,
            max_transit_days_by_entity: own.collect(),
        }
    }

    pub fn is_level(&self, event_type: &str) -> bool {
        self.level_event_types.iter().any(|level| level == event_type)
    }

    pub fn max_transit_days(&self, entity: &str) -> i64 {
        (*self.max_transit_days_by_entity.get(entity).unwrap_or(&self.max_transit_days)).into()
    }
}

#[derive(Clone)]
pub struct History {
    settings: Vec<LineSettings>,
    /// For each entity, rising: the last day of a closed stretch and the version that closed it.
    closings: HashMap<Name, Vec<(Day, u32)>>,
    feeds: HashMap<String, Feed>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            settings: vec![LineSettings::of(&Document::default())],
            closings: HashMap::default(),
            feeds: HashMap::default(),
        }
    }
}

impl History {
    /// Versions are added in order, from 1.
    pub fn add(&mut self, document: &Document) {
        let version = self.settings.len() as u32;
        self.settings.push(LineSettings::of(document));
        self.feeds.extend(document.feeds.clone());
        let closed_through = |name: &str| document.entities.get(name).and_then(|entity| entity.closed_through);
        self.closings.retain(|name, _| closed_through(name).is_some());
        for (name, closed) in document.entities.keys().filter_map(|name| Some((name, closed_through(name)?))) {
            let closings = self.closings.entry(name.into()).or_default();
            let kept = closings.partition_point(|(day, _)| *day < closed);
            // Reopening part of a stretch leaves the rest closed since its own version.
            let since = closings.get(kept).map_or(version, |(_, since)| *since);
            closings.truncate(kept);
            closings.push((closed, since));
        }
    }

    pub fn settings(&self, version: u32) -> &LineSettings {
        &self.settings[version as usize]
    }

    /// A feed's latest definition. It outlives its removal, so that its records can still be read.
    pub fn feed(&self, name: &str) -> Option<&Feed> {
        self.feeds.get(name)
    }

    /// The version that closed this day, if it is closed now.
    pub fn closed_by(&self, entity: &str, day: Day) -> Option<u32> {
        self.closings.get(entity)?.iter().find(|(closed, _)| day <= *closed).map(|(_, version)| *version)
    }
}
