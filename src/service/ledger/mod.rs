//! What is booked, and the periods and rates that it is booked in.

pub mod balance;
pub mod changes;
pub mod closing;
pub mod lines;
pub mod movements;
pub mod outcomes;
pub mod rates;
pub mod sums;
pub mod totals;
pub mod transit;
pub mod walk;
