//! The question that tells whether the database answers. It also frees the locks of a replica that has frozen.

use super::{Conn, Result};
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
