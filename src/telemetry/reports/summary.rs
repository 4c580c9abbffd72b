//! Readings summed up by period: the shift report, and the resampled series.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Every, Marked, Point, PointKind, Position, Report,
    periods::{Calendar, Period},
    rounded, seconds,
    series::{bridge, continuous, json, outage_before, signals_of},
};
use crate::{
    Name,
    intake::same_column,
    policy::Plant,
    telemetry::{Device, Reading, Span},
    time::{DAY, Day, Instant, SECOND},
};

/// A device that sends its state only when it changes is taken to keep it for this long.
const STATE_LASTS: i64 = DAY;

/// The periods that have begun and not yet ended, each with what has been summed up for it.
struct OpenPeriods<T> {
    calendar: Calendar,
    range: Span,
    open: VecDeque<(Period, T)>,
    /// No period that has yet to be opened starts before this.
    next_start: Instant,
}

impl<T: Default> OpenPeriods<T> {
    fn new(plant: &Plant, every: Every, range: Span) -> Self {
        let calendar = Calendar::new(plant, every);
        let next_start = calendar.ending_after(range.start).next().map_or(range.start, |first| first.span.start);
        Self { calendar, range, open: VecDeque::new(), next_start }
    }

    /// Opens the periods that overlap `span`, and gives all that are open.
    fn reach(&mut self, span: Span) -> impl Iterator<Item = &mut (Period, T)> {
        if span.end > self.next_start && self.next_start < self.range.end {
            let from = self.next_start;
            for period in
                self.calendar.ending_after(span.start.max(self.range.start)).filter(|it| it.span.start >= from)
            {
                self.next_start = period.span.start;
                if period.span.start >= span.end.min(self.range.end) {
                    break;
                }
                self.open.push_back((period, T::default()));
            }
        }
        self.open.iter_mut()
    }

    fn close(&mut self, at: Instant) -> impl Iterator<Item = (Position, Period, T)> {
        std::iter::from_fn(move || {
            let (period, sums) = self.open.pop_front_if(|(period, _)| period.span.end <= at)?;
            Some(((period.span.start, ((period.span.end - period.span.start) / SECOND) as u32), period, sums))
        })
    }

    fn wants_more(&self, at: Instant) -> bool {
        at < self.range.end || !self.open.is_empty()
    }
}

fn overlap(one: &Span, other: &Span) -> i64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0)
}

/// One shift of one device. `running_s`, `stopped_s`, `outage_s` and `no_data_s` add up to `length_s`.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Shift)]
pub struct ShiftReport {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    #[schema(value_type = String, example = "night")]
    pub shift: Name,
    /// The local day on which it starts.
    pub day: Day,
    pub start: Instant,
    pub end: Instant,
    /// Its true length, which a clock change makes longer or shorter.
    pub length_s: f64,
    pub length_h: f64,
    pub readings: u64,
    /// Readings with a new counter value. With no counter, all readings.
    pub cycles: u64,
    /// Counter values that were passed over: cycles that no reading tells of.
    pub cycles_unseen: u64,
    pub resets: u64,
    /// Readings whose pass of a repeated hour is assumed.
    pub passes_assumed: u64,
    pub running_s: f64,
    /// In a state that is not a running one.
    pub stopped_s: f64,
    pub outage_s: f64,
    /// Before the device's first reading, or after its last.
    pub no_data_s: f64,
    /// The part of the running and stopped time that was bridged.
    pub bridged_s: f64,
    /// Running time as a share of the length, from 0 to 1.
    pub availability: f64,
}

#[derive(Default)]
struct ShiftSums {
    readings: u64,
    cycles: u64,
    skipped: u64,
    resets: u64,
    assumed: u64,
    running: i64,
    stopped: i64,
    outage: i64,
    bridged: i64,
}

pub struct Shifts {
    device: Device,
    plant: Plant,
    periods: OpenPeriods<ShiftSums>,
    /// When the state was last sent, and whether it was a running one.
    state: Option<(Instant, bool)>,
    /// The last reading's instant, and the sampling period there.
    last: Option<(Instant, i64)>,
}

impl Shifts {
    pub fn new(device: Device, plant: &Plant, range: Span) -> Self {
        let periods = OpenPeriods::new(plant, Every::Shift, range);
        Self { device, plant: plant.clone(), periods, state: None, last: None }
    }

    fn note_state(&mut self, reading: &Reading) {
        let signals = signals_of(&reading.signals);
        if let Some((_, state)) = signals.iter().find(|(name, _)| same_column(name, &self.plant.state_signal)) {
            let text = serde_json::from_str::<Name>(state.get()).unwrap_or_else(|_| state.get().into());
            self.state = Some((reading.at, self.plant.running_states.iter().any(|it| it.eq_ignore_ascii_case(&text))));
        }
    }

    /// A device that sends no state counts as running for as long as it reports.
    fn hold_state(&mut self, span: Span, is_bridged: bool) {
        let is_running = self.state.is_none_or(|(since, is_running)| is_running || span.start - since > STATE_LASTS);
        for (period, sums) in &mut self.periods.open {
            let time = overlap(&span, &period.span);
            *(if is_running { &mut sums.running } else { &mut sums.stopped }) += time;
            sums.bridged += if is_bridged { time } else { 0 };
        }
    }

    fn close(&mut self, at: Instant, items: &mut Vec<(Position, ShiftReport)>) {
        for (position, period, sums) in self.periods.close(at) {
            let length = period.span.end - period.span.start;
            let report = ShiftReport {
                plant_id: self.device.plant.clone(),
                device_id: self.device.id.clone(),
                shift: period.shift.unwrap_or_default(),
                day: period.day,
                start: period.span.start,
                end: period.span.end,
                length_s: seconds(length),
                length_h: rounded(seconds(length) / 3600.0, 6),
                readings: sums.readings,
                cycles: sums.cycles,
                cycles_unseen: sums.skipped,
                resets: sums.resets,
                passes_assumed: sums.assumed,
                running_s: seconds(sums.running),
                stopped_s: seconds(sums.stopped),
                outage_s: seconds(sums.outage),
                no_data_s: seconds(length - sums.running - sums.stopped - sums.outage),
                bridged_s: seconds(sums.bridged),
                availability: rounded(sums.running as f64 / length as f64, 6),
            };
            items.push((position, report));
        }
    }
}

impl Report for Shifts {
    type Item = ShiftReport;

    fn start(&self) -> Instant {
        self.periods.next_start - STATE_LASTS
    }

    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, ShiftReport)>) -> bool {
        let (at, outage) = (marked.reading.at, outage_before(&marked));
        let last = self.last.replace((at, marked.period)).map(|(last, _)| last);
        for (period, sums) in self.periods.reach(last.unwrap_or(at)..at + 1) {
            sums.outage += outage.as_ref().map_or(0, |outage| overlap(outage, &period.span));
            if period.span.contains(&at) {
                sums.readings += 1;
                sums.cycles += u64::from(marked.starts_cycle);
                sums.skipped = sums.skipped.saturating_add(marked.skipped);
                sums.resets += u64::from(marked.reset);
                sums.assumed += u64::from(marked.reading.is_assumed());
            }
        }
        if let Some(last) = last {
            let hole_start = marked.hole.map_or(at, |_| last + marked.period);
            self.hold_state(last..hole_start, false);
            if outage.is_none() {
                self.hold_state(hole_start..at, true);
            }
        }
        self.note_state(&marked.reading);
        // A device's first reading rarely falls on the very start of its shift.
        let first_start = self.periods.open.front().map(|(period, _)| period.span.start);
        if let Some(start) = first_start.filter(|start| last.is_none() && at - *start < marked.period) {
            self.hold_state(start..at, false);
        }
        self.close(at, items);
        self.periods.wants_more(at)
    }

    fn finish(&mut self, items: &mut Vec<(Position, ShiftReport)>) {
        if let Some((last, period)) = self.last {
            self.hold_state(last..last + period, false);
        }
        self.close(Instant::MAX, items);
    }
}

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
                bucket.point.pass_assumed |= marked.reading.is_assumed();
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
