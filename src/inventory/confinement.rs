//! Keeps a confined sender's reports from adding, changing, withdrawing or delaying anything of another entity.
//!
//! Each entity's reports are decided without those whose senders do not reach it. What unconfined senders have
//! booked for other entities counts as fixed there, so it is the confined report that waits.

use itertools::Itertools;

use super::{
    Line, Report, Rules, Slot, Verdict,
    matching::{self, Outcome, Outcomes, Selection},
};

impl Report {
    fn sees(&self, entity: &str) -> bool {
        self.circumstances().confined_to.as_ref().is_none_or(|entities| entities.iter().any(|name| name == entity))
    }

    /// Whether its sender may affect the other report. One without an entity is only its own senders'.
    pub fn reaches(&self, other: &Self) -> bool {
        self.sees(&other.claim.entity)
            || (other.claim.entity.is_empty() && self.circumstances().confined_to == other.circumstances().confined_to)
    }
}

impl Line {
    fn entities(&self) -> Vec<&str> {
        self.reports.iter().filter(|it| it.is_matched()).map(|it| it.claim.entity.as_str()).unique().collect()
    }

    pub(super) fn has_sender_out_of_reach(&self) -> bool {
        let mut confined = self.reports.iter().filter(|it| it.circumstances().confined_to.is_some()).peekable();
        if confined.peek().is_none() {
            return false;
        }
        let entities = self.entities();
        confined.any(|report| !entities.iter().all(|entity| report.sees(entity)))
    }

    pub(super) fn decide_by_entity(&self, rules: &Rules) -> Outcomes {
        let entities = self.entities();
        let sees_all = |report: &Report| entities.iter().all(|entity| report.sees(entity));
        let shared = matching::decide(self, rules, Some(&Selection { takes: &sees_all, fixed: &[], is_strict: false }));
        let mut outcomes = Outcomes::new();
        for &entity in &entities {
            let is_own = |outcome: &Outcome| self.at(outcome.slot).claim.entity == entity;
            let takes = |report: &Report| report.sees(entity);
            if self.reports.iter().all(|report| !takes(report) || sees_all(report)) {
                outcomes.extend(shared.iter().filter(|it| is_own(it)).cloned());
                continue;
            }
            // Also fixed: the entity's bookings that other entities' reports confirm.
            let fixed = shared.iter().filter(|it| !is_own(it) && matches!(it.verdict, Verdict::Won | Verdict::Joined));
            let fixed = fixed.map(|it| it.lead).sorted_unstable().dedup().collect_vec();
            let own = matching::decide(self, rules, Some(&Selection { takes: &takes, fixed: &fixed, is_strict: true }));
            // Its reports that wait with another entity's are a dispute of their own, so that the other's stays as it is.
            let mut leads = foldhash::HashMap::default();
            outcomes.extend(own.into_iter().filter(is_own).map(|outcome| {
                if outcome.verdict.reason().is_none() || self.at(outcome.lead).claim.entity == entity {
                    return outcome;
                }
                let lead = *leads.entry(outcome.lead).or_insert(outcome.slot);
                Outcome { lead, against: Some(outcome.lead), ..Outcome::new(outcome.slot, outcome.verdict) }
            }));
        }
        self.hold_second_claims(&mut outcomes, rules);
        Self::unlist_across_entities(&mut outcomes);
        outcomes
    }

    /// Where senders who cannot see each other book one moment of a key for two entities, the newcomer waits.
    fn hold_second_claims(&self, outcomes: &mut Outcomes, rules: &Rules) {
        let booked = outcomes.iter().filter(|it| it.verdict == Verdict::Won).map(|it| (self.at(it.slot), it.slot));
        let booked = booked.filter_map(|(report, slot)| Some((report, report.moment()?, slot)));
        let booked = booked.sorted_by_key(|(report, moment, slot)| (&report.claim.event_type, moment.instant, *slot));
        let mut held: foldhash::HashMap<Slot, Slot> = Default::default();
        for (one, other) in booked.tuple_windows() {
            let ((first, at, rival), (second, then, slot)) =
                if one.0.id() < other.0.id() { (one, other) } else { (other, one) };
            let is_same =
                first.claim.event_type == second.claim.event_type && at.is_near(&then, rules.settings.tolerance);
            if is_same && !second.reaches(first) && second.booked_by_ruling().is_none() && !rules.is_frozen(second) {
                held.insert(slot, rival);
            }
        }
        for outcome in outcomes.iter_mut().filter(|it| matches!(it.verdict, Verdict::Won | Verdict::Joined)) {
            if let Some(rival) = held.get(&outcome.lead) {
                let (slot, lead) = (outcome.slot, outcome.lead);
                *outcome = Outcome {
                    lead,
                    against: Some(*rival),
                    follows: slot != lead,
                    ..Outcome::new(slot, Verdict::Disagrees)
                };
            }
        }
    }

    /// A run or a dispute whose first report was decided with another entity keeps only its nearest counterpart.
    fn unlist_across_entities(outcomes: &mut Outcomes) {
        let listing: foldhash::HashSet<Slot> =
            outcomes.iter().filter(|it| !it.counterparts.is_empty()).map(|it| it.slot).collect();
        outcomes.iter_mut().for_each(|it| _ = it.listed_by.take_if(|first| !listing.contains(first)));
    }
}
