//! The policy, and what operators watch.

pub mod metrics;
pub mod policies;
pub mod upgrade;
