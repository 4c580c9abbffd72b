//! A request body, decoded and split into raw records.

use std::{borrow::Cow, io::Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use super::{Batch, Format, Layout, MAX_BATCH_BYTES, Probe, Splitter, csv, edi, json, line_ends, workbook};
use crate::{
    model::{Shape, Stream, quoted},
    policy::Feed,
};

/// Why a batch is refused whole.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Malformed(String),
}

impl Refusal {
    pub fn too_many_bytes() -> Self {
        Self::TooLarge(
            "a batch holds at most 32 MiB, counted after gzip is undone; split it, or use `dateline submit`".into(),
        )
    }

    pub(super) fn too_many_records() -> Self {
        Self::TooLarge("a batch holds at most 50,000 records; split it, or use `dateline submit`".into())
    }
}

pub struct Body<'b> {
    pub format: Format,
    /// As it was sent, with gzip undone.
    pub bytes: Cow<'b, [u8]>,
    /// As the `Content-Type` names it.
    pub charset: Option<&'static Encoding>,
}

impl<'b> Body<'b> {
    pub fn decode(bytes: &'b [u8], content_type: &str, gzipped: bool) -> Result<Self, Refusal> {
        let unknown = || {
            Refusal::Unsupported(format!("Content-Type is {}; set it to {}", quoted(content_type), Format::choices()))
        };
        let declared = Format::of(content_type);
        // These say nothing of the format, and are what many senders put by default.
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        let is_vague = ["text/plain", "application/octet-stream"].iter().any(|it| it.eq_ignore_ascii_case(media_type));
        if declared.is_none() && !is_vague {
            return Err(unknown());
        }
        let parts = content_type.split(';').map(str::trim);
        let charset =
            parts.filter_map(|part| part.split_once('=')).find(|(key, _)| key.eq_ignore_ascii_case("charset"));
        let charset = charset.map(|(_, label)| decoder_for(Some(label.trim_matches('"')))).transpose()?;
        if bytes.len() > MAX_BATCH_BYTES {
            return Err(Refusal::too_many_bytes());
        }
        let bytes: Cow<[u8]> = if gzipped { gunzip(bytes)?.into() } else { bytes.into() };
        let format = match (declared, workbook::sniff(&bytes)) {
            (_, Some(workbook)) => workbook,
            // Windows calls every CSV file this, and ERPs save tab-separated text as xls.
            (Some(Format::Xls), None) if !bytes.trim_ascii_start().starts_with(b"<") => Format::Csv,
            _ => declared.or_else(|| Format::sniff(&bytes)).ok_or_else(unknown)?,
        };
        Ok(Self { format, bytes, charset })
    }

    /// In the charset that a byte order mark or the `Content-Type` names, else in UTF-8.
    pub fn text(&self) -> Result<Cow<'_, str>, Refusal> {
        to_text(&self.bytes, self.charset.unwrap_or(UTF_8))
    }

    /// `first_line` numbers the first line of a body that is a later part of a file.
    pub fn split(&self, shape: &'static Shape, feed: Option<&Feed>, first_line: u64) -> Result<Batch<'_>, Refusal> {
        match self.format {
            Format::Json => Batch::of_text(self.text()?, |text| json::split(text, shape)),
            Format::Ndjson => Batch::of_text(self.text()?, |text| Splitter::Ndjson.split(text, first_line)),
            Format::Csv => Batch::of_text(self.text()?, |text| csv::split(text, shape, feed, first_line)),
            Format::X12 | Format::Edifact => {
                edi::split(&edi::decode(&self.bytes, self.charset.unwrap_or(UTF_8))?, shape, first_line)
            }
            Format::Xlsx | Format::Xls | Format::Ods => {
                let (text, Probe { sheet, .. }) =
                    self.sheet(Some(if shape.has_signals { Stream::Telemetry } else { Stream::Inventory }), feed)?;
                let batch = Batch::of_text(text.into(), |text| csv::split(text, shape, feed, first_line))?;
                Ok(Batch { layout: Layout { sheet, ..batch.layout }, ..batch })
            }
        }
    }
}

pub fn decoder_for(charset: Option<&str>) -> Result<&'static Encoding, Refusal> {
    charset.map_or(Ok(UTF_8), |label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Refusal::Unsupported(format!("charset {} is unknown; try utf-8 or windows-1252", quoted(label)))
        })
    })
}

fn gunzip(bytes: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut plain = Vec::new();
    let read = MultiGzDecoder::new(bytes).take(MAX_BATCH_BYTES as u64 + 1).read_to_end(&mut plain);
    read.map_err(|error| Refusal::Malformed(format!("Content-Encoding says gzip, but the body is not: {error}")))?;
    if plain.len() > MAX_BATCH_BYTES { Err(Refusal::too_many_bytes()) } else { Ok(plain) }
}

fn to_text<'b>(bytes: &'b [u8], declared: &'static Encoding) -> Result<Cow<'b, str>, Refusal> {
    match declared.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, used, true) => {
            let cause = undecodable(1 + line_ends(text.split('\u{fffd}').next().unwrap_or_default()), used);
            Err(Refusal::Malformed(format!(
                "{cause}; name the file's charset, as in Content-Type: text/csv; charset=windows-1252, or set \
                 Content-Encoding: gzip if it is compressed"
            )))
        }
    }
}

pub fn undecodable(line: u64, encoding: &'static Encoding) -> String {
    format!("line {line} holds bytes that are not valid {}", encoding.name())
}
