//! Rule 4: groups what is left of an account into disputes, each with the bookings that it stands against.

use itertools::Itertools;

use super::{
    Item, Items, Plan,
    item::{around, nearest, total},
};
use crate::inventory::Verdict;

/// All three are in order of time. An unconfirmed booking goes to at most one dispute.
pub fn hold<'i>(left: &[&'i Item<'i>], unconfirmed: &[&'i Item<'i>], bookings: &[&'i Item<'i>], plan: &mut Plan<'i>) {
    if left.is_empty() {
        return;
    }
    // Each leftover's group: those whose windows overlap, or that lie in the window of one booking.
    let in_window = |item: &Item| nearest(bookings, item).filter(|booking| booking.window.overlaps(&item.window));
    let is_together = |one: &&Item, next: &&Item| {
        one.window.overlaps(&next.window) || in_window(one).is_some_and(|booking| booking.window.overlaps(&next.window))
    };
    let groups = left.chunk_by(is_together).collect_vec();
    let group_of = groups.iter().enumerate().flat_map(|(group, items)| items.iter().map(move |_| group)).collect_vec();

    let (mut rivals, mut apart) = (vec![Items::new(); groups.len()], Items::new());
    for &booking in unconfirmed {
        match around(left, booking).find(|(_, item)| item.window.overlaps(&booking.window)) {
            Some((at, _)) => rivals[group_of[at]].push(booking),
            None => apart.push(booking),
        }
    }
    let mut apart = apart.as_slice();
    for (reports, mut rivals) in groups.into_iter().zip(rivals) {
        if rivals.is_empty() {
            rivals.extend(reports.iter().find_map(|item| in_window(item)));
        }
        let verdict = match rivals.is_empty() {
            false => Verdict::Disagrees,
            true if reports[0].claim().only_confirms && unconfirmed.is_empty() => Verdict::NothingToConfirm,
            true => Verdict::NoCommonNode,
        };
        if verdict == Verdict::NoCommonNode {
            let told;
            (told, apart) = apart.split_at(likely_told(reports, apart));
            rivals.extend_from_slice(told);
            if rivals.is_empty() {
                rivals.extend(nearest(unconfirmed, reports[0]).or_else(|| nearest(bookings, reports[0])));
            }
        }
        plan.hold(verdict, reports.into(), rivals);
    }
}

/// How many of the bookings these reports most likely tell at another time: the first that add up to them, or else
/// all that came before them, or else as many of the later ones as they could cover.
fn likely_told<'i>(reports: &[&'i Item<'i>], bookings: &[&'i Item<'i>]) -> usize {
    let (told, mut sum) = (total(reports).abs(), 0);
    let covered = bookings.iter().take_while(|booking| {
        let fits = sum + booking.units.abs() <= told;
        sum += if fits { booking.units.abs() } else { 0 };
        fits
    });
    let covered = covered.count();
    match bookings.partition_point(|booking| booking.moment.instant < reports[0].moment.instant) {
        before if before > 0 && sum != told => before,
        _ => covered.max(1).min(bookings.len()),
    }
}
