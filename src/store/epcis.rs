//! EPCIS capture jobs, the events as they were sent, and what is remembered of each.

use serde::{Serialize, de::DeserializeOwned};

use super::{Conn, Result, damaged, from_json, to_json, types::column};
use crate::{
    intake::epcis::{Entry, Event, Key},
    model::Id,
};

pub async fn insert_events(conn: &mut Conn, events: &[Event], texts: &[&str]) -> Result<()> {
    // In one order, so that two documents with the same events cannot deadlock.
    let query =
        "INSERT INTO epcis_events SELECT * FROM unnest($1::bytea[], $2::bytea[]) ORDER BY 1 ON CONFLICT DO NOTHING";
    let (hashes, texts) = (column(events, |event| &event.sha256[..]), column(texts, |text| text.as_bytes()));
    sqlx::query(query).bind(hashes).bind(texts).execute(conn).await.map(drop)
}

pub async fn event(conn: &mut Conn, sha256: &[u8]) -> Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT event FROM epcis_events WHERE sha256 = $1").bind(sha256).fetch_optional(conn).await
}

/// The latest entry of each event that has one of these keys.
pub async fn entries(conn: &mut Conn, keys: &[Key]) -> Result<Vec<Entry>> {
    let query = "
        SELECT DISTINCT ON (event) entry FROM epcis_entries
        WHERE event = ANY (ARRAY(SELECT DISTINCT event FROM epcis_keys WHERE key = ANY ($1)))
        ORDER BY event, batch DESC";
    let entries: Vec<Vec<u8>> = sqlx::query_scalar(query).bind(keys).fetch_all(conn).await?;
    entries.iter().map(|json| serde_json::from_slice(json).map_err(damaged)).collect()
}

/// Takes each entry with its keys that are not stored yet.
pub async fn insert_entries(conn: &mut Conn, batch: Id, entries: &[(Entry, Vec<Key>)]) -> Result<()> {
    let query = "
        WITH keys AS (INSERT INTO epcis_keys SELECT * FROM unnest($1::bigint[], $2::bigint[]) ORDER BY 1)
        INSERT INTO epcis_entries SELECT event, $3, entry FROM unnest($4::bigint[], $5::bytea[]) AS new (event, entry)";
    let events = column(entries, |(entry, _)| entry.key());
    let keyed = entries.iter().zip(&events).flat_map(|((_, keys), event)| keys.iter().map(|key| (*key, *event)));
    let (keys, keyed_events): (Vec<_>, Vec<_>) = keyed.unzip();
    let query = sqlx::query(query).bind(keys).bind(keyed_events).bind(batch).bind(events);
    query.bind(column(entries, |(entry, _)| to_json(entry).into_bytes())).execute(conn).await.map(drop)
}

pub async fn insert_job(conn: &mut Conn, id: &str, actor: &str, job: &impl Serialize) -> Result<()> {
    let query = sqlx::query("INSERT INTO epcis_captures VALUES ($1, $2, $3)");
    query.bind(id).bind(actor).bind(to_json(job)).execute(conn).await.map(drop)
}

pub async fn job<J: DeserializeOwned>(conn: &mut Conn, id: &str, actor: &str) -> Result<Option<J>> {
    let query = sqlx::query_scalar("SELECT job FROM epcis_captures WHERE capture_id = $1 AND actor = $2");
    let job: Option<String> = query.bind(id).bind(actor).fetch_optional(conn).await?;
    job.as_deref().map(from_json).transpose()
}
