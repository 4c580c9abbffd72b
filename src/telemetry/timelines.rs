//! The devices' timelines in bounded memory, and the running of jobs on them.

use foldhash::HashMap;

use super::{Device, Span, Timeline, Versions, job::Job};
use crate::{policy::Policy, time::Instant};

/// Loads for this many devices are asked for at once, and are in memory at once.
const DEVICES_A_LOAD: usize = 64;

/// Where the readings are kept.
pub trait Archive: Send {
    type Error;

    /// For each device, an instant that none of its readings lies after. `None` if it has none.
    fn latest(&mut self, devices: &[&Device])
    -> impl Future<Output = Result<Vec<Option<Instant>>, Self::Error>> + Send;

    /// For each device, its readings in these rising spans.
    fn load(
        &mut self,
        wanted: &[(&Device, &[Span])],
    ) -> impl Future<Output = Result<Vec<Versions>, Self::Error>> + Send;

    /// Later loads see these lines.
    fn append(&mut self, device: &Device, lines: &str);
}

pub fn is_within(spans: &[Span], at: Instant) -> bool {
    spans.get(spans.partition_point(|span| span.end <= at)).is_some_and(|span| span.contains(&at))
}

pub struct Timelines {
    timelines: HashMap<Device, Timeline>,
    weight: usize,
    limit: usize,
}

/// A job with its device's timeline, which is out of reach of trimming until it is put back.
pub(super) struct Work {
    pub job: Job,
    pub timeline: Timeline,
    needs: Vec<Span>,
}

impl Default for Timelines {
    fn default() -> Self {
        Self::of_at_most(64 << 20)
    }
}

impl Timelines {
    pub fn of_at_most(bytes: usize) -> Self {
        Self { timelines: HashMap::default(), weight: 0, limit: bytes }
    }

    pub fn clear(&mut self) {
        *self = Self::of_at_most(self.limit);
    }

    /// For a device that somebody else wrote to.
    pub fn forget(&mut self, device: &Device) {
        self.take(device);
    }

    fn take(&mut self, device: &Device) -> Option<Timeline> {
        self.timelines.remove(device).inspect(|timeline| self.weight -= timeline.weight())
    }

    pub(super) async fn begin<A: Archive>(&mut self, jobs: Vec<Job>, archive: &mut A) -> Result<Vec<Work>, A::Error> {
        let timelines: Vec<_> = jobs.iter().map(|job| self.take(&job.device)).collect();
        let unseen = jobs.iter().zip(&timelines).filter(|(_, timeline)| timeline.is_none());
        let unseen: Vec<_> = unseen.map(|(job, _)| &job.device).collect();
        let mut latest = if unseen.is_empty() { Vec::new() } else { archive.latest(&unseen).await? }.into_iter();
        let works = jobs.into_iter().zip(timelines).map(|(job, timeline)| {
            let timeline = timeline.unwrap_or_else(|| Timeline::ending(latest.next().flatten()));
            Work { job, timeline, needs: Vec::new() }
        });
        Ok(works.collect())
    }

    pub(super) fn put_back(&mut self, device: Device, timeline: Timeline) {
        self.weight += timeline.weight();
        self.timelines.insert(device, timeline);
        if self.weight > self.limit {
            self.timelines.values_mut().for_each(Timeline::forget_older_half);
            self.weight = self.timelines.values().map(Timeline::weight).sum();
            // What is left then is mostly the devices themselves.
            if self.weight > self.limit / 4 * 3 {
                self.clear();
            }
        }
    }
}

/// Runs the first jobs to their end, as many as one round of loads serves, and returns their number.
pub(super) async fn run_some<A: Archive>(
    works: &mut [Work],
    policy: &Policy,
    archive: &mut A,
) -> Result<usize, A::Error> {
    let run = |work: &mut Work| work.needs = work.job.run(&mut work.timeline, policy.plant(&work.job.device.plant));
    let (mut waiting, mut started) = (Vec::new(), 0);
    for work in works {
        run(work);
        started += 1;
        waiting.extend(Some(work).filter(|work| !work.needs.is_empty()));
        if waiting.len() == DEVICES_A_LOAD {
            break;
        }
    }
    while !waiting.is_empty() {
        let wanted: Vec<_> = waiting.iter().map(|work| (&work.job.device, work.needs.as_slice())).collect();
        let loaded = archive.load(&wanted).await?;
        for (work, versions) in waiting.iter_mut().zip(loaded) {
            work.timeline.learn(&work.needs, versions.current());
            run(work);
        }
        waiting.retain(|work| !work.needs.is_empty());
    }
    Ok(started)
}

pub(super) async fn run_all<A: Archive>(works: &mut [Work], policy: &Policy, archive: &mut A) -> Result<(), A::Error> {
    let mut done = 0;
    while done < works.len() {
        done += run_some(&mut works[done..], policy, archive).await?;
    }
    Ok(())
}
