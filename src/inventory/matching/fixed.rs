//! How the booked account's new reports fit in with other accounts' bookings that a ruling or a close has fixed.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    Item, Items, Plan, Role,
    accounts::Account,
    item::{nearest, total},
    leftovers, runs,
};
use crate::{
    inventory::{Action, Slot, Verdict},
    model::Id,
    time::ZONES_APART,
};

/// Enough to reverse a few pallets and scan them again.
const MOST_ADJUSTMENTS: usize = 6;

/// Bookings that may tell a fixed booking of another account again, each with that booking.
pub type Unsure<'i> = Vec<(&'i Item<'i>, &'i Item<'i>)>;

pub fn since(fixed: &Item) -> Id {
    if let Role::Fixed { since, .. } = fixed.role { since } else { Id(0) }
}

/// The reports that came after the `foreign` bookings were fixed confirm those first. Returns the reports that are
/// still to be booked.
pub fn fit_in<'i>(
    account: &Account<'i>,
    own: Items<'i>,
    foreign: &[&'i Item<'i>],
    plan: &mut Plan<'i>,
) -> (Items<'i>, Unsure<'i>) {
    let first_fixed = foreign.iter().map(|item| since(item)).min().unwrap_or_default();
    let (newcomers, mut booked): (Items, Items) = own.into_iter().partition(|item| item.counts_since > first_fixed);
    let matched = runs::find(foreign, &newcomers);
    plan.runs.extend(matched.runs);
    if matched.left.is_empty() {
        return (booked, Unsure::new());
    }
    let lost = overruled_by(account, foreign);
    // Where a person overruled this account, it has told those bookings already, and only a report in their window can again.
    let lost_in: HashSet<_> = lost.iter().map(|(_, winner)| since(winner)).collect();
    let (told, untold): (Items, Items) =
        matched.unconfirmed.iter().copied().partition(|item| lost_in.contains(&since(item)));
    // What was never booked must not be taken off the books.
    let reversible: HashMap<_, _> = lost.iter().map(|(item, winner)| (-item.units, *winner)).collect();
    let adjusting = adjustments(&matched.left, &lost, foreign);
    let is_later_delivery = later_deliveries(&matched.left, &untold);
    let unsure = matched.left.iter().filter_map(|&item| {
        let in_window = nearest(&told, item).filter(|fixed| fixed.window.overlaps(&item.window));
        let elsewhere = nearest(&untold, item).filter(|fixed| !is_later_delivery(item, fixed));
        let reversed = reversible.get(&item.units).copied().filter(|_| item.units < 0);
        let mut rivals = [in_window, elsewhere, reversed, adjusting.get(&item.slot).copied()].into_iter().flatten();
        Some((item, rivals.find(|fixed| since(fixed) < item.counts_since)?))
    });
    let unsure: Unsure = unsure.collect();
    note_contests(&unsure, &matched.unconfirmed, plan);
    booked.extend_from_slice(&matched.left);
    (booked, unsure)
}

/// Each report of the account that lost to one of these bookings, with that booking.
fn overruled_by<'i>(account: &Account<'i>, bookings: &[&'i Item<'i>]) -> Vec<(&'i Item<'i>, &'i Item<'i>)> {
    let by_slot: HashMap<_, _> = bookings.iter().map(|item| (item.slot, *item)).collect();
    let lost = account.items.iter().filter_map(|item| match item.role {
        Role::Overruled(winner) => Some((*item, *by_slot.get(&winner)?)),
        _ => None,
    });
    lost.collect()
}

/// The loser's next reports if they bring its total to the one that won, each with that booking. Its node has then
/// followed the ruling, and nothing more has moved.
fn adjustments<'i>(
    reports: &[&'i Item<'i>],
    lost: &[(&'i Item<'i>, &'i Item<'i>)],
    bookings: &[&'i Item<'i>],
) -> HashMap<Slot, &'i Item<'i>> {
    let won = bookings.iter().map(|item| (since(item), item.units)).into_grouping_map().sum();
    let by_arrival = reports.iter().sorted_by_key(|item| item.report.id()).collect_vec();
    let mut adjusting = HashMap::default();
    let by_ruling =
        lost.iter().filter(|(_, winner)| since(winner) > Id(0)).into_group_map_by(|(_, winner)| since(winner));
    for (ruling, losers) in by_ruling.into_iter().sorted_by_key(|(ruling, _)| *ruling) {
        let next = &by_arrival[by_arrival.partition_point(|item| item.report.id() < ruling)..];
        let mut total: i128 = losers.iter().map(|(item, _)| item.units).sum();
        let last = next.iter().take(MOST_ADJUSTMENTS).position(|item| {
            total += item.units;
            total == won[&ruling]
        });
        adjusting.extend(next.iter().take(last.map_or(0, |last| last + 1)).map(|item| (item.slot, losers[0].1)));
    }
    adjusting
}

/// Tells whether a report is clearly not the movement that a person ruled on: it is over a day later, and neither its
/// quantity, its day's total nor the total so far is that of the booking or of the booking's day.
fn later_deliveries<'i>(reports: &[&'i Item<'i>], bookings: &[&'i Item<'i>]) -> impl Fn(&Item, &Item) -> bool + use<> {
    let by_day = |items: &[&Item]| items.iter().map(|it| (it.moment.fiscal_day, it.units)).into_grouping_map().sum();
    let (reported, booked) = (by_day(reports), by_day(bookings));
    let running = reports.iter().scan(0, |total, item| {
        *total += item.units;
        Some((item.slot, *total))
    });
    let so_far: HashMap<_, _> = running.collect();
    move |report, booking| {
        let ruled = [booking.units, booked[&booking.moment.fiscal_day]];
        since(booking) > Id(0)
            && report.claim().action == Action::Report
            && report.moment.instant - booking.moment.instant > ZONES_APART
            && !report.window.overlaps(&booking.window)
            && [report.units, reported[&report.moment.fiscal_day], so_far[&report.slot]]
                .iter()
                .all(|units| !ruled.contains(units))
    }
}

/// Groups the doubtful reports as leftovers would be, so that a ruling sets account against account.
fn note_contests<'i>(unsure: &Unsure<'i>, unconfirmed: &[&'i Item<'i>], plan: &mut Plan<'i>) {
    let (reports, mut grouped) = (unsure.iter().map(|(item, _)| *item).collect_vec(), Plan::default());
    leftovers::hold(&reports, unconfirmed, unconfirmed, &mut grouped);
    let contests = grouped.disputes.into_iter();
    plan.contests
        .extend(contests.filter(|it| it.verdict == Verdict::Disagrees || total(&it.reports) == total(&it.rivals)));
}
