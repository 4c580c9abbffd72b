//! The operations. They check who may do what, own the transactions, and leave the deciding to the rules.

pub mod access;
pub mod audit_entries;
pub mod audit_log;
pub mod audit_reads;
pub mod batches;
mod caches;
pub mod causes;
pub mod changes;
pub mod closing;
pub mod completeness;
pub mod dead_letters;
pub mod epcis;
mod error;
pub mod explain;
pub mod export;
pub mod filters;
pub mod ingest;
mod inventory_batch;
pub mod layouts;
mod ledger;
pub mod lines;
pub mod metrics;
pub mod movements;
pub mod outcomes;
pub mod paging;
mod pen;
mod phantoms;
pub mod policies;
mod pulse;
pub mod rates;
mod records;
pub mod repairs;
pub mod rulings;
pub mod sample;
mod scan;
pub mod signals;
pub mod summary;
mod tallies;
pub mod telemetry;
pub mod totals;
pub mod transit;
mod writer;

use std::{
    sync::{Arc, RwLock},
    time::Duration,
};

pub use error::{Error, Result};
pub use inventory_batch::InventoryBatch;
pub use telemetry::TelemetryBatch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    audit::{Head, SigningKey},
    policy::Rulebook,
    store::{self, connect::Database},
    time::{Instant, ZoneRules},
};

/// The last resort, for a write whose own connection has gone silent while the database answers others.
const WRITE_WITHIN: Duration = Duration::from_secs(120);

pub struct App {
    pub db: Database,
    pub metrics: metrics::Metrics,
    pub pulse: pulse::Pulse,
    /// Cancelled when the service starts to shut down.
    pub stopping: CancellationToken,
    tasks: TaskTracker,
    signing_key: SigningKey,
    rulebook: RwLock<Arc<Rulebook>>,
    writer: writer::Writer,
    recent_reads: audit_reads::RecentReads,
    repair_started: tokio::sync::Notify,
}

impl App {
    pub async fn start(db: Database, zones: ZoneRules, signing_key: SigningKey) -> Result<Arc<Self>> {
        let app = Arc::new(Self {
            db,
            metrics: metrics::Metrics::default(),
            pulse: pulse::Pulse::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            signing_key,
            rulebook: RwLock::new(Arc::new(Rulebook::empty(&zones))),
            writer: writer::Writer::default(),
            recent_reads: audit_reads::RecentReads::default(),
            repair_started: tokio::sync::Notify::new(),
        });
        app.read().await?;
        tokio::spawn(pulse::keep_probing(app.clone()));
        app.tasks.spawn(tallies::keep_folding(app.clone()));
        app.tasks.spawn(repairs::keep_working(app.clone()));
        Ok(app)
    }

    /// Lets running writes finish.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.writer.pen.close().await;
        self.db.close().await;
    }

    /// A connection, the head that bounds what it reads, and the policy at that head.
    pub async fn read(&self) -> Result<View> {
        self.pulse.require()?;
        let mut link = self.db.reader().await?;
        let head = store::log::head(&mut link).await?;
        let rulebook = self.rulebook_from(&mut link, head.policy_version).await?;
        Ok(View { link, head, rulebook, has_folded: false })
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
        let outcome = tokio::time::timeout(WRITE_WITHIN, self.pulse.guard(work)).await;
        outcome.unwrap_or_else(|_| Err(Error::Unavailable("no answer in time".into())))?
    }
}

pub struct View {
    link: sqlx::pool::PoolConnection<sqlx::Postgres>,
    head: Head,
    rulebook: Arc<Rulebook>,
    has_folded: bool,
}

pub fn now() -> Instant {
    chrono::Utc::now().into()
}

/// Keeps long computing from stalling other requests. For little work the hand-over would cost more than it saves.
fn compute<T>(records: usize, work: impl FnOnce() -> T) -> T {
    if records > 50 { tokio::task::block_in_place(work) } else { work() }
}
