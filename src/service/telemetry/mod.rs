//! The telemetry stream's part of the operations.

mod batch;
pub mod reads;
mod scan;
mod tail;

pub use batch::TelemetryBatch;
pub(super) use batch::apply_ruling;
pub(super) use tail::{Stored, Telemetry};
