//! Reads what older rules left in the tables that change in place, for an upgrade to put into the log.

use sqlx::{AssertSqlSafe, Executor, Row, postgres::PgRow};

use super::{Conn, Result, from_json, repairs, tallies};
use crate::{
    log::{Carried, SegmentHash, StoredDispute, StoredProposal},
    telemetry::Device,
};

const ROWS_AT_ONCE: usize = 10_000;

type Source = (&'static str, fn(&PgRow) -> Result<Carried>);

/// In the order in which a verifier needs them.
const SOURCES: [Source; 6] = [
    ("SELECT * FROM dead_letters ORDER BY dlq_id", |row| {
        Ok(Carried::DeadLetter(Box::new(StoredDispute {
            revision: row.try_get("revision")?,
            opened_at: row.try_get("opened_at")?,
            changed_at: row.try_get("changed_at")?,
            watermark: row.try_get("watermark")?,
            dispute: from_json(row.try_get("dispute")?)?,
        })))
    }),
    ("SELECT proposal, revision, ruling FROM proposals ORDER BY dlq_id", |row| {
        let (id, revision) = (row.try_get(0)?, row.try_get(1)?);
        Ok(Carried::Proposal(StoredProposal { id, revision, ruling: from_json(row.try_get(2)?)? }))
    }),
    ("SELECT job FROM repairs ORDER BY repair_id", |row| repairs::asked(row.try_get(0)?).map(Carried::Repair)),
    (tallies::THOSE_OF_ACTS, |row| {
        let (key, sum) = tallies::tally_from(row)?;
        Ok(Carried::Tally { key, count: sum.count, quantity: crate::model::plain(&sum.quantity) })
    }),
    ("SELECT plant_id, device_id FROM telemetry_devices", |row| {
        Ok(Carried::Device(Device { plant: row.try_get::<&str, _>(0)?.into(), id: row.try_get::<&str, _>(1)?.into() }))
    }),
    (
        "SELECT act, part, device_key, first_at, last_at, encode(sha256(convert_to(lines, 'UTF8')), 'hex')
         FROM telemetry_segments",
        |row| {
            let (place, device_key) = ((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?);
            let (first_at, last_at, sha256) = (row.try_get(3)?, row.try_get(4)?, row.try_get(5)?);
            Ok(Carried::SegmentHash(SegmentHash { place, device_key, first_at, last_at, sha256 }))
        },
    ),
];

/// An upgrade reads whole tables, once.
pub async fn lift_time_limits(transaction: &mut Conn) -> Result<()> {
    transaction.execute("SET LOCAL statement_timeout = 0; SET LOCAL enable_seqscan = on").await.map(drop)
}

/// Goes through all of it within one transaction.
#[derive(Default)]
pub struct OlderState {
    source: usize,
    is_open: bool,
}

impl OlderState {
    /// Empty at the end.
    pub async fn more(&mut self, conn: &mut Conn) -> Result<Vec<Carried>> {
        let mut carried = Vec::new();
        while let Some((query, read)) = SOURCES.get(self.source).filter(|_| carried.len() < ROWS_AT_ONCE) {
            let cursor = format!("older_{}", self.source);
            if !std::mem::replace(&mut self.is_open, true) {
                conn.execute(AssertSqlSafe(format!("DECLARE {cursor} NO SCROLL CURSOR FOR {query}"))).await?;
            }
            let wanted = ROWS_AT_ONCE - carried.len();
            let fetch = sqlx::query(AssertSqlSafe(format!("FETCH {wanted} FROM {cursor}"))).persistent(false);
            let rows = fetch.fetch_all(&mut *conn).await?;
            if rows.len() < wanted {
                *self = Self { source: self.source + 1, is_open: false };
            }
            carried.extend(rows.iter().map(read).collect::<Result<Vec<_>>>()?);
        }
        Ok(carried)
    }
}
