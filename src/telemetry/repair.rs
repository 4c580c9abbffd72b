//! Reads a batch's records again under the current policy, and moves the readings that come out differently.

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    Archive, Device, Incoming, MEASURED_FROM, Normalizer, Posting, Span, Standing,
    job::{Job, Step},
    posting::{Move, status_of},
    timelines::run_all,
};
use crate::{
    audit::{BatchInfo, EntryKind, RawRecord, RecordRef, Status},
    intake::{Reader, TELEMETRY},
    policy::{Feed, Policy},
    time::{Day, HOUR, Instant},
};

/// No release of the zone rules has moved a recent instant further.
const RULES_MOVE_AT_MOST: i64 = 3 * HOUR;

/// A record to read again, and where its reading may be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepairStep {
    pub record: RecordRef,
    pub places: Vec<(Device, Instant)>,
    /// It may have been placed by other zone rules, and so lie only near one of these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_approximate: bool,
}

/// Reads one batch's records under every policy that may have placed them. The last one is the current one.
pub struct Rereader<'p> {
    readings: Vec<(Reader, Normalizer<'p>)>,
    has_other_rules: bool,
}

impl<'p> Rereader<'p> {
    pub fn new(
        batch: &BatchInfo,
        policies: impl Iterator<Item = (&'p Policy, Option<&'p Feed>)>,
        has_other_rules: bool,
    ) -> Self {
        let reading =
            |(policy, feed)| (Reader::new(&TELEMETRY, &batch.layout, feed), Normalizer::new(policy, batch.arrived_at));
        Self { readings: policies.map(reading).collect(), has_other_rules }
    }

    /// `None` if it has always been read the same way.
    pub fn step(&mut self, record: RecordRef, raw: RawRecord) -> Option<RepairStep> {
        let reads =
            self.readings.iter_mut().map(|(reader, normalizer)| normalizer.read(reader.read(raw.text), raw.text));
        let reads = reads.collect_vec();
        let (device, now) = reads.last()?;
        if !self.has_other_rules
            && reads.iter().all(|(other, then)| other == device && then.reading.reads_like(&now.reading))
        {
            return None;
        }
        let places = reads.iter().flat_map(|(device, Incoming { reading, .. })| {
            let second_pass = reading.fold().map(|fold| reading.at + fold.length);
            let refused = self.has_other_rules.then(|| super::refused_at(raw.text));
            [reading.at].into_iter().chain(second_pass).chain(refused).map(|at| (device.clone(), at))
        });
        Some(RepairStep { record, places: places.unique().collect(), is_approximate: self.has_other_rules })
    }
}

/// What a repair did to one record.
pub struct Repaired {
    pub was: Status,
    pub is: Status,
    pub from: Option<Instant>,
    pub to: Option<Instant>,
}

impl<A: Archive> Posting<'_, A> {
    /// Each step comes with its record as it reads now. People's rulings stay with their records.
    pub async fn repair(
        mut self,
        steps: &[RepairStep],
        reread: Vec<(Device, Incoming)>,
    ) -> Result<Vec<Repaired>, A::Error> {
        let devices =
            steps.iter().flat_map(|step| &step.places).map(|(device, _)| device).chain(reread.iter().map(|it| &it.0));
        let devices = devices.unique().cloned().collect_vec();
        let place_of: HashMap<_, _> = devices.iter().cloned().zip(0..).collect();
        let mut works = self.timelines.begin(devices.into_iter().map(Job::new).collect(), self.archive).await?;
        for (step, (new_device, new)) in steps.iter().zip(&reread) {
            for device in step.places.iter().map(|(device, _)| device).unique() {
                let unless_like = (device == new_device).then(|| new.reading.clone().into());
                let withdraw = Step::Withdraw { record: step.record, places: step.spans_of(device), unless_like };
                works[place_of[device]].job.steps.push_back(withdraw);
            }
        }
        run_all(&mut works, self.policy, self.archive).await?;

        let mut found = HashMap::default();
        for job in works.iter_mut().map(|work| &mut work.job) {
            let is_withdrawn =
                |old: &super::Reading| job.changes.get(&old.identity()).is_some_and(|it| it.after.is_none());
            found.extend(std::mem::take(&mut job.found).into_iter().map(|old| (old.record, (is_withdrawn(&old), old))));
        }
        for (device, mut new) in reread {
            match found.get(&new.reading.record) {
                Some((false, _)) => continue,
                Some((_, old)) if old.standing == Standing::Discarded => new.reading.standing = Standing::Discarded,
                Some((_, old)) if old.rare.as_ref().is_some_and(|it| it.separate) => {
                    new.reading.rare_mut().separate = true
                }
                _ => {}
            }
            works[place_of[&device]].job.steps.push_back(Step::Refile(new));
        }
        run_all(&mut works, self.policy, self.archive).await?;

        works.into_iter().for_each(|work| drop(self.post(work)));
        let repaired = self.moves.values().map(Repaired::of).collect();
        self.post_moves(false);
        self.post_plants(EntryKind::Repair, Day::default());
        Ok(repaired)
    }
}

impl RepairStep {
    fn spans_of(&self, device: &Device) -> Vec<Span> {
        let instants = || self.places.iter().filter(|(own, _)| own == device).map(|(_, at)| *at);
        let near = instants().filter(|at| self.is_approximate && *at >= MEASURED_FROM);
        instants().map(|at| at..at + 1).chain(near.map(|at| at - RULES_MOVE_AT_MOST..at + RULES_MOVE_AT_MOST)).collect()
    }
}

impl Repaired {
    fn of(Move { before, after }: &Move) -> Self {
        let instant =
            |side: &Option<(Device, super::Reading)>| side.as_ref().filter(|it| it.1.is_kept()).map(|it| it.1.at);
        Self { was: status_of(before), is: status_of(after), from: instant(before), to: instant(after) }
    }
}
