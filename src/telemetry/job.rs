//! One act's work on one device. It stops wherever it needs stored readings that are not at hand, and goes on from
//! there once they are, so the caller can load for many devices at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{
    Device, Fold, Held, Incoming, PossibleResend, Reading, Span, Standing, Timeline, Unknown,
    admission::{Admission, Judge},
    once::{Placement, keep_each_cycle_once},
    passes,
    timeline::{NEARBY, joined},
};
use crate::{
    model::{Id, RecordRef, Status},
    policy::Plant,
    time::{Instant, MINUTE, SECOND},
};

#[derive(Clone, Debug)]
pub enum Step {
    /// A record of the batch that is being written.
    Arrive(Incoming),
    /// The same, but if its cycle is stored where a former clock put it, it goes there too.
    ArriveAgain(Box<PossibleResend>),
    /// Clears up to `most` of the refused records that are filed here, since they have now come in readable form.
    Supersede { at: Instant, most: usize },
    /// An older record that was read again.
    Refile(Incoming),
    /// The same for one that was a duplicate. It stays one if its copy is still where a former clock put it.
    RefileDuplicate(Box<PossibleResend>),
    /// Finds all stored readings of these records.
    Find { records: Vec<RecordRef>, places: Vec<Span> },
    /// Takes out the stored reading of a record, from the first of these places that has it.
    Withdraw { record: RecordRef, places: Vec<Span>, unless_like: Option<Box<Reading>> },
    /// Finds the reading that a dead letter holds, and the others of its cycle.
    Inspect { at: Instant, dlq_id: Id },
    /// A person's change to a stored reading.
    Amend { old: Box<Reading>, new: Option<Box<Reading>> },
}

/// What became of one record of a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub index: u32,
    pub status: Status,
    pub at: Instant,
    pub assumed: bool,
    pub held: Option<Box<Held>>,
}

/// A reading's last written version, and its present one.
#[derive(Debug)]
pub struct Change {
    pub before: Option<Reading>,
    pub after: Option<Reading>,
}

pub struct Job {
    pub device: Device,
    pub prefix: String,
    pub steps: VecDeque<Step>,
    unsettled_cycles: BTreeSet<(Instant, Option<u64>)>,
    unsettled_folds: Vec<Fold>,
    /// The readings that went in without touching any other.
    pub lines: String,
    pub outcomes: Vec<Outcome>,
    pub changes: BTreeMap<(RecordRef, bool), Change>,
    /// What `Find`, `Withdraw` and `Inspect` found, as it was.
    pub found: Vec<Reading>,
    /// The oldest policy version whose clock placed a reading that it stored.
    pub placed_by_version: Option<u32>,
}

impl Outcome {
    pub fn of(reading: &Reading) -> Self {
        let status = reading.standing.status().unwrap_or(Status::Duplicate);
        let held = reading.held().cloned().map(Box::new);
        Self { index: reading.record.index, status, at: reading.at, assumed: reading.assumed, held }
    }
}

impl Job {
    pub fn new(device: Device) -> Self {
        Self {
            prefix: device.prefix(),
            device,
            steps: VecDeque::new(),
            unsettled_cycles: BTreeSet::new(),
            unsettled_folds: Vec::new(),
            lines: String::new(),
            outcomes: Vec::new(),
            changes: BTreeMap::new(),
            found: Vec::new(),
            placed_by_version: None,
        }
    }

    /// Does all it can. What it returns has to be loaded before it is run again; nothing means that it is done.
    pub fn run(&mut self, timeline: &mut Timeline, plant: &Plant) -> Vec<Span> {
        let Err(Unknown(needed)) = self.advance(timeline, plant) else { return Vec::new() };
        let point = |at: Instant| at..at + 1;
        let mut places = Vec::new();
        for (turn, step) in self.steps.iter().enumerate() {
            match step {
                Step::Arrive(Incoming { reading, .. }) | Step::Refile(Incoming { reading, .. }) => match reading.fold {
                    // The one that was stopped will ask for its neighbours next.
                    Some(fold) => places.extend([reading.at, reading.at + fold.length].map(|at| match turn {
                        0 => at - NEARBY..at + 1 + NEARBY,
                        _ => point(at),
                    })),
                    None => places.push(point(reading.at)),
                },
                Step::ArriveAgain(resend) | Step::RefileDuplicate(resend) => places.extend(resend.places().map(point)),
                Step::Supersede { at, .. } => places.push(point(*at)),
                Step::Withdraw { places: own, .. } => places.extend(own.first().cloned()),
                Step::Find { .. } | Step::Inspect { .. } | Step::Amend { .. } => {}
            }
        }
        let wanted = places.into_iter().filter_map(|place| timeline.require(place).err()).map(|Unknown(span)| span);
        joined(wanted.chain([needed]).collect(), MINUTE)
    }

    fn advance(&mut self, timeline: &mut Timeline, plant: &Plant) -> Result<(), Unknown> {
        // A step looks first and changes afterwards, so one that is interrupted has changed nothing.
        while let Some(step) = self.steps.pop_front() {
            let mut step = Some(step);
            self.take(&mut step, timeline, plant)
                .inspect_err(|_| step.into_iter().for_each(|it| self.steps.push_front(it)))?;
        }
        while let Some(&(at, counter)) = self.unsettled_cycles.first() {
            let readings: Vec<_> = timeline.cycle(at, counter)?.collect();
            let mut placements: Vec<_> = readings.iter().copied().map(Placement::of).collect();
            keep_each_cycle_once(&readings, &mut placements);
            self.replace_all(differences(&readings, &placements), timeline);
            self.unsettled_cycles.pop_first();
        }
        while let Some(&fold) = self.unsettled_folds.last() {
            self.settle(fold, timeline, plant)?;
            self.unsettled_folds.pop();
        }
        Ok(())
    }

    fn take(&mut self, step: &mut Option<Step>, timeline: &mut Timeline, plant: &Plant) -> Result<(), Unknown> {
        match step {
            Some(Step::Arrive(new)) => {
                let admission = Judge { timeline, plant, unsettled: &self.unsettled_folds }.admission(new)?;
                if let Some(Step::Arrive(new)) = step.take() {
                    self.arrive(new, admission, timeline);
                }
            }
            Some(Step::ArriveAgain(resend)) => {
                let former = resend.stored_cycle(timeline)?;
                let new = former.map_or(&resend.new, |(_, then)| then);
                let admission = Judge { timeline, plant, unsettled: &self.unsettled_folds }.admission(new)?;
                if let Some((version, _)) = former.filter(|_| !matches!(admission, Admission::Repeat { .. })) {
                    self.placed_by_version = self.placed_by_version.into_iter().chain([*version]).min();
                }
                self.arrive(new.clone(), admission, timeline);
            }
            Some(Step::RefileDuplicate(resend)) => match resend.stored_copy(timeline)? {
                Some(_) => {}
                None => self.refile(&resend.new, timeline, plant)?,
            },
            Some(Step::Find { records, places }) => {
                places.iter().try_for_each(|place| timeline.require(place.clone()))?;
                for place in places {
                    self.found
                        .extend(timeline.within(place.clone())?.filter(|it| records.contains(&it.record)).cloned());
                }
            }
            Some(Step::Supersede { at, most }) => {
                let refused = timeline.within(*at..*at + 1)?.filter(|old| old.standing == Standing::Refused);
                let replaced = |old: &Reading| (old.clone(), Reading { standing: Standing::Replaced, ..old.clone() });
                self.replace_all(refused.take(*most).map(replaced).collect(), timeline);
            }
            Some(Step::Refile(new)) => self.refile(new, timeline, plant)?,
            Some(Step::Withdraw { record, places, unless_like }) => {
                let Some(old) = find(timeline, *record, places)?.cloned() else { return Ok(()) };
                if old.standing != Standing::Replaced && unless_like.as_ref().is_none_or(|new| !old.reads_like(new)) {
                    self.unsettle(&old);
                    self.replace(Some(old.clone()), None, timeline);
                }
                self.found.push(old);
            }
            Some(Step::Inspect { at, dlq_id }) => {
                let is_held = |reading: &&Reading| reading.held().is_some_and(|held| held.dlq_id == *dlq_id);
                if let Some(held) = timeline.within(*at..*at + 1)?.find(is_held) {
                    let others =
                        timeline.cycle(*at, held.counter)?.filter(|other| !is_held(other) && other.overlaps(held));
                    self.found.extend([held].into_iter().chain(others).cloned());
                }
            }
            Some(Step::Amend { old, new }) => {
                timeline.require(old.at..old.at + 1)?;
                self.unsettle(old);
                self.replace(Some((**old).clone()), new.as_deref().cloned(), timeline);
            }
            None => {}
        }
        Ok(())
    }

    fn arrive(&mut self, Incoming { reading: mut new, .. }: Incoming, admission: Admission, timeline: &mut Timeline) {
        match admission {
            Admission::Repeat { at, assumed, amended } => {
                self.outcomes.push(Outcome {
                    index: new.record.index,
                    status: Status::Duplicate,
                    at,
                    assumed,
                    held: None,
                });
                if let Some(old) = amended {
                    let amended = Reading { arrival: new.arrival, ..(*old).clone() };
                    self.replace(Some(*old), Some(amended), timeline);
                }
            }
            Admission::Store { at, standing, assumed, unsettles } => {
                (new.at, new.standing, new.assumed) = (at, standing, assumed);
                self.unsettled_folds.extend(unsettles);
                self.outcomes.push(Outcome::of(&new));
                new.write(&self.prefix, &mut self.lines);
                timeline.insert(new);
            }
            Admission::Held => {
                new.standing = if new.is_kept() { Standing::Disputed } else { new.standing };
                self.replace(None, Some(new), timeline);
            }
            Admission::Undecided => {
                self.unsettle(&new);
                self.replace(None, Some(Reading { standing: Standing::Copy, ..new }), timeline);
            }
        }
    }

    /// It goes in as a copy, and rule 2 finds out whether it is one.
    fn refile(&mut self, incoming: &Incoming, timeline: &mut Timeline, plant: &Plant) -> Result<(), Unknown> {
        let mut new = incoming.reading.clone();
        let is_known = timeline.copies(new.at, &new)?.next().is_some();
        if new.standing == Standing::Refused && is_known {
            return Ok(());
        }
        if new.fold.is_none() {
            let fold = Judge { timeline, plant, unsettled: &self.unsettled_folds }.unsettled_by(incoming)?;
            self.unsettled_folds.extend(fold);
        }
        new.standing = if new.is_kept() { Standing::Copy } else { new.standing };
        self.unsettle(&new);
        self.replace(None, Some(new), timeline);
        Ok(())
    }

    fn unsettle(&mut self, reading: &Reading) {
        match reading.fold {
            Some(fold) if !self.unsettled_folds.contains(&fold) => self.unsettled_folds.push(fold),
            None if reading.at >= super::MEASURED_FROM => drop(self.unsettled_cycles.insert(reading.tick())),
            _ => {}
        }
    }

    fn settle(&mut self, fold: Fold, timeline: &mut Timeline, plant: &Plant) -> Result<(), Unknown> {
        let plain = Fold { change: fold.change.floor(SECOND), ..fold };
        let has_interval_end = |reading: &Reading| reading.fold == Some(plain.of_interval_ends());
        let is_meter =
            plant.clock.ends_interval || fold != plain || timeline.within(plain.span())?.any(has_interval_end);
        let span = plain.span().start..plain.span().end + i64::from(is_meter);
        let readings: Vec<_> = timeline.within(span.clone())?.collect();
        let neighbours = (timeline.before(span.start)?, timeline.after(span.end)?);
        let settle = if is_meter { passes::settle_interval_ends } else { passes::settle };
        let placements = settle(plain, plant, (&neighbours.0, &neighbours.1), &readings);
        let differences = differences(&readings, &placements);
        drop(neighbours);
        if differences.iter().all(|(old, new)| self.is_mere_resend(old) && self.is_mere_resend(new)) {
            let resent = readings.iter().zip(&placements).filter(|(reading, _)| self.is_mere_resend(reading));
            for (reading, placed) in resent.map(|(reading, placed)| ((*reading).clone(), *placed)).collect::<Vec<_>>() {
                self.outcomes.push(Outcome::of(&placed.apply(&reading)));
                self.changes.remove(&reading.identity());
                timeline.remove(&reading);
            }
        } else {
            self.replace_all(differences, timeline);
        }
        Ok(())
    }

    /// A new copy that no later batch can give another meaning. If it changed nothing, it need not be stored.
    fn is_mere_resend(&self, reading: &Reading) -> bool {
        let is_new = || self.changes.get(&reading.identity()).is_some_and(|change| change.before.is_none());
        let is_bare = reading.arrival.is_none() && reading.file_row().is_none() && !reading.identity().1;
        reading.standing == Standing::Copy && is_bare && is_new()
    }

    fn replace_all(&mut self, differences: Vec<(Reading, Reading)>, timeline: &mut Timeline) {
        differences.into_iter().for_each(|(old, new)| self.replace(Some(old), Some(new), timeline));
    }

    fn replace(&mut self, old: Option<Reading>, new: Option<Reading>, timeline: &mut Timeline) {
        let Some(identity) = old.as_ref().or(new.as_ref()).map(Reading::identity) else { return };
        old.iter().for_each(|old| timeline.remove(old));
        new.iter().for_each(|new| timeline.insert(new.clone()));
        self.changes.entry(identity).or_insert(Change { before: old, after: None }).after = new;
    }
}

fn differences(readings: &[&Reading], placements: &[Placement]) -> Vec<(Reading, Reading)> {
    let changed = readings.iter().zip(placements).filter(|(reading, placed)| Placement::of(reading) != **placed);
    changed.map(|(reading, placed)| ((*reading).clone(), placed.apply(reading))).collect()
}

fn find<'t>(timeline: &'t Timeline, record: RecordRef, places: &[Span]) -> Result<Option<&'t Reading>, Unknown> {
    for place in places {
        if let Some(found) =
            timeline.within(place.clone())?.filter(|it| it.record == record).min_by_key(|it| it.identity())
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
