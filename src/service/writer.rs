//! The one writer. A turn holds the lock on the log's head, appends acts, and commits them or hands them on
//! to the next turn in line, so that waiting batches share a commit. While Postgres stores one group, the next
//! can already be decided.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant as Stopwatch,
};

use tokio::sync::{Mutex, MutexGuard, oneshot};

use super::{
    App, Error, Result,
    caches::Caches,
    now,
    pen::{Pen, Stroke, Waiters},
    telemetry::{Stored, Telemetry},
};
use crate::{
    audit::{Act, Action, Draft, Entry, Head},
    id::Id,
    inventory::{Line, LineId},
    policy::Rulebook,
    store::{
        self, Link,
        append::{Appendix, Statement},
    },
    telemetry::Timelines,
};

/// Past this many records, a commit's own cost no longer counts, and waiting for more only adds delay.
const SHARED_RECORDS: usize = 1000;

#[derive(Default)]
pub struct Writer {
    desk: Mutex<Desk>,
    waiting: AtomicUsize,
    pub pen: Pen,
}

/// Whoever holds it decides.
#[derive(Default)]
struct Desk {
    handed_on: Option<(Link, Group)>,
    caches: Caches,
    failed_at: Option<Stopwatch>,
}

/// Acts that will share a commit.
struct Group {
    head: Head,
    /// The head before its first act. Without the lock, that is only assumed.
    follows: Head,
    has_lock: bool,
    appendix: Appendix,
    records: usize,
    waiters: Waiters,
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

impl Desk {
    async fn open(&mut self, app: &App, manner: Manner) -> Result<(Link, Group)> {
        let pen = &app.writer.pen;
        // A group that nobody waits for any more is from before an outage, and so is its connection.
        let is_awaited = |(_, group): &(Link, Group)| group.waiters.iter().any(|waiter| !waiter.is_closed());
        if let Some((mut link, mut group)) = self.handed_on.take().filter(is_awaited)
            && (manner == Manner::Ahead || group.lock(pen, &mut link).await.is_ok())
        {
            if manner != Manner::Own {
                return Ok((link, group));
            }
            let appendix = self.gather(pen, &mut link, &mut group).await?;
            self.close(pen, &mut link, group, &appendix).await?.store(link).await?;
        }
        let new = |head, has_lock| Group {
            head,
            follows: head,
            has_lock,
            appendix: Appendix::default(),
            records: 0,
            waiters: Vec::new(),
        };
        let may_run_ahead = manner == Manner::Ahead && pen.is_trusted() && !self.caches.telemetry.tail.was_just_moved;
        // Lines that are not yet in the database may now be taken out, so the caches count only once it closes.
        if let Some(head) = self.caches.as_of.take_if(|_| may_run_ahead) {
            return Ok((pen.link(&app.db).await?, new(head, false)));
        }
        let (link, head) = pen.begin(&app.db).await?;
        self.caches.keep_if_as_of(head);
        Ok((link, new(head, true)))
    }

    /// All that a group appends.
    async fn gather(&mut self, pen: &Pen, link: &mut Link, group: &mut Group) -> Result<Appendix> {
        let mut appendix = std::mem::take(&mut group.appendix);
        if self.caches.telemetry.tail.has_statements() {
            group.lock(pen, link).await?;
        }
        if let Some(last) = appendix.acts.last() {
            appendix.readings = self.caches.telemetry.tail.store(link, last.act.act, last.head.hash).await?;
        }
        Ok(appendix)
    }

    /// The last that storing a group needs the desk for.
    async fn close<'p>(
        &mut self,
        pen: &'p Pen,
        link: &mut Link,
        mut group: Group,
        appendix: &'p Appendix,
    ) -> Result<Stroke<'p>> {
        let statement = Statement::new(appendix, &group.follows);
        if !statement.is_single() {
            group.lock(pen, link).await?;
        }
        let stroke = pen.take(statement, group.has_lock, group.waiters).await;
        // The group before this one has been stored by now, so its lines may be forgotten.
        self.caches.trim();
        self.caches.as_of = Some(group.head);
        Ok(stroke)
    }
}

impl Group {
    /// Takes the lock for a group that ran ahead. Nothing of it is stored if that fails, so all its turns can try again.
    async fn lock(&mut self, pen: &Pen, link: &mut Link) -> Result<()> {
        if !self.has_lock && !pen.begin_at(link, &self.follows).await {
            return Err(pen.overtaken(std::mem::take(&mut self.waiters)));
        }
        self.has_lock = true;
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

    /// Seals the draft onto the chain.
    pub fn append(&mut self, draft: Draft, action: Action) -> Act {
        let mut sealed = draft.seal(action, self.rulebook.policy.zones.version());
        let act = sealed.act.clone();
        self.group.head = sealed.head;
        self.group.records += act.batch().map_or(0, |batch| batch.records as usize).max(act.entries as usize);
        self.group.appendix.tallies.absorb(std::mem::take(&mut sealed.tallies));
        self.group.appendix.acts.push(sealed);
        act
    }

    /// An act of one entry that changes no record.
    pub fn note(&mut self, actor: &str, entry: Entry) -> Act {
        let mut draft = self.draft(actor);
        draft.add_entry(entry);
        self.append(draft, Action::Note)
    }

    pub fn append_raw(&mut self, batch: Id, pages: Vec<Vec<u8>>) {
        self.group.appendix.raw_pages.extend((0..).zip(pages).map(|(number, page)| (batch, number, page)));
    }

    /// From here on `link` is in the transaction that holds the lock. Returns whether it was not before.
    pub async fn lock(&mut self) -> Result<bool> {
        let was_ahead = !self.group.has_lock;
        self.group.lock(&self.app.writer.pen, &mut self.link).await.map(|()| was_ahead)
    }

    /// Returns once the acts are durable.
    pub async fn commit(self) -> Result<()> {
        let Self { app: App { writer, .. }, mut desk, mut link, mut group, manner, .. } = self;
        // One turn in line does better to be decided while this one is stored.
        let is_line_short = writer.waiting.load(Ordering::SeqCst) <= 1;
        if manner == Manner::Own || group.records >= SHARED_RECORDS || is_line_short {
            let appendix = desk.gather(&writer.pen, &mut link, &mut group).await?;
            let stroke = desk.close(&writer.pen, &mut link, group, &appendix).await?;
            // An own turn can change what the caches do not hold, so nobody may run ahead of it.
            let _desk = Some(desk).filter(|_| manner == Manner::Own);
            return stroke.store(link).await;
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
        self.app.writer.pen.keep(self.link);
        Ok(())
    }
}
