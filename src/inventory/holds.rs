//! Which whole movements wait for a person: rules 5, 6 and 7.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{
    Slot, Verdict,
    decide::rank,
    grouping::{Grouped, Movement, Seen},
};
use crate::{
    policy::LineSettings,
    time::{DAY, Instant},
};

/// Rules 6 and 5, for the key whose movements start at `first`.
pub fn hold_within_key(grouped: &mut Grouped, first: usize, settings: &LineSettings) {
    let movements = &mut grouped.movements[first..];
    let is_late = |movement: &Movement| !movement.lead.is_pinned() && movement.reports.iter().all(|report| report.late);
    if movements.iter().any(is_late) {
        let punctual = movements.iter().filter(|movement| !is_late(movement));
        let latest = punctual.map(|movement| movement.lead).max_by_key(|lead| lead.moment.instant);
        for movement in movements.iter_mut().filter(|movement| is_late(movement)) {
            let rival = latest.filter(|latest| latest.moment.instant > movement.lead.moment.instant);
            movement.hold = Some((Verdict::Late, rival.map(|rival| rival.slot)));
        }
    }
    let lead = movements[0].lead.claim();
    let one_node_saw_all =
        movements.iter().all(|movement| movement.reports.iter().any(|it| it.claim.node == lead.node));
    if !one_node_saw_all && settings.duplicate_window > 0 && !settings.is_level(&lead.event_type) {
        hold_probable_duplicates(movements, settings);
    }
}

type Nodes<'l> = SmallVec<[&'l str; 3]>;

fn nodes_of<'l>(movement: &Movement<'l>) -> Nodes<'l> {
    let mut nodes: Nodes = movement.reports.iter().map(|report| report.claim.node.as_str()).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// A ruling cannot be withdrawn in favour of what arrives after it, so such a newcomer waits instead.
fn came_after_ruling(movement: &Movement, ruled: &Seen) -> bool {
    let ruling = ruled.report.circumstances().rulings.last();
    ruling.is_some_and(|(act, _)| movement.reports.iter().all(|report| report.id() > *act))
}

fn hold_probable_duplicates(movements: &mut [Movement], settings: &LineSettings) {
    let mut order: Vec<usize> = (0..movements.len()).collect();
    order.retain(|index| !matches!(movements[*index].hold, Some((Verdict::Late, _))));
    let pinned: Vec<_> = movements.iter().filter(|it| it.lead.is_pinned()).map(|it| (nodes_of(it), it.lead)).collect();
    if !pinned.is_empty() {
        order
            .sort_by(|one, other| rank(movements[*one].lead.report, movements[*other].lead.report, settings.tie_break));
    }
    // Movements seen by the same nodes stand together, so that a long line is not compared pair by pair.
    let mut higher: Vec<(Nodes, BTreeMap<Instant, Slot>)> = Vec::new();
    for index in order {
        let movement = &mut movements[index];
        let (nodes, instant) = (nodes_of(movement), movement.lead.moment.instant);
        let is_foreign = |others: &Nodes| !others.iter().any(|node| nodes.contains(node));
        let outranking = higher
            .iter()
            .filter(|(others, _)| is_foreign(others))
            .flat_map(|(_, leads)| leads.range(..instant).next_back().into_iter().chain(leads.range(instant..).next()));
        let ruled_before =
            pinned.iter().filter(|(others, lead)| is_foreign(others) && came_after_ruling(movement, lead));
        let rivals = outranking.map(|(at, slot)| (*at, *slot));
        let rivals = rivals.chain(ruled_before.map(|(_, lead)| (lead.moment.instant, lead.slot)));
        let nearest = rivals.min_by_key(|(at, _)| at.distance(instant));
        let rival = nearest.filter(|(at, _)| at.distance(instant) <= settings.duplicate_window);
        if let Some((_, rival)) = rival.filter(|_| !movement.lead.is_pinned()) {
            movement.hold.get_or_insert((Verdict::NoCommonNode, Some(rival)));
        }
        let place = higher.iter().position(|(others, _)| *others == nodes).unwrap_or_else(|| {
            higher.push((nodes, BTreeMap::new()));
            higher.len() - 1
        });
        higher[place].1.entry(instant).or_insert(movement.lead.slot);
    }
}

/// Rule 7, among the movements that would otherwise be booked.
pub fn hold_day_skew(movements: &mut [Movement], settings: &LineSettings) {
    let bookable = |event_type: &str| -> SmallVec<[(usize, Seen); 4]> {
        let open = movements.iter().enumerate().filter(|(_, movement)| movement.hold.is_none());
        open.filter(|(_, it)| it.lead.claim().event_type == event_type).map(|(index, it)| (index, it.lead)).collect()
    };
    let (mut dispatches, receipts) = (bookable("dispatch"), bookable("receipt"));
    dispatches.sort_by_key(|(_, dispatch)| dispatch.moment.instant);
    let Some(&first) = dispatches.first() else { return };
    for receipt in receipts {
        let received = receipt.1.moment;
        let is_before_first = received.fiscal_day < first.1.moment.fiscal_day
            && first.1.moment.instant - received.instant > settings.tolerance;
        let end = if received.is_date() { received.instant + DAY - 1 } else { received.instant };
        let last_before = dispatches[..dispatches.partition_point(|(_, sent)| sent.moment.instant <= end)].last();
        let limit = settings.max_transit_days(&receipt.1.claim().entity);
        let overdue = last_before.filter(|(_, sent)| i64::from(received.fiscal_day - sent.moment.fiscal_day) > limit);
        let Some(&dispatch) = (if is_before_first { Some(&first) } else { overdue }) else { continue };
        let dispatch_is_weaker = dispatch.1.claim().trust < receipt.1.claim().trust;
        let (weaker, stronger) = if dispatch_is_weaker { (dispatch, receipt) } else { (receipt, dispatch) };
        let weaker_stays = weaker.1.is_pinned() && came_after_ruling(&movements[stronger.0], &weaker.1);
        let (held, other) = if weaker_stays { (stronger, weaker) } else { (weaker, stronger) };
        if !held.1.is_pinned() {
            movements[held.0].hold.get_or_insert((Verdict::DaySkew, Some(other.1.slot)));
        }
    }
}
