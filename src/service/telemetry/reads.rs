//! The lists of devices, readings, series, shifts and drift.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::scan::DeviceScan;
use crate::{
    model::Name,
    policy::Plant,
    service::{
        App, Error, Result, View,
        access::Caller,
        paging::{Page, Paging, cursor},
    },
    store::{self, compute},
    telemetry::{
        Device, MEASURED_FROM, Span, device_of, lines_of,
        reports::{
            Drift, DriftReport, Every, Point, Position, ReadingView, Readings, Report, Resampled, SURROUNDINGS, Series,
            ShiftReport, Shifts, Trace,
        },
    },
    time::{DAY, Instant},
};

const LARGEST_WINDOW: usize = 16_384;
/// A page ends early once its readings' signals have come to this much.
const PAGE_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadingFilter {
    /// Without it, every plant within the token's reach.
    pub plant_id: Option<String>,
    /// Needs `plant_id`. Without it, one device after the other.
    pub device_id: Option<String>,
    /// Inclusive.
    pub from: Option<Instant>,
    /// Exclusive.
    pub to: Option<Instant>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SeriesFilter {
    /// Without it, every plant within the token's reach.
    pub plant_id: Option<String>,
    /// Needs `plant_id`. Without it, one device after the other.
    pub device_id: Option<String>,
    /// Inclusive.
    pub from: Option<Instant>,
    /// Exclusive.
    pub to: Option<Instant>,
    /// `day`, `shift`, or a length such as `30s`, `15m` or `1h`, which is counted from each local midnight.
    #[param(pattern = "^(day|shift|1d|[0-9]{1,5}(s|m|min|h))$")]
    pub resample: Option<String>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeviceFilter {
    pub plant_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Device)]
pub struct DeviceView {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    /// None of its readings is later. Null if all its records are dead letters.
    pub last_ts: Option<Instant>,
}

pub async fn devices(app: Arc<App>, caller: Caller, filter: DeviceFilter, paging: Paging) -> Result<Page<DeviceView>> {
    let (mut view, after) = (app.read().await?, paging.key("devices")?.unwrap_or_default());
    let plants = caller.scope().narrowed_to(filter.plant_id.as_deref());
    let found = store::telemetry::devices(&mut view.conn, &plants, &after, paging.limit() + 1).await?;
    let page = Page::cut(found, paging.limit(), "devices", Device::clone);
    let keys: Vec<_> = page.items.iter().map(Device::key).collect();
    let mut in_tail: HashMap<Device, Option<Instant>> =
        page.items.iter().map(|device| (device.clone(), None)).collect();
    let note_latest = |lines: &str| {
        for (device, line) in lines.split_inclusive('\n').filter_map(|line| Some((device_of(line).ok()?, line))) {
            if let Some(latest) = in_tail.get_mut(&device) {
                *latest = lines_of(&device.prefix(), line).map(|(at, _)| at).max().max(*latest);
            }
        }
    };
    store::telemetry::tail_of(&mut view.conn, &keys, note_latest).await?;
    let latest = store::telemetry::latest(&mut view.conn, &keys).await?;
    let views = page.items.iter().zip(latest).map(|(device, latest)| DeviceView {
        plant_id: device.plant.clone(),
        device_id: device.id.clone(),
        last_ts: latest.max(in_tail[device]).filter(|at| *at >= MEASURED_FROM),
    });
    Ok(page.with(views.collect()))
}

pub async fn readings(
    app: Arc<App>,
    caller: Caller,
    filter: ReadingFilter,
    paging: Paging,
) -> Result<Page<ReadingView>> {
    list(&app, &caller, filter, &paging, "readings", |device, _, range| Readings { device, range }).await
}

pub async fn series(app: Arc<App>, caller: Caller, filter: SeriesFilter, paging: Paging) -> Result<Page<Point>> {
    let SeriesFilter { plant_id, device_id, from, to, resample } = filter;
    let filter = ReadingFilter { plant_id, device_id, from, to };
    let Some(every) = resample else { return list(&app, &caller, filter, &paging, "series", Series::new).await };
    let every: Every = every.parse().map_err(|cause| Error::Malformed(format!("query parameter resample: {cause}")))?;
    let resampled = |device, plant: &Plant, range| Resampled::new(device, plant, range, every);
    list(&app, &caller, filter, &paging, "resampled", resampled).await
}

pub async fn shifts(app: Arc<App>, caller: Caller, filter: ReadingFilter, paging: Paging) -> Result<Page<ShiftReport>> {
    list(&app, &caller, filter, &paging, "shifts", Shifts::new).await
}

pub async fn drift(app: Arc<App>, caller: Caller, filter: ReadingFilter, paging: Paging) -> Result<Page<DriftReport>> {
    list(&app, &caller, filter, &paging, "drift", Drift::new).await
}

/// The items found so far, each with its device's place in `devices`.
struct Found<T> {
    devices: Vec<Device>,
    items: Vec<(usize, Position, T)>,
    limit: usize,
    bytes: usize,
}

impl<T> Found<T> {
    fn is_full(&self) -> bool {
        self.items.len() > self.limit
    }
}

async fn list<R: Report>(
    app: &App,
    caller: &Caller,
    filter: ReadingFilter,
    paging: &Paging,
    name: &str,
    report: impl Fn(Device, &Plant, Span) -> R,
) -> Result<Page<R::Item>> {
    let within = |at: Instant| at.clamp(MEASURED_FROM, Instant::MAX - 7 * DAY);
    let (from, to) = (within(filter.from.unwrap_or(Instant::MIN)), filter.to.unwrap_or(Instant::MAX));
    let plants = caller.scope().narrowed_to(filter.plant_id.as_deref());
    let only = match (filter.plant_id, filter.device_id) {
        (Some(plant), Some(id)) => Some(Device { plant: plant.into(), id: id.into() }),
        (None, Some(_)) => return Err(Error::Malformed("query parameter plant_id: device_id needs it".into())),
        (_, None) => None,
    };
    let resumed: Option<(Device, Position)> = paging.key(name)?;
    let mut view = app.read().await?;
    let mut found = Found { devices: Vec::new(), items: Vec::new(), limit: paging.limit(), bytes: 0 };
    let mut waiting = VecDeque::from_iter(only.clone().or(resumed.as_ref().map(|(device, _)| device.clone())));
    while !found.is_full() {
        if waiting.is_empty() && only.is_none() {
            let after = found.devices.last().cloned().unwrap_or_default();
            waiting = store::telemetry::devices(&mut view.conn, &plants, &after, 256).await?.into();
        }
        let Some(device) = waiting.pop_front() else { break };
        found.devices.push(device.clone());
        let after = resumed.as_ref().filter(|(last, _)| *last == device).map(|(_, position)| *position);
        let start = after.map_or(from, |(at, _)| at.max(from));
        if start < to && plants.sees(&device.plant) {
            let report = report(device.clone(), view.rulebook.policy.plant(&device.plant), within(start)..to);
            run(&mut view, &device, report, after, &mut found).await?;
        }
    }
    let has_more = found.is_full();
    found.items.truncate(found.limit);
    let last = found.items.last().filter(|_| has_more);
    let next_cursor = last.map(|(device, position, _)| cursor(name, &(&found.devices[*device], position)));
    Ok(Page { items: found.items.into_iter().map(|(.., item)| item).collect(), next_cursor, has_more })
}

/// Feeds a device's readings to a report until it has had enough or the page is full.
async fn run<R: Report>(
    view: &mut View,
    device: &Device,
    mut report: R,
    after: Option<Position>,
    found: &mut Found<R::Item>,
) -> Result<()> {
    let scan = DeviceScan::open(&mut view.conn, device).await?;
    let mut trace = Trace::new(view.rulebook.policy.plant(&device.plant), &view.rulebook.policy.zones);
    let (mut start, mut weight) = (report.start().max(MEASURED_FROM), found.limit + 2 * SURROUNDINGS);
    let (mut readings, mut marked, mut items) = (scan.lead_in(&mut view.conn, start).await?, Vec::new(), Vec::new());
    let mut wants_more = true;
    while wants_more && !found.is_full() {
        let (window, end) = scan.window(&mut view.conn, start, weight).await?;
        readings.extend(window);
        (start, weight) = (end, (2 * weight).min(LARGEST_WINDOW));
        compute(readings.len(), || {
            trace.extend(readings.drain(..), &mut marked);
            if end == Instant::MAX {
                trace.finish(&mut marked);
            }
            let mut marked = marked.drain(..).peekable();
            while wants_more && !found.is_full() && (marked.peek().is_some() || end == Instant::MAX) {
                let bytes = marked.peek().map_or(0, |next| next.reading.signals.len());
                wants_more = marked.next().is_some_and(|next| report.take(next, &mut items));
                if !wants_more {
                    report.finish(&mut items);
                }
                for (position, item) in items.drain(..).filter(|(position, _)| Some(*position) > after) {
                    if found.bytes > PAGE_BYTES {
                        found.limit = found.limit.min(found.items.len());
                    }
                    found.bytes += bytes;
                    found.items.push((found.devices.len() - 1, position, item));
                }
            }
        });
    }
    Ok(())
}
