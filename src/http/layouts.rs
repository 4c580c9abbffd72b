//! What a sender must know to cut a file into batches.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, header},
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{Allowed, INGEST},
    extract::Params,
};
use crate::{
    intake::Probe,
    service::{
        Result,
        ingest::layouts::{self, LayoutOptions},
    },
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(find_layout))
}

/// Find a file's layout
///
/// Takes the start of a file, or a whole workbook, not gzipped, and stores nothing. Of a JSON array, send the first records
/// as an array of their own.
#[utoipa::path(post, path = "/v1/layouts", tag = "batches", security(("token" = ["ingest"])),
    params(LayoutOptions),
    request_body(content(
        (String = "text/csv", example = "sku_id;asn_id;event_type;source_node;event_ts;quantity"),
        (String = "application/x-ndjson"),
        (Vec<Object> = "application/json"),
    )),
    responses((status = 200, description = "The stream, the header and the columns that hold numbers", body = Probe)),
)]
async fn find_layout(
    context: State<Context>,
    _: Allowed<INGEST>,
    Params(options): Params<LayoutOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Probe>> {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    layouts::probe(&context.app, &options, content_type, &context.body_budget.admit(body, false).await?).await.map(Json)
}
