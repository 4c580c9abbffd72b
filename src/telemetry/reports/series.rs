//! Rule 3: the readings as an unbroken line, with bridged points across a spring-forward hole and outages left open.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::{Items, Marked, Query, Report, Roles, gaps::Gap, rounded, seconds};
use crate::{
    model::Name,
    policy::Sampling,
    telemetry::{
        Device, Span,
        row::{Row, members, text_of},
        signals::as_number,
    },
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
    pub counter_suspect: bool,
    /// A reading was left out for its quality flag.
    pub bad_quality: bool,
    /// On change, values hold until the next point. Resampled, the means are then over time.
    pub sampling: Option<Sampling>,
    /// How far the stamp is ahead of `arrival_ts`. Resampled: that of the reading that arrived most promptly.
    pub offset_s: Option<f64>,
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

/// Values by signal and by the Telegraf metric that they came in, if any.
pub(super) type BySignal<T> = BTreeMap<(Name, Name), T>;

fn metric_of(row: &Row) -> Name {
    row.extras().and_then(|extras| extras.metric).unwrap_or_default()
}

/// A number that several metrics call by one name is told apart as `metric.name`.
pub(super) fn named<T>(values: &BySignal<T>) -> impl Iterator<Item = (Name, &T)> {
    values.iter().map(|((name, metric), value)| {
        let mut namesakes = values.range((name.clone(), Name::default())..).take_while(|(key, _)| key.0 == *name);
        match namesakes.nth(1).is_some() && !metric.is_empty() {
            true => (compact_str::format_compact!("{metric}.{name}"), value),
            false => (name.clone(), value),
        }
    })
}

/// A signal's value, with the JSON that keeps all its digits.
#[derive(Clone)]
pub(super) enum Value {
    Continuous { json: Name, number: f64 },
    Discrete { json: Name },
}

impl Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self::Continuous { json, .. } | Self::Discrete { json }) = self;
        serde_json::from_str::<&RawValue>(json).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// A row's signals. A discrete one is the same signal in whichever metric it comes.
pub(super) fn values_of<'a>(row: &'a Row, roles: &'a mut Roles) -> impl Iterator<Item = ((Name, Name), Value)> + 'a {
    let metric = metric_of(row);
    members(row.signals).map(move |(name, value)| match roles.continuous(name, value) {
        Some(number) => {
            ((text_of(name).into(), metric.clone()), Value::Continuous { json: spelled(value, number), number })
        }
        None => ((text_of(name).into(), Name::default()), Value::Discrete { json: value.into() }),
    })
}

fn spelled(json: &str, number: f64) -> Name {
    if json.starts_with('"') { as_number(json).unwrap_or_else(|| number.to_string().into()) } else { json.into() }
}

/// The signals of one point: of two values the later row's holds, and rows of bad quality are left out.
fn merged(rows: &[Row], roles: &mut Roles) -> BySignal<Value> {
    let mut values = BySignal::new();
    for row in rows {
        if !roles.has_bad_quality(row.signals) {
            values.extend(values_of(row, roles));
        }
    }
    values
}

/// The points that are filled in before this instant: states are held, continuous signals interpolated.
pub(super) fn bridge(to: &Marked, roles: &mut Roles) -> impl Iterator<Item = (Instant, BySignal<Value>)> + use<> {
    let ends = to.gap_of(Gap::Bridged).map(|_| (to.previous[0].at, merged(to.previous, roles), merged(to.rows, roles)));
    let (end, period) = (to.at, to.period);
    ends.into_iter().flat_map(move |(start, held, next)| {
        (start.0 + period..end.0 - period / 2).step_by(period as usize).map(Instant).map(move |at| {
            let (share, mut values) = ((at - start) as f64 / (end - start) as f64, held.clone());
            for (key, value) in &mut values {
                if let (Value::Continuous { number: a, .. }, Some(Value::Continuous { number: b, .. })) =
                    (&*value, next.get(key))
                    && a != b
                {
                    let number = rounded(a * (1.0 - share) + b * share, 9);
                    *value = Value::Continuous { json: json(&number).get().into(), number };
                }
            }
            (at, values)
        })
    })
}

pub(super) fn json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("names and numbers are JSON")
}

/// Of a reading whose pass is assumed it would only show the assumption.
pub(super) fn offset_of(row: &Row) -> Option<i64> {
    row.arrival.filter(|_| !row.assumed).map(|arrival| row.at - arrival)
}

pub struct Series {
    query: Query,
    roles: Roles,
}

impl Series {
    pub fn new(query: Query) -> Self {
        Self { roles: Roles::new(&query.plant), query }
    }
}

impl Report for Series {
    type Item = Point;
    const SUMS_UP: bool = false;

    fn span(&self) -> Span {
        self.query.range.clone()
    }

    fn take(&mut self, marked: &Marked, items: &mut Items<Point>) -> bool {
        let Query { device, range, .. } = &self.query;
        let with = |kind, at, values: BySignal<Value>| Point {
            signals: Some(json(&named(&values).collect::<BTreeMap<_, _>>())),
            sampling: Some(marked.sampling),
            ..Point::new(device, kind, at)
        };
        let size = |point: &Point| point.signals.as_ref().map_or(0, |signals| signals.get().len());
        if let Some(outage) = marked.gap_of(Gap::Outage).filter(|it| it.end > range.start && it.start < range.end) {
            let (until, outage_s) = (Some(outage.end), Some(seconds(outage.end - outage.start)));
            let point = Point { until, outage_s, ..Point::new(device, PointKind::Outage, outage.start) };
            items.push((outage.start, u32::MAX), 0, point);
        }
        for (at, values) in bridge(marked, &mut self.roles).filter(|(at, _)| range.contains(at)) {
            let point = Point { bridged: true, ..with(PointKind::Bridged, at, values) };
            items.push((at, 0), size(&point), point);
            if items.is_full() {
                break;
            }
        }
        // A row with no counter belongs to the cycle that its instant has.
        let points = marked.rows.chunk_by(|one, next| one.counter.is_none() || one.counter == next.counter);
        let mut places = 0..0;
        for rows in points.filter(|_| range.contains(&marked.at)) {
            places = places.end..places.end + rows.len();
            let point = Point {
                sequence_id: rows[rows.len() - 1].counter,
                pass_assumed: rows.iter().any(|row| row.assumed),
                reset: places.clone().any(|place| marked.counts[place].reset),
                drift_suspect: places.clone().any(|place| marked.is_drift_suspect(place)),
                counter_suspect: places.clone().any(|place| marked.is_counter_suspect(place)),
                bad_quality: marked.is_bad[places.clone()].contains(&true),
                offset_s: rows.iter().filter_map(offset_of).max().map(seconds),
                ..with(PointKind::Measured, marked.at, merged(rows, &mut self.roles))
            };
            items.push((marked.at, places.start as u32), size(&point), point);
        }
        marked.at < range.end
    }
}
