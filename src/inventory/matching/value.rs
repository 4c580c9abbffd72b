//! Rule 9: a booking without an amount takes that of the reports which confirm it.

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use foldhash::HashMap;

use super::{Item, plan::Run};
use crate::{
    inventory::{Slot, Value},
    model::Quantity,
};

pub fn share(runs: &[Run]) -> HashMap<Slot, Value> {
    let mut values = HashMap::default();
    for run in runs.iter().filter(|run| run.reports.iter().all(|item| item.claim().extras().amount.is_some())) {
        if let Some(shares) = shares(run, &values) {
            values.extend(shares);
        }
    }
    values
}

/// By quantity, to the amount's own decimals but at least two. The last takes what rounding leaves.
fn shares(Run { bookings, reports }: &Run, taken: &HashMap<Slot, Value>) -> Option<Vec<(Slot, Value)>> {
    let currency = &reports[0].claim().extras().currency;
    let (mut rest, mut lacking) = (BigDecimal::zero(), Vec::<&Item>::new());
    for extras in reports.iter().map(|item| item.claim().extras()) {
        rest += extras.amount.filter(|_| extras.currency == currency)?.wide();
    }
    let decimals = rest.fractional_digit_count().max(2);
    for booking in bookings {
        let keeps_its_own =
            booking.claim().extras().amount.is_some() || booking.report.difference().is_some() || booking.is_closed;
        let shown = taken.get(&booking.slot).map(|(amount, currency)| (Some(*amount), currency.as_str()));
        match shown.or(keeps_its_own.then(|| booking.report.value())) {
            Some((Some(amount), its_currency)) => rest -= (its_currency == currency).then(|| amount.wide())?,
            // It takes none, but its share is still not the others'.
            _ => lacking.push(booking),
        }
    }
    let (whole, quantity) =
        (rest.clone(), lacking.iter().map(|item| item.report.quantity().wide()).sum::<BigDecimal>());
    let shares = lacking.iter().enumerate().map(|(at, booking)| {
        let share = match at + 1 == lacking.len() {
            true => rest.clone(),
            false if quantity.is_zero() => return None,
            false => (&whole * booking.report.quantity().wide() / &quantity)
                .with_scale_round(decimals, RoundingMode::HalfEven),
        };
        rest -= &share;
        Some((booking.slot, (Quantity::exactly(&share)?, currency.clone())))
    });
    shares.collect()
}
