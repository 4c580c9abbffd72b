//! What the start of a file says about all of it, for a sender that cuts the file into batches.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Body, CsvLayout, Format, Layout, NumberColumns, Reader, Refusal,
    csv::search_header,
    workbook::{self, Limits},
};
use crate::{model::Stream, policy::Feed};

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = FileLayout)]
pub struct Probe {
    pub stream: Stream,
    /// Null when the records are JSON.
    pub csv: Option<CsvLayout>,
    /// The line of a CSV file on which the header starts, from 1.
    pub header_line: Option<u64>,
    pub number_columns: NumberColumns,
    /// The columns that hold quantities and amounts.
    #[serde(default)]
    pub counted_columns: Vec<String>,
    /// Of a workbook, the sheet that is read. Of any other file, the one that the feed names.
    #[serde(default)]
    pub sheet: Option<String>,
}

/// How many of the needed fields a stream finds in a file, and what it makes of it.
type Fit = (usize, Result<Probe, Refusal>);

impl Body<'_> {
    /// Without a `stream`, takes the one whose fields the file has.
    pub fn probe(&self, stream: Option<Stream>, feed: Option<&Feed>) -> Result<Probe, Refusal> {
        match self.format.is_workbook() {
            true => self.sheet(stream, feed).map(|(_, probe)| probe),
            false => self.best_fit(stream, feed).1,
        }
    }

    /// The sheet of a workbook that has the records, as CSV.
    pub(super) fn sheet(&self, stream: Option<Stream>, feed: Option<&Feed>) -> Result<(String, Probe), Refusal> {
        workbook::choose(&self.bytes, Limits::BATCH, feed.and_then(|feed| feed.sheet.as_deref()), |head| {
            let head =
                Body::decode(head.as_bytes(), Format::Csv.media_type(), false).map_err(|refusal| (0, refusal))?;
            let (found, probe) = head.best_fit(stream, feed);
            probe.map_err(|refusal| (found, refusal))
        })
    }

    fn best_fit(&self, stream: Option<Stream>, feed: Option<&Feed>) -> Fit {
        if let Some(stream) = stream {
            return self.fit(stream, feed);
        }
        match [Stream::Inventory, Stream::Telemetry].map(|stream| self.fit(stream, feed)) {
            [(_, Ok(only)), (_, Err(_))] | [(_, Err(_)), (_, Ok(only))] => (1, Ok(only)),
            [(inventory, probe), (telemetry, _)] if inventory > telemetry => (inventory, probe),
            [(inventory, _), (telemetry, probe)] if inventory < telemetry => (telemetry, probe),
            [refused @ (_, Err(_)), _] => refused,
            _ => (0, Err(Refusal::Malformed(
                "cannot tell the stream: inventory records have sku_id, asn_id, event_type, source_node, event_ts and \
                 quantity, and telemetry records have plant_id, device_id and local_ts. Name a feed that maps the \
                 file's own names (--feed), or the stream (--stream)"
                    .into(),
            ))),
        }
    }

    fn fit(&self, stream: Stream, feed: Option<&Feed>) -> Fit {
        let shape = stream.shape();
        let probe = |layout: Layout, header_line| {
            let reader = Reader::new(shape, &layout, feed);
            let (number_columns, counted_columns) = (reader.number_columns(), reader.counted_columns());
            let sheet = feed.and_then(|feed| feed.sheet.clone());
            Ok(Probe { stream, csv: layout.csv, header_line, number_columns, counted_columns, sheet })
        };
        if self.format == Format::Csv {
            let text = match self.text() {
                Ok(text) => text,
                Err(refusal) => return (0, Err(refusal)),
            };
            return match search_header(&text, shape, feed) {
                Ok(header) => {
                    (1, probe(Layout { csv: Some(header.layout), ..Layout::default() }, Some(header.lines_before + 1)))
                }
                Err((found, refusal)) => (found, Err(refusal)),
            };
        }
        let (layout, records) = match self.split(shape, feed, 1) {
            Ok(batch) => (batch.layout, batch.records),
            Err(refusal) => return (0, Err(refusal)),
        };
        let mut reader = Reader::new(shape, &layout, feed);
        let found =
            |raw: &Cow<str>| reader.read(raw).named[..shape.required].iter().filter(|value| !value.is_blank()).count();
        // An empty file suits either stream, so it need not be named.
        let best = records.iter().take(100).map(found).max().unwrap_or(usize::from(stream == Stream::Inventory));
        (best, probe(Layout::default(), None))
    }
}
