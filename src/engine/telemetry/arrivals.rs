//! Takes a batch into its devices' timelines.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Posting, posting::entry};
use crate::{
    log::{BatchInfo, Entry, EntryKind},
    model::RecordRef,
    telemetry::{
        Archive, Device, Incoming, Normalizer, Outcome, PossibleResend,
        job::{Job, Step},
        number_repeats,
        timelines::{DEVICES_A_LOAD, Work, run_all},
    },
};

/// A batch's readings, device by device in order of first appearance.
pub struct Arrivals {
    devices: Vec<Device>,
    /// How many readings each device has.
    counts: Vec<usize>,
    readings: Vec<Incoming>,
}

impl FromIterator<(Device, Incoming)> for Arrivals {
    fn from_iter<I: IntoIterator<Item = (Device, Incoming)>>(reads: I) -> Self {
        let (mut counts, mut owners) = (IndexMap::<_, _, foldhash::fast::RandomState>::default(), Vec::new());
        let note = |((device, mut incoming), index): ((Device, Incoming), u32)| {
            let entry = counts.entry(device);
            owners.push(entry.index() as u32);
            *entry.or_insert(0) += 1;
            incoming.reading.record.index = index;
            incoming
        };
        let mut readings: Vec<_> = reads.into_iter().zip(0..).map(note).collect();
        readings.sort_by_cached_key(|incoming| owners[incoming.reading.record.index as usize]);
        let (devices, counts): (_, Vec<usize>) = counts.into_iter().unzip();
        let mut rest = &mut readings[..];
        counts.iter().filter_map(|count| rest.split_off_mut(..*count)).for_each(number_repeats);
        Self { devices, counts, readings }
    }
}

/// What has become of a batch's records so far.
struct Answers {
    outcomes: Vec<Option<Outcome>>,
    held: BTreeMap<u32, Device>,
}

impl<A: Archive> Posting<'_, A> {
    /// Takes in a batch, and returns what became of each record. `lines` are their places in their file.
    pub async fn receive(
        mut self,
        batch: &mut BatchInfo,
        Arrivals { devices, counts, readings }: Arrivals,
        lines: &[u64],
    ) -> anyhow::Result<Vec<Outcome>> {
        let (act, upload, received) = (self.draft.act, batch.upload_key(&self.draft.actor), batch.arrived_at.utc_day());
        let line_of = |index: u32| lines.get(index as usize).copied().unwrap_or(0);
        let mut answers = Answers { outcomes: vec![None; readings.len()], held: BTreeMap::new() };
        let mut steps = readings.into_iter().map(|mut new| {
            let index = new.reading.record.index;
            new.sent(RecordRef { batch: act, index }, received, upload, line_of(index));
            Step::Arrive(new)
        });
        let (slots, mut queue) = (self.timelines.open(&devices, self.archive).await?, Vec::new());
        let mut normalizer = Normalizer::new(self.policy, batch.arrived_at);
        for ((device, slot), count) in devices.into_iter().zip(slots).zip(counts) {
            let mut work = self.timelines.start(device, slot);
            work.job.steps.extend(steps.by_ref().take(count));
            self.supersede_refusals(&mut work);
            self.note_possible_resends(&mut work.job, &mut normalizer, |then| {
                then.sent(then.reading.record, received, upload, line_of(then.reading.record.index))
            });
            // Dead letters are numbered in the order of the devices, whichever of them had to wait for a load.
            if work.run(self.policy) && (queue.is_empty() || work.job.changes.is_empty()) {
                self.answer(work, &mut answers);
                continue;
            }
            queue.push(work);
            if queue.len() == DEVICES_A_LOAD {
                self.finish(&mut queue, &mut answers).await?;
            }
        }
        self.finish(&mut queue, &mut answers).await?;

        let outcomes: Vec<Outcome> = answers.outcomes.into_iter().flatten().collect();
        batch.counts = outcomes.iter().map(|outcome| outcome.status).collect();
        batch.placed_by_version = self.placed_by_version;
        self.post_plants(EntryKind::Batch, received);
        if self.draft.entries.is_empty() {
            self.draft.add_entry(Entry::note(EntryKind::Batch, "a batch with no records"));
        }
        for (index, device) in answers.held {
            let (record, outcome) = (RecordRef { batch: act, index }, &outcomes[index as usize]);
            let line = Some(line_of(index)).filter(|line| *line > 0);
            let detail = outcome.held.as_ref().map(|held| held.failure.detail.clone());
            self.draft.add_entry(Entry { kind: EntryKind::Reading, line, detail, ..entry(&device, record, outcome) });
        }
        self.post_moves(true);
        Ok(outcomes)
    }

    /// Adds the steps that clear the refused records of which the job brings a readable form.
    fn supersede_refusals(&mut self, Work { job, .. }: &mut Work) {
        let refusals = &mut self.timelines.refusals;
        let arriving =
            || job.steps.iter().filter_map(|step| if let Step::Arrive(new) = step { Some(&new.reading) } else { None });
        arriving().filter(|new| !new.is_kept()).for_each(|refused| refusals.insert(refused.at));
        if refusals.is_empty() {
            return;
        }
        let places = arriving().filter(|new| new.is_kept()).map(|new| (new.place_if_refused(&job.device), new.fold));
        let places = places.filter(|(at, _)| refusals.may_hold(*at)).sorted_by_key(|(at, _)| *at).dedup_with_count();
        // In a repeated hour, records that look alike may be two readings, so each needs a resend of its own.
        job.steps
            .extend(places.map(|(count, (at, fold))| Step::Supersede { at, most: fold.map_or(usize::MAX, |_| count) }));
    }

    /// Has the job look for its readings also where its plant's former clocks would have put them.
    fn note_possible_resends(&self, job: &mut Job, normalizer: &mut Normalizer, note_origin: impl Fn(&mut Incoming)) {
        let Job { device, steps, .. } = job;
        let (clocks, present) =
            (self.policy.former_clocks.of(&device.plant), &self.policy.device(&device.plant, &device.id).clock);
        for step in steps {
            if let Step::Arrive(new) = step
                && clocks.iter().any(|clock| clock.may_have_placed(new.reading.at, present))
                && let mut former = normalizer.under_former_clocks(device, new)
                && !former.is_empty()
            {
                former.iter_mut().for_each(|(_, then)| note_origin(then));
                *step = Step::ArriveAgain(PossibleResend { new: new.clone(), former }.into());
            }
        }
    }

    async fn finish(&mut self, queue: &mut Vec<Work>, answers: &mut Answers) -> anyhow::Result<()> {
        run_all(queue, self.policy, self.archive).await?;
        queue.drain(..).for_each(|work| self.answer(work, answers));
        self.timelines.trim();
        Ok(())
    }

    /// Of two outcomes for one record the later one counts.
    fn answer(&mut self, work: Work, answers: &mut Answers) {
        let (device, outcomes) = self.post(work);
        let statuses = &mut self.totals(&device.plant).statuses;
        for outcome in outcomes.into_iter().rev() {
            if let answer @ None = &mut answers.outcomes[outcome.index as usize] {
                statuses.push(outcome.status);
                if outcome.held.is_some() {
                    answers.held.insert(outcome.index, device.clone());
                }
                *answer = Some(outcome);
            }
        }
    }
}
