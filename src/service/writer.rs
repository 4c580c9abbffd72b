//! The one writer. A turn holds the lock on the log's head, appends acts, and commits them or hands them on
//! to the next turn in line, so that waiting batches share a commit. While Postgres stores one group, the next
//! can already be decided.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant as Stopwatch},
};

use sqlx::Connection;
use tokio::{
    sync::{Mutex, MutexGuard, Notify, oneshot},
    time::timeout,
};

use super::{
    App, Error, Result,
    caches::Caches,
    now,
    policies::Rulebook,
    pulse::ANSWER_WITHIN,
    telemetry_tail::{Stored, Telemetry},
};
use crate::{
    audit::{Act, Action, Draft, Entry, Head},
    id::Id,
    inventory::{Line, LineId},
    store::{
        self, Link,
        append::{Appendix, Statement},
    },
    telemetry::Timelines,
};

/// Past this many records, a commit's own cost no longer counts, and waiting for more only adds delay.
const SHARED_RECORDS: usize = 1000;
/// After another replica got in between, for how long no turn runs ahead of the lock.
const WARY_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writer {
    desk: Mutex<Desk>,
    waiting: AtomicUsize,
    /// Groups that have left the desk and are being stored.
    storing: AtomicUsize,
    idle_links: std::sync::Mutex<Vec<Link>>,
    /// Wakes those who wait for this replica's next commit.
    pub committed: Notify,
}

/// Whoever holds it decides.
#[derive(Default)]
struct Desk {
    handed_on: Option<(Link, Group)>,
    caches: Caches,
    failed_at: Option<Stopwatch>,
    overtaken_at: Option<Stopwatch>,
}

/// Acts that will share a commit.
struct Group {
    head: Head,
    /// Until it has the lock: the head that it takes the log to end in.
    assumed: Option<Head>,
    appendix: Appendix,
    records: usize,
    /// The turns that handed their acts on. Dropping a sender tells that turn that its commit failed.
    waiters: Vec<oneshot::Sender<Result<()>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Own,
    Shared,
    Ahead,
}

/// Dropping a turn without `commit` rolls its whole group back.
pub struct Turn<'a> {
    app: &'a App,
    desk: MutexGuard<'a, Desk>,
    pub link: Link,
    group: Group,
    manner: Manner,
    pub rulebook: Arc<Rulebook>,
}

impl App {
    /// For work that may still turn out to be refused, or that is only a trial.
    pub(super) async fn own_turn(&self) -> Result<Turn<'_>> {
        self.next_turn(Manner::Own).await
    }

    /// For work that may share its commit. It must fail only when the database does.
    pub(super) async fn shared_turn(&self) -> Result<Turn<'_>> {
        self.next_turn(Manner::Shared).await
    }

    /// A shared turn that is decided while the group before it is still being stored. It may use `link` only to
    /// read until it has called `lock`, and it fails with `Overtaken` if the log did not end as it assumed.
    pub(super) async fn turn_ahead(&self) -> Result<Turn<'_>> {
        self.next_turn(Manner::Ahead).await
    }

    async fn next_turn(&self, manner: Manner) -> Result<Turn<'_>> {
        let asked_at = Stopwatch::now();
        let in_line = Counted::among(&self.writer.waiting);
        let mut desk = self.writer.desk.lock().await;
        drop(in_line);
        // Those who queued behind a failure would each wait out the same one.
        if desk.handed_on.is_none() && desk.failed_at.is_some_and(|failed_at| failed_at > asked_at) {
            return Err(Error::Unavailable("the write ahead of this one failed".into()));
        }
        let opened = desk.open(self, manner).await;
        let (mut link, group) = opened.inspect_err(|_| desk.failed_at = Some(Stopwatch::now()))?;
        let rulebook = self.rulebook_at(&mut link, group.head.policy_version).await?;
        Ok(Turn { app: self, desk, link, group, manner, rulebook })
    }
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

impl Writer {
    fn idle_links(&self) -> std::sync::MutexGuard<'_, Vec<Link>> {
        self.idle_links.lock().expect("no one panics while holding it")
    }

    pub async fn close(&self) {
        let links = std::mem::take(&mut *self.idle_links());
        for link in links {
            let _ = link.close().await;
        }
    }

    /// Begins a transaction that holds the lock.
    async fn begin(&self, app: &App) -> Result<(Link, Head)> {
        let idle = self.idle_links().pop();
        if let Some(mut link) = idle {
            if let Ok(Ok(head)) = timeout(ANSWER_WITHIN, store::log::begin(&mut link)).await {
                return Ok((link, head));
            }
            // It died while it was idle, with or without a word, and so have the others most likely.
            self.idle_links().clear();
        }
        let mut link = app.db.writer().await?;
        let head = store::log::begin(&mut link).await?;
        Ok((link, head))
    }

    async fn store(
        &self,
        mut link: Link,
        statement: Statement,
        waiters: Vec<oneshot::Sender<Result<()>>>,
    ) -> Result<()> {
        statement.execute(&mut link).await?;
        store::log::commit(&mut link).await?;
        self.idle_links().push(link);
        waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
        self.committed.notify_waiters();
        Ok(())
    }
}

impl Desk {
    async fn open(&mut self, app: &App, manner: Manner) -> Result<(Link, Group)> {
        // A group that nobody waits for any more is from before an outage, and so is its connection.
        let is_awaited = |(_, group): &(Link, Group)| group.waiters.iter().any(|waiter| !waiter.is_closed());
        if let Some((mut link, mut group)) = self.handed_on.take().filter(is_awaited)
            && (manner == Manner::Ahead || self.lock(&mut link, &mut group).await.is_ok())
        {
            if manner != Manner::Own {
                return Ok((link, group));
            }
            let statement = self.close(&mut link, &mut group).await?;
            app.writer.store(link, statement, group.waiters).await?;
        }
        let new =
            |head, assumed| Group { head, assumed, appendix: Appendix::default(), records: 0, waiters: Vec::new() };
        let may_run_ahead = manner == Manner::Ahead
            && app.writer.storing.load(Ordering::SeqCst) > 0
            && !self.caches.telemetry.tail.was_just_moved
            && self.overtaken_at.is_none_or(|overtaken_at| overtaken_at.elapsed() > WARY_FOR);
        if may_run_ahead && self.caches.as_of.is_some() {
            let idle = app.writer.idle_links().pop();
            let link = match idle {
                Some(link) => link,
                None => app.db.writer().await?,
            };
            // Lines that are not yet in the database may now be taken out, so the caches count only once it closes.
            if let Some(head) = self.caches.as_of.take() {
                return Ok((link, new(head, Some(head))));
            }
        }
        let (link, head) = app.writer.begin(app).await?;
        self.caches.keep_if_as_of(head);
        Ok((link, new(head, None)))
    }

    /// Takes the lock for a group that ran ahead. Nothing of it is stored if that fails, so all its turns can try again.
    async fn lock(&mut self, link: &mut Link, group: &mut Group) -> Result<()> {
        let Some(assumed) = group.assumed.take() else { return Ok(()) };
        if store::log::begin(link).await.is_ok_and(|head| head == assumed) {
            return Ok(());
        }
        self.overtaken_at = Some(Stopwatch::now());
        group.waiters.drain(..).for_each(|waiter| _ = waiter.send(Err(Error::Overtaken)));
        Err(Error::Overtaken)
    }

    /// All that storing a group needs the desk for.
    async fn close(&mut self, link: &mut Link, group: &mut Group) -> Result<Statement> {
        let mut appendix = std::mem::take(&mut group.appendix);
        if self.caches.telemetry.tail.has_statements() {
            self.lock(link, group).await?;
        }
        if let Some(last) = appendix.acts.last() {
            appendix.readings = self.caches.telemetry.tail.store(link, last.act.act, last.head.hash).await?;
        }
        let statement = Statement::new(appendix);
        self.lock(link, group).await?;
        // With the lock taken, the group before this one is committed, so its lines may be forgotten.
        self.caches.trim();
        self.caches.as_of = Some(group.head);
        Ok(statement)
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
        let cache = &mut self.desk.caches;
        let mut lines: Vec<Line> =
            ids.into_iter().map(|id| cache.take_line(id).unwrap_or_else(|| Line::new(id.clone()))).collect();
        let unknown = lines.iter_mut().filter(|line| line.reports.is_empty()).collect();
        store::lines::fill(&mut self.link, unknown, self.group.head.seq).await?;
        Ok(lines)
    }

    pub fn keep_lines(&mut self, lines: Vec<Line>) {
        let caches = self.caches_to_change();
        lines.into_iter().for_each(|line| caches.keep_line(line));
    }

    /// For lines that were changed without being taken out of the cache.
    pub fn forget_lines(&mut self, ids: &[LineId]) {
        ids.iter().for_each(|id| drop(self.desk.caches.take_line(id)));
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

    /// From here on `link` is in the transaction that holds the lock. Returns whether it was not before.
    pub async fn lock(&mut self) -> Result<bool> {
        let was_ahead = self.group.assumed.is_some();
        self.desk.lock(&mut self.link, &mut self.group).await.map(|()| was_ahead)
    }

    /// Returns once the acts are durable.
    pub async fn commit(self) -> Result<()> {
        let Self { app: App { writer, .. }, mut desk, mut link, mut group, manner, .. } = self;
        if manner == Manner::Own || group.records >= SHARED_RECORDS || writer.waiting.load(Ordering::SeqCst) == 0 {
            let statement = desk.close(&mut link, &mut group).await?;
            let _storing = Counted::among(&writer.storing);
            // An own turn can change what the caches do not hold, so nobody may run ahead of it.
            let _desk = Some(desk).filter(|_| manner == Manner::Own);
            return writer.store(link, statement, group.waiters).await;
        }
        // A turn is given up only when the database fails it, so the one in line comes, or this one is given up too.
        let (committed, outcome) = oneshot::channel();
        group.waiters.push(committed);
        desk.handed_on = Some((link, group));
        drop(desk);
        outcome.await.unwrap_or(Err(Error::Unavailable("the commit that this write shared failed".into())))
    }

    /// Ends an own turn without storing anything, and keeps the connection.
    pub async fn abandon(mut self) -> Result<()> {
        store::log::rollback(&mut self.link).await?;
        self.app.writer.idle_links().push(self.link);
        Ok(())
    }
}
