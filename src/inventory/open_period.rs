//! The ruling `book_in_open_period`: the difference between a late account and what is booked for the same delivery.

use std::collections::BTreeSet;

use bigdecimal::{BigDecimal, Zero};
use foldhash::HashSet;
use itertools::Itertools;

use super::{
    Action, Difference, Line, Report, Ruled, Sides, Slot, Verdict,
    ruling::{Rulings, check_bookable, sum},
};
use crate::{
    model::{Objection, Quantity, canonical_unit},
    policy::Policy,
};

fn invalid(cause: &str) -> Objection {
    Objection::Invalid(format!("action: {cause}"))
}

impl Sides {
    /// Books on the first open day what the held reports change, and leaves the closed days as they are.
    pub fn book_in_open_period(&self, line: &mut Line, policy: &Policy) -> Result<Rulings, Objection> {
        let late = self.own_movements(line);
        late.iter().try_for_each(|slot| check_bookable(line, *slot))?;
        let is_closed = |it: &Report| it.fiscal_day().is_some_and(|day| policy.is_closed(it.entity(), day));
        let delivery = match self.is_a_further_movement(line, line.at(late[0])) {
            true => BTreeSet::new(),
            false => line.delivery_of(&late, self.contested(line, line.at(late[0]), is_closed)),
        };
        let booked = delivery.iter().copied().filter(|slot| line.at(*slot).verdict() == Verdict::Won).collect_vec();
        let occurred_in_closed =
            |it: &Report| it.moment().is_some_and(|at| policy.is_closed(it.entity(), at.fiscal_day));
        let closed =
            booked.iter().chain(&late).map(|slot| line.at(*slot)).find(|it| is_closed(it) || occurred_in_closed(it));
        let first_open = closed.and_then(|it| Some(policy.entities.get(it.entity())?.closed_through? + 1));
        let first_open = first_open.ok_or_else(|| invalid("nothing of this entry lies in a closed period"))?;
        if booked.is_empty() {
            if late.iter().any(|slot| line.at(*slot).claim.action == Action::Cancel) {
                return Err(invalid("the cancel names nothing that is booked"));
            }
            // They stay beside it when their days are opened again, and are no part of its delivery.
            let further = line.at(late[0]).id();
            for slot in &self.rivals {
                if line.at(*slot).verdict() == Verdict::Won && is_closed(line.at(*slot)) {
                    line.at_mut(*slot).circumstances_mut().stays_beside.push(further);
                }
            }
            for slot in &late {
                let posted_on = is_closed(line.at(*slot)).then_some(first_open);
                line.at_mut(*slot).circumstances_mut().posted_on = posted_on;
            }
            return Ok(late.into_iter().map(|slot| (slot, Ruled::BooksInOpenPeriod)).collect());
        }
        let difference = line.difference(&line.last_word(&late, &delivery), &booked)?;
        let (first, covered) = (line.at(late[0]).id(), delivery.iter().map(|slot| line.at(*slot).id()).collect());
        // The bookings too, so that they stay under the difference when their days are opened again.
        late.iter().chain(&booked).for_each(|slot| line.at_mut(*slot).circumstances_mut().covers.push(first));
        let mut rulings: Rulings = late.iter().map(|slot| (*slot, Ruled::Joins(booked[0]))).collect();
        let circumstances = line.at_mut(late[0]).circumstances_mut();
        circumstances.covers = covered;
        let amount = difference.value.as_ref().map(|(amount, _)| *amount).unwrap_or_default();
        if !(difference.quantity.wide().is_zero() && amount.wide().is_zero()) {
            (circumstances.posted_on, circumstances.difference) = (Some(first_open), Some(difference));
            rulings[0].1 = Ruled::BooksInOpenPeriod;
        }
        Ok(rulings)
    }

    /// A person says so by choosing a booking, which then stays, and denies it by choosing a held report.
    fn is_a_further_movement(&self, line: &Line, late: &Report) -> bool {
        let is_resent = |rival: &Report| {
            rival.quantity() != late.quantity() && late.moment().is_some_and(|moment| !moment.is_date())
        };
        match (self.chosen, late.verdict()) {
            (_, verdict)
                if late.claim.action != Action::Report && late.set_aside && verdict != Verdict::UnknownPallet =>
            {
                false
            }
            (Some(chosen), _) => !self.held.contains(&chosen),
            (None, Verdict::Restamped) => !late.standing.against.is_some_and(|rival| is_resent(line.at(rival))),
            (None, verdict) => verdict == Verdict::Late,
        }
    }

    /// The bookings that the held reports would take the place of, if the days were open.
    fn contested(&self, line: &Line, late: &Report, is_closed: impl Fn(&Report) -> bool) -> Vec<Slot> {
        let agreed = line.confirmed_by_account_of(late);
        let is_contested = |slot: &Slot| {
            let rival = line.at(*slot);
            !agreed.contains(slot)
                && rival.claim.event_type == late.claim.event_type
                && (is_closed(rival) || rival.circumstances().posted_on.is_some())
        };
        self.rivals.iter().copied().filter(is_contested).collect()
    }
}

impl Report {
    fn tells_the_event_of(&self, other: &Self) -> bool {
        self.claim.shares_event_id(&other.claim) && !self.claim.names_another_pallet_than(&other.claim)
    }
}

impl Line {
    /// These reports and bookings, with all that earlier differences and the late account tie to them.
    fn delivery_of(&self, late: &[Slot], contested: Vec<Slot>) -> BTreeSet<Slot> {
        let is_own = |slot: Slot| self.at(slot).claim.account() == self.at(late[0]).claim.account();
        let runs = self.confirmations().into_iter().filter(|(run, _)| is_own(run[0]));
        let mut ties = runs.map(|(run, bookings)| [&run, bookings].concat()).collect_vec();
        let mut members: BTreeSet<Slot> = late.iter().copied().chain(contested).collect();
        let ids: HashSet<_> = late.iter().map(|slot| &self.at(*slot).claim.event_id).collect();
        for (slot, report) in self.slots() {
            let covered = report.circumstances().covers.iter().filter_map(|id| self.slot_of(*id));
            let lost_to = match report.ruled() {
                Some(Ruled::Joins(winner)) if is_own(slot) => Some(winner),
                _ => None,
            };
            let tied = covered.chain(lost_to).collect_vec();
            ties.extend((!tied.is_empty()).then(|| [tied, vec![slot]].concat()));
            if ids.contains(&report.claim.event_id) && late.iter().any(|it| self.at(*it).tells_the_event_of(report)) {
                members.insert(slot);
            }
        }
        loop {
            let touching = ties.extract_if(.., |tie| tie.iter().any(|slot| members.contains(slot))).collect_vec();
            if touching.is_empty() {
                return members;
            }
            members.extend(touching.into_iter().flatten());
        }
    }

    /// The reports that make up what the late account now says of a delivery.
    fn last_word(&self, late: &[Slot], delivery: &BTreeSet<Slot>) -> Vec<Slot> {
        let first = self.at(late[0]);
        let resent = first.standing.against.filter(|_| first.verdict() == Verdict::Restamped).map(|slot| self.at(slot));
        // Places add up, so what another place's late reports said belongs to the same account of the delivery.
        let adds_up = |other: &Report| {
            let places = [first, other].map(|report| &report.claim.extras().place);
            places[0] != places[1] && places.iter().all(|it| !it.is_empty()) && !other.circumstances().covers.is_empty()
        };
        let counts = |slot: &Slot| {
            let report = self.at(*slot);
            late.contains(slot)
                || ((report.claim.account() == first.claim.account() || adds_up(report))
                    && resent.is_none_or(|old| old.claim.moment != report.claim.moment)
                    && matches!(report.verdict(), Verdict::Won | Verdict::Joined | Verdict::Overruled))
        };
        let said = delivery.iter().copied().filter(counts).collect_vec();
        // A closed day keeps a report booked that its node has since corrected.
        let may_replace = |slot: &&Slot| {
            self.at(**slot).claim.action != Action::Report
                || self.at(**slot).set_aside
                || self.at(**slot).ruled().is_some()
        };
        let later = said.iter().filter(may_replace).into_group_map_by(|slot| &self.at(**slot).claim.event_id);
        let changes_pallet = |slot: Slot| {
            let (correction, earlier) = (self.at(slot), delivery.range(..slot));
            correction.claim.action != Action::Report
                && !earlier.into_iter().any(|old| correction.tells_the_event_of(self.at(*old)))
        };
        let stands = |slot: &Slot| {
            let report = self.at(*slot);
            let replaces = |other: Slot| {
                self.at(other).tells_the_event_of(report)
                    || (self.at(other).claim.shares_event_id(&report.claim) && changes_pallet(other))
            };
            let mut later = later.get(&report.claim.event_id).into_iter().flatten().filter(|other| **other > slot);
            report.claim.action != Action::Cancel && !later.any(|other| replaces(**other))
        };
        said.iter().copied().filter(stands).collect()
    }

    fn difference(&self, told: &[Slot], booked: &[Slot]) -> Result<Difference, Objection> {
        let booking = self.at(booked[0]);
        let all = || told.iter().chain(booked).map(|slot| self.at(*slot));
        if !all().filter(|it| !it.uom().is_empty()).map(|it| canonical_unit(it.uom())).all_equal()
            || !all().map(Report::entity).all_equal()
        {
            return Err(invalid(
                "the unit or the entity differs from the booking's, so there is no one difference to book",
            ));
        }
        // A report that stands for an earlier difference counts here with all that it says.
        let told = told.iter().map(|slot| self.at(*slot)).map(|it| match it.difference() {
            Some(_) => (it.claim.quantity, (it.claim.extras().amount, it.claim.extras().currency.as_str())),
            None => (it.claim.quantity, it.value()),
        });
        let (quantities, values): (Vec<_>, Vec<_>) = told.unzip();
        let booked_values = booked.iter().map(|slot| self.at(*slot).value()).collect_vec();
        let total = |values: &[(Option<Quantity>, &str)]| {
            values.iter().map(|(amount, _)| Some(amount.as_ref()?.wide())).sum::<Option<BigDecimal>>()
        };
        let has_one_currency = values.iter().chain(&booked_values).map(|(_, currency)| currency).all_equal();
        let amounts = total(&values).zip(total(&booked_values)).filter(|_| has_one_currency);
        let quantity: BigDecimal = quantities.into_iter().flatten().map(|it| it.wide()).sum();
        Ok(Difference {
            quantity: Quantity::exactly(&(quantity - sum(self, booked)))
                .ok_or_else(|| invalid("the difference needs more than 28 digits"))?,
            value: amounts
                .and_then(|(told, booked)| Some((Quantity::exactly(&(told - booked))?, booking.value().1.into()))),
            moment: booking.moment().unwrap_or_default(),
            entity: booking.entity().clone(),
            uom: booking.uom().clone(),
        })
    }
}
