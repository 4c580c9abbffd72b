//! A batch of either stream, from its bytes to its durable answer.

pub mod answers;
mod edi;
pub mod epcis;
mod inventory;
pub mod kept;
pub mod layouts;
mod options;
mod telemetry;

use std::sync::Arc;

use answers::{BatchAnswer, RecordResult};
use aws_lc_rs::digest;
use bytes::Bytes;
pub use inventory::InventoryBatch;
pub use options::BatchOptions;
use options::NamedEntities;
pub use telemetry::TelemetryBatch;

use super::{App, Error, Result, access::Caller, audit::completeness, now};
use crate::{
    engine::{Command, Executed, Input},
    intake::{Body, Format, Record, Skipped, edi::Version},
    log::{Action, BatchInfo, Carried, Kept},
    model::{Objection, Status, Stream, quoted},
    policy::{Constant, Feed, Policy},
    store::{self, Conn, compute},
    time::Instant,
    writer::{self, CommitMode, Transaction},
};

pub struct Submission {
    pub body: Bytes,
    pub content_type: String,
    pub gzipped: bool,
    pub options: BatchOptions,
    /// Leave only dead letters in the results.
    pub minimal: bool,
    pub idempotency_key: Option<String>,
}

impl Submission {
    fn json(body: Vec<u8>) -> Self {
        let (content_type, options) = ("application/json".into(), BatchOptions::default());
        Self { body: body.into(), content_type, gzipped: false, options, minimal: true, idempotency_key: None }
    }

    fn likely_records(&self) -> usize {
        let is_workbook = Format::sniff(&self.body[..self.body.len().min(64)]).is_some_and(Format::is_workbook);
        self.body.len() / if self.gzipped || is_workbook { 10 } else { 200 }
    }

    /// Whether the answer lists a record of this status.
    pub fn lists(&self, status: Status) -> bool {
        !self.minimal || status == Status::DeadLettered
    }
}

/// What differs between the streams. A value is one batch's records, normalized and ready to decide.
pub trait StreamBatch: FromIterator<Self::Read> + Send + 'static {
    const STREAM: Stream;
    type Read;

    /// What it gives runs outside the lock, once for each record and its raw text.
    fn normalizer(policy: &Policy, arrival: Instant) -> impl FnMut(&Record, &str) -> Self::Read;

    /// The source that the record names, and its entity or plant.
    fn origin(read: &Self::Read) -> (&str, &str);

    /// `lines` has the line on which each record starts in its file.
    fn into_input(self, lines: Vec<u64>) -> Input;

    /// The results that the answer lists, in order.
    fn results(executed: &Executed, submission: &Submission) -> Vec<RecordResult>;
}

/// A batch that was read under one version of the policy.
struct Prepared {
    command: Command,
    raw_pages: Vec<Vec<u8>>,
    skipped: Vec<Skipped>,
    request_digest: Vec<u8>,
    policy_version: u32,
    caller: Caller,
    /// Its EDI documents, and those of their records that were left out.
    versions: Vec<Version>,
    outdated: edi::Outdated,
    /// What is to be remembered of the EPCIS events that it was made from.
    events: Vec<Carried>,
}

impl Prepared {
    /// Documents are looked up under the lock, and the lines that one withdraws must all be in the database.
    fn commit_mode(&self, usual: CommitMode) -> CommitMode {
        match self.versions.iter().map(|version| version.purpose.supersedes()).max() {
            Some(true) => CommitMode::Alone,
            Some(false) => CommitMode::Shared,
            None => usual,
        }
    }
}

pub enum Answer {
    New(BatchAnswer),
    /// The JSON that the batch's `Idempotency-Key` first got.
    Repeated(Vec<u8>),
}

impl Answer {
    pub fn into_json(self) -> Vec<u8> {
        match self {
            Self::New(answer) => answer.to_json(),
            Self::Repeated(json) => json,
        }
    }
}

/// Returns once the batch is durable.
pub async fn ingest<S: StreamBatch>(app: &Arc<App>, caller: Caller, submission: Submission) -> Result<Answer> {
    if submission.options.dry_run {
        return dry_run::<S>(app, &caller, &submission).await;
    }
    let (detached, submission) = (app.clone(), Arc::new(submission));
    let attempts = async move {
        let (app, arrival, mut mode) = (&detached, now(), CommitMode::Pipelined);
        let (mut rulebook, mut outdated) = (app.writer.known_rulebook(), edi::Outdated::new());
        loop {
            let prepared = compute(submission.likely_records(), || {
                prepare::<S>(&submission, &caller, &rulebook.policy, arrival, &outdated)
            });
            let refusal = match prepared {
                Ok(prepared) => {
                    let (submission, commit_mode) = (submission.clone(), prepared.commit_mode(mode));
                    match app.writer.write(commit_mode, |tx| Box::pin(store::<S>(tx, prepared, submission))).await {
                        Ok(Attempt::Answered(answer)) => return Ok(answer),
                        Ok(Attempt::PolicyChanged) => {}
                        Ok(Attempt::Outdated(records)) => outdated = records,
                        Err(Error::Overtaken) if mode == CommitMode::Pipelined => mode = CommitMode::Shared,
                        Err(error) => return Err(error),
                    }
                    None
                }
                Err(refusal) => Some(refusal),
            };
            // Another replica may have changed the policy, so a refusal too is checked against the log.
            let tried = std::mem::replace(&mut rulebook, app.read_for_write().await?.rulebook);
            if let Some(refusal) = refusal.filter(|_| tried.policy.version == rulebook.policy.version) {
                return Err(refusal);
            }
        }
    };
    let answer = app.detached(attempts).await?;
    if let Answer::New(BatchAnswer { counts, results, .. }) = &answer {
        app.metrics.count_records(S::STREAM, counts, results.iter().filter_map(|result| result.failure_reason));
    }
    Ok(answer)
}

/// For a batch from within the service, which has no idempotency key.
pub async fn ingest_json<S: StreamBatch>(app: &Arc<App>, caller: Caller, body: Vec<u8>) -> Result<BatchAnswer> {
    match ingest::<S>(app, caller, Submission::json(body)).await? {
        Answer::New(answer) => Ok(answer),
        Answer::Repeated(_) => unreachable!("only a batch with an idempotency key is repeated"),
    }
}

/// For a batch that the service makes within a write. It has no idempotency key and no EDI documents.
async fn store_json<S: StreamBatch>(
    tx: &mut Transaction,
    caller: &Caller,
    body: Vec<u8>,
    events: Vec<Carried>,
) -> Result<BatchAnswer> {
    let (submission, policy) = (Submission::json(body), &tx.rulebook.policy);
    let prepared = compute(submission.likely_records(), || prepare::<S>(&submission, caller, policy, now(), &[]))?;
    match store::<S>(tx, Prepared { events, ..prepared }, submission.into()).await? {
        Attempt::Answered(Answer::New(answer)) => Ok(answer),
        _ => unreachable!("nothing can have changed since it was read"),
    }
}

async fn dry_run<S: StreamBatch>(app: &App, caller: &Caller, submission: &Submission) -> Result<Answer> {
    let mut view = app.read().await?;
    let (policy, records) = (&view.rulebook.policy, submission.likely_records());
    let mut prepared = compute(records, || prepare::<S>(submission, caller, policy, now(), &[]))?;
    if let Some(answer) = first_answer(&mut view.conn, &prepared, submission).await? {
        return Ok(answer);
    }
    let plan = edi::plan(&mut view.conn, &prepared.versions).await?;
    if !plan.outdated.is_empty() {
        prepared = compute(records, || prepare::<S>(submission, caller, policy, now(), &plan.outdated))?;
    }
    let mut trial = view.trial();
    edi::try_withdrawing(&mut trial, &mut view.conn, view.head.seq, caller, &plan.withdrawals).await?;
    let executed = trial.decide(&mut view.conn, prepared.command).await.map_err(about_batch)?;
    Ok(Answer::New(BatchAnswer { batch_id: None, ..answer::<S>(&executed, submission, prepared.skipped) }))
}

enum Attempt {
    Answered(Answer),
    /// The policy is no longer the one that the batch was read under.
    PolicyChanged,
    /// The batch has to be read again without these records.
    Outdated(edi::Outdated),
}

async fn store<S: StreamBatch>(
    tx: &mut Transaction,
    prepared: Prepared,
    submission: Arc<Submission>,
) -> Result<Attempt> {
    if tx.rulebook.policy.version != prepared.policy_version {
        return Ok(Attempt::PolicyChanged);
    }
    if let Some(answer) = first_answer(&mut tx.conn, &prepared, &submission).await? {
        return Ok(Attempt::Answered(answer));
    }
    let plan = edi::plan(&mut tx.conn, &prepared.versions).await?;
    if plan.outdated != prepared.outdated {
        return Ok(Attempt::Outdated(plan.outdated));
    }
    if !plan.withdrawals.is_empty() {
        Box::pin(edi::withdraw(tx, &prepared.caller, &plan.withdrawals)).await?;
    }
    let mut executed = tx.decide(prepared.command).await.map_err(about_batch)?;
    let answer = answer::<S>(&executed, &submission, prepared.skipped);
    let kept_answer = submission.idempotency_key.as_ref().map(|key| (key, answer.to_json()));
    if let (Some((key, json)), Action::Batch(batch)) = (&kept_answer, &mut executed.action) {
        batch.answer_sha256 = Some(store::idempotency::sha256(key, &prepared.request_digest, json));
    }
    let documents = Vec::from_iter(plan.sightings.iter().map(store::edi::logged).chain(prepared.events));
    if !documents.is_empty() {
        // At once, since the next batch of this commit may have to find them.
        store::derived::store_documents(&mut tx.conn, executed.draft.act, &documents).await?;
        executed.draft.carried.extend(documents);
    }
    let act = tx.append(executed);
    tx.append_raw(act.act, prepared.raw_pages);
    if let Some((key, json)) = kept_answer {
        // The key's first use may have been in the group that was still being stored.
        if tx.lock().await? && store::idempotency::find(&mut tx.conn, &act.actor, key).await?.is_some() {
            return Err(Error::Overtaken);
        }
        store::idempotency::insert(&mut tx.conn, &act, key, &prepared.request_digest, &json).await?;
    }
    Ok(Attempt::Answered(Answer::New(answer)))
}

async fn first_answer(conn: &mut Conn, prepared: &Prepared, submission: &Submission) -> Result<Option<Answer>> {
    let Some(key) = &submission.idempotency_key else { return Ok(None) };
    match store::idempotency::find(conn, &prepared.command.actor, key).await? {
        Some((request, _)) if request != prepared.request_digest => {
            Err(Error::Invalid(format!("Idempotency-Key: {} was first used with another body", quoted(key))))
        }
        first => Ok(first.map(|(_, json)| Answer::Repeated(json))),
    }
}

fn answer<S: StreamBatch>(executed: &Executed, submission: &Submission, skipped: Vec<Skipped>) -> BatchAnswer {
    let Action::Batch(batch) = &executed.action else { unreachable!("a batch was executed") };
    BatchAnswer::new(executed.draft.act, batch, S::results(executed, submission), skipped)
}

fn about_batch(error: writer::Error) -> Error {
    match error {
        writer::Error::Refused(Objection::OutOfReach) => {
            Error::Forbidden("the batch corrects or cancels a report outside the token's entities".into())
        }
        other => other.into(),
    }
}

fn prepare<S: StreamBatch>(
    submission: &Submission,
    caller: &Caller,
    policy: &Policy,
    arrival: Instant,
    outdated: &[(usize, String)],
) -> Result<Prepared> {
    let (options, shape) = (&submission.options, S::STREAM.shape());
    options.check()?;
    let draft = draft_feed(options.draft_feed.as_deref())?;
    let feed = draft.as_ref().or(feed_named(policy, options.feed.as_deref())?);
    let body = Body::decode(&submission.body, &submission.content_type, submission.gzipped)?;
    let mut batch = body.split(shape, feed, options.first_line.unwrap_or(1))?;
    if let Some(first) = options.first_line.filter(|_| batch.lines.is_empty()) {
        // A JSON array has no lines, yet the order of an upload's rows is evidence, so its records are numbered.
        batch.lines.extend((first..).take(batch.records.len()));
    }
    edi::name_nodes(&mut batch.edi_versions, caller, policy, feed)?;
    batch.set_aside(outdated.to_vec());
    batch.layout.decimal_marks = options.decimal_marks.unwrap_or_default();
    let (mut normalize, mut permission) = (S::normalizer(policy, arrival), Ok(()));
    let mut entities = NamedEntities::default();
    let records: S = batch.read(shape, feed, |record, raw| {
        let read = normalize(record, raw);
        if permission.is_ok() {
            let (source, entity) = S::origin(&read);
            permission = caller.require_may_post(source, entity);
            entities.add(entity);
        }
        read
    });
    permission?;

    // With no record to show whose it is, it would still be kept, and count as a sign of life of its feed.
    if batch.records.is_empty() && (feed.is_some() || !batch.skipped.is_empty()) {
        let source =
            feed.and_then(|feed| ["source_node", "plant_id"].iter().find_map(|field| feed.constants.get(*field)));
        caller.require_may_post(&source.map(Constant::text).unwrap_or_default(), "")?;
    }

    let (raw, kept) = Kept::pack(&batch, body.format.is_document().then_some(&body.bytes));
    let info = BatchInfo {
        stream: S::STREAM,
        arrived_at: arrival,
        feed: options.feed.clone(),
        upload: options.upload.clone(),
        confined_to: None,
        layout: batch.layout,
        records: batch.records.len() as u32,
        records_sha256: raw.sha256,
        counts: Default::default(),
        kept,
        file: options.file(&body, entities.for_sender(caller.scope())),
        placed_by_version: None,
        answer_sha256: None,
    };
    let request_digest = submission.idempotency_key.as_ref().map(|_| {
        // Which of a document's lines are records can differ from one sending to the next.
        let body = info.layout.edi.then(|| hex::encode(digest::digest(&digest::SHA256, &body.bytes)));
        let request =
            serde_json::json!([info.stream, info.feed, info.layout, body.as_ref().unwrap_or(&info.records_sha256)]);
        digest::digest(&digest::SHA256, request.to_string().as_bytes()).as_ref().to_vec()
    });
    Ok(Prepared {
        command: Command {
            input: records.into_input(batch.lines),
            ..Command::new(&caller.sub, &caller.entities, Action::Batch(info))
        },
        raw_pages: raw.pages,
        skipped: batch.skipped,
        request_digest: request_digest.unwrap_or_default(),
        policy_version: policy.version,
        caller: caller.clone(),
        versions: batch.edi_versions,
        outdated: outdated.to_vec(),
        events: Vec::new(),
    })
}

pub fn feed_named<'p>(policy: &'p Policy, name: Option<&str>) -> Result<Option<&'p Feed>> {
    let unknown = |name| Error::Malformed(format!("feed: {} is not under feeds in the policy", quoted(name)));
    name.map(|name| policy.document.feeds.get(name).ok_or_else(|| unknown(name))).transpose()
}

fn draft_feed(json: Option<&str>) -> Result<Option<Feed>> {
    let read = json.map(|json| serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)));
    read.transpose().map_err(|error| Error::Malformed(format!("draft_feed: {error}")))
}

/// Counts a batch that was refused whole, for the completeness report. A failure to count does not change the answer.
pub async fn count_refusal(app: &App, caller: &Caller, stream: Stream, refusal: &Error) {
    let http_status = refusal.http_status();
    if matches!(http_status, 429 | 500..) {
        return;
    }
    let count = async {
        let tallies = completeness::refusal(&app.read_for_write().await?.rulebook.policy, caller, stream, http_status);
        Ok::<_, Error>(store::tallies::append(&mut *app.db.for_writes().await?, &tallies).await?)
    };
    if let Err(error) = count.await {
        tracing::warn!(%error, "a refused batch was not counted");
    }
}
