//! Triage: dead letters and rulings.

use axum::{Json, extract::State, http::StatusCode, response::Response};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ANALYST, AUDITOR, Allowed},
    extract::{JsonBody, Params, PathId},
    lists::Listing,
};
use crate::service::{
    Result,
    paging::{NoFilter, Page, Paging},
    triage::{
        dead_letters::{self, DeadLetterFilter, DeadLetterView},
        rulings::{self, Approval, RulingCounts, RulingRequest, SelectionRequest},
        summary::{self, Summary, SummaryFilter},
    },
};

pub type Triage = Allowed<{ ANALYST | AUDITOR }>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_dead_letters))
        .routes(routes!(summarize_dead_letters))
        .routes(routes!(get_dead_letter))
        .routes(routes!(rule_on_dead_letter))
        .routes(routes!(rule_on_selection))
        .routes(routes!(approve_ruling))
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

fn status_after(counts: &RulingCounts) -> StatusCode {
    if counts.proposed > 0 { StatusCode::ACCEPTED } else { StatusCode::OK }
}

/// Rule on a dead letter
///
/// A ruling is audited, reaches the change feed, and outlasts later arrivals.
#[utoipa::path(post, path = "/v1/dlq/{id}/resolution", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path)), request_body = RulingRequest,
    responses(
        (status = 200, description = "The entry after the ruling", body = DeadLetterView),
        (status = 202, description = "The ruling waits for a second person's approval", body = DeadLetterView),
        (status = 409, description = "The entry has changed since it was read, or the ruling reaches a closed period"),
    ),
)]
async fn rule_on_dead_letter(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    _: Params<NoFilter>,
    JsonBody(request): JsonBody<RulingRequest>,
) -> Result<(StatusCode, Json<DeadLetterView>)> {
    let counts = rulings::rule(&context.app, caller.clone(), request.on(id)).await?;
    Ok((status_after(&counts), Json(dead_letters::get(&context.app, &caller, id).await?)))
}

/// Rule on a reviewed selection
///
/// All of it takes effect, or none of it.
#[utoipa::path(post, path = "/v1/dlq/resolutions", tag = "triage", security(("token" = ["analyst"])),
    request_body = SelectionRequest,
    responses(
        (status = 200, description = "The rulings took effect", body = RulingCounts),
        (status = 202, description = "The rulings wait for a second person's approval", body = RulingCounts),
        (status = 404, description = "One of the entries does not exist"),
        (status = 409, description = "An entry has changed since it was read, or a ruling reaches a closed period"),
    ),
)]
async fn rule_on_selection(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    _: Params<NoFilter>,
    JsonBody(request): JsonBody<SelectionRequest>,
) -> Result<(StatusCode, Json<RulingCounts>)> {
    let counts = rulings::rule(&context.app, caller, request).await?;
    Ok((status_after(&counts), Json(counts)))
}

/// Approve another analyst's ruling
#[utoipa::path(post, path = "/v1/dlq/{id}/approval", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path)), request_body = Approval,
    responses(
        (status = 200, description = "The entry after the ruling", body = DeadLetterView),
        (status = 409, description = "The entry or the proposal has changed, or the ruling reaches a closed period"),
    ),
)]
async fn approve_ruling(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    _: Params<NoFilter>,
    JsonBody(approval): JsonBody<Approval>,
) -> Result<Json<DeadLetterView>> {
    rulings::approve(&context.app, caller.clone(), id, approval).await?;
    dead_letters::get(&context.app, &caller, id).await.map(Json)
}
