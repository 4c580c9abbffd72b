//! What is booked, and the periods and rates that it is booked in.

pub mod breaks;
pub mod changes;
pub mod closing;
pub mod cut_off;
pub mod lines;
pub mod movements;
pub mod outcomes;
pub mod rates;
pub mod sums;
pub mod tie_out;
pub mod totals;
pub mod transit;
pub mod walk;
