//! A line's dead letters: one for each group of reports that is held for one cause.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use bigdecimal::BigDecimal;
use itertools::Itertools;

use super::Posting;
use crate::{
    inventory::{Line, Report, Slot, Verdict},
    log::{Candidate, Counter, Dispute, DisputeStatus},
    model::{Id, LineId, Name, Quantity, Stream},
};

impl Posting<'_> {
    pub fn post_disputes(&mut self, before: &Line, line: &mut Line) {
        let was_undisputed = before.reports.iter().all(|report| report.standing.dispute.is_none());
        if was_undisputed && line.reports.iter().all(|report| report.reason().is_none()) {
            return;
        }
        self.number_disputes(before, line);
        let (mut old, new) = (before.held(), line.held());
        let watermarks = LazyCell::new(|| {
            let booked = before.reports.iter().filter(|report| report.verdict() == Verdict::Won);
            booked.filter_map(|it| Some((it.claim.event_type.as_str(), it.moment()?.instant))).into_grouping_map().max()
        });
        for (id, slots) in new {
            let earlier = old.remove(&id);

            let is_unchanged = |slot: Slot| {
                before.policy_version == line.policy_version
                    && before.reports.get(slot as usize).is_some_and(|old| self.is_unchanged(old, line.at(slot)))
            };
            if earlier.as_ref() == Some(&slots)
                && before.is_carried_over() == line.is_carried_over()
                && slots.iter().copied().chain(line.rivals_of(&slots)).all(is_unchanged)
            {
                continue;
            }
            let earlier = earlier.map(|slots| self.describe(before, id, &slots));
            let mut dispute = self.describe(line, id, &slots);
            if earlier.as_ref() != Some(&dispute) {
                let booked = watermarks.get(dispute.event_type.as_str()).copied();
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
            // A ruling on one of a selection's entries must not take the id of the next away.
            let is_still_leftover = |old: &Report| {
                self.ruled_on.is_some() && old.verdict().is_leftover() && line.at(slots[0]).verdict().is_leftover()
            };
            let mut ids = earlier
                .filter(|old| old.reason() == reason || is_still_leftover(old))
                .filter_map(|old| old.standing.dispute);

            let kept = ids.find(|id| taken.insert(*id));
            let id = kept.unwrap_or_else(|| self.draft.new_dispute_id());
            slots.into_iter().for_each(|slot| line.at_mut(slot).standing.dispute = Some(id));
        }
    }

    fn tally_quantity(&mut self, dispute: &Dispute, sign: i64) {
        let held = &dispute.candidates[0];
        if let (Some(day), Some(quantity)) = (held.fiscal_day, dispute.held_quantity()) {
            let counter = Counter::Disputed { event_type: dispute.event_type.clone(), uom: held.uom.clone() };
            self.draft.tallies.sum(day, &held.entity, counter, sign, quantity);
        }
    }

    fn describe(&self, line: &Line, id: Id, slots: &[Slot]) -> Dispute {
        let tolerance = self.settings(line).tolerance;
        let first = slots.iter().copied().find(|slot| line.at(*slot).standing.lead == *slot).unwrap_or(slots[0]);
        let held = line.at(first);
        let rival = held.standing.against.map(|slot| line.at(slot));
        let rivals = line.rivals_of(slots);
        let of_account = slots
            .iter()
            .map(|slot| line.at(*slot))
            .filter(|it| it.claim.account() == held.claim.account() && it.uom() == held.uom());
        let held_total = (slots.len() > 1 && !line.is_carried_over())
            .then(|| of_account.map(|it| it.quantity().wide()).sum::<BigDecimal>());
        let sides = [first].into_iter().chain(slots.iter().copied()).chain(rivals).unique();
        let is_about_time = matches!(held.verdict(), Verdict::NoCommonNode | Verdict::Late);
        Dispute {
            id,
            stream: Stream::Inventory,
            reason: held.reason().expect("a disputed report is held for a reason"),
            status: DisputeStatus::Open,
            rule: <&str>::from(held.verdict()).into(),
            detail: line.dispute_in_words(first, slots, tolerance),
            line: Some(LineId { sku: held.claim.sku.clone(), asn: held.claim.asn.clone(), stray: line.id.stray }),
            held_total: held_total.as_ref().and_then(Quantity::exactly),
            event_type: held.claim.event_type.clone(),
            plant_id: Name::default(),
            device_id: Name::default(),
            instant_key: held.known_moment().map(|moment| moment.instant.floor(tolerance)),
            day: held.fiscal_day().unwrap_or(held.arrival_day),
            filed_at: None,
            watermark: None,
            partner: rival.map(|rival| rival.claim.node.clone()).unwrap_or_default(),
            gap_s: rival.filter(|_| is_about_time).and_then(|rival| held.clock_gap(rival, tolerance)),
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
