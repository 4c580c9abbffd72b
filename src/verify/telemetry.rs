//! The readings of a log that is being verified, kept in the temporary file.

use foldhash::HashMap;

use super::{
    Checksums,
    spill::{Key, Spill},
};
use crate::{
    log::DerivedRow,
    telemetry::{Archive, Device, LineBuffer, Span, Versions, is_within},
    time::Instant,
};

#[derive(Default)]
pub struct SegmentIndex {
    /// Under each device's key, the first and last instant of each segment, and its number.
    segments: HashMap<i64, Vec<(Instant, Instant, u64)>>,
    count: u64,
    unspilled: LineBuffer,
}

pub struct SpilledReadings<'a> {
    pub index: &'a mut SegmentIndex,
    pub spill: &'a mut Spill,
    pub served: Option<&'a mut Checksums>,
}

impl SegmentIndex {
    pub fn spill_if_full(&mut self, spill: &mut Spill) -> anyhow::Result<()> {
        let Self { segments, count, unspilled } = self;
        if !unspilled.is_full() {
            return Ok(());
        }
        for segment in unspilled.segments() {
            *count += 1;
            spill.put(Key::Segment(*count), segment.lines.as_bytes())?;
            segments.entry(segment.device_key).or_default().push((segment.first_at, segment.last_at, *count));
        }
        unspilled.clear();
        Ok(())
    }

    fn segments_of(&self, device: &Device) -> &[(Instant, Instant, u64)] {
        self.segments.get(&device.key()).map_or(&[], Vec::as_slice)
    }
}

impl Archive for SpilledReadings<'_> {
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
        self.served.iter_mut().for_each(|served| _ = served.take_away(DerivedRow::Readings { lines }));
        self.index.unspilled.add(device, lines);
    }
}
