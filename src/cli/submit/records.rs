//! Walks a file's records, with the splitting rules that the service itself uses.

use std::{
    cell::Cell,
    io::{self, BufReader, Read},
    ops::ControlFlow,
    path::Path,
};

use anyhow::{Context, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::text::Text;
use crate::{
    intake::{Format, Found, Probe, QUOTE_REACH, Splitter, for_each_record},
    model::Shape,
};

/// How much of a file is looked at to learn its format and layout.
pub const HEAD_BYTES: usize = 1 << 20;
const MAX_HELD_RECORD_BYTES: usize = 8 << 20;
const TOO_LONG: &str = "a record is longer than 8 MiB; the limit is 64 KiB";
const SAMPLE_RECORDS: usize = 100;

pub fn format_of(path: &Path, head: &str) -> Format {
    let name = path.to_string_lossy().to_lowercase();
    let mut values = serde_json::Deserializer::from_str(head).into_iter::<IgnoredAny>();
    match (name.trim_end_matches(".gz").rsplit('.').next(), head.trim_start().chars().next()) {
        (Some("csv" | "tsv"), _) => Format::Csv,
        (_, Some('[')) => Format::Json,
        (Some("ndjson" | "jsonl"), _) => Format::Ndjson,
        (_, Some('{')) if values.next().is_some_and(|first| first.is_ok()) && values.next().is_some() => Format::Ndjson,
        (Some("json"), _) | (_, Some('{')) => Format::Json,
        _ => Format::Csv,
    }
}

/// The start of a file as a body that stands on its own.
pub fn sample(head: &str, format: Format) -> String {
    match format {
        Format::Json => format!("[{}]", first_json_records(head).1.join(",")),
        _ if head.len() < HEAD_BYTES => head.into(),
        _ => head[..head.rfind(['\r', '\n']).unwrap_or(head.len())].into(),
    }
}

/// The shape whose envelope the text has, and its first records.
fn first_json_records(head: &str) -> (&'static Shape, Vec<&str>) {
    let under = |shape: &'static Shape| {
        let mut records = Vec::new();
        let found = for_each_record(&mut serde_json::Deserializer::from_str(head), shape, |record: &RawValue| {
            records.push(record.get());
            if records.len() < SAMPLE_RECORDS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        records.extend(matches!(found, Ok(Found::LoneRecord)).then_some(head));
        (found.is_ok() || !records.is_empty()).then_some((shape, records))
    };
    under(&crate::model::TELEMETRY)
        .or_else(|| under(&crate::model::INVENTORY))
        .unwrap_or((&crate::model::INVENTORY, Vec::new()))
}

pub struct Record<'r> {
    pub raw: &'r str,
    /// Its first line, or in a JSON array its number, from 1.
    pub position: u64,
    /// The row above the records of a CSV file.
    pub header: &'r str,
}

pub fn each(
    text: Text,
    format: Format,
    probe: &Probe,
    visit: impl FnMut(Record) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if format == Format::Json { each_in_json(text, visit) } else { each_line(text, probe, visit) }
}

fn each_line(mut text: Text, probe: &Probe, mut visit: impl FnMut(Record) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let (mut position, mut header) = (1, String::new());
    let mut splitter = Splitter::Ndjson;
    if let Some((csv, header_line)) = probe.csv.as_ref().zip(probe.header_line) {
        let delimiter = csv.delimiter as u8;
        while position < header_line {
            position += take(&mut text, splitter, |_| Ok(()))?.context("the file ends before its header")?;
        }
        let lines = take(&mut text, Splitter::Csv { delimiter, header: "" }, |row| {
            header = row.into();
            Ok(())
        });
        position += lines?.unwrap_or_default();
        splitter = Splitter::Csv { delimiter, header: &header };
    }
    while let Some(lines) = take(&mut text, splitter, |raw| visit(Record { raw, position, header: &header }))? {
        position += lines;
    }
    Ok(())
}

/// Takes one row and gives the number of its lines, or `None` at the end.
fn take(
    text: &mut Text,
    splitter: Splitter,
    visit: impl FnOnce(&str) -> anyhow::Result<()>,
) -> anyhow::Result<Option<u64>> {
    for wanted in [QUOTE_REACH + 1024, MAX_HELD_RECORD_BYTES] {
        let ahead = text.ahead(wanted)?;
        let piece = splitter.first(ahead);
        if piece.length < wanted {
            let (length, lines) = (piece.length, piece.lines);
            piece.record.map_or(Ok(()), visit)?;
            text.advance(length);
            return Ok((length > 0).then_some(lines));
        }
    }
    bail!(TOO_LONG)
}

fn each_in_json(mut text: Text, mut visit: impl FnMut(Record) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let head = text.ahead(HEAD_BYTES)?.to_owned();
    let (shape, _) = first_json_records(&head);
    let allowance = Cell::new(MAX_HELD_RECORD_BYTES);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Rationed { text, allowance: &allowance }));
    let (mut position, mut visited) = (0, Ok(()));
    let found = for_each_record(&mut json, shape, |record: Box<RawValue>| {
        allowance.set(MAX_HELD_RECORD_BYTES);
        position += 1;
        visited = visit(Record { raw: record.get(), position, header: "" });
        if visited.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    visited?;
    let found = found.context("cannot read the file as a JSON batch")?;
    json.end().context("the JSON batch is followed by more; for one record a line, give --format ndjson")?;
    if found == Found::LoneRecord {
        ensure!(head.len() < HEAD_BYTES, "the file is one record of over 1 MiB; the limit is 64 KiB");
        visit(Record { raw: head.trim(), position: 1, header: "" })?;
    }
    Ok(())
}

/// Stops the JSON parser from gathering one endless record.
struct Rationed<'a> {
    text: Text<'a>,
    allowance: &'a Cell<usize>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(out)?;
        self.allowance.set(self.allowance.get().checked_sub(length).ok_or_else(|| io::Error::other(TOO_LONG))?);
        Ok(length)
    }
}
