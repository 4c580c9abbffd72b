//! Triage: dead letters and rulings.

use axum::{Json, extract::State, http::StatusCode, response::Response};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ANALYST, AUDITOR, Allowed},
    extract::{JsonBody, Params, PathId, Trial},
    lists::Listing,
};
use crate::service::{
    Result,
    paging::{NoFilter, Page, Paging},
    triage::{
        dead_letters::{self, DeadLetterCount, DeadLetterFilter, DeadLetterView},
        rulings::{
            self, RuledDeadLetter, RulingCounts, RulingRequest, SelectionRequest,
            proposals::{self, Approval, Approvals, RejectionCounts, Rejections},
            reopening::{self, UndoRequest},
        },
        summary::{self, Summary, SummaryFilter},
    },
};

pub type Triage = Allowed<{ ANALYST | AUDITOR }>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_dead_letters))
        .routes(routes!(summarize_dead_letters))
        .routes(routes!(count_dead_letters))
        .routes(routes!(get_dead_letter))
        .routes(routes!(rule_on_dead_letter))
        .routes(routes!(rule_on_selection))
        .routes(routes!(reopen_dead_letter))
        .routes(routes!(list_proposals))
        .routes(routes!(approve_ruling))
        .routes(routes!(approve_selection))
        .routes(routes!(reject_proposals))
}

/// List dead letters
#[utoipa::path(get, path = "/v1/dlq", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(DeadLetterFilter, Paging),
    responses((status = 200, description = "Dead letters, oldest first", body = Page<DeadLetterView>)),
)]
async fn list_dead_letters(Allowed(caller): Triage, listing: Listing<DeadLetterFilter>) -> Result<Response> {
    listing.answer(caller, dead_letters::list).await
}

/// Count dead letters, and diagnose their causes
#[utoipa::path(get, path = "/v1/dlq/summary", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(SummaryFilter),
    responses((status = 200, description = "Counts by reason, partner pair and day", body = Summary)),
)]
async fn summarize_dead_letters(
    context: State<Context>,
    Allowed(caller): Triage,
    Params(filter): Params<SummaryFilter>,
) -> Result<Json<Summary>> {
    summary::summarize(&context.app, &caller, &filter).await.map(Json)
}

/// Count the dead letters that a filter of the list finds
#[utoipa::path(get, path = "/v1/dlq/count", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(DeadLetterFilter),
    responses((status = 200, description = "The count", body = DeadLetterCount)),
)]
async fn count_dead_letters(
    context: State<Context>,
    Allowed(caller): Triage,
    Params(filter): Params<DeadLetterFilter>,
) -> Result<Json<DeadLetterCount>> {
    dead_letters::count(&context.app, &caller, &filter).await.map(Json)
}

/// Read a dead letter
#[utoipa::path(get, path = "/v1/dlq/{id}", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The entry with its candidates", body = DeadLetterView)),
)]
async fn get_dead_letter(
    context: State<Context>,
    Allowed(caller): Triage,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<DeadLetterView>> {
    dead_letters::get(&context.app, &caller, id).await.map(Json)
}

fn status_after(counts: &RulingCounts, trial: &Trial) -> StatusCode {
    if counts.proposed > 0 && !trial.dry_run { StatusCode::ACCEPTED } else { StatusCode::OK }
}

/// Preview or make a ruling on a dead letter
///
/// A ruling is audited, reaches the change feed, and outlasts later arrivals.
#[utoipa::path(post, path = "/v1/dlq/{id}/resolution", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path), Trial), request_body = RulingRequest,
    responses(
        (status = 200, description = "The entry, and the ruling's effects", body = RuledDeadLetter),
        (status = 202, description = "The ruling waits for a second person's approval", body = RuledDeadLetter),
        (status = 409, description = "The entry has changed, another's proposal waits, or a closed period is reached"),
    ),
)]
async fn rule_on_dead_letter(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<RulingRequest>,
) -> Result<(StatusCode, Json<RuledDeadLetter>)> {
    let counts = rulings::rule(&context.app, caller.clone(), request.on(id), trial.dry_run).await?;
    let entry = dead_letters::get(&context.app, &caller, id).await?;
    Ok((status_after(&counts, &trial), Json(RuledDeadLetter { entry, effects: counts.effects })))
}

/// Preview or make a ruling on a reviewed selection
///
/// All of it takes effect, or none of it.
#[utoipa::path(post, path = "/v1/dlq/resolutions", tag = "triage", security(("token" = ["analyst"])),
    params(Trial), request_body = SelectionRequest,
    responses(
        (status = 200, description = "The rulings' effects", body = RulingCounts),
        (status = 202, description = "The rulings wait for a second person's approval", body = RulingCounts),
        (status = 404, description = "One of the entries does not exist"),
        (status = 409, description = "An entry has changed, another's proposal waits, or a closed period is reached"),
    ),
)]
async fn rule_on_selection(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<SelectionRequest>,
) -> Result<(StatusCode, Json<RulingCounts>)> {
    let counts = rulings::rule(&context.app, caller, request, trial.dry_run).await?;
    Ok((status_after(&counts, &trial), Json(counts)))
}

/// Preview or take back the ruling that resolved an entry
///
/// Its line or cycle is decided as if the ruling had never been made. What is then in dispute opens as a new entry.
#[utoipa::path(post, path = "/v1/dlq/{id}/reopening", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path), Trial), request_body = UndoRequest,
    responses(
        (status = 200, description = "The entry, and the effects of taking its ruling back", body = RuledDeadLetter),
        (status = 202, description = "The reopening waits for a second person's approval", body = RuledDeadLetter),
        (status = 409, description = "No ruling resolved it, another's proposal waits, or a closed period is reached"),
    ),
)]
async fn reopen_dead_letter(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<UndoRequest>,
) -> Result<(StatusCode, Json<RuledDeadLetter>)> {
    let counts = reopening::reopen(&context.app, caller.clone(), id, request, trial.dry_run).await?;
    let entry = dead_letters::get(&context.app, &caller, id).await?;
    Ok((status_after(&counts, &trial), Json(RuledDeadLetter { entry, effects: counts.effects })))
}

/// List the entries on which a proposal waits
#[utoipa::path(get, path = "/v1/dlq/proposals", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(Paging),
    responses((status = 200, description = "Entries with their `proposal`, oldest first", body = Page<DeadLetterView>)),
)]
async fn list_proposals(Allowed(caller): Triage, listing: Listing<NoFilter>) -> Result<Response> {
    listing.answer(caller, proposals::list).await
}

/// Preview or approve another analyst's ruling
#[utoipa::path(post, path = "/v1/dlq/{id}/approval", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path), Trial), request_body = Approval,
    responses(
        (status = 200, description = "The entry, and the ruling's effects", body = RuledDeadLetter),
        (status = 409, description = "The entry or the proposal has changed, or the ruling reaches a closed period"),
    ),
)]
async fn approve_ruling(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    Params(trial): Params<Trial>,
    JsonBody(approval): JsonBody<Approval>,
) -> Result<Json<RuledDeadLetter>> {
    let effects = proposals::approve(&context.app, caller.clone(), approval.on(id), trial.dry_run).await?.effects;
    Ok(Json(RuledDeadLetter { entry: dead_letters::get(&context.app, &caller, id).await?, effects }))
}

/// Preview or approve a selection of other analysts' rulings
///
/// All of it takes effect, or none of it.
#[utoipa::path(post, path = "/v1/dlq/approvals", tag = "triage", security(("token" = ["analyst"])),
    params(Trial), request_body = Approvals,
    responses(
        (status = 200, description = "The rulings' effects", body = RulingCounts),
        (status = 404, description = "One of the entries does not exist"),
        (status = 409, description = "An entry or a proposal has changed, or a ruling reaches a closed period"),
    ),
)]
async fn approve_selection(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<Approvals>,
) -> Result<Json<RulingCounts>> {
    proposals::approve(&context.app, caller, request, trial.dry_run).await.map(Json)
}

/// Reject proposals, or withdraw one's own
///
/// Their entries stay as they are, and the audit has the note.
#[utoipa::path(post, path = "/v1/dlq/rejections", tag = "triage", security(("token" = ["analyst"])),
    request_body = Rejections,
    responses(
        (status = 200, description = "The proposals no longer wait", body = RejectionCounts),
        (status = 404, description = "One of the entries does not exist"),
        (status = 409, description = "An entry or a proposal has changed"),
    ),
)]
async fn reject_proposals(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    _: Params<NoFilter>,
    JsonBody(request): JsonBody<Rejections>,
) -> Result<Json<RejectionCounts>> {
    proposals::reject(&context.app, caller, request).await.map(Json)
}
