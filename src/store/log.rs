//! The head of the log, appending acts to it, and finding them again.

use itertools::Itertools;
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow, types::PgRange},
    query::Query,
};

use super::{Link, Result, damaged, dead_letters, from_json, telemetry::TailRow, types::column};
use crate::{
    audit::{Act, Hash, Head, Page, Sealed, Tallies},
    id::Id,
    time::Instant,
};

/// What one commit appends.
#[derive(Default)]
pub struct Appendix {
    pub acts: Vec<Sealed>,
    pub raw_pages: Vec<(Id, i32, Vec<u8>)>,
    pub tallies: Tallies,
    pub readings: Vec<TailRow>,
}

fn head_from(row: &PgRow) -> Result<Head> {
    Ok(Head {
        seq: row.try_get::<i64, _>("seq")? as u64,
        hash: row.try_get("hash")?,
        changes: row.try_get::<i64, _>("changes")? as u64,
        disputes: row.try_get::<i64, _>("disputes")? as u64,
        policy_version: row.try_get::<i32, _>("policy_version")? as u32,
        at: row.try_get("at")?,
    })
}

/// Everything up to this head is committed and visible.
pub async fn head(link: &mut Link) -> Result<Head> {
    head_from(&sqlx::query("SELECT *, settled(seq) FROM head").fetch_one(link).await?)
}

/// Begins a transaction as the one writer.
pub async fn begin(link: &mut Link) -> Result<Head> {
    let rows = sqlx::raw_sql("BEGIN; SELECT *, settled(seq) FROM head FOR UPDATE").fetch_all(link).await?;
    head_from(rows.first().ok_or(sqlx::Error::RowNotFound)?)
}

pub async fn commit(link: &mut Link) -> Result<()> {
    sqlx::raw_sql("COMMIT").execute(link).await.map(drop)
}

pub async fn rollback(link: &mut Link) -> Result<()> {
    sqlx::raw_sql("ROLLBACK").execute(link).await.map(drop)
}

/// One statement, because for a small batch the round trips are most of the cost.
const APPEND: &str = "
    WITH new_acts AS (
        INSERT INTO acts SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::timestamptz[], $5::bytea[], $6::text[])
    ), new_entries AS (
        INSERT INTO audit_pages SELECT first, last, act, days, instants, tags::int4[], lines
        FROM unnest($7::int8[], $8::int8[], $9::int8[], $10::int8range[], $11::int8range[], $12::text[], $13::text[])
            AS page (first, last, act, days, instants, tags, lines)
    ), new_changes AS (
        INSERT INTO change_pages SELECT first, last, act, days, instants, tags::int4[], lines
        FROM unnest($14::int8[], $15::int8[], $16::int8[], $17::int8range[], $18::int8range[], $19::text[], $20::text[])
            AS page (first, last, act, days, instants, tags, lines)
    ), outdated AS (
        INSERT INTO superseded SELECT unnest($21::int8[]), unnest($22::int8[])
    ), new_records AS (
        INSERT INTO raw_pages SELECT unnest($23::int8[]), unnest($24::int4[]), unnest($25::bytea[])
    ), new_facts AS (
        INSERT INTO line_facts SELECT unnest($26::int8[]), unnest($27::int8[]), unnest($28::int4[]), unnest($29::bytea[])
    ), new_readings AS (
        INSERT INTO telemetry_tail SELECT $1[cardinality($1)], part, devices::int4[], lines
        FROM unnest($37::text[], $38::text[]) WITH ORDINALITY AS tail (devices, lines, part)
    ), counted AS (
        INSERT INTO tally_tail SELECT $30::bytea WHERE $30 IS NOT NULL
    )
    UPDATE head SET seq = $31, hash = $32, changes = $33, disputes = $34, policy_version = $35, at = $36";

pub async fn append(link: &mut Link, appendix: &Appendix) -> Result<()> {
    let Appendix { acts, raw_pages, tallies, readings } = appendix;
    let Some(Sealed { head, .. }) = acts.last() else { return Ok(()) };
    let superseded = || acts.iter().flat_map(|sealed| &sealed.superseded);
    let facts = acts.iter().flat_map(|sealed| sealed.facts.iter().map(|facts| (sealed.act.act, facts))).collect_vec();
    let query = sqlx::query(APPEND)
        .bind(column(acts, |sealed| sealed.act.act))
        .bind(column(acts, |sealed| sealed.head.seq as i64))
        .bind(column(acts, |sealed| sealed.head.changes as i64))
        .bind(column(acts, |sealed| sealed.act.at))
        .bind(column(acts, |sealed| &sealed.head.hash[..]))
        .bind(column(acts, |sealed| sealed.header.as_str()));
    let query = bind_pages(query, acts, |sealed| &sealed.entries);
    let query = bind_pages(query, acts, |sealed| &sealed.changes)
        .bind(column(superseded(), |(change, _)| *change as i64))
        .bind(column(superseded(), |(_, by)| *by as i64))
        .bind(column(raw_pages, |(batch, ..)| *batch))
        .bind(column(raw_pages, |(_, page, _)| *page))
        .bind(column(raw_pages, |(.., records)| records.as_slice()))
        .bind(column(&facts, |(_, facts)| facts.key))
        .bind(column(&facts, |(act, _)| *act))
        .bind(column(&facts, |(_, facts)| facts.sku_key))
        .bind(column(&facts, |(_, facts)| facts.bytes.as_slice()))
        .bind(tallies.encode())
        .bind(head.seq as i64)
        .bind(head.hash)
        .bind(head.changes as i64)
        .bind(head.disputes as i64)
        .bind(head.policy_version as i32)
        .bind(head.at)
        .bind(column(readings, |row| format!("{{{}}}", row.devices.iter().format(","))))
        .bind(column(readings, |row| row.lines.as_str()));
    query.execute(&mut *link).await?;
    dead_letters::put(link, acts).await
}

fn bind_pages<'q>(
    query: Query<'q, Postgres, PgArguments>,
    acts: &[Sealed],
    of: impl Fn(&Sealed) -> &Vec<Page>,
) -> Query<'q, Postgres, PgArguments> {
    let pages = acts.iter().flat_map(|sealed| of(sealed).iter().map(|page| (sealed.act.act, page))).collect_vec();
    query
        .bind(column(&pages, |(_, page)| page.first as i64))
        .bind(column(&pages, |(_, page)| page.last as i64))
        .bind(column(&pages, |(act, _)| *act))
        .bind(column(&pages, |(_, page)| page.days.map(|(low, high)| PgRange::from(i64::from(low.0)..=high.0.into()))))
        .bind(column(&pages, |(_, page)| page.instants.map(|(low, high)| PgRange::from(low.0..=high.0))))
        .bind(column(&pages, |(_, page)| format!("{{{}}}", page.tags.iter().format(","))))
        .bind(column(&pages, |(_, page)| page.lines.as_str()))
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

pub async fn acts(link: &mut Link, numbers: &[Id]) -> Result<Vec<Act>> {
    let headers =
        sqlx::query_scalar("SELECT header FROM acts WHERE act = ANY($1)").bind(numbers).fetch_all(link).await?;
    headers.iter().map(|header: &String| from_json(header)).collect()
}

pub async fn acts_from(link: &mut Link, first: u64, last: u64, limit: i64) -> Result<Vec<StoredAct>> {
    let query = "SELECT * FROM acts WHERE act BETWEEN $1 AND $2 ORDER BY act LIMIT $3";
    sqlx::query_as(query).bind(first as i64).bind(last as i64).bind(limit).fetch_all(link).await
}

/// The act that holds this entry, or the last act if there is no such entry yet.
pub async fn act_holding(link: &mut Link, seq: u64) -> Result<Option<StoredAct>> {
    let seq = i64::try_from(seq).map_err(damaged)?;
    sqlx::query_as("SELECT * FROM acts WHERE act <= $1 ORDER BY act DESC LIMIT 1").bind(seq).fetch_optional(link).await
}

pub async fn last_act_until(link: &mut Link, instant: Instant) -> Result<Option<StoredAct>> {
    let query = "SELECT * FROM acts WHERE at <= $1 ORDER BY at DESC, act DESC LIMIT 1";
    sqlx::query_as(query).bind(instant).fetch_optional(link).await
}

/// The compressed pages with these batches and page numbers.
pub async fn raw_pages(link: &mut Link, wanted: &[(Id, i32)]) -> Result<Vec<(Id, i32, Vec<u8>)>> {
    let query = "SELECT batch, page, records FROM raw_pages
                 WHERE batch = ANY($1) AND (batch, page) IN (SELECT unnest($1), unnest($2::int4[]))";
    sqlx::query_as(query).bind(column(wanted, |it| it.0)).bind(column(wanted, |it| it.1)).fetch_all(link).await
}

pub async fn raw_pages_between(link: &mut Link, first: Id, last: Id) -> Result<Vec<(Id, i32, Vec<u8>)>> {
    let query = "SELECT batch, page, records FROM raw_pages WHERE batch BETWEEN $1 AND $2 ORDER BY batch, page";
    sqlx::query_as(query).bind(first).bind(last).fetch_all(link).await
}

/// Each of these entries with the act that holds it.
pub async fn places(link: &mut Link, seqs: &[u64]) -> Result<Vec<(u64, Id)>> {
    let query = "SELECT seq, (SELECT max(act) FROM acts WHERE act <= seq) FROM unnest($1::int8[]) AS seq";
    let rows: Vec<(i64, Id)> = sqlx::query_as(query).bind(column(seqs, |seq| *seq as i64)).fetch_all(link).await?;
    Ok(rows.into_iter().map(|(seq, act)| (seq as u64, act)).collect())
}
