//! Rulings that wait for a second person.

use foldhash::HashMap;

use super::{Conn, Result, from_json, to_json};
use crate::{log::StoredProposal, model::Id};

pub async fn put(conn: &mut Conn, proposal: &StoredProposal) -> Result<()> {
    let query = "INSERT INTO proposals VALUES ($1, $2, $3, $4) ON CONFLICT (dlq_id)
                 DO UPDATE SET proposal = excluded.proposal, revision = excluded.revision, ruling = excluded.ruling";
    let query = sqlx::query(query).bind(proposal.ruling.dlq_id()).bind(proposal.id).bind(proposal.revision);
    query.bind(to_json(&proposal.ruling)).execute(conn).await.map(drop)
}

/// By the id of their entry, whatever its revision is now.
pub async fn on(conn: &mut Conn, dlq_ids: &[Id]) -> Result<HashMap<Id, StoredProposal>> {
    let query = sqlx::query_as("SELECT dlq_id, proposal, revision, ruling FROM proposals WHERE dlq_id = ANY($1)");
    let rows: Vec<(Id, Id, Id, String)> = query.bind(dlq_ids).fetch_all(conn).await?;
    let proposals = rows.into_iter().map(|(dlq_id, id, revision, ruling)| {
        Ok((dlq_id, StoredProposal { id, revision, ruling: from_json(&ruling)? }))
    });
    proposals.collect()
}

/// The first `limit` entries after this one that have a proposal, of whatever revision.
pub async fn entries_after(conn: &mut Conn, after: Id, limit: usize) -> Result<Vec<Id>> {
    let query = sqlx::query_scalar("SELECT dlq_id FROM proposals WHERE dlq_id > $1 ORDER BY dlq_id LIMIT $2");
    query.bind(after).bind(limit as i64).fetch_all(conn).await
}

pub async fn remove(conn: &mut Conn, dlq_ids: &[Id]) -> Result<()> {
    sqlx::query("DELETE FROM proposals WHERE dlq_id = ANY($1)").bind(dlq_ids).execute(conn).await.map(drop)
}
