//! Finds the header and the rows of a CSV file as spreadsheets and ERPs save it.

use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder};
use itertools::Itertools;

use super::{
    CsvLayout, MAX_RECORD_BYTES, MAX_RECORDS, Refusal, Shape,
    body::{LineCounter, span_of},
    same_column,
};
use crate::{failure::quoted, policy::Feed};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MAX_TITLE_LINES: usize = 100;

/// Cuts text into rows and cells.
pub struct Rows {
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    cells: usize,
}

impl Rows {
    pub fn new(delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { parser, bytes: vec![0; 1024], ends: vec![0; 64], cells: 0 }
    }

    /// Takes the first row off `text`, without its line end. An over-long row keeps only its last cells.
    pub fn next<'t>(&mut self, text: &mut &'t str) -> Option<&'t str> {
        let whole = text.trim_start_matches(['\r', '\n']);
        let (mut read, mut written) = (0, 0);
        self.cells = 0;
        self.parser.reset();
        loop {
            let (result, taken, wrote, ended) = self.parser.read_record(
                &whole.as_bytes()[read..],
                &mut self.bytes[written..],
                &mut self.ends[self.cells..],
            );
            (read, written, self.cells) = (read + taken, written + wrote, self.cells + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull if written > MAX_RECORD_BYTES => written = 0,
                ReadRecordResult::OutputEndsFull if self.cells > MAX_RECORD_BYTES => self.cells = 0,
                ReadRecordResult::OutputFull => self.bytes.resize(written * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.cells * 2, 0),
                ReadRecordResult::End => return None,
                ReadRecordResult::Record => {
                    *text = &whole[read..];
                    return Some(whole[..read].trim_end_matches(['\r', '\n']));
                }
            }
        }
    }

    /// The cells of the last row, without padding or a spreadsheet's `="…"`.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.ends[..self.cells].iter().scan(0, |start, &end| {
            let bytes = self.bytes.get(std::mem::replace(start, end)..end).unwrap_or_default();
            let padded = str::from_utf8(bytes).unwrap_or_default();
            let cell = padded.trim();
            let opening = if padded.starts_with(' ') && cell.starts_with('"') { "\"" } else { "=\"" };
            Some(cell.strip_prefix(opening).and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell))
        })
    }
}

/// The first line that has every column the stream needs, under any delimiter, and where it stands.
pub fn find_header(text: &str, shape: &Shape, feed: Option<&Feed>) -> Result<(CsvLayout, Range<usize>), Refusal> {
    let needed = needed_columns(shape, feed);
    let mut best: Option<(Vec<&str>, Vec<String>)> = None;
    let mut parsers = DELIMITERS.map(|_| None);
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()).take(MAX_TITLE_LINES);
    for line in lines.filter(|line| line.len() <= MAX_RECORD_BYTES) {
        let start = span_of(line, text).start;
        for (delimiter, rows) in DELIMITERS.into_iter().zip(&mut parsers) {
            let rows = rows.get_or_insert_with(|| Rows::new(delimiter));
            // A header cell may hold a line break, so the row can be longer than the line.
            let mut rest = &text[start..text.floor_char_boundary(start + MAX_RECORD_BYTES)];
            let Some(row) = rows.next(&mut rest) else { continue };
            let mut columns: Vec<String> = rows.cells().map(|cell| cell.replace('\0', "")).collect();
            columns.truncate(columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
            let absent = |name: &&str| !columns.iter().any(|column| same_column(column, name));
            let missing: Vec<&str> = needed.iter().copied().filter(absent).collect();
            if missing.is_empty() {
                check_distinct(&columns, shape, &needed)?;
                return Ok((CsvLayout { delimiter: delimiter.into(), columns }, span_of(row, text)));
            }
            let closer = |(least, seen): &(Vec<&str>, Vec<String>)| {
                missing.len() < least.len() || (missing.len() == least.len() && columns.len() > seen.len())
            };
            if best.as_ref().is_none_or(closer) {
                best = Some((missing, columns));
            }
        }
    }
    let (missing, found) = best.unwrap_or((needed, Vec::new()));
    Err(Refusal::Malformed(format!(
        "the header has no column for {}; it has [{}]. Rename the columns, or map them under feeds in the policy \
         and send ?feed=NAME",
        missing.join(", "),
        found.iter().take(40).map(|name| quoted(name)).join(", ")
    )))
}

fn needed_columns<'f>(shape: &Shape, feed: Option<&'f Feed>) -> Vec<&'f str> {
    let mut needed = Vec::new();
    for (at, field) in shape.fields.iter().enumerate() {
        match feed.and_then(|feed| feed.columns.get(*field)) {
            Some(columns) => needed.extend(columns.names().iter().map(String::as_str)),
            None if at < shape.required && feed.is_none_or(|feed| !feed.constants.contains_key(*field)) => {
                needed.push(*field);
            }
            None => {}
        }
    }
    let signals = feed.filter(|_| shape.has_signals).and_then(|feed| feed.signals.as_ref());
    needed.extend(signals.into_iter().flatten().map(String::as_str));
    needed
}

fn check_distinct(columns: &[String], shape: &Shape, needed: &[&str]) -> Result<(), Refusal> {
    let twice = |name: &&&str| columns.iter().filter(|column| same_column(column, name)).count() > 1;
    shape.fields.iter().chain(needed).find(twice).map_or(Ok(()), |name| {
        Err(Refusal::Malformed(format!("the header has two columns for {name}; remove or rename one")))
    })
}

pub(super) fn split(
    text: &str,
    shape: &Shape,
    feed: Option<&Feed>,
    first_line: u64,
) -> Result<(CsvLayout, Vec<Range<usize>>), Refusal> {
    let (layout, header) = find_header(text, shape, feed)?;
    let (mut rest, header) = (&text[header.end..], &text[header]);
    let delimiter = layout.delimiter as u8;
    let mut rows = Rows::new(delimiter);
    let mut spans = Vec::new();
    while let Some(row) = rows.next(&mut rest).filter(|_| spans.len() <= MAX_RECORDS) {
        let span = span_of(row, text);
        if memchr::memchr2(b'\n', b'\r', row.as_bytes()).is_some() && has_stray_quote(row, delimiter) {
            let line = LineCounter::new(text, first_line).line_at(span.start);
            return Err(Refusal::Malformed(format!(
                "line {line} opens a quote that is never closed, which would swallow the rows after it"
            )));
        }
        let is_empty = row.bytes().all(|byte| byte == delimiter || b" \t\"\x1a".contains(&byte));
        // Files that were joined end to end repeat their header.
        if !is_empty && row.trim_start_matches('\u{feff}') != header {
            spans.push(span);
        }
    }
    Ok((layout, spans))
}

/// Whether a quoted cell fails to end at a delimiter or at the end of the row.
fn has_stray_quote(row: &str, delimiter: u8) -> bool {
    let (mut quoted, mut at_cell_start) = (false, true);
    let mut bytes = row.bytes().peekable();
    while let Some(byte) = bytes.next() {
        if byte == b'"' && !quoted {
            quoted = at_cell_start;
        } else if byte == b'"' && bytes.next_if_eq(&b'"').is_none() {
            if bytes.peek().is_some_and(|next| *next != delimiter) {
                return true;
            }
            quoted = false;
        }
        at_cell_start = !quoted && byte == delimiter;
    }
    quoted
}
