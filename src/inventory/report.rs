//! A stored report: what it says, what people ruled on it, and where it stands.

use std::sync::{Arc, LazyLock};

use super::{Claim, Moment, Slot, Twin, Verdict};
use crate::{
    model::{Corrections, Id, Name, Quantity, Reason, RecordRef},
    time::{Day, Instant},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub record: RecordRef,
    pub arrival_day: Day,
    pub claim: Claim,
    /// Set when rule 1, a closed period or a ruling keeps the report away from matching.
    pub set_aside: bool,
    pub standing: Standing,
    /// The bookings that its run confirms or that its dispute stands against, if they are several. Only the first
    /// report of the run or the dispute lists them: see [`super::Line::counterparts`].
    pub counterparts: Box<[Slot]>,
    /// A booking's share of the amount of the reports that confirm it, if it has none of its own.
    pub shared_value: Option<Box<Value>>,
    pub circumstances: Option<Arc<Circumstances>>,
}

/// An amount and its currency.
pub type Value = (Quantity, Name);

/// What only some reports have behind them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Circumstances {
    /// Names the file that the report's batch was cut from.
    pub upload: Option<u64>,
    /// The policy's watermark when the report arrived.
    pub floor: Option<Instant>,
    /// The entities that its sender's token was confined to.
    pub confined_to: Option<Vec<Name>>,
    pub twin: Twin,
    pub told_under: Option<ToldUnder>,
    pub corrections: Corrections,
    /// The act that last corrected it.
    pub corrected_in: Option<Id>,
    /// Why it had been let nowhere near the books when a person ruled on it.
    pub kept_out: Option<Verdict>,
    /// Each act that ruled on it, and how. The last holds, and a repair replays them all.
    pub rulings: Vec<(Id, Ruled)>,
    /// The first open day, on which a person booked it because its own was closed.
    pub posted_on: Option<Day>,
    /// What is booked on that day in place of what it says.
    pub difference: Option<Difference>,
    /// Ties together the reports and bookings that a difference was worked out from, even one that came to nothing.
    /// The report that carries it lists them all, and they list that one.
    pub covers: Vec<Id>,
    /// Of a booking on a closed day: the late reports that a person booked as further movements beside it.
    pub stays_beside: Vec<Id>,
    /// Each act that accepted a break of its line, with that break's digest.
    pub accepted_breaks: Vec<(Id, u64)>,
}

/// What a late correction, cancel or better count changes of the bookings that stay on their closed days.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub quantity: Quantity,
    pub value: Option<Value>,
    /// These are the closed booking's.
    pub moment: Moment,
    pub entity: Name,
    pub uom: Name,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruled {
    Books,
    /// Booked on an open day, beside whatever it would have replaced.
    BooksInOpenPeriod,
    /// Matched like any other report, whatever kept it out.
    Counts,
    /// Overruled in favour of this report.
    Joins(Slot),
    Discarded,
    Withdrawn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub verdict: Verdict,
    /// The booking that it confirms or was overruled by, or the first report of its dispute. Otherwise itself.
    pub lead: Slot,
    /// The report that it confirms, lost to, repeats, or is held because of.
    pub against: Option<Slot>,
    /// The first report of its run or its dispute, if that lists several counterparts.
    pub listed_by: Option<Slot>,
    /// It waits only because what it confirms does.
    pub follows: bool,
    pub in_second_pass: bool,
    pub booking: Option<Booking>,
    pub dispute: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Booking {
    pub movement: Id,
    /// The change that last booked or amended it.
    pub change: u64,
    /// False if rules version 1 made that change, which had no `event_id`, `lot` or `location`.
    pub has_details: bool,
}

static UNREMARKABLE: LazyLock<Circumstances> = LazyLock::new(Circumstances::default);

/// What an account had reported on a linked line when a report arrived.
#[derive(Clone, Debug, PartialEq)]
pub struct ToldUnder {
    pub sku: Name,
    pub entity: Name,
    pub account: (Name, Name),
}

impl ToldUnder {
    pub fn of(claim: &Claim) -> Self {
        let (node, document) = claim.account();
        Self { sku: claim.sku.clone(), entity: claim.entity.clone(), account: (node.clone(), document.clone()) }
    }

    pub fn is_by_account_of(&self, claim: &Claim) -> bool {
        claim.account() == (&self.account.0, &self.account.1)
    }
}

impl Report {
    pub fn id(&self) -> Id {
        self.record.id()
    }

    pub fn verdict(&self) -> Verdict {
        self.standing.verdict
    }

    pub fn reason(&self) -> Option<Reason> {
        match self.verdict() {
            Verdict::NotAdmitted => Some(self.claim.fault()?.reason),
            verdict => verdict.reason(),
        }
    }

    pub fn difference(&self) -> Option<&Difference> {
        self.circumstances.as_ref()?.difference.as_ref()
    }

    /// Its place in time, in the pass that was settled.
    pub fn moment(&self) -> Option<Moment> {
        match self.difference() {
            Some(difference) => Some(difference.moment),
            None if self.standing.in_second_pass => self.claim.extras().second_pass,
            None => self.claim.moment,
        }
    }

    /// Its moment, unless the repeated hour leaves two.
    pub fn known_moment(&self) -> Option<Moment> {
        let unsettled = self.claim.extras().second_pass.is_some() && !self.is_matched();
        self.moment().filter(|_| !unsettled)
    }

    /// The day that it is or would be booked on.
    pub fn fiscal_day(&self) -> Option<Day> {
        let has_zone = self.claim.fault().is_none_or(|fault| fault.reason != Reason::UnknownEntity);
        let own = self.moment().filter(|_| has_zone && !self.claim.entity.is_empty()).map(|moment| moment.fiscal_day);
        self.circumstances().posted_on.or(own)
    }

    /// What it books if it wins.
    pub fn quantity(&self) -> Quantity {
        self.difference().map(|difference| difference.quantity).or(self.claim.quantity).unwrap_or_default()
    }

    pub fn uom(&self) -> &Name {
        self.difference().map_or(&self.claim.extras().uom, |difference| &difference.uom)
    }

    pub fn entity(&self) -> &Name {
        self.difference().map_or(&self.claim.entity, |difference| &difference.entity)
    }

    /// The amount that its booking shows, and the currency.
    pub fn value(&self) -> (Option<Quantity>, &str) {
        let derived = self.difference().map_or(self.shared_value.as_deref(), |difference| difference.value.as_ref());
        match derived {
            Some((amount, currency)) => (Some(*amount), currency),
            None if self.difference().is_some() => (None, ""),
            None => (self.claim.extras().amount, &self.claim.extras().currency),
        }
    }

    /// Whether deciding its line again has left it as it was.
    pub fn stands_like(&self, other: &Self) -> bool {
        // As slices, the lists would go to memcmp, which takes many times longer for empty ones.
        (self.standing, self.set_aside, &self.shared_value) == (other.standing, other.set_aside, &other.shared_value)
            && self.counterparts.iter().eq(&other.counterparts)
    }

    /// Whether it says the same, and the same was ruled on it.
    pub fn reads_like(&self, other: &Self) -> bool {
        (self.record, &self.claim, &self.circumstances) == (other.record, &other.claim, &other.circumstances)
    }

    /// Whether it takes part in matching.
    pub fn is_matched(&self) -> bool {
        !self.set_aside && !matches!(self.verdict(), Verdict::NotAdmitted | Verdict::RepeatedHour)
    }

    pub fn circumstances(&self) -> &Circumstances {
        self.circumstances.as_deref().unwrap_or_else(|| &UNREMARKABLE)
    }

    pub fn circumstances_mut(&mut self) -> &mut Circumstances {
        Arc::make_mut(self.circumstances.get_or_insert_default())
    }

    pub fn ruled(&self) -> Option<Ruled> {
        self.circumstances.as_ref()?.rulings.last().map(|(_, ruled)| *ruled)
    }

    /// The act in which a person ruled that it is booked.
    pub fn booked_by_ruling(&self) -> Option<Id> {
        let (act, ruled) = self.circumstances.as_ref()?.rulings.last()?;
        matches!(ruled, Ruled::Books | Ruled::BooksInOpenPeriod).then_some(*act)
    }

    /// Where its movement may be booked already.
    pub fn told_under(&self) -> Option<&ToldUnder> {
        self.circumstances.as_ref()?.told_under.as_ref()
    }

    /// Whether a `book_in_open_period` rests on it, so that it may not change when its day is opened again.
    pub fn bears_a_posting(&self) -> bool {
        self.circumstances.as_ref().is_some_and(|it| !it.covers.is_empty() || !it.stays_beside.is_empty())
    }

    /// Takes back what `book_in_open_period` noted.
    pub fn forget_posting(&mut self) {
        let circumstances = self.circumstances_mut();
        (circumstances.posted_on, circumstances.difference, circumstances.covers) = (None, None, Vec::new());
        circumstances.stays_beside.clear();
    }

    /// The act since which it has said what it says.
    pub fn arrival(&self) -> Id {
        self.circumstances().corrected_in.unwrap_or(self.record.batch)
    }

    /// Reports of one upload are never late for each other.
    pub fn upload(&self) -> u64 {
        self.circumstances().upload.unwrap_or(self.record.batch.0)
    }
}
