//! Readings: the tail that commits append to, the segments that it is moved into, and the list of devices.

use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::Row;

use super::{
    Conn, Result,
    rows::{self, Fields},
    types::{column, entities},
};
use crate::{
    log::{Hash, SegmentPlace},
    model::{Id, Scope},
    telemetry::{ANY_NAME, Device, LINE_FORMAT, Segment, Span},
    time::Instant,
};

#[derive(Default)]
pub struct TailRow {
    pub devices: Vec<i32>,
    pub lines: String,
}

/// Whether the tail still has the rows of this act of this very log.
pub async fn tail_holds(conn: &mut Conn, (act, hash): (Id, Hash)) -> Result<bool> {
    let query = "SELECT EXISTS (SELECT FROM telemetry_tail JOIN acts USING (act) WHERE act = $1 AND hash = $2)";
    sqlx::query_scalar(query).bind(act).bind(hash).fetch_one(conn).await
}

/// Calls `each` with the tail's rows after an act, in order.
pub async fn each_tail_row(
    conn: &mut Conn,
    after: Id,
    mut each: impl FnMut((Id, Hash), &str) -> Result<()> + Send,
) -> Result<()> {
    let query = "SELECT act, (SELECT hash FROM acts WHERE acts.act = tail.act), lines FROM telemetry_tail tail
                 WHERE act > $1 ORDER BY act, part";
    let mut rows = sqlx::query(query).bind(after).fetch(conn);
    while let Some(row) = rows.try_next().await? {
        each((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?)?;
    }
    Ok(())
}

/// Calls `each` with the tail's rows that may hold these devices, and returns the head at that very moment. They and
/// the segments up to that head are a consistent whole, however long the reader takes.
pub async fn tail_of(conn: &mut Conn, keys: &[i64], mut each: impl FnMut(&str) + Send) -> Result<u64> {
    let query = "WITH head AS MATERIALIZED (SELECT settled(seq) AS seq FROM head)
                 SELECT seq, lines FROM head LEFT JOIN telemetry_tail ON devices && $1 ORDER BY act, part";
    let (mut rows, mut head) = (sqlx::query(query).bind(column(keys, |key| *key as i32)).fetch(conn), 0);
    while let Some(row) = rows.try_next().await? {
        head = row.try_get::<i64, _>(0)? as u64;
        each(row.try_get::<Option<&str>, _>(1)?.unwrap_or_default());
    }
    Ok(head)
}

pub async fn empty_tail(conn: &mut Conn) -> Result<()> {
    sqlx::query("DELETE FROM telemetry_tail").execute(conn).await.map(drop)
}

/// Postgres stores the first ones while the rest are being cut.
pub async fn insert_segments(conn: &mut Conn, act: Id, segments: impl Iterator<Item = Segment> + Send) -> Result<()> {
    let put = |(segment, part), row: &mut Fields| put_segment(&segment, act, part, row);
    rows::copy(conn, "telemetry_segments", segments.zip(1i32..), put).await
}

pub(super) fn put_segment(it: &Segment, act: Id, part: i32, row: &mut Fields) {
    row.put(it.device_key).put(it.first_at).put(it.last_at).put(act).put(part).put(it.weight as i32);
    row.put(&it.lines).put(LINE_FORMAT).put_list(&it.names);
}

/// Calls `each` with the place of every unreadable record that is still held.
pub async fn each_refusal(conn: &mut Conn, mut each: impl FnMut(Instant) + Send) -> Result<()> {
    let query = "SELECT filed_at FROM dead_letters WHERE status = 'open' AND filed_at IS NOT NULL";
    let mut places = sqlx::query_scalar(query).fetch(conn);
    while let Some(place) = places.try_next().await? {
        each(place);
    }
    Ok(())
}

/// The last instant in any segment under each key.
pub async fn latest(conn: &mut Conn, keys: &[i64]) -> Result<Vec<Option<Instant>>> {
    let query = "SELECT last_segment_at(key)
                 FROM unnest($1::int8[]) WITH ORDINALITY AS wanted (key, place) ORDER BY place";
    sqlx::query_scalar(query).bind(keys).fetch_all(conn).await
}

/// Calls `each` with the segments up to `head` that reach into these spans, in the order in which they were written.
pub async fn each_segment(
    conn: &mut Conn,
    wanted: &[(i64, &Span)],
    head: u64,
    mut each: impl FnMut(i64, SegmentPlace, &str) -> Result<()> + Send,
) -> Result<()> {
    let query = "SELECT DISTINCT ON (act, part) key, act, part, lines
                 FROM unnest($1::int8[], $2::timestamptz[], $3::timestamptz[]) AS wanted (key, start, stop),
                      segments_within(key, start, stop, $4)
                 ORDER BY act, part";
    let query = sqlx::query(query)
        .bind(column(wanted, |(key, _)| *key))
        .bind(column(wanted, |(_, span)| span.start))
        .bind(column(wanted, |(_, span)| span.end))
        .bind(head as i64);
    let mut rows = query.fetch(conn);
    while let Some(row) = rows.try_next().await? {
        each(row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?), row.try_get(3)?)?;
    }
    Ok(())
}

/// The same for one device and span, appended to `text`. Reports ask so often that the simpler statement matters.
pub async fn read_segments(conn: &mut Conn, key: i64, span: &Span, head: u64, text: &mut String) -> Result<()> {
    let query = "SELECT lines FROM telemetry_segments
                 WHERE device_key = $1 AND last_at >= $2 AND last_at < $3 + interval '24 hours' AND first_at < $3
                   AND act <= $4
                 ORDER BY act, part";
    let mut rows = sqlx::query(query).bind(key).bind(span.start).bind(span.end).bind(head as i64).fetch(conn);
    while let Some(row) = rows.try_next().await? {
        text.push_str(row.try_get(0)?);
    }
    Ok(())
}

/// The last instants and weights of the nearest segments that end at or after `at`, or else before it.
pub async fn segments_beside(
    conn: &mut Conn,
    key: i64,
    at: Instant,
    is_forward: bool,
    limit: usize,
) -> Result<Vec<(Instant, i32)>> {
    let query = match is_forward {
        true => {
            "SELECT last_at, weight FROM telemetry_segments WHERE device_key = $1 AND last_at >= $2 ORDER BY 1 LIMIT $3"
        }
        false => {
            "SELECT last_at, weight FROM telemetry_segments WHERE device_key = $1 AND last_at < $2 ORDER BY 1 DESC LIMIT $3"
        }
    };
    sqlx::query_as(query).bind(key).bind(at).bind(limit as i64).fetch_all(conn).await
}

/// The span of the last segment that starts before `end` and may have the signal with this hash.
pub async fn last_segment_naming(conn: &mut Conn, key: i64, end: Instant, name: i32) -> Result<Option<Span>> {
    let query = "SELECT first_at, last_at FROM telemetry_segments
                 WHERE device_key = $1 AND last_at < $2 + interval '24 hours' AND first_at < $2
                   AND (names IS NULL OR names && $3)
                 ORDER BY last_at DESC LIMIT 1";
    let found: Option<(Instant, Instant)> =
        sqlx::query_as(query).bind(key).bind(end).bind([name, ANY_NAME]).fetch_optional(conn).await?;
    Ok(found.map(|(first, last)| first..last + 1))
}

pub async fn has_device(conn: &mut Conn, device: &Device) -> Result<bool> {
    // Postgres takes no NUL in text, and no id has one.
    if device.plant.contains('\0') || device.id.contains('\0') {
        return Ok(false);
    }
    let query = "SELECT EXISTS (SELECT FROM telemetry_devices WHERE (plant_id, device_id) = ($1, $2))";
    sqlx::query_scalar(query).bind(device.plant.as_str()).bind(device.id.as_str()).fetch_one(conn).await
}

pub async fn add_devices(conn: &mut Conn, devices: &[Device]) -> Result<()> {
    let query = "INSERT INTO telemetry_devices SELECT unnest($1::text[]), unnest($2::text[]) ON CONFLICT DO NOTHING";
    let query =
        sqlx::query(query).bind(column(devices, |it| it.plant.as_str())).bind(column(devices, |it| it.id.as_str()));
    query.execute(conn).await.map(drop)
}

/// Devices after `after` in order, of these plants or of all.
pub async fn devices(conn: &mut Conn, scope: &Scope, after: &Device, limit: usize) -> Result<Vec<Device>> {
    let query = "SELECT plant_id, device_id FROM telemetry_devices
                 WHERE (plant_id, device_id) > ($1, $2) AND ($3::text[] IS NULL OR plant_id = ANY($3))
                 ORDER BY 1, 2 LIMIT $4";
    let query = sqlx::query_as(query).bind(after.plant.as_str()).bind(after.id.as_str());
    let query = query.bind(entities(scope)).bind(limit as i64);
    let rows: Vec<(String, String)> = query.fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(plant, id)| Device { plant: plant.into(), id: id.into() }).collect_vec())
}
