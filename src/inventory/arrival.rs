//! Takes reports into a line. What arrived first matters here: redelivery, corrections and cancels (rule 1).

use smallvec::SmallVec;

use super::{Action, Concern, Line, Moment, Report, ReportIndex, Rules, Slot, Verdict};
use crate::model::Reason;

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
            () if self.claim.extras().second_pass.is_some() && !self.is_matched() => Admission::InRepeatedHour,
            () => Admission::Admitted,
        }
    }

    /// Whether all named fields mean the same, as sent or as read.
    fn is_repeated_by(&self, new: &Self) -> bool {
        if self.is_another_row_than(new) || !self.reaches(new) || !new.reaches(self) {
            return false;
        }
        if self.claim.fingerprint == new.claim.fingerprint {
            return self.claim.node == new.claim.node || self.circumstances().corrected_in.is_some();
        }
        // A document's later version may well say again what an earlier one did.
        let is_document = !self.claim.extras().document.is_empty();
        // A replacement has all the document's lines, and those that it leaves as they were correct nothing.
        let is_left = is_document && (self.claim.action, new.claim.action) == (Action::Report, Action::Correct);
        !(is_document && (self.set_aside || self.bears_a_posting()))
            && (self.claim.action == new.claim.action || is_left)
            && self.names_the_time_of(new)
            && self.verdict() != Verdict::Moved
            && (self.is_legible() && new.is_legible())
            && self.claim.says_the_same(&new.claim)
    }

    /// Two rows of one upload that differ, if only in a column that nothing reads, are no redelivery.
    pub fn is_another_row_than(&self, other: &Self) -> bool {
        let (own, others) = (&self.claim.extras().unread, &other.claim.extras().unread);
        let twins = [self, other].map(|report| &report.circumstances().twin);
        twins[0].turn != twins[1].turn
            || (own != others
                && (twins[1].tells_apart(&self.claim, &other.claim)
                    || (self.upload() == other.upload()
                        && self.claim.unread_differences(&other.claim).next().is_some())))
    }

    /// Whether a file has again what the file that replaced another lacked.
    fn is_sent_again_by(&self, new: &Self) -> bool {
        self.verdict() == Verdict::Withdrawn
            && self.claim.extras().document.is_empty()
            && new.circumstances().upload.is_some_and(|upload| upload != self.upload())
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
            _ if self.booked_by_ruling().is_some() || self.bears_a_posting() => Some(Precedence::Ruling),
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
            old.is_repeated_by(new)
                && old.verdict() != Verdict::Absent
                && old.admission() >= new.admission()
                && !old.is_sent_again_by(new)
        })
    }

    /// Takes in the absent reports of one batch.
    pub fn admit_all(&mut self, batch: &[Slot], rules: &Rules) {
        let mut index = ReportIndex::of(self, batch.iter().map(|slot| &self.at(*slot).claim));
        for &slot in batch {
            self.admit(slot, &mut index, rules);
            index.add(slot, &self.at(slot).claim);
        }
    }

    pub fn admit(&mut self, slot: Slot, index: &mut ReportIndex, rules: &Rules) {
        if self.at(slot).claim.extras().is_skipped {
            return self.set_aside(slot, Verdict::Skipped, None);
        }
        if let Some(original) = self.original_of(self.at(slot), index) {
            return self.set_aside(slot, Verdict::Redelivered, Some(original));
        }
        let admission = self.at(slot).admission();
        self.at_mut(slot).set_aside = false;
        let (mut firmest, mut withdrawn) = (None, None);
        for old in self.related_to(slot, index, Concern::Holders) {
            let earlier = self.at(old);
            withdrawn = withdrawn.or(earlier.is_sent_again_by(self.at(slot)).then_some(old));
            let is_resent = earlier.admission() < admission && earlier.claim.action == self.at(slot).claim.action;
            if is_resent && !earlier.set_aside {
                self.set_aside(old, Verdict::Redelivered, Some(slot));
            } else if earlier.reaches(self.at(slot)) {
                firmest = firmest.max(earlier.precedence().map(|precedence| (precedence, old)));
            }
        }
        let (precedence, standing) = firmest.unzip();
        if self.at(slot).claim.action != Action::Report && admission == Admission::Admitted {
            let alike = self.alike(slot, index, Concern::Holders);
            if let Some(pallets) = self.pallets_in_doubt(slot, alike) {
                self.set_aside(slot, Verdict::UnknownPallet, pallets.first().copied());
                let report = self.at_mut(slot);
                if pallets.len() > 1 {
                    (report.standing.listed_by, report.counterparts) = (Some(slot), pallets);
                }
                return;
            }
        }
        let new = self.at(slot);
        let is_outdated = match new.claim.action {
            // A correction that names no lot may have been for another one.
            Action::Report => standing.map(|old| &self.at(old).claim).is_some_and(|old| {
                old.action == Action::Cancel || (old.action == Action::Correct && old.pallet() == new.claim.pallet())
            }),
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
            (Action::Report, None) if withdrawn.is_some() => self.set_aside(slot, Verdict::SentAgain, withdrawn),
            (Action::Report, None) => {}
            (Action::Report, Some(_)) => self.set_aside(slot, Verdict::ReusedId, standing),
            (_, Some(Precedence::Ruling)) => self.set_aside(slot, Verdict::ContradictsRuling, standing),
            _ if self.would_reach_another_entity(slot, index) => self.set_aside(slot, Verdict::OutOfReach, standing),
            _ => match self.closed_booking_replaced_by(slot, index, rules) {
                Some(booking) => self.set_aside(slot, Verdict::ClosedPeriod, Some(booking)),
                None => self.replace_earlier(slot, index),
            },
        }
    }

    /// Whether a confined sender would replace a report that another entity's reports of this line are decided with.
    fn would_reach_another_entity(&self, slot: Slot, index: &mut ReportIndex) -> bool {
        let new = self.at(slot);
        new.circumstances().confined_to.is_some()
            && self.related_to(slot, index, Concern::Replaceable).into_iter().any(|old| {
                let old = self.at(old);
                old.is_matched()
                    && self.reports.iter().any(|other| other.is_matched() && old.reaches(other) && !new.reaches(other))
            })
    }

    /// The booking that a correction or a cancel would take off a closed day, or move to one.
    fn closed_booking_replaced_by(&self, slot: Slot, index: &mut ReportIndex, rules: &Rules) -> Option<Slot> {
        if !rules.has_closed_days() {
            return None;
        }
        let new = self.at(slot);
        let moves_in = new.claim.action == Action::Correct && rules.is_closed(new);
        self.related_to(slot, index, Concern::Replaceable).into_iter().find(|old| {
            let old = self.at(*old);
            !old.set_aside && old.standing.booking.is_some() && (moves_in || rules.is_closed(old))
        })
    }

    /// Lets a correction or a cancel take the place of all that its node said before under that id.
    pub fn replace_earlier(&mut self, slot: Slot, index: &mut ReportIndex) {
        for old in self.related_to(slot, index, Concern::Replaceable) {
            let earlier = self.at(old);
            if !earlier.set_aside || earlier.reason().is_some() {
                self.set_aside(old, Verdict::Replaced, Some(slot));
            }
        }
        if self.at(slot).claim.action == Action::Cancel {
            self.set_aside(slot, Verdict::Cancels, None);
        }
    }

    fn related_to(&self, slot: Slot, index: &mut ReportIndex, concern: Concern) -> SmallVec<[Slot; 4]> {
        let mut related = self.alike(slot, index, concern);
        self.keep_same_pallet(slot, &mut related, concern);
        related
    }

    /// The other present reports with this one's event id or its very text, and held ones that it spells anew.
    fn alike(&self, slot: Slot, index: &mut ReportIndex, concern: Concern) -> SmallVec<[Slot; 4]> {
        let new = self.at(slot);
        let is_related = |old: &Report| {
            let is_alike = old.claim.shares_event_id(&new.claim)
                || (old.claim.fingerprint == new.claim.fingerprint && !old.is_another_row_than(new))
                || (old.claim.fault().is_some() && old.is_repeated_by(new));
            is_alike && new.reaches(old) && (old.reaches(new) || new.claim.action != Action::Report)
        };
        let others = index.find(self, &new.claim, Some(concern)).filter(|other| *other != slot);
        others.filter(|other| is_related(self.at(*other)) && self.at(*other).verdict() != Verdict::Absent).collect()
    }

    /// Adds a batch's reports, still absent. Returns the exact redeliveries, which get an audit entry but no slot.
    pub fn add_reports(
        &mut self,
        reports: impl ExactSizeIterator<Item = Report>,
        mut index: ReportIndex,
    ) -> Vec<Report> {
        let (mut repeats, known) = (Vec::new(), self.reports.len());
        self.reports.reserve(reports.len());
        for mut report in reports {
            let is_same_text = |slot: &Slot| {
                self.at(*slot).claim.fingerprint == report.claim.fingerprint
                    && !self.at(*slot).is_another_row_than(&report)
            };
            let original = index.find(self, &report.claim, None).rfind(is_same_text);
            let original = original.and_then(|slot| {
                if slot as usize >= known { Some(slot) } else { self.original_of(&report, &mut index) }
            });
            if original.is_some() {
                (report.standing.verdict, report.standing.against) = (Verdict::Redelivered, original);
                repeats.push(report);
            } else {
                index.add(self.reports.len() as Slot, &report.claim);
                self.reports.push(report);
            }
        }
        repeats
    }
}
