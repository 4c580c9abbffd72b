//! Raises the log's rules version when a release with newer rules first starts on it.

use std::sync::Arc;

use crate::{
    engine::Command,
    log::{Action, Checkpoint, Entry, EntryKind, RULES_VERSION, Upgrade},
    service::{App, Error, Result, now},
    store,
    writer::CommitMode,
};

/// Must come before any other write. Of several replicas that start together, the first to get the lock does it.
pub async fn run(app: &Arc<App>) -> Result<()> {
    if !app.read().await?.head.needs_upgrade() {
        return Ok(());
    }
    let signer = app.clone();
    let write = app.writer.write(CommitMode::Alone, |tx| {
        Box::pin(async move {
            let head = *tx.head();
            if !head.needs_upgrade() {
                return Ok(());
            }
            let (release, from) = (env!("CARGO_PKG_VERSION"), head.rules_version);
            let detail = format!("dateline {release} raised the rules version from {from} to {RULES_VERSION}");
            let upgrade = Upgrade { checkpoint: signer.signing_key.sign(&head, now()), pinned: Default::default() };
            let entry = Entry::note(EntryKind::Upgrade, &detail);
            tx.execute(Command::noted("upgrade", Action::Upgrade(upgrade.into()), entry)).await?;
            tracing::info!(checkpoint_seq = head.seq, "{detail}");
            Ok(())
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
