//! Every version of the policy.

use super::{Conn, Result, from_json, to_json};
use crate::{log::Act, model::Id, policy::Document, time::Instant};

pub struct StoredPolicy {
    pub version: u32,
    pub act: Id,
    pub at: Instant,
    pub actor: String,
    pub document: Document,
}

pub async fn insert(conn: &mut Conn, act: &Act, document: &Document, is_file: bool) -> Result<()> {
    let query = sqlx::query("INSERT INTO policies VALUES ($1, $2, $3, $4, $5, $6)").bind(act.policy_version as i32);
    query
        .bind(act.act)
        .bind(act.at)
        .bind(&act.actor)
        .bind(is_file)
        .bind(to_json(document))
        .execute(conn)
        .await
        .map(drop)
}

/// Up to `limit` versions after `after`, in order.
pub async fn after(conn: &mut Conn, after: u32, limit: usize) -> Result<Vec<StoredPolicy>> {
    let query = "SELECT version, act, at, actor, document FROM policies WHERE version > $1 ORDER BY version LIMIT $2";
    let rows: Vec<(i32, Id, Instant, String, String)> =
        sqlx::query_as(query).bind(i64::from(after)).bind(limit as i64).fetch_all(conn).await?;
    let policies = rows.into_iter().map(|(version, act, at, actor, document)| {
        Ok(StoredPolicy { version: version as u32, act, at, actor, document: from_json(&document)? })
    });
    policies.collect()
}

pub async fn last_file(conn: &mut Conn) -> Result<Option<Document>> {
    let query = sqlx::query_scalar("SELECT document FROM policies WHERE is_file ORDER BY version DESC LIMIT 1");
    query.fetch_optional(conn).await?.map(|document: String| from_json(&document)).transpose()
}
