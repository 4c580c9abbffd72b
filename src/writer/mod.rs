//! The one commit path. A write locks the log's head, executes acts, and commits them, alone or together with the
//! writes that wait behind it. While Postgres stores one group of writes, the next can already be decided.

mod caches;
mod committer;
mod group;
mod tail;
mod transaction;
mod trial;

use std::{
    ops::RangeInclusive,
    sync::{
        Arc, RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant as Stopwatch,
};

use anyhow::anyhow;
use committer::Committer;
use futures_util::future::BoxFuture;
use group::WriterState;
use tokio::sync::{Mutex, futures::Notified};
pub use transaction::Transaction;
pub use trial::Trial;

use crate::{
    engine,
    log::RULES_VERSION,
    model::{Objection, PAGE_LINES},
    policy::{Revision, Rulebook},
    store::{self, Conn, connect::Database},
    time::{Instant, ZoneRules},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A pipelined write assumed a head that the log did not end in. Nothing of it was stored.
    #[error("another write got in between")]
    Overtaken,
    #[error("{0}")]
    Unavailable(&'static str),
    #[error(transparent)]
    Refused(Objection),
    #[error(transparent)]
    Failed(#[from] anyhow::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        match error {
            engine::Error::Refused(objection) => Self::Refused(objection),
            engine::Error::Failed(error) => Self::Failed(error),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommitMode {
    /// In a transaction of its own, so it may run any SQL and be refused at any point.
    Alone,
    /// With other waiting writes. It may be refused only before it has appended an act.
    Shared,
    /// Shared, and decided while the group before it is still being stored. Until it calls `lock` it may only read.
    Pipelined,
}

pub struct Writer {
    db: Database,
    state: Arc<Mutex<WriterState>>,
    /// How many writes wait for `state`.
    waiting: AtomicUsize,
    committer: Committer,
    rulebook: RwLock<Arc<Rulebook>>,
    /// Held while a newer one is read, so that a large catalog is not built by several requests at once.
    loading_rulebook: Mutex<()>,
}

impl Writer {
    pub fn new(db: Database, zones: &ZoneRules) -> Arc<Self> {
        let (state, waiting, committer, loading_rulebook) = Default::default();
        Arc::new(Self {
            db,
            state,
            waiting,
            committer,
            loading_rulebook,
            rulebook: RwLock::new(Rulebook::empty(zones).into()),
        })
    }

    /// Every write goes through here. It returns once all that `work` did is durable, and an error stores none of it.
    pub async fn write<T, E: From<Error>>(
        self: &Arc<Self>,
        mode: CommitMode,
        work: impl FnOnce(&mut Transaction) -> BoxFuture<'_, Result<T, E>>,
    ) -> Result<T, E> {
        let mut tx = self.begin(mode).await?;
        let outcome = work(&mut tx).await;
        // A shared write that is refused may carry the acts of others.
        if outcome.is_ok() || (mode != CommitMode::Alone && !tx.has_changed_state) {
            tx.commit().await?;
        } else {
            tx.roll_back().await;
        }
        outcome
    }

    async fn begin(self: &Arc<Self>, mode: CommitMode) -> Result<Transaction> {
        let asked_at = Stopwatch::now();
        let queued = Counted::among(&self.waiting);
        let mut state = self.state.clone().lock_owned().await;
        drop(queued);
        // Those who queued behind a failure would each wait out the same one.
        if state.open_group.is_none() && state.failed_at.is_some_and(|failed_at| failed_at > asked_at) {
            return Err(Error::Unavailable("the write ahead of this one failed"));
        }
        let opened = state.open(self, mode).await;
        let (mut conn, group) = opened.inspect_err(|_| state.failed_at = Some(Stopwatch::now()))?;
        if group.head.rules_version > RULES_VERSION {
            return Err(Error::Unavailable("a newer release of dateline has upgraded this log"));
        }
        let version = group.head.policy_version;
        let rulebook = self.rulebook_in(&mut conn, version..=version).await?;
        Ok(Transaction { writer: self.clone(), state, conn, group, mode, rulebook, has_changed_state: false })
    }

    /// Whether this replica is writing, or just was.
    pub fn is_busy(&self) -> bool {
        self.committer.is_busy() || self.state.try_lock().is_err()
    }

    /// Resolves at this replica's next commit.
    pub fn next_commit(&self) -> Notified<'_> {
        self.committer.committed.notified()
    }

    pub async fn close(&self) {
        self.committer.close().await;
    }

    /// The last one that this replica saw. Another replica may have stored a newer one.
    pub fn known_rulebook(&self) -> Arc<Rulebook> {
        self.rulebook.read().expect("no one panics while holding it").clone()
    }

    /// That version or a later one.
    pub async fn rulebook_from(&self, conn: &mut Conn, version: u32) -> Result<Arc<Rulebook>> {
        self.rulebook_in(conn, version..=u32::MAX).await
    }

    /// The known one if it will do, and else the first of these versions.
    async fn rulebook_in(&self, conn: &mut Conn, versions: RangeInclusive<u32>) -> Result<Arc<Rulebook>> {
        let known_if_fit = || Some(self.known_rulebook()).filter(|known| versions.contains(&known.policy.version));
        if let Some(known) = known_if_fit() {
            return Ok(known);
        }
        let _loading = self.loading_rulebook.lock().await;
        if let Some(known) = known_if_fit() {
            return Ok(known);
        }
        let (known, version) = (self.known_rulebook(), *versions.start());
        // Only a restored backup takes the version back.
        let mut revision = if known.policy.version < version { known.revise() } else { Revision::default() };
        while revision.version() < version {
            let wanted = Vec::from_iter((revision.version() + 1..=version).take(64));
            let acts = store::amendments::acts_of(conn, &wanted).await?;
            if !acts.iter().map(|act| &act.policy_version).eq(&wanted) {
                return Err(anyhow!("a version of the policy from {} on is missing", wanted[0]).into());
            }
            for act in acts {
                let records = store::amendments::records_of(conn, &act).await?;
                store::compute(records.len() * PAGE_LINES, || act.amend(&mut revision, &records))
                    .map_err(|cause| anyhow!("version {} of the policy is damaged: {cause}", act.policy_version))?;
            }
        }
        let rulebook = revision.check(&known.policy.zones);
        let rulebook = rulebook.map_err(|cause| anyhow!("the stored policy does not fit these zone rules: {cause}"))?;
        let rulebook = Arc::new(rulebook);
        *self.rulebook.write().expect("no one panics while holding it") = rulebook.clone();
        Ok(rulebook)
    }
}

pub fn now() -> Instant {
    chrono::Utc::now().into()
}

/// Counts itself until it is dropped, however that comes about.
struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn among(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::SeqCst);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
