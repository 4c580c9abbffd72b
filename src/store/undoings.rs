//! The acts that took a ruling back.

use super::{Conn, Result, rows::Rows};
use crate::{log::Sealed, model::Id};

pub(super) fn rows(acts: &[Sealed]) -> Rows<'_> {
    let undoings = acts.iter().filter_map(|Sealed { act, .. }| Some((act.action.undoing()?.dlq_id, act.act)));
    Rows::new("undoings", undoings, |_| 0, |(dlq_id, act), row| _ = row.put(dlq_id).put(act))
}

pub async fn acts_on(conn: &mut Conn, dead_letters: &[Id]) -> Result<Vec<Id>> {
    if dead_letters.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_scalar("SELECT act FROM undoings WHERE dlq_id = ANY ($1)").bind(dead_letters).fetch_all(conn).await
}
