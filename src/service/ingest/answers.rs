//! A batch's answer, and looking it up later.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::kept;
use crate::{
    intake::Skipped,
    log::{BatchInfo, Counts, Entry, EntryKind, Precision},
    model::{Id, Reason, Scope, Status},
    service::{
        App, Error, Result,
        access::{Caller, Role},
        paging::MAX_LIMIT,
        scan::Scan,
    },
    store::{self, pages::PageTable},
    time::{Day, Instant},
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({
    "batch_id": "1042",
    "counts": {"received": 2, "resolved": 1, "collapsed": 1, "duplicate": 0, "dead_lettered": 0, "skipped": 0},
    "results": [
        {"index": 0, "resolve_status": "COLLAPSED", "event_ts": "2024-06-30T23:00:00Z", "fiscal_day": "2024-06-30", "movement_id": "17"},
        {"index": 1, "resolve_status": "RESOLVED", "event_ts": "2024-06-30T23:00:00Z", "fiscal_day": "2024-06-30", "movement_id": "17"}
    ]
}))]
pub struct BatchAnswer {
    /// Null in a dry run.
    #[schema(required)]
    pub batch_id: Option<Id>,
    pub counts: Counts,
    pub results: Vec<RecordResult>,
    /// Absent if there are none. Each `raw` is cut after 200 characters; `/v1/batches/{id}/skipped` has them whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
}

impl BatchAnswer {
    pub(super) fn new(id: Id, batch: &BatchInfo, mut results: Vec<RecordResult>, mut skipped: Vec<Skipped>) -> Self {
        if !skipped.is_empty() {
            // The log numbers only the records, while a sender counts all that it sent.
            let places = Skipped::places_of_records(&skipped, batch.records as usize);
            results.iter_mut().for_each(|result| result.index = places[result.index as usize]);
        }
        for Skipped { raw, .. } in &mut skipped {
            raw.truncate(raw.char_indices().nth(200).map_or(raw.len(), |(cut, _)| cut));
        }
        Self { batch_id: Some(id), counts: batch.counts_with_skipped(), results, skipped }
    }

    pub fn to_json(&self) -> Vec<u8> {
        store::compute(self.results.len(), || serde_json::to_vec(self).expect("answers always serialize"))
    }
}

/// What became of one record on arrival. It never shows another source's record.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecordResult {
    /// The record's place in the batch, from 0.
    pub index: u32,
    pub resolve_status: Status,
    /// A report's instant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_ts: Option<Instant>,
    /// A reading's instant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utc_ts: Option<Instant>,
    /// Set if nothing tells a reading's pass of a repeated hour yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_assumed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fiscal_day: Option<Day>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub movement_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dlq_id: Option<Id>,
    /// Where a dead-lettered record starts in a CSV or NDJSON file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

impl RecordResult {
    /// `None` for an entry that is not a record's arrival.
    pub fn of(entry: &Entry, batch: Id) -> Option<Self> {
        let is_report = entry.kind == EntryKind::Report;
        let record = entry.record_in(batch).filter(|_| is_report || entry.kind == EntryKind::Reading)?;
        let cause =
            entry.failure_reason.and_then(|_| entry.detail.as_deref().or_else(|| Some(entry.verdict()?.in_words())));
        Some(Self {
            index: record.index,
            resolve_status: entry.resolve_status?,
            event_ts: entry.event_ts.filter(|_| is_report),
            utc_ts: entry.event_ts.filter(|_| !is_report),
            pass_assumed: None,
            precision: (is_report && entry.event_ts.is_some() && entry.offset_s.is_none()).then_some(Precision::Day),
            fiscal_day: entry.fiscal_day,
            movement_id: entry.movement_id,
            failure_reason: entry.failure_reason,
            detail: cause.map(|cause| entry.line.map_or_else(|| cause.into(), |line| format!("line {line}: {cause}"))),
            dlq_id: entry.dlq_id,
            line: entry.line,
        })
    }
}

/// The outcome as it was on arrival. Of a telemetry batch, only the dead letters are listed.
pub async fn look_up(app: &App, caller: &Caller, id: Id) -> Result<BatchAnswer> {
    let mut view = app.read().await?;
    let act = store::log::acts(&mut view.conn, &[id]).await?.pop();
    let act = act.filter(|act| act.actor == caller.sub && caller.has(Role::Ingest));
    let not_found = || Error::NotFound(format!("this token's subject sent no batch {id}"));
    let (batch, entries) = act.as_ref().and_then(|act| Some((act.batch()?, act.entries))).ok_or_else(not_found)?;
    // An answer is given whole or not at all.
    let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, id.0, id.0 + entries - 1);
    let mut results = Vec::new();
    while !scan.is_done() {
        let is_arrival = |entry: &Entry| entry.kind != EntryKind::Status;
        for (_, entry) in scan.take(&mut view.conn, MAX_LIMIT, is_arrival).await? {
            if !entry.entity.is_empty() && !caller.sees(&entry.entity) {
                return Err(not_found());
            }
            results.extend(RecordResult::of(&entry, id));
        }
    }
    let skipped = kept::skipped_on(&mut view.conn, id, batch.skipped_pages()).await?;
    Ok(BatchAnswer::new(id, batch, results, skipped))
}
