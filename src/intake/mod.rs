//! Bytes to records. Each format is a folder that splits a body into a [`Batch`] of raw records, each of which a
//! [`Reader`] can read again on its own. All that follows is shared.

mod batch;
mod body;
mod codes;
mod csv;
pub mod edi;
pub mod epcis;
mod format;
mod json;
mod marks;
mod number;
mod preview;
mod probe;
pub mod products;
mod reader;
mod record;
mod rows;
pub mod workbook;

pub use batch::{Batch, CsvLayout, Layout, Skipped};
pub use body::{Body, Refusal, decoder_for, undecodable};
pub use format::Format;
pub use json::{Found, for_each_record};
pub use marks::{MarkSurvey, NumberColumns};
pub use number::{MarkEvidence, Numbers};
pub use preview::Preview;
pub use probe::Probe;
pub use reader::{Reader, same_column};
pub use record::{Field, Record, Value, is_space, means_nothing};
pub use rows::{Piece, QUOTE_REACH, Splitter, line_ends};

pub const MAX_RECORDS: usize = 50_000;
pub const MAX_BATCH_BYTES: usize = 32 << 20;
pub const MAX_RECORD_BYTES: usize = 64 << 10;
pub const MAX_DEPTH: usize = 32;
/// Every reading repeats the names of its signals, so a CSV header counts against this once for each row.
pub const MAX_NAME_BYTES: usize = 128 << 20;
/// A JSON record with this key waits as a dead letter, and the value says why. Adapters such as EPCIS capture write it.
pub const HOLD_KEY: &str = "dateline_hold";
/// The same for a record that is only kept.
pub const SKIP_KEY: &str = "dateline_skip";

#[cfg(test)]
mod tests;
