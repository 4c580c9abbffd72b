//! Writes down the difference that an act makes to the readings: lines, dead letters, audit entries and tallies.

use std::collections::BTreeMap;

use aws_lc_rs::digest;

use crate::{
    log::{Counter, Counts, Draft, Entry, EntryKind},
    model::{Id, Name, RecordRef, Status, Stream, quoted},
    policy::Policy,
    telemetry::{
        Archive, Device, MEASURED_FROM, Outcome, Reading, Standing, Timelines, job::Change, timelines::Work,
        without_sentences,
    },
    time::Day,
};

/// One act's work on the telemetry.
pub struct Posting<'a, A> {
    pub draft: &'a mut Draft,
    pub policy: &'a Policy,
    pub timelines: &'a mut Timelines,
    pub archive: &'a mut A,
    /// The dead letter that a person is ruling on.
    pub ruled_on: Option<Id>,
    /// The older records that it has changed.
    pub moves: BTreeMap<RecordRef, Move>,
    /// See `Job::placed_by_version`.
    pub placed_by_version: Option<u32>,
    plants: BTreeMap<Name, PlantTotals>,
}

/// A record with no reading on one side is a duplicate there.
#[derive(Default)]
pub struct Move {
    pub before: Option<(Device, Reading)>,
    pub after: Option<(Device, Reading)>,
}

#[derive(Default)]
pub struct PlantTotals {
    pub statuses: Vec<Status>,
    /// Each device's place in the act, and what was written for it.
    lines: Vec<(usize, String)>,
}

fn status_of(side: &Option<(Device, Reading)>) -> Status {
    side.as_ref().and_then(|(_, reading)| reading.standing.status()).unwrap_or(Status::Duplicate)
}

impl<'a, A: Archive> Posting<'a, A> {
    pub fn new(draft: &'a mut Draft, policy: &'a Policy, timelines: &'a mut Timelines, archive: &'a mut A) -> Self {
        let (ruled_on, moves, placed_by_version, plants) = Default::default();
        Self { draft, policy, timelines, archive, ruled_on, moves, placed_by_version, plants }
    }

    pub fn totals(&mut self, plant: &Name) -> &mut PlantTotals {
        self.plants.entry(plant.clone()).or_default()
    }

    /// Stores a finished job.
    pub fn post(&mut self, Work { mut job, mut timeline, slot, .. }: Work) -> (Device, Vec<Outcome>) {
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
            let audited = |it: &Reading| (it.at, it.standing, it.held().map(|held| held.dlq_id));
            if before.as_ref().map(audited) == after.as_ref().map(audited) {
                continue;
            }
            let side =
                |it: Option<Reading>| Some((job.device.clone(), it.filter(|it| it.standing.status().is_some())?));
            let moved = self.moves.entry(record).or_default();
            (moved.before, moved.after) = (moved.before.take().or(side(before)), moved.after.take().or(side(after)));
        }
        if !job.lines.is_empty() {
            self.archive.append(&job.device, &job.lines);
            self.totals(&job.device.plant).lines.push((slot.order, job.lines));
        }
        self.placed_by_version = self.placed_by_version.into_iter().chain(job.placed_by_version).min();
        self.timelines.put_back(slot, timeline);
        (job.device, job.outcomes)
    }

    /// One entry for each plant, so that a confined auditor sees their own part.
    pub fn post_plants(&mut self, kind: EntryKind, day: Day) {
        for (plant, PlantTotals { statuses, mut lines }) in std::mem::take(&mut self.plants) {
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
            // The hash binds every instant and standing to the log without an entry for each.
            let mut hash = digest::Context::new(&digest::SHA256);
            lines.sort_by_key(|(order, _)| *order);
            lines.iter().for_each(|(_, lines)| hash.update(without_sentences(lines).as_bytes()));
            let readings_sha256 = Some(hex::encode(hash.finish()).into());
            self.draft.add_entry(Entry {
                entity: plant.clone(),
                source: plant,
                readings_sha256,
                ..Entry::note(kind, summary)
            });
        }
    }

    fn count(&mut self, day: Day, plant: &Name, status: Status, count: i64) {
        let counter = Counter::Received { stream: Stream::Telemetry, source: plant.clone(), status };
        self.draft.tallies.count(day, plant, counter, count);
    }

    /// An entry for each older record whose status changed, and with `each_instant` for each that only moved.
    pub fn post_moves(&mut self, each_instant: bool) {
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
            if has_moved && old.fold.is_some() && old.fold == new.fold {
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

pub fn entry(device: &Device, record: RecordRef, outcome: &Outcome) -> Entry {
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
