//! Finds the acts that revoke tokens.

use super::{Conn, Result, from_json};
use crate::{log::Act, model::Id};

/// How many there are, and the last.
pub async fn extent(conn: &mut Conn) -> Result<(i64, Option<Id>)> {
    sqlx::query_as("SELECT count(*), max(act) FROM revocations").fetch_one(conn).await
}

pub async fn after(conn: &mut Conn, after: Id, limit: usize) -> Result<Vec<Act>> {
    let query = "SELECT header FROM revocations JOIN acts USING (act) WHERE act > $1 ORDER BY act LIMIT $2";
    let headers: Vec<String> = sqlx::query_scalar(query).bind(after).bind(limit as i64).fetch_all(conn).await?;
    headers.iter().map(|header| from_json(header)).collect()
}
