//! Counts each node's bookings that still stand, by stretch of the change feed.
//!
//! A node that reports first and is then outranked has a booking on every page, and next to none that stands.
//! These counts let a search for its movements pass over those pages.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::{Change, ChangeKind, Counter, Tallies};
use crate::time::Day;

pub const STRETCH_CHANGES: u64 = 8192;
/// The counts belong to no day, so they are all kept under this one.
pub const CURRENT_DAY: Day = Day(0);

pub fn changes_of_stretch(stretch: u64) -> RangeInclusive<u64> {
    stretch * STRETCH_CHANGES..=(stretch + 1) * STRETCH_CHANGES - 1
}

pub(super) fn count_current(changes: &[Change], tallies: &mut Tallies) {
    let mut counts: HashMap<(&str, u64), i64> = HashMap::default();
    for Change { change, kind, movement, previous, supersedes } in changes {
        if *kind != ChangeKind::Withdrawn {
            *counts.entry((&movement.winner_node, change / STRETCH_CHANGES)).or_default() += 1;
        }
        if let Some(outdated) = supersedes {
            let booked = previous.as_deref().unwrap_or(movement);
            *counts.entry((&booked.winner_node, outdated / STRETCH_CHANGES)).or_default() -= 1;
        }
    }
    for ((node, stretch), count) in counts {
        tallies.count(CURRENT_DAY, node, Counter::Standing { stretch }, count);
    }
}
