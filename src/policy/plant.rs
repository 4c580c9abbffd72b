//! A plant's section of the policy, and its checked form.

use std::collections::BTreeMap;

use chrono::{NaiveTime, Timelike};
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::checked::{Checked, check_clock, require, section};
use crate::{
    model::{Name, quoted},
    time::{Clock, DAY, DateOrder, SECOND, ZoneRules},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlantSection {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shifts: Vec<ShiftSection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_format: Option<String>,
    /// The counter returns to 0 on reaching this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_modulus: Option<u64>,
    /// Numeric signals that are codes: held, never averaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub discrete_signals: Vec<String>,
    /// Defaults to `machine_state`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_signal: Option<String>,
    /// Defaults to `["RUN"]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_states: Option<Vec<String>>,
    /// Defaults to 300.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_window_s: Option<u32>,
    /// Defaults to `iqr`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_method: Option<DriftMethod>,
    /// The limit of the `zscore` method. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zscore_limit: Option<f64>,
    /// Without it, it is told from each device's own readings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// Defaults to `instant`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamps: Option<Stamps>,
    /// The running total of all parts made, rejects included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts_signal: Option<String>,
    /// The running total of rejects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejects_signal: Option<String>,
    /// The seconds that one part takes at full speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ideal_cycle_s: Option<f64>,
    /// By `device_id`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, DeviceSection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ShiftSection {
    pub name: String,
    #[schema(example = "22:00")]
    pub start: String,
    #[schema(example = "06:00")]
    pub end: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftMethod {
    Iqr,
    Zscore,
}

/// What one device does differently from its plant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceSection {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamps: Option<Stamps>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts_signal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejects_signal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ideal_cycle_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_signal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_states: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_modulus: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    /// Polled at a steady pace, so a silence is an outage.
    Periodic,
    /// A value holds until the next one, so a silence is none, and means are over time.
    OnChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stamps {
    Instant,
    /// A reading tells of the interval that its stamp ends.
    IntervalEnd,
}

/// The settings of a plant's devices, or of one of them.
#[derive(Clone)]
pub struct Plant {
    pub clock: Clock,
    pub shifts: Vec<Shift>,
    pub sequence_modulus: Option<u64>,
    pub discrete_signals: Vec<String>,
    pub state_signal: String,
    pub running_states: Vec<String>,
    pub dedup_window: i64,
    pub drift_method: DriftMethod,
    pub zscore_limit: f64,
    pub sampling: Option<Sampling>,
    /// The running totals of parts and of rejects.
    pub total_signals: [Option<String>; 2],
    pub ideal_cycle_s: Option<f64>,
}

/// Microseconds on the wall clock since the midnight before the shift starts, so `end` may pass a day.
#[derive(Clone)]
pub struct Shift {
    pub name: Name,
    pub start: i64,
    pub end: i64,
}

impl Plant {
    pub fn check(plant: &PlantSection, zones: &ZoneRules) -> Checked<Self> {
        require(plant.zscore_limit.is_none_or(|limit| limit > 0.0), "zscore_limit", "must be above 0")?;
        require(plant.shifts.is_empty() || plant.timezone.is_some(), "timezone", "is needed to place the shifts")?;
        require(plant.shifts.iter().map(|shift| &shift.name).all_unique(), "shifts", "two shifts have one name")?;
        let shifts = plant.shifts.iter().enumerate().map(|(at, shift)| {
            let start = time_of_day(&shift.start, &format!("shifts[{at}].start"))? % DAY;
            let end = time_of_day(&shift.end, &format!("shifts[{at}].end"))?;
            Ok(Shift { name: (&shift.name).into(), start, end: if end <= start { end + DAY } else { end } })
        });
        let clock = check_clock(&plant.timezone, plant.date_order, &plant.timestamp_format, zones)?;
        let checked = Self {
            clock: Clock { ends_interval: plant.stamps == Some(Stamps::IntervalEnd), ..clock },
            shifts: shifts.collect::<Checked<_>>()?,
            sequence_modulus: plant.sequence_modulus,
            discrete_signals: plant.discrete_signals.clone(),
            state_signal: plant.state_signal.clone().unwrap_or_else(|| "machine_state".into()),
            running_states: plant.running_states.clone().unwrap_or_else(|| vec!["RUN".into()]),
            dedup_window: i64::from(plant.dedup_window_s.unwrap_or(300)) * SECOND,
            drift_method: plant.drift_method.unwrap_or(DriftMethod::Iqr),
            zscore_limit: plant.zscore_limit.unwrap_or(3.0),
            sampling: plant.sampling,
            total_signals: [plant.parts_signal.clone(), plant.rejects_signal.clone()],
            ideal_cycle_s: plant.ideal_cycle_s,
        };
        checked.check_counting()
    }

    /// The devices that have settings of their own.
    pub(super) fn check_devices(plant: &PlantSection, zones: &ZoneRules) -> Checked<HashMap<Name, Self>> {
        let usual = Self::check(plant, zones)?;
        section("devices", &plant.devices, |device| usual.clone().with(device.clone()).check_counting())
    }

    fn with(self, device: DeviceSection) -> Self {
        let [parts, rejects] = self.total_signals;
        let ends_interval = device.stamps.map_or(self.clock.ends_interval, |stamps| stamps == Stamps::IntervalEnd);
        Self {
            clock: Clock { ends_interval, ..self.clock },
            sequence_modulus: device.sequence_modulus.or(self.sequence_modulus),
            state_signal: device.state_signal.unwrap_or(self.state_signal),
            running_states: device.running_states.unwrap_or(self.running_states),
            sampling: device.sampling.or(self.sampling),
            total_signals: [device.parts_signal.or(parts), device.rejects_signal.or(rejects)],
            ideal_cycle_s: device.ideal_cycle_s.or(self.ideal_cycle_s),
            ..self
        }
    }

    fn check_counting(self) -> Checked<Self> {
        require(self.sequence_modulus.is_none_or(|modulus| modulus >= 2), "sequence_modulus", "must be 2 or more")?;
        require(self.ideal_cycle_s.is_none_or(|cycle| cycle > 0.0 && cycle < 1e9), "ideal_cycle_s", "must be above 0")?;
        for (field, signal) in ["parts_signal", "rejects_signal"].into_iter().zip(&self.total_signals) {
            require(signal.as_ref().is_none_or(|name| !name.trim().is_empty()), field, "names no signal")?;
        }
        let [parts, rejects] = &self.total_signals;
        require(rejects.is_none() || parts != rejects, "rejects_signal", "must differ from parts_signal")?;
        Ok(self)
    }
}

fn time_of_day(text: &str, field: &str) -> Checked<i64> {
    if text == "24:00" {
        return Ok(DAY);
    }
    let time: NaiveTime = text.parse().map_err(|_| format!("{field}: {} is not a time such as 22:00", quoted(text)))?;
    Ok(i64::from(time.num_seconds_from_midnight()) * SECOND)
}
