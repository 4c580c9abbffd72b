//! The words that every other folder uses: ids, quantities, reasons and statuses.

mod failure;
mod id;
mod json;
mod line_id;
mod quantity;
mod record;
mod scope;
mod spelling;
mod stream;

pub use failure::{Failure, Reason, invalid, quoted};
pub use id::Id;
pub use json::read_document;
pub use line_id::LineId;
pub use quantity::{Quantity, plain};
pub use record::{Corrections, Decision, Objection, PAGE_LINES, RecordRef, Status};
pub use scope::Scope;
pub use spelling::{canonical_id, canonical_unit, same_id};
pub use stream::{DecimalMark, INVENTORY, MAX_ID_BYTES, Shape, Stream, TELEMETRY, currency_code};

/// Ids and names are short, and this keeps up to 24 bytes without allocating.
pub type Name = compact_str::CompactString;
