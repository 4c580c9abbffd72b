//! Decides each act again with the code that the service uses, and compares the outcome byte for byte.

use anyhow::Context;
use itertools::Itertools;

use super::{
    Finding, Served, Verified,
    compare::compare,
    differs,
    reading::{Reading, Records},
    spill::{Key, Spill},
    telemetry::{Readings, Spilled},
};
use crate::{
    audit::{
        Act, Action, BatchInfo, Decision, Draft, Entry, EntryKind, Head, Objection, RawPage, Recall, RecordRef, Ruling,
        Sealed, Tallies, Transcript,
    },
    cache::Cache,
    inventory::{Arrivals, ChangeKind, Corrections, Facts, Line, LineId, Posting, RULES_VERSION, RepairStep},
    policy::Rulebook,
    telemetry,
};

const LINE_CACHE_BYTES: usize = 128 << 20;

pub struct Replay<'s> {
    head: Head,
    lines: Cache<LineId, Line>,
    /// Lines that left the cache, and every batch, since a ruling or a repair can go back to any record.
    spill: Spill,
    readings: Readings,
    served: Option<(&'s mut Served, &'s mut Tallies)>,
    verified: Verified,
}

impl<'s> Replay<'s> {
    pub fn new(served: Option<(&'s mut Served, &'s mut Tallies)>) -> anyhow::Result<Self> {
        let spill = Spill::new().context("cannot make a temporary file; set TMPDIR")?;
        Ok(Self {
            head: Head::default(),
            lines: Cache::new(LINE_CACHE_BYTES),
            spill,
            readings: Readings::default(),
            served,
            verified: Verified::default(),
        })
    }

    pub fn finish(self) -> (Verified, Head) {
        (Verified { entries: self.head.seq, ..self.verified }, self.head)
    }

    pub fn act(&mut self, reading: Reading) -> Result<(), Finding> {
        let Reading { act, transcript, rulebook, records, lines, .. } = reading;
        let other_version = other_version(&act, &rulebook);
        self.verified.other_versions.extend(other_version.clone());
        let mut draft = Draft::new(&self.head, &act.actor, act.at);
        draft.rules_version = act.rules_version;
        let decided = self.decide(&mut draft, &act, &transcript, &rulebook, records, &lines);
        let count = |kind| draft.changes.iter().filter(|change| change.kind == kind).count() as i64;
        let movements = count(ChangeKind::Booked) - count(ChangeKind::Withdrawn);
        let sealed = decided.map(|action| draft.seal(action, &act.tzdb_version));
        let sealed = match (sealed.and_then(|sealed| compare(&sealed, &transcript).map(|()| sealed)), other_version) {
            (Err(Finding::Differs { seq, .. }), Some(cause)) => return Err(Finding::OtherVersion { seq, cause }),
            (outcome, _) => outcome?,
        };
        self.head = sealed.head;
        self.verified.records += lines.len() as u64;
        self.verified.movements += movements;
        Ok(self.remember(&sealed, &transcript).context("cannot write to the temporary file; set TMPDIR")?)
    }

    fn remember(&mut self, sealed: &Sealed, transcript: &Transcript) -> std::io::Result<()> {
        if !transcript.records.is_empty() {
            self.spill.put(Key::Act(sealed.act.act), transcript.header.as_bytes())?;
        }
        for (number, page) in (0..).zip(&transcript.records) {
            self.spill.put(Key::Page(sealed.act.act, number), &page.0)?;
        }
        for (id, line) in self.lines.trim() {
            self.spill.put(Key::Line(&id), &line.facts().encode())?;
        }
        match &mut self.served {
            Some((served, tallies)) => served.expect(sealed, tallies, &mut self.spill),
            None => Ok(()),
        }
    }

    fn decide(
        &mut self,
        draft: &mut Draft,
        act: &Act,
        transcript: &Transcript,
        rulebook: &Rulebook,
        records: Records,
        lines: &[u64],
    ) -> Result<Action, Finding> {
        let mut action = act.action.clone();
        match (&mut action, records) {
            (Action::Batch(batch), Records::Inventory(arrivals)) => {
                self.receive(draft, batch, arrivals, lines, rulebook)?
            }
            (Action::Ruling { line, ruling }, _) => self.rule(draft, line, ruling, rulebook)?,
            (Action::Repair { repair_id, override_closed, reports }, _) => {
                draft.add_entry(Entry::repair_step(*repair_id));
                self.repair(draft, reports, *override_closed, rulebook)?;
            }
            (Action::Batch(batch), Records::Telemetry(arrivals)) => {
                self.post(draft, rulebook, async |posting| posting.receive(batch, arrivals, lines).await)?;
            }
            (Action::ReadingRuling { filed, ruling }, _) => {
                let mut corrected = None;
                if ruling.action == Decision::Correct {
                    corrected = self.reread([filed.record], &ruling.fields, rulebook)?.pop();
                }
                let ruled = self.post(draft, rulebook, async |posting| posting.rule(filed, ruling, corrected).await)?;
                ruled.map_err(|objection| impossible(act.act.0, objection))?;
                self.verified.rulings += 1;
            }
            (Action::ReadingRepair { repair_id, readings }, _) => {
                draft.add_entry(Entry::repair_step(*repair_id));
                let reread = self.reread(readings.iter().map(|step| step.record), &Corrections::new(), rulebook)?;
                self.post(draft, rulebook, async |posting| posting.repair(readings, reread).await)?;
                self.verified.repair_steps += 1;
            }
            // These decide nothing, so their one entry is taken as it stands, if it says nothing of a record.
            _ => {
                let entry = serde_json::from_str(&transcript.entries).ok().filter(is_a_mere_note);
                draft.add_entry(
                    entry.ok_or_else(|| differs(act.act.0, "its act decides nothing, yet it is not one plain note"))?,
                );
            }
        }
        Ok(action)
    }

    fn receive(
        &mut self,
        draft: &mut Draft,
        batch: &mut BatchInfo,
        mut arrivals: Arrivals,
        line_numbers: &[u64],
        rulebook: &Rulebook,
    ) -> anyhow::Result<()> {
        while !arrivals.is_empty() {
            let mut lines = self.take(arrivals.lines())?;
            arrivals = Posting::new(draft, &rulebook.policy, &rulebook.history).receive(batch, arrivals, &mut lines);
            self.keep(lines);
        }
        draft.close_inventory_batch(batch, line_numbers);
        Ok(())
    }

    fn rule(&mut self, draft: &mut Draft, line: &LineId, ruling: &Ruling, rulebook: &Rulebook) -> Result<(), Finding> {
        let (Rulebook { policy, history }, seq) = (rulebook, draft.act.0);
        let impossible = |objection| impossible(seq, objection);
        let (mut lines, mut corrected) = (self.take([line])?, None);
        if let Some((record, corrections)) = lines[0].to_correct(ruling).map_err(impossible)? {
            let reread = self.recall(record)?.reread_report(record, corrections, policy, history)?;
            lines.extend(self.take(reread.moves_from(&lines[0]))?);
            corrected = Some(reread);
        }
        Posting::new(draft, policy, history).rule(ruling, &mut lines, corrected).map_err(impossible)?;
        self.keep(lines);
        self.verified.rulings += 1;
        Ok(())
    }

    fn repair(
        &mut self,
        draft: &mut Draft,
        reports: &[(LineId, Vec<RecordRef>)],
        override_closed: bool,
        rulebook: &Rulebook,
    ) -> Result<(), Finding> {
        let Rulebook { policy, history } = rulebook;
        let mut lines = self.take(reports.iter().map(|(line, _)| line))?;
        let mut wanted = Vec::new();
        for (line, (_, records)) in lines.iter().zip(reports) {
            for record in records {
                let slot = line
                    .slot_of(record.id())
                    .ok_or_else(|| differs(draft.act.0, "it repairs a report that is not on that line"))?;
                wanted.push((&line.id, line.at(slot)));
            }
        }
        let steps = self.recall_each(
            &wanted,
            |(_, report)| report.record,
            |recall, (line, report)| {
                let corrections = report.circumstances().corrections.clone();
                let reread = recall.reread_report(report.record, corrections, policy, history)?;
                Ok(RepairStep { line: (*line).clone(), record: report.record, reread })
            },
        )?;
        let targets = self.take(RepairStep::lines(&steps).iter().skip(lines.len()))?;
        lines.extend(targets);
        Posting::new(draft, policy, history).repair(steps, &mut lines, override_closed);
        self.keep(lines);
        self.verified.repair_steps += 1;
        Ok(())
    }

    fn post<T>(
        &mut self,
        draft: &mut Draft,
        rulebook: &Rulebook,
        act: impl AsyncFnOnce(telemetry::Posting<Spilled>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let served = self.served.as_mut().map(|(served, _)| &mut **served);
        self.readings.post((draft, &rulebook.policy), (&mut self.spill, served), act)
    }

    fn reread(
        &mut self,
        records: impl IntoIterator<Item = RecordRef>,
        corrections: &Corrections,
        Rulebook { policy, history }: &Rulebook,
    ) -> anyhow::Result<Vec<(telemetry::Device, telemetry::Incoming)>> {
        let read =
            |recall: &mut Recall, record: &RecordRef| telemetry::reread(recall, *record, corrections, policy, history);
        self.recall_each(&records.into_iter().collect_vec(), |record| *record, read)
    }

    fn take<'i>(&mut self, ids: impl IntoIterator<Item = &'i LineId>) -> anyhow::Result<Vec<Line>> {
        let lines = ids.into_iter().map(|id| {
            if let Some(line) = self.lines.take(id) {
                return Ok(line);
            }
            let mut line = Line::new(id.clone());
            if let Some(bytes) = self.spill.get(Key::Line(id))? {
                line.add(Facts::decode(&bytes)?);
            }
            Ok(line)
        });
        lines.collect()
    }

    fn keep(&mut self, lines: Vec<Line>) {
        for line in lines {
            let bytes = line.weight();
            self.lines.put(line.id.clone(), line, bytes);
        }
    }

    /// Reads the items' records page by page, and gives the results in the order of the items.
    fn recall_each<I, T>(
        &mut self,
        items: &[I],
        record: impl Fn(&I) -> RecordRef,
        read: impl Fn(&mut Recall, &I) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<T>> {
        let stored = items.iter().map(record).zip(0..).sorted_unstable().collect_vec();
        let mut results = Vec::from_iter(items.iter().map(|_| None));
        for of_page in stored.chunk_by(|(one, _), (other, _)| (one.batch, one.page()) == (other.batch, other.page())) {
            let mut recall = self.recall(of_page[0].0)?;
            for &(_, place) in of_page {
                results[place] = Some(read(&mut recall, &items[place])?);
            }
        }
        Ok(results.into_iter().flatten().collect())
    }

    /// The batch and the page that hold a record.
    fn recall(&mut self, record: RecordRef) -> anyhow::Result<Recall> {
        let (mut recall, batch) = (Recall::default(), record.batch);
        let mut get = |key| self.spill.get(key)?.with_context(|| format!("batch {batch} is not in the log"));
        recall.add_act(serde_json::from_slice(&get(Key::Act(batch))?)?);
        recall.add_page(batch, record.page(), RawPage(get(Key::Page(batch, record.page()))?));
        Ok(recall)
    }
}

fn impossible(seq: u64, objection: Objection) -> Finding {
    differs(seq, format!("its ruling could not have been made: {objection}"))
}

fn is_a_mere_note(entry: &Entry) -> bool {
    use EntryKind::*;
    matches!(entry.kind, Policy | Rates | Proposal | Repair | Export | Read | Refusal) && entry.resolve_status.is_none()
}

fn other_version(act: &Act, rulebook: &Rulebook) -> Option<String> {
    let (logged, ours) = (&act.tzdb_version, rulebook.policy.zones.version());
    if matches!(act.action, Action::Note | Action::Policy(_) | Action::Rates(_)) {
        None
    } else if act.rules_version != RULES_VERSION {
        let logged = act.rules_version;
        Some(format!(
            "the log used rules version {logged} and this verifier has {RULES_VERSION}; use a release with those rules"
        ))
    } else {
        (logged != ours)
            .then(|| format!("the log used tzdb {logged} and this verifier has {ours}; give that release with --tzdb"))
    }
}
