//! The measured readings, with their marks.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Items, Marked, Query, Report};
use crate::{model::Name, telemetry::Span, time::Instant};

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
    /// Its neighbours contradict its counter or a running total, so that value is not counted.
    pub counter_suspect: bool,
    /// Its quality flag is bad or uncertain, so it is left out of means, states and totals.
    pub bad_quality: bool,
}

pub struct Readings(pub Query);

impl Report for Readings {
    type Item = ReadingView;
    const SUMS_UP: bool = false;

    fn span(&self) -> Span {
        self.0.range.clone()
    }

    fn take(&mut self, marked: &Marked, items: &mut Items<ReadingView>) -> bool {
        let Query { device, range, .. } = &self.0;
        for (place, row) in marked.rows.iter().enumerate().filter(|_| range.contains(&marked.at)) {
            let reading = row.reading();
            let view = ReadingView {
                plant_id: device.plant.clone(),
                device_id: device.id.clone(),
                utc_ts: row.at,
                pass_assumed: row.assumed,
                local_ts: reading.local_ts,
                sequence_id: row.counter,
                arrival_ts: row.arrival,
                signals: RawValue::from_string(reading.signals.into()).unwrap_or_default(),
                reset: marked.counts[place].reset,
                drift_suspect: marked.is_drift_suspect(place),
                counter_suspect: marked.is_counter_suspect(place),
                bad_quality: marked.is_bad[place],
            };
            items.push((row.at, place as u32), row.signals.len(), view);
        }
        marked.at < range.end
    }
}
