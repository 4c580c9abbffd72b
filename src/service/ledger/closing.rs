//! Closing an entity's fiscal days.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    log::{DisputeStatus, Entry, EntryKind},
    model::{Id, Scope, Stream, quoted},
    policy::Policy,
    service::{
        App, Error, Result,
        access::Caller,
        admin::policies,
        now,
        triage::{
            dead_letters::DeadLetterFilter,
            rulings::check_note,
            summary::{self, ReasonCount},
        },
    },
    time::Day,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"entity": "us", "closed_through": "2025-12-31", "note": "year end"}))]
pub struct ClosingRequest {
    pub entity: String,
    pub closed_through: Day,
    /// Why. A preview needs none.
    #[serde(default)]
    pub note: String,
}

#[derive(Serialize, ToSchema)]
pub struct Closing {
    pub entity: String,
    pub closed_through: Day,
    pub previously_closed_through: Option<Day>,
    /// The policy version that closed it. Null in a preview.
    pub policy_version: Option<u32>,
    /// Open dead letters on the days that close. Afterwards, a ruling that changes a booking there needs an override.
    pub open_disputes: i64,
    pub by_reason: Vec<ReasonCount>,
    /// The first 100 of them.
    pub dlq_ids: Vec<Id>,
}

/// Returns the day that the entity is closed through now.
fn check(request: &ClosingRequest, caller: &Caller, policy: &Policy) -> Result<Option<Day>> {
    let entity = policy.entities.get(request.entity.as_str()).filter(|_| caller.sees(&request.entity));
    let entity =
        entity.ok_or_else(|| Error::Invalid(format!("entity: {} is not in the policy", quoted(&request.entity))))?;
    if request.closed_through >= entity.zone.day_of(now()) {
        return Err(Error::Invalid(format!("closed_through: that day has not ended in {}", entity.zone.name())));
    }
    match entity.closed_through {
        Some(closed) if closed > request.closed_through => Err(Error::Conflict(format!(
            "closed_through: it is closed through {closed}; to reopen days, change the policy"
        ))),
        closed => Ok(closed),
    }
}

pub async fn preview(app: &App, caller: &Caller, request: &ClosingRequest) -> Result<Closing> {
    let mut view = app.read().await?;
    let closed = check(request, caller, &view.rulebook.policy)?;
    let open = DeadLetterFilter {
        status: Some(DisputeStatus::Open),
        stream: Some(Stream::Inventory),
        entity: Some(request.entity.clone()),
        day_from: closed.map(|closed| closed + 1),
        day_to: Some(request.closed_through),
        ..DeadLetterFilter::default()
    };
    // Whoever closes them, the days hold the same: the entries whose held record is this entity's.
    let unconfined = Caller { entities: Scope::ALL, ..caller.clone() };
    let counts = view.count_dead_letters(&unconfined, &open).await?;
    let open = view.dead_letters(&unconfined, &open, Id(0), 100).await?;
    Ok(Closing {
        entity: request.entity.clone(),
        closed_through: request.closed_through,
        previously_closed_through: closed,
        policy_version: None,
        open_disputes: counts.iter().map(|(_, count)| count).sum(),
        by_reason: summary::by_reason(&counts),
        dlq_ids: open.iter().map(|letter| letter.dispute.id).collect(),
    })
}

pub async fn close(app: &Arc<App>, caller: Caller, request: ClosingRequest) -> Result<Closing> {
    check_note(&request.note)?;
    let closing = preview(app, &caller, &request).await?;
    app.write(move |tx| {
        Box::pin(async move {
            check(&request, &caller, &tx.rulebook.policy)?;
            let ClosingRequest { entity, closed_through, note } = request;
            let mut document = tx.rulebook.policy.document.clone();
            document.entities.entry(entity.clone()).and_modify(|entity| entity.closed_through = Some(closed_through));
            let detail = format!(
                "{entity} is closed through {closed_through}, with {} disputes open: {note}",
                closing.open_disputes
            );
            let entry = Entry { entity: entity.into(), ..Entry::note(EntryKind::Policy, detail) };
            let version = policies::append(tx, &caller.sub, &document, Some(entry)).await?;
            Ok(Closing { policy_version: Some(version), ..closing })
        })
    })
    .await
}
