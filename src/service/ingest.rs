//! A batch of either stream, from its bytes to its durable answer.

use std::sync::Arc;

use aws_lc_rs::digest;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App, Error, Result,
    access::Caller,
    batches::{BatchAnswer, RecordResult},
    compute, now,
    writer::Turn,
};
use crate::{
    audit::{Action, BatchInfo, Counter, Draft, RawRecords, Status, Stream, Tallies},
    failure::quoted,
    intake::{Body, MarkEvidence, Record},
    policy::{Feed, Policy, Rulebook},
    store,
    time::Instant,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BatchOptions {
    /// A layout from the policy's `feeds`.
    pub feed: Option<String>,
    /// Answer the same, and store nothing.
    pub dry_run: bool,
    /// Any name for the file that this batch was cut from. Batches of one upload are never late for each other.
    #[param(max_length = 256)]
    pub upload: Option<String>,
    /// The number, in that file, of this body's first line, or of a JSON array's first record.
    #[param(minimum = 1, maximum = 1_000_000_000_000u64)]
    pub first_line: Option<u64>,
    /// What the numbers in the rest of that file show about its decimal mark.
    pub decimal_marks: Option<MarkEvidence>,
}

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
    /// A JSON batch from within the service.
    pub fn json(body: Vec<u8>) -> Self {
        let (content_type, options) = ("application/json".into(), BatchOptions::default());
        Self { body: body.into(), content_type, gzipped: false, options, minimal: true, idempotency_key: None }
    }

    /// Whether the answer lists a record of this status.
    pub(super) fn lists(&self, status: Status) -> bool {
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

    /// Runs under the lock, for a confined caller. Whether it would replace a record that is out of its reach.
    fn replaces_foreign(&self, _: &mut Turn<'_>, _: &Caller) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// Fills in the draft and `info.counts`, and gives the listed results in order. It may only read from the
    /// database, since it can run while the batch before it is being stored.
    /// In a dry run nothing may be left in the turn's caches.
    fn decide(
        self,
        turn: &mut Turn<'_>,
        draft: &mut Draft,
        info: &mut BatchInfo,
        lines: &[u64],
        submission: &Submission,
    ) -> impl Future<Output = Result<Vec<RecordResult>>> + Send;
}

struct Prepared<S> {
    batch: S,
    info: BatchInfo,
    lines: Vec<u64>,
    raw_pages: Vec<Vec<u8>>,
    request_digest: Vec<u8>,
    policy_version: u32,
}

/// Returns the answer as JSON, once the batch is durable.
pub async fn ingest<S: StreamBatch>(app: &Arc<App>, caller: Caller, submission: Submission) -> Result<Vec<u8>> {
    let writer = app.clone();
    let attempts = async move {
        match write::<S>(&writer, &caller, &submission, true).await {
            Err(Error::Overtaken) => write::<S>(&writer, &caller, &submission, false).await,
            outcome => outcome,
        }
    };
    app.detached(attempts).await
}

async fn write<S: StreamBatch>(app: &App, caller: &Caller, submission: &Submission, ahead: bool) -> Result<Vec<u8>> {
    let (arrival, dry_run) = (now(), submission.options.dry_run);
    let prepare_with = |rulebook: &Rulebook| {
        let likely_records = submission.body.len() / if submission.gzipped { 10 } else { 200 };
        compute(likely_records, || prepare::<S>(submission, caller, &rulebook.policy, arrival))
    };
    let mut rulebook = app.known_rulebook();
    let (mut turn, prepared) = loop {
        // Another replica may have changed the policy, so both a refusal and a success are checked against the log.
        let prepared = match prepare_with(&rulebook) {
            Ok(prepared) => prepared,
            Err(refusal) => {
                let tried = std::mem::replace(&mut rulebook, app.read().await?.rulebook);
                if tried.policy.version == rulebook.policy.version {
                    return Err(refusal);
                }
                continue;
            }
        };
        let turn = match (dry_run, ahead) {
            (true, _) => app.own_turn().await?,
            (false, true) => app.turn_ahead().await?,
            (false, false) => app.shared_turn().await?,
        };
        if turn.rulebook.policy.version == prepared.policy_version {
            break (turn, prepared);
        }
        rulebook = turn.rulebook.clone();
        turn.commit().await?;
    };
    let Prepared { batch, mut info, lines, raw_pages, request_digest, .. } = prepared;

    let key = submission.idempotency_key.as_deref();
    if let Some(key) = key
        && let Some((first_request, answer)) = store::idempotency::find(&mut turn.link, &caller.sub, key).await?
    {
        turn.commit().await?;
        let reused = || Error::Invalid(format!("Idempotency-Key: {} was first used with another body", quoted(key)));
        return if first_request == request_digest { Ok(answer) } else { Err(reused()) };
    }

    if caller.entities.is_some() && batch.replaces_foreign(&mut turn, caller).await? {
        turn.commit().await?;
        return Err(Error::Forbidden("the batch corrects or cancels a report outside the token's entities".into()));
    }

    let mut draft = turn.draft(&caller.sub);
    let results = batch.decide(&mut turn, &mut draft, &mut info, &lines, submission).await?;
    let reasons: Vec<_> = results.iter().filter_map(|result| result.failure_reason).collect();
    let answer = BatchAnswer { batch_id: Some(draft.act).filter(|_| !dry_run), counts: info.counts, results };
    let render = || compute(answer.results.len(), || serde_json::to_vec(&answer).expect("answers always serialize"));
    if dry_run {
        turn.abandon().await?;
        return Ok(render());
    }

    turn.append_raw(draft.act, raw_pages);
    compute(draft.entries.len(), || turn.append(draft, Action::Batch(info)));
    let rendered = key.map(|_| render());
    if let Some((key, rendered)) = key.zip(rendered.as_ref()) {
        // The key's first use may have been in the group that was still being stored.
        if turn.lock().await? && store::idempotency::find(&mut turn.link, &caller.sub, key).await?.is_some() {
            return Err(Error::Overtaken);
        }
        store::idempotency::insert(&mut turn.link, &caller.sub, key, &request_digest, rendered).await?;
    }
    turn.commit().await?;
    app.metrics.count_records(S::STREAM, &answer.counts, &reasons);
    Ok(rendered.unwrap_or_else(render))
}

fn prepare<S: StreamBatch>(
    submission: &Submission,
    caller: &Caller,
    policy: &Policy,
    arrival: Instant,
) -> Result<Prepared<S>> {
    let (options, shape) = (&submission.options, S::STREAM.shape());
    if options.upload.as_ref().is_some_and(|upload| upload.len() > 256) {
        return Err(Error::Malformed("upload: at most 256 bytes".into()));
    }
    if options.first_line.is_some_and(|line| !(1..=1_000_000_000_000).contains(&line)) {
        return Err(Error::Malformed("first_line: must be 1 to 1,000,000,000,000".into()));
    }
    let feed = feed_named(policy, options.feed.as_deref())?;
    let body = Body::decode(&submission.body, &submission.content_type, submission.gzipped)?;
    let mut batch = body.split(shape, feed, options.first_line.unwrap_or(1))?;
    if let Some(first) = options.first_line.filter(|_| batch.lines.is_empty()) {
        // A JSON array has no lines, yet the order of an upload's rows is evidence, so its records are numbered.
        batch.lines.extend((first..).take(batch.records.len()));
    }
    batch.layout.decimal_marks = options.decimal_marks.unwrap_or_default();
    let (mut normalize, mut permission) = (S::normalizer(policy, arrival), Ok(()));
    let records = batch.read(shape, feed, |record, raw| {
        let read = normalize(record, raw);
        if permission.is_ok() {
            let (source, entity) = S::origin(&read);
            permission = caller.require_may_post(source, entity);
        }
        read
    });
    permission?;

    let raw = RawRecords::pack(&batch.records, &batch.lines);
    let info = BatchInfo {
        stream: S::STREAM,
        arrived_at: arrival,
        feed: options.feed.clone(),
        upload: options.upload.clone(),
        layout: batch.layout,
        records: batch.records.len() as u32,
        records_sha256: raw.sha256,
        counts: Default::default(),
    };
    let request_digest = submission.idempotency_key.as_ref().map(|_| {
        let request = serde_json::json!([info.stream, info.feed, info.layout, info.records_sha256]);
        digest::digest(&digest::SHA256, request.to_string().as_bytes()).as_ref().to_vec()
    });
    Ok(Prepared {
        batch: records,
        info,
        lines: batch.lines,
        raw_pages: raw.pages,
        request_digest: request_digest.unwrap_or_default(),
        policy_version: policy.version,
    })
}

pub(super) fn feed_named<'p>(policy: &'p Policy, name: Option<&str>) -> Result<Option<&'p Feed>> {
    let unknown = |name| Error::Malformed(format!("feed: {} is not under feeds in the policy", quoted(name)));
    name.map(|name| policy.document.feeds.get(name).ok_or_else(|| unknown(name))).transpose()
}

/// Counts a batch that was refused whole, for the completeness report. A failure to count does not change the answer.
pub async fn count_refusal(app: &App, caller: &Caller, stream: Stream, refusal: &Error) {
    let http_status = refusal.http_status();
    if matches!(http_status, 429 | 500..) {
        return;
    }
    let mut tallies = Tallies::default();
    let entity = caller.scope().filter(|entities| entities.len() == 1).map_or("", |entities| &entities[0]);
    tallies.count(
        now().utc_day(),
        entity,
        Counter::Refused { stream, actor: caller.sub.as_str().into(), http_status },
        1,
    );
    if let Err(error) = async { store::tallies::append(&mut *app.db.reader().await?, &tallies).await }.await {
        tracing::warn!(%error, "a refused batch was not counted");
    }
}
