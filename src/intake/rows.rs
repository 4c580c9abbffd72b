//! Where a line-based record ends, and what its cells are.
//!
//! A record's end depends only on the text from its start, so a file gives the same records wherever it is cut.

use csv_core::{ReadRecordResult, ReaderBuilder};
use memchr::{memchr, memchr2, memchr2_iter, memchr3};

use super::{Batch, Refusal};

/// A quote that is still open this far into its row is a stray one.
pub const QUOTE_REACH: usize = 1 << 20;
/// Bounds how often stray quotes can have the same text scanned again.
const MAX_MULTILINE_CELLS: usize = 16;

/// Takes the records of an NDJSON or CSV text off its front, one at a time.
#[derive(Clone, Copy)]
pub enum Splitter<'h> {
    Ndjson,
    Csv { delimiter: u8, header: &'h str },
}

pub struct Piece<'t> {
    /// Absent for an empty row, and for the header that files joined end to end repeat.
    pub record: Option<&'t str>,
    /// The bytes taken, with the line end.
    pub length: usize,
    pub lines: u64,
}

impl Splitter<'_> {
    /// `line` numbers the text's first line.
    pub(super) fn split<'t>(&self, mut text: &'t str, mut line: u64) -> Result<Batch<'t>, Refusal> {
        let mut batch = Batch::default();
        while !text.is_empty() {
            let piece = self.first(text);
            piece.record.map_or(Ok(()), |record| batch.push(line, record))?;
            (text, line) = (&text[piece.length..], line.saturating_add(piece.lines));
        }
        Ok(batch)
    }

    pub fn first<'t>(&self, text: &'t str) -> Piece<'t> {
        let unmarked = text.trim_start_matches('\u{feff}');
        let (row, record) = match *self {
            Self::Ndjson => {
                let line = first_line(unmarked);
                (line, Some(line.trim()).filter(|record| !record.is_empty()))
            }
            Self::Csv { delimiter, header } => {
                let row = first_row(unmarked, delimiter);
                let is_empty = row.bytes().all(|byte| byte == delimiter || b" \t\"\x1a".contains(&byte));
                (row, (!is_empty && row != header).then_some(row))
            }
        };
        let rest = &unmarked[row.len()..];
        let line_end = if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) };
        Piece { record, length: text.len() - rest.len() + line_end, lines: 1 + line_ends(row) }
    }
}

/// Counts LF, CRLF and a lone CR alike.
pub fn line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}

fn first_line(text: &str) -> &str {
    &text[..memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())]
}

/// A row with a stray quote ends with its line, so that it cannot swallow the rows after it.
pub(super) fn first_row(text: &str, delimiter: u8) -> &str {
    row_length(text.as_bytes(), delimiter).map_or_else(|| first_line(text), |length| &text[..length])
}

pub(super) fn has_stray_quote(row: &str, delimiter: u8) -> bool {
    row_length(row.as_bytes(), delimiter).is_none()
}

fn row_length(text: &[u8], delimiter: u8) -> Option<usize> {
    let (mut at, mut multiline_cells) = (0, 0);
    while let Some(found) = memchr3(b'"', b'\n', b'\r', &text[at..]).map(|offset| at + offset) {
        if text[found] != b'"' {
            return Some(found);
        }
        at = found + 1;
        if found > 0 && text[found - 1] != delimiter {
            continue;
        }
        at += quoted_length(text.get(at..text.len().min(QUOTE_REACH))?)?;
        if memchr2(b'\n', b'\r', &text[found..at]).is_some() {
            multiline_cells += 1;
            let ends_cell = text.get(at).is_none_or(|next| [delimiter, b'\n', b'\r'].contains(next));
            if !ends_cell || multiline_cells > MAX_MULTILINE_CELLS {
                return None;
            }
        }
    }
    Some(text.len())
}

/// Up to and including the closing quote.
fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])? + 1;
        if text.get(at) != Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}

/// Cuts rows into cells.
pub(super) struct Cells {
    pub delimiter: u8,
    parser: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, parser: ReaderBuilder::new().delimiter(delimiter).build(), bytes: vec![], ends: vec![] }
    }

    /// Without padding or a spreadsheet's `="…"`.
    pub fn of(&mut self, row: &str) -> impl Iterator<Item = &str> {
        if self.bytes.len() <= row.len() {
            self.bytes.resize(row.len() + 1, 0);
            self.ends.resize(row.len() + 2, 0);
        }
        self.parser.reset();
        let (result, _, written, mut count) = self.parser.read_record(row.as_bytes(), &mut self.bytes, &mut self.ends);
        if result == ReadRecordResult::InputEmpty {
            count += self.parser.read_record(&[], &mut self.bytes[written..], &mut self.ends[count..]).3;
        }
        let text = str::from_utf8(&self.bytes[..written]).expect("only ASCII bytes were taken out");
        self.ends[..count].iter().scan(0, |start, &end| {
            let padded = &text[std::mem::replace(start, end)..end];
            let cell = padded.trim();
            let opening = if padded.starts_with(' ') && cell.starts_with('"') { "\"" } else { "=\"" };
            Some(cell.strip_prefix(opening).and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell))
        })
    }
}
