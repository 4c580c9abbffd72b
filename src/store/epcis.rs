//! EPCIS capture jobs, and the events behind reports.

use serde::{Serialize, de::DeserializeOwned};

use super::{Conn, Result, from_json, to_json, types::column};
use crate::intake::epcis::Original;

pub async fn insert_events(conn: &mut Conn, events: &[Original<'_>]) -> Result<()> {
    // In one order, so that two documents with the same events cannot deadlock.
    let query =
        "INSERT INTO epcis_events SELECT * FROM unnest($1::bytea[], $2::bytea[]) ORDER BY 1 ON CONFLICT DO NOTHING";
    let (hashes, texts) = (column(events, |event| &event.sha256[..]), column(events, |event| event.text.as_bytes()));
    sqlx::query(query).bind(hashes).bind(texts).execute(conn).await.map(drop)
}

pub async fn event(conn: &mut Conn, sha256: &[u8]) -> Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT event FROM epcis_events WHERE sha256 = $1").bind(sha256).fetch_optional(conn).await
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
