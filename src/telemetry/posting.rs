//! Writes down the difference that an act makes to the readings: lines, dead letters, audit entries and tallies.

use std::collections::{BTreeMap, VecDeque};

use aws_lc_rs::digest;
use foldhash::HashMap;

use super::{
    Archive, Device, Held, Incoming, MEASURED_FROM, Outcome, Reading, Standing, Timeline, Timelines,
    job::{Change, Job, Step},
    timelines::{Work, run_some},
};
use crate::{
    Name,
    audit::{
        BatchInfo, Candidate, Counter, Counts, Dispute, DisputeStatus, Draft, Entry, EntryKind, RecordRef, Status,
        Stream,
    },
    failure::{Reason, quoted},
    id::Id,
    policy::Policy,
    time::Day,
};

/// A batch's readings, device by device in order of first appearance.
#[derive(Default)]
pub struct Arrivals(Vec<Job>);

impl FromIterator<(Device, Incoming)> for Arrivals {
    fn from_iter<I: IntoIterator<Item = (Device, Incoming)>>(readings: I) -> Self {
        let (mut places, mut jobs) = (HashMap::default(), Vec::new());
        for ((device, mut incoming), index) in readings.into_iter().zip(0..) {
            incoming.reading.record.index = index;
            let place = *places.entry(device).or_insert_with_key(|device: &Device| {
                jobs.push(Job::new(device.clone()));
                jobs.len() - 1
            });
            jobs[place].steps.push_back(Step::Arrive(incoming));
        }
        Self(jobs)
    }
}

/// One act's work on the telemetry.
pub struct Posting<'a, A> {
    pub(super) draft: &'a mut Draft,
    pub(super) policy: &'a Policy,
    pub(super) timelines: &'a mut Timelines,
    pub(super) archive: &'a mut A,
    /// The dead letter that a person is ruling on.
    pub(super) ruled_on: Option<Id>,
    /// The older records that it has changed.
    pub(super) moves: BTreeMap<RecordRef, Move>,
    plants: BTreeMap<Name, PlantTotals>,
}

/// A record with no reading on one side is a duplicate there.
#[derive(Default)]
pub(super) struct Move {
    pub before: Option<(Device, Reading)>,
    pub after: Option<(Device, Reading)>,
}

struct PlantTotals {
    statuses: Vec<Status>,
    /// Of the lines written, which binds every instant and standing to the log without an entry for each.
    lines: digest::Context,
}

fn status_of(side: &Option<(Device, Reading)>) -> Status {
    side.as_ref().and_then(|(_, reading)| reading.standing.status()).unwrap_or(Status::Duplicate)
}

impl<'a, A: Archive> Posting<'a, A> {
    pub fn new(draft: &'a mut Draft, policy: &'a Policy, timelines: &'a mut Timelines, archive: &'a mut A) -> Self {
        Self { draft, policy, timelines, archive, ruled_on: None, moves: BTreeMap::new(), plants: BTreeMap::new() }
    }

    /// Takes in a batch, and returns what became of each record. `lines` are their places in their file.
    pub async fn receive(
        mut self,
        batch: &mut BatchInfo,
        arrivals: Arrivals,
        lines: &[u64],
    ) -> Result<Vec<Outcome>, A::Error> {
        let mut jobs = arrivals.0;
        let (upload, received) = (batch.upload_key(&self.draft.actor), batch.arrived_at.utc_day());
        let line_of = |index: u32| lines.get(index as usize).copied().unwrap_or(0);
        for step in jobs.iter_mut().flat_map(|job| &mut job.steps) {
            if let Step::Arrive(new) = step {
                let index = new.reading.record.index;
                new.sent(RecordRef { batch: self.draft.act, index }, received, upload, line_of(index));
            }
        }
        let mut works = VecDeque::from(self.timelines.begin(jobs, self.archive).await?);
        let (mut outcomes, mut held) = (vec![None; batch.records as usize], BTreeMap::new());
        while !works.is_empty() {
            let done = run_some(works.make_contiguous(), self.policy, self.archive).await?;
            for work in works.drain(..done) {
                let (device, own) = self.post(work);
                let mut indexes = Vec::with_capacity(own.len());
                for outcome in own {
                    let index = outcome.index as usize;
                    if outcomes[index].replace(outcome).is_none() {
                        indexes.push(index);
                    }
                }
                let own = || indexes.iter().filter_map(|index| outcomes[*index].as_ref());
                self.totals(&device.plant).statuses.extend(own().map(|outcome| outcome.status));
                held.extend(own().filter(|it| it.held.is_some()).map(|it| (it.index, device.clone())));
            }
        }
        let outcomes: Vec<Outcome> = outcomes.into_iter().flatten().collect();
        batch.counts = outcomes.iter().map(|outcome| outcome.status).collect();
        self.post_plants(EntryKind::Batch, received);
        if self.draft.entries.is_empty() {
            self.draft.add_entry(Entry::note(EntryKind::Batch, "a batch with no records"));
        }
        for (index, device) in held {
            let (record, outcome) = (RecordRef { batch: self.draft.act, index }, &outcomes[index as usize]);
            let line = Some(line_of(index)).filter(|line| *line > 0);
            let detail = outcome.held.as_ref().map(|held| held.failure.detail.clone());
            self.draft.add_entry(Entry { kind: EntryKind::Reading, line, detail, ..entry(&device, record, outcome) });
        }
        self.post_moves(true);
        Ok(outcomes)
    }

    fn totals(&mut self, plant: &Name) -> &mut PlantTotals {
        let empty = || PlantTotals { statuses: Vec::new(), lines: digest::Context::new(&digest::SHA256) };
        self.plants.entry(plant.clone()).or_insert_with(empty)
    }

    /// Stores a finished job. Of two outcomes for one record the later one counts.
    pub(super) fn post(&mut self, Work { mut job, mut timeline, .. }: Work) -> (Device, Vec<Outcome>) {
        for ((record, _), mut change) in std::mem::take(&mut job.changes) {
            self.post_dispute(&job.device, &mut change, &mut timeline);
            let Change { before, after } = change;
            if let Some(before) = before.as_ref().filter(|before| after.as_ref().is_none_or(|it| it.at != before.at)) {
                let gone = Reading { standing: Standing::Gone, signals: "{}".into(), ..before.clone() };
                gone.write(&job.prefix, &mut job.lines);
            }
            if before != after {
                after.iter().for_each(|after| after.write(&job.prefix, &mut job.lines));
            }
            if record.batch == self.draft.act {
                job.outcomes.extend(after.as_ref().map(Outcome::of));
                continue;
            }
            let side =
                |it: Option<Reading>| Some((job.device.clone(), it.filter(|it| it.standing.status().is_some())?));
            let moved = self.moves.entry(record).or_default();
            (moved.before, moved.after) = (moved.before.take().or(side(before)), moved.after.take().or(side(after)));
        }
        if !job.lines.is_empty() {
            self.totals(&job.device.plant).lines.update(&job.lines);
            self.archive.append(&job.device, str::from_utf8(&job.lines).expect("only text was written"));
        }
        self.timelines.put_back(job.device.clone(), timeline);
        (job.device, job.outcomes)
    }

    fn post_dispute(&mut self, device: &Device, Change { before, after }: &mut Change, timeline: &mut Timeline) {
        let earlier = before.as_ref().and_then(|before| dispute(device, before));
        let mut goes_on = false;
        if let Some(reading) = after.as_mut().filter(|it| it.held().is_some() || it.standing == Standing::Disputed) {
            let held = match reading.standing {
                Standing::Refused => reading.held().cloned(),
                Standing::Disputed => Some(divergence(reading, timeline)),
                _ => None,
            };
            let held = held.map(|held| {
                let same = earlier.as_ref().filter(|earlier| earlier.reason == held.failure.reason);
                goes_on = same.is_some();
                Held { dlq_id: same.map_or_else(|| self.draft.new_dispute_id(), |same| same.id), ..held }.into()
            });
            timeline.remove(reading);
            reading.rare_mut().held = held;
            timeline.insert(reading.clone());
            if let Some(now) = dispute(device, reading).filter(|now| Some(now) != earlier.as_ref()) {
                self.draft.put_dispute(earlier.as_ref().filter(|_| goes_on), now);
            }
        }
        if let Some(earlier) = earlier.filter(|_| !goes_on) {
            let status =
                if self.ruled_on == Some(earlier.id) { DisputeStatus::Resolved } else { DisputeStatus::Cleared };
            self.draft.put_dispute(Some(&earlier), Dispute { status, ..earlier.clone() });
        }
    }

    /// One entry for each plant, so that a confined auditor sees their own part.
    pub(super) fn post_plants(&mut self, kind: EntryKind, day: Day) {
        for (plant, PlantTotals { statuses, lines }) in std::mem::take(&mut self.plants) {
            let Counts { received, resolved, duplicate, dead_lettered, .. } = statuses.into_iter().collect();
            let counts =
                [(Status::Resolved, resolved), (Status::Duplicate, duplicate), (Status::DeadLettered, dead_lettered)];
            for (status, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                self.count(day, &plant, status, count as i64);
            }
            let summary = match kind {
                EntryKind::Batch => format!(
                    "{received} readings: {resolved} kept, {duplicate} duplicate, {dead_lettered} dead-lettered"
                ),
                _ => "readings were changed".into(),
            };
            let detail = format!("{summary}; stored as sha256 {}", hex::encode(lines.finish()));
            self.draft.add_entry(Entry { entity: plant.clone(), source: plant, ..Entry::note(kind, detail) });
        }
    }

    fn count(&mut self, day: Day, plant: &Name, status: Status, count: i64) {
        let counter = Counter::Received { stream: Stream::Telemetry, source: plant.clone(), status };
        self.draft.tallies.count(day, plant, counter, count);
    }

    /// An entry for each older record whose status changed, and with `each_instant` for each that only moved.
    pub(super) fn post_moves(&mut self, each_instant: bool) {
        for (record, Move { before, after }) in std::mem::take(&mut self.moves) {
            let (was, is) = (status_of(&before), status_of(&after));
            let (Some((old_device, old)), Some((device, new))) =
                (before.as_ref().or(after.as_ref()), after.as_ref().or(before.as_ref()))
            else {
                continue;
            };
            self.count(old.received, &old_device.plant, was, -1);
            self.count(new.received, &device.plant, is, 1);
            let has_moved = old.at != new.at && old.at >= MEASURED_FROM && new.at >= MEASURED_FROM;
            let dlq_id = |reading: &Reading| reading.held().map(|held| held.dlq_id);
            if was == is && dlq_id(old) == dlq_id(new) && !(has_moved && each_instant && is != Status::Duplicate) {
                continue;
            }
            let held = after.as_ref().and_then(|_| new.held().cloned().map(Box::new));
            let mut entry = entry(device, record, &Outcome { status: is, held, ..Outcome::of(new) });
            entry.dlq_id = entry.dlq_id.or(dlq_id(old));
            if has_moved && old.fold().is_some() && old.fold() == new.fold() {
                let pass = if new.at > old.at { "second" } else { "first" };
                entry.rule = Name::const_new("pass_corrected");
                entry.detail = Some(format!(
                    "later evidence puts {} in the {pass} pass; it was at {}",
                    quoted(&new.local_ts),
                    old.at
                ));
            }
            self.draft.add_entry(entry);
        }
    }
}

fn entry(device: &Device, record: RecordRef, outcome: &Outcome) -> Entry {
    Entry {
        kind: EntryKind::Status,
        record: Some(record),
        device_id: device.id.clone(),
        entity: device.plant.clone(),
        source: device.plant.clone(),
        event_ts: Some(outcome.at).filter(|at| *at >= MEASURED_FROM),
        resolve_status: Some(outcome.status),
        failure_reason: outcome.held.as_ref().map(|held| held.failure.reason),
        dlq_id: outcome.held.as_ref().map(|held| held.dlq_id),
        ..Entry::default()
    }
}

fn divergence(reading: &Reading, timeline: &Timeline) -> Held {
    let rival = timeline.cycle(reading.at, reading.counter).ok().and_then(|mut cycle| cycle.next());
    let (counter, stamp) = (reading.counter.unwrap_or_default(), quoted(&reading.local_ts));
    let failure =
        Reason::DupPayloadDivergent.because(format!("cycle {counter} at {stamp} came again with other signals"));
    Held { dlq_id: Id::default(), failure, rival: rival.filter(|rival| rival.is_kept()).map(|rival| rival.record) }
}

fn dispute(device: &Device, reading: &Reading) -> Option<Dispute> {
    let Held { dlq_id, failure, rival } = reading.held()?;
    let instant = Some(reading.at).filter(|at| *at >= MEASURED_FROM);
    let candidate = |record, is_held| Candidate {
        record,
        source: device.plant.clone(),
        entity: device.plant.clone(),
        is_held,
        status: if is_held { Status::DeadLettered } else { Status::Resolved },
        event_type: Name::default(),
        trust: None,
        instant,
        possible_instants: Vec::new(),
        offset_s: None,
        fiscal_day: None,
        quantity: None,
        uom: Name::default(),
    };
    Some(Dispute {
        id: *dlq_id,
        stream: Stream::Telemetry,
        reason: failure.reason,
        status: DisputeStatus::Open,
        rule: Name::const_new(if instant.is_some() { "each_cycle_once" } else { "not_admitted" }),
        detail: failure.detail.clone(),
        line: None,
        event_type: Name::default(),
        plant_id: device.plant.clone(),
        device_id: device.id.clone(),
        instant_key: instant,
        day: reading.received,
        watermark: None,
        partner: Name::default(),
        gap_s: None,
        candidates: [candidate(reading.record, true)].into_iter().chain(rival.map(|it| candidate(it, false))).collect(),
    })
}
