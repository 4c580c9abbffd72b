//! The operations. They check who may do what, own the transactions, and leave the deciding to the rules.

pub mod access;
pub mod admin;
pub mod audit;
mod error;
pub mod filters;
mod health;
pub mod ingest;
pub mod ledger;
pub mod paging;
mod raw_budget;
mod read_limits;
mod scan;
mod tallies;
pub mod telemetry;
pub mod triage;
pub mod uploads;

use std::{sync::Arc, time::Duration};

use admin::metrics;
pub use error::{Error, Result};
use futures_util::future::BoxFuture;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::writer::now;
use crate::{
    log::{Head, SigningKey},
    policy::Rulebook,
    store::{self, connect::Database},
    time::ZoneRules,
    writer::{CommitMode, Transaction, Trial, Writer},
};

/// The last resort, for a write whose own connection has gone silent while the database answers others.
const WRITE_WITHIN: Duration = Duration::from_secs(120);

pub struct App {
    pub db: Database,
    pub metrics: metrics::Metrics,
    pub health: health::DatabaseHealth,
    pub read_limits: read_limits::ReadLimits,
    /// Cancelled when the service starts to shut down.
    pub stopping: CancellationToken,
    tasks: TaskTracker,
    signing_key: SigningKey,
    writer: Arc<Writer>,
    recent_reads: audit::reads::RecentReads,
    revoked: admin::revocations::Revoked,
    repair_started: tokio::sync::Notify,
}

impl App {
    pub async fn start(db: Database, zones: ZoneRules, signing_key: SigningKey) -> Result<Arc<Self>> {
        let app = Arc::new(Self {
            writer: Writer::new(db.clone(), &zones),
            db,
            metrics: metrics::Metrics::default(),
            health: health::DatabaseHealth::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            signing_key,
            read_limits: read_limits::ReadLimits::default(),
            recent_reads: audit::reads::RecentReads::default(),
            revoked: admin::revocations::Revoked::default(),
            repair_started: tokio::sync::Notify::new(),
        });
        app.read().await?;
        tokio::spawn(health::keep_probing(app.clone()));
        admin::upgrade::run(&app).await?;
        app.tasks.spawn(tallies::keep_folding(app.clone()));
        app.tasks.spawn(audit::reads::keep_counting(app.clone()));
        app.tasks.spawn(triage::repairs::keep_working(app.clone()));
        Ok(app)
    }

    /// Lets running writes finish.
    pub async fn stop(self: &Arc<Self>) {
        self.stopping.cancel();
        audit::reads::record_counts(self).await;
        self.tasks.close();
        self.tasks.wait().await;
        self.writer.close().await;
        self.db.close().await;
    }

    /// A connection, the head that bounds what it reads, and the policy at that head.
    pub async fn read(&self) -> Result<View> {
        self.health.require()?;
        let conn = self.db.reader().await?;
        read_limits::note_connected();
        self.view(conn).await
    }

    /// The same for a write's short look at the log, which no read can keep waiting.
    async fn read_for_write(&self) -> Result<View> {
        self.health.require()?;
        self.view(self.db.for_writes().await?).await
    }

    async fn view(&self, mut conn: sqlx::pool::PoolConnection<sqlx::Postgres>) -> Result<View> {
        let head = store::log::head(&mut conn).await?;
        let rulebook = self.writer.rulebook_from(&mut conn, head.policy_version).await?;
        Ok(View { conn, head, rulebook, has_folded: false })
    }

    /// A write in a transaction of its own. See [`Writer::write`].
    async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Transaction) -> BoxFuture<'_, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let writer = self.writer.clone();
        self.detached(async move { writer.write(CommitMode::Alone, work).await }).await
    }

    /// Runs a write in a task of its own, so that a client who hangs up cannot cancel it halfway.
    async fn detached<T: Send + 'static>(
        self: &Arc<Self>,
        write: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let app = self.clone();
        let write = tracing::Instrument::in_current_span(async move { app.bounded(write).await });
        self.tasks.spawn(write).await.map_err(anyhow::Error::from)?
    }

    /// For work that no client's patience limits: gives it up when the database goes, or after `WRITE_WITHIN`.
    async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::time::timeout(WRITE_WITHIN, self.health.guard(work)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::Unavailable("no answer in time".into())))?;
        outcome.inspect_err(|error| self.health.note_failed_write(error))
    }
}

/// The database as it stood at one head.
pub struct View {
    conn: sqlx::pool::PoolConnection<sqlx::Postgres>,
    head: Head,
    rulebook: Arc<Rulebook>,
    has_folded: bool,
}

impl View {
    fn trial(&self) -> Trial {
        Trial::new(self.head, self.rulebook.clone())
    }
}
