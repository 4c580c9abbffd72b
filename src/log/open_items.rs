//! Counts breaks by where in the change feed their bookings are, so that a list can go straight to their lines.
//!
//! A line that ties out counts for nothing, and the lines of one batch share a few counts, so ingest stores no row for
//! a dispatch that is merely on its way.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Counter, Metric, Tallies};
use crate::{
    inventory::{Break, BreakKind, Line},
    model::Name,
    policy::LineSettings,
    time::{HOUR, Instant},
};

/// A reader loads at most this many lines to find one break.
const STRETCH_CHANGES: u64 = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BreakPlace {
    pub event_type: Name,
    pub node: Name,
    pub stretch: u64,
    /// For what is not confirmed: the start of the hour in which the node's lag began.
    pub hour: Option<Instant>,
}

impl BreakPlace {
    pub fn stretch_of(change: u64) -> u64 {
        change / STRETCH_CHANGES
    }

    pub fn changes_of(stretch: u64) -> RangeInclusive<u64> {
        stretch * STRETCH_CHANGES..=(stretch + 1) * STRETCH_CHANGES - 1
    }
}

fn hour_of(found: &Break) -> Option<Instant> {
    found.last_at.map(|at| at.floor(HOUR))
}

impl Counter {
    fn of_break(found: &Break, is_accepted: bool) -> Self {
        let place = BreakPlace {
            event_type: found.booking.claim.event_type.clone(),
            node: found.node.clone(),
            stretch: BreakPlace::stretch_of(found.change()),
            hour: hour_of(found),
        };
        match found.kind {
            kind if is_accepted => Self::AcceptedBreaks(kind, place),
            BreakKind::Unconfirmed => Self::Unconfirmed(place),
            BreakKind::OverReceived => Self::OverReceived(place),
            BreakKind::ShortReceived => Self::InTransit(place),
            BreakKind::OverInvoiced => Self::OverInvoiced(place),
        }
    }

    pub fn is_of_breaks(&self) -> bool {
        self.breaks().is_some() || matches!(self, Self::OpenBreaks { .. })
    }

    pub fn breaks(&self) -> Option<(BreakKind, &BreakPlace)> {
        Some(match self {
            Self::AcceptedBreaks(kind, place) => (*kind, place),
            Self::Unconfirmed(place) => (BreakKind::Unconfirmed, place),
            Self::OverReceived(place) => (BreakKind::OverReceived, place),
            Self::InTransit(place) => (BreakKind::ShortReceived, place),
            Self::OverInvoiced(place) => (BreakKind::OverInvoiced, place),
            _ => return None,
        })
    }
}

impl Metric {
    /// Each kind has its own, since each falls due after its own time.
    pub fn of_open(kind: BreakKind) -> Self {
        match kind {
            BreakKind::Unconfirmed => Self::Unconfirmed,
            BreakKind::OverReceived => Self::OverReceived,
            BreakKind::ShortReceived => Self::InTransit,
            BreakKind::OverInvoiced => Self::OverInvoiced,
        }
    }
}

impl Tallies {
    /// `sign` is 1 to add the line's breaks, and -1 to take them away.
    pub fn count_breaks(&mut self, line: &Line, settings: &LineSettings, sign: i64) {
        line.each_break(settings, |found| {
            let (day, entity, is_accepted) = (found.day(), found.booking.entity(), line.accepted_in(&found).is_some());
            self.count(day, entity, Counter::of_break(&found, is_accepted), sign);
            if !is_accepted {
                let (kind, node, hour) = (found.kind, found.node.clone(), hour_of(&found));
                self.count(day, entity, Counter::OpenBreaks { kind, node, hour }, sign);
            }
        });
    }
}
