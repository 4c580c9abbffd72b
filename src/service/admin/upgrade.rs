//! Raises the log's rules version when a release with newer rules first starts on it.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    engine::Command,
    log::{Action, Checkpoint, Entry, EntryKind, RULES_VERSION, Upgrade},
    model::Id,
    service::{App, Error, Result, ledger::breaks::older::count_breaks_of_older_lines, now},
    store::{self, older::OlderState},
    writer::CommitMode,
};

/// Must come before any other write. Of several replicas that start together, the first to get the lock does it.
pub async fn run(app: &Arc<App>) -> Result<()> {
    let boundary = app.read().await?.head;
    if !boundary.needs_upgrade() {
        return Ok(());
    }
    let (release, from) = (env!("CARGO_PKG_VERSION"), boundary.rules_version);
    tracing::info!(entries = boundary.seq, "upgrading the log from rules version {from} to {RULES_VERSION}");
    let checkpoint = app.signing_key.sign(&boundary, now());
    let write = app.writer.write(CommitMode::Alone, |tx| {
        Box::pin(async move {
            // Only another replica's upgrade can have come in between: the migration has stopped the older release.
            if !tx.head().needs_upgrade() {
                return Ok(());
            }
            store::older::lift_time_limits(&mut tx.conn).await?;
            store::tallies::fold_within(&mut tx.conn).await?;
            count_breaks_of_older_lines(tx).await?;
            tx.move_tail_into_segments().await?;
            let pinned = store::derived::pins(&mut tx.conn, Id(boundary.seq + 1), &BTreeMap::new()).await?;
            let mut action = Action::Upgrade(Upgrade { checkpoint, pinned }.into());
            let mut detail = format!("dateline {release} raised the rules version from {from} to {RULES_VERSION}");
            let mut older = OlderState::default();
            let mut carried = older.more(&mut tx.conn).await?;
            loop {
                let command = Command::noted("upgrade", action, Entry::note(EntryKind::Upgrade, detail));
                let mut executed = tx.decide(command).await?;
                executed.draft.carried = carried;
                tx.append(executed);
                tx.flush().await?;
                carried = older.more(&mut tx.conn).await?;
                if carried.is_empty() {
                    return Ok(());
                }
                (action, detail) = (Action::CarryOver, "more of what older rules left".into());
            }
        })
    });
    write.await
}

/// The one that was signed when the log left this rules version.
pub async fn kept_checkpoint(app: &App, rules_version: u32) -> Result<Checkpoint> {
    let mut view = app.read().await?;
    let upgrade = store::log::upgrade_past(&mut view.conn, rules_version).await?;
    match store::log::acts(&mut view.conn, upgrade.as_slice()).await?.pop().map(|act| act.action) {
        Some(Action::Upgrade(upgrade)) => Ok(upgrade.checkpoint),
        _ => Err(Error::NotFound(format!("the log was never upgraded from rules version {rules_version} or earlier"))),
    }
}
