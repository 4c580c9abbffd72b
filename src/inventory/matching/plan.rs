//! What matching has found so far, and the outcome that this gives each report.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Item, Items, item::nearest, value};
use crate::inventory::{Slot, Value, Verdict};

#[derive(Default)]
pub struct Plan<'i> {
    pub bookings: Items<'i>,
    /// The most trusted account's come first.
    pub runs: SmallVec<[Run<'i>; 2]>,
    /// Reports that their node reversed, each with the other of the pair.
    pub reversed: Vec<(Slot, Slot)>,
    pub disputes: Vec<Held<'i>>,
    /// Reports that would be bookings, and why they wait. What confirms only such reports waits with them.
    pub held_bookings: Vec<(&'i Item<'i>, Verdict, Option<Slot>)>,
    /// Those of them that are one dispute if they are held for a fixed booking, with all that they stand against.
    pub contests: Vec<Held<'i>>,
}

/// Reports of one account that confirm some bookings. Both are in order of time.
pub struct Run<'i> {
    pub bookings: Items<'i>,
    pub reports: Items<'i>,
}

pub struct Held<'i> {
    pub verdict: Verdict,
    pub reports: Items<'i>,
    /// Less trusted reports that wait with them.
    pub followers: Items<'i>,
    /// In order of time.
    pub rivals: Items<'i>,
}

/// The fields of a report that matching sets.
#[derive(Clone)]
pub struct Outcome {
    pub slot: Slot,
    pub verdict: Verdict,
    pub lead: Slot,
    pub against: Option<Slot>,
    pub listed_by: Option<Slot>,
    pub follows: bool,
    pub counterparts: Box<[Slot]>,
    pub shared_value: Option<Box<Value>>,
}

pub type Outcomes = SmallVec<[Outcome; 6]>;

impl Outcome {
    pub fn new(slot: Slot, verdict: Verdict) -> Self {
        Self {
            slot,
            verdict,
            lead: slot,
            against: None,
            listed_by: None,
            follows: false,
            counterparts: Box::default(),
            shared_value: None,
        }
    }
}

impl<'i> Plan<'i> {
    pub fn absorb(&mut self, other: Self) {
        self.bookings.extend(other.bookings);
        self.runs.extend(other.runs);
        self.reversed.extend(other.reversed);
        self.disputes.extend(other.disputes);
        self.held_bookings.extend(other.held_bookings);
        self.contests.extend(other.contests);
    }

    pub fn hold(&mut self, verdict: Verdict, reports: Items<'i>, rivals: Items<'i>) {
        self.disputes.push(Held { verdict, reports, followers: Items::new(), rivals });
    }

    /// Takes those for which `cause` gives one out of the bookings.
    pub fn hold_bookings(&mut self, mut cause: impl FnMut(&Item) -> Option<(Verdict, Option<Slot>)>) {
        self.bookings.retain(|item| {
            cause(item).map(|(verdict, rival)| self.held_bookings.push((*item, verdict, rival))).is_none()
        });
    }

    /// The bookings that a run confirms which `counts`.
    pub fn confirmed(&self, counts: impl Fn(&Run) -> bool) -> HashSet<Slot> {
        self.runs.iter().filter(|run| counts(run)).flat_map(|run| &run.bookings).map(|item| item.slot).collect()
    }

    pub fn write(self, outcomes: &mut Outcomes) {
        let held: HashMap<Slot, _> =
            self.held_bookings.iter().map(|(item, verdict, rival)| (item.slot, (*verdict, *rival))).collect();
        let mut values = value::share(&self.runs);
        for booking in &self.bookings {
            let shared_value = if values.is_empty() { None } else { values.remove(&booking.slot).map(Box::new) };
            outcomes.push(Outcome { shared_value, ..Outcome::new(booking.slot, Verdict::Won) });
        }
        let mut leads = HashMap::default();
        for Held { mut reports, rivals, .. } in self.contests.into_iter().filter(|it| !it.rivals.is_empty()) {
            let cause = |item: &Item| {
                let (verdict, rival) = held.get(&item.slot)?;
                Some(*verdict).filter(|it| rival.is_some() && (it.is_leftover() || *it == Verdict::ClosedPeriod))
            };
            let Some(verdict) = reports.iter().find_map(|item| cause(item)) else { continue };
            reports.retain(|item| cause(item) == Some(verdict));
            leads.extend(reports.iter().map(|item| (item.slot, reports[0].slot)));
            write_together(&reports, verdict, None, &rivals, outcomes);
        }
        for (item, verdict, against) in self.held_bookings.into_iter().filter(|it| !leads.contains_key(&it.0.slot)) {
            outcomes.push(Outcome { against, ..Outcome::new(item.slot, verdict) });
        }
        for Run { mut bookings, reports } in self.runs {
            let first = bookings[0].slot;
            bookings.retain(|booking| !held.contains_key(&booking.slot));
            if let Some(booking) = bookings.first() {
                write_together(&reports, Verdict::Joined, Some(booking.slot), &bookings, outcomes);
                continue;
            }
            let ((verdict, against), lead) = (held[&first], leads.get(&first).copied().unwrap_or(first));
            let follower = |item: &&Item| Outcome { lead, against, follows: true, ..Outcome::new(item.slot, verdict) };
            outcomes.extend(reports.iter().map(follower));
        }
        for (slot, other) in self.reversed {
            outcomes.push(Outcome { against: Some(other), ..Outcome::new(slot, Verdict::Reversed) });
        }
        for Held { verdict, reports, followers, rivals } in self.disputes {
            let lead = reports[0].slot;
            write_together(&reports, verdict, None, &rivals, outcomes);
            let follower =
                |item: &&Item| Outcome { lead, against: Some(lead), follows: true, ..Outcome::new(item.slot, verdict) };
            outcomes.extend(followers.iter().map(follower));
        }
    }
}

/// Without a booking to follow, the first of the reports leads them.
fn write_together<'i>(
    reports: &[&'i Item<'i>],
    verdict: Verdict,
    booking: Option<Slot>,
    others: &[&'i Item<'i>],
    outcomes: &mut Outcomes,
) {
    let (first, listed_by) = (outcomes.len(), (others.len() > 1).then_some(reports[0].slot));
    for item in reports {
        let against = booking.or_else(|| Some(nearest(others, item)?.slot));
        outcomes.push(Outcome {
            lead: booking.unwrap_or(reports[0].slot),
            against,
            listed_by,
            ..Outcome::new(item.slot, verdict)
        });
    }
    if listed_by.is_some() {
        outcomes[first].counterparts = others.iter().map(|other| other.slot).collect();
    }
}
