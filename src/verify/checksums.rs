//! Compares the rows that the service answers from with those that the log implies, without holding either.
//! Each stored row adds its keyed hash to a bucket and each implied row takes its own away, so a bucket that
//! does not end at zero tells where they differ.

use std::hash::{BuildHasher, RandomState};

use super::{
    Finding, differs,
    spill::{Key, Spill},
};
use crate::{
    log::{Action, DerivedRow, Head, Metric, Sealed, Sum, Tallies},
    model::plain,
};

const BUCKETS: u64 = 1 << 18;
/// The counts that totals, searches by winner, the summary of dead letters and the completeness report come from.
pub const METRICS: &[Metric] = &[
    Metric::Booked,
    Metric::Disputed,
    Metric::Received,
    Metric::DeadLetters,
    Metric::SharedDeadLetters,
    Metric::AllDeadLetters,
    Metric::Standing,
];

/// Sums by stretches of one numbering.
struct Buckets {
    width: u64,
    sums: Vec<u64>,
}

impl Buckets {
    fn up_to(last: u64) -> Self {
        Self { width: last / BUCKETS + 1, sums: vec![0; BUCKETS as usize] }
    }

    fn add(&mut self, number: u64, hash: u64) {
        let sum = &mut self.sums[(number / self.width).min(BUCKETS - 1) as usize];
        *sum = sum.wrapping_add(hash);
    }

    /// The first number of the first stretch that differs, and how to say that it may be a later one.
    fn first_difference(&self) -> Option<(u64, String)> {
        let first = self.sums.iter().position(|sum| *sum != 0)? as u64 * self.width;
        Some((first, if self.width > 1 { format!(" or one of the next {}", self.width - 1) } else { String::new() }))
    }
}

pub struct Checksums {
    /// Its key is new in each run, so rows cannot be chosen to cancel out.
    hasher: RandomState,
    by_act: Buckets,
    by_change: Buckets,
    by_dead_letter: Buckets,
    readings: u64,
}

impl Checksums {
    pub fn new(head: &Head) -> Self {
        let [by_act, by_change, by_dead_letter] = [head.seq, head.changes, head.disputes].map(Buckets::up_to);
        Self { hasher: RandomState::new(), by_act, by_change, by_dead_letter, readings: 0 }
    }

    /// A row that is stored.
    pub fn add(&mut self, row: DerivedRow) {
        self.add_hash(&row, self.hash(&row));
    }

    fn hash(&self, row: &DerivedRow) -> u64 {
        match row {
            DerivedRow::Readings { lines } => {
                lines.split_inclusive('\n').map(|line| self.hasher.hash_one(line)).fold(0, u64::wrapping_add)
            }
            row => self.hasher.hash_one(row),
        }
    }

    pub(super) fn take_away(&mut self, row: DerivedRow) -> u64 {
        let hash = self.hash(&row);
        self.add_hash(&row, hash.wrapping_neg());
        hash
    }

    fn add_hash(&mut self, row: &DerivedRow, hash: u64) {
        use DerivedRow::*;
        match row {
            Act { act, .. }
            | Page { act, .. }
            | Facts { act, .. }
            | SkuLine { act, .. }
            | Policy { act, .. }
            | Rate { act, .. } => self.by_act.add(act.0, hash),
            Superseded { change, .. } => self.by_change.add(*change, hash),
            Readings { .. } | Misfiled => self.readings = self.readings.wrapping_add(hash),
            DeadLetter { id, .. } => self.by_dead_letter.add(id.0, hash),
        }
    }

    /// Takes away all that this act should have stored.
    pub(super) fn expect(&mut self, sealed: &Sealed, tallies: &mut Tallies, spill: &mut Spill) -> anyhow::Result<()> {
        let (act, Head { seq, changes, at, policy_version, .. }) = (sealed.act.act, sealed.head);
        self.take_away(DerivedRow::Act { act, last_seq: seq, last_change: changes, at });
        for page in sealed.entries.iter().chain(&sealed.changes) {
            self.take_away(DerivedRow::Page { act, page });
        }
        for facts in &sealed.facts {
            self.take_away(DerivedRow::Facts { act, key: facts.key, bytes: &facts.bytes });
            if let Some(sku_key) = facts.sku_key {
                self.take_away(DerivedRow::SkuLine { act, sku_key, key: facts.key });
            }
        }
        for &(change, by) in &sealed.superseded {
            self.take_away(DerivedRow::Superseded { change, by });
        }
        match &sealed.act.action {
            Action::Policy(document) => {
                self.take_away(DerivedRow::Policy {
                    act,
                    version: policy_version,
                    json: &serde_json::to_string(document)?,
                });
            }
            Action::Rates(rates) => {
                for it in rates {
                    let (pair, rate) = ((it.from.as_str(), it.to.as_str()), &plain(&it.rate.wide()));
                    self.take_away(DerivedRow::Rate { act, policy_version, pair, valid_from: it.valid_from, rate });
                }
            }
            _ => {}
        }
        // Only a dead letter's last state is stored, so an earlier one is given back.
        for dispute in &sealed.disputes {
            let (id, json) = (dispute.id, &serde_json::to_string(dispute)?);
            let earlier = spill.get(Key::DeadLetter(id))?.and_then(|bytes| bytes.try_into().ok());
            self.by_dead_letter.add(id.0, earlier.map_or(0, u64::from_le_bytes));
            let hash = self.take_away(DerivedRow::DeadLetter { id, json, is_findable: true });
            spill.put(Key::DeadLetter(id), &hash.to_le_bytes())?;
        }
        let compared = sealed.tallies.iter().filter(|(key, _)| METRICS.contains(&Metric::from(&key.counter)));
        tallies.merge(compared.map(|(key, sum)| (key.clone(), Sum { count: -sum.count, quantity: -&sum.quantity })));
        Ok(())
    }

    /// `tallies` is what is left of the stored ones.
    pub(super) fn first_difference(&self, tallies: &Tallies) -> Option<Finding> {
        let unproven = |what: String| Finding::Unproven(format!("the log is intact, but the database serves {what}"));
        if let Some((seq, or_later)) = self.by_act.first_difference() {
            let cause = format!(
                "the log is intact, but what the database serves of the act that starts at this entry{or_later} is not what it decided"
            );
            return Some(differs(seq.max(1), cause));
        }
        if let Some((change, or_later)) = self.by_change.first_difference() {
            return Some(unproven(format!(
                "another ledger: it is wrong about whether change {change}{or_later} still stands"
            )));
        }
        if let Some((id, or_later)) = self.by_dead_letter.first_difference() {
            return Some(unproven(format!("dead letter {id}{or_later} differently from how it was decided")));
        }
        if self.readings != 0 {
            return Some(unproven("other readings than were decided".into()));
        }
        let wrong = tallies.iter().map(|(key, _)| key).filter(|key| METRICS.contains(&Metric::from(&key.counter)));
        wrong
            .min_by_key(|key| key.day)
            .map(|key| unproven(format!("other totals for {}: {}", key.day, serde_json::json!(key))))
    }
}
