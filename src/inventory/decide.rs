//! Decides a line from its reports and rulings.

use itertools::Itertools;

use super::{
    Line, Moment, Report, Slot, Standing, Verdict,
    matching::{self, Outcome},
};
use crate::policy::{LineSettings, Policy};

/// What a line is decided under.
#[derive(Clone, Copy)]
pub struct Rules<'r> {
    pub settings: &'r LineSettings,
    /// Whose closed days to keep as they are. `None` in a repair that overrides them.
    pub closings: Option<&'r Policy>,
    /// The reports of a ruling that overrides them, in order of slot.
    pub overriding: &'r [Slot],
}

impl<'r> Rules<'r> {
    pub fn new(settings: &'r LineSettings, policy: &'r Policy) -> Self {
        Self { settings, closings: policy.has_closed_days().then_some(policy), overriding: &[] }
    }

    pub fn has_closed_days(&self) -> bool {
        self.closings.is_some()
    }

    pub fn is_closed(&self, report: &Report) -> bool {
        self.closings
            .is_some_and(|policy| report.fiscal_day().is_some_and(|day| policy.is_closed(report.entity(), day)))
    }

    /// Whether it is booked on a closed day, where it stays just as it is.
    pub fn is_frozen(&self, report: &Report) -> bool {
        report.standing.booking.is_some() && self.is_closed(report)
    }
}

impl Line {
    pub fn decide(&mut self, rules: &Rules) {
        self.carried = None;
        self.settle_repeated_hours(rules);
        let outcomes = match self.has_sender_out_of_reach() {
            true => self.decide_by_entity(rules),
            false => matching::decide(self, rules, None),
        };
        for Outcome { slot, verdict, lead, against, listed_by, follows, counterparts, shared_value } in outcomes {
            let report = self.at_mut(slot);
            if verdict != Verdict::Won || !rules.is_frozen(report) {
                report.shared_value = shared_value;
            }
            report.standing = Standing { verdict, lead, against, listed_by, follows, ..report.standing };
            report.counterparts = counterparts;
        }
    }

    /// Rule 2: a pass is settled when it alone is near another node's unambiguous report of the key.
    pub(super) fn settle_repeated_hours(&mut self, rules: &Rules) {
        let in_play = |report: &Report| !report.set_aside && report.claim.fault().is_none();
        let is_open = |report: &Report| report.claim.extras().second_pass.is_some() && in_play(report);
        if !self.reports.iter().any(is_open) {
            return;
        }
        let tolerance = rules.settings.tolerance;
        let plain = self.slots().filter(|(_, it)| in_play(it) && it.claim.extras().second_pass.is_none());
        let timed = plain.filter_map(|(slot, it)| Some((it.claim.moment.filter(|at| !at.is_date())?.instant, slot)));
        let witnesses = timed.sorted_unstable().collect_vec();
        for slot in 0..self.reports.len() {
            let report = &self.reports[slot];
            let Some(second) = report.claim.extras().second_pass.filter(|_| in_play(report)) else { continue };
            // A ruling or a closing was made on the pass as it then stood.
            if report.is_matched() && (report.ruled().is_some() || rules.is_frozen(report)) {
                continue;
            }
            let is_witnessed = |pass: Option<Moment>| {
                let Some(Moment { instant, .. }) = pass else { return false };
                let from = &witnesses[witnesses.partition_point(|(at, _)| *at < instant - tolerance)..];
                let mut near = from.iter().take_while(|(at, _)| *at <= instant + tolerance).map(|it| self.at(it.1));
                near.any(|other| {
                    other.claim.node != report.claim.node
                        && other.claim.event_type == report.claim.event_type
                        && other.reaches(report)
                })
            };
            let (in_first, in_second) = (is_witnessed(report.claim.moment), is_witnessed(Some(second)));
            self.judge(slot as u32, if in_first == in_second { Verdict::RepeatedHour } else { Verdict::Joined }, None);
            self.reports[slot].standing.in_second_pass = in_second && !in_first;
        }
    }
}
