//! What only an auditor may read.

use axum::{
    Json,
    body::Body,
    extract::{MatchedPath, Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{AUDITOR, Allowed, identify},
    extract::Params,
    lists::{Listing, is_paging},
};
use crate::{
    log::Checkpoint,
    service::{
        Result,
        admin::upgrade,
        audit::{
            completeness::{self, Completeness},
            entries::AuditEntry,
            explain::{self, Explanation, Subject},
            export,
            reads::{self, Access},
            sample::{self, Sample, SampleRequest},
            search::{self, AuditFilter},
        },
        filters::Period,
        paging::{Page, Paging},
    },
};

const EXPORT: &str = "/v1/audit/export";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(search_audit))
        .routes(routes!(get_checkpoint))
        .routes(routes!(export_log))
        .routes(routes!(explain))
        .routes(routes!(report_completeness))
        .routes(routes!(draw_sample))
}

/// Records each read before its answer leaves. An export records itself, since it must hold its own entry.
pub async fn record_reads(context: State<Context>, request: Request, next: Next) -> Result<Response> {
    let route = request.extensions().get::<MatchedPath>().filter(|route| route.as_str().starts_with("/v1/audit"));
    let Some(route) = route.cloned() else { return Ok(next.run(request).await) };
    let (uri, caller) = (request.uri().clone(), identify(request.headers(), &context).await.ok());
    let response = next.run(request).await;
    let query = uri.query().unwrap_or_default().split('&').filter(|pair| !is_paging(pair)).join("&");
    let asked = format!("{}?{query}", uri.path());
    let access = |refused_with| Access {
        caller: caller.as_ref(),
        route: route.as_str(),
        request: asked.trim_end_matches('?'),
        refused_with,
    };
    match response.status().as_u16() {
        200 if route.as_str() != EXPORT => reads::record(&context.app, access(None)).await?,
        status @ (401 | 403) => {
            if let Err(error) = reads::record(&context.app, access(Some(status))).await {
                tracing::warn!(%error, "a refusal was not recorded");
            }
        }
        _ => {}
    }
    Ok(response)
}

/// Search the audit
///
/// In order of `seq`. Every page of one listing ends where the log stood at the first.
#[utoipa::path(get, path = "/v1/audit", tag = "audit", security(("token" = ["auditor"])),
    params(AuditFilter, Paging),
    responses((status = 200, description = "Entries", body = Page<AuditEntry>)),
)]
async fn search_audit(Allowed(caller): Allowed<AUDITOR>, listing: Listing<AuditFilter>) -> Result<Response> {
    listing.answer(caller, search::list).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CheckpointRequest {
    /// In place of the head, the checkpoint that was kept when an upgrade ended this rules version.
    rules_version: Option<u32>,
}

/// Get a signed checkpoint
///
/// The head of the hash chain. Keep it: a later export that verifies against it has lost and changed nothing before it.
#[utoipa::path(get, path = "/v1/audit/checkpoint", tag = "audit", security(("token" = ["auditor"])),
    params(CheckpointRequest),
    responses(
        (status = 200, description = "The signed head", body = Checkpoint),
        (status = 404, description = "No upgrade has ended that rules version"),
    ),
)]
async fn get_checkpoint(
    context: State<Context>,
    _: Allowed<AUDITOR>,
    Params(request): Params<CheckpointRequest>,
) -> Result<Json<Checkpoint>> {
    match request.rules_version {
        Some(version) => upgrade::kept_checkpoint(&context.app, version).await.map(Json),
        None => search::checkpoint(&context.app).await.map(Json),
    }
}

/// Explain a movement, a line or a dead letter
#[utoipa::path(get, path = "/v1/audit/explain", tag = "audit", security(("token" = ["auditor"])), params(Subject),
    responses(
        (status = 200, description = "The story in order, with each rule, policy version and actor", body = Explanation),
        (status = 404, description = "The audit has nothing on that"),
    ),
)]
async fn explain(
    context: State<Context>,
    Allowed(caller): Allowed<AUDITOR>,
    Params(subject): Params<Subject>,
) -> Result<Json<Explanation>> {
    explain::explain(&context.app, &caller, subject).await.map(Json)
}

/// Account for every record
#[utoipa::path(get, path = "/v1/audit/completeness", tag = "audit", security(("token" = ["auditor"])), params(Period),
    responses((status = 200, description = "What arrived on those UTC days, by source and status", body = Completeness)),
)]
async fn report_completeness(
    context: State<Context>,
    Allowed(caller): Allowed<AUDITOR>,
    Params(period): Params<Period>,
) -> Result<Json<Completeness>> {
    completeness::completeness(&context.app, &caller, period).await.map(Json)
}

/// Draw a repeatable random sample of reports
#[utoipa::path(get, path = "/v1/audit/sample", tag = "audit", security(("token" = ["auditor"])), params(SampleRequest),
    responses((status = 200, description = "The sample", body = Sample)),
)]
async fn draw_sample(
    context: State<Context>,
    Allowed(caller): Allowed<AUDITOR>,
    Params(request): Params<SampleRequest>,
) -> Result<Json<Sample>> {
    sample::sample(&context.app, &caller, request).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ExportRequest {
    /// The `seq` of a checkpoint at which the export ends, so that the release which made it can read it.
    seq_to: Option<u64>,
}

/// Export the whole log
///
/// NDJSON with all that `dateline audit verify` needs. Only for a token without an `entities` claim.
#[utoipa::path(get, path = "/v1/audit/export", tag = "audit", security(("token" = ["auditor"])),
    params(ExportRequest),
    responses(
        (status = 200, description = "Each act with its raw records, entries, changes and hash", body = String,
            content_type = "application/x-ndjson"),
        (status = 422, description = "No act ends at `seq_to`"),
    ),
)]
async fn export_log(
    context: State<Context>,
    Allowed(caller): Allowed<AUDITOR>,
    Params(request): Params<ExportRequest>,
) -> Result<Response> {
    let lines = export::export(context.app.clone(), caller, request.seq_to).await?;
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}
