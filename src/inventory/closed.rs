//! Holds back the reports that would add, change or withdraw a booking on a closed day: the second half of rule 6.
//!
//! Only deciding the line shows what a report does to it. So a batch is tried whole, then in halves, and at last
//! report by report. Excerpts find most culprits on the way, which spares a long line a trial for each.

use std::cmp::{Ordering, Reverse};

use foldhash::HashSet;
use itertools::{EitherOrBoth, Itertools};

use super::{Line, Report, Slot, Verdict, arrival::HeldBack, decide::rank, excerpt::Excerpts};
use crate::{
    model::{Name, Quantity},
    policy::{LineSettings, Policy},
    time::{Day, Instant},
};

/// A run of up to this many reports is tried one by one.
const FEW: usize = 16;

/// Each winner, with all that the ledger shows of it.
type Bookings = Vec<(Slot, ([Name; 5], [Option<Quantity>; 2], (Instant, Instant, Day, bool)))>;

struct Guard<'a> {
    settings: &'a LineSettings,
    policy: &'a Policy,
    frozen: Bookings,
    held: HeldBack,
}

impl Line {
    /// Like `arrive`, but holds back each report that would disturb a closed period.
    pub fn arrive_guarded(&mut self, batch: &[Slot], settings: &LineSettings, policy: &Policy) {
        let is_closed = |report: &Report| {
            let mut moments = report.claim.moment.iter().chain(&report.claim.extras().second_pass);
            moments.any(|moment| policy.is_closed(&report.claim.entity, moment.fiscal_day))
        };
        if !policy.has_closed_days() || !self.reports.iter().any(is_closed) {
            return self.arrive(batch, settings);
        }
        self.mark_late(batch, settings);
        let frozen = self.closed_bookings(policy, settings);
        Guard { settings, policy, frozen, held: HeldBack::default() }.let_in(self, batch);
    }

    pub fn closed_bookings(&self, policy: &Policy, settings: &LineSettings) -> Bookings {
        let winners = self.slots().filter(|(_, report)| report.verdict() == Verdict::Won);
        let closed =
            winners.filter(|(_, won)| won.fiscal_day().is_some_and(|day| policy.is_closed(&won.claim.entity, day)));
        let shown = |won: &Report| {
            let (claim, extras, at) = (&won.claim, won.claim.extras(), won.moment().unwrap_or_default());
            let names = [&claim.event_type, &claim.entity, &claim.node, &extras.uom, &extras.currency].map(Name::clone);
            (
                names,
                [claim.quantity, extras.amount],
                (at.instant, at.instant.floor(settings.tolerance), at.fiscal_day, at.is_date()),
            )
        };
        closed.map(|(slot, won)| (slot, shown(won))).collect()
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
}

impl Guard<'_> {
    fn let_in(&mut self, line: &mut Line, run: &[Slot]) {
        let mut trial = line.clone();
        trial.admit_all(run, &self.held);
        trial.decide(self.settings);
        let disturbed = Disturbed::between(&self.frozen, &trial.closed_bookings(self.policy, self.settings));
        if disturbed.all.is_empty() {
            *line = trial;
            return;
        }
        if let [only] = run {
            return line.set_aside(*only, Verdict::ClosedPeriod, disturbed.lost.first().copied());
        }
        let order = line.trial_order(run, self.settings);
        if run.len() > FEW {
            self.hold_plain_culprits(line, &trial, &order, &disturbed);
        }
        drop(trial);
        let size = if run.len() > FEW { run.len().div_ceil(2) } else { 1 };
        order.chunks(size).for_each(|part| self.let_in(line, part));
    }

    /// Those that disturb a booking of their excerpt, where the whole line's trial bears that out.
    fn hold_plain_culprits(&mut self, line: &Line, trial: &Line, order: &[Slot], disturbed: &Disturbed) {
        let mut excerpts = Excerpts::new(line, trial, &disturbed.lost);
        let is_disturbed = |slot: Slot| disturbed.all.binary_search(&slot).is_ok();
        let is_borne_out = |slot: Slot| is_disturbed(slot) || is_disturbed(trial.at(slot).standing.lead);
        // The trial shows nothing of a report that a later one replaced, so that one speaks for it.
        let mut suspects = HashSet::default();
        for &slot in order.iter().rev() {
            let successor = trial.at(slot).standing.against.filter(|_| trial.at(slot).verdict() == Verdict::Replaced);
            if is_borne_out(slot) || successor.is_some_and(|successor| suspects.contains(&successor)) {
                suspects.insert(slot);
            }
        }
        for &slot in order {
            if self.held.contains_key(&slot) {
                continue;
            }
            let own = self.disturbed_in_excerpt(&excerpts, slot);
            if own.all.iter().any(|it| is_borne_out(*it) || suspects.contains(it)) {
                self.held.insert(slot, own.lost.into_iter().find(|lost| is_disturbed(*lost)));
            } else if own.all.is_empty() {
                excerpts.add(slot);
            }
        }
    }

    fn disturbed_in_excerpt(&self, excerpts: &Excerpts, newcomer: Slot) -> Disturbed {
        let (mut excerpt, slots) = excerpts.around(newcomer);
        let absent = excerpt.slots().filter(|(_, report)| report.verdict() == Verdict::Absent).map(|(at, _)| at);
        let (last, earlier): (Vec<_>, Vec<_>) = absent.partition(|at| slots[*at as usize] == newcomer);
        let [before, after] = [earlier, last].map(|batch| {
            excerpt.admit_all(&batch, &HeldBack::default());
            excerpt.decide(self.settings);
            let bookings = excerpt.closed_bookings(self.policy, self.settings).into_iter();
            bookings.map(|(at, booking)| (slots[at as usize], booking)).collect()
        });
        Disturbed::between(&before, &after)
    }
}

/// The winners, in order of slot, whose closed bookings differ between two states of a line.
#[derive(Default)]
struct Disturbed {
    all: Vec<Slot>,
    /// Those that were changed or withdrawn.
    lost: Vec<Slot>,
}

impl Disturbed {
    fn between(before: &Bookings, after: &Bookings) -> Self {
        let mut disturbed = Self::default();
        for pair in before.iter().merge_join_by(after, |old, new| old.0.cmp(&new.0)) {
            match pair {
                EitherOrBoth::Both(old, new) if old == new => {}
                EitherOrBoth::Right((slot, _)) => disturbed.all.push(*slot),
                EitherOrBoth::Both((slot, _), _) | EitherOrBoth::Left((slot, _)) => {
                    disturbed.all.push(*slot);
                    disturbed.lost.push(*slot);
                }
            }
        }
        disturbed
    }
}
