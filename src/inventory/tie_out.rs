//! From what one node reported on a line in a period to what the ledger has there.

use std::{collections::BTreeMap, ops::RangeInclusive};

use bigdecimal::{BigDecimal, Zero};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Action, Line, Report, Slot, Verdict};
use crate::{
    model::{Id, Name, canonical_unit},
    policy::LineSettings,
    time::Day,
};

/// Every report of a run beside every booking of it would grow with the square of its length.
const MOST_COUNTERPARTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TieOutKind {
    /// The node and the ledger have the movement in different periods.
    Timing,
    /// The node's report waits for a person.
    Disputed,
    /// A person discarded the node's report.
    Discarded,
    /// The ledger has another quantity: a person ruled so, or the node told the movement in two documents.
    Adjusted,
    /// The ledger has a movement that the node has not confirmed.
    Unconfirmed,
}

pub struct TieOutScope<'s> {
    pub node: &'s str,
    pub entity: &'s str,
    /// The node's reports count by its own local day, and bookings by their fiscal day.
    pub days: RangeInclusive<Day>,
}

/// Some of the node's reports and the bookings that they stand for, in one unit.
pub struct Tie<'l> {
    pub uom: Name,
    /// In the period. The items add up to `booked` less `reported`.
    pub reported: BigDecimal,
    pub booked: BigDecimal,
    pub items: Vec<(TieOutKind, BigDecimal)>,
    /// Of any period. One of the two has a member.
    pub reports: Vec<&'l Report>,
    pub bookings: Vec<&'l Report>,
}

impl Report {
    /// The day that its own stamp shows.
    pub fn local_day(&self) -> Option<Day> {
        let own = if self.standing.in_second_pass { self.claim.extras().second_pass } else { self.claim.moment };
        own.map(|moment| moment.local_day())
    }

    /// Whether it is still part of its node's account.
    fn stands(&self) -> bool {
        use Verdict::*;
        !matches!(self.verdict(), Redelivered | Replaced | Withdrawn | Skipped | Moved | Absent | Cancels)
    }
}

/// Which slots belong together.
struct Groups(Vec<Slot>);

impl Groups {
    fn of(&mut self, mut slot: Slot) -> Slot {
        while self.0[slot as usize] != slot {
            self.0[slot as usize] = self.0[self.0[slot as usize] as usize];
            slot = self.0[slot as usize];
        }
        slot
    }

    fn join(&mut self, one: Slot, other: Slot) {
        let (one, other) = (self.of(one), self.of(other));
        self.0[one.max(other) as usize] = one.min(other);
    }
}

impl Line {
    /// For each movement, the report that is booked and then every other that tells of it.
    pub fn witnesses(&self) -> impl Iterator<Item = (Id, Vec<&Report>)> {
        let tells = |slot: &Slot| matches!(self.at(*slot).verdict(), Verdict::Joined | Verdict::Overruled);
        let told = self.slots().map(|(slot, _)| slot).filter(tells);
        // Of a long run, each report is shown beside the one booking that it leads to.
        let bookings = |slot: Slot| match self.counterparts(slot) {
            all if all.len() <= MOST_COUNTERPARTS || !self.at(slot).counterparts.is_empty() => all,
            _ => self.at(slot).standing.against.as_slice(),
        };
        let mut others =
            told.flat_map(|slot| bookings(slot).iter().map(move |to| (*to, self.at(slot)))).into_group_map();
        self.slots().filter_map(move |(slot, report)| {
            let movement = report.standing.booking?.movement;
            Some((movement, [report].into_iter().chain(others.remove(&slot).unwrap_or_default()).collect()))
        })
    }

    /// Of the last reports of each pallet of its event id, those that a correction or a cancel is for.
    fn outdated_by(&self, slot: Slot, pallets: &BTreeMap<[&Name; 3], Slot>) -> Vec<Slot> {
        let report = self.at(slot);
        let covers = &report.circumstances().covers;
        match pallets.get(&report.claim.pallet()) {
            Some(same) if report.claim.action == Action::Correct => vec![*same],
            // It has taken effect, or it is not known what it is for.
            _ if (covers.is_empty() && !report.set_aside) || report.verdict() == Verdict::UnknownPallet => Vec::new(),
            _ => {
                let may_be_same = |old: &Slot| !report.claim.names_another_pallet_than(&self.at(*old).claim);
                let (named, others): (Vec<_>, Vec<_>) = pallets.values().copied().partition(may_be_same);
                if named.is_empty() { others } else { named }
            }
        }
    }

    pub fn tie_out(&self, scope: &TieOutScope, settings: &LineSettings) -> Vec<Tie<'_>> {
        let moves = |report: &Report| !settings.is_level(&report.claim.event_type);
        let is_own = |report: &Report| report.claim.node == scope.node && report.stands() && moves(report);
        let (mut groups, mut is_outdated) = (Groups(self.slots().map(|(slot, _)| slot).collect()), Vec::new());
        self.told_by(scope.node).for_each(|(report, booking)| groups.join(report, booking));
        let mut last_of_event = BTreeMap::new();
        for (slot, report) in self.slots().filter(|(_, report)| is_own(report)) {
            let reversed = report.standing.against.filter(|_| report.verdict() == Verdict::Reversed);
            reversed.into_iter().for_each(|other| groups.join(slot, other));
            // A closed period keeps a report booked that its node has corrected or cancelled.
            let claim = &report.claim;
            if !claim.event_id.is_empty() && report.verdict() != Verdict::Discarded {
                let (event, pallet) = ((&claim.event_type, &claim.event_id), claim.pallet());
                let pallets: &mut BTreeMap<_, Slot> = last_of_event.entry(event).or_default();
                if claim.action != Action::Report {
                    for earlier in self.outdated_by(slot, pallets) {
                        groups.join(slot, earlier);
                        is_outdated.push(earlier);
                    }
                }
                pallets.insert(pallet, slot);
            }
        }
        is_outdated.sort_unstable();
        let members = self.slots().filter(|(_, it)| is_own(it) || (it.standing.booking.is_some() && moves(it)));
        let mut by_group = BTreeMap::<Slot, Vec<_>>::new();
        members.for_each(|member| by_group.entry(groups.of(member.0)).or_default().push(member));

        let mut ties = Vec::new();
        for members in by_group.into_values() {
            let bookings = members.iter().map(|(_, it)| *it).filter(|it| it.standing.booking.is_some()).collect_vec();
            let first = bookings.first().copied();
            let mut by_unit = BTreeMap::<Name, (Vec<_>, Vec<_>)>::new();
            for booking in bookings.into_iter().filter(|it| it.entity() == scope.entity) {
                by_unit.entry(canonical_unit(booking.uom())).or_default().1.push(booking);
            }
            for (slot, report) in members.into_iter().filter(|(_, report)| is_own(report)) {
                // What a report leaves unsaid is its booking's.
                let (claim, unit) = (&report.claim, &report.claim.extras().uom);
                let told = first.filter(|_| report.standing.booking.is_none() || report.difference().is_some());
                let entity = told.filter(|_| !claim.names_entity).map_or(&claim.entity, Report::entity);
                let unit = told.map(Report::uom).filter(|its| its.is_empty() || unit.is_empty()).unwrap_or(unit);
                if entity == scope.entity {
                    let counts = claim.action != Action::Cancel && is_outdated.binary_search(&slot).is_err();
                    by_unit.entry(canonical_unit(unit)).or_default().0.push((report, counts));
                }
            }
            ties.extend(
                by_unit.into_iter().map(|(uom, (reports, bookings))| tie(uom, &reports, bookings, &scope.days)),
            );
        }
        ties
    }
}

/// Each report comes with whether its quantity is still the node's word.
fn tie<'l>(
    uom: Name,
    reports: &[(&'l Report, bool)],
    bookings: Vec<&'l Report>,
    days: &RangeInclusive<Day>,
) -> Tie<'l> {
    let is_in = |day: Option<Day>| day.is_some_and(|day| days.contains(&day));
    let said =
        || reports.iter().filter(|(_, counts)| *counts).filter_map(|(it, _)| Some((it, it.claim.quantity?.wide())));
    let reported: BigDecimal = said().filter(|(it, _)| is_in(it.local_day())).map(|(_, quantity)| quantity).sum();
    let booked: BigDecimal = bookings.iter().filter(|it| is_in(it.fiscal_day())).map(|it| it.quantity().wide()).sum();
    let difference = &booked - &reported;
    let kind = match reports {
        [] => TieOutKind::Unconfirmed,
        _ if reports.iter().any(|(report, _)| report.reason().is_some()) => TieOutKind::Disputed,
        _ if reports.iter().all(|(report, _)| report.verdict() == Verdict::Discarded) => TieOutKind::Discarded,
        _ => TieOutKind::Adjusted,
    };
    // What the two sides differ by for good falls in the period of the node's last word. The rest is timing.
    let lasting = match reports.iter().filter_map(|(report, _)| report.local_day()).max() {
        None => difference.clone(),
        last_day if is_in(last_day) => {
            bookings.iter().map(|it| it.quantity().wide()).sum::<BigDecimal>()
                - said().map(|it| it.1).sum::<BigDecimal>()
        }
        _ => BigDecimal::zero(),
    };
    let items = [(TieOutKind::Timing, &difference - &lasting), (kind, lasting)];
    let items = items.into_iter().filter(|(_, quantity)| !quantity.is_zero()).collect();
    Tie { uom, reported, booked, items, reports: reports.iter().map(|(report, _)| *report).collect(), bookings }
}
