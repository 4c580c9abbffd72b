//! The first answer to each `Idempotency-Key`.

use aws_lc_rs::digest;

use super::{Conn, Result};
use crate::log::Act;

/// The digest of the first request, and its answer.
pub async fn find(conn: &mut Conn, actor: &str, key: &str) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let query = "SELECT request, answer FROM idempotency_keys WHERE actor = $1 AND key = $2";
    sqlx::query_as(query).bind(actor).bind(key).fetch_optional(conn).await
}

pub async fn insert(conn: &mut Conn, batch: &Act, key: &str, request: &[u8], answer: &[u8]) -> Result<()> {
    let query = sqlx::query("INSERT INTO idempotency_keys VALUES ($1, $2, $3, $4, $5)");
    query.bind(&batch.actor).bind(key).bind(request).bind(answer).bind(batch.act).execute(conn).await.map(drop)
}

/// A batch's header has this hash of its row, which ties the row to the chain.
pub fn sha256(key: &str, request: &[u8], answer: &[u8]) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for part in [key.as_bytes(), request, answer] {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(hash.finish())
}
