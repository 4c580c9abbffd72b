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

pub use body::{Batch, Body, CsvLayout, Format, Layout, Refusal, decoder_for, undecodable};
pub use csv_file::{Header, find_header};
pub use json_file::{Found, for_each_record};
pub use marks::{MarkSurvey, NumberColumns};
pub use number::{MarkEvidence, Numbers};
pub use probe::Probe;
pub use reader::{Reader, same_column};
pub use record::{Field, Record, Value, is_space};
pub use rows::{Piece, QUOTE_REACH, Splitter, line_ends};

pub const MAX_RECORDS: usize = 50_000;
pub const MAX_BATCH_BYTES: usize = 32 << 20;
pub const MAX_RECORD_BYTES: usize = 64 << 10;
pub const MAX_DEPTH: usize = 32;
/// Every reading repeats the names of its signals, so a CSV header counts against this once for each row.
pub const MAX_NAME_BYTES: usize = 128 << 20;

#[cfg(test)]
mod tests;
