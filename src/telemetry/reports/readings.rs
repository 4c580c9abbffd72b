//! The measured readings, with their marks.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Marked, Position, Report};
use crate::{
    model::Name,
    telemetry::{Device, Span},
    time::Instant,
};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Reading)]
pub struct ReadingView {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    pub utc_ts: Instant,
    /// The stamp as it was sent.
    #[schema(value_type = String, example = "2025-10-26 02:30:00")]
    pub local_ts: Name,
    pub sequence_id: Option<u64>,
    /// The earliest time at which it reached the broker.
    pub arrival_ts: Option<Instant>,
    #[schema(value_type = Object, example = json!({"machine_state": "RUN", "spindle_temp_c": 61.2}))]
    pub signals: Box<RawValue>,
    /// Its stamp lies in a repeated hour and nothing settles the pass, so it has the better fit or the earlier instant.
    pub pass_assumed: bool,
    /// The counter started again.
    pub reset: bool,
    /// The interval before it is out of line with its neighbours', and is no outage.
    pub drift_suspect: bool,
}

pub struct Readings {
    pub device: Device,
    pub range: Span,
}

pub(super) fn as_json(signals: Box<str>) -> Box<RawValue> {
    RawValue::from_string(signals.into()).expect("signals are read and written as JSON")
}

impl Report for Readings {
    type Item = ReadingView;

    fn start(&self) -> Instant {
        self.range.start
    }

    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, ReadingView)>) -> bool {
        let (at, reading) = (marked.reading.at, marked.reading);
        if self.range.contains(&at) {
            let view = ReadingView {
                plant_id: self.device.plant.clone(),
                device_id: self.device.id.clone(),
                utc_ts: at,
                pass_assumed: reading.assumed,
                local_ts: reading.local_ts,
                sequence_id: reading.counter,
                arrival_ts: reading.arrival,
                signals: as_json(reading.signals),
                reset: marked.reset,
                drift_suspect: marked.drift_suspect,
            };
            items.push(((at, marked.place), view));
        }
        at < self.range.end
    }
}
