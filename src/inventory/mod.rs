//! Whose report wins. `docs/rules.md` numbers the rules.
//!
//! [`normalize`] turns a record into a [`Claim`]. A [`Line`] takes claims, rulings and repairs and decides
//! itself again. The engine writes down the difference that made.

mod arrival;
mod batch;
mod claim;
mod closed;
mod decide;
mod excerpt;
mod grouping;
mod holds;
mod lateness;
mod line;
mod normalize;
mod repair;
mod report_index;
mod ruling;
mod timeline;

pub use arrival::HeldBack;
pub use batch::Arrivals;
pub use claim::{Action, Claim, Extras, Moment};
pub use line::{Booking, Circumstances, Line, Report, Ruled, Slot, Standing, Verdict};
pub use normalize::normalize;
pub use repair::Reread;
pub use report_index::{Concern, ReportIndex};
pub use ruling::Sides;

pub const MAX_REPORTS_ON_LINE: usize = 10_000;
