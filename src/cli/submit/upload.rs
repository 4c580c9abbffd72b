//! Sends one file.
//!
//! Text is read twice. The first pass finds what would refuse it halfway, and learns what no single batch can show:
//! the decimal mark, and the hash that names the upload. The second pass sends it. A document goes whole if it can,
//! so that the service keeps it.

use std::{path::Path, sync::mpsc::sync_channel, thread};

use anyhow::{Context, ensure};
use bytes::Bytes;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{
    Args,
    batches::{BODY_BYTES, Batch, Batcher},
    records,
    remote::{NoVerdict, Refused, Remote},
    summary::Summary,
    text::Source,
};
use crate::{
    intake::{
        Format, MAX_BATCH_BYTES, MAX_RECORDS, MarkSurvey, Probe, Refusal, decoder_for, edi, same_column,
        workbook::{self, Limits},
    },
    model::Stream,
    service::ingest::{BatchOptions, layouts::LayoutOptions},
};

pub struct Upload<'a> {
    pub path: &'a Path,
    pub feed: Option<&'a str>,
    pub sending: Option<&'a str>,
    pub args: &'a Args,
    pub remote: &'a Remote,
}

impl Upload<'_> {
    pub fn send(&self, summary: &mut Summary) -> anyhow::Result<()> {
        let source = Source::open(self.path, decoder_for(Some(&self.args.charset))?, self.remote.progress.clone())?;
        let name = self.path.file_name().filter(|name| *name != "-").map(|name| name.to_string_lossy());
        let query = BatchOptions {
            feed: self.feed.map(String::from),
            dry_run: self.args.dry_run,
            file_name: name.map(|name| name[..name.floor_char_boundary(256)].into()),
            file_sha256: Some(source.sha256()?),
            ..BatchOptions::default()
        };
        let shown = Format::sniff(&source.first_bytes(records::HEAD_BYTES)?).filter(|format| format.is_document());
        // A mailbox may have put a header of its own before the envelope.
        let named = match self.path.extension().map(|it| it.to_ascii_lowercase()).unwrap_or_default().to_str() {
            Some("x12") => Some(Format::X12),
            Some("edi" | "edifact") => Some(Format::Edifact),
            _ => None,
        };
        summary.format = shown.or(self.args.format).or(named);
        match summary.format {
            Some(format) if format.is_workbook() => self.send_workbook(&source, format, query, summary),
            Some(format) if format.is_edi() => self.send_edi(&source, format, query, summary),
            _ => self.send_text(&source, summary.format, query, summary),
        }
    }

    /// Only the service knows the feed, so it is asked how the file is laid out.
    fn probe(&self, format: Format, sample: String) -> anyhow::Result<Probe> {
        let query = LayoutOptions { stream: self.args.stream, feed: self.feed.map(String::from) };
        self.remote.post("/v1/layouts", &query, format.media_type(), &sample.into(), None)
    }

    fn send_workbook(
        &self,
        source: &Source,
        format: Format,
        query: BatchOptions,
        summary: &mut Summary,
    ) -> anyhow::Result<()> {
        let (bytes, named) = (source.whole()?, self.probe(Format::Json, "[]".into())?.sheet);
        let mut unanswered = None;
        let mut choose = |limits| {
            workbook::choose(&bytes, limits, named.as_deref(), |head| {
                self.probe(Format::Csv, head.into()).map_err(|error| {
                    let cause = if error.is::<NoVerdict>() { Err(error) } else { error.downcast::<Refused>() };
                    let cause = cause.map(|refused| refused.detail);
                    // The message lists the columns that are missing, so a shorter list is a closer sheet.
                    let missing = cause.as_ref().map_or(0, |cause| cause.split(';').next().map_or(0, str::len));
                    let cause = cause.unwrap_or_else(|error| unanswered.insert(error).to_string());
                    (usize::MAX - missing, Refusal::Malformed(cause))
                })
            })
        };
        let (chosen, is_small) = match choose(Limits::BATCH) {
            Err(Refusal::TooLarge(_)) => (choose(Limits::FILE), false),
            chosen => (chosen, bytes.len() <= MAX_BATCH_BYTES),
        };
        unanswered.map_or(Ok(()), Err)?;
        let (csv, probe) = chosen?;
        let rows = csv.lines().skip(probe.header_line.unwrap_or(0) as usize).filter(|row| !row.is_empty()).count();
        if is_small && rows <= MAX_RECORDS && !self.args.row_ids {
            let batch = Batch::whole(bytes.into(), true);
            return self.post(probe.stream, format.media_type(), &batch, &named_by_content(query), summary);
        }
        let rows = Source::of_text(csv, self.remote.progress.clone())?;
        self.send_text(&rows, Some(Format::Csv), query, summary)
    }

    fn send_edi(
        &self,
        source: &Source,
        format: Format,
        query: BatchOptions,
        summary: &mut Summary,
    ) -> anyhow::Result<()> {
        ensure!(!self.args.row_ids, "--row-ids is for CSV files and workbooks; an EDI line has an id of its own");
        let (bytes, charset) = (Bytes::from(source.whole()?), decoder_for(Some(&self.args.charset))?);
        let (text, query) = (edi::decode(&bytes, charset)?, named_by_content(query));
        let mut parts = edi::cut(&text, BODY_BYTES, self.args.batch_size as usize).peekable();
        let first = parts.next();
        if parts.peek().is_none() {
            let content_type = format!("{}; charset={}", format.media_type(), charset.name());
            return self.post(Stream::Inventory, &content_type, &Batch::whole(bytes.clone(), true), &query, summary);
        }
        let mut parts = first.into_iter().chain(parts).peekable();
        while let Some(part) = parts.next() {
            let mut batch = Batch::whole(part.text.into(), parts.peek().is_none());
            batch.first_line = Some(part.first_segment);
            self.post(Stream::Inventory, format.media_type(), &batch, &query, summary)?;
        }
        Ok(())
    }

    fn send_text(
        &self,
        source: &Source,
        format: Option<Format>,
        mut query: BatchOptions,
        summary: &mut Summary,
    ) -> anyhow::Result<()> {
        let head = source.text("opening")?.ahead(records::HEAD_BYTES)?.to_owned();
        let format = format.unwrap_or_else(|| records::format_of(self.path, &head));
        let probe = &self.probe(format, records::sample(&head, format))?;
        summary.format.get_or_insert(format);
        let mut batcher = Batcher::new(format, self.args.batch_size as usize, self.row_id_delimiter(probe)?);
        self.survey(source, format, probe, &mut query)?;
        // Batches go one at a time, since their order can be evidence. The next is cut meanwhile.
        thread::scope(|scope| {
            let (queue, batches) = sync_channel(0);
            let cutter = scope.spawn(move || {
                let enqueue = |batch: Option<_>| Ok(batch.map_or(Ok(()), |batch| queue.send(batch))?);
                records::each(source.text("sending")?, format, probe, |record| enqueue(batcher.add(&record)))?;
                enqueue(batcher.finish())
            });
            for batch in batches {
                self.post(probe.stream, format.media_type(), &batch, &query, summary)?;
            }
            cutter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        if summary.batches > 0 {
            return Ok(());
        }
        // A file with no records has still come, and its feed is not silent.
        self.post(probe.stream, Format::Json.media_type(), &Batch::whole(Bytes::from("[]"), true), &query, summary)
    }

    fn post(
        &self,
        stream: Stream,
        content_type: &str,
        batch: &Batch,
        query: &BatchOptions,
        summary: &mut Summary,
    ) -> anyhow::Result<()> {
        let part = summary.batches + 1;
        let query =
            BatchOptions { first_line: batch.first_line, part: Some(part), more: !batch.is_last, ..query.clone() };
        let key = self.sending.map(|sending| {
            let request = format!("{sending} {} {query:?}", self.args.batch_size);
            format!("{:032x}", xxh3_128(request.as_bytes()))
        });
        let answer = self.remote.post(&format!("/v1/{stream}/batches"), &query, content_type, &batch.body, key)?;
        summary.add(stream, batch, answer);
        Ok(())
    }

    fn survey(&self, source: &Source, format: Format, probe: &Probe, query: &mut BatchOptions) -> anyhow::Result<()> {
        let mut marks = MarkSurvey::new(probe.csv.as_ref(), &probe.number_columns);
        let mut content = Xxh3::new();
        content.update(format!("{:?} {}", self.feed, self.args.row_ids).as_bytes());
        records::each(source.text("checking")?, format, probe, |record| {
            marks.add(record.raw);
            content.update(&record.position.to_le_bytes());
            content.update(record.raw.as_bytes());
            Ok(())
        })?;
        query.upload = Some(format!("{:032x}", content.digest128()));
        query.decimal_marks = Some(marks.evidence()).filter(|evidence| !evidence.is_none());
        Ok(())
    }

    fn row_id_delimiter(&self, probe: &Probe) -> anyhow::Result<Option<char>> {
        if !self.args.row_ids {
            return Ok(None);
        }
        let csv = probe.csv.as_ref().filter(|_| probe.stream == Stream::Inventory);
        let csv = csv.context("--row-ids is for CSV files and workbooks of inventory reports")?;
        let has_own = csv.columns.iter().any(|column| same_column(column, "event_id"));
        ensure!(!has_own, "the file has an event_id column of its own; leave out --row-ids");
        Ok(Some(csv.delimiter))
    }
}

fn named_by_content(query: BatchOptions) -> BatchOptions {
    let content = format!("{:?} {:?}", query.feed, query.file_sha256);
    BatchOptions { upload: Some(format!("{:032x}", xxh3_128(content.as_bytes()))), ..query }
}
