//! The one writer. A turn holds the lock on the log's head, appends acts, and commits them or hands them on
//! to the next turn in line, so that waiting batches share a commit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant as Stopwatch,
};

use sqlx::Connection;
use tokio::{
    sync::{Mutex, MutexGuard, Notify, oneshot},
    time::timeout,
};

use super::{
    App, Error, Result,
    cache::Cache,
    now,
    policies::Rulebook,
    pulse::ANSWER_WITHIN,
    telemetry_tail::{Stored, Telemetry},
};
use crate::{
    audit::{Act, Action, Draft, Entry, Hash, Head},
    id::Id,
    inventory::{Line, LineId},
    store::{self, Link, log::Appendix},
    telemetry::Timelines,
};

const LINE_CACHE_BYTES: usize = 128 << 20;
/// Past this many records, a commit's own cost no longer counts, and waiting for more only adds delay.
const SHARED_RECORDS: usize = 1000;

#[derive(Default)]
pub struct Writer {
    desk: Mutex<Desk>,
    waiting: AtomicUsize,
    /// Wakes those who wait for this replica's next commit.
    pub committed: Notify,
}

#[derive(Default)]
struct Desk {
    link: Option<Link>,
    handed_on: Option<(Link, Group)>,
    caches: Caches,
    failed_at: Option<Stopwatch>,
}

/// State as of one head of the log. It is dropped when anyone else has written.
pub struct Caches {
    as_of: Option<Hash>,
    lines: Cache<LineId, Line>,
    telemetry: Telemetry,
}

impl Default for Caches {
    fn default() -> Self {
        Self { as_of: None, lines: Cache::new(LINE_CACHE_BYTES), telemetry: Telemetry::default() }
    }
}

impl Caches {
    fn trim(&mut self) {
        drop(self.lines.trim());
    }

    fn clear(&mut self) {
        self.lines.clear();
        self.telemetry.doubt();
    }
}

/// An open transaction.
struct Group {
    head: Head,
    appendix: Appendix,
    records: usize,
    /// The turns that handed their acts on. Dropping a sender tells that turn that they were not committed.
    waiters: Vec<oneshot::Sender<()>>,
}

/// Dropping a turn without `commit` rolls its whole group back.
pub struct Turn<'a> {
    app: &'a App,
    desk: MutexGuard<'a, Desk>,
    pub link: Link,
    group: Group,
    is_shared: bool,
    pub rulebook: Arc<Rulebook>,
}

impl App {
    /// For work that may share its commit. It must fail only when the database does.
    pub(super) async fn shared_turn(&self) -> Result<Turn<'_>> {
        self.next_turn(true).await
    }

    /// For work that may still turn out to be refused, or that is only a trial.
    pub(super) async fn own_turn(&self) -> Result<Turn<'_>> {
        self.next_turn(false).await
    }

    async fn next_turn(&self, is_shared: bool) -> Result<Turn<'_>> {
        let asked_at = Stopwatch::now();
        let in_line = InLine::join(&self.writer.waiting);
        let mut desk = self.writer.desk.lock().await;
        drop(in_line);
        // Those who queued behind a failure would each wait out the same one.
        if desk.handed_on.is_none() && desk.failed_at.is_some_and(|failed_at| failed_at > asked_at) {
            return Err(Error::Unavailable("the write ahead of this one failed".into()));
        }
        let opened = desk.open(self, is_shared).await;
        let (mut link, group) = opened.inspect_err(|_| desk.failed_at = Some(Stopwatch::now()))?;
        let rulebook = self.rulebook_at(&mut link, group.head.policy_version).await?;
        Ok(Turn { app: self, desk, link, group, is_shared, rulebook })
    }
}

/// Counts a turn as waiting, until it comes or is given up.
struct InLine<'a>(&'a AtomicUsize);

impl<'a> InLine<'a> {
    fn join(waiting: &'a AtomicUsize) -> Self {
        waiting.fetch_add(1, Ordering::SeqCst);
        Self(waiting)
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Writer {
    pub async fn close(&self) {
        if let Some(link) = self.desk.lock().await.link.take() {
            let _ = link.close().await;
        }
    }
}

impl Desk {
    async fn open(&mut self, app: &App, may_join: bool) -> Result<(Link, Group)> {
        let mut kept = self.link.take();
        // A group that nobody waits for any more is from before an outage, and so is its connection.
        let is_awaited = |(_, group): &(Link, Group)| group.waiters.iter().any(|waiter| !waiter.is_closed());
        if let Some((mut link, group)) = self.handed_on.take().filter(is_awaited) {
            if may_join {
                return Ok((link, group));
            }
            self.finish(&mut link, group, app).await?;
            kept = Some(link);
        }
        let begun = match &mut kept {
            Some(link) => timeout(ANSWER_WITHIN, store::log::begin(link)).await.ok().and_then(Result::ok),
            None => None,
        };
        // A kept connection may have died while it was idle, with or without a word.
        let (link, head) = match kept.zip(begun) {
            Some(begun) => begun,
            None => {
                let mut link = app.db.writer().await?;
                let head = store::log::begin(&mut link).await?;
                (link, head)
            }
        };
        if self.caches.as_of != Some(head.hash) {
            self.caches.clear();
            self.caches.as_of = Some(head.hash);
        }
        Ok((link, Group { head, appendix: Appendix::default(), records: 0, waiters: Vec::new() }))
    }

    async fn finish(&mut self, link: &mut Link, mut group: Group, app: &App) -> Result<()> {
        if let Some(last) = group.appendix.acts.last() {
            group.appendix.readings = self.caches.telemetry.tail.store(link, last.act.act, last.head.hash).await?;
        }
        store::log::append(link, &group.appendix).await?;
        store::log::commit(link).await?;
        self.caches.as_of = Some(group.head.hash);
        self.caches.trim();
        for waiter in group.waiters {
            let _ = waiter.send(());
        }
        app.writer.committed.notify_waiters();
        Ok(())
    }
}

impl Turn<'_> {
    pub fn head(&self) -> &Head {
        &self.group.head
    }

    pub fn draft(&self, actor: &str) -> Draft {
        Draft::new(&self.group.head, actor, now())
    }

    /// Takes lines out of the cache, or else reads them. Give back with `keep_lines` those that are to be stored.
    pub async fn lines(&mut self, ids: Vec<&LineId>) -> Result<Vec<Line>> {
        let cache = &mut self.desk.caches.lines;
        let mut lines: Vec<Line> =
            ids.into_iter().map(|id| cache.take(id).unwrap_or_else(|| Line::new(id.clone()))).collect();
        let unknown = lines.iter_mut().filter(|line| line.reports.is_empty()).collect();
        store::lines::fill(&mut self.link, unknown, self.group.head.seq).await?;
        Ok(lines)
    }

    pub fn keep_lines(&mut self, lines: Vec<Line>) {
        let cache = &mut self.caches_to_change().lines;
        for line in lines {
            let bytes = line.weight();
            cache.put(line.id.clone(), line, bytes);
        }
    }

    /// For lines that were changed without being taken out of the cache.
    pub fn forget_lines(&mut self, ids: &[LineId]) {
        ids.iter().for_each(|id| drop(self.desk.caches.lines.take(id)));
    }

    /// What a telemetry posting works on. With timelines of its own it is a trial, and leaves nothing behind.
    pub async fn readings<'t>(
        &'t mut self,
        trial: Option<&'t mut Timelines>,
    ) -> Result<(&'t mut Timelines, Stored<'t>)> {
        self.desk.caches.telemetry.catch_up(&mut self.link).await?;
        let is_trial = trial.is_some();
        if !is_trial {
            self.caches_to_change();
        }
        let Telemetry { timelines, tail } = &mut self.desk.caches.telemetry;
        Ok((trial.unwrap_or(timelines), Stored { link: &mut self.link, tail, is_trial }))
    }

    /// From here until the commit, the caches are ahead of the database.
    fn caches_to_change(&mut self) -> &mut Caches {
        self.desk.caches.as_of = None;
        &mut self.desk.caches
    }

    /// Seals the draft onto the chain. Its entries stay readable in `draft`.
    pub fn append(&mut self, draft: &mut Draft, action: Action) -> Act {
        let mut sealed = draft.seal(action, self.rulebook.policy.zones.version());
        let act = sealed.act.clone();
        self.group.head = sealed.head;
        self.group.records += act.batch().map_or(0, |batch| batch.records as usize).max(act.entries as usize);
        self.group.appendix.tallies.merge(sealed.tallies.drain());
        self.group.appendix.acts.push(sealed);
        act
    }

    /// An act of one entry that changes no record.
    pub fn note(&mut self, actor: &str, entry: Entry) -> Act {
        let mut draft = self.draft(actor);
        draft.add_entry(entry);
        self.append(&mut draft, Action::Note)
    }

    pub fn append_raw(&mut self, batch: Id, pages: Vec<Vec<u8>>) {
        self.group.appendix.raw_pages.extend((0..).zip(pages).map(|(number, page)| (batch, number, page)));
    }

    /// Returns once the acts are durable.
    pub async fn commit(self) -> Result<()> {
        let Self { app, mut desk, mut link, mut group, is_shared, .. } = self;
        if !is_shared || group.records >= SHARED_RECORDS || app.writer.waiting.load(Ordering::SeqCst) == 0 {
            desk.finish(&mut link, group, app).await?;
            desk.link = Some(link);
            return Ok(());
        }
        // A turn is given up only when the database fails it, so the one in line comes, or this one is given up too.
        let (committed, outcome) = oneshot::channel();
        group.waiters.push(committed);
        desk.handed_on = Some((link, group));
        drop(desk);
        outcome.await.or(Err(Error::Unavailable("the commit that this write shared failed".into())))
    }

    /// Ends an own turn without storing anything, and keeps the connection.
    pub async fn abandon(mut self) -> Result<()> {
        store::log::rollback(&mut self.link).await?;
        self.desk.link = Some(self.link);
        Ok(())
    }
}
