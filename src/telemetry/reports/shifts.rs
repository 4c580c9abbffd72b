//! What each shift came to: its true length, cycles, running time, parts and OEE.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Every, HeldSignals, Items, Marked, Query, Report,
    gaps::Gap,
    periods::{OpenPeriods, overlap},
    rounded, seconds,
    totals::Made,
};
use crate::{
    model::Name,
    policy::Sampling,
    telemetry::Span,
    time::{Day, Instant},
};

/// One shift of one device. `running_s`, `stopped_s`, `outage_s`, `no_data_s` and `remaining_s` add up to `length_s`.
/// The shares are of the time so far.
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
    /// New counter values. With no counter, the instants that have a reading.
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
    /// Running time as a share, from 0 to 1.
    pub availability: f64,
    /// What the running total `parts_signal` went up by, rejects included. Null if the device sends none.
    pub parts: Option<f64>,
    /// The same for `rejects_signal`.
    pub rejects: Option<f64>,
    /// `ideal_cycle_s` times the parts, over the running time. Over 1 if the ideal cycle is set too long.
    pub performance: Option<f64>,
    /// The share of the parts that were not rejected.
    pub quality: Option<f64>,
    /// Availability times performance times quality. Without rejects, all parts count as good.
    pub oee: Option<f64>,
    /// Running and stopped time as a share: how much of the shift is known.
    pub coverage: f64,
    /// How the device reported, by the policy or by its own readings.
    pub sampling: Sampling,
    /// The part of the running and stopped time that lies after the last reading of a device that reports on change.
    pub held_s: f64,
    /// Above 0 while the shift is still running.
    pub remaining_s: f64,
    /// Readings whose counter or total their neighbours contradict.
    pub counter_suspects: u64,
    /// Readings that were left out for their quality flag.
    pub bad_quality: u64,
}

#[derive(Default)]
struct ShiftSums {
    readings: u64,
    cycles: u64,
    skipped: u64,
    resets: u64,
    assumed: u64,
    suspects: u64,
    bad: u64,
    running: i64,
    stopped: i64,
    outage: i64,
    bridged: i64,
    held: i64,
    made: [f64; 2],
    is_on_change: bool,
}

impl ShiftSums {
    fn spend(&mut self, time: i64, is_running: bool) {
        *(if is_running { &mut self.running } else { &mut self.stopped }) += time;
    }

    fn count(&mut self, marked: &Marked) {
        for (place, (row, count)) in marked.rows.iter().zip(marked.counts).enumerate() {
            self.readings += 1;
            self.cycles += u64::from(count.starts_cycle);
            self.skipped = self.skipped.saturating_add(count.skipped);
            self.resets += u64::from(count.reset);
            self.assumed += u64::from(row.assumed);
            self.suspects += u64::from(marked.is_counter_suspect(place));
            self.bad += u64::from(marked.is_bad[place]);
        }
    }
}

/// The last instant so far.
struct Last {
    at: Instant,
    lasts: Span,
    is_running: bool,
    is_on_change: bool,
    has_state: bool,
}

pub struct Shifts {
    query: Query,
    periods: OpenPeriods<ShiftSums>,
    last: Option<Last>,
    /// For each total, when it was first seen.
    first_total: [Option<Instant>; 2],
}

impl Shifts {
    pub fn new(query: Query) -> Self {
        let periods = OpenPeriods::new(&query.plant, Every::Shift, query.range.clone());
        Self { query, periods, last: None, first_total: [None; 2] }
    }

    fn close(&mut self, at: Instant, items: &mut Items<ShiftReport>) {
        for (position, period, sums) in self.periods.close(at) {
            let (length, known) = (period.span.end - period.span.start, sums.running + sums.stopped);
            let elapsed = (self.query.now - period.span.start).clamp(known + sums.outage, length);
            let share = |part: f64, whole: f64| (whole > 0.0).then(|| rounded(part / whole, 6));
            let [parts, rejects] = [0, 1].map(|total| {
                self.first_total[total].filter(|first| *first < period.span.end).map(|_| rounded(sums.made[total], 6))
            });
            let good = parts.map(|parts| (parts - rejects.unwrap_or(0.0)).max(0.0));
            let at_ideal = |parts: Option<f64>, time| share(parts? * self.query.plant.ideal_cycle_s?, seconds(time));
            let report = ShiftReport {
                plant_id: self.query.device.plant.clone(),
                device_id: self.query.device.id.clone(),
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
                no_data_s: seconds(elapsed - known - sums.outage),
                bridged_s: seconds(sums.bridged),
                availability: share(sums.running as f64, elapsed as f64).unwrap_or(0.0),
                parts,
                rejects,
                performance: at_ideal(parts, sums.running),
                quality: rejects.and(good).zip(parts).and_then(|(good, parts)| share(good, parts)),
                oee: at_ideal(good, elapsed),
                coverage: share(known as f64, elapsed as f64).unwrap_or(0.0),
                sampling: if sums.is_on_change { Sampling::OnChange } else { Sampling::Periodic },
                held_s: seconds(sums.held),
                remaining_s: seconds(length - elapsed),
                counter_suspects: sums.suspects,
                bad_quality: sums.bad,
            };
            items.push(position, 0, report);
        }
    }
}

/// The part of what was made by this instant that belongs to a shift. A total counts what came before its stamp. What
/// it counted across a gap, or while a device that reports on change ran in silence, is shared by time, in whole parts.
fn made_in(shift: &Span, marked: &Marked, Made { count: made, before_gap, .. }: Made) -> f64 {
    let ran_in_silence = marked.sampling == Sampling::OnChange && marked.was_running && marked.state.is_some();
    let Some(since) = before_gap.or(ran_in_silence.then_some(marked.measured.start)) else {
        return if shift.contains(&marked.counted_at.min(marked.at - 1)) { made } else { 0.0 };
    };
    let by = |at: Instant| match at < marked.at {
        true => (made * (at - since).max(0) as f64 / (marked.at - since) as f64).floor(),
        false => made,
    };
    by(shift.end) - by(shift.start)
}

impl Report for Shifts {
    type Item = ShiftReport;

    fn span(&self) -> Span {
        self.periods.span()
    }

    fn held_signals(&self) -> HeldSignals {
        let plant = &self.query.plant;
        HeldSignals::Named(plant.total_signals.iter().flatten().chain([&plant.state_signal]).cloned().collect())
    }

    fn take(&mut self, marked: &Marked, items: &mut Items<ShiftReport>) -> bool {
        let (at, is_on_change) = (marked.counted_at, marked.sampling == Sampling::OnChange);
        let since = match &marked.gap {
            Some((Gap::Void, _)) => at,
            gap => gap.as_ref().map_or(at, |(_, gap)| gap.start).min(marked.measured.start),
        };
        let brings_first_state = marked.state.is_some() && self.last.as_ref().is_some_and(|last| !last.has_state);
        for (period, sums) in self.periods.reach(since..marked.measured.end.max(at + 1)) {
            let time = overlap(&marked.measured, &period.span);
            sums.spend(time, marked.was_running);
            match marked.gap.as_ref().map(|(gap, span)| (gap, overlap(span, &period.span))) {
                Some((Gap::Outage, time)) => sums.outage += time,
                Some((Gap::Bridged, time)) => {
                    sums.spend(time, marked.was_running);
                    sums.bridged += time;
                }
                _ => {}
            }
            // It does send states after all, so its reporting did not mean that it ran.
            if brings_first_state && period.span.contains(&at) {
                (sums.running, sums.bridged) = (if at < marked.at && marked.was_running { time } else { 0 }, 0);
            }
            for (sum, made) in sums.made.iter_mut().zip(marked.made).filter(|(_, made)| made.count > 0.0) {
                *sum += made_in(&period.span, marked, made);
            }
            sums.is_on_change |= is_on_change && time > 0;
            if period.span.contains(&at) {
                sums.count(marked);
                // A polled device's first reading rarely falls on the very start of its shift.
                let lead = at - period.span.start;
                if marked.previous.is_empty() && marked.measured.is_empty() && !is_on_change && lead < marked.period {
                    sums.spend(lead, marked.is_running());
                }
            }
        }
        for (first, made) in self.first_total.iter_mut().zip(marked.made) {
            *first = first.or(made.was_sent.then_some(marked.at - 1));
        }
        self.last = Some(Last {
            at,
            lasts: marked.lasts(self.query.now),
            is_running: marked.is_running(),
            is_on_change,
            has_state: marked.state.is_some(),
        });
        // A total that comes a few rows after a gap has parts for the shifts in it.
        let awaits_total = marked.made.iter().any(|made| made.before_gap.is_some() && !made.was_sent);
        if at >= self.periods.next_edge() && !awaits_total {
            self.close(at, items);
        }
        self.periods.wants_more(at)
    }

    fn finish(&mut self, items: &mut Items<ShiftReport>) {
        if let Some(Last { at, lasts, is_running, is_on_change, .. }) = self.last.take() {
            for (period, sums) in self.periods.reach(at..self.query.through.max(at)) {
                let time = overlap(&lasts, &period.span);
                sums.spend(time, is_running);
                sums.held += if is_on_change { time } else { 0 };
                sums.is_on_change |= is_on_change;
            }
        }
        self.close(Instant::MAX, items);
    }
}
