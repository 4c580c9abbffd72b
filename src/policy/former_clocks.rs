//! How each plant's stamps were read before the policy changed. Its readings stay where that put them until a repair.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use super::{Document, PlantSection, Stamps, checked::check_clock};
use crate::{
    model::Name,
    time::{Clock, DAY, DateOrder, Instant, MINUTE, ZoneRules},
};

/// By plant, the latest last.
#[derive(Clone, Default)]
pub struct FormerClocks(HashMap<Name, Vec<FormerClock>>);

#[derive(Clone)]
pub struct FormerClock {
    /// The last version of the policy that had it.
    pub version: u32,
    replaced_at: Instant,
    settings: Settings,
}

/// Those of a plant's settings that place a stamp.
#[derive(Clone, Default, PartialEq)]
struct Settings {
    timezone: Option<String>,
    date_order: Option<DateOrder>,
    format: Option<String>,
    ends_interval: bool,
    /// The devices for which `ends_interval` is the other way round.
    exceptions: Vec<String>,
}

impl Settings {
    fn of(plants: &BTreeMap<String, PlantSection>, name: &str) -> Self {
        let Some(plant) = plants.get(name) else { return Self::default() };
        let usual = plant.stamps.unwrap_or(Stamps::Instant);
        let exceptions = plant.devices.iter().filter(|(_, device)| device.stamps.is_some_and(|own| own != usual));
        Self {
            timezone: plant.timezone.clone(),
            date_order: plant.date_order,
            format: plant.timestamp_format.clone(),
            ends_interval: usual == Stamps::IntervalEnd,
            exceptions: exceptions.map(|(id, _)| id.clone()).collect(),
        }
    }
}

impl FormerClocks {
    /// `old` was in force up to `version`, until `new` replaced it.
    pub(super) fn note(&mut self, (old, version): (&Document, u32), new: &Document, replaced_at: Instant) {
        for name in old.plants.keys().chain(new.plants.keys()).unique() {
            let (settings, present) = (Settings::of(&old.plants, name), Settings::of(&new.plants, name));
            if settings != present {
                let clocks = self.0.entry(name.into()).or_default();
                clocks.retain(|clock| clock.settings != settings && clock.settings != present);
                clocks.push(FormerClock { version, replaced_at, settings });
            }
        }
    }

    pub fn of(&self, plant: &str) -> &[FormerClock] {
        self.0.get(plant).map_or(&[], Vec::as_slice)
    }
}

impl FormerClock {
    /// Whether it can have put a stamp elsewhere that the `present` clock puts at this instant. This spares live
    /// readings the search, soon after a change.
    pub fn may_have_placed(&self, at: Instant, present: &Clock) -> bool {
        let Settings { timezone, date_order, format, .. } = &self.settings;
        // With no settings only a bare date is placed otherwise, and every zone's day starts on a quarter hour.
        let is_unset = timezone.is_none() && date_order.is_none() && format.is_none();
        if is_unset && at.0 % (15 * MINUTE) != 0 {
            return false;
        }
        // It took no stamp from the future. Another zone moves one by a day or so, and a swap of day and month by months.
        let is_same_date = is_unset || (*date_order, format) == (present.date_order, &present.format);
        at < self.replaced_at + if is_same_date { 2 * DAY } else { 366 * DAY }
    }

    /// `None` if these zone rules lack its zone.
    pub fn clock(&self, device: &str, zones: &ZoneRules) -> Option<Clock> {
        let Settings { timezone, date_order, format, ends_interval, exceptions } = &self.settings;
        let is_exception = exceptions.binary_search_by(|id| id.as_str().cmp(device)).is_ok();
        let clock = check_clock(timezone, *date_order, format, zones).ok()?;
        Some(Clock { ends_interval: *ends_interval != is_exception, ..clock })
    }
}
