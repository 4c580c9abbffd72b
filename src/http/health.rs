//! What an operator's tools ask.

use std::time::Duration;

use axum::{
    extract::{Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{Allowed, READERS},
};
use crate::service::{Error, Result, admin::metrics};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(is_alive)).routes(routes!(is_ready)).routes(routes!(get_metrics))
}

/// Ends the requests that are under way when the database goes. Later ones are refused when they ask for it.
pub async fn give_up_with_the_database(context: State<Context>, request: Request, next: Next) -> Result<Response> {
    let (health, answer) = (&context.app.health, next.run(request));
    if health.is_away() { Ok(answer.await) } else { health.guard(answer).await }
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It does", body = String)))]
async fn is_alive() -> &'static str {
    "ok\n"
}

/// Whether the database answers
#[utoipa::path(get, path = "/readyz", tag = "operations", responses(
    (status = 200, description = "It does", body = String),
    (status = 503, description = "It does not, or the service is shutting down"),
))]
async fn is_ready(context: State<Context>) -> Result<&'static str> {
    let checked = tokio::time::timeout(Duration::from_secs(2), context.app.read()).await;
    match checked {
        Ok(view) if !context.app.stopping.is_cancelled() => view.map(|_| "ready\n"),
        _ => Err(Error::Unavailable("no answer in time, or shutting down".into())),
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operations", security(("token" = ["reader", "analyst", "auditor"])),
    responses((status = 200, description = "Prometheus text", body = String, content_type = "text/plain")),
)]
async fn get_metrics(context: State<Context>, Allowed(caller): Allowed<READERS>) -> Result<impl IntoResponse> {
    let text = metrics::scrape(&context.app, &caller).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
