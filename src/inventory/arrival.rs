//! Takes reports into a line. What arrived first matters here: redelivery, corrections and cancels (rule 1).

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Action, Concern, Line, Moment, Report, ReportIndex, Ruled, Slot, Verdict};
use crate::{model::Reason, policy::LineSettings};

/// The reports that stay out because of a closed period, each with the booking that it would disturb.
pub type HeldBack = HashMap<Slot, Option<Slot>>;

/// How far a report got. A resend that gets further takes its place.
#[derive(PartialEq, PartialOrd)]
enum Admission {
    Refused,
    InRepeatedHour,
    Admitted,
}

/// What a node's earlier report means to the next one with its event id, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Waiting,
    Report,
    Correction,
    Ruling,
    Cancel,
}

impl Report {
    fn admission(&self) -> Admission {
        match () {
            () if self.ruled().is_some() || self.verdict() == Verdict::Moved => Admission::Admitted,
            () if self.claim.fault().is_some() => Admission::Refused,
            () if self.claim.extras().second_pass.is_some() && !self.is_in_a_movement() => Admission::InRepeatedHour,
            () => Admission::Admitted,
        }
    }

    /// Whether all named fields mean the same, as sent or as read.
    fn is_repeated_by(&self, new: &Self) -> bool {
        if self.claim.fingerprint == new.claim.fingerprint {
            return self.claim.node == new.claim.node || self.circumstances().corrected_in.is_some();
        }
        self.names_the_time_of(new)
            && self.verdict() != Verdict::Moved
            && (self.is_legible() && new.is_legible())
            && self.claim.says_the_same(&new.claim)
    }

    fn names_the_time_of(&self, new: &Self) -> bool {
        let (Some(old), Some(first)) = (self.claim.moment, new.claim.moment) else {
            return [self, new].iter().all(|cancel| cancel.claim.moment.is_none() && cancel.claim.fault().is_none());
        };
        let is_same = |one: Moment, other: Moment| one.instant == other.instant && one.is_date() == other.is_date();
        match (self.claim.extras().second_pass, new.claim.extras().second_pass) {
            (None, None) | (Some(_), Some(_)) => is_same(old, first),
            // Without an event id, a plain stamp and a repeated one may be two events an hour apart.
            _ if !self.claim.shares_event_id(&new.claim) => false,
            (None, Some(second)) => is_same(old, first) || is_same(old, second),
            (Some(_), None) => self.known_moment().is_some_and(|settled| is_same(settled, first)),
        }
    }

    /// An invalid record's unreadable fields could have meant anything.
    fn is_legible(&self) -> bool {
        self.claim.fault().is_none_or(|fault| fault.reason != Reason::InvalidRecord)
    }

    /// How firmly it holds its event id against a newcomer, if at all.
    fn precedence(&self) -> Option<Precedence> {
        match self.verdict() {
            Verdict::Cancels => Some(Precedence::Cancel),
            Verdict::ClosedPeriod if self.claim.action == Action::Report => Some(Precedence::Waiting),
            _ if self.set_aside || self.claim.fault().is_some() => None,
            _ if self.ruled() == Some(Ruled::Books) => Some(Precedence::Ruling),
            _ if self.claim.action == Action::Correct => Some(Precedence::Correction),
            _ => Some(Precedence::Report),
        }
    }
}

impl Line {
    /// The stored report that makes `new` a redelivery.
    pub fn original_of(&self, new: &Report, index: &mut ReportIndex) -> Option<Slot> {
        index.find(self, &new.claim, None).find(|slot| {
            let old = self.at(*slot);
            old.is_repeated_by(new) && old.verdict() != Verdict::Absent && old.admission() >= new.admission()
        })
    }

    /// Takes in the absent reports of one batch and decides the line.
    pub fn arrive(&mut self, batch: &[Slot], settings: &LineSettings) {
        self.mark_late(batch, settings);
        self.admit_all(batch, &HeldBack::default());
        self.decide(settings);
    }

    pub fn admit_all(&mut self, batch: &[Slot], held: &HeldBack) {
        let mut index = ReportIndex::of(self, batch.iter().map(|slot| &self.at(*slot).claim));
        for &slot in batch {
            match held.get(&slot) {
                Some(rival) => self.set_aside(slot, Verdict::ClosedPeriod, *rival),
                None => self.admit(slot, &mut index),
            }
            index.add(slot, &self.at(slot).claim);
        }
    }

    pub fn admit(&mut self, slot: Slot, index: &mut ReportIndex) {
        if let Some(original) = self.original_of(self.at(slot), index) {
            return self.set_aside(slot, Verdict::Redelivered, Some(original));
        }
        let admission = self.at(slot).admission();
        self.at_mut(slot).set_aside = false;
        let mut firmest = None;
        for old in self.related_to(slot, index, Concern::Holders) {
            let earlier = self.at(old);
            let is_resent = earlier.admission() < admission && earlier.claim.action == self.at(slot).claim.action;
            if is_resent && !earlier.set_aside {
                self.set_aside(old, Verdict::Redelivered, Some(slot));
            } else {
                firmest = firmest.max(earlier.precedence().map(|precedence| (precedence, old)));
            }
        }
        let (precedence, standing) = firmest.unzip();
        let new = self.at(slot);
        let is_outdated = match new.claim.action {
            Action::Report => standing.is_some_and(|old| self.at(old).claim.action != Action::Report),
            Action::Correct | Action::Cancel => precedence == Some(Precedence::Cancel),
        };
        if is_outdated && new.is_legible() {
            return self.set_aside(slot, Verdict::Replaced, standing);
        }
        match admission {
            Admission::Refused => return self.judge(slot, Verdict::NotAdmitted, None),
            Admission::InRepeatedHour => self.judge(slot, Verdict::RepeatedHour, None),
            Admission::Admitted => self.judge(slot, Verdict::Joined, None),
        }
        match (self.at(slot).claim.action, precedence) {
            (Action::Report, None) => {}
            (Action::Report, Some(_)) => self.set_aside(slot, Verdict::ReusedId, standing),
            (_, Some(Precedence::Ruling)) => self.set_aside(slot, Verdict::ContradictsRuling, standing),
            _ => self.replace_earlier(slot, index),
        }
    }

    /// Lets a correction or a cancel take the place of all that its node said before under that id.
    pub fn replace_earlier(&mut self, slot: Slot, index: &mut ReportIndex) {
        for old in self.related_to(slot, index, Concern::Replaceable) {
            let earlier = self.at(old);
            // A correction to a punctual report is not late, whenever it comes.
            let punctual = !earlier.set_aside && earlier.claim.fault().is_none() && !earlier.late;
            if !earlier.set_aside || earlier.reason().is_some() {
                self.set_aside(old, Verdict::Replaced, Some(slot));
            }
            self.at_mut(slot).late &= !punctual;
        }
        if self.at(slot).claim.action == Action::Cancel {
            self.set_aside(slot, Verdict::Cancels, None);
        }
    }

    /// The other present reports with this one's event id or its very text, and held ones that it spells anew.
    fn related_to(&self, slot: Slot, index: &mut ReportIndex, concern: Concern) -> SmallVec<[Slot; 4]> {
        let new = self.at(slot);
        let is_related = |old: &Report| {
            old.claim.shares_event_id(&new.claim)
                || old.claim.fingerprint == new.claim.fingerprint
                || (old.claim.fault().is_some() && old.is_repeated_by(new))
        };
        let others = index.find(self, &new.claim, Some(concern)).filter(|other| *other != slot);
        others.filter(|other| is_related(self.at(*other)) && self.at(*other).verdict() != Verdict::Absent).collect()
    }
}
