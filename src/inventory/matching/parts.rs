//! Splits a key into the parts that are matched each on its own.

use std::{cmp::Reverse, collections::BTreeSet};

use itertools::Itertools;

use super::{Item, Items, Role};
use crate::{
    policy::LineSettings,
    time::{DAY, SECOND},
};

/// How many of the nearest counts a count is compared with.
const NEAREST_LEVELS: usize = 64;

/// `key` is in order of time, and so is each part.
pub fn each<'i>(key: &[&'i Item<'i>], settings: &LineSettings, mut decide: impl FnMut(&[&'i Item<'i>])) {
    if settings.is_level(&key[0].claim().event_type) {
        return levels(key, settings).iter().for_each(|part| decide(part));
    }
    // However short the duplicate window is, it never parts reports that could confirm each other.
    let lag = key.iter().map(|item| i64::from(item.claim().lag_s) * SECOND).max().unwrap_or(0);
    let has_dates = key.iter().any(|item| item.moment.is_date());
    let is_together = |one: &&Item, next: &&Item| {
        next.moment.instant - one.moment.instant <= settings.duplicate_window.max(lag + settings.tolerance)
            || (has_dates && i64::from(next.moment.fiscal_day - one.moment.fiscal_day) <= (lag + DAY - 1) / DAY)
    };
    key.chunk_by(is_together).for_each(decide);
}

/// Levels do not add up. In order of trust, each joins the earliest part that is near it and lacks its account,
/// preferring one with its quantity.
fn levels<'i>(key: &[&'i Item<'i>], settings: &LineSettings) -> Vec<Items<'i>> {
    let reach = if key.iter().any(|item| item.moment.is_date()) { 2 * DAY } else { settings.tolerance };
    let (mut parts, mut by_instant) = (Vec::<Items>::new(), BTreeSet::new());
    let counted = key.iter().filter(|item| matches!(item.role, Role::Free | Role::Fixed { .. }));
    for &item in counted.sorted_by_key(|item| (!item.is_fixed(), Reverse(item.rank))) {
        let at = item.moment.instant;
        let before = by_instant.range((at - reach, 0)..(at, 0)).rev().take(NEAREST_LEVELS);
        let near = before.chain(by_instant.range((at, 0)..=(at + reach, usize::MAX)).take(NEAREST_LEVELS));
        let open = near.map(|(_, part): &(_, usize)| *part).filter(|part| {
            let part = &parts[*part];
            !item.is_fixed()
                && part[0].window.overlaps(&item.window)
                && part[0].claim().extras().place == item.claim().extras().place
                && part.iter().all(|other| other.account != item.account)
        });
        match open.min_by_key(|part| (parts[*part][0].units != item.units, *part)) {
            Some(part) => parts[part].push(item),
            None => {
                by_instant.insert((at, parts.len()));
                parts.push(Items::from_slice(&[item]));
            }
        }
    }
    parts.iter_mut().for_each(|part| part.sort_by(|one, other| one.in_time(other)));
    parts
}
