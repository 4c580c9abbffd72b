//! By how much one event type's bookings on a line exceed another's.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, Zero};
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Line, Report, Slot};
use crate::model::{Name, Quantity, canonical_unit};

/// An exact sum. Whole numbers, which nearly all quantities are, add up without allocating.
#[derive(Clone, Debug, Default)]
pub struct Total {
    whole: i128,
    rest: BigDecimal,
}

impl Total {
    pub fn add(&mut self, quantity: Quantity) {
        match quantity.scale() {
            0 => self.whole += quantity.mantissa_at(0).unwrap_or_default(),
            _ => self.rest += quantity.wide(),
        }
    }

    pub fn wide(&self) -> BigDecimal {
        &self.rest + BigDecimal::from(self.whole)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        match self.rest.is_zero() && other.rest.is_zero() {
            true => self.whole.cmp(&other.whole),
            false => self.wide().cmp(&other.wide()),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.compare(&Self::default()).is_eq()
    }
}

impl FromIterator<Quantity> for Total {
    fn from_iter<I: IntoIterator<Item = Quantity>>(quantities: I) -> Self {
        let mut total = Self::default();
        quantities.into_iter().for_each(|quantity| total.add(quantity));
        total
    }
}

/// In one unit, `total` is more than `against`.
pub struct Excess {
    pub total: Total,
    pub against: Total,
    /// The oldest booking that `against` does not use up.
    pub oldest: Slot,
    /// The booking of `total` with the lowest id.
    pub first_booked: Slot,
    /// Whether the other type has any booking in this unit.
    pub has_counterpart: bool,
}

type Bookings<'l> = SmallVec<[(Slot, &'l Report); 8]>;

impl Line {
    /// For each unit in which the bookings of the first type add up to more than those of the second.
    pub fn excess(&self, types: [&str; 2], counts: impl Fn(&Report) -> bool, mut each: impl FnMut(Excess)) {
        let is_of = |report: &Report, kind: &str| report.standing.booking.is_some() && report.claim.event_type == kind;
        if !self.reports.iter().any(|report| is_of(report, types[0])) {
            return;
        }
        let booked = self.slots().filter(|(_, it)| (is_of(it, types[0]) || is_of(it, types[1])) && counts(it));
        let booked: Bookings = booked.collect();
        let units = || booked.iter().map(|(_, report)| report.uom()).filter(|unit| !unit.is_empty());
        // Where the line knows only one unit, a movement that names none is in that one.
        if units().all_equal() || units().map(|unit| canonical_unit(unit)).all_equal() {
            return excess_among(booked, types[0]).into_iter().for_each(each);
        }
        let mut by_unit = std::collections::BTreeMap::<Name, Bookings>::new();
        booked.into_iter().for_each(|it| by_unit.entry(canonical_unit(it.1.uom())).or_default().push(it));
        by_unit.into_values().filter_map(|booked| excess_among(booked, types[0])).for_each(&mut each);
    }
}

fn excess_among(mut booked: Bookings, event_type: &str) -> Option<Excess> {
    let sum = |is_own| booked.iter().filter(move |(_, it)| (it.claim.event_type == event_type) == is_own);
    let [total, against] = [true, false].map(|is_own| sum(is_own).map(|(_, it)| it.quantity()).collect::<Total>());
    if total.compare(&against).is_le() {
        return None;
    }
    let has_counterpart = sum(false).next().is_some();
    booked.retain(|(_, report)| report.claim.event_type == event_type);
    let movement = |report: &Report| report.standing.booking.map(|booking| booking.movement);
    booked.sort_by_key(|(_, report)| (report.moment().map(|moment| moment.instant), movement(report)));
    let mut running = Total::default();
    let (oldest, _) = *booked.iter().find(|(_, report)| {
        running.add(report.quantity());
        running.compare(&against).is_gt()
    })?;
    let (first_booked, _) = *booked.iter().min_by_key(|(_, report)| movement(report))?;
    Some(Excess { total, against, oldest, first_booked, has_counterpart })
}
