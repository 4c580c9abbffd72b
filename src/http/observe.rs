//! One log line and one timing for each request.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use tracing::{Instrument, field};

use super::Context;

/// Logs the route and not the URL, so that nothing a caller typed into it is kept.
pub async fn log_and_time(State(context): State<Context>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let request_id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok()).unwrap_or_default();
    let span =
        tracing::info_span!("request", request_id = &request_id[..request_id.len().min(128)], actor = field::Empty);
    let response = next.run(request).instrument(span.clone()).await;

    let (route, status, took) =
        (route.as_ref().map_or("unknown", MatchedPath::as_str), response.status(), started.elapsed());
    context.app.metrics.time_request(route, status.as_u16(), took);
    if !(status.is_success() && matches!(route, "/healthz" | "/readyz")) {
        let ms = took.as_micros() as f64 / 1000.0;
        tracing::info!(parent: &span, method = method.as_str(), route, status = status.as_u16(), ms, "answered");
    }
    response
}
