//! Whose report wins. `docs/rules.md` numbers the rules.
//!
//! [`normalize`] turns a record into a [`Claim`]. A [`Line`] takes claims, rulings and repairs and decides
//! itself again. A [`Posting`] writes down the difference that made.

mod arrival;
mod batch;
mod claim;
mod closed;
mod decide;
pub mod diagnosis;
mod disputes;
mod excerpt;
mod facts;
mod grouping;
mod holds;
mod kin;
mod lateness;
mod line;
mod movement;
mod normalize;
mod observe;
mod posting;
mod repair;
mod ruling;
pub mod signals;
mod timeline;
pub mod transit;

pub use batch::Arrivals;
pub use claim::{Action, Claim, LineId, Moment};
pub use facts::{Facts, LineFacts};
pub use line::{Line, Report, Verdict};
pub use movement::{Change, ChangeKind, Movement, Precision};
pub use normalize::{Corrections, normalize};
pub use observe::MIN_DISPUTES;
pub use posting::Posting;
pub use repair::{RepairStep, Reread};

/// Raised whenever a release decides the same reports differently, so that a verifier can tell that from tampering.
pub const RULES_VERSION: u32 = 1;
pub const MAX_REPORTS_ON_LINE: usize = 10_000;

#[cfg(test)]
mod tests;
