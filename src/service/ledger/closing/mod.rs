//! Closing an entity's fiscal days, and opening them again.

pub mod history;
mod open_entries;
pub mod reopening;

use std::{ops::RangeInclusive, sync::Arc};

use chrono::Datelike;
use open_entries::OpenEntries;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    engine::Command,
    log::{self, Action, Entry, EntryKind},
    model::{Id, quoted},
    policy::{Entity, Policy},
    service::{
        App, Error, Result, View,
        access::Caller,
        now,
        triage::{rulings::check_note, summary::ReasonCount},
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
    /// Closes although entries are open. It must be their number, the preview's `open_disputes`.
    pub accept_open: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ClosingQuery {
    pub entity: String,
    pub closed_through: Day,
}

#[derive(Serialize, ToSchema)]
pub struct Closing {
    pub entity: String,
    pub closed_through: Day,
    pub previously_closed_through: Option<Day>,
    /// The policy version that closed it. Null in a preview.
    pub policy_version: Option<u32>,
    /// The audit entry that records it. Null in a preview.
    pub seq: Option<u64>,
    /// Open dead letters that may belong to the days that close, those with no readable date or entity included.
    pub open_disputes: u64,
    /// How many of them have no readable date or entity.
    pub unplaced: u64,
    pub by_reason: Vec<ReasonCount>,
    /// The first 100 of them that the token may read.
    pub dlq_ids: Vec<Id>,
}

/// An entity outside the token's reach is answered like one that does not exist.
pub fn entity_named<'p>(policy: &'p Policy, caller: &Caller, name: &str) -> Result<&'p Entity> {
    let entity = policy.entities.get(name).filter(|_| caller.sees(name));
    entity.ok_or_else(|| Error::Invalid(format!("entity: {} is not in the policy", quoted(name))))
}

/// A period starts with its month unless it is told otherwise.
pub fn days_of_period(start: Option<Day>, end: Day) -> Result<RangeInclusive<Day>> {
    match start.unwrap_or(end - end.to_chrono().day0() as i32) {
        start if start <= end => Ok(start..=end),
        _ => Err(Error::Invalid("period_start: must not be after period_end".into())),
    }
}

pub async fn preview(app: &App, caller: &Caller, request: &ClosingRequest) -> Result<Closing> {
    Ok(preview_in(app.read().await?, caller, request).await?.0)
}

/// Also gives the last audit entry that it knows of.
async fn preview_in(mut view: View, caller: &Caller, request: &ClosingRequest) -> Result<(Closing, u64)> {
    let entity = entity_named(&view.rulebook.policy, caller, &request.entity)?.clone();
    if request.closed_through >= entity.zone.day_of(now()) {
        return Err(Error::Invalid(format!("closed_through: that day has not ended in {}", entity.zone.name())));
    }
    if let Some(closed) = entity.closed_through.filter(|closed| *closed > request.closed_through) {
        return Err(Error::Conflict(format!(
            "closed_through: it is closed through {closed}; to reopen days, use /v1/inventory/reopenings"
        )));
    }
    let open = OpenEntries::find(&mut view, caller, &request.entity, &entity, request.closed_through).await?;
    let closing = Closing {
        entity: request.entity.clone(),
        closed_through: request.closed_through,
        previously_closed_through: entity.closed_through,
        policy_version: None,
        seq: None,
        open_disputes: open.by_reason.values().sum::<i64>() as u64,
        unplaced: open.unplaced,
        by_reason: open
            .by_reason
            .into_iter()
            .map(|(failure_reason, count)| ReasonCount { failure_reason, count })
            .collect(),
        dlq_ids: open.first_ids,
    };
    Ok((closing, view.head.seq))
}

async fn check(view: View, caller: &Caller, request: &ClosingRequest) -> Result<(Closing, u64)> {
    let (closing, seq) = preview_in(view, caller, request).await?;
    let Closing { open_disputes: open, unplaced, .. } = closing;
    if open == 0 || request.accept_open == Some(open) {
        return Ok((closing, seq));
    }
    let entries = if open == 1 { "1 open dead letter".into() } else { format!("{open} open dead letters") };
    let unplaced = if unplaced > 0 { format!(", {unplaced} with no readable date or entity") } else { String::new() };
    Err(Error::Conflict(format!(
        "{entries} may belong to the period{unplaced}; dry_run=true lists them. Have them ruled on, or close with \
         \"accept_open\": {open}"
    )))
}

pub async fn close(app: &Arc<App>, caller: Caller, request: ClosingRequest) -> Result<Closing> {
    check_note(&request.note)?;
    // A close that is refused never holds up the writer.
    let ((mut closing, seq), reader) = (check(app.read().await?, &caller, &request).await?, app.clone());
    app.write(move |tx| {
        Box::pin(async move {
            if tx.head().seq != seq {
                (closing, _) = check(reader.read_for_write().await?, &caller, &request).await?;
            }
            let (ClosingRequest { entity, closed_through, note, .. }, open) = (request, closing.open_disputes);
            let detail = format!("{entity} is closed through {closed_through}, with {open} disputes open: {note}");
            let entry = Entry { entity: (&entity).into(), ..Entry::note(EntryKind::Policy, detail) };
            let action =
                Action::Closing(log::Closing { entity: entity.into(), closed_through, accept_open: open, note });
            let act = tx.execute(Command::noted(&caller.sub, action, entry)).await?;
            Ok(Closing { policy_version: Some(act.policy_version), seq: Some(act.act.0), ..closing })
        })
    })
    .await
}
