//! Decides the telemetry's acts again, on readings that are kept in the temporary file.

use foldhash::HashMap;
use futures_util::FutureExt;

use super::{
    Served,
    spill::{Key, Spill},
};
use crate::{
    audit::{Draft, Shown},
    policy::Policy,
    telemetry::{Archive, Device, Pile, Posting, Span, Timelines, Versions, is_within},
    time::Instant,
};

#[derive(Default)]
pub struct Readings {
    timelines: Timelines,
    index: Index,
}

#[derive(Default)]
struct Index {
    /// Under each device's key, the first and last instant of each segment, and its number.
    segments: HashMap<i64, Vec<(Instant, Instant, u64)>>,
    count: u64,
    unspilled: Pile,
}

pub struct Spilled<'a> {
    index: &'a mut Index,
    spill: &'a mut Spill,
    served: Option<&'a mut Served>,
}

impl Readings {
    pub fn post<T>(
        &mut self,
        (draft, policy): (&mut Draft, &Policy),
        (spill, served): (&mut Spill, Option<&mut Served>),
        act: impl AsyncFnOnce(Posting<Spilled>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut spilled = Spilled { index: &mut self.index, spill, served };
        let posted = act(Posting::new(draft, policy, &mut self.timelines, &mut spilled)).now_or_never();
        if spilled.index.unspilled.is_full() {
            spilled.spill_all()?;
        }
        posted.expect("a file is read without waiting")
    }
}

impl Spilled<'_> {
    fn spill_all(&mut self) -> std::io::Result<()> {
        let Index { segments, count, unspilled } = self.index;
        for segment in unspilled.segments() {
            *count += 1;
            self.spill.put(Key::Segment(*count), segment.lines.as_bytes())?;
            segments.entry(segment.device_key).or_default().push((segment.first_at, segment.last_at, *count));
        }
        unspilled.clear();
        Ok(())
    }
}

impl Index {
    fn segments_of(&self, device: &Device) -> &[(Instant, Instant, u64)] {
        self.segments.get(&device.key()).map_or(&[], Vec::as_slice)
    }
}

impl Archive for Spilled<'_> {
    type Error = anyhow::Error;

    async fn latest(&mut self, devices: &[&Device]) -> anyhow::Result<Vec<Option<Instant>>> {
        let spilled = |device| self.index.segments_of(device).iter().map(|(_, last, _)| *last).max();
        Ok(devices.iter().map(|device| self.index.unspilled.latest(device).max(spilled(device))).collect())
    }

    async fn load(&mut self, wanted: &[(&Device, &[Span])]) -> anyhow::Result<Vec<Versions>> {
        let loads = wanted.iter().map(|(device, spans)| {
            let (mut versions, prefix) = (Versions::default(), device.prefix());
            for (first, last, number) in self.index.segments_of(device) {
                if spans.get(spans.partition_point(|span| span.end <= *first)).is_some_and(|span| span.start <= *last) {
                    let lines = self.spill.get(Key::Segment(*number))?.unwrap_or_default();
                    versions.add(&prefix, str::from_utf8(&lines)?, |at| is_within(spans, at))?;
                }
            }
            self.index.unspilled.load(device, spans, &mut versions)?;
            Ok(versions)
        });
        loads.collect()
    }

    fn append(&mut self, device: &Device, lines: &str) {
        self.served.iter_mut().for_each(|served| _ = served.take_away(Shown::Readings { lines }));
        self.index.unspilled.add(device, lines);
    }
}
