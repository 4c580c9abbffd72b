//! Finds the header of a CSV file as spreadsheets and ERPs save it.

use itertools::Itertools;

use crate::intake::{
    CsvLayout, MAX_RECORD_BYTES, Refusal, Splitter,
    rows::{Cells, first_row},
    same_column,
};
use crate::{
    model::{MAX_ID_BYTES, Shape, quoted},
    policy::Feed,
};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MAX_TITLE_LINES: usize = 100;

pub struct Header<'t> {
    pub layout: CsvLayout,
    pub row: &'t str,
    pub lines_before: u64,
    /// The text from the header on.
    pub onward: &'t str,
}

/// The first row that has every column the stream needs, under any delimiter.
/// A refusal comes with the number of needed columns that the closest row has.
pub fn search_header<'t>(text: &'t str, shape: &Shape, feed: Option<&Feed>) -> Result<Header<'t>, (usize, Refusal)> {
    let needed = needed_columns(shape, feed);
    let mut closest = (needed.clone(), Vec::new());
    let mut parsers = DELIMITERS.map(|_| None);
    for (lines_before, onward) in line_starts(text).take(MAX_TITLE_LINES + 1) {
        for (delimiter, cells) in DELIMITERS.into_iter().zip(&mut parsers) {
            let row = first_row(&onward[..onward.floor_char_boundary(MAX_RECORD_BYTES + 1)], delimiter);
            if row.len() > MAX_RECORD_BYTES {
                continue;
            }
            let cells = cells.get_or_insert_with(|| Cells::new(delimiter));
            let mut columns: Vec<String> = cells.of(row).map(String::from).collect();
            columns.truncate(columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
            let absent = |name: &&str| !columns.iter().any(|column| same_column(column, name));
            let missing: Vec<&str> = needed.iter().copied().filter(absent).collect();
            if missing.is_empty() {
                check_columns(&columns, shape, feed, &needed)
                    .map_err(|cause| (needed.len(), Refusal::Malformed(cause)))?;
                let layout = CsvLayout { delimiter: delimiter.into(), columns };
                return Ok(Header { layout, row, lines_before, onward });
            }
            let (least, seen) = &closest;
            if missing.len() < least.len() || (missing.len() == least.len() && columns.len() > seen.len()) {
                closest = (missing, columns);
            }
        }
    }
    let (missing, found) = closest;
    Err((needed.len() - missing.len(), Refusal::Malformed(no_header(text, &missing, &found))))
}

/// For a file that is not mapped yet: the first of the rows with the most cells that could be names.
pub fn likeliest_header(text: &str) -> Option<Header<'_>> {
    let rows = line_starts(text).take(MAX_TITLE_LINES + 1).cartesian_product(DELIMITERS);
    let headers = rows.map(|((lines_before, onward), delimiter)| {
        let row = first_row(&onward[..onward.floor_char_boundary(MAX_RECORD_BYTES)], delimiter);
        let columns = Cells::new(delimiter).of(row).map(String::from).collect();
        Header { layout: CsvLayout { delimiter: delimiter.into(), columns }, row, lines_before, onward }
    });
    let names =
        |header: &Header| header.layout.columns.iter().filter(|name| name.contains(char::is_alphabetic)).count();
    headers.min_by_key(|header| std::cmp::Reverse(names(header)))
}

/// The number of each line that is not blank, from 0, and the text from there on.
fn line_starts(mut text: &str) -> impl Iterator<Item = (u64, &str)> {
    let pieces = std::iter::from_fn(move || {
        let (onward, piece) = (text, Splitter::Ndjson.first(text));
        text = &text[piece.length..];
        (!onward.is_empty()).then(|| piece.record.map(|_| onward.trim_start_matches('\u{feff}')))
    });
    (0..).zip(pieces).filter_map(|(number, onward)| Some((number, onward?)))
}

fn no_header(text: &str, missing: &[&str], found: &[String]) -> String {
    if text.bytes().take(64).filter(|byte| *byte == 0).count() > 8 {
        return "the text is full of NUL bytes, as UTF-16 without a byte order mark is; set the charset to utf-16le \
                or utf-16be"
            .into();
    }
    if found.is_empty() {
        return format!("there is no header row of at most 64 KiB; one must name {}", missing.join(", "));
    }
    format!(
        "the header has no column for {}; it has [{}]. Rename the columns, or map them under feeds in the policy and \
         name that feed (?feed=NAME, or --feed NAME)",
        missing.join(", "),
        found.iter().take(40).map(|name| quoted(name)).join(", ")
    )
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
    let of_tags = feed.filter(|_| shape.has_signals).map(|feed| [&feed.signal_name, &feed.signal_value]);
    needed.extend(of_tags.into_iter().flatten().flatten().map(String::as_str));
    // Without its column, a rule that skips or negates would silently do nothing.
    let tested = feed.into_iter().flat_map(|feed| feed.skip_when.keys().chain(feed.negate_when.keys()));
    needed.extend(tested.map(String::as_str));
    needed.into_iter().unique().collect()
}

fn check_columns(columns: &[String], shape: &Shape, feed: Option<&Feed>, needed: &[&str]) -> Result<(), String> {
    if let Some(name) = columns.iter().find(|name| name.contains('\0')) {
        return Err(format!("the column name {} holds a NUL character", quoted(name)));
    }
    let all_are_signals = shape.has_signals && feed.is_none_or(|feed| feed.signals.is_none());
    let signals = || columns.iter().map(String::as_str).filter(|name| all_are_signals && !name.is_empty());
    if let Some(name) = signals().find(|name| name.len() > MAX_ID_BYTES) {
        return Err(format!("the column name {} is longer than {MAX_ID_BYTES} bytes", quoted(name)));
    }
    let twice = |name: &&str| columns.iter().filter(|column| same_column(column, name)).count() > 1;
    let repeated = shape.fields.iter().chain(needed).copied().find(twice).or_else(|| signals().duplicates().next());
    repeated
        .map_or(Ok(()), |name| Err(format!("the header has two columns for {}; remove or rename one", quoted(name))))
}
