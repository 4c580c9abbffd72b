//! A report as matching sees it.

use std::{cell::Cell, cmp::Ordering, hash::BuildHasher};

use foldhash::{HashMap, HashSet, fast::FixedState};
use smallvec::SmallVec;

use super::{Selection, window::Window};
use crate::{
    inventory::{Action, Claim, Line, Moment, Report, Ruled, Rules, Slot, Verdict},
    model::{Id, Name, Quantity},
};

pub type Items<'i> = SmallVec<[&'i Item<'i>; 4]>;

pub struct Item<'l> {
    pub slot: Slot,
    pub report: &'l Report,
    pub moment: Moment,
    pub window: Window,
    /// Its quantity in the smallest decimal place of its line, so that sums are exact and quick.
    pub units: i128,
    /// The same for all reports of one node and document type.
    pub account: u32,
    /// Trust, and then whether its document outranks its node's others.
    pub rank: (i32, bool),
    pub role: Role,
    /// For a correction, the report that first had its event id.
    pub original: Option<&'l Report>,
    /// The act since which it has been in the running. That of a correction's original, unless that was kept out.
    pub counts_since: Id,
    /// Booking it would add to a closed day.
    pub is_closed: bool,
    pub late: Cell<Option<Doubt>>,
    pub restamped: Cell<Option<Doubt>>,
}

/// A cause to hold a report, with the report that gives it, if any.
pub type Doubt = (Verdict, Option<Slot>);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Free,
    /// It stays booked. Reports that arrived after `since` have to fit in with it.
    Fixed {
        since: Id,
        is_frozen: bool,
    },
    Overruled(Slot),
    /// Its node took it back in this act. It still shows whose account was booked.
    Cancelled(Id),
}

impl<'l> Item<'l> {
    pub fn claim(&self) -> &'l Claim {
        &self.report.claim
    }

    pub fn is_free(&self) -> bool {
        self.role == Role::Free
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.role, Role::Fixed { .. })
    }

    /// A correction counts from the arrival of what it corrects.
    pub fn first_arrival(&self) -> Id {
        self.original.unwrap_or(self.report).arrival().min(self.report.arrival())
    }

    /// By instant. The rest only makes the order total, whatever the order of arrival.
    pub fn in_time(&self, other: &Self) -> Ordering {
        let rest = |item: &Self| (&item.claim().node, &item.claim().event_id, item.claim().fingerprint);
        (self.moment.instant, self.units)
            .cmp(&(other.moment.instant, other.units))
            .then_with(|| rest(self).cmp(&rest(other)))
    }
}

pub fn total(items: &[&Item]) -> i128 {
    items.iter().map(|item| item.units).sum()
}

/// Of items in order of time, the few before and after this one's instant.
pub fn around<'s, 'i>(
    items: &'s [&'i Item<'i>],
    item: &Item,
) -> impl Iterator<Item = (usize, &'i Item<'i>)> + use<'s, 'i> {
    let at = items.partition_point(|other| other.moment.instant < item.moment.instant);
    (at.saturating_sub(2)..items.len().min(at + 2)).map(|at| (at, items[at]))
}

pub fn nearest<'i>(items: &[&'i Item<'i>], item: &Item) -> Option<&'i Item<'i>> {
    let distance =
        |other: &&Item| (!other.window.overlaps(&item.window), other.moment.instant.distance(item.moment.instant));
    around(items, item).map(|(_, other)| other).min_by_key(distance)
}

pub fn of_line<'l>(line: &'l Line, rules: &Rules, selection: Option<&Selection>) -> SmallVec<[Item<'l>; 6]> {
    let taken = || line.slots().filter(|(_, report)| selection.is_none_or(|it| (it.takes)(report)));
    let scale = taken().map(|(_, report)| report.quantity().scale()).max().unwrap_or(0);
    let (originals, mut accounts) =
        (Originals::of(taken().map(|(_, report)| report)), SmallVec::<[(&Name, &Name); 4]>::new());
    let items = taken().filter_map(|(slot, report)| {
        let is_fixed = selection.is_some_and(|it| it.fixed.binary_search(&slot).is_ok());
        let (claim, moment) = (&report.claim, report.moment()?);
        let role = match (report.is_matched(), report.ruled(), report.booked_by_ruling()) {
            (false, ..) => Role::Cancelled(cancelled_in(line, report)?),
            (_, Some(Ruled::Joins(winner)), _) if line.at(winner).verdict() != Verdict::Moved => {
                Role::Overruled(winner)
            }
            (.., Some(since)) => Role::Fixed { since, is_frozen: false },
            _ if rules.is_frozen(report) => Role::Fixed { since: Id(0), is_frozen: true },
            _ if is_fixed || (report.standing.booking.is_some() && report.bears_a_posting()) => {
                Role::Fixed { since: Id(0), is_frozen: false }
            }
            _ => Role::Free,
        };
        let account = accounts.iter().position(|known| *known == claim.account()).unwrap_or_else(|| {
            accounts.push(claim.account());
            accounts.len() - 1
        });
        let lag_s = if claim.lag_s == 0 || rules.settings.is_level(&claim.event_type) { 0 } else { claim.lag_s };
        let names_entity = claim.names_entity || selection.is_some_and(|it| it.is_strict);
        let entity = if names_entity { report.entity().as_str() } else { "" };
        let originals = originals.as_ref().filter(|_| claim.action == Action::Correct);
        let original = originals.and_then(|originals| originals.find(claim));
        let was_ruled_out = originals.is_some_and(|it| it.ruled_out.contains(&event_of(claim)));
        let counted = original.filter(|it| it.claim.fault().is_none() && !was_ruled_out);
        Some(Item {
            slot,
            report,
            moment,
            window: Window::new(moment, lag_s, rules.settings.tolerance, report.uom(), entity),
            units: units(report.quantity(), scale),
            account: account as u32,
            // A warehouse's own advice knows better than the shipper's or the buyer's notice.
            rank: (claim.trust, matches!(claim.extras().document.as_str(), "944" | "945")),
            role,
            original,
            counts_since: counted.unwrap_or(report).arrival().min(report.arrival()),
            is_closed: rules.is_closed(report) && rules.overriding.binary_search(&slot).is_err(),
            late: Cell::new(None),
            restamped: Cell::new(None),
        })
    });
    items.collect()
}

/// A quantity too wide to add up with the line's others gets a number that only its equal has, and no sum.
fn units(quantity: Quantity, scale: u32) -> i128 {
    const WIDEST: i128 = 1 << 96;
    let exact = quantity.mantissa_at(scale).filter(|units| units.abs() <= WIDEST);
    exact.unwrap_or_else(|| {
        let (size, sign) = if quantity.is_negative() { (quantity.negated(), -1) } else { (quantity, 1) };
        sign * (WIDEST + i128::from(FixedState::default().hash_one(size.to_bytes())))
    })
}

type Names<'l> = [&'l Name; 3];

fn event_of(claim: &Claim) -> Names<'_> {
    [&claim.node, &claim.event_type, &claim.event_id]
}

/// What the corrections of a line correct.
#[derive(Default)]
struct Originals<'l> {
    /// The first plain report of each event id and pallet, and with no pallet the first that was replaced.
    first: HashMap<(Names<'l>, Option<Names<'l>>), &'l Report>,
    /// The event ids of reports that a person overruled or discarded.
    ruled_out: HashSet<Names<'l>>,
}

impl<'l> Originals<'l> {
    /// `None` if the line has no correction.
    fn of(reports: impl Iterator<Item = &'l Report> + Clone) -> Option<Self> {
        reports.clone().find(|report| report.claim.action == Action::Correct)?;
        let mut originals = Self::default();
        for report in reports.filter(|it| it.verdict() != Verdict::Moved) {
            let (claim, event) = (&report.claim, event_of(&report.claim));
            if matches!(report.ruled(), Some(Ruled::Joins(_) | Ruled::Discarded)) {
                originals.ruled_out.insert(event);
            }
            let pallets = [Some(Some(claim.pallet())), report.set_aside.then_some(None)].into_iter().flatten();
            for pallet in pallets.filter(|_| claim.action == Action::Report) {
                originals.first.entry((event, pallet)).or_insert(report);
            }
        }
        Some(originals)
    }

    fn find(&self, correction: &'l Claim) -> Option<&'l Report> {
        [Some(correction.pallet()), None].iter().find_map(|it| self.first.get(&(event_of(correction), *it))).copied()
    }
}

fn cancelled_in(line: &Line, report: &Report) -> Option<Id> {
    report.claim.fault().is_none().then_some(())?;
    match report.verdict() {
        Verdict::Withdrawn => Some(report.circumstances().rulings.last()?.0),
        Verdict::Replaced if report.claim.action != Action::Cancel => {
            Some(line.at(report.standing.against?)).filter(|it| it.verdict() == Verdict::Cancels).map(Report::arrival)
        }
        _ => None,
    }
}
