//! The capture interface of GS1 EPCIS 2.0.

use axum::{
    Json,
    body::{Body, to_bytes},
    extract::{Path, Request, State, rejection::PathRejection},
    http::{HeaderMap, StatusCode, header},
    middleware::map_response,
    response::{IntoResponse, Response},
};
use serde_json::Value;
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{AUDITOR, Allowed, INGEST},
    batches::describe,
    extract::{Params, parse_query},
};
use crate::{
    intake::{MAX_BATCH_BYTES, MAX_RECORDS},
    model::Stream,
    service::{
        Error, Result,
        ingest::{
            self,
            epcis::{self, CaptureJob, CaptureOptions, ErrorBehaviour, VALIDATION_EXCEPTION},
        },
        paging::NoFilter,
    },
};

const BEHAVIOUR: &str = "gs1-capture-error-behaviour";
const VERSION: &str = "2.0.0";

pub fn routes() -> Routes {
    let standard = Routes::new().routes(routes!(capture_events, describe_capture)).routes(routes!(get_capture_job));
    standard.route_layer(map_response(as_the_standard_says)).routes(routes!(get_epcis_event))
}

/// Adds the version headers, and gives a problem the standard's name for it.
async fn as_the_standard_says(response: Response) -> impl IntoResponse {
    let exception = match response.status().as_u16() {
        400 => Some(VALIDATION_EXCEPTION),
        401 | 403 => Some("epcisException:SecurityException"),
        404 => Some("epcisException:NoSuchResourceException"),
        413 => Some("epcisException:CaptureLimitExceededException"),
        415 => Some("epcisException:UnsupportedMediaTypeException"),
        500.. => Some("epcisException:ImplementationException"),
        _ => None,
    };
    let (parts, mut body) = response.into_parts();
    if let Some(exception) = exception {
        let problem = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let mut problem: Value = serde_json::from_slice(&problem).unwrap_or_default();
        problem["type"] = exception.into();
        body = Body::from(problem.to_string());
    }
    ([("gs1-epcis-version", VERSION), ("gs1-cbv-version", VERSION)], Response::from_parts(parts, body))
}

/// Capture EPCIS events
///
/// Shipping and receiving events become inventory reports. The job has finished, durably, when 202 is sent.
#[utoipa::path(post, path = "/v1/epcis/capture", tag = "epcis", security(("token" = ["ingest"])),
    params(CaptureOptions, ("GS1-Capture-Error-Behaviour" = Option<ErrorBehaviour>, Header, nullable = false)),
    request_body(content(
        (Object = "application/ld+json"),
        (String = "application/xml"),
        (Object = "application/json", example = json!({
            "type": "EPCISDocument", "schemaVersion": "2.0", "creationDate": "2025-07-21T06:00:00Z",
            "epcisBody": {"eventList": [{
                "type": "ObjectEvent", "action": "OBSERVE", "bizStep": "receiving",
                "eventTime": "2025-07-21T00:30:00+02:00", "eventTimeZoneOffset": "+02:00",
                "epcList": ["urn:epc:id:sgtin:9521234.000017.501"]
            }]}
        })),
    )),
    responses(
        (status = 202, description = "The capture job", body = CaptureJob,
            headers(("Location" = String, description = "Where the job can be read again"))),
    ),
)]
async fn capture_events(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let job = async {
        let options: CaptureOptions = parse_query(parts.uri.query().unwrap_or_default())?;
        let behaviour = error_behaviour(&parts.headers)?;
        let mut submission = describe(&parts.headers, Default::default())?;
        submission.body = context.body_budget.admit(body, submission.gzipped).await?;
        epcis::capture(&context.app, &caller, &options, behaviour, submission).await
    };
    match job.await {
        Ok(job) => {
            let location = format!("/v1/epcis/capture/{}", job.id);
            Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)], Json(job)).into_response())
        }
        Err(refusal) => {
            ingest::count_refusal(&context.app, &caller, Stream::Inventory, &refusal).await;
            Err(refusal)
        }
    }
}

fn error_behaviour(headers: &HeaderMap) -> Result<ErrorBehaviour> {
    let Some(value) = headers.get(BEHAVIOUR) else { return Ok(ErrorBehaviour::default()) };
    let behaviour = value.to_str().ok().and_then(|value| value.parse().ok());
    behaviour.ok_or_else(|| Error::Malformed("GS1-Capture-Error-Behaviour: must be rollback or proceed".into()))
}

/// Discover the capture limits
#[utoipa::path(options, path = "/v1/epcis/capture", tag = "epcis", security(("token" = ["ingest"])),
    responses((status = 204, description = "The limits and error behaviours, in the standard's GS1- headers")),
)]
async fn describe_capture(_: Allowed<INGEST>, _: Params<NoFilter>) -> impl IntoResponse {
    let limits = [("gs1-epcis-capture-limit", MAX_RECORDS), ("gs1-epcis-capture-file-size-limit", MAX_BATCH_BYTES)];
    (StatusCode::NO_CONTENT, [("allow", "OPTIONS, POST"), (BEHAVIOUR, "all")], limits)
}

/// Look up a capture job
#[utoipa::path(get, path = "/v1/epcis/capture/{id}", tag = "epcis", security(("token" = ["ingest"])),
    params(("id" = String, Path)),
    responses((status = 200, description = "A job that this token's subject started", body = CaptureJob)),
)]
async fn get_capture_job(
    context: State<Context>,
    Allowed(caller): Allowed<INGEST>,
    id: Result<Path<String>, PathRejection>,
    _: Params<NoFilter>,
) -> Result<Json<CaptureJob>> {
    epcis::job(&context.app, &caller, &text_of(id)).await.map(Json)
}

/// Get a stored EPCIS event
///
/// Its bytes as they were sent. Their SHA-256 is the `epcis_event_sha256` of its reports' raw records, or the
/// `sha256` of a skipped event in its job.
#[utoipa::path(get, path = "/v1/audit/epcis-events/{id}", tag = "epcis", security(("token" = ["auditor"])),
    params(("id" = String, Path, description = "The hash, in hex")),
    responses((status = 200, description = "The event; one in XML comes as plain text",
        content((Object = "application/json"), (String = "text/plain")))),
)]
async fn get_epcis_event(
    context: State<Context>,
    _: Allowed<AUDITOR>,
    id: Result<Path<String>, PathRejection>,
    _: Params<NoFilter>,
) -> Result<impl IntoResponse> {
    let event = epcis::original_event(&context.app, &text_of(id)).await?;
    // Cut from its document, an XML event may lack its namespaces. And as XML, a browser would run a sender's script.
    let media_type = if event.starts_with(b"<") { "text/plain; charset=utf-8" } else { "application/json" };
    Ok(([(header::CONTENT_TYPE, media_type)], event))
}

/// An id that is not even text names nothing, like any other unknown one.
fn text_of(id: Result<Path<String>, PathRejection>) -> String {
    id.map(|Path(id)| id).unwrap_or_default()
}
