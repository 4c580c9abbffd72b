//! Starts a repair. One that overrides closed periods first waits for a second person, where the policy asks for one.

use std::sync::Arc;

use super::{Job, Repair, RepairStatus, find, worker};
use crate::{
    engine::Command,
    log::{Action, Entry, EntryKind, RepairStart},
    model::Id,
    service::{App, Error, Result, access::Caller},
    writer::Transaction,
};

impl Repair {
    fn start(&self, proposed_by: Option<String>) -> (Action, String) {
        let Self { repair_id, override_closed, .. } = *self;
        let (filter, note) = (serde_json::json!(self.filter), self.note.clone());
        let overriding = if override_closed { ", overriding closed periods" } else { "" };
        let proposer = proposed_by.as_ref().map(|actor| format!(", proposed by {actor}")).unwrap_or_default();
        let detail = format!("repair of {filter}{overriding}{proposer}: {note}");
        (Action::StartRepair(RepairStart { repair_id, filter, override_closed, note, proposed_by }), detail)
    }
}

/// Logs the act whose number is the repair's id.
pub(super) async fn start_or_propose(tx: &mut Transaction, repair: &mut Repair) -> Result<()> {
    let waits = repair.override_closed && tx.rulebook.policy.document.triage.require_approval;
    let (start, detail) = repair.start(waits.then(|| repair.actor.clone()));
    let (action, kind, status) = match waits {
        true => (Action::Proposal(start.into()), EntryKind::Proposal, RepairStatus::Proposed),
        false => (start, EntryKind::Repair, RepairStatus::Running),
    };
    let act = tx.execute(Command::noted(&repair.actor, action, Entry::note(kind, detail))).await?;
    (repair.status, repair.started_at) = (status, act.at);
    Ok(())
}

pub async fn approve(app: &Arc<App>, caller: Caller, id: Id) -> Result<Repair> {
    app.write(move |tx| {
        Box::pin(async move {
            let mut job: Job = find(&mut tx.conn, &caller, id).await?;
            if job.repair.status != RepairStatus::Proposed {
                return Err(Error::Conflict(format!("repair {id} does not wait for approval")));
            }
            if job.repair.actor == caller.sub {
                return Err(Error::Forbidden("a repair must be approved by someone other than who proposed it".into()));
            }
            // Under another policy, or with more days closed, it would not be the repair that was proposed.
            if job.bound_to != Some(tx.rulebook.policy.version) {
                return Err(Error::Conflict(format!(
                    "the policy, the catalog or the closed days have changed since repair {id} was proposed; cancel \
                     it and propose it again"
                )));
            }
            let (start, detail) = job.repair.start(Some(job.repair.actor.clone()));
            let act = tx.execute(Command::noted(&caller.sub, start, Entry::note(EntryKind::Repair, detail))).await?;
            (job.repair.status, job.repair.started_at) = (RepairStatus::Running, act.at);
            job.repair.approved_by = Some(caller.sub);
            worker::save(tx, &job).await?;
            Ok(job.repair)
        })
    })
    .await
    .inspect(|_| app.repair_started.notify_one())
}
