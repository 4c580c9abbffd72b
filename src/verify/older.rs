//! Acts of older rules cannot be decided again. Their entries and changes are taken as they stand, and the state that
//! an upgrade carries over has to agree with them.

use anyhow::{bail, ensure};
use foldhash::HashMap;

use super::{approvals, older_lines, spill::Spill};
use crate::{
    inventory::Verdict,
    log::{
        Act, Carried, Change, ChangeKind, Counter, DisputeStatus, Entry, Head, Metric, Sealed, StoredDispute, Sum,
        Tallies, Transcript,
    },
    model::{Reason, RecordRef, Status},
};

/// The counts that follow from changes and dead letters under any rules.
const CHECKED: [Metric; 5] =
    [Metric::Booked, Metric::Standing, Metric::DeadLetters, Metric::SharedDeadLetters, Metric::AllDeadLetters];

/// What the upgrade has yet to account for.
#[derive(Default)]
pub struct Older {
    /// The records that were dead-lettered in their last entry.
    held: HashMap<RecordRef, Option<Reason>>,
    tallies: Tallies,
    received: i64,
    dead_letters: u64,
}

impl Older {
    /// Gives the act with no rows but those that follow from its lines.
    pub fn take(&mut self, act: Act, logged: &Transcript, head: &Head, spill: &mut Spill) -> anyhow::Result<Sealed> {
        let entries: Vec<Entry> = logged.entries.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let changes: Vec<Change> = logged.changes.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        ensure!(
            entries.iter().map(|entry| entry.seq).eq(act.act.0..act.act.0 + act.entries)
                && changes.iter().map(|it| it.change).eq(head.changes + 1..=head.changes.saturating_add(act.changes)),
            "entries or changes of its act are missing, added or out of order"
        );
        ensure!(
            !act.action.changes_no_record() || changes.is_empty() && entries.iter().all(Entry::is_a_mere_note),
            "the act's entries or records are not those of its kind"
        );
        for entry in &entries {
            approvals::note_older_proposal(&act, entry, spill)?;
            older_lines::note_entry(&act, entry, spill)?;
            // A report that moves has a second entry, on its new line.
            let record = entry.record_in(act.act).filter(|_| entry.verdict() != Some(Verdict::Moved));
            match record.zip(entry.resolve_status) {
                Some((record, Status::DeadLettered)) => _ = self.held.insert(record, entry.failure_reason),
                Some((record, _)) => _ = self.held.remove(&record),
                None => {}
            }
        }
        for (change, json) in changes.iter().zip(logged.changes.lines()) {
            older_lines::note_change(change, json, spill)?;
            let sign = if change.kind == ChangeKind::Withdrawn { -1 } else { 1 };
            for (it, sign) in
                change.previous.as_deref().map(|it| (it, -1)).into_iter().chain([(&change.movement, sign)])
            {
                let counter = Counter::Booked { event_type: it.event_type.clone(), uom: it.uom.clone() };
                self.tallies.sum(it.fiscal_day, &it.receiving_entity, counter, sign, it.quantity);
            }
        }
        self.received += act.batch().map_or(0, |batch| batch.counts.received as i64);
        let mut sealed = Sealed::as_logged(act, entries, changes, head);
        self.tallies.absorb(std::mem::take(&mut sealed.tallies));
        Ok(sealed)
    }

    /// Takes one part of what an upgrade carries over, and adds to the head and the counts that the act leaves.
    pub fn account_for(&mut self, carried: &Carried, sealed: &mut Sealed) -> anyhow::Result<()> {
        match carried {
            Carried::DeadLetter(letter) => {
                self.account_for_dead_letter(letter)?;
                sealed.head.disputes = self.dead_letters;
            }
            Carried::Tally { key, count, quantity } => {
                let sum = Sum { count: *count, quantity: quantity.parse()? };
                match Metric::from(&key.counter) {
                    Metric::Received => self.received -= count,
                    metric if CHECKED.contains(&metric) => self.tallies.merge([(key.clone(), sum.negated())]),
                    _ => {}
                }
                sealed.tallies.merge([(key.clone(), sum)]);
            }
            _ => {}
        }
        Ok(())
    }

    fn account_for_dead_letter(&mut self, StoredDispute { dispute, .. }: &StoredDispute) -> anyhow::Result<()> {
        self.dead_letters += 1;
        ensure!(
            dispute.id.0 == self.dead_letters && !dispute.candidates.is_empty(),
            "dead letter {} is missing",
            self.dead_letters
        );
        for held in dispute.candidates.iter().filter(|it| it.is_held && dispute.status == DisputeStatus::Open) {
            let is_held = self.held.remove(&held.record) == Some(Some(dispute.reason));
            ensure!(is_held, "dead letter {} holds a record that its last entry does not hold so", dispute.id);
        }
        dispute.count_in(&mut self.tallies, 1);
        Ok(())
    }

    /// Once the upgrade has carried everything over, nothing may be left.
    pub fn finish(self) -> anyhow::Result<()> {
        if let Some(RecordRef { batch, index }) = self.held.keys().min() {
            bail!("record {index} of batch {batch} is dead-lettered, and no open dead letter holds it");
        }
        if let Some((key, _)) = self.tallies.iter().min_by_key(|(key, _)| key.day) {
            bail!("the count {} is not the one that the changes and dead letters give", serde_json::json!(key));
        }
        ensure!(self.received == 0, "the counts of records received are not those of the batches");
        Ok(())
    }
}
