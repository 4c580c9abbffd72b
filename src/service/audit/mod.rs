//! Reading the audit: searches, explanations, samples and exports.

pub mod completeness;
pub mod entries;
pub mod explain;
pub mod export;
mod present;
pub mod reads;
mod reasons;
pub mod sample;
pub mod search;
