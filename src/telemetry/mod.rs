//! Plant telemetry: true instants, each cycle once, gaps and drift. `docs/telemetry.md` numbers the rules.
//!
//! A [`Normalizer`] turns records into readings. The engine takes them into their devices' timelines, which
//! settles passes and repeats, and writes down the difference. The [`reports`] derive the rest as they read.

mod admission;
mod buffer;
mod forgotten;
pub mod job;
mod line;
mod normalize;
mod once;
mod ordered;
mod pace;
mod passes;
mod reading;
mod refusals;
mod repeats;
pub mod reports;
mod resend;
pub mod row;
mod segment;
mod signals;
mod timeline;
pub mod timelines;

pub use buffer::LineBuffer;
pub use job::Outcome;
pub use line::{LINE_FORMAT, Versions, device_of, lines_of, without_sentences};
pub use normalize::{Incoming, Normalizer};
pub use reading::{Device, Extras, Fold, Held, MEASURED_FROM, Reading, Span, Standing};
pub use refusals::Refusals;
pub use repeats::number_repeats;
pub use resend::PossibleResend;
pub use row::DamagedLine;
pub use segment::{ANY_NAME, Segment, name_hash, weight_of};
pub use timeline::{Timeline, Unknown};
pub use timelines::{Archive, Timelines, is_within};

/// Readings this close to a repeated hour can be evidence for its passes.
const CONTEXT: i64 = 2 * crate::time::HOUR;
/// A new reading is compared with this many parts of its cycle, which bounds the work for a cycle of any size.
const MOST_PARTS: usize = 1024;
