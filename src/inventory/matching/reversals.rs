//! Rule 5: the +N and the -N of an account that is not booked.

use foldhash::HashMap;

use super::{Item, Items, Plan, runs};

/// Has an account confirm the bookings. Returns its leftovers, and the bookings that it has not confirmed.
pub fn confirm<'i>(bookings: &[&'i Item<'i>], reports: Items<'i>, plan: &mut Plan<'i>) -> (Items<'i>, Items<'i>) {
    // A slip and its reversal stand aside at first, or the slip might confirm what the posting after it tells.
    let (standing, pairs) = pair_off(reports);
    let mut matched = runs::find(bookings, &standing);
    plan.runs.append(&mut matched.runs);
    if pairs.is_empty() {
        return (matched.left, matched.unconfirmed);
    }
    matched.left.extend(pairs.into_iter().flatten());
    matched.left.sort_by(|one, other| one.in_time(other));
    let again = runs::find(&matched.unconfirmed, &matched.left);
    plan.runs.extend(again.runs);
    (cancel_out(again.left, plan), again.unconfirmed)
}

/// Returns the reports that are not reversed.
pub fn cancel_out<'i>(reports: Items<'i>, plan: &mut Plan<'i>) -> Items<'i> {
    let (standing, pairs) = pair_off(reports);
    plan.reversed.extend(pairs.into_iter().flat_map(|[one, other]| [(one.slot, other.slot), (other.slot, one.slot)]));
    standing
}

/// Each report takes the latest earlier one with the opposite quantity.
fn pair_off<'i>(reports: Items<'i>) -> (Items<'i>, Vec<[&'i Item<'i>; 2]>) {
    if reports.iter().all(|item| item.units >= 0) {
        return (reports, Vec::new());
    }
    let (mut open, mut pairs) = (HashMap::<i128, Items>::default(), Vec::new());
    for item in reports {
        let opposite = open.get_mut(&-item.units).filter(|_| item.units != 0);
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
