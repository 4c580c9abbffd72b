//! Reading the telemetry.

pub mod reads;
mod scan;
