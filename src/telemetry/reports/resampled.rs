//! The series summed up by period.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Every, Marked, Point, PointKind, Position, Report,
    periods::{OpenPeriods, overlap},
    rounded, seconds,
    series::{bridge, continuous, json, outage_before, signals_of},
};
use crate::{
    model::Name,
    policy::Plant,
    telemetry::{Device, Reading, Span},
    time::Instant,
};

#[derive(Default)]
struct Bucket {
    point: Point,
    readings: u64,
    outage: i64,
    discrete: BTreeMap<Name, Box<RawValue>>,
    /// The total and the count of all points, bridged ones too.
    means: BTreeMap<Name, (f64, f64)>,
    ranges: BTreeMap<Name, Range>,
}

#[derive(Serialize)]
struct Range {
    min: f64,
    max: f64,
    sum: f64,
}

impl Bucket {
    fn add(&mut self, plant: &Plant, signals: &str, is_measured: bool) {
        for (name, value) in signals_of(signals) {
            let Some(number) = continuous(plant, &name, value) else {
                self.discrete.insert(name, value.to_owned());
                continue;
            };
            if is_measured {
                let range = self.ranges.entry(name.clone()).or_insert(Range { min: number, max: number, sum: 0.0 });
                *range = Range { min: range.min.min(number), max: range.max.max(number), sum: range.sum + number };
            }
            let (total, count) = self.means.entry(name).or_default();
            (*total, *count) = (*total + number, *count + 1.0);
        }
    }
}

/// Periods that hold no point are left out.
pub struct Resampled {
    device: Device,
    plant: Plant,
    periods: OpenPeriods<Bucket>,
    last: Option<Reading>,
}

impl Resampled {
    pub fn new(device: Device, plant: &Plant, range: Span, every: Every) -> Self {
        Self { device, plant: plant.clone(), periods: OpenPeriods::new(plant, every, range), last: None }
    }

    fn close(&mut self, at: Instant, items: &mut Vec<(Position, Point)>) {
        for (position, period, mut bucket) in self.periods.close(at) {
            let means = bucket.means.into_iter().map(|(name, (total, count))| (name, json(&rounded(total / count, 9))));
            bucket.discrete.extend(means);
            bucket.ranges.values_mut().for_each(|range| range.sum = rounded(range.sum, 9));
            let Point { bridged, pass_assumed, reset, drift_suspect, .. } = bucket.point;
            let point = Point {
                until: Some(period.span.end),
                signals: Some(json(&bucket.discrete)),
                bridged,
                pass_assumed,
                reset,
                drift_suspect,
                outage_s: Some(seconds(bucket.outage)),
                readings: Some(bucket.readings),
                ranges: Some(json(&bucket.ranges)),
                shift: period.shift,
                ..Point::new(&self.device, PointKind::Resampled, period.span.start)
            };
            items.push((position, point));
        }
    }
}

impl Report for Resampled {
    type Item = Point;

    fn start(&self) -> Instant {
        self.periods.next_start
    }

    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, Point)>) -> bool {
        let bridged = self.last.as_ref().map(|last| bridge(&self.plant, last, &marked));
        for (at, signals) in bridged.unwrap_or_default() {
            for (_, bucket) in self.periods.reach(at..at + 1).filter(|(period, _)| period.span.contains(&at)) {
                bucket.add(&self.plant, signals.get(), false);
                bucket.point.bridged = true;
            }
            self.close(at, items);
        }
        let (at, outage) = (marked.reading.at, outage_before(&marked));
        for (period, bucket) in self.periods.reach(at..at + 1) {
            bucket.outage += outage.as_ref().map_or(0, |outage| overlap(outage, &period.span));
            if period.span.contains(&at) {
                bucket.add(&self.plant, &marked.reading.signals, true);
                bucket.readings += 1;
                bucket.point.pass_assumed |= marked.reading.assumed;
                bucket.point.reset |= marked.reset;
                bucket.point.drift_suspect |= marked.drift_suspect;
            }
        }
        self.last = Some(marked.reading);
        self.close(at, items);
        self.periods.wants_more(at)
    }

    fn finish(&mut self, items: &mut Vec<(Position, Point)>) {
        self.close(Instant::MAX, items);
    }
}
