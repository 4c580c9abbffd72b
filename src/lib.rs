//! dateline puts inventory reports and plant telemetry on true UTC instants, counts each physical event once,
//! and keeps the proof. `docs/architecture.md` describes how a batch flows through these modules.

pub mod cli;
pub mod console;
pub mod engine;
pub mod http;
pub mod intake;
pub mod inventory;
pub mod log;
pub mod model;
pub mod policy;
pub mod service;
pub mod simulation;
pub mod store;
pub mod telemetry;
pub mod time;
pub mod verify;
pub mod writer;
