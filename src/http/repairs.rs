//! Repairs.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ANALYST, Allowed},
    dlq::Triage,
    extract::{JsonBody, Params, PathId, Trial},
    lists::Listing,
};
use crate::service::{
    Result,
    paging::{NoFilter, Page, Paging},
    triage::repairs::{self, Preview, Repair, RepairListFilter, RepairRequest},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_repair, list_repairs))
        .routes(routes!(get_repair))
        .routes(routes!(cancel_repair))
        .routes(routes!(approve_repair))
}

/// Preview or start a repair
///
/// Reads stored raw records again under the current policy and zone rules, booked ones included, so that the ledger
/// ends as if the policy had been right all along.
#[utoipa::path(post, path = "/v1/repairs", tag = "triage", security(("token" = ["analyst"])),
    params(Trial), request_body = RepairRequest,
    responses(
        (status = 200, description = "With `dry_run`: what it would change", body = Preview),
        (status = 202, description = "It has started, or is `proposed` and waits for a second person", body = Repair),
        (status = 409, description = "The preview that it is bound to no longer holds"),
    ),
)]
async fn start_repair(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<RepairRequest>,
) -> Result<Response> {
    if trial.dry_run {
        return Ok(Json(repairs::preview(&context.app, &caller, &request).await?).into_response());
    }
    let repair = repairs::start(&context.app, caller, request).await?;
    let location = [(header::LOCATION, format!("/v1/repairs/{}", repair.repair_id))];
    Ok((StatusCode::ACCEPTED, location, Json(repair)).into_response())
}

/// List repairs
#[utoipa::path(get, path = "/v1/repairs", tag = "triage", security(("token" = ["analyst", "auditor"])), params(RepairListFilter, Paging),
    responses((status = 200, description = "Repairs, newest first", body = Page<Repair>)),
)]
async fn list_repairs(Allowed(caller): Triage, listing: Listing<RepairListFilter>) -> Result<Response> {
    listing.answer(caller, repairs::list).await
}

/// Follow a repair
#[utoipa::path(get, path = "/v1/repairs/{id}", tag = "triage", security(("token" = ["analyst", "auditor"])),
    params(("id" = String, Path)),
    responses((status = 200, description = "Its status, progress and counts", body = Repair)),
)]
async fn get_repair(
    context: State<Context>,
    Allowed(caller): Triage,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<Repair>> {
    repairs::get(&context.app, &caller, id).await.map(Json)
}

/// Approve a proposed repair
///
/// With `require_approval`, a repair that overrides closed periods starts only when another analyst approves it.
#[utoipa::path(post, path = "/v1/repairs/{id}/approval", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "It has started", body = Repair),
        (status = 409, description = "It does not wait, or the policy has changed since it was proposed"),
    ),
)]
async fn approve_repair(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<Repair>> {
    repairs::approve(&context.app, caller, id).await.map(Json)
}

/// Cancel or decline a repair
///
/// What it has done stays. Every line is either repaired or untouched.
#[utoipa::path(post, path = "/v1/repairs/{id}/cancel", tag = "triage", security(("token" = ["analyst"])),
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "It is cancelled", body = Repair),
        (status = 409, description = "It had already ended"),
    ),
)]
async fn cancel_repair(
    context: State<Context>,
    Allowed(caller): Allowed<ANALYST>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<Repair>> {
    repairs::cancel(&context.app, caller, id).await.map(Json)
}
