//! Replays the log in a database, to compare the derived tables with it or to write them again.

use std::collections::BTreeMap;

use anyhow::Context;
use tokio::runtime::Runtime;

use super::{Finding, Verified, Verifier, checksums::Checksums, differs, queue::Queue};
use crate::{
    log::{Action, Draft, Entry, EntryKind, Head, ReadError, Transcript},
    model::Id,
    store::{
        Conn,
        connect::Database,
        derived::{self, Implied, Rebuild, Tables},
        transcripts::Transcripts,
    },
    time::Instant,
};

/// Hears of each entry reached, and of the last one.
type Progress<'p> = &'p dyn Fn(u64, u64);

impl Verifier<'_> {
    /// Also compares what the service would answer from with what the log says.
    pub fn database(&self, url: &str, progress: Progress) -> Result<Verified, Finding> {
        let (runtime, mut checksums) = (runtime()?, Checksums::new()?);
        let opened = runtime.block_on(async {
            let mut conn = Database::open_as_is(url).await?;
            Tables::read(&mut conn, |row| checksums.add(row)).await.map(|tables| (conn, tables))
        });
        let (mut conn, mut tables) = opened.context("cannot read the database")?;
        let (head, upgrade) = (tables.head, tables.upgrade);
        let each = |implied| checksums.expect(implied, &mut tables);
        let verified = self.replay_stored(&runtime, &mut conn, (head, upgrade), progress, each)?;
        checksums.first_difference(&tables).map_or(Ok(verified), Err)
    }

    /// Derives the tables again, and records that it did. If the log does not verify, nothing changes.
    pub fn rebuild(&self, url: &str, now: fn() -> Instant, progress: Progress) -> Result<Verified, Finding> {
        let runtime = runtime()?;
        let opened = runtime.block_on(async {
            Database::migrate_and_open(url).await?.close().await;
            anyhow::Ok((Rebuild::begin(Database::open_as_is(url).await?).await?, Database::open_as_is(url).await?))
        });
        let (mut rebuild, mut conn) = opened?;
        let (head, upgrade) = (rebuild.head, rebuild.upgrade);
        let each = |implied| Ok(runtime.block_on(rebuild.add(implied))?);
        let verified = self.replay_stored(&runtime, &mut conn, (head, upgrade), progress, each)?;
        let mut note = Draft::new(&head, "dateline rebuild", now());
        note.add_entry(Entry::note(EntryKind::Rebuild, "the derived tables were written again from the log"));
        runtime.block_on(rebuild.finish(note.seal(Action::Note, self.zones[0].version())))?;
        Ok(verified)
    }

    /// `head` and `upgrade` are what the database says of its log.
    fn replay_stored(
        &self,
        runtime: &Runtime,
        conn: &mut Conn,
        (head, upgrade): (Head, Id),
        progress: Progress,
        mut each: impl FnMut(Implied) -> anyhow::Result<()>,
    ) -> Result<Verified, Finding> {
        let (mut transcripts, mut act) = (Transcripts::until(head.seq), Transcript::default());
        let stretches = std::iter::from_fn(|| match runtime.block_on(transcripts.more(conn)) {
            Ok(parts) => (!parts.is_empty()).then(|| parts.into_iter().filter_map(|it| act.add(it)).map(Ok).collect()),
            Err(error) => Some(vec![Err(ReadError::Io(std::io::Error::other(error)))]),
        });
        let (mut last_upgrade, mut pinned, mut queue) = (Id(0), BTreeMap::new(), Queue::new()?);
        let (verified, reached) = self.run(stretches.flatten(), &mut |mut implied| {
            progress(implied.sealed.head.seq, head.seq);
            if let Action::Upgrade(upgrade) = &implied.sealed.act.action {
                (last_upgrade, pinned) = (implied.sealed.act.act, upgrade.pinned.clone());
            }
            queue.follow(&mut implied)?;
            each(implied)
        })?;
        if reached != head {
            return Err(differs(reached.seq + 1, "the log in the database does not end where its head says"));
        }
        if last_upgrade != upgrade {
            return Err(Finding::Unproven("the log is intact, but upgrades does not hold what it implies".into()));
        }
        if upgrade.0 > 0 {
            let found = runtime.block_on(derived::pins(conn, upgrade, &pinned)).context("cannot read the database")?;
            if let Some(table) = found.keys().find(|table| found.get(*table) != pinned.get(*table)) {
                return Err(Finding::Unproven(format!(
                    "the log is intact, but {table} does not hold what older rules had left at the upgrade at entry \
                     {upgrade}. Those rows cannot be derived again, so restore them from a backup"
                )));
            }
        }
        Ok(verified)
    }
}

fn runtime() -> anyhow::Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}
