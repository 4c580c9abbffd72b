//! What the start of a file says about all of it, for a sender that cuts the file into batches.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, CsvLayout, Format, Layout, NumberColumns, Reader, Refusal, csv::search_header};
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
}

/// How many of the needed fields a stream finds in a file, and what it makes of it.
type Fit = (usize, Result<Probe, Refusal>);

impl Body<'_> {
    /// Without a `stream`, takes the one whose fields the file has.
    pub fn probe(&self, stream: Option<Stream>, feed: Option<&Feed>) -> Result<Probe, Refusal> {
        if let Some(stream) = stream {
            return self.fit(stream, feed).1;
        }
        match [Stream::Inventory, Stream::Telemetry].map(|stream| self.fit(stream, feed)) {
            [(_, Ok(only)), (_, Err(_))] | [(_, Err(_)), (_, Ok(only))] => Ok(only),
            [(inventory, probe), (telemetry, _)] if inventory > telemetry => probe,
            [(inventory, _), (telemetry, probe)] if inventory < telemetry => probe,
            [(_, refused @ Err(_)), _] => refused,
            _ => Err(Refusal::Malformed(
                "cannot tell the stream: inventory records have sku_id, asn_id, event_type, source_node, event_ts and \
                 quantity, and telemetry records have plant_id, device_id and local_ts. Name a feed that maps the \
                 file's own names (--feed), or the stream (--stream)"
                    .into(),
            )),
        }
    }

    fn fit(&self, stream: Stream, feed: Option<&Feed>) -> Fit {
        let shape = stream.shape();
        let probe = |layout: Layout, header_line| {
            let number_columns = Reader::new(shape, &layout, feed).number_columns();
            Ok(Probe { stream, csv: layout.csv, header_line, number_columns })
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
        let records = match self.split(shape, feed, 1) {
            Ok(batch) => batch.records,
            Err(refusal) => return (0, Err(refusal)),
        };
        let mut reader = Reader::new(shape, &Layout::default(), feed);
        let found =
            |raw: &Cow<str>| reader.read(raw).named[..shape.required].iter().filter(|value| !value.is_blank()).count();
        // An empty file suits either stream, so it need not be named.
        let best = records.iter().take(100).map(found).max().unwrap_or(usize::from(stream == Stream::Inventory));
        (best, probe(Layout::default(), None))
    }
}
