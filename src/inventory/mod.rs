//! Whose account is booked. `docs/rules.md` numbers the rules.
//!
//! [`normalize`] turns a record into a [`Claim`]. A [`Line`] takes claims, rulings and repairs and decides
//! itself again. The engine writes down the difference that made.

mod arrival;
mod balance;
mod batch;
mod breaks;
mod claim;
mod confinement;
mod decide;
mod excerpt;
mod line;
mod matching;
mod normalize;
mod open_period;
mod pallets;
mod reasons;
mod repair;
mod report;
mod report_index;
mod ruling;
mod tie_out;
mod twins;
mod verdict;

pub use balance::{Excess, Total};
pub use batch::Arrivals;
pub use breaks::{Break, BreakKind};
pub use claim::{Action, Claim, Extras, Moment, Reported};
pub use decide::Rules;
pub use excerpt::Excerpt;
pub use line::{CarriedSlots, Line, Link, Slot};
pub use normalize::normalize;
pub use repair::Reread;
pub use report::{Booking, Circumstances, Difference, Report, Ruled, Standing, ToldUnder, Value};
pub use report_index::{Concern, ReportIndex};
pub use ruling::Sides;
pub use tie_out::{Tie, TieOutKind, TieOutScope};
pub use twins::Twin;
pub use verdict::Verdict;
