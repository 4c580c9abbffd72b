//! All the SQL, as plain functions.

pub mod amendments;
pub mod append;
mod bundle;
pub mod citus;
pub mod connect;
mod dead_letter_rows;
pub mod dead_letters;
pub mod derived;
pub mod edi;
pub mod epcis;
pub mod idempotency;
pub mod lines;
pub mod log;
mod migrations;
pub mod older;
pub mod pages;
pub mod policies;
pub mod private;
pub mod probe;
pub mod proposals;
pub mod rates;
mod records;
mod refile;
pub mod repairs;
pub mod revocations;
mod rows;
pub mod secrets;
mod seek;
pub mod tallies;
pub mod telemetry;
pub mod transcripts;
mod types;
pub mod undoings;
pub mod uploads;

pub use sqlx::{Error, PgConnection as Conn, Result};

/// A stored value that this release cannot read.
fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Decode(error.to_string().into())
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(damaged)
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values always serialize")
}

/// Keeps long computing from stalling other requests. For little work the hand-over would cost more than it saves.
pub fn compute<T>(records: usize, work: impl FnOnce() -> T) -> T {
    if records > 50 { tokio::task::block_in_place(work) } else { work() }
}
