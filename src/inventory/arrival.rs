//! The rules that depend on what arrived first: redelivery (1), and lateness and closed periods (6).

use std::cmp::{Ordering, Reverse};

use smallvec::SmallVec;

use super::{
    Action, Line, Moment, Movement, Report, Verdict,
    decide::rank,
    line::{Ruled, Slot},
    sieve::Sieve,
};
use crate::{
    Name,
    failure::Reason,
    policy::{LineSettings, Policy},
    time::{DAY, Instant},
};

/// The booking that set a key's watermark.
struct Watermark {
    moment: Moment,
    winner: Slot,
    nodes: SmallVec<[Name; 3]>,
}

/// How far a report got. A resend that gets further takes its place.
#[derive(PartialEq, PartialOrd)]
enum Admission {
    Refused,
    InRepeatedHour,
    Admitted,
}

/// What a node's earlier report means to the next one with its event id, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grip {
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
            () if self.claim.rare().second_pass.is_some() && !self.is_in_a_movement() => Admission::InRepeatedHour,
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
        match (self.claim.rare().second_pass, new.claim.rare().second_pass) {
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
    fn grip(&self) -> Option<Grip> {
        match self.verdict() {
            Verdict::Cancels => Some(Grip::Cancel),
            Verdict::ClosedPeriod if self.claim.action == Action::Report => Some(Grip::Waiting),
            _ if self.set_aside || self.claim.fault().is_some() => None,
            _ if self.ruled() == Some(Ruled::Books) => Some(Grip::Ruling),
            _ if self.claim.action == Action::Correct => Some(Grip::Correction),
            _ => Some(Grip::Report),
        }
    }
}

impl Line {
    /// The stored report that makes `new` a redelivery.
    pub(super) fn original_of(&self, new: &Report) -> Option<Slot> {
        let mut present = self.slots().filter(|(_, old)| old.is_repeated_by(new) && old.verdict() != Verdict::Absent);
        present.find(|(_, old)| old.admission() >= new.admission()).map(|(slot, _)| slot)
    }

    /// Takes in the absent reports of one batch and decides the line.
    pub(super) fn arrive(&mut self, batch: &[Slot], settings: &LineSettings) {
        self.mark_late(batch, settings);
        let mut sieve = Sieve::of(self, batch.len());
        for &slot in batch {
            let may_have_kin = sieve.may_have_kin(&self.at(slot).claim);
            self.admit(slot, may_have_kin);
        }
        self.decide(settings);
    }

    /// Like `arrive`, but holds back each report that would disturb a closed period.
    pub(super) fn arrive_guarded(&mut self, batch: &[Slot], settings: &LineSettings, policy: &Policy) {
        let is_closed = |report: &Report| {
            let mut moments = report.claim.moment.iter().chain(&report.claim.rare().second_pass);
            moments.any(|moment| policy.is_closed(&report.claim.entity, moment.fiscal_day))
        };
        if !policy.has_closed_days() || !self.reports.iter().any(is_closed) {
            return self.arrive(batch, settings);
        }
        let (frozen, mut trial) = (self.closed_bookings(policy, settings), self.clone());
        trial.arrive(batch, settings);
        if trial.closed_bookings(policy, settings) == frozen {
            *self = trial;
            return;
        }
        self.mark_late(batch, settings);
        for slot in self.trial_order(batch, settings) {
            trial.copy_from(self);
            trial.admit(slot, true);
            trial.decide(settings);
            let after = trial.closed_bookings(policy, settings);
            if after == frozen {
                std::mem::swap(self, &mut trial);
            } else {
                let is_kept = |(slot, booking): &&(Slot, Movement)| {
                    after.binary_search_by_key(slot, |(slot, _)| *slot).is_ok_and(|at| after[at].1 == *booking)
                };
                let disturbed = frozen.iter().find(|booking| !is_kept(booking)).map(|(slot, _)| *slot);
                self.set_aside(slot, Verdict::ClosedPeriod, disturbed);
            }
        }
    }

    /// The same for any order of the batch, except that reports with one event id keep theirs, as rule 1 needs.
    fn trial_order(&self, batch: &[Slot], settings: &LineSettings) -> Vec<Slot> {
        let origin = |slot: &Slot| {
            let claim = &self.at(*slot).claim;
            (Reverse(claim.trust), &claim.node, &claim.event_type, &claim.event_id)
        };
        let mut order = batch.to_vec();
        order.sort_by(|one, other| {
            origin(one).cmp(&origin(other)).then_with(|| match self.at(*one).claim.event_id.is_empty() {
                true => rank(self.at(*one), self.at(*other), settings.tie_break),
                false => Ordering::Equal,
            })
        });
        order
    }

    pub(super) fn closed_bookings(&self, policy: &Policy, settings: &LineSettings) -> Vec<(Slot, Movement)> {
        let winners = self.slots().filter(|(_, report)| report.verdict() == Verdict::Won);
        let closed =
            winners.filter(|(_, won)| won.fiscal_day().is_some_and(|day| policy.is_closed(&won.claim.entity, day)));
        closed.map(|(slot, won)| (slot, Movement::of(&self.id, won, Default::default(), settings.tolerance))).collect()
    }

    /// Rule 1.
    pub(super) fn admit(&mut self, slot: Slot, may_have_kin: bool) {
        if may_have_kin && let Some(original) = self.original_of(self.at(slot)) {
            return self.set_aside(slot, Verdict::Redelivered, Some(original));
        }
        let admission = self.at(slot).admission();
        self.at_mut(slot).set_aside = false;
        let mut firmest = None;
        for old in if may_have_kin { self.kin_of(slot) } else { SmallVec::new() } {
            let earlier = self.at(old);
            let is_resent = earlier.admission() < admission && earlier.claim.action == self.at(slot).claim.action;
            if is_resent && !earlier.set_aside {
                self.set_aside(old, Verdict::Redelivered, Some(slot));
            } else {
                firmest = firmest.max(earlier.grip().map(|grip| (grip, old)));
            }
        }
        let (grip, standing) = firmest.unzip();
        let new = self.at(slot);
        let is_outdated = match new.claim.action {
            Action::Report => standing.is_some_and(|old| self.at(old).claim.action != Action::Report),
            Action::Correct | Action::Cancel => grip == Some(Grip::Cancel),
        };
        if is_outdated && new.is_legible() {
            return self.set_aside(slot, Verdict::Replaced, standing);
        }
        match admission {
            Admission::Refused => return self.judge(slot, Verdict::NotAdmitted, None),
            Admission::InRepeatedHour => self.judge(slot, Verdict::RepeatedHour, None),
            Admission::Admitted => self.judge(slot, Verdict::Joined, None),
        }
        match (self.at(slot).claim.action, grip) {
            (Action::Report, None) => {}
            (Action::Report, Some(_)) => self.set_aside(slot, Verdict::ReusedId, standing),
            (_, Some(Grip::Ruling)) => self.set_aside(slot, Verdict::ContradictsRuling, standing),
            _ => self.replace_earlier(slot),
        }
    }

    /// Lets a correction or a cancel take the place of all that its node said before under that id.
    pub(super) fn replace_earlier(&mut self, slot: Slot) {
        for old in self.kin_of(slot) {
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
    fn kin_of(&self, slot: Slot) -> SmallVec<[Slot; 4]> {
        let new = self.at(slot);
        let is_kin = |old: &Report| {
            old.claim.shares_event_id(&new.claim)
                || old.claim.fingerprint == new.claim.fingerprint
                || (old.claim.fault().is_some() && old.is_repeated_by(new))
        };
        let kin = self.slots().filter(|(other, old)| is_kin(old) && *other != slot && old.verdict() != Verdict::Absent);
        kin.map(|(other, _)| other).collect()
    }

    fn mark_late(&mut self, batch: &[Slot], settings: &LineSettings) {
        let mut watermarks: SmallVec<[(Name, Option<Watermark>); 2]> = SmallVec::new();
        for &slot in batch {
            let report = self.at(slot);
            let event_type = &report.claim.event_type;
            let known = watermarks.iter().position(|(kind, _)| kind == event_type).unwrap_or_else(|| {
                watermarks.push((event_type.clone(), self.watermark_for(report)));
                watermarks.len() - 1
            });
            // A person who corrects a report has seen its date.
            let late =
                report.circumstances().corrections.is_empty() && self.is_late(report, &watermarks[known].1, settings);
            self.at_mut(slot).late = late;
        }
    }

    fn watermark_for(&self, new: &Report) -> Option<Watermark> {
        // In a replay, a corrected report is there from its arrival, though it was booked only with the ruling.
        let is_earlier = |report: &Report| {
            report.upload() != new.upload() && report.circumstances().corrected_in < Some(new.record.batch)
        };
        let booked = self.reports.iter().filter(|report| match report.verdict() {
            Verdict::Won => is_earlier(report),
            // It was booked until this very upload outranked it.
            Verdict::Joined => is_earlier(report) && !is_earlier(self.at(report.standing.lead)),
            _ => false,
        });
        let of_key = booked.filter(|report| report.claim.event_type == new.claim.event_type);
        let (moment, latest) =
            of_key.filter_map(|report| Some((report.moment()?, report))).max_by_key(|(at, _)| at.instant)?;
        let winner = latest.standing.lead;
        let members = self.reports.iter().filter(|report| report.standing.lead == winner && report.is_in_a_movement());
        Some(Watermark { moment, winner, nodes: members.map(|report| report.claim.node.clone()).collect() })
    }

    fn is_late(&self, report: &Report, watermark: &Option<Watermark>, settings: &LineSettings) -> bool {
        let claim = &report.claim;
        let Some(moment) = claim.rare().second_pass.or(claim.moment) else { return false };
        let latest = if moment.is_date() { moment.instant + DAY - 1 } else { moment.instant };
        if report.circumstances().floor.is_some_and(|floor| floor - latest > settings.tolerance) {
            return true;
        }
        let Some(mark) = watermark else { return false };
        let is_before = match moment.is_date() {
            true => moment.fiscal_day < mark.moment.fiscal_day,
            false => mark.moment.instant - moment.instant > settings.tolerance,
        };
        let booked = &self.at(mark.winner).claim;
        let is_the_better_account = claim.trust > booked.trust
            && claim.quantity == booked.quantity
            && !mark.nodes.contains(&claim.node)
            && !settings.is_level(&claim.event_type)
            && mark.moment.instant - moment.instant <= settings.duplicate_window;
        is_before && !is_the_better_account
    }

    /// The latest instant booked for a key.
    pub(super) fn watermark(&self, event_type: &str) -> Option<Instant> {
        let booked = self.reports.iter().filter(|report| report.verdict() == Verdict::Won);
        booked.filter(|won| won.claim.event_type == event_type).filter_map(|won| Some(won.moment()?.instant)).max()
    }
}
