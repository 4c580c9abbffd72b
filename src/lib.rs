//! dateline puts inventory reports and plant telemetry on true UTC instants, counts each physical event once,
//! and keeps the proof. `docs/architecture.md` describes how a batch flows through these modules.

pub mod audit;
pub mod cache;
pub mod cli;
pub mod console;
pub mod failure;
pub mod http;
pub mod id;
pub mod intake;
pub mod inventory;
pub mod policy;
pub mod quantity;
pub mod secrets;
pub mod service;
pub mod simulation;
pub mod store;
pub mod telemetry;
pub mod time;
pub mod verify;

/// Ids and names are short, and this keeps up to 24 bytes without allocating.
pub type Name = compact_str::CompactString;
