//! The register of files, and the feeds that they come through.

use axum::{Json, extract::State, response::Response};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ANALYST, AUDITOR, Allowed, INGEST, READERS},
    extract::{JsonBody, Params, PathId, Trial},
    lists::Listing,
};
use crate::service::{
    Result,
    paging::{NoFilter, Page, Paging},
    uploads::{
        self, RowFilter, Upload, UploadFilter, UploadRow,
        feeds::{self, FeedStatus},
        replacement::{self, Replacement, ReplacementRequest},
    },
};

const SENDERS_AND_READERS: u8 = INGEST | READERS;
const TRIAGE: u8 = ANALYST | AUDITOR;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_uploads))
        .routes(routes!(get_upload))
        .routes(routes!(list_upload_rows))
        .routes(routes!(replace_upload))
        .routes(routes!(list_feeds))
}

/// List the files that came
///
/// Newest first. A batch is a file if it is CSV, a workbook or EDI, or has an `upload` or a `file_name`. A token with
/// only `ingest` gets its own, and a confined one those whose records are all of its entities.
#[utoipa::path(get, path = "/v1/uploads", tag = "batches", security(("token" = ["ingest", "reader", "analyst", "auditor"])),
    params(UploadFilter, Paging),
    responses((status = 200, description = "The register", body = Page<Upload>)),
)]
async fn list_uploads(
    Allowed(caller): Allowed<SENDERS_AND_READERS>,
    listing: Listing<UploadFilter>,
) -> Result<Response> {
    listing.answer(caller, uploads::list).await
}

/// Look up an upload
#[utoipa::path(get, path = "/v1/uploads/{id}", tag = "batches", security(("token" = ["ingest", "reader", "analyst", "auditor"])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The upload", body = Upload)),
)]
async fn get_upload(
    context: State<Context>,
    Allowed(caller): Allowed<SENDERS_AND_READERS>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<Upload>> {
    uploads::get(&context.app, &caller, id).await.map(Json)
}

/// List an upload's rows
///
/// Each with its text and its outcome on arrival. Of telemetry, only the dead letters.
#[utoipa::path(get, path = "/v1/uploads/{id}/rows", tag = "batches", security(("token" = ["analyst", "auditor"])),
    params(("id" = String, Path), RowFilter, Paging),
    responses((status = 200, description = "The rows, in the file's order", body = Page<UploadRow>)),
)]
async fn list_upload_rows(
    Allowed(caller): Allowed<TRIAGE>,
    PathId(id): PathId,
    listing: Listing<RowFilter>,
) -> Result<Response> {
    let filter = (id, listing.filter.clone());
    listing.with_filter(filter).answer(caller, uploads::rows).await
}

/// Replace an upload by a later one
///
/// Withdraws, in one act, the reports that this file had and the later one lacks. Both must have come through one
/// feed. Asking again withdraws nothing more.
#[utoipa::path(post, path = "/v1/uploads/{id}/replacement", tag = "batches", security(("token" = ["ingest"])),
    params(("id" = String, Path), Trial), request_body = ReplacementRequest,
    responses(
        (status = 200, description = "What was withdrawn", body = Replacement),
        (status = 409, description = "The later file is no correction of this one, or a closed period would change"),
    ),
)]
async fn replace_upload(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    PathId(id): PathId,
    Params(trial): Params<Trial>,
    JsonBody(request): JsonBody<ReplacementRequest>,
) -> Result<Json<Replacement>> {
    replacement::replace(&context.app, caller, id, request, trial.dry_run).await.map(Json)
}

/// List the feeds, and when each last sent
#[utoipa::path(get, path = "/v1/feeds", tag = "batches", security(("token" = ["ingest", "reader", "analyst", "auditor"])),
    params(Paging),
    responses((status = 200, description = "The policy's feeds", body = Page<FeedStatus>)),
)]
async fn list_feeds(Allowed(caller): Allowed<SENDERS_AND_READERS>, listing: Listing<NoFilter>) -> Result<Response> {
    listing.answer(caller, feeds::list).await
}
