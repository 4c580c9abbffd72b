//! Decides each act again with the code that the service uses, and compares the outcome with the log.

use anyhow::{Context, bail};
use foldhash::HashMap;
use futures_util::FutureExt;
use itertools::Itertools;

use super::{
    Finding, Verified, approvals,
    compare::compare,
    differs,
    older::Older,
    older_lines,
    reading::Reading,
    spill::{Key, Spill},
    telemetry::{Readings, SpilledReadings},
};
use crate::{
    engine::{self, Cache, Command, Executed, Input, RecordSource, State, read_each},
    inventory::Line,
    log::{Act, Action, Carried, Facts, Head, RULES_VERSION, RawPage, Sealed, StoredRecords, Transcript},
    model::{LineId, RecordRef, Scope},
    policy::Rulebook,
    store::derived::Implied,
    telemetry::{Archive, Timelines},
};

const LINE_CACHE_BYTES: usize = 128 << 20;

pub struct Replay {
    head: Head,
    lines: Cache<LineId, Line>,
    /// Lines that left the cache, and every batch, since a ruling or a repair can go back to any record.
    spill: Spill,
    timelines: Timelines,
    readings: Readings,
    verified: Verified,
    /// From the first act of older rules until the upgrade has carried their state over.
    older: Option<Older>,
    has_older_acts: bool,
    /// What the act at hand says that older rules left.
    carried_lines: HashMap<LineId, Line>,
    /// A line that it reads and should have carried over.
    uncarried: Option<LineId>,
}

impl Replay {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self {
            head: Head::default(),
            lines: Cache::new(LINE_CACHE_BYTES),
            spill: Spill::new()?,
            timelines: Timelines::default(),
            readings: Readings::default(),
            verified: Verified::default(),
            older: None,
            has_older_acts: false,
            carried_lines: HashMap::default(),
            uncarried: None,
        })
    }

    pub fn finish(mut self) -> Result<(Verified, Head), Finding> {
        self.end_upgrade()?;
        Ok((Verified { entries: self.head.seq, ..self.verified }, self.head))
    }

    pub fn act(&mut self, reading: Reading) -> Result<Implied, Finding> {
        let Reading { act, transcript, rulebook, records, input, .. } = reading;
        let seq = act.act.0;
        if act.action != Action::CarryOver {
            self.end_upgrade()?;
        }
        approvals::check(&act, &transcript, &rulebook.policy.document, &mut self.spill)?;
        if !transcript.records.is_empty() {
            self.spill.put(Key::Act(act.act), transcript.header.as_bytes())?;
        }
        for (number, page) in (0..).zip(&transcript.records) {
            self.spill.put(Key::Page(act.act, number), &page.0)?;
        }
        let not_left = |cause| differs(seq, format!("its act carries over what older rules did not leave: {cause:#}"));
        let (mut sealed, carried) = if act.rules_version < RULES_VERSION {
            self.has_older_acts = true;
            let sealed = self.older.get_or_insert_default().take(act, &transcript, &self.head, &mut self.spill);
            (sealed.map_err(|cause| differs(seq, format!("{cause:#}")))?, Vec::new())
        } else {
            let carried = self.take_carried(&act, &transcript, &rulebook).map_err(not_left)?;
            self.verified.records += records;
            (self.decide(&act, input, &rulebook, &transcript)?, carried)
        };
        if let Some(older) = &mut self.older {
            carried.iter().try_for_each(|it| older.account_for(it, &mut sealed)).map_err(not_left)?;
        }
        (sealed.header, sealed.head.hash) = (transcript.header, transcript.hash);
        self.head = sealed.head;

        for (id, line) in self.lines.trim() {
            self.spill.put(Key::Line(&id), &Facts::encode_whole(&line))?;
        }
        self.readings.spill_if_full(&mut self.spill)?;
        // Each change that is no withdrawal has a mark, and stands until one supersedes it.
        let made = sealed.changes.iter().map(|page| page.marks.len() / size_of::<u16>()).sum::<usize>();
        self.verified.movements += made as i64 - sealed.superseded.len() as i64;
        let Readings { written, new_devices, .. } = &mut self.readings;
        let (devices, readings) = (std::mem::take(new_devices), std::mem::take(written));
        let (dead_letters, proposals, repairs, documents) = Default::default();
        let mut implied = Implied { sealed, dead_letters, proposals, repairs, devices, readings, documents };
        for carried in carried {
            match carried {
                Carried::DeadLetter(letter) => implied.dead_letters.push(*letter),
                Carried::Proposal(proposal) => implied.proposals.push((proposal.ruling.dlq_id(), Some(proposal))),
                Carried::Repair(repair) => implied.repairs.push(repair),
                Carried::EdiVersion(_) | Carried::EpcisEntry(_) => implied.documents.push(carried),
                _ => {}
            }
        }
        Ok(implied)
    }

    fn decide(&mut self, act: &Act, input: Input, rulebook: &Rulebook, logged: &Transcript) -> Result<Sealed, Finding> {
        let other_zones = other_zones(act, rulebook);
        self.verified
            .notes
            .extend(other_zones.iter().map(|cause| format!("the outcome is the same, although {cause}")));
        if act.at < self.head.at {
            let (seq, from, to) = (act.act, self.head.at, act.at);
            self.verified.notes.insert(format!("the log's time goes back at entry {seq}, from {from} to {to}"));
        }
        self.verified.rulings += u64::from(act.action.ruling().is_some());
        self.verified.repair_steps +=
            u64::from(matches!(act.action, Action::Repair { .. } | Action::ReadingRepair { .. }));
        let (command, head) =
            (Command { input, ..Command::new(&act.actor, &Scope::ALL, act.action.clone()) }, self.head);
        let executed = engine::execute(command, &head, act.at, rulebook, self).now_or_never();
        let line = self.uncarried.take().map(|LineId { sku, asn, .. }| format!("the line {sku:?}, {asn:?}"));
        let device = self.readings.uncarried.take().map(|device| format!("readings of {:?}", device.id));
        let sealed = match (executed.expect("a file is read without waiting"), line.or(device)) {
            (_, Some(state)) => Err(differs(act.act.0, format!("its act leaves out {state}, which older rules left"))),
            (Ok(Executed { draft, action, .. }), _) => Ok(draft.seal(action, &act.tzdb_version)),
            (Err(engine::Error::Refused(objection)), _) => {
                Err(differs(act.act.0, format!("its act could not have been made: {objection}")))
            }
            (Err(engine::Error::Failed(error)), _) => Err(error.into()),
        };
        match (sealed.and_then(|sealed| compare(&sealed, act, logged).map(|()| sealed)), other_zones) {
            (Err(Finding::Differs { seq, .. }), Some(cause)) => {
                Err(Finding::OtherZones { seq, cause: cause + "; give that release with --tzdb" })
            }
            (outcome, _) => outcome,
        }
    }

    /// Takes in the lines and readings that an act carries over, and returns the rest.
    fn take_carried(
        &mut self,
        act: &Act,
        transcript: &Transcript,
        rulebook: &Rulebook,
    ) -> anyhow::Result<Vec<Carried>> {
        self.carried_lines.clear();
        let mut rest = Vec::new();
        for json in transcript.carried.lines() {
            match serde_json::from_str(json)? {
                Carried::Line { facts } => {
                    let line = Carried::read_line(&facts)?;
                    let LineId { sku, asn, .. } = &line.id;
                    let checked = older_lines::check(&line, &mut self.spill).and_then(|()| {
                        let records = line.reports.iter().map(|report| report.record).collect();
                        let read = read_each(self, records, |stored, record| {
                            older_lines::sent_quantity(stored, record, &rulebook.history)
                        });
                        let sent = read.now_or_never().expect("a file is read without waiting")?;
                        older_lines::check_quantities(&line, &sent)
                    });
                    checked.with_context(|| format!("the line {sku:?}, {asn:?}"))?;
                    self.carried_lines.insert(line.id.clone(), line);
                }
                Carried::Segment { place, lines } => {
                    self.timelines.forget(&self.readings.carry_over(place, &lines, &mut self.spill)?);
                }
                document @ (Carried::EdiVersion(_) | Carried::EpcisEntry(_)) if act.batch().is_some() => {
                    rest.push(document)
                }
                _ if self.older.is_none() => bail!("only an upgrade carries that over"),
                Carried::SegmentHash(segment) => self.readings.add_older(segment),
                Carried::Device(device) => self.readings.add_device(&device),
                Carried::DeadLetter(letter) => {
                    letter.dispute.filed_at.inspect(|place| self.timelines.refusals.insert(*place));
                    rest.push(Carried::DeadLetter(letter));
                }
                other => rest.push(other),
            }
        }
        Ok(rest)
    }

    /// An upgrade is its own act and the `carry_over` acts that follow it.
    fn end_upgrade(&mut self) -> Result<(), Finding> {
        let older = self.older.take_if(|_| self.head.rules_version == RULES_VERSION);
        older.map_or(Ok(()), Older::finish).map_err(|cause| {
            differs(self.head.seq, format!("the upgrade did not carry over what older rules left: {cause}"))
        })
    }
}

impl RecordSource for Replay {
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

impl State for Replay {
    async fn take_lines(&mut self, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        let lines = ids.into_iter().map(|id| {
            let mut line = self.lines.take(id).unwrap_or_else(|| Line::new(id.clone()));
            if line.is_unseen()
                && let Some(bytes) = self.spill.get(Key::Line(id))?
            {
                Facts::decode(&bytes)?.add_to(&mut line);
            }
            // Once the verifier has a line, no act can put the older one back.
            if self.has_older_acts && line.is_unseen() {
                match self.carried_lines.remove(id) {
                    Some(carried) => line = carried,
                    None if older_lines::has_entries(id, &mut self.spill)? => self.uncarried = Some(id.clone()),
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
        Ok((&mut self.timelines, SpilledReadings { readings: &mut self.readings, spill: &mut self.spill }))
    }
}

fn other_zones(act: &Act, rulebook: &Rulebook) -> Option<String> {
    let (logged, ours) = (&act.tzdb_version, rulebook.policy.zones.version());
    (logged != ours && !act.action.changes_no_record())
        .then(|| format!("the log used tzdb {logged} and this verifier has {ours}"))
}
