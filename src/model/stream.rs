//! The two streams, and the named fields of their records.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Name;

pub const MAX_ID_BYTES: usize = 256;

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
    pub required: usize,
    /// The fields that hold numbers, and so can show a file's decimal mark.
    pub numeric: &'static [&'static str],
    /// The keys under which a JSON object may hold the records.
    pub envelopes: &'static [&'static str],
    pub has_signals: bool,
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
        "lot",
        "serial",
        "location",
        "edi_document",
        "edi_product_ids",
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Three letters, in upper case.
pub fn currency_code(text: &str) -> Option<Name> {
    let text = text.trim();
    (text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic())).then(|| text.to_ascii_uppercase().into())
}
