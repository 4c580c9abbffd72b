//! Gathers the writes that share a commit.

use std::time::Instant as Stopwatch;

use super::{
    CommitMode, Error, Result, Writer,
    caches::Caches,
    committer::{Committer, PendingCommit, Waiters},
};
use crate::{
    log::Head,
    store::{
        Conn,
        append::{CommitRows, Statement},
    },
};

/// The caches and the group that is still open. Locked while a write is decided.
#[derive(Default)]
pub struct WriterState {
    pub open_group: Option<(Conn, Group)>,
    pub caches: Caches,
    pub failed_at: Option<Stopwatch>,
}

/// Acts that will share a commit.
pub struct Group {
    pub head: Head,
    /// The head before its first act. Without the lock, that is only assumed.
    follows: Head,
    pub has_lock: bool,
    pub rows: CommitRows,
    pub records: usize,
    pub waiters: Waiters,
}

impl WriterState {
    /// Joins the open group, or starts one.
    pub async fn open(&mut self, Writer { db, committer, .. }: &Writer, mode: CommitMode) -> Result<(Conn, Group)> {
        // A group that nobody waits for any more is from before an outage, and so is its connection.
        let is_awaited = |(_, group): &(Conn, Group)| group.waiters.iter().any(|waiter| !waiter.is_closed());
        if let Some((mut conn, mut group)) = self.open_group.take().filter(is_awaited)
            && (mode == CommitMode::Pipelined || group.lock(committer, &mut conn).await.is_ok())
        {
            if mode != CommitMode::Alone {
                return Ok((conn, group));
            }
            let rows = self.gather(committer, &mut conn, &mut group).await?;
            self.close(committer, &mut conn, group, &rows).await?.store(conn).await?;
        }
        let new = |head, has_lock| Group {
            head,
            follows: head,
            has_lock,
            rows: CommitRows::default(),
            records: 0,
            waiters: Vec::new(),
        };
        let may_run_ahead =
            mode == CommitMode::Pipelined && committer.is_trusted() && !self.caches.telemetry.tail.was_just_moved;
        // Lines that are not yet in the database may now be taken out, so the caches count only once it closes.
        if let Some(head) = self.caches.as_of.take_if(|_| may_run_ahead) {
            return Ok((committer.conn(db).await?, new(head, false)));
        }
        let (conn, head) = committer.begin(db).await?;
        self.caches.keep_if_as_of(head);
        Ok((conn, new(head, true)))
    }

    /// All that a group appends.
    pub async fn gather(&mut self, committer: &Committer, conn: &mut Conn, group: &mut Group) -> Result<CommitRows> {
        let mut rows = std::mem::take(&mut group.rows);
        if self.caches.telemetry.tail.has_statements() {
            group.lock(committer, conn).await?;
        }
        if let Some(last) = rows.acts.last() {
            rows.readings = self.caches.telemetry.tail.store(conn, last.act.act, last.head.hash).await?;
        }
        Ok(rows)
    }

    /// Queues the group to be stored. After this, the next group can be decided.
    pub async fn close<'c>(
        &mut self,
        committer: &'c Committer,
        conn: &mut Conn,
        mut group: Group,
        rows: &'c CommitRows,
    ) -> Result<PendingCommit<'c>> {
        let statement = Statement::new(rows, &group.follows);
        if !statement.is_single() {
            group.lock(committer, conn).await?;
        }
        let pending = committer.queue(statement, group.has_lock, group.waiters).await;
        // The group before this one has been stored by now, so its lines may be forgotten.
        self.caches.trim();
        self.caches.as_of = Some(group.head);
        Ok(pending)
    }
}

impl Group {
    pub async fn flush(&mut self, conn: &mut Conn) -> Result<()> {
        let (rows, follows) = (std::mem::take(&mut self.rows), std::mem::replace(&mut self.follows, self.head));
        assert!(self.has_lock, "only a transaction can be stored in parts");
        Statement::new(&rows, &follows).execute(conn).await?.then_some(()).ok_or(Error::Overtaken)
    }

    /// Takes the lock for a pipelined group. Nothing of it is stored if that fails, so all its writes can try again.
    pub async fn lock(&mut self, committer: &Committer, conn: &mut Conn) -> Result<()> {
        if !self.has_lock && !committer.begin_at(conn, &self.follows).await {
            return Err(committer.overtaken(std::mem::take(&mut self.waiters)));
        }
        self.has_lock = true;
        Ok(())
    }
}
