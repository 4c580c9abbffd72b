//! The formats that a batch can come in.

use clap::ValueEnum;
use itertools::Itertools;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[schema(as = FileFormat)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Ndjson,
    Csv,
    Xlsx,
    Xls,
    Ods,
    X12,
    Edifact,
}

impl Format {
    pub fn of(content_type: &str) -> Option<Self> {
        match content_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            "application/json" | "application/ld+json" => Some(Self::Json),
            "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Some(Self::Ndjson),
            "text/csv" | "application/csv" | "text/tab-separated-values" => Some(Self::Csv),
            "application/vnd.ms-excel.sheet.macroenabled.12" => Some(Self::Xlsx),
            other => Self::value_variants().iter().copied().find(|format| format.media_type() == other),
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Ndjson => "application/x-ndjson",
            Self::Csv => "text/csv",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Xls => "application/vnd.ms-excel",
            Self::Ods => "application/vnd.oasis.opendocument.spreadsheet",
            Self::X12 => "application/edi-x12",
            Self::Edifact => "application/edifact",
        }
    }

    /// The format that a file's first bytes show. CSV shows none.
    pub fn sniff(head: &[u8]) -> Option<Self> {
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
        match text.first()? {
            b'{' if values.next().is_some_and(|first| first.is_ok()) && values.next().is_some() => Some(Self::Ndjson),
            b'{' | b'[' => Some(Self::Json),
            _ => super::workbook::sniff(head).or_else(|| super::edi::sniff(text)),
        }
    }

    pub fn is_workbook(self) -> bool {
        matches!(self, Self::Xlsx | Self::Xls | Self::Ods)
    }

    pub fn is_edi(self) -> bool {
        matches!(self, Self::X12 | Self::Edifact)
    }

    /// Whether its records are extracts, so that the body is kept whole beside them.
    pub fn is_document(self) -> bool {
        !matches!(self, Self::Json | Self::Ndjson | Self::Csv)
    }

    pub fn extension(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn choices() -> String {
        Self::value_variants().iter().map(|format| format.media_type()).join(", ")
    }
}
