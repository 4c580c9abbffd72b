//! What is read back. Each report is a fold over one device's marked readings, so any range streams.

mod clock;
mod drift;
mod periods;
mod readings;
mod resampled;
mod series;
mod shifts;
mod trace;

pub use drift::{Drift, DriftReport, Finding};
pub use periods::Every;
pub use readings::{ReadingView, Readings};
pub use resampled::Resampled;
pub use series::{Point, PointKind, Series};
pub use shifts::{ShiftReport, Shifts};
pub use trace::{Marked, SURROUNDINGS, Trace};

use crate::time::Instant;

/// An item's place among those of its device.
pub type Position = (Instant, u32);

pub trait Report: Send + 'static {
    type Item: Send + 'static;

    /// The earliest instant whose readings count.
    fn start(&self) -> Instant;

    /// Takes the next reading, which may lie before the start. Returns whether more are wanted.
    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, Self::Item)>) -> bool;

    /// No more readings follow.
    fn finish(&mut self, _items: &mut Vec<(Position, Self::Item)>) {}
}

fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0 into 0.
    if value.abs() < 1e15 / scale { (value * scale).round() / scale + 0.0 } else { value }
}

fn seconds(micros: i64) -> f64 {
    micros as f64 / 1e6
}
