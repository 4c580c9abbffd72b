//! The telemetry's acts. Each takes readings into their devices' timelines, and writes down the difference.

mod arrivals;
mod disputes;
mod posting;
mod repair;
mod ruling;
mod undoing;

pub use arrivals::Arrivals;
pub use posting::Posting;
pub use repair::Rereader;
pub use ruling::reread;

#[cfg(test)]
mod tests;
