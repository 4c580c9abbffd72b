//! EPCIS capture jobs, the events as they were sent, and what is remembered of each.

use serde::{Serialize, de::DeserializeOwned};

use super::{Conn, Result, damaged, from_json, to_json, types::column};
use crate::{
    intake::epcis::{Entry, Event, Key},
    log::{Carried, EpcisEntry},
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

/// The form in which a batch logs an entry, with those of its keys that are not stored yet.
pub fn logged((entry, new_keys): (Entry, Vec<Key>)) -> Carried {
    Carried::EpcisEntry(EpcisEntry { event: entry.key(), entry: to_json(&entry), new_keys })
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
