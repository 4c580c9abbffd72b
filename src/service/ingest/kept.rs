//! Reads back what a batch kept besides its records.

use std::{ops::Range, sync::Arc};

use itertools::Itertools;

use super::{
    Answer, BatchOptions, InventoryBatch, Submission, TelemetryBatch, answers::BatchAnswer, feed_named, ingest,
};
use crate::{
    intake::{Format, Reader, Skipped},
    log::{Act, Action, BatchInfo, Counts, Kept, RawPage},
    model::{Id, PAGE_LINES, Stream},
    service::{
        App, Error, Result,
        access::{Caller, Role},
        paging::{Page, Paging, cursor},
    },
    store::{self, Conn},
};

async fn pages(conn: &mut Conn, batch: Id, numbers: Range<u32>) -> Result<Vec<RawPage>> {
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let stored = store::log::raw_pages(conn, &numbers.map(|number| (batch, number as i32)).collect_vec()).await?;
    let in_order = stored.into_iter().sorted_by_key(|(_, number, _)| *number);
    Ok(in_order.map(|(.., compressed)| RawPage::unpack(&compressed)).try_collect()?)
}

pub async fn skipped_on(conn: &mut Conn, batch: Id, numbers: Range<u32>) -> Result<Vec<Skipped>> {
    Ok(pages(conn, batch, numbers).await?.iter().map(Kept::skipped_in).flatten_ok().try_collect()?)
}

/// Raw text is for the batch's sender, and for analysts and auditors. What was skipped or not read may be of any
/// entity, so a confined token gets only that of its own batches.
async fn readable(conn: &mut Conn, caller: &Caller, id: Id) -> Result<BatchInfo> {
    let may_read = |act: &Act| {
        let is_sender = act.actor == caller.sub && caller.has(Role::Ingest);
        let entities = act.batch().and_then(|batch| batch.file.as_ref()).map_or(&[][..], |file| &file.entities);
        let is_reviewer = caller.has(Role::Analyst) || caller.has(Role::Auditor);
        (is_sender && entities.iter().all(|entity| caller.sees(entity))) || (is_reviewer && caller.entities.is_all())
    };
    match store::log::acts(conn, &[id]).await?.pop().filter(may_read).map(|act| act.action) {
        Some(Action::Batch(batch)) => Ok(batch),
        _ => Err(Error::NotFound(format!("this token reaches no batch {id}"))),
    }
}

pub async fn skipped(app: Arc<App>, caller: Caller, id: Id, paging: Paging) -> Result<Page<Skipped>> {
    let (mut view, list) = (app.read().await?, format!("skipped {id}"));
    let batch = readable(&mut view.conn, &caller, id).await?;
    let (total, first_page) = (batch.kept.skipped as usize, batch.skipped_pages().start);
    let from = paging.key::<usize>(&list)?.unwrap_or(0).min(total);
    let to = total.min(from + paging.limit());
    let numbers = first_page + (from / PAGE_LINES) as u32..first_page + to.div_ceil(PAGE_LINES) as u32;
    let items = skipped_on(&mut view.conn, id, numbers).await?.into_iter().skip(from % PAGE_LINES).take(to - from);
    Ok(Page { items: items.collect(), next_cursor: (to < total).then(|| cursor(&list, &to)), has_more: to < total })
}

pub async fn document(app: &App, caller: &Caller, id: Id) -> Result<(Format, Vec<u8>)> {
    let mut view = app.read().await?;
    let batch = readable(&mut view.conn, caller, id).await?;
    let Some(file) = batch.file.as_ref().filter(|_| batch.kept.document_pieces > 0) else {
        return Err(Error::NotFound(format!("batch {id} came as JSON or CSV, whose raw records are all there is")));
    };
    Ok((file.format, batch.kept.document_in(&pages(&mut view.conn, id, batch.document_pages()).await?)?))
}

/// Sends the rows that the batch's feed skipped, and no longer skips, as a new batch. A repair cannot bring them in,
/// since they never were reports.
pub async fn take_in_skipped(app: &Arc<App>, caller: Caller, id: Id, dry_run: bool) -> Result<BatchAnswer> {
    let mut view = app.read().await?;
    let batch = readable(&mut view.conn, &caller, id).await?;
    if batch.layout.edi {
        return Err(Error::Conflict(format!(
            "batch {id} came as EDI; send its document again, from /v1/batches/{id}/document"
        )));
    }
    let mut rows = skipped_on(&mut view.conn, id, batch.skipped_pages()).await?;
    let feed = feed_named(&view.rulebook.policy, batch.feed.as_deref())?;
    let mut reader = Reader::new(batch.stream.shape(), &batch.layout, feed);
    rows.retain(|row| row.is_by_feed() && reader.read(&row.raw).skip.is_none());
    drop(view);
    let Some((format, first_line, body)) = batch.layout.body_of(&rows) else {
        return Ok(BatchAnswer { batch_id: None, counts: Counts::default(), results: Vec::new(), skipped: Vec::new() });
    };
    let options = BatchOptions {
        feed: batch.feed,
        dry_run,
        first_line,
        decimal_marks: Some(batch.layout.decimal_marks),
        file_name: Some(format!("skipped rows of batch {id}")),
        ..BatchOptions::default()
    };
    let sent = Submission { content_type: format.media_type().into(), options, ..Submission::json(body.into()) };
    let answer = match batch.stream {
        Stream::Inventory => ingest::<InventoryBatch>(app, caller, sent).await?,
        Stream::Telemetry => ingest::<TelemetryBatch>(app, caller, sent).await?,
    };
    match answer {
        Answer::New(answer) => Ok(answer),
        Answer::Repeated(_) => unreachable!("only a batch with an idempotency key is repeated"),
    }
}
