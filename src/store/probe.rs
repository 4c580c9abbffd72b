//! The question that tells whether the database answers. It also frees the locks of a replica that has frozen.

use sqlx::{Connection, Executor};

use super::{Conn, Error, Result};
use crate::time::Instant;

/// Postgres's own timeouts miss a session whose client stops halfway through sending or reading a message.
const END_STUCK_SESSIONS: &str = "
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE application_name = current_setting('application_name') AND datname = current_database()
      AND usename = session_user AND wait_event_type = 'Client' AND state_change < now() - interval '10 s'
      AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')";

/// Ends the service's sessions that make others wait while they wait for their own client, and counts them.
pub async fn end_stuck_sessions(conn: &mut Conn) -> Result<i64> {
    sqlx::query_scalar(END_STUCK_SESSIONS).fetch_one(conn).await
}

/// Fails as a write would on a standby, in a read-only database, without the right or by a wrong clock, but writes
/// and awaits nothing.
pub async fn require_writable(conn: &mut Conn, now: Instant) -> Result<()> {
    super::log::head(conn).await?;
    sqlx::query("SELECT refuse_wrong_clock($1)").bind(now).execute(&mut *conn).await?;
    sqlx::query("UPDATE head SET seq = seq WHERE false").execute(conn).await.map(drop)
}

/// Writes 4 MB and takes them back. A small write proves nothing, since it fits into pages that the tables have already.
pub async fn require_room(conn: &mut Conn) -> Result<()> {
    const NOT_PERMITTED: &str = "42501";
    let mut trial = conn.begin().await?;
    let written =
        trial.execute("CREATE TEMP TABLE room AS SELECT repeat('x', 1000) FROM generate_series(1, 4000)").await;
    trial.rollback().await?;
    match written {
        // Then only the next write can tell.
        Err(Error::Database(refusal)) if refusal.code().is_some_and(|code| code == NOT_PERMITTED) => Ok(()),
        written => written.map(drop),
    }
}
