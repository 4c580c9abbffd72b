//! Decides each act again with the code that the service uses, and compares the outcome byte for byte.

use anyhow::Context;
use futures_util::FutureExt;
use itertools::Itertools;

use super::{
    Checksums, Finding, Verified,
    compare::compare,
    differs,
    reading::Reading,
    spill::{Key, Spill},
    telemetry::{SegmentIndex, SpilledReadings},
};
use crate::{
    engine::{self, Cache, Command, Executed, RecordSource, State},
    inventory::Line,
    log::{Act, Action, ChangeKind, Facts, Head, RULES_VERSION, RawPage, Sealed, StoredRecords, Tallies, Transcript},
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
        })
    }

    pub fn finish(self) -> (Verified, Head) {
        (Verified { entries: self.head.seq, ..self.verified }, self.head)
    }

    pub fn act(&mut self, reading: Reading) -> Result<(), Finding> {
        let Reading { act, transcript, rulebook, records, input, .. } = reading;
        let other_version = other_version(&act, &rulebook);
        self.verified.other_versions.extend(other_version.clone());
        let (command, head) =
            (Command { input, ..Command::new(&act.actor, &Scope::ALL, act.action.clone()) }, self.head);
        let executed = engine::execute(command, &head, act.at, &rulebook, self).now_or_never();
        let sealed = match executed.expect("a file is read without waiting") {
            Ok(Executed { mut draft, action, .. }) => {
                let count = |kind| draft.changes.iter().filter(|change| change.kind == kind).count() as i64;
                self.verified.movements += count(ChangeKind::Booked) - count(ChangeKind::Withdrawn);
                draft.rules_version = act.rules_version;
                Ok(draft.seal(action, &act.tzdb_version))
            }
            Err(engine::Error::Refused(objection)) => {
                Err(differs(act.act.0, format!("its act could not have been made: {objection}")))
            }
            Err(engine::Error::Failed(error)) => Err(error.into()),
        };
        let sealed = match (sealed.and_then(|sealed| compare(&sealed, &transcript).map(|()| sealed)), other_version) {
            (Err(Finding::Differs { seq, .. }), Some(cause)) => return Err(Finding::OtherVersion { seq, cause }),
            (outcome, _) => outcome?,
        };
        self.head = sealed.head;
        self.verified.records += records;
        self.verified.rulings += u64::from(matches!(act.action, Action::Ruling { .. } | Action::ReadingRuling { .. }));
        self.verified.repair_steps +=
            u64::from(matches!(act.action, Action::Repair { .. } | Action::ReadingRepair { .. }));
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
            if let Some(line) = self.lines.take(id) {
                return Ok(line);
            }
            let mut line = Line::new(id.clone());
            if let Some(bytes) = self.spill.get(Key::Line(id))? {
                Facts::decode(&bytes)?.add_to(&mut line);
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
