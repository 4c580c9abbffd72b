//! How a device stands at its last reading.

use serde::Serialize;
use utoipa::ToSchema;

use super::{HeldSignals, Items, Marked, Query, Report, seconds};
use crate::{
    model::Name,
    policy::{Sampling, Stamps},
    telemetry::{Span, row::text_of},
    time::{Instant, MINUTE},
};

/// A polled device is silent once this many readings are overdue, and delivery has had its time.
const OVERDUE: i64 = 3;
const DELIVERY: i64 = 5 * MINUTE;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Device)]
pub struct DeviceView {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    /// Its last reading. Null if all its records are dead letters.
    pub last_ts: Option<Instant>,
    /// The plant's zone, in which its days and shifts are counted. Null for UTC.
    #[schema(value_type = Option<String>, example = "Europe/Berlin")]
    pub timezone: Option<Name>,
    /// How it reports, by the policy or by its last readings.
    pub sampling: Sampling,
    pub stamps: Stamps,
    /// The usual interval of a polled device.
    pub period_s: Option<f64>,
    /// The signal that gives its state, and the last value of it.
    #[schema(example = "machine_state")]
    pub state_signal: String,
    #[schema(value_type = Option<String>, example = "RUN")]
    pub state: Option<Name>,
    /// It is polled, and over three readings and five minutes late.
    pub silent: bool,
}

pub struct Latest {
    view: Option<DeviceView>,
    now: Instant,
}

impl Latest {
    pub fn new(Query { device, plant, now, .. }: Query) -> Self {
        let view = DeviceView {
            plant_id: device.plant,
            device_id: device.id,
            last_ts: None,
            timezone: plant.clock.zone.as_ref().map(|zone| zone.name().into()),
            sampling: plant.sampling.unwrap_or(Sampling::Periodic),
            stamps: if plant.clock.ends_interval { Stamps::IntervalEnd } else { Stamps::Instant },
            period_s: None,
            state_signal: plant.state_signal,
            state: None,
            silent: false,
        };
        Self { view: Some(view), now }
    }
}

impl Report for Latest {
    type Item = DeviceView;

    /// Only the readings that lead up to the end of time count.
    fn span(&self) -> Span {
        Instant::MAX..Instant::MAX
    }

    fn held_signals(&self) -> HeldSignals {
        HeldSignals::Named(self.view.iter().map(|view| view.state_signal.clone()).collect())
    }

    fn take(&mut self, marked: &Marked, _: &mut Items<DeviceView>) -> bool {
        let (Some(view), is_polled) = (&mut self.view, marked.sampling == Sampling::Periodic) else { return false };
        (view.last_ts, view.sampling) = (Some(marked.at), marked.sampling);
        view.period_s = (is_polled && marked.period > 0).then(|| seconds(marked.period));
        view.state = marked.state.map(|state| text_of(&state.value).into());
        view.silent = is_polled && self.now - marked.at > OVERDUE * marked.period + DELIVERY;
        true
    }

    fn finish(&mut self, items: &mut Items<DeviceView>) {
        self.view.take().into_iter().for_each(|view| items.push((Instant::MAX, 0), 0, view));
    }
}
