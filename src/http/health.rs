//! What an operator's tools ask.

use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{Allowed, READERS},
};
use crate::service::{Result, admin::metrics};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(is_alive)).routes(routes!(is_ready)).routes(routes!(get_metrics))
}

/// Ends the requests that are under way when the database goes. Later ones are refused when they ask for it.
pub async fn give_up_with_the_database(context: State<Context>, request: Request, next: Next) -> Result<Response> {
    let (health, answer) = (&context.app.health, next.run(request));
    if health.is_away() { Ok(answer.await) } else { health.guard(answer).await }
}

/// Runs each read within the limits on slow reads.
pub async fn limit_reads(
    context: State<Context>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    // The feed waits for changes without a connection, and an export writes its own entry.
    let is_exempt =
        !route.as_str().starts_with("/v1/") || matches!(route.as_str(), "/v1/inventory/changes" | "/v1/audit/export");
    if is_exempt || !request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let (parts, _) = request.into_parts();
    context.app.read_limits.run(move || next.clone().run(Request::from_parts(parts.clone(), Body::empty()))).await
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It does", body = String)))]
async fn is_alive() -> &'static str {
    "ok\n"
}

/// Whether the database answers and can be written
#[utoipa::path(get, path = "/readyz", tag = "operations", responses(
    (status = 200, description = "It does", body = String),
    (status = 503, description = "It does not or cannot, or the service is shutting down"),
))]
async fn is_ready(context: State<Context>) -> Result<&'static str> {
    context.app.require_ready().await.map(|()| "ready\n")
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operations", security(("token" = ["reader", "analyst", "auditor"])),
    responses((status = 200, description = "Prometheus text", body = String, content_type = "text/plain")),
)]
async fn get_metrics(context: State<Context>, Allowed(caller): Allowed<READERS>) -> Result<impl IntoResponse> {
    let text = metrics::scrape(&context.app, &caller).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
