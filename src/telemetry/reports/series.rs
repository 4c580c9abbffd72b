//! Rule 3: the readings as an unbroken line, with bridged points across a spring-forward hole and outages left open.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::{Marked, Position, Report, readings::as_json, rounded, seconds};
use crate::{
    intake::same_column,
    model::Name,
    policy::Plant,
    telemetry::{Device, Reading, Span},
    time::Instant,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PointKind {
    #[default]
    Measured,
    /// Filled in across a spring-forward change.
    Bridged,
    /// No readings from `utc_ts` to `until`.
    Outage,
    /// A summary of the points from `utc_ts` to `until`.
    Resampled,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = SeriesPoint)]
pub struct Point {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    pub kind: PointKind,
    pub utc_ts: Instant,
    pub until: Option<Instant>,
    pub sequence_id: Option<u64>,
    /// Resampled: the mean of a continuous signal, and the last value of a discrete one. An outage has none.
    #[schema(value_type = Option<Object>, example = json!({"machine_state": "RUN", "spindle_temp_c": 61.2}))]
    pub signals: Option<Box<RawValue>>,
    /// It was filled in, or sums up a point that was.
    pub bridged: bool,
    pub pass_assumed: bool,
    pub reset: bool,
    pub drift_suspect: bool,
    /// The length of an outage, or of the outages within a resampled period.
    pub outage_s: Option<f64>,
    /// Resampled: how many readings were measured.
    pub readings: Option<u64>,
    /// Resampled: the `min`, `max` and `sum` of each continuous signal's measured values.
    #[schema(value_type = Option<Object>)]
    pub ranges: Option<Box<RawValue>>,
    /// Resampled by shift: its name.
    #[schema(value_type = Option<String>)]
    pub shift: Option<Name>,
}

impl Point {
    pub(super) fn new(device: &Device, kind: PointKind, utc_ts: Instant) -> Self {
        Self { plant_id: device.plant.clone(), device_id: device.id.clone(), kind, utc_ts, ..Self::default() }
    }
}

pub(super) type Signals<'j> = BTreeMap<Name, &'j RawValue>;

pub(super) fn signals_of(json: &str) -> Signals<'_> {
    serde_json::from_str(json).unwrap_or_default()
}

/// The value of a signal that may be interpolated and averaged.
pub(super) fn continuous(plant: &Plant, name: &str, value: &RawValue) -> Option<f64> {
    let is_discrete = plant.discrete_signals.iter().chain([&plant.state_signal]).any(|it| same_column(it, name));
    value.get().parse().ok().filter(|_| !is_discrete)
}

/// The outage that ends at this reading. The reading before it is good for one period.
pub(super) fn outage_before(marked: &Marked) -> Option<Span> {
    let interval = marked.interval.filter(|_| marked.hole.is_some_and(|hole| !hole.is_bridged))?;
    Some(marked.reading.at - interval + marked.period..marked.reading.at)
}

/// The points that are filled in before this reading: states are held, continuous signals interpolated.
pub(super) fn bridge(plant: &Plant, from: &Reading, to: &Marked) -> Vec<(Instant, Box<RawValue>)> {
    if !to.hole.is_some_and(|hole| hole.is_bridged) {
        return Vec::new();
    }
    let (held, next) = (signals_of(&from.signals), signals_of(&to.reading.signals));
    let instants = (from.at.0 + to.period..to.reading.at.0 - to.period / 2).step_by(to.period as usize).map(Instant);
    let points = instants.map(|at| {
        let share = (at - from.at) as f64 / (to.reading.at - from.at) as f64;
        let values = held.iter().map(|(name, value)| {
            let ends = continuous(plant, name, value).zip(next.get(name).and_then(|it| continuous(plant, name, it)));
            let between = ends.filter(|(a, b)| a != b).map(|(a, b)| rounded(a * (1.0 - share) + b * share, 9));
            (name, between.map_or_else(|| (*value).to_owned(), |number| json(&number)))
        });
        (at, json(&values.collect::<BTreeMap<_, _>>()))
    });
    points.collect()
}

pub(super) fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("names and numbers are JSON")
}

pub struct Series {
    device: Device,
    plant: Plant,
    range: Span,
    last: Option<Reading>,
}

impl Series {
    pub fn new(device: Device, plant: &Plant, range: Span) -> Self {
        Self { device, plant: plant.clone(), range, last: None }
    }
}

impl Report for Series {
    type Item = Point;

    fn start(&self) -> Instant {
        self.range.start
    }

    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, Point)>) -> bool {
        let (point, range) = (|kind, at| Point::new(&self.device, kind, at), &self.range);
        if let Some(outage) = outage_before(&marked).filter(|it| it.end > range.start && it.start < range.end) {
            let (until, outage_s) = (Some(outage.end), Some(seconds(outage.end - outage.start)));
            items.push(((outage.start, 0), Point { until, outage_s, ..point(PointKind::Outage, outage.start) }));
        }
        let bridged = self.last.iter().flat_map(|last| bridge(&self.plant, last, &marked));
        for (at, signals) in bridged.filter(|(at, _)| range.contains(at)) {
            items.push(((at, 0), Point { signals: Some(signals), bridged: true, ..point(PointKind::Bridged, at) }));
        }
        let Marked { reading, place, reset, drift_suspect, .. } = marked;
        if range.contains(&reading.at) {
            let measured = Point {
                sequence_id: reading.counter,
                signals: Some(as_json(reading.signals.clone())),
                pass_assumed: reading.assumed,
                reset,
                drift_suspect,
                ..point(PointKind::Measured, reading.at)
            };
            items.push(((reading.at, place), measured));
        }
        self.last.insert(reading).at < self.range.end
    }
}
