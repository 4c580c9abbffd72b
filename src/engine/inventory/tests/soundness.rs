//! What must hold after any act: all that was written down agrees with the lines.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::books::Books;
use crate::{
    inventory::{Line, Verdict},
    log::{CURRENT_DAY, ChangeKind, Counter, EntryKind, Facts, Metric, STRETCH_CHANGES, Tallies},
    model::{Id, Status, Stream},
};

impl Books {
    pub fn check_soundness(&self) {
        self.check_feed();
        self.check_facts();
        self.check_audit();
        self.check_dead_letters();
        self.check_tallies();
    }

    fn check_feed(&self) {
        let mut posted = BTreeMap::new();
        for (number, change) in (1..).zip(&self.feed) {
            assert_eq!(change.change, number);
            let (id, movement) = (change.movement.movement_id, &change.movement);
            let (outdated, before) = posted.remove(&id).unzip();
            assert_eq!(change.supersedes, outdated);
            match change.kind {
                ChangeKind::Booked => assert_eq!((before, id), (None, Id(number))),
                ChangeKind::Amended => assert_eq!(change.previous.as_deref(), Some(before.unwrap())),
                ChangeKind::Withdrawn => assert_eq!(before, Some(movement)),
            }
            if change.kind != ChangeKind::Withdrawn {
                posted.insert(id, (number, movement));
            }
        }
        let booked = self.movements().into_iter().sorted_by_key(|movement| movement.movement_id).collect_vec();
        assert_eq!(posted.into_values().map(|(_, movement)| movement.clone()).collect_vec(), booked);
        assert_eq!(self.reports().filter(|report| report.verdict() == Verdict::Won).count(), booked.len());
    }

    fn check_facts(&self) {
        let mut lines = BTreeMap::new();
        for row in &self.facts {
            let facts = Facts::decode(&row.bytes).unwrap();
            assert_eq!(row.key, facts.line.key());
            let line = lines.entry(facts.line.clone()).or_insert_with(|| Line::new(facts.line.clone()));
            facts.add_to(line);
        }
        assert_eq!(lines, self.lines);
    }

    fn check_audit(&self) {
        assert!(self.entries.iter().map(|entry| entry.seq).eq(1..=self.entries.len() as u64));
        let mut latest = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.resolve_status.is_some()) {
            if entry.verdict() != Some(Verdict::Moved) {
                latest.insert(entry.record.map_or(Id(entry.seq), |record| record.id()), entry);
            }
        }
        for report in self.reports() {
            let entry = latest[&report.id()];
            assert_ne!(report.verdict(), Verdict::Absent);
            assert_eq!((entry.verdict(), entry.failure_reason), (Some(report.verdict()), report.reason()));
            assert_eq!(entry.fiscal_day, report.fiscal_day());
        }
    }

    fn check_dead_letters(&self) {
        let listed = self.open().flat_map(|dispute| {
            let held = dispute.candidates.iter().filter(|side| side.is_held);
            held.map(|side| (side.record.id(), Some(dispute.id), Some(dispute.reason), side.quantity, side.fiscal_day))
        });
        let held = self.reports().filter(|report| report.verdict().status() == Status::DeadLettered);
        let held = held.map(|it| (it.id(), it.standing.dispute, it.reason(), it.claim.quantity, it.fiscal_day()));
        assert_eq!(listed.sorted().collect_vec(), held.sorted().collect_vec());
        assert!(self.disputes.values().all(|dispute| !dispute.detail.is_empty()));
    }

    /// Takes a recount away from the running counts, which must leave nothing.
    fn check_tallies(&self) {
        let mut left = Tallies::default();
        left.merge(self.tallies.iter().map(|(key, sum)| (key.clone(), sum.clone())));
        for booked in self.movements() {
            let counter = Counter::Booked { event_type: booked.event_type, uom: booked.uom };
            left.sum(booked.fiscal_day, &booked.receiving_entity, counter, -1, booked.quantity);
        }
        let outdated: BTreeSet<u64> = self.feed.iter().filter_map(|change| change.supersedes).collect();
        for change in self.feed.iter().filter(|it| it.kind != ChangeKind::Withdrawn && !outdated.contains(&it.change)) {
            let counter = Counter::Standing { stretch: change.change / STRETCH_CHANGES };
            left.count(CURRENT_DAY, &change.movement.winner_node, counter, -1);
        }
        for dispute in self.disputes.values() {
            dispute.count_in(&mut left, -1);
        }
        for (dispute, held) in self.open().map(|dispute| (dispute, dispute.held())) {
            if let Some((day, quantity)) = held.fiscal_day.zip(dispute.held_quantity()) {
                let counter = Counter::Disputed { event_type: held.event_type.clone(), uom: held.uom.clone() };
                left.sum(day, &held.entity, counter, -1, quantity);
            }
        }
        for line in self.lines.values() {
            left.count_breaks(line, self.history.settings(line.policy_version), -1);
        }
        let mut received = 0;
        for report in self.reports() {
            let (source, status) = (report.claim.node.clone(), report.verdict().status());
            let counter = Counter::Received { stream: Stream::Inventory, source, status };
            left.count(report.arrival_day, &report.claim.entity, counter, -1);
            received += 1;
        }
        for (key, sum) in left.iter() {
            match &key.counter {
                // An exact redelivery is counted, but has no place on a line.
                Counter::Received { status: Status::Duplicate, .. } => received += sum.count,
                counter => {
                    let of_signals =
                        [Metric::Compared, Metric::AcrossMidnight, Metric::LocalDaySkew, Metric::TroubledKey];
                    assert!(of_signals.contains(&counter.into()) && sum.count > 0, "{key:?} is off by {sum:?}");
                }
            }
        }
        assert_eq!(received, self.entries.iter().filter(|entry| entry.kind == EntryKind::Report).count() as i64);
    }
}
