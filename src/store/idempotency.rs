//! The first answer to each `Idempotency-Key`.

use super::{Conn, Result};

/// The digest of the first request, and its answer.
pub async fn find(conn: &mut Conn, actor: &str, key: &str) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let query = "SELECT request, answer FROM idempotency_keys WHERE actor = $1 AND key = $2";
    sqlx::query_as(query).bind(actor).bind(key).fetch_optional(conn).await
}

pub async fn insert(conn: &mut Conn, actor: &str, key: &str, request: &[u8], answer: &[u8]) -> Result<()> {
    let query = sqlx::query("INSERT INTO idempotency_keys VALUES ($1, $2, $3, $4)");
    query.bind(actor).bind(key).bind(request).bind(answer).execute(conn).await.map(drop)
}
