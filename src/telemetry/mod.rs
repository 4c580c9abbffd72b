//! Plant telemetry: true instants, each cycle once, gaps and drift. `docs/telemetry.md` numbers the rules.
//!
//! A [`Normalizer`] turns records into readings. A [`Posting`] takes them into their devices' timelines, which
//! settles passes and repeats, and writes down the difference. The [`reports`] derive the rest as they read.

mod arrivals;
mod disputes;
mod fate;
mod forgotten;
mod job;
mod line;
mod normalize;
mod once;
mod ordered;
mod pace;
mod passes;
mod pile;
mod posting;
mod reading;
mod refusals;
mod repair;
pub mod reports;
mod ruling;
mod segment;
mod signals;
mod timeline;
mod timelines;

pub use arrivals::Arrivals;
pub use job::Outcome;
pub use line::{Versions, device_of, lines_of};
pub use normalize::{Incoming, Normalizer};
pub use pile::Pile;
pub use posting::Posting;
pub use reading::{Device, Fold, Held, MEASURED_FROM, Rare, Reading, Span, Standing};
pub use refusals::Refusals;
pub use repair::{RepairStep, Repaired, Rereader};
pub use ruling::{Filed, reread};
pub use segment::{Segment, weight_of};
use timeline::{Timeline, Unknown};
pub use timelines::{Archive, Timelines, is_within};

/// Readings this close to a repeated hour can be evidence for its passes.
const CONTEXT: i64 = 2 * crate::time::HOUR;

#[cfg(test)]
mod tests;
