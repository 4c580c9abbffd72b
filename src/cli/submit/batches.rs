//! Gathers records into request bodies that keep the file's line numbers.

use std::{fmt::Write, iter::repeat_n, mem, ops::Range};

use bytes::Bytes;

use super::records::Record;
use crate::intake::{Format, MAX_NAME_BYTES, line_ends};

/// Well under the service's limit, so that the few bodies held at once stay small.
pub const BODY_BYTES: usize = 6 << 20;

pub struct Batch {
    pub body: Bytes,
    /// The file's number for the body's first line, or for the first record of a JSON array.
    pub first_line: Option<u64>,
    pub is_last: bool,
    /// Each record's position in the file, and its place in the body.
    records: Vec<(u64, Range<usize>)>,
}

impl Batch {
    /// A body whose records only the service finds.
    pub fn whole(body: Bytes, is_last: bool) -> Self {
        Self { body, first_line: None, is_last, records: Vec::new() }
    }

    pub fn record(&self, index: usize) -> Option<(u64, &str)> {
        let (position, span) = self.records.get(index)?;
        Some((*position, str::from_utf8(&self.body[span.clone()]).ok()?))
    }
}

pub struct Batcher {
    format: Format,
    max_records: usize,
    /// The delimiter after the event id that each row gets, if it gets one.
    row_ids: Option<char>,
    rows: u64,
    body: String,
    records: Vec<(u64, Range<usize>)>,
    first_line: u64,
    /// The file's number for the line on which the body now ends.
    last_line: u64,
}

impl Batcher {
    pub fn new(format: Format, max_records: usize, row_ids: Option<char>) -> Self {
        let (body, records) = Default::default();
        Self { format, max_records, row_ids, rows: 0, body, records, first_line: 1, last_line: 1 }
    }

    /// Gives the batch before this record, if that has no room for it.
    pub fn add(&mut self, record: &Record) -> Option<Batch> {
        let growth = record.raw.len() + record.position.saturating_sub(self.last_line) as usize;
        let has_room = self.records.len() < self.max_records
            && self.body.len() + growth <= BODY_BYTES
            && self.records.len() * record.header.len() < MAX_NAME_BYTES / 2;
        let full = if has_room { None } else { self.finish().map(|batch| Batch { is_last: false, ..batch }) };
        if self.records.is_empty() {
            self.start(record);
        }
        match self.format {
            Format::Json => self.body.push(if self.records.is_empty() { '[' } else { ',' }),
            _ => self.body.extend(repeat_n('\n', (record.position - self.last_line) as usize)),
        }
        self.rows += 1;
        if let Some(delimiter) = self.row_ids {
            write!(self.body, "{}{delimiter}", self.rows).expect("a string takes any text");
        }
        self.records.push((record.position, self.body.len()..self.body.len() + record.raw.len()));
        self.body.push_str(record.raw);
        self.last_line = record.position + if self.format == Format::Csv { line_ends(record.raw) } else { 0 };
        full
    }

    fn start(&mut self, first: &Record) {
        (self.first_line, self.last_line) = (first.position, first.position);
        if self.format == Format::Csv {
            self.body.extend(self.row_ids.map(|delimiter| format!("event_id{delimiter}")));
            self.body.push_str(first.header);
            self.last_line -= 1;
            self.first_line = self.last_line - line_ends(first.header);
        }
    }

    pub fn finish(&mut self) -> Option<Batch> {
        if self.records.is_empty() {
            return None;
        }
        if self.format == Format::Json {
            self.body.push(']');
        }
        let (body, records) = (mem::take(&mut self.body).into(), mem::take(&mut self.records));
        Some(Batch { body, first_line: Some(self.first_line), is_last: true, records })
    }
}
