//! EPCIS capture: a document's events go in as one ordinary inventory batch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    InventoryBatch, Submission,
    answers::{BatchAnswer, RecordResult},
    ingest_json,
};
use crate::{
    intake::{
        Body, Format,
        epcis::{self, EventNote, Sender},
    },
    log::Counts,
    model::{Id, MAX_ID_BYTES},
    service::{App, Error, Result, access::Caller, now},
    store::{self, compute},
    time::Instant,
};

pub const VALIDATION_EXCEPTION: &str = "epcisException:ValidationException";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CaptureOptions {
    /// The node that reports the events. Not needed if the token has just one source.
    source_node: Option<String>,
    /// Without it, the node's entity or the default one.
    receiving_entity: Option<String>,
}

/// What an invalid event does to the others: `rollback` stores none, and `proceed` stores the valid ones.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ErrorBehaviour {
    #[default]
    Rollback,
    Proceed,
}

/// The standard's capture job, and after `errors` what became of the events here.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaptureJob {
    #[serde(rename = "captureID")]
    pub id: String,
    created_at: Instant,
    finished_at: Instant,
    /// Always false: a job is finished before its address is given out.
    running: bool,
    success: bool,
    capture_error_behaviour: ErrorBehaviour,
    errors: Vec<EventProblem>,
    event_count: usize,
    /// Valid events that are not movements.
    skipped: Vec<EventNote>,
    /// The batch that holds the reports; null if there were none.
    #[serde(rename = "batchID")]
    batch_id: Option<Id>,
    reports: Counts,
    /// Reports that are stored, and wait for a person.
    dead_letters: Vec<HeldReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct EventProblem {
    r#type: String,
    title: String,
    status: u16,
    #[serde(flatten)]
    note: EventNote,
}

impl From<EventNote> for EventProblem {
    fn from(note: EventNote) -> Self {
        Self { r#type: VALIDATION_EXCEPTION.into(), title: "Invalid event".into(), status: 400, note }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HeldReport {
    #[serde(rename = "eventIndex")]
    event_index: usize,
    result: RecordResult,
}

pub async fn capture(
    app: &Arc<App>,
    caller: &Caller,
    options: &CaptureOptions,
    behaviour: ErrorBehaviour,
    sent: Submission,
) -> Result<CaptureJob> {
    let (created_at, sender) = (now(), sender(caller, options)?);
    let likely_events = sent.likely_records();
    if Format::of(&sent.content_type) != Some(Format::Json) {
        return Err(Error::Unsupported("Content-Type: must be application/ld+json or application/json".into()));
    }
    let body = compute(likely_events, || Body::decode(&sent.body, &sent.content_type, sent.gzipped))?;
    let text = body.text()?;
    let capture = compute(likely_events, || epcis::read(&text, &sender))?;

    let success = capture.errors.is_empty();
    let mut answer =
        BatchAnswer { batch_id: None, counts: Counts::default(), results: Vec::new(), skipped: Vec::new() };
    if !capture.origins.is_empty() && (success || behaviour == ErrorBehaviour::Proceed) {
        // The events first, so that no report ever names one that is not there.
        store::epcis::insert_events(&mut *app.db.for_writes().await?, &capture.originals).await?;

        answer = ingest_json::<InventoryBatch>(app, caller.clone(), capture.reports.into()).await?;
    }
    let held = |result: RecordResult| HeldReport { event_index: capture.origins[result.index as usize], result };
    let job = CaptureJob {
        id: Uuid::now_v7().to_string(),
        created_at,
        finished_at: now(),
        running: false,
        success,
        capture_error_behaviour: behaviour,
        errors: capture.errors.into_iter().map(EventProblem::from).collect(),
        event_count: capture.events,
        skipped: capture.skipped,
        batch_id: answer.batch_id,
        reports: answer.counts,
        dead_letters: answer.results.into_iter().map(held).collect(),
    };
    store::epcis::insert_job(&mut *app.db.for_writes().await?, &job.id, &caller.sub, &job).await?;
    Ok(job)
}

fn sender<'a>(caller: &'a Caller, options: &'a CaptureOptions) -> Result<Sender<'a>> {
    let source_node = match (&options.source_node, &caller.sources[..]) {
        (Some(named), _) => named.as_str(),
        (None, [only]) if only != "*" => only.as_str(),
        _ => return Err(Error::Malformed("source_node: is needed, unless the token has just one source".into())),
    };
    let receiving_entity = options.receiving_entity.as_deref();
    if ![source_node].iter().chain(&receiving_entity).all(|name| (1..=MAX_ID_BYTES).contains(&name.len())) {
        return Err(Error::Malformed("source_node and receiving_entity take 1 to 256 bytes each".into()));
    }
    caller.require_may_post(source_node, receiving_entity.unwrap_or_default())?;
    Ok(Sender { source_node, receiving_entity })
}

pub async fn job(app: &App, caller: &Caller, id: &str) -> Result<CaptureJob> {
    let not_found = || Error::NotFound("this token's subject has no such capture job".into());
    let id = id.parse::<Uuid>().map_err(|_| not_found())?.to_string();
    store::epcis::job(&mut *app.db.reader().await?, &id, &caller.sub).await?.ok_or_else(not_found)
}

/// The hash is known only from a report made from the event, so whoever may not see that report cannot ask.
pub async fn original_event(app: &App, sha256: &str) -> Result<Vec<u8>> {
    let event = store::epcis::event(&mut *app.db.reader().await?, &hex::decode(sha256).unwrap_or_default()).await?;
    event.ok_or_else(|| Error::NotFound("no EPCIS event has this hash".into()))
}
