//! When a movement can have happened, and in which unit and entity, by all that some reports say.

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    inventory::Moment,
    model::canonical_unit,
    time::{DAY, SECOND},
};

/// For several reports, the latest start and the earliest end. One overlaps another just when each of its reports
/// overlaps each of the other's, even if its own start is past its end.
#[derive(Clone, Copy)]
struct Bounds(i64, i64);

impl Bounds {
    const ALWAYS: Self = Self(i64::MIN, i64::MAX);

    fn and(self, other: Self) -> Self {
        Self(self.0.max(other.0), self.1.min(other.1))
    }

    fn overlaps(self, other: Self) -> bool {
        self.0 <= other.1 && other.0 <= self.1
    }
}

/// A hash of a unit or an entity. What a report leaves unsaid contradicts nothing.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Unsaid,
    Said(u64),
    Mixed,
}

impl Label {
    fn of(text: &str) -> Self {
        if text.is_empty() { Self::Unsaid } else { Self::Said(xxh3_64(text.as_bytes())) }
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unsaid, only) | (only, Self::Unsaid) => only,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Window {
    /// Of the reports that have a time of day.
    instants: Bounds,
    /// A date alone counts by fiscal day: these are the days of such reports, and those of all.
    dates: Bounds,
    days: Bounds,
    unit: Label,
    entity: Label,
}

impl Window {
    pub fn new(moment: Moment, lag_s: u32, tolerance: i64, uom: &str, entity: &str) -> Self {
        let (lag, at, day) = (i64::from(lag_s) * SECOND, moment.instant.0, i64::from(moment.fiscal_day.0));
        let days = Bounds(day - (lag + DAY - 1) / DAY, day);
        let (instants, dates) =
            if moment.is_date() { (Bounds::ALWAYS, days) } else { (Bounds(at - lag - tolerance, at), Bounds::ALWAYS) };
        let unit = if uom.is_empty() { Label::Unsaid } else { Label::of(&canonical_unit(uom)) };
        Self { instants, dates, days, unit, entity: Label::of(entity) }
    }

    pub fn and(self, other: &Self) -> Self {
        Self {
            instants: self.instants.and(other.instants),
            dates: self.dates.and(other.dates),
            days: self.days.and(other.days),
            unit: self.unit.and(other.unit),
            entity: self.entity.and(other.entity),
        }
    }

    /// In time alone.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.instants.overlaps(other.instants) && self.dates.overlaps(other.days) && self.days.overlaps(other.dates)
    }

    /// Whether it ends before the other starts.
    pub fn is_before(&self, other: &Self) -> bool {
        self.instants.1 < other.instants.0 || self.dates.1 < other.days.0 || self.days.1 < other.dates.0
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.unit.and(other.unit) != Label::Mixed && self.entity.and(other.entity) != Label::Mixed
    }

    pub fn fits(&self, other: &Self) -> bool {
        self.overlaps(other) && self.is_like(other)
    }
}
