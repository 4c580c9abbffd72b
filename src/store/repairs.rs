//! Repair jobs. They change only under the writer's lock, so any replica may carry one on.

use serde::{Serialize, de::DeserializeOwned};

use super::{Conn, Result, from_json, to_json};
use crate::{log::AskedRepair, model::Id};

pub async fn put(conn: &mut Conn, id: Id, status: &str, job: &impl Serialize) -> Result<()> {
    let query = "INSERT INTO repairs VALUES ($1, $2, $3)
                 ON CONFLICT (repair_id) DO UPDATE SET status = excluded.status, job = excluded.job";
    sqlx::query(query).bind(id).bind(status).bind(to_json(job)).execute(conn).await.map(drop)
}

pub(super) fn asked(job: &str) -> Result<AskedRepair> {
    #[derive(serde::Deserialize)]
    struct Job {
        repair: AskedRepair,
    }
    from_json(job).map(|job: Job| job.repair)
}

pub async fn get<J: DeserializeOwned>(conn: &mut Conn, id: Id) -> Result<Option<J>> {
    let job = sqlx::query_scalar("SELECT job FROM repairs WHERE repair_id = $1").bind(id).fetch_optional(conn).await?;
    job.map(|job: String| from_json(&job)).transpose()
}

pub async fn oldest_running<J: DeserializeOwned>(conn: &mut Conn) -> Result<Option<J>> {
    let query = sqlx::query_scalar("SELECT job FROM repairs WHERE status = 'running' ORDER BY repair_id LIMIT 1");
    query.fetch_optional(conn).await?.map(|job: String| from_json(&job)).transpose()
}

/// Newest first.
pub async fn before<J: DeserializeOwned>(
    conn: &mut Conn,
    before: Id,
    status: Option<&str>,
    limit: usize,
) -> Result<Vec<J>> {
    let query = sqlx::query_scalar(
        "SELECT job FROM repairs WHERE repair_id < $1 AND status = coalesce($3, status) ORDER BY repair_id DESC LIMIT $2",
    );
    query
        .bind(before)
        .bind(limit as i64)
        .bind(status)
        .fetch_all(conn)
        .await?
        .iter()
        .map(|job: &String| from_json(job))
        .collect()
}
