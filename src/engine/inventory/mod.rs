//! The inventory's acts. Each loads its lines, has the rules decide them, and writes down the difference.

mod acceptance;
mod batch;
mod changes;
mod disputes;
mod other_ids;
mod posting;
mod repair;
mod ruling;
mod signal_counts;
mod withdrawal;

pub use posting::Posting;
pub use signal_counts::MIN_DISPUTES;

#[cfg(test)]
mod tests;
