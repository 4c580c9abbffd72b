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
    batches::describe,
    extract::Params,
};
use crate::{
    intake::{Preview, Probe},
    service::{
        Result,
        ingest::{
            BatchOptions,
            layouts::{self, LayoutOptions, PreviewOptions},
        },
    },
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(find_layout)).routes(routes!(preview_file))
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

/// Preview a file
///
/// Takes a file as a batch endpoint does, and stores nothing. A file that a batch would refuse for its columns still
/// shows them, so that it can be mapped.
#[utoipa::path(post, path = "/v1/layouts/preview", tag = "batches", security(("token" = ["ingest"])),
    params(PreviewOptions),
    request_body(content((String = "text/csv", example = "Artikel;Menge\n417;12"), (String = "application/octet-stream"))),
    responses((status = 200, description = "Its columns, their values and its first records", body = Preview)),
)]
async fn preview_file(
    context: State<Context>,
    _: Allowed<INGEST>,
    Params(options): Params<PreviewOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Preview>> {
    let mut sent = describe(&headers, BatchOptions::default())?;
    sent.body = context.body_budget.admit(body, sent.gzipped).await?;
    layouts::preview(&context.app, &options, &sent).await.map(Json)
}
