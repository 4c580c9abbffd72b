//! What each shift came to: its true length, cycles, running time and availability.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Every, Marked, Position, Report,
    periods::{OpenPeriods, overlap},
    rounded, seconds,
    series::{outage_before, signals_of},
};
use crate::{
    intake::same_column,
    model::Name,
    policy::Plant,
    telemetry::{Device, Reading, Span},
    time::{DAY, Day, Instant},
};

/// A device that sends its state only when it changes is taken to keep it for this long.
const STATE_LASTS: i64 = DAY;

/// One shift of one device. `running_s`, `stopped_s`, `outage_s` and `no_data_s` add up to `length_s`.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Shift)]
pub struct ShiftReport {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    #[schema(value_type = String, example = "night")]
    pub shift: Name,
    /// The local day on which it starts.
    pub day: Day,
    pub start: Instant,
    pub end: Instant,
    /// Its true length, which a clock change makes longer or shorter.
    pub length_s: f64,
    pub length_h: f64,
    pub readings: u64,
    /// Readings with a new counter value. With no counter, all readings.
    pub cycles: u64,
    /// Counter values that were passed over: cycles that no reading tells of.
    pub cycles_unseen: u64,
    pub resets: u64,
    /// Readings whose pass of a repeated hour is assumed.
    pub passes_assumed: u64,
    pub running_s: f64,
    /// In a state that is not a running one.
    pub stopped_s: f64,
    pub outage_s: f64,
    /// Before the device's first reading, or after its last.
    pub no_data_s: f64,
    /// The part of the running and stopped time that was bridged.
    pub bridged_s: f64,
    /// Running time as a share of the length, from 0 to 1.
    pub availability: f64,
}

#[derive(Default)]
struct ShiftSums {
    readings: u64,
    cycles: u64,
    skipped: u64,
    resets: u64,
    assumed: u64,
    running: i64,
    stopped: i64,
    outage: i64,
    bridged: i64,
}

pub struct Shifts {
    device: Device,
    plant: Plant,
    periods: OpenPeriods<ShiftSums>,
    /// When the state was last sent, and whether it was a running one.
    state: Option<(Instant, bool)>,
    /// The last reading's instant, and the sampling period there.
    last: Option<(Instant, i64)>,
}

impl Shifts {
    pub fn new(device: Device, plant: &Plant, range: Span) -> Self {
        let periods = OpenPeriods::new(plant, Every::Shift, range);
        Self { device, plant: plant.clone(), periods, state: None, last: None }
    }

    fn note_state(&mut self, reading: &Reading) {
        let signals = signals_of(&reading.signals);
        if let Some((_, state)) = signals.iter().find(|(name, _)| same_column(name, &self.plant.state_signal)) {
            let text = serde_json::from_str::<Name>(state.get()).unwrap_or_else(|_| state.get().into());
            self.state = Some((reading.at, self.plant.running_states.iter().any(|it| it.eq_ignore_ascii_case(&text))));
        }
    }

    /// A device that sends no state counts as running for as long as it reports.
    fn hold_state(&mut self, span: Span, is_bridged: bool) {
        let is_running = self.state.is_none_or(|(since, is_running)| is_running || span.start - since > STATE_LASTS);
        for (period, sums) in &mut self.periods.open {
            let time = overlap(&span, &period.span);
            *(if is_running { &mut sums.running } else { &mut sums.stopped }) += time;
            sums.bridged += if is_bridged { time } else { 0 };
        }
    }

    fn close(&mut self, at: Instant, items: &mut Vec<(Position, ShiftReport)>) {
        for (position, period, sums) in self.periods.close(at) {
            let length = period.span.end - period.span.start;
            let report = ShiftReport {
                plant_id: self.device.plant.clone(),
                device_id: self.device.id.clone(),
                shift: period.shift.unwrap_or_default(),
                day: period.day,
                start: period.span.start,
                end: period.span.end,
                length_s: seconds(length),
                length_h: rounded(seconds(length) / 3600.0, 6),
                readings: sums.readings,
                cycles: sums.cycles,
                cycles_unseen: sums.skipped,
                resets: sums.resets,
                passes_assumed: sums.assumed,
                running_s: seconds(sums.running),
                stopped_s: seconds(sums.stopped),
                outage_s: seconds(sums.outage),
                no_data_s: seconds(length - sums.running - sums.stopped - sums.outage),
                bridged_s: seconds(sums.bridged),
                availability: rounded(sums.running as f64 / length as f64, 6),
            };
            items.push((position, report));
        }
    }
}

impl Report for Shifts {
    type Item = ShiftReport;

    fn start(&self) -> Instant {
        self.periods.next_start - STATE_LASTS
    }

    fn take(&mut self, marked: Marked, items: &mut Vec<(Position, ShiftReport)>) -> bool {
        let (at, outage) = (marked.reading.at, outage_before(&marked));
        let last = self.last.replace((at, marked.period)).map(|(last, _)| last);
        for (period, sums) in self.periods.reach(last.unwrap_or(at)..at + 1) {
            sums.outage += outage.as_ref().map_or(0, |outage| overlap(outage, &period.span));
            if period.span.contains(&at) {
                sums.readings += 1;
                sums.cycles += u64::from(marked.starts_cycle);
                sums.skipped = sums.skipped.saturating_add(marked.skipped);
                sums.resets += u64::from(marked.reset);
                sums.assumed += u64::from(marked.reading.assumed);
            }
        }
        if let Some(last) = last {
            let hole_start = marked.hole.map_or(at, |_| last + marked.period);
            self.hold_state(last..hole_start, false);
            if outage.is_none() {
                self.hold_state(hole_start..at, true);
            }
        }
        self.note_state(&marked.reading);
        // A device's first reading rarely falls on the very start of its shift.
        let first_start = self.periods.open.front().map(|(period, _)| period.span.start);
        if let Some(start) = first_start.filter(|start| last.is_none() && at - *start < marked.period) {
            self.hold_state(start..at, false);
        }
        self.close(at, items);
        self.periods.wants_more(at)
    }

    fn finish(&mut self, items: &mut Vec<(Position, ShiftReport)>) {
        if let Some((last, period)) = self.last {
            self.hold_state(last..last + period, false);
        }
        self.close(Instant::MAX, items);
    }
}
