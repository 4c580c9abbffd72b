//! Taking batches in.

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ANALYST, AUDITOR, Allowed, INGEST},
    extract::{Params, PathId, Trial, parse_query},
    lists::Listing,
};
use crate::intake::Skipped;
use crate::service::{
    Error, Result,
    access::Caller,
    ingest::{
        self, BatchOptions, InventoryBatch, StreamBatch, Submission,
        answers::{self, BatchAnswer},
        kept,
    },
    paging::{NoFilter, Page, Paging},
};

const RAW_READERS: u8 = INGEST | ANALYST | AUDITOR;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(post_inventory_batch))
        .routes(routes!(get_batch))
        .routes(routes!(list_skipped, take_in_skipped))
        .routes(routes!(get_document))
}

/// One node's account of a movement. Other fields are kept with the raw record.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes the request; records are read by the intake")]
struct Report {
    sku_id: String,
    asn_id: String,
    /// Any word, such as `receipt`, `dispatch` or `count`.
    event_type: String,
    source_node: String,
    /// With an offset, or in the record's or the node's zone.
    event_ts: String,
    /// An exact decimal. A JSON number is taken too.
    quantity: String,
    event_id: Option<String>,
    timezone: Option<String>,
    receiving_entity: Option<String>,
    uom: Option<String>,
    amount: Option<String>,
    currency: Option<String>,
    /// `correct` or `cancel`: replaces or withdraws the node's report of this `event_id`.
    action: Option<String>,
}

/// Send inventory reports
///
/// The batch commits whole or not at all, and 200 means durable. A bad record never fails its batch: it is
/// dead-lettered with its raw text. JSON may also be `{"events": […]}`. `Content-Encoding: gzip` is taken.
#[utoipa::path(post, path = "/v1/inventory/batches", tag = "batches", security(("token" = ["ingest"])),
    params(
        BatchOptions,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same body gets the first answer again"),
        ("Prefer" = Option<String>, Header, nullable = false, description = "`return=minimal` leaves only dead letters in `results`"),
    ),
    request_body(content(
        (Vec<Report> = "application/json", example = json!([
            {"sku_id": "SKU-1", "asn_id": "ASN-7", "event_type": "receipt", "source_node": "memphis",
             "event_ts": "2024-06-30 18:00:00", "quantity": "40"}
        ])),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        (String = "application/vnd.ms-excel"),
        (String = "application/vnd.oasis.opendocument.spreadsheet"),
        (String = "application/edi-x12"),
        (String = "application/edifact"),
    )),
    responses(
        (status = 200, description = "What became of each record", body = BatchAnswer),
        (status = 422, description = "The Idempotency-Key was first used with another body"),
    ),
)]
async fn post_inventory_batch(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    request: Request,
) -> Result<Response> {
    receive::<InventoryBatch>(&context, caller, request).await
}

pub async fn receive<S: StreamBatch>(context: &Context, caller: Caller, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let mut is_trial = false;
    let answer = async {
        let options: BatchOptions = parse_query(parts.uri.query().unwrap_or_default())?;
        is_trial = options.dry_run;
        let mut submission = describe(&parts.headers, options)?;
        submission.body = context.body_budget.admit(body, submission.gzipped).await?;
        let minimal = submission.minimal.then_some([("preference-applied", "return=minimal")]);
        let answer = ingest::ingest::<S>(&context.app, caller.clone(), submission).await?.into_json();
        Ok((minimal, [(header::CONTENT_TYPE, "application/json")], answer).into_response())
    };
    let answer = answer.await;
    if let Some(refusal) = answer.as_ref().err().filter(|_| !is_trial) {
        ingest::count_refusal(&context.app, &caller, S::STREAM, refusal).await;
    }
    answer
}

/// A submission with all but its body.
pub fn describe(headers: &HeaderMap, options: BatchOptions) -> Result<Submission> {
    let text = |name: &str| {
        let value = headers.get(name).map(|value| value.to_str().map(str::trim));
        value.transpose().map_err(|_| Error::Malformed(format!("{name}: must be ASCII")))
    };
    let gzipped = match text("Content-Encoding")?.map(str::to_ascii_lowercase).as_deref() {
        None | Some("identity") => false,
        Some("gzip" | "x-gzip") => true,
        Some(_) => return Err(Error::Unsupported("Content-Encoding: only gzip is taken".into())),
    };
    let idempotency_key = text("Idempotency-Key")?.map(String::from);
    if idempotency_key.as_ref().is_some_and(|key| !(1..=256).contains(&key.len())) {
        return Err(Error::Malformed("Idempotency-Key: takes 1 to 256 characters".into()));
    }
    let preferences = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    let mut preferences = preferences.flat_map(|list| list.split([',', ';']));
    Ok(Submission {
        body: Default::default(),
        content_type: text("Content-Type")?.unwrap_or_default().into(),
        gzipped,
        options,
        minimal: preferences.any(|preference| preference.trim().eq_ignore_ascii_case("return=minimal")),
        idempotency_key,
    })
}

/// Look up a batch
///
/// The outcome on arrival of a batch that this token's subject sent. Of a telemetry batch, `results` has only the
/// dead letters.
#[utoipa::path(get, path = "/v1/batches/{id}", tag = "batches", security(("token" = ["ingest"])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The batch's outcome", body = BatchAnswer)),
)]
async fn get_batch(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Json<BatchAnswer>> {
    answers::look_up(&context.app, &caller, id).await.map(Json)
}

/// List a batch's skipped rows
///
/// For the batch's sender, and for analysts and auditors without an `entities` claim.
#[utoipa::path(get, path = "/v1/batches/{id}/skipped", tag = "batches",
    security(("token" = ["ingest", "analyst", "auditor"])), params(("id" = String, Path), Paging),
    responses((status = 200, description = "Each with its text and the cause", body = Page<Skipped>)),
)]
async fn list_skipped(
    Allowed(caller): Allowed<RAW_READERS>,
    PathId(id): PathId,
    listing: Listing<NoFilter>,
) -> Result<Response> {
    listing.with_filter(id).answer(caller, kept::skipped).await
}

/// Take in the rows that a batch's feed no longer skips
///
/// After a change to `skip_when`. They go in as a new batch, whose `batch_id` is null if there are none. Asking again
/// gives duplicates.
#[utoipa::path(post, path = "/v1/batches/{id}/skipped", tag = "batches", security(("token" = ["ingest"])),
    params(("id" = String, Path), Trial),
    responses(
        (status = 200, description = "What became of each", body = BatchAnswer),
        (status = 409, description = "The batch came as EDI, whose document has to be sent again"),
    ),
)]
async fn take_in_skipped(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    PathId(id): PathId,
    Params(trial): Params<Trial>,
) -> Result<Json<BatchAnswer>> {
    kept::take_in_skipped(&context.app, caller, id, trial.dry_run).await.map(Json)
}

/// Download the document that a batch came in
///
/// A workbook or an EDI interchange, byte for byte. For the batch's sender, and for analysts and auditors without an
/// `entities` claim.
#[utoipa::path(get, path = "/v1/batches/{id}/document", tag = "batches",
    security(("token" = ["ingest", "analyst", "auditor"])), params(("id" = String, Path)),
    responses((status = 200, description = "The document", body = String, content_type = "application/octet-stream")),
)]
async fn get_document(
    context: State<Context>,
    Allowed(caller): Allowed<RAW_READERS>,
    PathId(id): PathId,
    _: Params<NoFilter>,
) -> Result<Response> {
    let (format, bytes) = kept::document(&context.app, &caller, id).await?;
    let attachment = format!("attachment; filename=\"batch-{id}.{}\"", format.extension());
    Ok(([(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, &attachment)], bytes)
        .into_response())
}
