//! The devices' timelines in bounded memory, and the running of jobs on them.

use indexmap::IndexMap;

use super::{Device, Refusals, Span, Timeline, Versions, job::Job};
use crate::{policy::Policy, time::Instant};

/// Loads for this many devices are asked for at once, and are in memory at once.
pub const DEVICES_A_LOAD: usize = 64;
/// Fresh memory is slow, so a few devices get little of it. Many need more to keep even their newest readings.
const LEAST_BYTES: usize = 24 << 20;
const BYTES_A_DEVICE: usize = 16 << 10;
const MOST_BYTES: usize = 128 << 20;

/// Where the readings are kept.
pub trait Archive: Send {
    /// For each device, an instant that none of its readings lies after. `None` if it has none.
    fn latest(&mut self, devices: &[&Device]) -> impl Future<Output = anyhow::Result<Vec<Option<Instant>>>> + Send;

    /// For each device, its readings in these rising spans.
    fn load(&mut self, wanted: &[(&Device, &[Span])]) -> impl Future<Output = anyhow::Result<Vec<Versions>>> + Send;

    /// Later loads see these lines.
    fn append(&mut self, device: &Device, lines: &str);
}

pub fn is_within(spans: &[Span], at: Instant) -> bool {
    spans.get(spans.partition_point(|span| span.end <= at)).is_some_and(|span| span.contains(&at))
}

pub struct Timelines {
    /// A timeline is missing while a job has it, and after one that was given up.
    timelines: IndexMap<Device, Option<Timeline>, foldhash::fast::RandomState>,
    weight: usize,
    most_bytes: usize,
    /// Has to cover all refused records in the archive that are still held.
    pub refusals: Refusals,
}

/// Where a device's timeline is, until the next `open`.
#[derive(Clone, Copy)]
pub struct Slot {
    index: usize,
    /// The device's place among those that were opened.
    pub order: usize,
}

/// A job with its device's timeline, which is out of reach of trimming until it is put back.
pub struct Work {
    pub job: Job,
    pub timeline: Timeline,
    pub slot: Slot,
    needs: Vec<Span>,
}

impl Default for Timelines {
    fn default() -> Self {
        Self::of_at_most(MOST_BYTES)
    }
}

impl Timelines {
    pub fn of_at_most(most_bytes: usize) -> Self {
        Self { timelines: IndexMap::default(), weight: 0, most_bytes, refusals: Refusals::default() }
    }

    pub fn clear(&mut self) {
        self.timelines.clear();
        self.weight = 0;
    }

    /// For a device that somebody else wrote to.
    pub fn forget(&mut self, device: &Device) {
        self.weight -= self.timelines.swap_remove(device).flatten().map_or(0, |timeline| timeline.weight());
    }

    fn limit(&self) -> usize {
        self.most_bytes.min(LEAST_BYTES + BYTES_A_DEVICE * self.timelines.len())
    }

    /// Returns whether it had to.
    pub fn trim(&mut self) -> bool {
        let is_full = self.weight > self.limit();
        if is_full {
            self.timelines.values_mut().flatten().for_each(Timeline::forget_older_half);
            self.weight = self.timelines.values().flatten().map(Timeline::weight).sum();
        }
        is_full
    }

    /// Makes sure that each of these distinct devices has a timeline.
    pub async fn open<A: Archive>(&mut self, devices: &[Device], archive: &mut A) -> anyhow::Result<Vec<Slot>> {
        // What is left then is mostly the devices themselves.
        if self.trim() && self.weight > self.limit() / 8 * 7 {
            self.clear();
        }
        let (mut slots, mut unseen) = (Vec::with_capacity(devices.len()), Vec::new());
        for (order, device) in devices.iter().enumerate() {
            let index = self.timelines.get_index_of(device);
            let index = index.unwrap_or_else(|| self.timelines.insert_full(device.clone(), None).0);
            slots.push(Slot { index, order });
            unseen.extend(self.timelines[index].is_none().then_some((device, index)));
        }
        if !unseen.is_empty() {
            let (devices, indexes): (Vec<_>, Vec<_>) = unseen.into_iter().unzip();
            for (index, latest) in indexes.into_iter().zip(archive.latest(&devices).await?) {
                self.weight += self.timelines[index].insert(Timeline::ending(latest)).weight();
            }
        }
        Ok(slots)
    }

    pub fn start(&mut self, device: Device, slot: Slot) -> Work {
        let timeline = self.timelines[slot.index].take().expect("it was opened, and is started once");
        self.weight -= timeline.weight();
        Work { job: Job::new(device), timeline, slot, needs: Vec::new() }
    }

    pub async fn start_all<A: Archive>(&mut self, devices: Vec<Device>, archive: &mut A) -> anyhow::Result<Vec<Work>> {
        let slots = self.open(&devices, archive).await?;
        Ok(devices.into_iter().zip(slots).map(|(device, slot)| self.start(device, slot)).collect())
    }

    pub fn put_back(&mut self, slot: Slot, timeline: Timeline) {
        self.weight += self.timelines[slot.index].insert(timeline).weight();
    }
}

impl Work {
    /// Goes as far as it can without a load, and returns whether that is the end.
    pub fn run(&mut self, policy: &Policy) -> bool {
        self.needs = self.job.run(&mut self.timeline, policy.device(&self.job.device.plant, &self.job.device.id));
        self.needs.is_empty()
    }
}

pub async fn run_all<A: Archive>(works: &mut [Work], policy: &Policy, archive: &mut A) -> anyhow::Result<()> {
    for some in works.chunks_mut(DEVICES_A_LOAD) {
        let mut waiting: Vec<_> = some.iter_mut().collect();
        waiting.retain_mut(|work| !work.needs.is_empty() || !work.run(policy));
        while !waiting.is_empty() {
            let wanted: Vec<_> = waiting.iter().map(|work| (&work.job.device, work.needs.as_slice())).collect();
            let loaded = archive.load(&wanted).await?;
            for (work, versions) in waiting.iter_mut().zip(loaded) {
                work.timeline.learn(&work.needs, versions.current());
            }
            waiting.retain_mut(|work| !work.run(policy));
        }
    }
    Ok(())
}
