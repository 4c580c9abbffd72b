//! A line: all the reports of one product on one shipment.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::{Extras, Report, Standing, Verdict};
use crate::model::{Id, LineId, Name};

/// A report's position in its line. It never changes.
pub type Slot = u32;

/// For each spelling that rules version 1 kept as a line of its own, the slots that its reports have now.
pub type CarriedSlots = HashMap<LineId, Vec<Slot>>;

/// Another line of the shipment, whose SKU a report gave to one product together with this line's.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub sku: Name,
    /// If a confined sender gave it: the one entity for which it holds.
    pub entity: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub id: LineId,
    /// The policy version whose settings the line keeps.
    pub policy_version: u32,
    pub reports: Vec<Report>,
    pub links: Vec<Link>,
    /// Whether its facts share rows with other lines of its ASN. No rule looks at it.
    pub is_bundled: bool,
    /// Present until today's rules first decide the line.
    pub carried: Option<Box<CarriedSlots>>,
}

impl Line {
    pub fn new(id: LineId) -> Self {
        Self { id, ..Self::default() }
    }

    /// Whether nothing is known of it. The line of a further id may have links and no reports.
    pub fn is_unseen(&self) -> bool {
        self.reports.is_empty() && self.links.is_empty()
    }

    pub fn at(&self, slot: Slot) -> &Report {
        &self.reports[slot as usize]
    }

    pub fn at_mut(&mut self, slot: Slot) -> &mut Report {
        &mut self.reports[slot as usize]
    }

    pub fn slots(&self) -> impl Iterator<Item = (Slot, &Report)> + Clone {
        (0..).zip(&self.reports)
    }

    pub fn slot_of(&self, id: Id) -> Option<Slot> {
        // Only a report that moved here from another line is out of order.
        let sought = self.reports.binary_search_by_key(&id, Report::id).ok();
        sought.or_else(|| self.reports.iter().position(|report| report.id() == id)).map(|slot| slot as Slot)
    }

    pub fn is_carried_over(&self) -> bool {
        self.carried.is_some()
    }

    /// The bookings that a report confirms, or that its dispute stands against.
    pub fn counterparts(&self, slot: Slot) -> &[Slot] {
        let standing = &self.at(slot).standing;
        standing.listed_by.map_or(standing.against.as_slice(), |first| &self.at(first).counterparts)
    }

    /// Each run of reports that confirms bookings, with those bookings.
    pub fn confirmations(&self) -> Vec<(Vec<Slot>, &[Slot])> {
        let mut runs: IndexMap<_, Vec<Slot>> = IndexMap::new();
        for (slot, report) in
            self.slots().filter(|(_, it)| it.verdict() == Verdict::Joined && it.standing.against.is_some())
        {
            runs.entry((report.claim.account(), report.standing.listed_by, report.standing.against))
                .or_default()
                .push(slot);
        }
        runs.into_values()
            .map(|run| {
                let bookings = self.counterparts(run[0]);
                (run, bookings)
            })
            .collect()
    }

    /// The bookings that a report's account has confirmed.
    pub fn confirmed_by_account_of(&self, report: &Report) -> HashSet<Slot> {
        let runs = self.confirmations().into_iter();
        let own = runs.filter(|(run, _)| self.at(run[0]).claim.account() == report.claim.account());
        own.flat_map(|(_, bookings)| bookings).copied().collect()
    }

    /// Gives a verdict outside matching.
    pub fn judge(&mut self, slot: Slot, verdict: Verdict, against: Option<Slot>) {
        let report = self.at_mut(slot);
        let Standing { booking, dispute, .. } = report.standing;
        report.standing = Standing { verdict, lead: slot, against, booking, dispute, ..Standing::default() };
        report.counterparts = Box::default();
    }

    pub fn set_aside(&mut self, slot: Slot, verdict: Verdict, against: Option<Slot>) {
        self.judge(slot, verdict, against);
        self.at_mut(slot).set_aside = true;
    }

    /// Like `clone_from`, which a derived `Clone` would not spare the allocation.
    pub fn copy_from(&mut self, other: &Self) {
        self.id.clone_from(&other.id);
        (self.policy_version, self.is_bundled) = (other.policy_version, other.is_bundled);
        self.reports.clone_from(&other.reports);
        self.links.clone_from(&other.links);
        self.carried.clone_from(&other.carried);
    }

    /// Whether reading it back takes a while.
    pub fn is_long(&self) -> bool {
        self.reports.len() >= 32
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        let boxes = |report: &Report| {
            size_of::<Extras>() * usize::from(report.claim.extras.is_some())
                + 64 * usize::from(report.circumstances.is_some())
        };
        size_of::<Self>()
            + self.reports.capacity() * size_of::<Report>()
            + self.links.capacity() * size_of::<Link>()
            + self.reports.iter().map(boxes).sum::<usize>()
    }
}
