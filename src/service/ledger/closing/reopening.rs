//! Opening closed days again, with a second person where the policy asks for one.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    entity_named,
    history::{ClosingRecord, waiting},
};
use crate::{
    engine::Command,
    log::{Action, Entry, EntryKind, Reopening},
    model::Id,
    service::{App, Error, Result, access::Caller, triage::rulings::check_note},
    store,
    time::Day,
    writer::Transaction,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"entity": "us", "closed_through": "2025-11-30", "note": "a receipt was missed"}))]
pub struct ReopeningRequest {
    pub entity: String,
    /// The last day that stays closed. Null opens every day.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub closed_through: Option<Day>,
    pub note: String,
}

pub async fn reopen(app: &Arc<App>, caller: Caller, request: ReopeningRequest) -> Result<ClosingRecord> {
    check_note(&request.note)?;
    app.write(move |tx| {
        Box::pin(async move {
            let ReopeningRequest { entity, closed_through, note } = request;
            let is_proposal = tx.rulebook.policy.document.triage.require_approval;
            let proposed_by = is_proposal.then(|| caller.sub.clone());
            log(tx, &caller, Reopening { entity: entity.into(), closed_through, note, proposed_by }, is_proposal).await
        })
    })
    .await
}

pub async fn approve(app: &Arc<App>, caller: Caller, id: Id) -> Result<ClosingRecord> {
    app.write(move |tx| {
        Box::pin(async move {
            let act = store::log::acts(&mut tx.conn, &[id]).await?.pop();
            let proposed = act.as_ref().and_then(|act| act.action.proposed_reopening());
            let proposed = proposed.filter(|reopening| caller.sees(&reopening.entity));
            let reopening = proposed.ok_or_else(|| Error::NotFound(format!("there is no proposed reopening {id}")))?;
            if waiting(&mut tx.conn, &tx.rulebook, &reopening.entity).await?.is_none_or(|act| act.act != id) {
                return Err(Error::Conflict(format!(
                    "reopening {id} no longer waits: its entity has had a close, a reopening or a proposal since"
                )));
            }
            if reopening.proposed_by.as_ref() == Some(&caller.sub) {
                return Err(Error::Forbidden(
                    "a reopening must be approved by someone other than who proposed it".into(),
                ));
            }
            log(tx, &caller, reopening.clone(), false).await
        })
    })
    .await
}

async fn log(tx: &mut Transaction, caller: &Caller, reopening: Reopening, is_proposal: bool) -> Result<ClosingRecord> {
    let Reopening { entity, closed_through, note, proposed_by } = reopening.clone();
    let before = entity_named(&tx.rulebook.policy, caller, &entity)?.closed_through;
    let possible = tx.rulebook.revise().reopen(&entity, closed_through);
    possible.map_err(|cause| Error::Conflict(format!("closed_through: {cause}")))?;
    let days = closed_through.map_or("every day".into(), |day| format!("the days after {day}"));
    let (action, kind, detail) = match (Action::Reopening(reopening), proposed_by) {
        (action, _) if is_proposal => {
            (Action::Proposal(action.into()), EntryKind::Proposal, format!("to reopen {days} of {entity}: {note}"))
        }
        (action, None) => (action, EntryKind::Policy, format!("{entity} reopens {days}: {note}")),
        (action, Some(by)) => (action, EntryKind::Policy, format!("{entity} reopens {days}, as {by} proposed: {note}")),
    };
    let entry = Entry { entity: entity.clone(), ..Entry::note(kind, detail) };
    let act = tx.execute(Command::noted(&caller.sub, action, entry)).await?;
    Ok(ClosingRecord::of(&act, &entity, before, closed_through))
}
