//! The series summed up by period.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Every, HeldSignals, Items, Marked, Point, PointKind, Query, Report, Roles,
    gaps::Gap,
    periods::{OpenPeriods, overlap},
    rounded, seconds,
    series::{BySignal, Value, bridge, json, named, offset_of, values_of},
};
use crate::{
    model::Name,
    policy::Sampling,
    telemetry::{Span, signals::padded_number_in},
    time::Instant,
};

#[derive(Default)]
struct Bucket {
    /// Its marks.
    point: Point,
    readings: u64,
    outage: i64,
    offset: Option<i64>,
    is_on_change: bool,
    discrete: BTreeMap<Name, Value>,
    continuous: BySignal<Sums>,
}

#[derive(Default)]
struct Sums {
    /// With none, values such as `007` are codes, and have no mean.
    has_plain_number: bool,
    /// Of all points, bridged ones too.
    by_point: Mean,
    by_time: Mean,
    measured: Option<Range>,
    /// The least and the greatest value that held for a time.
    held: Option<Range>,
}

#[derive(Default)]
struct Mean {
    total: f64,
    weight: f64,
}

#[derive(Clone, Copy, Serialize)]
struct Range {
    min: f64,
    max: f64,
    sum: f64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: f64) {
        (self.total, self.weight) = (self.total + value * weight, self.weight + weight);
    }

    fn value(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| rounded(self.total / self.weight, 9))
    }
}

fn joined(one: Option<Range>, other: Option<Range>) -> Option<Range> {
    let join = |a: Range, b: Range| Range { min: a.min.min(b.min), max: a.max.max(b.max), sum: a.sum + b.sum };
    one.into_iter().chain(other).reduce(join)
}

impl Bucket {
    fn add(&mut self, key: &(Name, Name), value: &Value, is_measured: bool) {
        if let Value::Discrete { .. } = value {
            self.discrete.insert(key.0.clone(), value.clone());
        }
        let Some((number, sums)) = self.sums_for(key, value) else { return };
        sums.by_point.add(number, 1.0);
        sums.measured = joined(sums.measured, is_measured.then_some(Range { min: number, max: number, sum: number }));
    }

    fn hold(&mut self, held: &BySignal<Value>, time: i64) {
        for (key, value) in held {
            if self.is_on_change && matches!(value, Value::Discrete { .. }) {
                self.discrete.insert(key.0.clone(), value.clone());
            }
            if let Some((number, sums)) = self.sums_for(key, value) {
                sums.by_time.add(number, seconds(time));
                sums.held = joined(sums.held, Some(Range { min: number, max: number, sum: 0.0 }));
            }
        }
    }

    fn sums_for(&mut self, key: &(Name, Name), value: &Value) -> Option<(f64, &mut Sums)> {
        let number = match value {
            Value::Continuous { number, .. } => *number,
            Value::Discrete { json } => padded_number_in(json)?,
        };
        let sums = self.continuous.entry(key.clone()).or_default();
        sums.has_plain_number |= matches!(value, Value::Continuous { .. });
        Some((number, sums))
    }
}

/// Periods that hold no point are left out, unless the device reports on change and so has a value all through.
pub struct Resampled {
    query: Query,
    roles: Roles,
    periods: OpenPeriods<Bucket>,
    /// The last value of each signal.
    held: BySignal<Value>,
    /// How long they hold if no reading follows.
    lasts: Option<Span>,
}

impl Resampled {
    pub fn new(query: Query, every: Every) -> Self {
        let (roles, periods) = (Roles::new(&query.plant), OpenPeriods::new(&query.plant, every, query.range.clone()));
        Self { query, roles, periods, held: BySignal::new(), lasts: None }
    }

    /// Lets the last values hold, period by period, since a long silence has more of them than fit a page. No period
    /// is opened from `through` on.
    fn hold_through(&mut self, Span { mut start, end }: Span, through: Instant, items: &mut Items<Point>) {
        while start < end && !items.is_full() {
            if start < through {
                self.periods.reach(start..start + 1).for_each(drop);
            }
            let next = self.periods.open.front().map(|(period, _)| period.span.end).filter(|_| start >= through);
            let until = if start < through { self.periods.next_edge() } else { next.unwrap_or(end) }.min(end);
            self.hold(&(start..until), true);
            self.close(until, items);
            start = until;
        }
    }

    fn hold(&mut self, span: &Span, is_on_change: bool) {
        for (period, bucket) in &mut self.periods.open {
            if let time @ 1.. = overlap(span, &period.span) {
                bucket.is_on_change |= is_on_change;
                bucket.hold(&self.held, time);
            }
        }
    }

    fn close(&mut self, at: Instant, items: &mut Items<Point>) {
        for (position, period, mut bucket) in self.periods.close(at) {
            let is_on_change = bucket.is_on_change;
            bucket.continuous.retain(|_, sums| sums.has_plain_number && (is_on_change || sums.by_point.weight > 0.0));
            let mut signals: BTreeMap<_, _> =
                bucket.discrete.iter().map(|(name, it)| (name.clone(), json(it))).collect();
            let mut ranges = BTreeMap::new();
            for (name, sums) in named(&bucket.continuous) {
                let range = joined(sums.measured, sums.held.filter(|_| is_on_change));
                ranges.extend(range.map(|range| (name.clone(), Range { sum: rounded(range.sum, 9), ..range })));
                signals.insert(name, json(&sums.by_time.value().filter(|_| is_on_change).or(sums.by_point.value())));
            }
            let (signals, ranges) = (json(&signals), json(&ranges));
            let size = signals.get().len() + ranges.get().len();
            let point = Point {
                plant_id: self.query.device.plant.clone(),
                device_id: self.query.device.id.clone(),
                kind: PointKind::Resampled,
                utc_ts: period.span.start,
                until: Some(period.span.end),
                signals: Some(signals),
                sampling: Some(if is_on_change { Sampling::OnChange } else { Sampling::Periodic }),
                offset_s: bucket.offset.map(seconds),
                outage_s: Some(seconds(bucket.outage)),
                readings: Some(bucket.readings),
                ranges: Some(ranges),
                shift: period.shift,
                ..bucket.point
            };
            items.push(position, size, point);
        }
    }
}

impl Report for Resampled {
    type Item = Point;

    fn span(&self) -> Span {
        self.periods.span()
    }

    fn held_signals(&self) -> HeldSignals {
        HeldSignals::All
    }

    fn take(&mut self, marked: &Marked, items: &mut Items<Point>) -> bool {
        let (at, is_on_change) = (marked.counted_at, marked.sampling == Sampling::OnChange);
        let ends_interval = at < marked.at;
        if is_on_change && !ends_interval {
            self.hold_through(marked.measured.clone(), Instant::MAX, items);
        }
        for (at, values) in bridge(marked, &mut self.roles) {
            let at = at - i64::from(ends_interval);
            for (_, bucket) in self.periods.reach(at..at + 1).filter(|(period, _)| period.span.contains(&at)) {
                values.iter().for_each(|(key, value)| bucket.add(key, value, false));
                bucket.point.bridged = true;
            }
            self.close(at, items);
        }
        let outage = marked.gap_of(Gap::Outage);
        for (period, bucket) in self.periods.reach(at..at + 1) {
            bucket.outage += outage.as_ref().map_or(0, |outage| overlap(outage, &period.span));
        }
        // A period in which the device changes its way of reporting needs its whole mean over time.
        if !is_on_change && !ends_interval && self.query.plant.sampling.is_none() {
            self.hold(&marked.measured, false);
        }
        let open = &mut self.periods.open;
        for row in marked.good_rows() {
            for (key, value) in values_of(row, &mut self.roles) {
                let buckets = open.iter_mut().filter(|(period, _)| period.span.contains(&at));
                buckets.for_each(|(_, bucket)| bucket.add(&key, &value, true));
                self.held.insert(key, value);
            }
        }
        for (_, bucket) in open.iter_mut().filter(|(period, _)| period.span.contains(&at)) {
            let (point, places) = (&mut bucket.point, || 0..marked.rows.len());
            point.pass_assumed |= marked.rows.iter().any(|row| row.assumed);
            point.reset |= marked.counts.iter().any(|count| count.reset);
            point.drift_suspect |= places().any(|place| marked.is_drift_suspect(place));
            point.counter_suspect |= places().any(|place| marked.is_counter_suspect(place));
            point.bad_quality |= marked.is_bad.contains(&true);
            bucket.readings += marked.rows.len() as u64;
            bucket.offset = marked.rows.iter().filter_map(offset_of).max().max(bucket.offset);
        }
        self.lasts = (is_on_change && !ends_interval).then(|| marked.lasts(self.query.now));
        self.close(at, items);
        self.periods.wants_more(at)
    }

    fn finish(&mut self, items: &mut Items<Point>) {
        if let Some(lasts) = self.lasts.take() {
            self.hold_through(lasts, self.query.through, items);
        }
        self.close(Instant::MAX, items);
    }
}
