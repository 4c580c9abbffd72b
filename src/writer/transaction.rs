//! One write, from the lock to the commit.

use std::sync::{Arc, atomic::Ordering};

use tokio::sync::{OwnedMutexGuard, oneshot};

use super::{
    CommitMode, Error, Result, Writer,
    group::{Group, WriterState},
    now,
    tail::{StoredReadings, Telemetry},
};
use crate::{
    engine::{self, Command, Executed, RecordSource, State},
    inventory::Line,
    log::{Act, Entry, Head, StoredRecords},
    model::{Id, LineId, RecordRef},
    policy::Rulebook,
    store::{self, Conn, compute},
    telemetry::{Archive, Timelines},
};

/// Past this many records, a commit's own cost no longer counts, and waiting for more only adds delay.
const SHARED_RECORDS: usize = 1000;

pub struct Transaction {
    pub(super) writer: Arc<Writer>,
    pub(super) state: OwnedMutexGuard<WriterState>,
    pub conn: Conn,
    pub(super) group: Group,
    pub(super) mode: CommitMode,
    /// As it was when the write began, so an act that changes it must be the write's last.
    pub rulebook: Arc<Rulebook>,
    pub(super) has_changed_state: bool,
}

impl Transaction {
    pub fn head(&self) -> &Head {
        &self.group.head
    }

    /// Decides an act. Unless it changed nothing, it must then be appended.
    pub async fn decide(&mut self, command: Command) -> Result<Executed> {
        let (head, rulebook) = (self.group.head, self.rulebook.clone());
        let executed = engine::execute(command, &head, now(), &rulebook, self).await;
        self.has_changed_state |= !matches!(executed, Err(engine::Error::Refused(_)));
        Ok(executed?)
    }

    /// Seals a decided act onto the chain.
    pub fn append(&mut self, Executed { mut draft, action, .. }: Executed) -> Act {
        assert_eq!(draft.act.0, self.group.head.seq + 1, "entries are gapless");
        draft.carried.extend(self.state.caches.telemetry.tail.take_uncarried());
        let mut sealed = compute(draft.entries.len(), || draft.seal(action, self.rulebook.policy.zones.version()));
        let act = sealed.act.clone();
        self.group.head = sealed.head;
        self.group.records += act.batch().map_or(0, |batch| batch.records as usize).max(act.entries as usize);
        self.group.rows.tallies.absorb(std::mem::take(&mut sealed.tallies));
        self.group.rows.acts.push(sealed);
        act
    }

    pub async fn execute(&mut self, command: Command) -> Result<Act> {
        self.decide(command).await.map(|executed| self.append(executed))
    }

    /// An act of one entry that changes no record.
    pub async fn note(&mut self, actor: &str, entry: Entry) -> Result<Act> {
        self.execute(Command::noted(actor, crate::log::Action::Note, entry)).await
    }

    pub fn append_raw(&mut self, batch: Id, pages: Vec<Vec<u8>>) {
        self.group.rows.raw_pages.extend((0..).zip(pages).map(|(number, page)| (batch, number, page)));
    }

    /// Stores the acts so far without committing them, which bounds the memory of a long write that holds the lock.
    pub async fn flush(&mut self) -> Result<()> {
        self.group.flush(&mut self.conn).await
    }

    /// Leaves no reading in the tail. The segments belong to the next act, which must follow.
    pub async fn move_tail_into_segments(&mut self) -> Result<()> {
        let telemetry = &mut self.state.caches.telemetry;
        telemetry.catch_up(&mut self.conn).await?;
        telemetry.tail.move_into_segments(&mut self.conn, Id(self.group.head.seq + 1)).await?;
        *telemetry = Telemetry::default();
        Ok(())
    }

    /// From here on `conn` is in the transaction that holds the lock. Returns whether it was not before.
    pub async fn lock(&mut self) -> Result<bool> {
        let was_ahead = !self.group.has_lock;
        self.group.lock(&self.writer.committer, &mut self.conn).await.map(|()| was_ahead)
    }

    /// Returns once the acts are durable.
    pub(super) async fn commit(self) -> Result<()> {
        let Self { writer, mut state, mut conn, mut group, mode, .. } = self;
        // A single waiting write does better to be decided while this one is stored.
        let is_queue_short = writer.waiting.load(Ordering::SeqCst) <= 1;
        if mode == CommitMode::Alone || group.records >= SHARED_RECORDS || is_queue_short {
            let rows = state.gather(&writer.committer, &mut conn, &mut group).await?;
            let pending = state.close(&writer.committer, &mut conn, group, &rows).await?;
            // A write that commits alone can change what the caches do not hold, so nobody may run ahead of it.
            let _state = Some(state).filter(|_| mode == CommitMode::Alone);
            return pending.store(conn).await;
        }
        // A write is given up only when the database fails it, so the next one comes, or this one is given up too.
        let (committed, outcome) = oneshot::channel();
        group.waiters.push(committed);
        state.open_group = Some((conn, group));
        drop(state);
        outcome.await.unwrap_or(Err(Error::Unavailable("the commit that this write shared failed")))
    }

    /// Stores nothing of the whole group, and keeps the connection if it still works.
    pub(super) async fn roll_back(mut self) {
        if self.group.has_lock && store::log::rollback(&mut self.conn).await.is_ok() {
            self.writer.committer.keep(self.conn);
        }
    }
}

impl RecordSource for Transaction {
    async fn records(&mut self, records: &[RecordRef]) -> anyhow::Result<StoredRecords> {
        self.conn.records(records).await
    }

    fn compute<T>(records: usize, work: impl FnOnce() -> T) -> T {
        compute(records, work)
    }
}

impl State for Transaction {
    async fn take_lines(&mut self, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        let cache = &mut self.state.caches;
        let mut lines: Vec<Line> =
            ids.into_iter().map(|id| cache.take_line(id).unwrap_or_else(|| Line::new(id.clone()))).collect();
        let unknown = lines.iter_mut().filter(|line| line.is_unseen()).collect();
        store::lines::fill(&mut self.conn, unknown, self.group.head.seq).await?;
        Ok(lines)
    }

    fn put_lines(&mut self, lines: Vec<Line>) {
        // From here until the commit, the caches are ahead of the database.
        self.state.caches.as_of = None;
        lines.into_iter().for_each(|line| self.state.caches.keep_line(line));
    }

    async fn readings(&mut self) -> anyhow::Result<(&mut Timelines, impl Archive)> {
        self.state.caches.telemetry.catch_up(&mut self.conn).await?;
        self.state.caches.as_of = None;
        let Telemetry { timelines, tail } = &mut self.state.caches.telemetry;
        Ok((timelines, StoredReadings { conn: &mut self.conn, tail, is_trial: false }))
    }
}
