//! Reads a batch's records again under the current policy, and moves the readings that come out differently.

use anyhow::Context;
use foldhash::HashMap;
use itertools::Itertools;

use super::{Posting, posting::Move};
use crate::{
    engine::RepairCounts,
    intake::Reader,
    log::{Act, EntryKind, ReadingStep},
    model::{RecordRef, TELEMETRY},
    policy::{History, Policy},
    telemetry::{
        Archive, Device, Incoming, MEASURED_FROM, Normalizer, PossibleResend, Reading, Span, Standing, job::Step,
        timelines::run_all,
    },
    time::{Day, HOUR, Instant},
};

/// No release of the zone rules has moved a recent instant further.
const RULES_MOVE_AT_MOST: i64 = 3 * HOUR;

/// Reads one batch's records under every policy that may have placed them.
pub struct Rereader<'p> {
    readers: Vec<(Reader, Normalizer<'p>)>,
    has_other_rules: bool,
}

impl<'p> Rereader<'p> {
    /// Each of `earlier` stands for the versions up to its own.
    pub fn new(act: &Act, earlier: &'p [Policy], current: &'p Policy, history: &History) -> anyhow::Result<Self> {
        let batch = act.batch().with_context(|| format!("act {} is no batch", act.act))?;
        let policies = earlier.iter().filter(|policy| policy.version >= act.oldest_policy_version()).chain([current]);
        let readers = policies.map(|policy| {
            let feed = batch.feed.as_deref().and_then(|name| policy.document.feeds.get(name).or(history.feed(name)));
            let arrived_at = policy.document.true_arrival(act.act, batch.arrived_at);
            (Reader::new(&TELEMETRY, &batch.layout, feed), Normalizer::new(policy, arrived_at))
        });
        Ok(Self { readers: readers.collect(), has_other_rules: act.tzdb_version != current.zones.version() })
    }

    /// The last one is what the current policy makes of it.
    pub fn read(&mut self, raw: &str) -> Vec<(Device, Incoming)> {
        self.readers.iter_mut().map(|(reader, normalizer)| normalizer.read(reader.read(raw), raw)).collect()
    }

    /// `None` if the record has always been read the same way.
    pub fn step(&self, record: RecordRef, reads: &[(Device, Incoming)]) -> Option<ReadingStep> {
        let (device, now) = reads.last()?;
        let is_alike = |(other, then): &(Device, Incoming)| other == device && then.reading.reads_like(&now.reading);
        if !self.has_other_rules && reads.iter().all(is_alike) {
            return None;
        }
        let places = reads.iter().flat_map(|(device, Incoming { reading, .. })| {
            let refused = (self.has_other_rules && reading.is_kept()).then(|| reading.place_if_refused(device));
            reading.passes().chain(refused).map(|at| (device.clone(), at))
        });
        Some(ReadingStep { record, places: places.unique().collect(), is_approximate: self.has_other_rules })
    }
}

impl<A: Archive> Posting<'_, A> {
    /// Each step comes with its record as it reads now. People's rulings stay with their records.
    pub async fn repair(
        mut self,
        steps: &[ReadingStep],
        reread: Vec<(Device, Incoming)>,
    ) -> anyhow::Result<RepairCounts> {
        let devices =
            steps.iter().flat_map(|step| &step.places).map(|(device, _)| device).chain(reread.iter().map(|it| &it.0));
        let devices = devices.unique().cloned().collect_vec();
        let place_of: HashMap<_, _> = devices.iter().cloned().zip(0..).collect();
        let mut works = self.timelines.start_all(devices, self.archive).await?;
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
            let is_withdrawn = |old: &Reading| job.changes.get(&old.identity()).is_some_and(|it| it.after.is_none());
            found.extend(std::mem::take(&mut job.found).into_iter().map(|old| (old.record, (is_withdrawn(&old), old))));
        }
        let mut normalizer = Normalizer::new(self.policy, Instant::MAX);
        for (device, mut new) in reread {
            match found.get(&new.reading.record) {
                Some((false, _)) => continue,
                Some((_, old)) if old.standing == Standing::Discarded => new.reading.standing = Standing::Discarded,
                Some((_, old)) if old.extras.as_ref().is_some_and(|it| it.separate) => {
                    new.reading.extras_mut().separate = true
                }
                _ => {}
            }
            if let Some(repeat @ 1..) = found.get(&new.reading.record).map(|(_, old)| old.content().1) {
                new.reading.extras_mut().repeat = repeat;
            }
            let step = match found.contains_key(&new.reading.record) {
                true => Step::Refile(new),
                false => {
                    let former = normalizer.under_former_clocks(&device, &new);
                    Step::RefileDuplicate(PossibleResend { new, former }.into())
                }
            };
            works[place_of[&device]].job.steps.push_back(step);
        }
        run_all(&mut works, self.policy, self.archive).await?;

        works.into_iter().for_each(|work| drop(self.post(work)));
        let repaired = self.moves.values().fold(RepairCounts::default(), RepairCounts::count);
        self.post_moves(false);
        self.post_plants(EntryKind::Repair, Day::default());
        Ok(repaired)
    }
}

impl ReadingStep {
    fn spans_of(&self, device: &Device) -> Vec<Span> {
        let instants = || self.places.iter().filter(|(own, _)| own == device).map(|(_, at)| *at);
        let near = instants().filter(|at| self.is_approximate && *at >= MEASURED_FROM);
        instants().map(|at| at..at + 1).chain(near.map(|at| at - RULES_MOVE_AT_MOST..at + RULES_MOVE_AT_MOST)).collect()
    }
}

impl RepairCounts {
    /// Repeats are left out: which of two copies is kept can change from one step to the next.
    fn count(mut self, Move { before, after }: &Move) -> Self {
        let Some(((_, before), (_, after))) = before.as_ref().zip(after.as_ref()) else { return self };
        let has_moved = before.is_kept() && after.at != before.at && after.at >= MEASURED_FROM;
        self.readings_moved += usize::from(has_moved);
        self.readings_changed += usize::from(has_moved || before.held().is_some() != after.held().is_some());
        self
    }
}
