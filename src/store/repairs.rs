//! Repair jobs. They change only under the writer's lock, so any replica may carry one on.

use serde::{Serialize, de::DeserializeOwned};

use super::{Link, Result, from_json, to_json};
use crate::id::Id;

pub async fn put(link: &mut Link, id: Id, status: &str, job: &impl Serialize) -> Result<()> {
    let query = "INSERT INTO repairs VALUES ($1, $2, $3)
                 ON CONFLICT (repair_id) DO UPDATE SET status = excluded.status, job = excluded.job";
    sqlx::query(query).bind(id).bind(status).bind(to_json(job)).execute(link).await.map(drop)
}

pub async fn get<J: DeserializeOwned>(link: &mut Link, id: Id) -> Result<Option<J>> {
    let job = sqlx::query_scalar("SELECT job FROM repairs WHERE repair_id = $1").bind(id).fetch_optional(link).await?;
    job.map(|job: String| from_json(&job)).transpose()
}

pub async fn oldest_running<J: DeserializeOwned>(link: &mut Link) -> Result<Option<J>> {
    let query = sqlx::query_scalar("SELECT job FROM repairs WHERE status = 'running' ORDER BY repair_id LIMIT 1");
    query.fetch_optional(link).await?.map(|job: String| from_json(&job)).transpose()
}

/// Newest first.
pub async fn before<J: DeserializeOwned>(link: &mut Link, before: Id, limit: usize) -> Result<Vec<J>> {
    let query = sqlx::query_scalar("SELECT job FROM repairs WHERE repair_id < $1 ORDER BY repair_id DESC LIMIT $2");
    query.bind(before).bind(limit as i64).fetch_all(link).await?.iter().map(|job: &String| from_json(job)).collect()
}
