//! Rule 5: the +N and the -N of an account that is not booked.

use foldhash::HashMap;
use itertools::Itertools;

use super::{Item, Items, Plan, runs};

/// How many bookings a report is compared with before it is taken for a reversal.
const NEAREST: usize = 64;

/// Has an account confirm the bookings. Returns its leftovers, and the bookings that it has not confirmed.
pub fn confirm<'i>(bookings: &[&'i Item<'i>], reports: Items<'i>, plan: &mut Plan<'i>) -> (Items<'i>, Items<'i>) {
    // A slip and its reversal stand aside at first, or the slip might confirm what the posting after it tells.
    // A report that tells a booking as it stands, such as a return, reverses nothing.
    let tells_a_booking = |report: &Item| {
        let until = bookings.partition_point(|booking| !report.window.is_before(&booking.window));
        let mut near = bookings[..until].iter().rev().take(NEAREST);
        near.any(|booking| booking.units == report.units && booking.window.fits(&report.window))
    };
    let (standing, pairs) = pair_off(reports, |report| !tells_a_booking(report));
    let mut matched = runs::find(bookings, &standing);
    plan.runs.append(&mut matched.runs);
    if pairs.is_empty() {
        return (cancel_out(matched.left, plan), matched.unconfirmed);
    }
    matched.left.extend(pairs.into_iter().flatten());
    matched.left.sort_by(|one, other| one.in_time(other));
    let again = runs::find(&matched.unconfirmed, &matched.left);
    plan.runs.extend(again.runs);
    (cancel_out(again.left, plan), again.unconfirmed)
}

/// Returns the reports that are not reversed.
pub fn cancel_out<'i>(reports: Items<'i>, plan: &mut Plan<'i>) -> Items<'i> {
    let (standing, pairs) = pair_off(reports, |_| true);
    plan.reversed.extend(pairs.into_iter().flat_map(|[one, other]| [(one.slot, other.slot), (other.slot, one.slot)]));
    standing
}

/// A node that puts right what a person overruled opens no new dispute. Returns the leftovers that reverse no such report.
pub fn of_overruled<'i>(mut left: Items<'i>, overruled: impl Fn() -> Items<'i>, plan: &mut Plan<'i>) -> Items<'i> {
    if left.iter().any(|item| item.units < 0) {
        let mut open = overruled().into_iter().into_group_map_by(|item| -item.units);
        left.retain(|item| {
            let slips = open.get_mut(&item.units).filter(|_| item.units < 0);
            let slip = slips.and_then(|slips| slips.pop_if(|slip| slip.window.is_like(&item.window)));
            slip.map(|slip| plan.reversed.push((item.slot, slip.slot))).is_none()
        });
    }
    left
}

/// Each report takes the latest earlier one with the opposite quantity.
fn pair_off<'i>(reports: Items<'i>, may_reverse: impl Fn(&Item) -> bool) -> (Items<'i>, Vec<[&'i Item<'i>; 2]>) {
    if reports.iter().all(|item| item.units >= 0) {
        return (reports, Vec::new());
    }
    let (mut open, mut pairs) = (HashMap::<i128, Items>::default(), Vec::new());
    for item in reports {
        let opposite = open.get_mut(&-item.units).filter(|it| item.units != 0 && !it.is_empty() && may_reverse(item));
        match opposite.filter(|it| it.last().is_some_and(|last| last.window.is_like(&item.window))).and_then(Items::pop)
        {
            Some(earlier) => pairs.push([earlier, item]),
            None => open.entry(item.units).or_default().push(item),
        }
    }
    let mut standing: Items = open.into_values().flatten().collect();
    standing.sort_by(|one, other| one.in_time(other));
    (standing, pairs)
}
