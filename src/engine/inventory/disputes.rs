//! A line's dead letters: one for each group of reports that is held for one cause.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;

use super::Posting;
use crate::{
    inventory::{Line, Report, Slot, Verdict},
    log::{Candidate, Counter, Dispute, DisputeStatus},
    model::{Id, Name, Stream},
    time::{MINUTE, SECOND, span_in_words},
};

impl Posting<'_> {
    pub fn post_disputes(&mut self, before: &Line, line: &mut Line) {
        let was_undisputed = before.reports.iter().all(|report| report.standing.dispute.is_none());
        if was_undisputed && line.reports.iter().all(|report| report.reason().is_none()) {
            return;
        }
        self.number_disputes(before, line);
        let (mut old, new) = (before.held(), line.held());
        let watermarks = LazyCell::new(|| before.latest_by_key(|report| report.verdict() == Verdict::Won));
        for (id, slots) in new {
            let earlier = old.remove(&id);
            let involved = |slot: &Slot| [Some(*slot), line.at(*slot).standing.against].into_iter().flatten();
            let is_unchanged = |slot: Slot| {
                before.policy_version == line.policy_version && before.reports.get(slot as usize) == Some(line.at(slot))
            };
            if earlier.as_ref() == Some(&slots) && slots.iter().flat_map(involved).all(is_unchanged) {
                continue;
            }
            let earlier = earlier.map(|slots| self.describe(before, id, &slots));
            let mut dispute = self.describe(line, id, &slots);
            if earlier.as_ref() != Some(&dispute) {
                let booked = watermarks.get(dispute.event_type.as_str()).map(|(moment, _)| moment.instant);
                dispute.watermark = booked.max(self.policy.document.inventory.watermark);
                earlier.iter().for_each(|earlier| self.tally_quantity(earlier, -1));
                self.tally_quantity(&dispute, 1);
                self.draft.put_dispute(earlier.as_ref(), dispute);
            }
        }
        for (id, slots) in old {
            let dispute = self.describe(before, id, &slots);
            self.tally_quantity(&dispute, -1);
            let status = if self.ruled_on == Some(id) { DisputeStatus::Resolved } else { DisputeStatus::Cleared };
            self.draft.put_dispute(Some(&dispute), Dispute { status, ..dispute.clone() });
        }
    }

    /// A dispute keeps its id while any of its reports stays held for the same reason.
    fn number_disputes(&mut self, before: &Line, line: &mut Line) {
        let mut groups: BTreeMap<(Slot, &str), Vec<Slot>> = BTreeMap::new();
        for (slot, report) in line.slots().filter(|(_, report)| report.reason().is_some()) {
            groups.entry((report.standing.lead, report.verdict().into())).or_default().push(slot);
        }
        line.reports.iter_mut().for_each(|report| report.standing.dispute = None);
        let mut taken = BTreeSet::new();
        for slots in groups.into_values() {
            let reason = line.at(slots[0]).reason();
            let earlier = slots.iter().filter_map(|slot| before.reports.get(*slot as usize));
            let mut ids = earlier.filter(|old| old.reason() == reason).filter_map(|old| old.standing.dispute);
            let id = ids.find(|id| taken.insert(*id)).unwrap_or_else(|| self.draft.new_dispute_id());
            slots.into_iter().for_each(|slot| line.at_mut(slot).standing.dispute = Some(id));
        }
    }

    fn tally_quantity(&mut self, dispute: &Dispute, sign: i64) {
        let held = &dispute.candidates[0];
        if let (Some(day), Some(quantity)) = (held.fiscal_day, held.quantity) {
            let counter = Counter::Disputed { event_type: dispute.event_type.clone(), uom: held.uom.clone() };
            self.draft.tallies.sum(day, &held.entity, counter, sign, quantity);
        }
    }

    fn describe(&self, line: &Line, id: Id, slots: &[Slot]) -> Dispute {
        let tolerance = self.settings(line).tolerance;
        let first = slots.iter().copied().find(|slot| line.at(*slot).standing.lead == *slot).unwrap_or(slots[0]);
        let held = line.at(first);
        let rival = held.standing.against.map(|slot| line.at(slot));
        let rivals = slots.iter().filter_map(|slot| line.at(*slot).standing.against);
        let sides = [first].into_iter().chain(slots.iter().copied()).chain(rivals).unique();
        let is_about_time = matches!(held.verdict(), Verdict::NoCommonNode | Verdict::Late);
        Dispute {
            id,
            stream: Stream::Inventory,
            reason: held.reason().expect("a disputed report is held for a reason"),
            status: DisputeStatus::Open,
            rule: <&str>::from(held.verdict()).into(),
            detail: detail(held, rival, tolerance),
            line: Some(line.id.clone()),
            event_type: held.claim.event_type.clone(),
            plant_id: Name::default(),
            device_id: Name::default(),
            instant_key: held.known_moment().map(|moment| moment.instant.floor(tolerance)),
            day: held.fiscal_day().unwrap_or(held.arrival_day),
            filed_at: None,
            watermark: None,
            partner: rival.map(|rival| rival.claim.node.clone()).unwrap_or_default(),
            gap_s: rival.filter(|_| is_about_time).and_then(|rival| clock_gap(held, rival, tolerance)),
            candidates: sides.map(|slot| line.at(slot).as_candidate(Some(id))).collect(),
        }
    }
}

impl Line {
    fn held(&self) -> BTreeMap<Id, Vec<Slot>> {
        let mut held: BTreeMap<Id, Vec<Slot>> = BTreeMap::new();
        for (slot, id) in self.slots().filter_map(|(slot, report)| Some((slot, report.standing.dispute?))) {
            held.entry(id).or_default().push(slot);
        }
        held
    }
}

impl Report {
    pub fn as_candidate(&self, dispute: Option<Id>) -> Candidate {
        let (claim, moment) = (&self.claim, self.known_moment());
        let passes = claim.moment.into_iter().chain(claim.extras().second_pass).map(|pass| pass.instant);
        Candidate {
            record: self.record,
            source: claim.node.clone(),
            entity: claim.entity.clone(),
            is_held: dispute.is_some() && self.standing.dispute == dispute,
            status: self.verdict().status(),
            event_type: claim.event_type.clone(),
            trust: claim.fault().is_none().then_some(claim.trust),
            instant: moment.map(|moment| moment.instant),
            possible_instants: if moment.is_none() { passes.collect() } else { Vec::new() },
            offset_s: moment.and_then(|moment| moment.offset),
            fiscal_day: self.fiscal_day(),
            quantity: claim.quantity,
            uom: claim.extras().uom.clone(),
        }
    }
}

/// How far the held report lies after its rival, if that is whole quarter hours as a zone's offset is.
fn clock_gap(held: &Report, rival: &Report, tolerance: i64) -> Option<i32> {
    const STEP: i64 = 15 * MINUTE;
    let (held, rival) = (held.moment()?, rival.moment()?);
    let gap = held.instant - rival.instant;
    let rounded = (gap + STEP / 2).div_euclid(STEP) * STEP;
    let is_zone_sized = rounded != 0 && rounded.abs() <= 26 * 60 * MINUTE && (gap - rounded).abs() <= tolerance;
    (is_zone_sized && !held.is_date() && !rival.is_date()).then_some((rounded / SECOND) as i32)
}

fn detail(held: &Report, rival: Option<&Report>, tolerance: i64) -> String {
    let verdict = held.verdict();
    if let Some(fault) = held.claim.fault() {
        return fault.detail.clone();
    }
    let node = &held.claim.node;
    let Some(rival) = rival else { return format!("{node}'s report waits because {}", verdict.in_words()) };
    let other = &rival.claim.node;
    let gap = held.moment().unwrap_or_default().instant - rival.moment().unwrap_or_default().instant;
    let span = match clock_gap(held, rival, tolerance).map(|seconds| i64::from(seconds) * SECOND) {
        Some(rounded) if rounded == gap => format!("exactly {}", span_in_words(gap)),
        Some(rounded) => format!("about {}", span_in_words(rounded)),
        None => span_in_words(gap),
    };
    let apart = format!("{span} {}", if gap < 0 { "before" } else { "after" });
    let (mine, theirs) = (account(held, rival), account(rival, held));
    match verdict {
        Verdict::NoCommonNode => format!("{node} is {apart} {other}"),
        Verdict::Late => format!("{node} is {apart} {other}, whose later booking had already set the watermark"),
        Verdict::Disagrees => format!("{node} reports {mine} where {other}, which is booked, reports {theirs}"),
        Verdict::Tied => format!("{node} reports {mine} and {other} reports {theirs}, with equal trust"),
        Verdict::Restamped => format!("{node} has no event_id and is {apart} the booked report of {other}"),
        Verdict::DaySkew => {
            format!("{node}'s {} is {apart} {other}'s {}", held.claim.event_type, rival.claim.event_type)
        }
        _ => format!("{node}'s report waits because {}", verdict.in_words()),
    }
}

/// A report's quantity, with its entity if the other's differs.
fn account(report: &Report, other: &Report) -> String {
    let (claim, quantity) = (&report.claim, report.claim.quantity.unwrap_or_default());
    let amount = format!("{quantity} {}", claim.extras().uom).trim_end().to_owned();
    if claim.entity == other.claim.entity { amount } else { format!("{amount} for {}", claim.entity) }
}
