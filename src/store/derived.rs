//! Reads what the service answers from besides the log itself, for a verifier to compare with the log.

use std::ops::Bound;

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Connection, PgTransaction, Row,
    postgres::{PgRow, types::PgRange},
};

use super::{Conn, Result, bundle, log, pages::PageTable, tallies};
use crate::{
    log::{DerivedRow, Head, Metric, Page, Tallies},
    model::{Id, Scope, plain},
    telemetry::{Segment, device_of},
    time::{Day, Instant},
};

async fn each_row(
    conn: &mut Conn,
    query: &str,
    until: u64,
    mut each: impl FnMut(&PgRow) -> Result<()> + Send,
) -> Result<()> {
    let mut rows = sqlx::query(AssertSqlSafe(query)).bind(until as i64).fetch(conn);
    while let Some(row) = rows.try_next().await? {
        each(&row)?;
    }
    Ok(())
}

fn number(row: &PgRow, column: &str) -> Result<u64> {
    row.try_get::<i64, _>(column).map(|number| number as u64)
}

/// One moment of the database, and the head at that moment.
pub async fn snapshot(conn: &mut Conn) -> Result<(PgTransaction<'_>, Head)> {
    let mut snapshot = conn.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let head = log::head(&mut snapshot).await?;
    Ok((snapshot, head))
}

/// The tables that change in place.
pub async fn read_changing(
    mut snapshot: PgTransaction<'_>,
    metrics: &[Metric],
    mut show: impl FnMut(DerivedRow) + Send,
) -> Result<Tallies> {
    let dead_letters = each_row(&mut snapshot, "SELECT * FROM dead_letters WHERE $1 >= 0", 0, |row| {
        let (id, json) = (row.try_get("dlq_id")?, row.try_get("dispute")?);
        show(DerivedRow::DeadLetter { id, json, is_findable: super::dead_letter_rows::is_findable(row)? });
        Ok(())
    });
    dead_letters.await?;
    let tail = each_row(&mut snapshot, "SELECT devices, lines FROM telemetry_tail WHERE $1 >= 0", 0, |row| {
        let (devices, lines): (Vec<i32>, &str) = (row.try_get(0)?, row.try_get(1)?);
        let is_findable = |line| device_of(line).is_ok_and(|device| devices.contains(&(device.key() as i32)));
        show(if lines.lines().all(is_findable) { DerivedRow::Readings { lines } } else { DerivedRow::Misfiled });
        Ok(())
    });
    tail.await?;
    let mut counts = Tallies::default();
    counts.merge(
        tallies::read(&mut snapshot, metrics, Instant::MIN.utc_day()..=Instant::MAX.utc_day(), &Scope::ALL).await?,
    );
    for (deltas, format) in
        sqlx::query_as::<_, (Vec<u8>, i16)>("SELECT deltas, format FROM tally_tail").fetch_all(&mut *snapshot).await?
    {
        counts.merge_encoded(&deltas, format).map_err(super::damaged)?;
    }
    snapshot.rollback().await?;
    Ok(counts)
}

/// The append-only tables, up to `head`.
pub async fn read_appended(conn: &mut Conn, head: &Head, mut show: impl FnMut(DerivedRow) + Send) -> Result<()> {
    let acts = each_row(conn, "SELECT act, last_seq, last_change, at FROM acts WHERE act <= $1", head.seq, |row| {
        let (last_seq, last_change) = (number(row, "last_seq")?, number(row, "last_change")?);
        show(DerivedRow::Act { act: row.try_get("act")?, last_seq, last_change, at: row.try_get("at")? });
        Ok(())
    });
    acts.await?;
    for (table, until) in [(PageTable::Entries, head.seq), (PageTable::Changes, head.changes)] {
        let query =
            format!("SELECT act, first, last, tags, days, instants, marks FROM {} WHERE first <= $1", table.table());
        let pages = each_row(conn, &query, until, |row| {
            let page = Page {
                first: number(row, "first")?,
                last: number(row, "last")?,
                tags: row.try_get("tags")?,
                days: ends(row.try_get("days")?).map(|(low, high)| (Day(low as i32), Day(high as i32))),
                instants: ends(row.try_get("instants")?).map(|(low, high)| (Instant(low), Instant(high))),
                marks: row.try_get("marks")?,
                lines: String::new(),
            };
            show(DerivedRow::Page { act: row.try_get("act")?, page: &page });
            Ok(())
        });
        pages.await?;
    }
    let superseded = each_row(conn, "SELECT * FROM superseded WHERE by_change <= $1", head.changes, |row| {
        show(DerivedRow::Superseded { change: number(row, "change")?, by: number(row, "by_change")? });
        Ok(())
    });
    superseded.await?;
    let facts = each_row(conn, "SELECT act, line_key, facts FROM line_facts WHERE act <= $1", head.seq, |row| {
        let (act, row_key) = (row.try_get(0)?, row.try_get(1)?);
        let unpacked = bundle::unpack(row_key, row.try_get(2)?, |key, bytes| {
            // Nobody would find it under the key of another line.
            show(DerivedRow::Facts { act, key: if row_key == bundle::key_for(key) { key } else { row_key }, bytes });
            Ok(())
        });
        if unpacked.is_err() {
            show(DerivedRow::Facts { act, key: row_key, bytes: &[] });
        }
        Ok(())
    });
    facts.await?;
    let sku_lines = each_row(conn, "SELECT act, sku_key, line_key FROM sku_lines WHERE act <= $1", head.seq, |row| {
        show(DerivedRow::SkuLine { act: row.try_get(0)?, sku_key: row.try_get(1)?, key: row.try_get(2)? });
        Ok(())
    });
    sku_lines.await?;
    let query = "SELECT device_key, first_at, last_at, lines FROM telemetry_segments WHERE act <= $1";
    let segments = each_row(conn, query, head.seq, |row| {
        let (first_at, last_at, lines) = (row.try_get(1)?, row.try_get(2)?, row.try_get(3)?);
        let segment = Segment { device_key: row.try_get(0)?, first_at, last_at, weight: 0, lines };
        show(if segment.is_findable() { DerivedRow::Readings { lines: &segment.lines } } else { DerivedRow::Misfiled });
        Ok(())
    });
    segments.await?;
    let policies = each_row(conn, "SELECT act, version, document FROM policies WHERE act <= $1", head.seq, |row| {
        let version = row.try_get::<i32, _>(1)? as u32;
        show(DerivedRow::Policy { act: row.try_get(0)?, version, json: row.try_get(2)? });
        Ok(())
    });
    policies.await?;
    let query =
        "SELECT act, policy_version, from_currency, to_currency, valid_from, rate FROM fx_rates WHERE act <= $1";
    let rates = each_row(conn, query, head.seq, |row| {
        let (act, policy_version): (Id, i32) = (row.try_get(0)?, row.try_get(1)?);
        let (pair, rate) = ((row.try_get(2)?, row.try_get(3)?), &plain(&row.try_get(5)?));
        show(DerivedRow::Rate { act, policy_version: policy_version as u32, pair, valid_from: row.try_get(4)?, rate });
        Ok(())
    });
    rates.await
}

/// Postgres keeps a range of whole numbers with its upper end excluded.
fn ends(range: Option<PgRange<i64>>) -> Option<(i64, i64)> {
    match range.map(|range| (range.start, range.end)) {
        Some((Bound::Included(low), Bound::Excluded(high))) => Some((low, high - 1)),
        _ => None,
    }
}
