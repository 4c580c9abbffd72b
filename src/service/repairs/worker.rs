//! Carries running repairs on, one step at a time. Every replica does, and the lock keeps them from doing a step twice.

use std::{sync::Arc, time::Duration};

use super::{Job, RepairStatus, inventory, telemetry};
use crate::{
    audit::{Entry, EntryKind},
    id::Id,
    service::{App, Error, Result, writer::Turn},
    store,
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

enum Step {
    Reports(inventory::Step),
    Readings(telemetry::Step),
}

async fn step(app: &App, mut job: Job) -> Result<()> {
    let (id, started_from) = (job.repair.repair_id, (job.sweep.next, job.sweep.next_reading));
    // Selecting and reading the records takes most of the time, and needs no lock.
    let (step, policy_version) = {
        let mut view = app.read().await?;
        let step = match job.sweep.is_at_reports() {
            true => Step::Reports(inventory::Step::select(&mut view, &mut job.sweep).await?),
            false if job.sweep.is_done() => Step::Readings(telemetry::Step::default()),
            false => Step::Readings(telemetry::Step::select(&mut view, &mut job.sweep).await?),
        };
        (step, view.rulebook.policy.version)
    };
    let mut turn = app.own_turn().await?;
    let is_still_due = running(&mut turn, id)
        .await?
        .is_some_and(|stored| (stored.sweep.next, stored.sweep.next_reading) == started_from);
    if !is_still_due || turn.rulebook.policy.version != policy_version {
        return turn.abandon().await;
    }
    if job.bound_to.is_some_and(|version| version != policy_version) {
        return Err(Error::Conflict("the policy changed after the preview that this repair is bound to".into()));
    }
    let (head, rulebook) = (*turn.head(), turn.rulebook.clone());
    let (sweep, effects) = (&job.sweep, &mut job.repair.effects);
    let decided = match step {
        Step::Reports(step) => {
            step.decide(&mut turn.link, &head, &rulebook, sweep, id, effects).await?.map(|decided| {
                turn.forget_lines(&decided.lines);
                (decided.draft, decided.action)
            })
        }
        Step::Readings(step) => {
            step.decide((&head, sweep), turn.readings(None).await?, &rulebook.policy, id, effects).await?
        }
    };
    if let Some((draft, action)) = decided {
        turn.append(draft, action);
    }
    job.repair.progress = job.sweep.progress();
    if job.sweep.is_done() {
        let actor = job.repair.actor.clone();
        job.repair.progress = 1.0;
        end(&mut turn, &mut job, RepairStatus::Done, &actor).await?;
    } else {
        save(&mut turn, &job).await?;
    }
    turn.commit().await
}

async fn running(turn: &mut Turn<'_>, id: Id) -> Result<Option<Job>> {
    Ok(store::repairs::get::<Job>(&mut turn.link, id).await?.filter(|job| job.repair.status == RepairStatus::Running))
}

async fn fail(app: &App, id: Id, cause: String) -> Result<()> {
    let mut turn = app.own_turn().await?;
    if let Some(mut job) = running(&mut turn, id).await? {
        let actor = job.repair.actor.clone();
        job.repair.error = Some(cause);
        end(&mut turn, &mut job, RepairStatus::Failed, &actor).await?;
    }
    turn.commit().await
}

pub(super) async fn end(turn: &mut Turn<'_>, job: &mut Job, status: RepairStatus, actor: &str) -> Result<()> {
    let (repair, word) = (&mut job.repair, <&str>::from(status));
    let detail =
        format!("repair {} is {word} after reading {} records", repair.repair_id, repair.effects.counts.records_read);
    (repair.status, repair.ended_at) = (status, Some(turn.note(actor, Entry::note(EntryKind::Repair, detail)).at));
    save(turn, job).await
}

pub(super) async fn save(turn: &mut Turn<'_>, job: &Job) -> Result<()> {
    Ok(store::repairs::put(&mut turn.link, job.repair.repair_id, job.repair.status.into(), job).await?)
}
