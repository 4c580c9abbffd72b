//! Carries running repairs on, one step at a time. Every replica does, and the lock keeps them from doing a step twice.

use std::{sync::Arc, time::Duration};

use super::{Job, RepairStatus};
use crate::{
    log::{Entry, EntryKind},
    model::Id,
    service::{App, Error, Result},
    store,
    writer::{CommitMode, Transaction},
};

pub async fn keep_working(app: Arc<App>) {
    while !app.stopping.is_cancelled() {
        match app.bounded(work(&app)).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "no repair step was taken"),
        }
        let started = tokio::time::timeout(Duration::from_secs(2), app.repair_started.notified());
        app.stopping.run_until_cancelled(started).await;
    }
}

/// False if there was nothing to do. While the database is away a repair waits; any other error ends it.
async fn work(app: &App) -> Result<bool> {
    let Some(job) = store::repairs::oldest_running::<Job>(&mut *app.db.reader().await?).await? else {
        return Ok(false);
    };
    let id = job.repair.repair_id;
    match step(app, job).await {
        Err(Error::Conflict(cause)) => fail(app, id, cause).await?,
        Err(Error::Internal(error)) => {
            tracing::error!(error = format!("{error:#}"), repair_id = id.0, "a repair failed");
            fail(app, id, "an internal error; the service's log has the cause".into()).await?;
        }
        outcome => outcome?,
    }
    Ok(true)
}

async fn step(app: &App, mut job: Job) -> Result<()> {
    let (id, started_from) = (job.repair.repair_id, job.sweep.position());
    // Selecting takes most of the time, and needs no lock.
    let mut view = app.read().await?;
    let command = match job.sweep.is_done() {
        true => None,
        false => Some(job.sweep.next_step(&mut view, id, &mut job.repair.effects).await?),
    };
    let policy_version = view.rulebook.policy.version;
    drop(view);
    app.writer
        .write(CommitMode::Alone, |tx| {
            Box::pin(async move {
                let is_still_due = running(tx, id).await?.is_some_and(|stored| stored.sweep.position() == started_from);
                if !is_still_due || tx.rulebook.policy.version != policy_version {
                    return Ok(());
                }
                if job.bound_to.is_some_and(|version| version != policy_version) {
                    return Err(Error::Conflict(
                        "the policy, the catalog or the closed days changed after the preview that this repair is bound to".into(),
                    ));
                }
                if let Some(command) = command {
                    let executed = tx.decide(command).await?;
                    job.repair.effects.add(&executed);
                    if executed.draft.entries.len() > 1 || !executed.draft.facts.is_empty() {
                        tx.append(executed);
                    }
                }
                if !job.sweep.is_done() {
                    job.repair.progress = job.sweep.progress();
                    return save(tx, &job).await;
                }
                let actor = job.repair.actor.clone();
                job.repair.progress = 1.0;
                end(tx, &mut job, RepairStatus::Done, &actor).await
            })
        })
        .await
}

async fn running(tx: &mut Transaction, id: Id) -> Result<Option<Job>> {
    Ok(store::repairs::get::<Job>(&mut tx.conn, id).await?.filter(|job| job.repair.status == RepairStatus::Running))
}

async fn fail(app: &App, id: Id, cause: String) -> Result<()> {
    app.writer
        .write(CommitMode::Alone, |tx| {
            Box::pin(async move {
                let Some(mut job) = running(tx, id).await? else { return Ok(()) };
                let actor = job.repair.actor.clone();
                job.repair.error = Some(cause);
                end(tx, &mut job, RepairStatus::Failed, &actor).await
            })
        })
        .await
}

pub async fn end(tx: &mut Transaction, job: &mut Job, status: RepairStatus, actor: &str) -> Result<()> {
    let (repair, word) = (&mut job.repair, <&str>::from(status));
    let detail =
        format!("repair {} is {word} after reading {} records", repair.repair_id, repair.effects.counts.records_read);
    (repair.status, repair.ended_at) = (status, Some(tx.note(actor, Entry::note(EntryKind::Repair, detail)).await?.at));
    save(tx, job).await
}

pub async fn save(tx: &mut Transaction, job: &Job) -> Result<()> {
    Ok(store::repairs::put(&mut tx.conn, job.repair.repair_id, job.repair.status.into(), job).await?)
}
