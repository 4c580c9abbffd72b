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
    telemetry::{Archive, Device, Posting, Segment, Span, Timelines, Versions, is_within, lines_of},
    time::Instant,
};

const UNSPILLED_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct Readings {
    timelines: Timelines,
    index: Index,
}

#[derive(Default)]
struct Index {
    devices: HashMap<Device, Filed>,
    unspilled_bytes: usize,
    segments: u64,
}

#[derive(Default)]
struct Filed {
    /// The first and last instant of each segment, and its number.
    segments: Vec<(Instant, Instant, u64)>,
    unspilled: String,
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
        if spilled.index.unspilled_bytes > UNSPILLED_BYTES {
            spilled.spill_all()?;
        }
        posted.expect("a file is read without waiting")
    }
}

impl Spilled<'_> {
    fn spill_all(&mut self) -> std::io::Result<()> {
        for (device, filed) in self.index.devices.iter_mut().filter(|(_, filed)| !filed.unspilled.is_empty()) {
            for segment in Segment::cut(device, &std::mem::take(&mut filed.unspilled)) {
                self.index.segments += 1;
                self.spill.put(Key::Segment(self.index.segments), segment.lines.as_bytes())?;
                filed.segments.push((segment.first_at, segment.last_at, self.index.segments));
            }
        }
        self.index.unspilled_bytes = 0;
        Ok(())
    }
}

impl Archive for Spilled<'_> {
    type Error = anyhow::Error;

    async fn latest(&mut self, devices: &[&Device]) -> anyhow::Result<Vec<Option<Instant>>> {
        let latest = |device: &&Device| {
            let (filed, prefix) = (self.index.devices.get(*device)?, device.prefix());
            lines_of(&prefix, &filed.unspilled).map(|(at, _)| at).chain(filed.segments.iter().map(|it| it.1)).max()
        };
        Ok(devices.iter().map(latest).collect())
    }

    async fn load(&mut self, wanted: &[(&Device, &[Span])]) -> anyhow::Result<Vec<Versions>> {
        let loads = wanted.iter().map(|(device, spans)| {
            let (mut versions, prefix) = (Versions::default(), device.prefix());
            let Some(filed) = self.index.devices.get(*device) else { return Ok(versions) };
            for (first, last, number) in &filed.segments {
                if spans.get(spans.partition_point(|span| span.end <= *first)).is_some_and(|span| span.start <= *last) {
                    let lines = self.spill.get(Key::Segment(*number))?.unwrap_or_default();
                    versions.add(&prefix, str::from_utf8(&lines)?, |at| is_within(spans, at))?;
                }
            }
            versions.add(&prefix, &filed.unspilled, |at| is_within(spans, at))?;
            Ok(versions)
        });
        loads.collect()
    }

    fn append(&mut self, device: &Device, lines: &str) {
        self.served.iter_mut().for_each(|served| _ = served.take_away(Shown::Readings { lines }));
        self.index.unspilled_bytes += lines.len();
        self.index.devices.entry(device.clone()).or_default().unspilled.push_str(lines);
    }
}
