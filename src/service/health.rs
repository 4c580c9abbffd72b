//! Watches the database, so that nobody waits long for one that has gone silent.
//!
//! A closed connection fails at once by itself. One whose other end has vanished would hang for many minutes.

use std::{
    sync::{
        Arc, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{App, Error, Result};
use crate::store::{self, Conn, connect::ANSWER_WITHIN};

const READY_WITHIN: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_millis(500);
const PROBE_EVERY_WHILE_AWAY: Duration = Duration::from_millis(100);

/// Cancels waiting requests when Postgres stops answering.
#[derive(Default)]
pub struct DatabaseHealth {
    outage: RwLock<CancellationToken>,
    /// From a write that found the disk full, until a check finds room.
    was_full: AtomicBool,
}

impl DatabaseHealth {
    fn outage(&self) -> CancellationToken {
        self.outage.read().expect("no one panics while holding it").clone()
    }

    pub fn is_away(&self) -> bool {
        self.outage().is_cancelled()
    }

    pub(super) fn require(&self) -> Result<()> {
        if self.is_away() { Err(away()) } else { Ok(()) }
    }

    /// Refuses the work while the database is away, and gives it up if the database goes.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.outage().run_until_cancelled(work).await.ok_or_else(away)
    }

    pub(super) fn note_failed_write(&self, error: &Error) {
        self.was_full.fetch_or(matches!(error, Error::DiskFull(_)), Ordering::Relaxed);
    }

    /// A replica that is not ready gets no more writes, so it cannot wait for one of those to succeed.
    async fn require_room(&self, conn: &mut Conn) -> store::Result<()> {
        if self.was_full.load(Ordering::Relaxed) {
            store::probe::require_room(conn).await?;
            self.was_full.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn record(&self, probe: Result<()>) {
        match (probe, self.is_away()) {
            (Ok(()), true) => {
                tracing::info!("the database is back");
                *self.outage.write().expect("no one panics while holding it") = CancellationToken::new();
            }
            (Err(Error::Unavailable(cause) | Error::DiskFull(cause)), false) => {
                tracing::error!(cause, "the database is away");
                self.outage().cancel();
            }
            (Err(Error::Internal(error)), _) => tracing::error!(%error, "the database refused the probe"),
            _ => {}
        }
    }
}

impl App {
    /// Asks on a connection that neither reads nor writes can take.
    pub async fn require_ready(&self) -> Result<()> {
        self.health.require()?;
        if self.stopping.is_cancelled() {
            return Err(Error::Unavailable("the service is shutting down".into()));
        }
        let checked = timeout(READY_WITHIN, async {
            let mut conn = self.db.for_checks().await?;
            // A session that began read-only stays so after the database has been opened again.
            store::probe::require_writable(&mut conn, super::now()).await.inspect_err(|_| conn.close_on_drop())?;
            self.health.require_room(&mut conn).await
        });
        match checked.await {
            Ok(checked) => checked.map_err(|error| match error.into() {
                known @ (Error::DiskFull(_) | Error::Unavailable(_)) => known,
                other => Error::Unavailable(other.to_string()),
            }),
            Err(_) => Err(Error::Unavailable("no answer in time".into())),
        }
    }
}

fn away() -> Error {
    Error::Unavailable("it does not answer the probe".into())
}

/// Goes on while the service drains, since the last writes need it as much as any.
pub async fn keep_probing(app: Arc<App>) {
    let mut kept = None;
    while !app.db.is_closed() {
        let probed = timeout(ANSWER_WITHIN, probe(&app, &mut kept)).await;
        app.health.record(probed.unwrap_or_else(|_| Err(Error::Unavailable("no answer in time".into()))));
        sleep(if app.health.is_away() { PROBE_EVERY_WHILE_AWAY } else { PROBE_EVERY }).await;
    }
}

async fn probe(app: &App, kept: &mut Option<Conn>) -> Result<()> {
    // That one connection has closed says nothing about the database.
    if let Some(conn) = kept.take()
        && let Ok(conn) = ask(conn).await
    {
        *kept = Some(conn);
        return Ok(());
    }
    match app.db.owner().await {
        Ok(conn) => *kept = Some(ask(conn).await?),
        // It has no room for one more connection, so it is there for those that are open.
        Err(store::Error::Database(refusal)) if refusal.code().is_some_and(|code| code == "53300") => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

async fn ask(mut conn: Conn) -> Result<Conn> {
    let sessions = store::probe::end_stuck_sessions(&mut conn).await?;
    if sessions > 0 {
        tracing::warn!(sessions, "ended the session of a replica that held a lock and had gone silent");
    }
    Ok(conn)
}
