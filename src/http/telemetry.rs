//! Plant telemetry: taking it in, and reading it back.

use axum::{
    extract::{Request, State},
    response::Response,
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{Allowed, INGEST, READERS},
    batches::receive,
    lists::Listing,
};
use crate::{
    service::{
        Result,
        ingest::TelemetryBatch,
        ingest::{BatchOptions, answers::BatchAnswer},
        paging::{Page, Paging},
        telemetry::reads::{self, DeviceFilter, IntervalFilter, ReadingFilter, SeriesFilter},
    },
    telemetry::reports::{DeviceView, DriftReport, IntervalView, Point, ReadingView, ShiftReport},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(post_telemetry_batch))
        .routes(routes!(list_devices))
        .routes(routes!(list_readings))
        .routes(routes!(list_series))
        .routes(routes!(list_intervals))
        .routes(routes!(list_shifts))
        .routes(routes!(list_drift))
}

/// One device's signals at one time. Other fields are signals too: numbers are continuous, the rest discrete.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the request; records are read by the intake")]
struct SentReading {
    plant_id: String,
    device_id: String,
    /// With an offset, or in the record's or the plant's zone.
    local_ts: String,
    /// The device's cycle counter.
    sequence_id: Option<u64>,
    plant_local_tz: Option<String>,
    /// When the broker got it.
    arrival_ts: Option<String>,
    #[schema(value_type = Option<Object>)]
    signals: Option<()>,
}

/// Send readings
///
/// The batch commits whole or not at all, and 200 means durable. A bad record never fails its batch: it is
/// dead-lettered with its raw text. JSON may also be `{"readings": […]}` or Telegraf's `{"metrics": […]}`.
/// `Content-Encoding: gzip` is taken.
#[utoipa::path(post, path = "/v1/telemetry/batches", tag = "batches", security(("token" = ["ingest"])),
    params(
        BatchOptions,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same body gets the first answer again"),
        ("Prefer" = Option<String>, Header, nullable = false, description = "`return=minimal` leaves only dead letters in `results`"),
    ),
    request_body(content(
        (Vec<SentReading> = "application/json", example = json!([
            {"plant_id": "berlin", "device_id": "press-1", "sequence_id": 4711, "local_ts": "2025-10-26 02:30:00",
             "machine_state": "RUN", "spindle_temp_c": 61.2}
        ])),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
    )),
    responses(
        (status = 200, description = "What became of each record", body = BatchAnswer),
        (status = 422, description = "The Idempotency-Key was first used with another body"),
    ),
)]
async fn post_telemetry_batch(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    request: Request,
) -> Result<Response> {
    receive::<TelemetryBatch>(&context, caller, request).await
}

/// List devices
#[utoipa::path(get, path = "/v1/telemetry/devices", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(DeviceFilter, Paging),
    responses((status = 200, description = "Devices, by plant and id", body = Page<DeviceView>)),
)]
async fn list_devices(Allowed(caller): Allowed<READERS>, listing: Listing<DeviceFilter>) -> Result<Response> {
    listing.answer(caller, reads::devices).await
}

/// List measured readings
///
/// By instant, then counter. Each physical reading stands once.
#[utoipa::path(get, path = "/v1/telemetry/readings", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(ReadingFilter, Paging),
    responses((status = 200, description = "Readings", body = Page<ReadingView>)),
)]
async fn list_readings(Allowed(caller): Allowed<READERS>, listing: Listing<ReadingFilter>) -> Result<Response> {
    listing.answer(caller, reads::readings).await
}

/// Read a series
///
/// The readings, with bridged points across a spring-forward hole and an item for each outage. With `resample`, one
/// item for each whole period that overlaps the range and holds a point.
#[utoipa::path(get, path = "/v1/telemetry/series", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(SeriesFilter, Paging),
    responses((status = 200, description = "Points, by instant", body = Page<Point>)),
)]
async fn list_series(Allowed(caller): Allowed<READERS>, listing: Listing<SeriesFilter>) -> Result<Response> {
    listing.answer(caller, reads::series).await
}

/// List states and outages
///
/// A device's time as stretches that do not overlap: one for each value that a discrete signal held, and one for each
/// outage.
#[utoipa::path(get, path = "/v1/telemetry/intervals", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(IntervalFilter, Paging),
    responses((status = 200, description = "Stretches, by their start", body = Page<IntervalView>)),
)]
async fn list_intervals(Allowed(caller): Allowed<READERS>, listing: Listing<IntervalFilter>) -> Result<Response> {
    listing.answer(caller, reads::intervals).await
}

/// Report by shift
///
/// Each whole shift that overlaps the range, from a device's first reading up to `to`, so that a silent device is
/// listed too. Without `to` they end with its last reading. A plant whose policy names no shifts has one, `day`, from
/// midnight to midnight.
#[utoipa::path(get, path = "/v1/telemetry/shifts", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(ReadingFilter, Paging),
    responses((status = 200, description = "Shifts", body = Page<ShiftReport>)),
)]
async fn list_shifts(Allowed(caller): Allowed<READERS>, listing: Listing<ReadingFilter>) -> Result<Response> {
    listing.answer(caller, reads::shifts).await
}

/// Report clock drift
///
/// One item for each device with readings in the range. Offset, rate and steps need `arrival_ts`.
#[utoipa::path(get, path = "/v1/telemetry/drift", tag = "telemetry",
    security(("token" = ["reader", "analyst", "auditor"])),
    params(ReadingFilter, Paging),
    responses((status = 200, description = "Each device's clock", body = Page<DriftReport>)),
)]
async fn list_drift(Allowed(caller): Allowed<READERS>, listing: Listing<ReadingFilter>) -> Result<Response> {
    listing.answer(caller, reads::drift).await
}
