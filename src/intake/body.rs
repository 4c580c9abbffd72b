//! A request body, decoded and split into raw records.

use std::{borrow::Cow, io::Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    MAX_BATCH_BYTES, MAX_NAME_BYTES, MAX_RECORDS, MarkEvidence, MarkSurvey, Reader, Record, Splitter, find_header,
    json_file, line_ends,
};
use crate::{
    model::{Shape, quoted},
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Ndjson,
    Csv,
}

impl Format {
    pub fn of(content_type: &str) -> Option<Self> {
        match content_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            "application/json" | "application/ld+json" => Some(Self::Json),
            "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Some(Self::Ndjson),
            "text/csv" | "application/csv" | "text/tab-separated-values" => Some(Self::Csv),
            _ => None,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Ndjson => "application/x-ndjson",
            Self::Csv => "text/csv",
        }
    }
}

/// What reading a raw record takes besides its text and its feed. It is stored with the batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Layout {
    /// Absent when the records are JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<CsvLayout>,
    #[serde(default, skip_serializing_if = "MarkEvidence::is_none")]
    pub decimal_marks: MarkEvidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CsvLayout {
    #[schema(value_type = String)]
    pub delimiter: char,
    pub columns: Vec<String>,
}

/// A body as text.
pub struct Body<'b> {
    pub format: Format,
    pub text: Cow<'b, str>,
}

impl<'b> Body<'b> {
    pub fn decode(bytes: &'b [u8], content_type: &str, gzipped: bool) -> Result<Self, Refusal> {
        let format = Format::of(content_type).ok_or_else(|| {
            let advice = "set it to application/json, application/x-ndjson or text/csv";
            Refusal::Unsupported(format!("Content-Type is {}; {advice}", quoted(content_type)))
        })?;
        let parts = content_type.split(';').map(str::trim);
        let charset =
            parts.filter_map(|part| part.split_once('=')).find(|(key, _)| key.eq_ignore_ascii_case("charset"));
        let encoding = decoder_for(charset.map(|(_, label)| label.trim_matches('"')))?;
        if bytes.len() > MAX_BATCH_BYTES {
            return Err(Refusal::too_many_bytes());
        }
        let text =
            if gzipped { to_text(&gunzip(bytes)?, encoding)?.into_owned().into() } else { to_text(bytes, encoding)? };
        Ok(Self { format, text })
    }

    /// `first_line` numbers the first line of a body that is a later part of a file.
    pub fn split(&self, shape: &'static Shape, feed: Option<&Feed>, first_line: u64) -> Result<Batch<'_>, Refusal> {
        match self.format {
            Format::Json => Ok(Batch { records: json_file::split_array(&self.text, shape)?, ..Batch::default() }),
            Format::Ndjson => split_lines(&self.text, Splitter::Ndjson, first_line),
            Format::Csv => {
                let header = find_header(&self.text, shape, feed)?;
                let splitter = Splitter::Csv { delimiter: header.layout.delimiter as u8, header: header.row };
                let batch = split_lines(header.onward, splitter, first_line.saturating_add(header.lines_before))?;
                if shape.has_signals && batch.records.len() * header.row.len() > MAX_NAME_BYTES {
                    return Err(Refusal::TooLarge(format!(
                        "under a header this long a batch holds at most {} rows; split it, or use `dateline submit`",
                        MAX_NAME_BYTES / header.row.len()
                    )));
                }
                Ok(Batch { layout: Layout { csv: Some(header.layout), ..Layout::default() }, ..batch })
            }
        }
    }
}

fn split_lines<'t>(mut text: &'t str, splitter: Splitter, mut line: u64) -> Result<Batch<'t>, Refusal> {
    let mut batch = Batch::default();
    while !text.is_empty() {
        let piece = splitter.first(text);
        if let Some(record) = piece.record {
            if batch.records.len() == MAX_RECORDS {
                return Err(Refusal::too_many_records());
            }
            batch.records.push(record);
            batch.lines.push(line);
        }
        (text, line) = (&text[piece.length..], line.saturating_add(piece.lines));
    }
    Ok(batch)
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

#[derive(Default)]
pub struct Batch<'t> {
    pub layout: Layout,
    pub records: Vec<&'t str>,
    /// The line on which each record starts. Empty for a JSON array.
    pub lines: Vec<u64>,
}

impl Batch<'_> {
    /// Reads every record. If a number can be read two ways, the other records are asked first.
    pub fn read<T, B: FromIterator<T>>(
        &mut self,
        shape: &'static Shape,
        feed: Option<&Feed>,
        mut each: impl FnMut(&Record, &str) -> T,
    ) -> B {
        loop {
            let mut reader = Reader::new(shape, &self.layout, feed);
            let read = self.records.iter().map(|raw| each(reader.read(raw), raw)).collect();
            if !reader.met_two_readings() || !self.layout.decimal_marks.is_none() {
                return read;
            }
            let mut survey = MarkSurvey::new(self.layout.csv.as_ref(), &reader.number_columns());
            self.records.iter().for_each(|raw| survey.add(raw));
            self.layout.decimal_marks = survey.evidence();
            if self.layout.decimal_marks.is_none() {
                return read;
            }
        }
    }
}
