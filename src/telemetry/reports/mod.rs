//! What is read back. Each report is a fold over one device's marked readings, so any range streams.

mod clock;
mod counting;
mod drift;
mod gaps;
mod intervals;
mod latest;
mod periods;
mod readings;
mod resampled;
mod roles;
mod sampling;
mod series;
mod shifts;
mod totals;
mod trace;
mod window;

pub use drift::{Drift, DriftReport, Finding};
pub use intervals::{IntervalKind, IntervalView, Intervals};
pub use latest::{DeviceView, Latest};
pub use periods::Every;
pub use readings::{ReadingView, Readings};
pub use resampled::Resampled;
pub use roles::{Roles, is_blank};
pub use series::{Point, PointKind, Series};
pub use shifts::{ShiftReport, Shifts};
pub use trace::{Marked, Trace};
pub use window::SURROUNDINGS;

use super::{Device, Span};
use crate::{policy::Plant, time::Instant};

/// An item's place among those of its device.
pub type Position = (Instant, u32);

/// What a report is asked about.
#[derive(Clone)]
pub struct Query {
    pub device: Device,
    /// With the device's own settings.
    pub plant: Plant,
    pub range: Span,
    /// Periods are reported up to here even after the device's last reading.
    pub through: Instant,
    pub now: Instant,
}

/// The signals whose last value before a report's start still counts, however long ago it was sent.
pub enum HeldSignals {
    Named(Vec<String>),
    /// All, if the device reports on change.
    All,
}

pub trait Report: Send + 'static {
    type Item: Send + 'static;
    /// Whether an item stands for many readings.
    const SUMS_UP: bool = true;

    /// The instants whose readings count. More may be wanted after them.
    fn span(&self) -> Span;

    fn held_signals(&self) -> HeldSignals {
        HeldSignals::Named(Vec::new())
    }

    /// Takes the readings of the next instant, which may lie before the span. Returns whether more are wanted.
    fn take(&mut self, marked: &Marked, items: &mut Items<Self::Item>) -> bool;

    /// The device has no more readings, or no more were wanted.
    fn finish(&mut self, _items: &mut Items<Self::Item>) {}
}

/// One device's part of a page.
pub struct Items<T> {
    pub found: Vec<(Position, T)>,
    /// The size of their signals.
    pub bytes: usize,
    after: Option<Position>,
    limit: usize,
}

/// A page ends early once its signals have come to this much.
pub const PAGE_BYTES: usize = 32 << 20;

impl<T> Items<T> {
    /// It is full with one more than `limit`, which shows that another page follows.
    pub fn new(after: Option<Position>, limit: usize) -> Self {
        Self { found: Vec::new(), bytes: 0, after, limit }
    }

    fn push(&mut self, position: Position, bytes: usize, item: T) {
        if Some(position) > self.after && !self.is_full() {
            if self.bytes > PAGE_BYTES {
                self.limit = self.found.len();
            }
            self.bytes += bytes;
            self.found.push((position, item));
        }
    }

    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.found.len())
    }

    pub fn is_full(&self) -> bool {
        self.found.len() > self.limit
    }
}

fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0 into 0.
    if value.abs() < 1e15 / scale { (value * scale).round() / scale + 0.0 } else { value }
}

fn seconds(micros: i64) -> f64 {
    micros as f64 / 1e6
}
