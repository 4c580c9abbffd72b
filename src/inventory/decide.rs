//! Decides a line from its reports and rulings alone. Order of arrival plays no part here.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use smallvec::SmallVec;

use super::{
    Line, Moment, Report, Standing, Verdict,
    grouping::{self, Grouped, Seen},
    holds,
};
use crate::policy::{LineSettings, TieBreak};

/// Trust, then the tie break, then the node. The rest only makes the order total.
pub fn rank(one: &Report, other: &Report, tie_break: TieBreak) -> Ordering {
    let when = |report: &Report| {
        let micros = report.moment().map_or(0, |moment| moment.instant.0);
        (Reverse(report.claim.trust), if tie_break == TieBreak::Earliest { micros } else { -micros })
    };
    let (a, b) = (&one.claim, &other.claim);
    when(one).cmp(&when(other)).then_with(|| {
        (&a.node, &a.event_id, a.quantity, &a.entity, &a.extras().uom, a.extras().amount, a.fingerprint).cmp(&(
            &b.node,
            &b.event_id,
            b.quantity,
            &b.entity,
            &b.extras().uom,
            b.extras().amount,
            b.fingerprint,
        ))
    })
}

impl Line {
    pub fn decide(&mut self, settings: &LineSettings) {
        self.settle_repeated_hours(settings.tolerance);
        for (slot, standing, late) in self.verdicts(settings) {
            let report = &mut self.reports[slot];
            report.standing = standing;
            report.late &= late;
        }
    }

    /// Rule 2: a pass is settled when it alone is near another node's unambiguous report of the key.
    fn settle_repeated_hours(&mut self, tolerance: i64) {
        let in_play = |report: &Report| !report.set_aside && report.claim.fault().is_none();
        let is_open = |report: &Report| report.claim.extras().second_pass.is_some() && in_play(report);
        if !self.reports.iter().any(is_open) {
            return;
        }
        let plain = self.slots().filter(|(_, it)| in_play(it) && it.claim.extras().second_pass.is_none());
        let timed = plain.filter_map(|(slot, it)| Some((it.claim.moment.filter(|at| !at.is_date())?.instant, slot)));
        let witnesses = timed.sorted_unstable().collect_vec();
        for slot in 0..self.reports.len() {
            let claim = &self.reports[slot].claim;
            let Some(second) = claim.extras().second_pass.filter(|_| in_play(&self.reports[slot])) else { continue };
            // A ruling was made on the pass as it then stood.
            if self.reports[slot].ruled().is_some() && self.reports[slot].is_in_a_movement() {
                continue;
            }
            let is_witnessed = |pass: Option<Moment>| {
                let Some(Moment { instant, .. }) = pass else { return false };
                let from = &witnesses[witnesses.partition_point(|(at, _)| *at < instant - tolerance)..];
                let mut near =
                    from.iter().take_while(|(at, _)| *at <= instant + tolerance).map(|it| &self.at(it.1).claim);
                near.any(|other| other.node != claim.node && other.event_type == claim.event_type)
            };
            let (in_first, in_second) = (is_witnessed(claim.moment), is_witnessed(Some(second)));
            self.judge(slot as u32, if in_first == in_second { Verdict::RepeatedHour } else { Verdict::Joined }, None);
            self.reports[slot].standing.in_second_pass = in_second && !in_first;
        }
    }

    /// Rules 3 to 7: the new standing of each report in a movement, and whether that movement is late.
    fn verdicts(&self, settings: &LineSettings) -> SmallVec<[(usize, Standing, bool); 8]> {
        let placed = self.slots().filter(|(_, report)| report.is_in_a_movement());
        let mut seen: SmallVec<[Seen; 8]> = placed.filter_map(|(slot, report)| Seen::new(slot, report)).collect();
        // A stable sort, because it is quick on the nearly sorted order in which long lines arrive.
        seen.sort_by(|one, other| {
            one.report
                .claim
                .event_type
                .cmp(&other.report.claim.event_type)
                .then_with(|| other.is_pinned().cmp(&one.is_pinned()))
                .then_with(|| rank(one.report, other.report, settings.tie_break))
        });

        let mut grouped = Grouped::default();
        for key in seen.chunk_by(|one, other| one.report.claim.event_type == other.report.claim.event_type) {
            let first = grouped.movements.len();
            grouping::group(key, settings.tolerance, &mut grouped);
            holds::hold_within_key(&mut grouped, first, settings);
        }
        holds::hold_day_skew(&mut grouped.movements, settings);

        let standings = grouped.members.iter().map(|member| {
            let movement = &grouped.movements[member.movement];
            let (slot, lead) = (member.seen.slot, movement.lead.slot);
            let (verdict, against) = match movement.hold {
                Some((Verdict::Tied, _)) if slot != lead => (Verdict::Tied, Some(lead)),
                Some(hold) => hold,
                None => (member.verdict, Some(lead).filter(|_| slot != lead)),
            };
            let standing = Standing { verdict, lead, against, ..member.seen.report.standing };
            (slot as usize, standing, verdict == Verdict::Late)
        });
        standings.collect()
    }
}
