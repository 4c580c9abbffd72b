//! Turns the difference between two states of a line into the changes that an ERP posts from.

use std::cell::LazyCell;

use itertools::Itertools;
use smallvec::SmallVec;

use super::Posting;
use crate::{
    inventory::{Booking, Line, Slot, Verdict},
    log::{Change, ChangeKind, Counter, Movement},
    model::Id,
};

impl Posting<'_> {
    pub(super) fn post_changes(&mut self, before: &Line, line: &mut Line) {
        let (old_tolerance, tolerance) = (self.settings(before).tolerance, self.settings(line).tolerance);
        line.reports.iter_mut().for_each(|report| report.standing.booking = None);
        let mut displaced: SmallVec<[(Slot, Booking); 2]> = SmallVec::new();
        let mut kept: SmallVec<[(Slot, Slot, Booking); 4]> = SmallVec::new();
        for (slot, booking) in before.slots().filter_map(|(slot, old)| Some((slot, old.standing.booking?))) {
            let (old, report) = (before.at(slot), line.at_mut(slot));
            if report.verdict() != Verdict::Won || report.claim.event_type != old.claim.event_type {
                displaced.push((slot, booking));
                continue;
            }
            report.standing.booking = Some(booking);
            let is_same = old_tolerance == tolerance && self.is_unchanged(old, report);
            if !is_same {
                kept.push((slot, slot, booking));
            }
        }
        let standing_against = LazyCell::new(|| {
            before.slots().filter_map(|(slot, old)| Some((old.standing.against?, slot))).into_group_map()
        });
        let mut unbooked = Vec::new();
        for (slot, booking) in displaced {
            // When a winner is discarded, the report that confirmed or contested it carries its movement on.
            let others = std::iter::once_with(|| standing_against.get(&slot)).flatten().flatten().copied();
            let is_alike = |heir: &Slot| line.at(*heir).claim.event_type == before.at(slot).claim.event_type;
            match line.heir_of(slot).into_iter().chain(others.filter(|other| line.is_new_winner(*other))).find(is_alike)
            {
                Some(heir) => {
                    line.at_mut(heir).standing.booking = Some(booking);
                    kept.push((slot, heir, booking));
                }
                None => unbooked.push((Movement::of(before.at(slot), booking, old_tolerance), booking)),
            }
        }
        for (movement, booking) in unbooked {
            self.post_change(ChangeKind::Withdrawn, movement, None, Some(booking));
        }
        for (slot, heir, booking) in kept {
            let previous = Movement::of(before.at(slot), booking, old_tolerance);
            if Movement::of(line.at(heir), booking, tolerance) != previous {
                let amended = Booking { change: self.draft.next_change(), has_details: true, ..booking };
                self.post_change(
                    ChangeKind::Amended,
                    Movement::of(line.at(heir), amended, tolerance),
                    Some(previous.into()),
                    Some(booking),
                );
                line.at_mut(heir).standing.booking = Some(amended);
            }
        }
        for report in line.reports.iter_mut().filter(|it| it.verdict() == Verdict::Won && it.standing.booking.is_none())
        {
            let change = self.draft.next_change();
            let booking = Booking { movement: Id(change), change, has_details: true };
            self.post_change(ChangeKind::Booked, Movement::of(report, booking, tolerance), None, None);
            report.standing.booking = Some(booking);
        }
    }

    fn post_change(
        &mut self,
        kind: ChangeKind,
        movement: Movement,
        previous: Option<Box<Movement>>,
        outdated: Option<Booking>,
    ) {
        let sign = if kind == ChangeKind::Withdrawn { -1 } else { 1 };
        for (booked, sign) in previous.as_deref().map(|previous| (previous, -1)).into_iter().chain([(&movement, sign)])
        {
            let counter = Counter::Booked { event_type: booked.event_type.clone(), uom: booked.uom.clone() };
            self.draft.tallies.sum(booked.fiscal_day, &booked.receiving_entity, counter, sign, booked.quantity);
        }
        let (change, supersedes) = (self.draft.next_change(), outdated.map(|booking| booking.change));
        self.draft.changes.push(Change { change, kind, movement, previous, supersedes });
    }
}

impl Line {
    fn is_new_winner(&self, slot: Slot) -> bool {
        self.at(slot).verdict() == Verdict::Won && self.at(slot).standing.booking.is_none()
    }

    /// The new winner that carries on the movement of a displaced one.
    fn heir_of(&self, displaced: Slot) -> Option<Slot> {
        let is_succeeded = |slot: &Slot| matches!(self.at(*slot).verdict(), Verdict::Replaced | Verdict::Redelivered);
        let successors = std::iter::successors(Some(displaced), |slot| {
            self.at(*slot).standing.against.filter(|_| is_succeeded(slot))
        });
        let last = successors.take(self.reports.len()).last()?;
        let tells_the_same =
            matches!(self.at(last).verdict(), Verdict::Joined | Verdict::Overruled | Verdict::Disagrees);
        Some(last)
            .into_iter()
            .chain(self.at(last).standing.against.filter(|_| tells_the_same))
            .find(|slot| self.is_new_winner(*slot))
    }
}
