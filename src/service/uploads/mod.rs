//! The register of files, and what became of each file's rows.

pub mod feeds;
pub mod replacement;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    engine::RecordSource,
    log::{Counts, Entry, EntryKind},
    model::{Id, Reason, RecordRef, Status, Stream},
    service::{
        App, Error, Result, View,
        access::{Caller, Role},
        filters::passes,
        ingest::answers::RecordResult,
        paging::{Page, Paging},
        raw_budget::RawBudget,
        scan::Scan,
    },
    store::{
        self,
        pages::PageTable,
        uploads::{StoredUpload, UploadQuery},
    },
    time::{Day, Instant},
};

/// One sending of a file.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Upload {
    /// The id of its first batch.
    pub upload_id: Id,
    #[schema(required)]
    pub name: Option<String>,
    pub sha256: String,
    /// The token's subject.
    pub sender: String,
    #[schema(required)]
    pub feed: Option<String>,
    pub stream: Stream,
    pub received_at: Instant,
    /// The outcomes on arrival.
    pub counts: Counts,
    /// False while a part that its sender announced has not come.
    pub complete: bool,
    /// Of an incomplete one, the later upload that brought the same file to its end.
    #[schema(required)]
    pub sent_again: Option<Id>,
    /// Whether `/v1/batches/{id}/document` has what each of its batches came in.
    pub has_document: bool,
    pub batches: Vec<Id>,
}

impl From<StoredUpload> for Upload {
    fn from(stored: StoredUpload) -> Self {
        let StoredUpload {
            act,
            at,
            sender,
            stream,
            feed,
            name,
            sha256,
            has_document,
            batches,
            counts,
            is_complete,
            sent_again,
        } = stored;
        let [resolved, collapsed, duplicate, dead_lettered, skipped] = counts.map(|count| count as u64);
        let received = resolved + collapsed + duplicate + dead_lettered;
        Self {
            upload_id: act,
            name,
            sha256,
            sender,
            feed,
            stream: stream.parse().unwrap_or_default(),
            received_at: at,
            counts: Counts { received, resolved, collapsed, duplicate, dead_lettered, skipped },
            complete: is_complete,
            sent_again,
            has_document,
            batches,
        }
    }
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadFilter {
    feed: Option<String>,
    sender: Option<String>,
    sha256: Option<String>,
    /// `false` gives the uploads that were broken off and never sent again to their end.
    complete: Option<bool>,
}

/// A token that may only send sees only what it sent.
fn only_sender(caller: &Caller) -> Option<&str> {
    let is_reader = [Role::Reader, Role::Analyst, Role::Auditor].into_iter().any(|role| caller.has(role));
    (!is_reader).then_some(&caller.sub)
}

pub async fn list(app: Arc<App>, caller: Caller, filter: UploadFilter, paging: Paging) -> Result<Page<Upload>> {
    let query = UploadQuery {
        id: None,
        before: paging.key("uploads")?,
        feed: filter.feed.as_deref(),
        sender: filter.sender.as_deref().or(only_sender(&caller)),
        sha256: filter.sha256.as_deref(),
        complete: filter.complete,
    };
    let mut found =
        store::uploads::list(&mut app.read().await?.conn, caller.scope(), &query, paging.limit() + 1).await?;
    found.retain(|upload| passes(only_sender(&caller), upload.sender.as_str()));
    Ok(Page::cut(found.into_iter().map(Upload::from).collect(), paging.limit(), "uploads", |upload| upload.upload_id))
}

async fn find(view: &mut View, caller: &Caller, id: Id) -> Result<Upload> {
    let query = UploadQuery { id: Some(id), sender: only_sender(caller), ..UploadQuery::default() };
    let found = store::uploads::list(&mut view.conn, caller.scope(), &query, 1).await?.pop();
    found.map(Upload::from).ok_or_else(|| Error::NotFound(format!("this token reaches no upload {id}")))
}

pub async fn get(app: &App, caller: &Caller, id: Id) -> Result<Upload> {
    find(&mut app.read().await?, caller, id).await
}

/// A record of an upload, and what became of it on arrival.
#[derive(Serialize, ToSchema)]
pub struct UploadRow {
    batch_id: Id,
    /// Its line, its row in a workbook, or its number in a JSON array.
    #[schema(required)]
    line: Option<u64>,
    resolve_status: Status,
    #[schema(required)]
    sku_id: Option<String>,
    #[schema(required)]
    asn_id: Option<String>,
    #[schema(required)]
    fiscal_day: Option<Day>,
    #[schema(required)]
    movement_id: Option<Id>,
    #[schema(required)]
    failure_reason: Option<Reason>,
    #[schema(required)]
    detail: Option<String>,
    #[schema(required)]
    dlq_id: Option<Id>,
    raw: String,
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RowFilter {
    resolve_status: Option<Status>,
}

/// Readings have no entries of their own, so of telemetry only the dead letters are listed.
pub async fn rows(
    app: Arc<App>,
    caller: Caller,
    (id, filter): (Id, RowFilter),
    paging: Paging,
) -> Result<Page<UploadRow>> {
    let (mut view, list) = (app.read().await?, format!("rows of upload {id}"));
    let (after, wanted) = (paging.key::<u64>(&list)?.unwrap_or(0), paging.limit() + 1);
    let batches = find(&mut view, &caller, id).await?.batches;
    let mut found = Vec::new();
    for batch in &batches[batches.partition_point(|batch| batch.0 <= after).saturating_sub(1)..] {
        let entries = store::log::acts(&mut view.conn, &[*batch]).await?.pop().map_or(0, |act| act.entries);
        let mut scan = Scan::new(PageTable::Entries, caller.scope(), batch.0.max(after + 1), batch.0 + entries - 1);
        scan.field("resolve_status", filter.resolve_status);
        while found.len() < wanted && !scan.is_done() {
            let is_wanted = |entry: &Entry| {
                entry.kind != EntryKind::Status
                    && RecordResult::of(entry, *batch)
                        .is_some_and(|it| passes(filter.resolve_status.as_ref(), &it.resolve_status))
            };
            found.extend(scan.take(&mut view.conn, wanted - found.len(), is_wanted).await?);
        }
        if found.len() >= wanted {
            break;
        }
    }
    let page = Page::cut(found, paging.limit(), &list, |(_, entry)| entry.seq);
    let results =
        page.items.iter().filter_map(|(batch, entry)| Some((*batch, entry, RecordResult::of(entry, *batch)?)));
    let results: Vec<_> =
        results.map(|(batch, entry, result)| (RecordRef { batch, index: result.index }, entry, result)).collect();
    let stored = view.conn.records(&results.iter().map(|(record, ..)| *record).collect::<Vec<_>>()).await?;
    let (mut budget, given) = (RawBudget::default(), |id: &str| Some(id.to_owned()).filter(|id| !id.is_empty()));
    let rows = results.into_iter().map(|(record, entry, result)| {
        let raw = stored.raw(record)?;
        Ok(UploadRow {
            batch_id: record.batch,
            line: Some(raw.line).filter(|line| *line > 0),
            resolve_status: result.resolve_status,
            sku_id: given(&entry.sku_id),
            asn_id: given(&entry.asn_id),
            fiscal_day: result.fiscal_day,
            movement_id: result.movement_id,
            failure_reason: result.failure_reason,
            detail: result.detail,
            dlq_id: result.dlq_id,
            raw: budget.spend(raw.text),
        })
    });
    Ok(page.with(rows.collect::<Result<_>>()?))
}
