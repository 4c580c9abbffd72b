//! The policy, and what operators watch.

pub mod metrics;
pub mod policies;
pub mod products;
pub(super) mod reach;
pub mod revocations;
pub mod upgrade;
