//! EPCIS capture: a document's events go in as one ordinary inventory batch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{InventoryBatch, Submission, answers::RecordResult, store_json};
use crate::{
    intake::{
        Body, Format,
        epcis::{self, Binding, Capture, Document, Entry, Event, EventNote, Outcome, Sender, StoredReport},
    },
    inventory::Line,
    log::Counts,
    model::{Id, MAX_ID_BYTES, Name, Stream},
    service::{App, Error, Result, access::Caller, now},
    store::{self, compute},
    time::Instant,
    writer::{CommitMode, Transaction},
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
    /// Valid events that gave no report.
    skipped: Vec<EventNote>,
    /// The batch that holds the reports; null if no event was stored.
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
    let binding = binding_of(&sent.content_type)?;
    // The body is only unpacked and decoded here, which is the same for both bindings.
    let parameters = sent.content_type.split_once(';').map_or("", |(_, parameters)| parameters);
    let content_type = format!("{};{parameters}", Format::Json.media_type());
    let mut body = compute(likely_events, || Body::decode(&sent.body, &content_type, sent.gzipped))?;
    body.charset = body.charset.or_else(|| epcis::declared_charset(&body.bytes));
    let (text, rulebook) = (body.text()?, app.read_for_write().await?.rulebook);
    let node = rulebook.policy.document.nodes.get(sender.source_node);
    let Document { events, texts, errors } = compute(likely_events, || epcis::read(&text, binding, node))?;

    let (success, event_count) = (errors.is_empty(), events.len() + errors.len());
    let mut taken = Taken::default();
    if !events.is_empty() && (success || behaviour == ErrorBehaviour::Proceed) {
        // The events first, so that no report ever names one that is not there.
        store::epcis::insert_events(&mut *app.db.for_writes().await?, &events, &texts).await?;
        let (detached, caller) = (app.clone(), caller.clone());
        let (node, entity) = (sender.source_node.to_owned(), options.receiving_entity.clone());
        let write = async move {
            detached.writer.write(CommitMode::Alone, |tx| Box::pin(take(tx, caller, node, entity, events))).await
        };
        taken = app.detached(write).await?;
        let reasons = taken.dead_letters.iter().filter_map(|held| held.result.failure_reason);
        app.metrics.count_records(Stream::Inventory, &taken.counts, reasons);
    }
    let job = CaptureJob {
        id: Uuid::now_v7().to_string(),
        created_at,
        finished_at: now(),
        running: false,
        success,
        capture_error_behaviour: behaviour,
        errors: errors.into_iter().map(EventProblem::from).collect(),
        event_count,
        skipped: taken.skipped,
        batch_id: taken.batch_id,
        reports: taken.counts,
        dead_letters: taken.dead_letters,
    };
    store::epcis::insert_job(&mut *app.db.for_writes().await?, &job.id, &caller.sub, &job).await?;
    Ok(job)
}

fn binding_of(content_type: &str) -> Result<Binding> {
    match content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "application/xml" | "text/xml" => Ok(Binding::Xml),
        _ if Format::of(content_type) == Some(Format::Json) => Ok(Binding::Json),
        _ => Err(Error::Unsupported(
            "Content-Type: must be application/ld+json, application/json or application/xml".into(),
        )),
    }
}

#[derive(Default)]
struct Taken {
    batch_id: Option<Id>,
    counts: Counts,
    skipped: Vec<EventNote>,
    dead_letters: Vec<HeldReport>,
}

/// Under the log's lock, so that two documents with the same goods cannot both find them uncounted.
async fn take(
    tx: &mut Transaction,
    caller: Caller,
    node: String,
    entity: Option<String>,
    events: Vec<Event>,
) -> Result<Taken> {
    let (rulebook, sender) = (tx.rulebook.clone(), Sender { source_node: &node, receiving_entity: entity.as_deref() });
    let policy = &rulebook.policy;
    let entity_of = |entry: &Entry| {
        let own =
            entry.receiving_entity.as_deref().or_else(|| policy.nodes.get(entry.node.as_str())?.entity.as_deref());
        Name::from(own.or(policy.document.inventory.default_entity.as_deref()).unwrap_or_default())
    };
    let mut capture = Capture::new(&events, &sender);
    while let keys @ [_, ..] = &compute(events.len(), || capture.wanted())[..] {
        let entries = store::epcis::entries(&mut tx.conn, keys).await?.into_iter();
        entries.filter(|entry| entry.node == node || caller.sees(&entity_of(entry))).for_each(|it| capture.learn(it));
    }
    let until = tx.head().seq;
    for line in store::lines::load(&mut tx.conn, capture.wanted_lines(), until).await? {
        stored_reports(&line, &node).for_each(|report| capture.learn_report(report));
    }
    let may_restate = |entry: &Entry| caller.require_may_post(&entry.node, &entity_of(entry)).is_ok();
    let Outcome { records, origins, skipped, entries } = compute(events.len(), || capture.run(may_restate))?;

    let entries = compute(events.len(), || entries.into_iter().map(store::epcis::logged).collect());
    let answer = store_json::<InventoryBatch>(tx, &caller, records.into(), entries).await?;
    let note = |(index, cause)| Some(events[events.binary_search_by_key(&index, |it| it.index).ok()?].note(cause));
    let held = |result: RecordResult| Some(HeldReport { event_index: origins[result.index as usize]?, result });
    Ok(Taken {
        batch_id: answer.batch_id,
        counts: answer.counts,
        skipped: skipped.into_iter().filter_map(note).collect(),
        dead_letters: answer.results.into_iter().filter_map(held).collect(),
    })
}

fn stored_reports(line: &Line, node: &str) -> impl Iterator<Item = StoredReport> {
    let own = line.reports.iter().filter(move |report| report.claim.node == node);
    own.map(|report| StoredReport {
        asn: report.claim.asn.to_string(),
        sku: report.claim.reported_sku().to_string(),
        event_type: report.claim.event_type.to_string(),
        event_id: report.claim.event_id.to_string(),
        quantity: report.claim.quantity.filter(|_| !report.set_aside).unwrap_or_default().wide(),
    })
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

/// The hash is known only from the event's job or its records, so whoever may not see those cannot ask.
pub async fn original_event(app: &App, sha256: &str) -> Result<Vec<u8>> {
    let event = store::epcis::event(&mut *app.db.reader().await?, &hex::decode(sha256).unwrap_or_default()).await?;
    event.ok_or_else(|| Error::NotFound("no EPCIS event has this hash".into()))
}
