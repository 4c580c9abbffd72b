//! A file's columns, their codes and its first records, for someone who is mapping it.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Batch, Body, Format, MAX_RECORD_BYTES, Reader, Refusal, Splitter, csv, json,
    rows::Cells,
    same_column,
    workbook::{self, Limits},
};
use crate::{
    model::{Shape, Stream},
    policy::Feed,
};

const ROWS: usize = 10;
const MOST_COLUMNS: usize = 200;
/// A column with more different values is hardly one of codes.
const MOST_VALUES: usize = 50;
const VALUE_BYTES: usize = 256;

#[derive(Serialize, ToSchema)]
#[schema(as = FilePreview)]
pub struct Preview {
    pub format: Format,
    /// The `Content-Type` to send it with.
    pub media_type: &'static str,
    pub stream: Stream,
    /// The stream's fields. The first `required` must be mapped or be constants.
    pub fields: &'static [&'static str],
    pub required: usize,
    /// A workbook's sheets, and the one that the columns are from.
    pub sheets: Vec<String>,
    #[schema(required)]
    pub sheet: Option<String>,
    /// Of the header that has the needed columns, or else of the row that looks most like one.
    pub columns: Vec<Column>,
    /// The first records, as the feed reads them.
    pub rows: Vec<Row>,
    /// Why the file would be refused. There are then no `rows`.
    #[schema(required)]
    pub refusal: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PreviewColumn)]
pub struct Column {
    pub name: String,
    /// Its first 50 different values.
    pub values: Vec<String>,
    pub has_more: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PreviewRow)]
pub struct Row {
    /// Its place in the batch, as in the batch's answer.
    pub index: u32,
    #[schema(required)]
    pub line: Option<u64>,
    /// The text of each field and signal that it has.
    pub values: BTreeMap<String, String>,
    /// Why it is no record.
    #[schema(required)]
    pub skipped: Option<String>,
    /// What is wrong with it as a whole, or with a code.
    #[schema(required)]
    pub flaw: Option<String>,
}

#[derive(Default)]
struct Columns(IndexMap<String, IndexSet<String>>);

impl Columns {
    fn add(&mut self, column: &str, value: &str) {
        if !self.0.contains_key(column) && self.0.len() < MOST_COLUMNS && !column.is_empty() {
            self.0.insert(column.into(), IndexSet::new());
        }
        let value = &value[..value.floor_char_boundary(VALUE_BYTES)];
        if let Some(values) =
            self.0.get_mut(column).filter(|it| it.len() <= MOST_VALUES && !value.is_empty() && !it.contains(value))
        {
            values.insert(value.into());
        }
    }

    fn of_csv(text: &str, shape: &Shape, feed: Option<&Feed>) -> Self {
        let mut columns = Self::default();
        let Some(header) = csv::search_header(text, shape, feed).ok().or_else(|| csv::likeliest_header(text)) else {
            return columns;
        };
        let (names, delimiter) = (&header.layout.columns, header.layout.delimiter as u8);
        let (splitter, mut cells, mut rest) =
            (Splitter::Csv { delimiter, header: header.row }, Cells::new(delimiter), header.onward);
        names.iter().for_each(|name| columns.add(name, ""));
        while !rest.is_empty() {
            let piece = splitter.first(rest);
            rest = &rest[piece.length..];
            for row in
                piece.record.iter().filter(|row| row.len() <= MAX_RECORD_BYTES && row.contains(char::is_alphanumeric))
            {
                names.iter().zip(cells.of(row)).for_each(|(name, cell)| columns.add(name, cell));
            }
        }
        columns
    }

    fn of_json(batch: &Batch) -> Self {
        let mut columns = Self::default();
        for raw in batch.records.iter().filter(|raw| raw.len() <= MAX_RECORD_BYTES) {
            // A broken record shows what it can.
            let _ = json::members(raw, |key, json| {
                columns.add(key, &serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
            });
        }
        columns
    }
}

impl Body<'_> {
    /// Without a `stream`, takes the one whose fields the file has, and else inventory.
    pub fn preview(&self, stream: Option<Stream>, feed: Option<&Feed>) -> Result<Preview, Refusal> {
        let stream = stream.or_else(|| Some(self.probe(None, feed).ok()?.stream)).unwrap_or_default();
        let (shape, mut sheets, mut sheet) = (stream.shape(), Vec::new(), None);
        let split = self.split(shape, feed, 1);
        let columns = match (self.format, &split) {
            (Format::Csv, _) => Columns::of_csv(&self.text()?, shape, feed),
            (Format::Json | Format::Ndjson, Ok(batch)) => Columns::of_json(batch),
            (format, _) if format.is_workbook() => {
                let read = split.as_ref().ok().and_then(|batch| batch.layout.sheet.as_deref());
                let named = read.or(feed.and_then(|feed| feed.sheet.as_deref()));
                let mut widest = Columns::default();
                sheets = workbook::each_sheet(&self.bytes, Limits::BATCH, named, |each| {
                    let columns = Columns::of_csv(&each.as_it_stands()?, shape, feed);
                    if columns.0.len() > widest.0.len() || named.is_some_and(|named| same_column(named, &each.name)) {
                        (widest, sheet) = (columns, Some(each.name));
                    }
                    Ok(())
                })?;
                widest
            }
            _ => Columns::default(),
        };
        let columns = columns.0.into_iter().map(|(name, values)| Column {
            name,
            has_more: values.len() > MOST_VALUES,
            values: values.into_iter().take(MOST_VALUES).collect(),
        });
        let refusal = split.as_ref().err().map(Refusal::to_string);
        Ok(Preview {
            format: self.format,
            media_type: self.format.media_type(),
            stream,
            fields: shape.fields,
            required: shape.required,
            sheets,
            sheet,
            columns: columns.collect(),
            rows: split.map(|batch| first_rows(batch, shape, feed)).unwrap_or_default(),
            refusal,
        })
    }
}

fn first_rows(mut batch: Batch, shape: &'static Shape, feed: Option<&Feed>) -> Vec<Row> {
    batch.records.truncate(ROWS);
    batch.read::<(), ()>(shape, feed, |_, _| ());
    let mut reader = Reader::new(shape, &batch.layout, feed);
    let places = super::Skipped::places_of_records(&batch.skipped, batch.records.len());
    let records = batch.records.iter().zip(places).enumerate().map(|(at, (raw, index))| {
        let record = reader.read(raw);
        let named = shape.fields.iter().copied().zip(&record.named);
        let values = named.chain(record.signals.iter().map(|(name, value)| (name.as_str(), value)));
        let unlisted = record
            .unlisted_codes()
            .next()
            .map(|(field, code)| format!("{field} has the code {code}, which is not listed"));
        Row {
            index,
            line: batch.lines.get(at).copied(),
            values: values.filter_map(|(name, value)| Some((name.into(), value.text()?.into()))).collect(),
            skipped: None,
            flaw: record.flaw.as_ref().map(|flaw| flaw.detail.clone()).or(unlisted),
        }
    });
    let mut rows: Vec<Row> = records.collect();
    let skipped = batch.skipped.into_iter().take(ROWS);
    rows.extend(skipped.map(|it| Row {
        index: it.index,
        line: it.line,
        values: BTreeMap::new(),
        skipped: Some(it.cause),
        flaw: None,
    }));
    rows.sort_by_key(|row| row.index);
    rows.truncate(ROWS);
    rows
}
