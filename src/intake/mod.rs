//! Bytes to records. A body is split into raw records, and each raw record can be read again on its own.

mod body;
mod csv_file;
pub mod epcis;
mod json_file;
mod marks;
mod number;
mod probe;
mod reader;
mod record;
mod rows;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use body::{Batch, Body, CsvLayout, Format, Layout, Refusal, decoder_for, undecodable};
pub use csv_file::{Header, find_header};
pub use json_file::{Found, for_each_record};
pub use marks::{MarkSurvey, NumberColumns};
pub use number::{DecimalMark, MarkEvidence, Numbers};
pub use probe::Probe;
pub use reader::{Reader, same_column};
pub use record::{Field, Record, Value, currency_code, is_space};
pub use rows::{Piece, QUOTE_REACH, Splitter, line_ends};

pub const MAX_RECORDS: usize = 50_000;
pub const MAX_BATCH_BYTES: usize = 32 << 20;
pub const MAX_RECORD_BYTES: usize = 64 << 10;
pub const MAX_DEPTH: usize = 32;
pub const MAX_ID_BYTES: usize = 256;
/// Every reading repeats the names of its signals, so a CSV header counts against this once for each row.
pub const MAX_NAME_BYTES: usize = 128 << 20;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stream {
    #[default]
    Inventory,
    Telemetry,
}

impl Stream {
    pub fn shape(self) -> &'static Shape {
        match self {
            Self::Inventory => &INVENTORY,
            Self::Telemetry => &TELEMETRY,
        }
    }
}

/// The named fields of one stream's records.
pub struct Shape {
    pub fields: &'static [&'static str],
    /// This many of the first fields must have a column in a CSV file.
    required: usize,
    /// The fields that hold numbers, and so can show a file's decimal mark.
    numeric: &'static [&'static str],
    /// The keys under which a JSON object may hold the records.
    envelopes: &'static [&'static str],
    has_signals: bool,
}

pub static INVENTORY: Shape = Shape {
    fields: &[
        "sku_id",
        "asn_id",
        "event_type",
        "source_node",
        "event_ts",
        "quantity",
        "event_id",
        "timezone",
        "receiving_entity",
        "uom",
        "amount",
        "currency",
        "action",
    ],
    required: 6,
    numeric: &["quantity", "amount"],
    envelopes: &["events"],
    has_signals: false,
};

pub static TELEMETRY: Shape = Shape {
    fields: &["plant_id", "device_id", "local_ts", "sequence_id", "plant_local_tz", "arrival_ts"],
    required: 3,
    numeric: &[],
    envelopes: &["readings", "metrics"],
    has_signals: true,
};

#[cfg(test)]
mod tests;
