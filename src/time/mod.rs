//! Stamps, zones and days. The only module that knows jiff.

mod instant;
mod place;
mod serial;
mod stamp;
mod zone;

pub use instant::{DAY, Day, HOUR, Instant, MINUTE, SECOND, WallClock, span_in_words};
pub use place::{Clock, Placed, place};
pub use serial::{Epoch, Serial};
pub use stamp::{DateOrder, check_format};
pub use zone::{Resolution, Transition, ZONES_APART, Zone, ZoneRules};

#[cfg(test)]
mod tests;
