//! Rule 8: a receipt cannot come before its dispatch, nor too long after it.

use foldhash::HashMap;

use super::{Item, Items, Plan, Role};
use crate::{
    inventory::Verdict,
    policy::LineSettings,
    time::{DAY, SECOND},
};

/// Among the reports that would otherwise be booked.
pub fn hold(plan: &mut Plan, settings: &LineSettings) {
    let of_type = |event_type: &str| -> Items {
        plan.bookings.iter().copied().filter(|item| item.claim().event_type == event_type).collect()
    };
    let (mut dispatches, receipts) = (of_type("dispatch"), of_type("receipt"));
    dispatches.sort_by_key(|dispatch| dispatch.moment.instant);
    let Some(&first) = dispatches.first() else { return };
    let mut held = HashMap::default();
    for receipt in receipts {
        let (received, lag) = (receipt.moment, i64::from(first.claim().lag_s) * SECOND);
        let is_before_first = received.fiscal_day < first.moment.fiscal_day
            && first.moment.instant - received.instant > settings.tolerance + lag;
        let end = if received.is_date() { received.instant + DAY - 1 } else { received.instant };
        let last_before = dispatches[..dispatches.partition_point(|sent| sent.moment.instant <= end)].last().copied();
        let limit = settings.max_transit_days(&receipt.claim().entity);
        let overdue = last_before.filter(|sent| i64::from(received.fiscal_day - sent.moment.fiscal_day) > limit);
        let Some(dispatch) = (if is_before_first { Some(first) } else { overdue }) else { continue };

        let (weaker, stronger) = if dispatch.rank < receipt.rank { (dispatch, receipt) } else { (receipt, dispatch) };
        // What is fixed cannot be withdrawn in favour of what arrives after it, so such a newcomer waits instead.
        let weaker_stays = matches!(weaker.role, Role::Fixed { since, .. } if stronger.first_arrival() > since);
        let (item, other): (&Item, &Item) = if weaker_stays { (stronger, weaker) } else { (weaker, stronger) };
        let would_reopen = weaker_stays && matches!(other.role, Role::Fixed { is_frozen: true, .. });
        if item.is_free() {
            held.entry(item.slot)
                .or_insert((if would_reopen { Verdict::ClosedPeriod } else { Verdict::DaySkew }, Some(other.slot)));
        }
    }
    if !held.is_empty() {
        plan.hold_bookings(|item| held.get(&item.slot).copied());
    }
}
