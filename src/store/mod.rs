//! All the SQL, as plain functions.

pub mod append;
mod bundle;
pub mod citus;
pub mod connect;
mod dead_letter_rows;
pub mod dead_letters;
pub mod epcis;
pub mod idempotency;
pub mod lines;
pub mod log;
pub mod pages;
pub mod policies;
pub mod private;
pub mod probe;
pub mod rates;
pub mod repairs;
mod rows;
mod seek;
pub mod served;
pub mod tallies;
pub mod telemetry;
pub mod transcripts;
mod types;

pub use sqlx::{Error, PgConnection as Link, Result};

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
