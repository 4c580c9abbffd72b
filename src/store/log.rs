//! The head of the log, the lock on it, and finding acts again.

use sqlx::{AssertSqlSafe, Row, postgres::PgRow};

use super::{Conn, Result, damaged, from_json, types::column};
use crate::{
    log::{Act, Hash, Head},
    model::Id,
    time::Instant,
};

fn head_from(row: &PgRow) -> Result<Head> {
    Ok(Head {
        seq: row.try_get::<i64, _>("seq")? as u64,
        hash: row.try_get("hash")?,
        changes: row.try_get::<i64, _>("changes")? as u64,
        disputes: row.try_get::<i64, _>("disputes")? as u64,
        policy_version: row.try_get::<i32, _>("policy_version")? as u32,
        at: row.try_get("at")?,
        rules_version: row.try_get::<i32, _>("rules_version")? as u32,
    })
}

/// Everything up to this head is committed and visible.
pub async fn head(conn: &mut Conn) -> Result<Head> {
    head_from(&sqlx::query("SELECT *, settled(seq) FROM head").fetch_one(conn).await?)
}

/// Begins a transaction as the one writer.
pub async fn begin(conn: &mut Conn) -> Result<Head> {
    let rows = sqlx::raw_sql("BEGIN; SELECT *, settled(seq) FROM head FOR UPDATE").fetch_all(conn).await?;
    head_from(rows.first().ok_or(sqlx::Error::RowNotFound)?)
}

pub async fn commit(conn: &mut Conn) -> Result<()> {
    sqlx::raw_sql("COMMIT").execute(conn).await.map(drop)
}

pub async fn rollback(conn: &mut Conn) -> Result<()> {
    sqlx::raw_sql("ROLLBACK").execute(conn).await.map(drop)
}

/// An act's row, with its header as it is hashed.
#[derive(sqlx::FromRow)]
pub struct StoredAct {
    pub act: Id,
    #[sqlx(try_from = "i64")]
    pub last_seq: u64,
    #[sqlx(try_from = "i64")]
    pub last_change: u64,
    pub at: Instant,
    pub hash: Hash,
    pub header: String,
}

pub async fn acts(conn: &mut Conn, numbers: &[Id]) -> Result<Vec<Act>> {
    let headers =
        sqlx::query_scalar("SELECT header FROM acts WHERE act = ANY($1)").bind(numbers).fetch_all(conn).await?;
    headers.iter().map(|header: &String| from_json(header)).collect()
}

pub async fn acts_from(conn: &mut Conn, first: u64, last: u64, limit: i64) -> Result<Vec<StoredAct>> {
    let query = "SELECT * FROM acts WHERE act BETWEEN $1 AND $2 ORDER BY act LIMIT $3";
    sqlx::query_as(query).bind(first as i64).bind(last as i64).bind(limit).fetch_all(conn).await
}

/// The act that holds this entry, or the last act if there is no such entry yet.
pub async fn act_holding(conn: &mut Conn, seq: u64) -> Result<Option<StoredAct>> {
    let seq = i64::try_from(seq).map_err(damaged)?;
    sqlx::query_as("SELECT * FROM acts WHERE act <= $1 ORDER BY act DESC LIMIT 1").bind(seq).fetch_optional(conn).await
}

/// An act that a wrong clock dated ahead of the head does not stand for the present.
pub async fn last_act_until(conn: &mut Conn, instant: Instant) -> Result<Option<StoredAct>> {
    let query = "SELECT * FROM acts WHERE at <= least($1, (SELECT at FROM head)) ORDER BY at DESC, act DESC LIMIT 1";
    sqlx::query_as(query).bind(instant).fetch_optional(conn).await
}

/// The compressed pages with these batches and page numbers.
pub async fn raw_pages(conn: &mut Conn, wanted: &[(Id, i32)]) -> Result<Vec<(Id, i32, Vec<u8>)>> {
    let query = "SELECT batch, page, records FROM raw_pages
                 WHERE batch = ANY($1) AND (batch, page) IN (SELECT unnest($1), unnest($2::int4[]))";
    sqlx::query_as(query).bind(column(wanted, |it| it.0)).bind(column(wanted, |it| it.1)).fetch_all(conn).await
}

/// A table of pages that are numbered within their act.
#[derive(Clone, Copy)]
pub enum ActPages {
    Raw,
    Carried,
}

/// The pages from this act and page number on, until they pass `bytes`.
pub async fn pages_from(
    conn: &mut Conn,
    pages: ActPages,
    from: (Id, i32),
    last: Id,
    bytes: usize,
) -> Result<Vec<(Id, i32, Vec<u8>)>> {
    let table = match pages {
        ActPages::Raw => "raw_pages",
        ActPages::Carried => "carried_pages",
    };
    let query = format!(
        "SELECT act, page, bytes FROM (
            SELECT *, sum(length(bytes)) OVER (ORDER BY act, page) - length(bytes) AS before FROM (
                SELECT * FROM {table} AS pages (act, page, bytes)
                WHERE (act, page) >= ($1, $2) AND act <= $3 ORDER BY act, page LIMIT 128
            ) AS next
        ) AS summed
        WHERE before < $4 ORDER BY act, page"
    );
    sqlx::query_as(AssertSqlSafe(query)).bind(from.0).bind(from.1).bind(last).bind(bytes as i64).fetch_all(conn).await
}

/// Each of these entries with the act that holds it.
pub async fn places(conn: &mut Conn, seqs: &[u64]) -> Result<Vec<(u64, Id)>> {
    let query = "SELECT seq, (SELECT max(act) FROM acts WHERE act <= seq) FROM unnest($1::int8[]) AS seq";
    let rows: Vec<(i64, Id)> = sqlx::query_as(query).bind(column(seqs, |seq| *seq as i64)).fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(seq, act)| (seq as u64, act)).collect())
}

/// The act that first raised the log above this rules version.
pub async fn upgrade_past(conn: &mut Conn, rules_version: u32) -> Result<Option<Id>> {
    let query = sqlx::query_scalar("SELECT min(act) FROM upgrades WHERE rules_version > $1");
    query.bind(i64::from(rules_version)).fetch_one(conn).await
}

/// 0 if there was none.
pub async fn last_upgrade(conn: &mut Conn) -> Result<Id> {
    sqlx::query_scalar("SELECT coalesce(max(act), 0) FROM upgrades").fetch_one(conn).await
}

pub async fn hashes(conn: &mut Conn, acts: &[Id]) -> Result<Vec<(Id, Hash)>> {
    sqlx::query_as("SELECT act, hash FROM acts WHERE act = ANY($1)").bind(acts).fetch_all(conn).await
}
