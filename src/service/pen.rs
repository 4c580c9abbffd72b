//! Stores the writer's groups one at a time, on connections that reads can never take away.

use std::time::{Duration, Instant as Stopwatch};

use sqlx::Connection;
use tokio::{
    sync::{Mutex, MutexGuard, Notify, oneshot},
    time::timeout,
};

use super::{Error, Result, pulse::ANSWER_WITHIN};
use crate::{
    audit::Head,
    store::{self, Link, append::Statement, connect::Database},
};

/// For this long after a commit, its connection is taken to be alive and the log to end where it left it.
const TRUSTED_FOR: Duration = Duration::from_millis(100);
/// After another replica got in between, neither is taken for granted for this long.
const WARY_FOR: Duration = Duration::from_secs(5);

/// The turns that handed their acts on. Dropping a sender tells that turn that its commit failed.
pub type Waiters = Vec<oneshot::Sender<Result<()>>>;

#[derive(Default)]
pub struct Pen {
    /// Held while a group is being stored.
    busy: Mutex<()>,
    notes: std::sync::Mutex<Notes>,
    /// Wakes those who wait for this replica's next commit.
    pub committed: Notify,
}

#[derive(Default)]
struct Notes {
    idle_links: Vec<Link>,
    stored_at: Option<Stopwatch>,
    overtaken_at: Option<Stopwatch>,
}

/// A group whose time to be stored has come.
pub struct Stroke<'p> {
    pen: &'p Pen,
    _busy: MutexGuard<'p, ()>,
    statement: Statement<'p>,
    in_transaction: bool,
    waiters: Waiters,
}

impl Pen {
    fn notes(&self) -> std::sync::MutexGuard<'_, Notes> {
        self.notes.lock().expect("no one panics while holding it")
    }

    /// Whether the next group may be decided on the head that the last one leaves, without asking the database.
    pub fn is_trusted(&self) -> bool {
        let Notes { stored_at, overtaken_at, .. } = *self.notes();
        let is_recent = self.busy.try_lock().is_err() || stored_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR);
        is_recent && overtaken_at.is_none_or(|at| at.elapsed() > WARY_FOR)
    }

    pub async fn link(&self, db: &Database) -> Result<Link> {
        let idle = self.notes().idle_links.pop();
        match idle {
            Some(link) => Ok(link),
            None => Ok(db.writer().await?),
        }
    }

    pub fn keep(&self, link: Link) {
        self.notes().idle_links.push(link);
    }

    /// Begins a transaction that holds the lock, after the group that is being stored.
    pub async fn begin(&self, db: &Database) -> Result<(Link, Head)> {
        drop(self.busy.lock().await);
        let idle = self.notes().idle_links.pop();
        if let Some(mut link) = idle {
            if let Ok(Ok(head)) = timeout(ANSWER_WITHIN, store::log::begin(&mut link)).await {
                return Ok((link, head));
            }
            // It died while it was idle, with or without a word, and so have the others most likely.
            self.notes().idle_links.clear();
        }
        let mut link = db.writer().await?;
        let head = store::log::begin(&mut link).await?;
        Ok((link, head))
    }

    /// The same on a given connection. False unless the log then ends in `head`.
    pub async fn begin_at(&self, link: &mut Link, head: &Head) -> bool {
        drop(self.busy.lock().await);
        store::log::begin(link).await.is_ok_and(|found| found == *head)
    }

    /// Tells a group's turns that nothing of it was stored, and gives the error for its last one.
    pub fn overtaken(&self, waiters: Waiters) -> Error {
        self.notes().overtaken_at = Some(Stopwatch::now());
        waiters.into_iter().for_each(|waiter| _ = waiter.send(Err(Error::Overtaken)));
        Error::Overtaken
    }

    /// Outside a transaction, the statement has to be a single one, which then commits by itself.
    pub async fn take<'p>(&'p self, statement: Statement<'p>, in_transaction: bool, waiters: Waiters) -> Stroke<'p> {
        Stroke { pen: self, _busy: self.busy.lock().await, statement, in_transaction, waiters }
    }

    pub async fn close(&self) {
        let links = std::mem::take(&mut self.notes().idle_links);
        for link in links {
            let _ = link.close().await;
        }
    }
}

impl Stroke<'_> {
    pub async fn store(self, mut link: Link) -> Result<()> {
        let Self { pen, _busy, statement, in_transaction, waiters } = self;
        if !statement.execute(&mut link).await? {
            return Err(pen.overtaken(waiters));
        }
        if in_transaction {
            store::log::commit(&mut link).await?;
        }
        pen.keep(link);
        pen.notes().stored_at = Some(Stopwatch::now());
        waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
        pen.committed.notify_waiters();
        Ok(())
    }
}
