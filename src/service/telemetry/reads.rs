//! The lists of devices, readings, series, intervals, shifts and drift.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use itertools::Itertools;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;
use utoipa::IntoParams;

use super::scan::DeviceScan;
use crate::{
    policy::Rulebook,
    service::{
        App, Error, Result,
        access::Caller,
        now,
        paging::{Page, Paging, cursor},
    },
    store,
    telemetry::{
        Device, MEASURED_FROM, Span,
        reports::{
            DeviceView, Drift, DriftReport, Every, IntervalView, Intervals, Items, Latest, PAGE_BYTES, Point, Position,
            Query, ReadingView, Readings, Report, Resampled, Series, ShiftReport, Shifts,
        },
    },
    time::{DAY, Instant},
};

/// The tail is read once for up to this many devices.
const DEVICES_AT_ONCE: usize = 2048;
/// Reports that sum up are worked out a few devices at a time, on more connections if some are spare.
const DEVICES_A_TASK: usize = 16;
const MORE_CONNECTIONS: usize = 2;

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
pub struct IntervalFilter {
    /// Without it, every plant within the token's reach.
    pub plant_id: Option<String>,
    /// Needs `plant_id`. Without it, one device after the other.
    pub device_id: Option<String>,
    /// Inclusive.
    pub from: Option<Instant>,
    /// Exclusive.
    pub to: Option<Instant>,
    /// Without it, the plant's `state_signal`.
    pub signal: Option<String>,
}

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeviceFilter {
    pub plant_id: Option<String>,
    /// Needs `plant_id`.
    pub device_id: Option<String>,
}

pub async fn devices(app: Arc<App>, caller: Caller, filter: DeviceFilter, paging: Paging) -> Result<Page<DeviceView>> {
    let filter = ReadingFilter { plant_id: filter.plant_id, device_id: filter.device_id, from: None, to: None };
    // Its cursor is a device alone.
    let resumed = paging.key("devices")?.map(|device| (device, (Instant::MAX, 0)));
    let found = find(app, &caller, filter, (resumed, paging.limit()), Latest::new).await?;
    Ok(found.page(|device, _| cursor("devices", device)))
}

pub async fn readings(
    app: Arc<App>,
    caller: Caller,
    filter: ReadingFilter,
    paging: Paging,
) -> Result<Page<ReadingView>> {
    list(app, &caller, filter, &paging, "readings", Readings).await
}

pub async fn series(app: Arc<App>, caller: Caller, filter: SeriesFilter, paging: Paging) -> Result<Page<Point>> {
    let SeriesFilter { plant_id, device_id, from, to, resample } = filter;
    let filter = ReadingFilter { plant_id, device_id, from, to };
    let Some(every) = resample else { return list(app, &caller, filter, &paging, "series", Series::new).await };
    let every: Every = every.parse().map_err(|cause| Error::Malformed(format!("query parameter resample: {cause}")))?;
    list(app, &caller, filter, &paging, "resampled", move |query| Resampled::new(query, every)).await
}

pub async fn intervals(
    app: Arc<App>,
    caller: Caller,
    filter: IntervalFilter,
    paging: Paging,
) -> Result<Page<IntervalView>> {
    let IntervalFilter { plant_id, device_id, from, to, signal } = filter;
    let filter = ReadingFilter { plant_id, device_id, from, to };
    list(app, &caller, filter, &paging, "intervals", move |query| Intervals::new(query, signal.clone())).await
}

pub async fn shifts(app: Arc<App>, caller: Caller, filter: ReadingFilter, paging: Paging) -> Result<Page<ShiftReport>> {
    list(app, &caller, filter, &paging, "shifts", Shifts::new).await
}

pub async fn drift(app: Arc<App>, caller: Caller, filter: ReadingFilter, paging: Paging) -> Result<Page<DriftReport>> {
    list(app, &caller, filter, &paging, "drift", Drift::new).await
}

async fn list<R: Report>(
    app: Arc<App>,
    caller: &Caller,
    filter: ReadingFilter,
    paging: &Paging,
    name: &str,
    report: impl Fn(Query) -> R + Send + Sync + 'static,
) -> Result<Page<R::Item>> {
    let found = find(app, caller, filter, (paging.key(name)?, paging.limit()), report).await?;
    Ok(found.page(|device, position| cursor(name, &(device, position))))
}

/// The items of a page so far, and one more if another page follows.
struct Found<T> {
    items: Vec<(Arc<Device>, Position, T)>,
    limit: usize,
    bytes: usize,
}

impl<T> Found<T> {
    fn new(limit: usize) -> Self {
        Self { items: Vec::new(), limit, bytes: 0 }
    }

    fn is_full(&self) -> bool {
        self.items.len() > self.limit
    }

    /// `is_cut` if the last of them only shows that more follow.
    fn add(&mut self, items: Vec<(Arc<Device>, Position, T)>, bytes: usize, is_cut: bool) {
        self.items.extend(items);
        self.bytes += bytes;
        if (is_cut || self.bytes > PAGE_BYTES) && self.items.len() > 1 {
            self.limit = self.limit.min(self.items.len() - 1);
        }
    }

    fn page(mut self, cursor_of: impl Fn(&Device, Position) -> String) -> Page<T> {
        let has_more = self.is_full();
        self.items.truncate(self.limit);
        let next_cursor =
            self.items.last().filter(|_| has_more).map(|(device, position, _)| cursor_of(device, *position));
        Page { items: self.items.into_iter().map(|(.., item)| item).collect(), next_cursor, has_more }
    }
}

/// What the tasks of one request share.
struct Request<F> {
    app: Arc<App>,
    rulebook: Arc<Rulebook>,
    report: F,
    range: Span,
    through: Instant,
    now: Instant,
    resumed: Option<(Device, Position)>,
}

async fn find<R: Report>(
    app: Arc<App>,
    caller: &Caller,
    filter: ReadingFilter,
    (resumed, limit): (Option<(Device, Position)>, usize),
    report: impl Fn(Query) -> R + Send + Sync + 'static,
) -> Result<Found<R::Item>> {
    let plants = caller.scope().narrowed_to(filter.plant_id.as_deref());
    let only = match (filter.plant_id, filter.device_id) {
        (Some(plant), Some(id)) => Some(Device { plant: plant.into(), id: id.into() }),
        (None, Some(_)) => return Err(Error::Malformed("query parameter plant_id: device_id needs it".into())),
        (_, None) => None,
    };
    let (now, range) = (now(), filter.from.unwrap_or(Instant::MIN)..filter.to.unwrap_or(Instant::MAX));
    // A device that has fallen silent is reported as far as the question names a time.
    let through = filter.to.unwrap_or(range.start + 1).min(now);
    let mut view = app.read().await?;
    let mut devices = match &only {
        Some(only) => Vec::from_iter(store::telemetry::has_device(&mut view.conn, only).await?.then(|| only.clone())),
        None => Vec::from_iter(resumed.iter().map(|(device, _)| device.clone())),
    };
    let mut after = devices.last().cloned().unwrap_or_default();
    let request = Arc::new(Request { rulebook: view.rulebook.clone(), app, report, range, through, now, resumed });
    let mut found = Found::new(limit);
    loop {
        if only.is_none() {
            devices.extend(store::telemetry::devices(&mut view.conn, &plants, &after, DEVICES_AT_ONCE).await?);
            after = devices.last().cloned().unwrap_or(after);
        }
        let is_last = only.is_some() || devices.len() < DEVICES_AT_ONCE;
        devices.retain(|device| plants.sees(&device.plant));
        let scans = DeviceScan::open_all(&mut view.conn, std::mem::take(&mut devices)).await?;
        // Holding one connection while waiting for others could use them all up.
        drop(view);
        let room = limit - found.items.len();
        let tasks = scans.into_iter().chunks(DEVICES_A_TASK).into_iter().map(Vec::from_iter).collect_vec();
        let start = |scans| AbortOnDropHandle::new(tokio::spawn(request.clone().report_on(scans, room)));
        let more = if R::SUMS_UP { MORE_CONNECTIONS.min(tasks.len().saturating_sub(1)) } else { 0 };
        let places = request.app.read_limits.spare_places(more);
        let mut parts = stream::iter(tasks).map(start).buffered(1 + places.len());
        while !found.is_full()
            && let Some(part) = parts.next().await
        {
            let part = part.map_err(anyhow::Error::from)??;
            let is_cut = part.is_full();
            found.add(part.items, part.bytes, is_cut);
        }
        if found.is_full() || is_last {
            return Ok(found);
        }
        view = request.app.read().await?;
    }
}

impl<R: Report, F: Fn(Query) -> R> Request<F> {
    async fn report_on(self: Arc<Self>, scans: Vec<DeviceScan>, limit: usize) -> Result<Found<R::Item>> {
        let (mut view, mut found, policy) = (self.app.read().await?, Found::new(limit), &self.rulebook.policy);
        for scan in scans {
            let device = Arc::new(scan.device.clone());
            let after = self.resumed.as_ref().filter(|(last, _)| *last == *device).map(|(_, position)| *position);
            let start = after.map_or(self.range.start, |(at, _)| at.max(self.range.start));
            if found.is_full() || start >= self.range.end {
                continue;
            }
            let query = Query {
                device: scan.device.clone(),
                plant: policy.device(&device.plant, &device.id).clone(),
                range: start.clamp(MEASURED_FROM, Instant::MAX - 7 * DAY)..self.range.end,
                through: self.through,
                now: self.now,
            };
            let mut items = Items::new(after, found.limit - found.items.len());
            scan.run(&mut view.conn, (&query, &policy.zones), (self.report)(query.clone()), &mut items).await?;
            let (bytes, is_cut) = (items.bytes, items.is_full());
            let placed = items.found.into_iter().map(|(position, item)| (device.clone(), position, item));
            found.add(placed.collect(), bytes, is_cut);
        }
        Ok(found)
    }
}
