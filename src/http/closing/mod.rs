//! The month end: closing and reopening.

mod reports;

use axum::{Json, extract::State, http::StatusCode, response::Response};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ADMIN, ANALYST, AUDITOR, Allowed},
    extract::{JsonBody, Params, PathId, Trial},
    lists::Listing,
};
use crate::service::{
    Result,
    ledger::closing::{
        self, Closing, ClosingQuery, ClosingRequest,
        history::{self, ClosingFilter, ClosingRecord, ClosingStatus},
        reopening::{self, ReopeningRequest},
    },
    paging::{NoFilter, Page, Paging},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(close_period, list_closings))
        .routes(routes!(preview_closing))
        .routes(routes!(reopen_period))
        .routes(routes!(approve_reopening))
        .merge(reports::routes())
}

/// Preview or close a period
///
/// After it, no report adds, amends or withdraws a booking on those days, and no policy opens them again.
#[utoipa::path(post, path = "/v1/inventory/closings", tag = "closing", security(("token" = ["admin"])),
    params(Trial), request_body = ClosingRequest,
    responses(
        (status = 200, description = "The dead letters that are open and may belong to those days", body = Closing),
        (status = 409, description = "`accept_open` is not their number, or a later day is closed already"),
    ),
)]
async fn close_period(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<ClosingRequest>,
) -> Result<Json<Closing>> {
    match trial.dry_run {
        true => closing::preview(&context.app, &caller, &request).await.map(Json),
        false => closing::close(&context.app, caller, request).await.map(Json),
    }
}

/// See what stands in the way of a close
///
/// The answer of a close with `dry_run`, for those who prepare one and may not make it.
#[utoipa::path(get, path = "/v1/inventory/closings/preview", tag = "closing",
    security(("token" = ["analyst", "auditor", "admin"])), params(ClosingQuery),
    responses(
        (status = 200, description = "The dead letters that are open and may belong to those days", body = Closing),
        (status = 409, description = "A later day is closed already"),
        (status = 422, description = "There is no such entity, or the day has not ended"),
    ),
)]
async fn preview_closing(
    context: State<Context>,
    Allowed(caller): Allowed<{ ANALYST | AUDITOR | ADMIN }>,
    Params(ClosingQuery { entity, closed_through }): Params<ClosingQuery>,
) -> Result<Json<Closing>> {
    let request = ClosingRequest { entity, closed_through, note: String::new(), accept_open: None };
    closing::preview(&context.app, &caller, &request).await.map(Json)
}

/// List closings and reopenings
#[utoipa::path(get, path = "/v1/inventory/closings", tag = "closing",
    security(("token" = ["analyst", "auditor", "admin"])), params(ClosingFilter, Paging),
    responses((status = 200, description = "Those that wait for approval, then the rest, newest first",
        body = Page<ClosingRecord>)),
)]
async fn list_closings(
    Allowed(caller): Allowed<{ ANALYST | AUDITOR | ADMIN }>,
    listing: Listing<ClosingFilter>,
) -> Result<Response> {
    listing.answer(caller, history::list).await
}

/// Reopen closed days
///
/// It books nothing by itself. What waits because of those days is booked by a repair or a ruling.
#[utoipa::path(post, path = "/v1/inventory/reopenings", tag = "closing", security(("token" = ["admin"])),
    request_body = ReopeningRequest,
    responses(
        (status = 200, description = "The days are open", body = ClosingRecord),
        (status = 202, description = "It waits for a second person, as the policy requires", body = ClosingRecord),
        (status = 409, description = "No day after `closed_through` is closed"),
    ),
)]
async fn reopen_period(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    _: Params<NoFilter>,
    JsonBody(request): JsonBody<ReopeningRequest>,
) -> Result<(StatusCode, Json<ClosingRecord>)> {
    let record = reopening::reopen(&context.app, caller, request).await?;
    Ok((if record.status == ClosingStatus::Proposed { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(record)))
}

/// Approve a proposed reopening
///
/// To decline it, close the entity again through the day that it is closed through.
#[utoipa::path(post, path = "/v1/inventory/reopenings/{id}/approval", tag = "closing", security(("token" = ["admin"])),
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "The days are open", body = ClosingRecord),
        (status = 409, description = "It no longer waits"),
    ),
)]
async fn approve_reopening(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<ClosingRecord>> {
    reopening::approve(&context.app, caller, id).await.map(Json)
}
