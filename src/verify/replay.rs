//! Decides each act again with the code that the service uses, and compares the outcome byte for byte.

use anyhow::Context;
use foldhash::HashMap;
use futures_util::FutureExt;
use itertools::Itertools;

use super::{
    Checksums, Finding, Verified, approvals,
    compare::compare,
    differs, older_lines,
    reading::Reading,
    spill::{Key, Spill},
    telemetry::{SegmentIndex, SpilledReadings},
};
use crate::{
    engine::{self, Cache, Command, Executed, RecordSource, State},
    inventory::Line,
    log::{
        Act, Action, Carried, Change, ChangeKind, Entry, Facts, Head, RULES_VERSION, RawPage, Sealed, StoredRecords,
        Tallies, Transcript,
    },
    model::{LineId, RecordRef, Scope},
    policy::Rulebook,
    telemetry::{Archive, Timelines},
};

const LINE_CACHE_BYTES: usize = 128 << 20;

pub struct Replay<'s> {
    head: Head,
    lines: Cache<LineId, Line>,
    /// Lines that left the cache, and every batch, since a ruling or a repair can go back to any record.
    spill: Spill,
    timelines: Timelines,
    segments: SegmentIndex,
    served: Option<(&'s mut Checksums, &'s mut Tallies)>,
    verified: Verified,
    has_older_acts: bool,
    /// What the act at hand says that older rules left.
    carried_lines: HashMap<LineId, Line>,
    /// A line that it reads and should have carried over.
    uncarried: Option<LineId>,
}

impl<'s> Replay<'s> {
    pub fn new(served: Option<(&'s mut Checksums, &'s mut Tallies)>) -> anyhow::Result<Self> {
        let spill = Spill::new().context("cannot make a temporary file; set TMPDIR")?;
        Ok(Self {
            head: Head::default(),
            lines: Cache::new(LINE_CACHE_BYTES),
            spill,
            timelines: Timelines::default(),
            segments: SegmentIndex::default(),
            served,
            verified: Verified::default(),
            has_older_acts: false,
            carried_lines: HashMap::default(),
            uncarried: None,
        })
    }

    pub fn finish(self) -> (Verified, Head) {
        (Verified { entries: self.head.seq, ..self.verified }, self.head)
    }

    pub fn act(&mut self, reading: Reading) -> Result<(), Finding> {
        let Reading { act, transcript, rulebook, records, input, .. } = reading;
        approvals::check(&act, &rulebook.policy.document, &mut self.spill)?;
        if !transcript.records.is_empty() {
            self.spill.put(Key::Act(act.act), transcript.header.as_bytes())?;
        }
        for (number, page) in (0..).zip(&transcript.records) {
            self.spill.put(Key::Page(act.act, number), &page.0)?;
        }
        if act.rules_version < RULES_VERSION {
            return self.take_as_logged(&act, &transcript);
        }
        self.take_carried(&transcript).map_err(|cause| {
            differs(act.act.0, format!("its act carries over what older rules did not leave: {cause:#}"))
        })?;
        let other_zones = other_zones(&act, &rulebook);
        self.verified.other_versions.extend(other_zones.clone());
        let (command, head) =
            (Command { input, ..Command::new(&act.actor, &Scope::ALL, act.action.clone()) }, self.head);
        let executed = engine::execute(command, &head, act.at, &rulebook, self).now_or_never();
        let sealed = match (executed.expect("a file is read without waiting"), self.uncarried.take()) {
            (_, Some(LineId { sku, asn, .. })) => {
                Err(differs(act.act.0, format!("its act takes the line {sku:?}, {asn:?} to be new, which it is not")))
            }
            (Ok(Executed { draft, action, .. }), _) => {
                self.count_movements(&draft.changes);
                Ok(draft.seal(action, &act.tzdb_version))
            }
            (Err(engine::Error::Refused(objection)), _) => {
                Err(differs(act.act.0, format!("its act could not have been made: {objection}")))
            }
            (Err(engine::Error::Failed(error)), _) => Err(error.into()),
        };
        let compared = sealed.and_then(|sealed| compare(&sealed, &act, &transcript).map(|()| sealed));
        let sealed = match (compared, other_zones) {
            (Err(Finding::Differs { seq, .. }), Some(cause)) => return Err(Finding::OtherZones { seq, cause }),
            (outcome, _) => outcome?,
        };
        self.head = Head { hash: transcript.hash, ..sealed.head };
        self.verified.records += records;
        self.verified.rulings += u64::from(act.action.ruling().is_some());
        self.verified.repair_steps +=
            u64::from(matches!(act.action, Action::Repair { .. } | Action::ReadingRepair { .. }));
        Ok(self.remember(&sealed)?)
    }

    fn count_movements(&mut self, changes: &[Change]) {
        let count = |kind| changes.iter().filter(|change| change.kind == kind).count() as i64;
        self.verified.movements += count(ChangeKind::Booked) - count(ChangeKind::Withdrawn);
    }

    /// An act of older rules cannot be decided again, so its entries and changes are noted as they stand.
    fn take_as_logged(&mut self, act: &Act, transcript: &Transcript) -> Result<(), Finding> {
        let entries: Vec<Entry> = parse_lines(act, &transcript.entries)?;
        let changes: Vec<Change> = parse_lines(act, &transcript.changes)?;
        let (seq, head) = (act.act.0, &mut self.head);
        let is_gapless = entries.iter().map(|entry| entry.seq).eq(seq..seq + act.entries)
            && changes.iter().map(|it| it.change).eq(head.changes + 1..=head.changes.saturating_add(act.changes));
        if !is_gapless {
            return Err(differs(seq, "entries or changes of its act are missing, added or out of order"));
        }
        if act.action.changes_no_record() && !(changes.is_empty() && entries.iter().all(Entry::is_a_mere_note)) {
            return Err(differs(seq, "the act's entries or records are not those of its kind"));
        }
        *head = Head {
            seq: seq + act.entries - 1,
            hash: transcript.hash,
            changes: head.changes + act.changes,
            disputes: entries.iter().filter_map(|entry| Some(entry.dlq_id?.0)).fold(head.disputes, u64::max),
            policy_version: act.policy_version,
            at: act.at,
            rules_version: act.rules_version,
        };
        self.has_older_acts = true;
        self.count_movements(&changes);
        for entry in &entries {
            approvals::note_older_proposal(act, entry, &mut self.spill)?;
            older_lines::note_entry(act.act, entry, &mut self.spill)?;
        }
        for (change, json) in changes.iter().zip(transcript.changes.lines()) {
            older_lines::note_change(change, json, &mut self.spill)?;
        }
        Ok(())
    }

    fn take_carried(&mut self, transcript: &Transcript) -> anyhow::Result<()> {
        self.carried_lines.clear();
        for json in transcript.carried.lines() {
            let Carried::Line { facts } = serde_json::from_str(json)?;
            let line = Carried::read_line(&facts)?;
            let LineId { sku, asn, .. } = &line.id;
            older_lines::check(&line, &mut self.spill).with_context(|| format!("the line {sku:?}, {asn:?}"))?;
            self.carried_lines.insert(line.id.clone(), line);
        }
        Ok(())
    }

    fn remember(&mut self, sealed: &Sealed) -> anyhow::Result<()> {
        for (id, line) in self.lines.trim() {
            self.spill.put(Key::Line(&id), &Facts::encode(&line, 0..line.reports.len() as u32, Default::default()))?;
        }
        self.segments.spill_if_full(&mut self.spill)?;
        match &mut self.served {
            Some((served, tallies)) => served.expect(sealed, tallies, &mut self.spill),
            None => Ok(()),
        }
    }
}

impl RecordSource for Replay<'_> {
    async fn records(&mut self, records: &[RecordRef]) -> anyhow::Result<StoredRecords> {
        let mut stored = StoredRecords::default();
        for (batch, page) in records.iter().map(|record| (record.batch, record.page())).dedup() {
            let mut get = |key| self.spill.get(key)?.with_context(|| format!("batch {batch} is not in the log"));
            stored.add_act(serde_json::from_slice(&get(Key::Act(batch))?)?);
            stored.add_page(batch, page, RawPage(get(Key::Page(batch, page))?));
        }
        Ok(stored)
    }
}

impl State for Replay<'_> {
    async fn take_lines(&mut self, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        let lines = ids.into_iter().map(|id| {
            let mut line = self.lines.take(id).unwrap_or_else(|| Line::new(id.clone()));
            if line.reports.is_empty()
                && let Some(bytes) = self.spill.get(Key::Line(id))?
            {
                Facts::decode(&bytes)?.add_to(&mut line);
            }
            // Once today's rules have decided a line, no act can put the older one back.
            if self.has_older_acts && line.reports.is_empty() {
                match self.carried_lines.remove(id) {
                    Some(carried) => line = carried,
                    None if line.reports.is_empty() && older_lines::has_entries(id, &mut self.spill)? => {
                        self.uncarried = Some(id.clone());
                    }
                    None => {}
                }
            }
            Ok(line)
        });
        lines.collect()
    }

    fn put_lines(&mut self, lines: Vec<Line>) {
        for line in lines {
            let bytes = line.weight();
            self.lines.put(line.id.clone(), line, bytes);
        }
    }

    async fn readings(&mut self) -> anyhow::Result<(&mut Timelines, impl Archive)> {
        let served = self.served.as_mut().map(|(served, _)| &mut **served);
        Ok((&mut self.timelines, SpilledReadings { index: &mut self.segments, spill: &mut self.spill, served }))
    }
}

fn parse_lines<T: serde::de::DeserializeOwned>(act: &Act, lines: &str) -> Result<Vec<T>, Finding> {
    let parsed = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>();
    parsed.map_err(|error| differs(act.act.0, format!("a line of its act cannot be read: {error}")))
}

fn other_zones(act: &Act, rulebook: &Rulebook) -> Option<String> {
    let (logged, ours) = (&act.tzdb_version, rulebook.policy.zones.version());
    (logged != ours && !act.action.changes_no_record())
        .then(|| format!("the log used tzdb {logged} and this verifier has {ours}; give that release with --tzdb"))
}
