//! Stores the writer's groups one at a time, on connections that reads can never take away.

use std::time::{Duration, Instant as Stopwatch};

use sqlx::Connection;
use tokio::{
    sync::{Mutex, MutexGuard, Notify, oneshot},
    time::timeout,
};

use super::{Error, Result};
use crate::{
    log::Head,
    store::{
        self, Conn,
        append::Statement,
        connect::{ANSWER_WITHIN, Database},
    },
};

/// For this long after a commit, its connection is taken to be alive and the log to end where it left it.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// After another replica got in between, neither is taken for granted for this long.
const WARY_FOR: Duration = Duration::from_secs(5);

/// The writes that wait for a shared commit. Dropping a sender tells that write that the commit failed.
pub type Waiters = Vec<oneshot::Sender<Result<()>>>;

#[derive(Default)]
pub struct Committer {
    /// Held while a group is being stored.
    busy: Mutex<()>,
    recent: std::sync::Mutex<Recent>,
    /// Wakes those who wait for this replica's next commit.
    pub committed: Notify,
}

#[derive(Default)]
struct Recent {
    idle: Vec<Conn>,
    stored_at: Option<Stopwatch>,
    overtaken_at: Option<Stopwatch>,
}

/// Decided acts that are next to be stored.
pub struct PendingCommit<'p> {
    committer: &'p Committer,
    _busy: MutexGuard<'p, ()>,
    statement: Statement<'p>,
    in_transaction: bool,
    waiters: Waiters,
}

impl Committer {
    fn recent(&self) -> std::sync::MutexGuard<'_, Recent> {
        self.recent.lock().expect("no one panics while holding it")
    }

    /// Whether a group is being stored, or just was.
    pub fn is_busy(&self) -> bool {
        self.busy.try_lock().is_err() || self.recent().stored_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR)
    }

    /// Whether the next group may be decided on the head that the last one leaves, without asking the database.
    pub fn is_trusted(&self) -> bool {
        self.is_busy() && self.recent().overtaken_at.is_none_or(|at| at.elapsed() > WARY_FOR)
    }

    pub async fn conn(&self, db: &Database) -> Result<Conn> {
        let idle = self.recent().idle.pop();
        match idle {
            Some(conn) => Ok(conn),
            None => Ok(db.writer().await?),
        }
    }

    pub fn keep(&self, conn: Conn) {
        self.recent().idle.push(conn);
    }

    /// Begins a transaction that holds the lock, after the group that is being stored.
    pub async fn begin(&self, db: &Database) -> Result<(Conn, Head)> {
        drop(self.busy.lock().await);
        let idle = self.recent().idle.pop();
        if let Some(mut conn) = idle {
            if let Ok(Ok(head)) = timeout(ANSWER_WITHIN, store::log::begin(&mut conn)).await {
                return Ok((conn, head));
            }
            // It died while it was idle, with or without a word, and so have the others most likely.
            self.recent().idle.clear();
        }
        let mut conn = db.writer().await?;
        let head = store::log::begin(&mut conn).await?;
        Ok((conn, head))
    }

    /// The same on a given connection. False unless the log then ends in `head`.
    pub async fn begin_at(&self, conn: &mut Conn, head: &Head) -> bool {
        drop(self.busy.lock().await);
        store::log::begin(conn).await.is_ok_and(|found| found == *head)
    }

    /// Tells a group's writes that nothing of it was stored, and gives the error for its last one.
    pub fn overtaken(&self, waiters: Waiters) -> Error {
        self.recent().overtaken_at = Some(Stopwatch::now());
        waiters.into_iter().for_each(|waiter| _ = waiter.send(Err(Error::Overtaken)));
        Error::Overtaken
    }

    /// Outside a transaction, the statement has to be a single one, which then commits by itself.
    pub async fn queue<'p>(
        &'p self,
        statement: Statement<'p>,
        in_transaction: bool,
        waiters: Waiters,
    ) -> PendingCommit<'p> {
        PendingCommit { committer: self, _busy: self.busy.lock().await, statement, in_transaction, waiters }
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut self.recent().idle);
        for conn in idle {
            let _ = conn.close().await;
        }
    }
}

impl PendingCommit<'_> {
    pub async fn store(self, mut conn: Conn) -> Result<()> {
        let Self { committer, _busy, statement, in_transaction, waiters } = self;
        if !statement.execute(&mut conn).await? {
            return Err(committer.overtaken(waiters));
        }
        if in_transaction {
            store::log::commit(&mut conn).await?;
        }
        committer.keep(conn);
        committer.recent().stored_at = Some(Stopwatch::now());
        waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
        committer.committed.notify_waiters();
        Ok(())
    }
}
