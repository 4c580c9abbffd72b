//! The readings of a log that is being verified, kept in the temporary file.

use anyhow::{Context, ensure};
use aws_lc_rs::digest;
use foldhash::{HashMap, HashSet};

use super::spill::{Key, Spill};
use crate::{
    log::{SegmentHash, SegmentPlace},
    telemetry::{Archive, Device, LineBuffer, Span, Versions, device_of, is_within, lines_of},
    time::Instant,
};

#[derive(Default)]
pub struct Readings {
    /// Under each device's key, in the order in which they were written.
    segments: HashMap<i64, Vec<Segment>>,
    count: u64,
    unspilled: LineBuffer,
    devices: HashSet<Device>,
    /// What the act at hand has written, and the devices that it is the first to name.
    pub written: Vec<(Device, String)>,
    pub new_devices: Vec<Device>,
    /// A device to which it wrote among older readings that no act has carried over.
    pub uncarried: Option<Device>,
}

struct Segment {
    first_at: Instant,
    last_at: Instant,
    /// Its key in the temporary file. One of older rules has none until an act carries it over.
    number: Option<u64>,
    older: Option<Box<(SegmentPlace, String)>>,
}

pub struct SpilledReadings<'a> {
    pub readings: &'a mut Readings,
    pub spill: &'a mut Spill,
}

impl Readings {
    pub fn spill_if_full(&mut self, spill: &mut Spill) -> anyhow::Result<()> {
        let Self { segments, count, unspilled, .. } = self;
        if !unspilled.is_full() {
            return Ok(());
        }
        for it in unspilled.segments() {
            *count += 1;
            spill.put(Key::Segment(*count), it.lines.as_bytes())?;
            let segment = Segment { first_at: it.first_at, last_at: it.last_at, number: Some(*count), older: None };
            segments.entry(it.device_key).or_default().push(segment);
        }
        unspilled.clear();
        Ok(())
    }

    pub fn add_device(&mut self, device: &Device) {
        if !self.devices.contains(device) {
            self.devices.insert(device.clone());
            self.new_devices.push(device.clone());
        }
    }

    /// An upgrade lists every segment that older rules left.
    pub fn add_older(&mut self, SegmentHash { place, device_key, first_at, last_at, sha256 }: SegmentHash) {
        let segments = self.segments.entry(device_key).or_default();
        let at = segments.partition_point(|it| it.older.as_ref().is_some_and(|older| older.0 < place));
        segments.insert(at, Segment { first_at, last_at, number: None, older: Some((place, sha256).into()) });
    }

    /// Takes the lines of one of those segments, and names their device.
    pub fn carry_over(&mut self, place: SegmentPlace, lines: &str, spill: &mut Spill) -> anyhow::Result<Device> {
        let (device, sha256) = (device_of(lines)?, hex::encode(digest::digest(&digest::SHA256, lines.as_bytes())));
        let mut segments = self.segments.get_mut(&device.key()).into_iter().flatten();
        let segment = segments.find(|it| it.older.as_ref().is_some_and(|older| older.0 == place));
        let segment = segment.with_context(|| format!("the upgrade lists no such readings of {:?}", device.id))?;
        ensure!(
            segment.older.as_ref().is_some_and(|older| older.1 == sha256),
            "the readings of {:?} are not those that the upgrade lists",
            device.id
        );
        self.count += 1;
        segment.number = Some(self.count);
        spill.put(Key::Segment(self.count), lines.as_bytes()).map(|()| device)
    }

    fn segments_of(&self, device: &Device) -> &[Segment] {
        self.segments.get(&device.key()).map_or(&[], Vec::as_slice)
    }
}

impl Archive for SpilledReadings<'_> {
    async fn latest(&mut self, devices: &[&Device]) -> anyhow::Result<Vec<Option<Instant>>> {
        let spilled = |device| self.readings.segments_of(device).iter().map(|segment| segment.last_at).max();
        Ok(devices.iter().map(|device| self.readings.unspilled.latest(device).max(spilled(device))).collect())
    }

    // An older segment that was not carried over is one that the service never loaded, so no decision rests on it.
    async fn load(&mut self, wanted: &[(&Device, &[Span])]) -> anyhow::Result<Vec<Versions>> {
        let loads = wanted.iter().map(|(device, spans)| {
            let (mut versions, prefix) = (Versions::default(), device.prefix());
            for Segment { first_at, last_at, number, .. } in self.readings.segments_of(device) {
                let next = spans.get(spans.partition_point(|span| span.end <= *first_at));
                if let Some(number) = number.filter(|_| next.is_some_and(|span| span.start <= *last_at)) {
                    let lines = self.spill.get(Key::Segment(number))?.unwrap_or_default();
                    versions.add(&prefix, str::from_utf8(&lines)?, |at| is_within(spans, at))?;
                }
            }
            self.readings.unspilled.load(device, spans, &mut versions)?;
            Ok(versions)
        });
        loads.collect()
    }

    fn append(&mut self, device: &Device, lines: &str) {
        let readings = &mut *self.readings;
        // Nothing is written at an instant without a look at what is there.
        let mut uncarried = readings.segments_of(device).iter().take_while(|it| it.older.is_some());
        let covers = |it: &Segment, at| (it.first_at..=it.last_at).contains(&at);
        let instants = std::cell::LazyCell::new(|| Vec::from_iter(lines_of(&device.prefix(), lines).map(|it| it.0)));
        if uncarried.any(|it| it.number.is_none() && instants.iter().any(|at| covers(it, *at))) {
            readings.uncarried = Some(device.clone());
        }
        if device.is_named() {
            readings.add_device(device);
        }
        readings.unspilled.add(device, lines);
        readings.written.push((device.clone(), lines.into()));
    }
}
