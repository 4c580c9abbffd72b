//! Rule 4: what is wrong with a device's clock, once passes, repeats and holes are accounted for.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Items, Marked, Query, Report,
    clock::{Fit, Samples},
    rounded, seconds,
};
use crate::{
    model::Name,
    policy::{DriftMethod, Sampling},
    telemetry::{Device, Span},
    time::{Instant, SECOND, span_in_words},
};

const MOST_LISTED: usize = 100;
/// A working quartz crystal stays below this.
const TOLERATED_PPM: f64 = 20.0;
/// Less than this is within what delivery may take.
const TOLERATED_OFFSET_S: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The clock is, or went, whole hours off: the device's zone or daylight-saving rule is wrong.
    ZoneMistake,
    /// The clock runs fast or slow.
    OscillatorDrift,
    ClockStep,
    /// The clock is off by an amount that no zone explains.
    ClockOffset,
    SuspectIntervals,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SuspectInterval {
    /// The reading that ends it.
    pub utc_ts: Instant,
    pub sequence_id: Option<u64>,
    pub interval_s: Option<f64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ClockStep {
    /// The first reading after it.
    pub utc_ts: Instant,
    /// Positive if the clock was set forward.
    pub size_s: f64,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Drift)]
pub struct DriftReport {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    /// Empty if nothing is wrong as far as can be told. Without `offset_s`, little can.
    pub findings: Vec<Finding>,
    /// The findings in a sentence.
    pub detail: String,
    pub readings: u64,
    pub first_ts: Instant,
    pub last_ts: Instant,
    pub method: DriftMethod,
    /// The median interval, holes left out.
    pub period_s: Option<f64>,
    /// The intervals' interquartile range.
    pub iqr_s: Option<f64>,
    pub suspect_count: u64,
    /// The first 100. The list of readings marks them all.
    pub suspects: Vec<SuspectInterval>,
    /// How far the clock is ahead of `arrival_ts` at the last reading. Delivery time makes it a little negative.
    pub offset_s: Option<f64>,
    /// Positive if the clock gains.
    pub rate_ppm: Option<f64>,
    /// The standard error of the rate.
    pub rate_error_ppm: Option<f64>,
    /// The first 100.
    pub steps: Vec<ClockStep>,
}

pub struct Drift {
    device: Device,
    method: DriftMethod,
    range: Span,
    seen: Option<(Instant, Instant)>,
    readings: u64,
    /// How often each interval occurs, to four digits.
    intervals: BTreeMap<i64, u64>,
    suspect_count: u64,
    suspects: Vec<SuspectInterval>,
    samples: Samples,
}

impl Drift {
    pub fn new(Query { device, plant, range, .. }: Query) -> Self {
        Self {
            device,
            method: plant.drift_method,
            range,
            seen: None,
            readings: 0,
            intervals: BTreeMap::new(),
            suspect_count: 0,
            suspects: Vec::new(),
            samples: Samples::default(),
        }
    }

    fn quartile(&self, nth: u64) -> Option<i64> {
        let mut to_pass = self.intervals.values().sum::<u64>().checked_sub(1)? * nth / 4;
        let reached = |count: u64| to_pass.checked_sub(count).map(|rest| to_pass = rest).is_none();
        self.intervals.values().copied().position(reached).and_then(|place| self.intervals.keys().nth(place).copied())
    }
}

fn in_words(span_s: f64) -> String {
    span_in_words(span_s.round() as i64 * SECOND)
}

/// The nearest difference between two zones, if `offset_s` is close to one.
fn as_zone_difference(offset_s: f64) -> Option<f64> {
    let nearest = (offset_s / 1800.0).round() * 1800.0;
    let is_close = (offset_s - nearest).abs() <= if nearest % 3600.0 == 0.0 { 180.0 } else { 30.0 };
    (is_close && (1800.0..=26.0 * 3600.0).contains(&nearest.abs())).then_some(nearest)
}

fn judge(fit: &Fit) -> Vec<(Finding, String)> {
    let mut findings = Vec::new();
    let side = |offset: f64| if offset > 0.0 { "ahead" } else { "behind" };
    let zone_step = fit.steps.iter().find_map(|(at, size)| Some((*at, as_zone_difference(*size)?)));
    if let Some((at, size)) = zone_step {
        let cause = "as when a daylight-saving rule is wrong";
        findings.push((Finding::ZoneMistake, format!("the clock moved by {} at {at}, {cause}", in_words(size))));
    } else if let Some(offset) = as_zone_difference(fit.offset) {
        let (length, side) = (in_words(offset), side(offset));
        findings.push((Finding::ZoneMistake, format!("the clock is {length} {side}, so its zone is wrong")));
    }
    let is_certain = |(rate, error): &(f64, f64)| rate.abs() > 5.0 * error && rate.abs() * fit.span >= 0.1;
    if let Some(ppm) = fit.rate.filter(is_certain).map(|(rate, _)| rate * 1e6).filter(|ppm| ppm.abs() > TOLERATED_PPM) {
        let verb = if ppm > 0.0 { "gains" } else { "loses" };
        let detail = format!("the clock {verb} {:.0} ppm, or {:.1} s a day", ppm.abs(), ppm.abs() * 0.0864);
        findings.push((Finding::OscillatorDrift, detail));
    }
    let mut steps = fit.steps.iter().filter(|(_, size)| as_zone_difference(*size).is_none());
    if let Some((at, size)) = steps.next() {
        let (direction, more) = (if *size > 0.0 { "forward" } else { "back" }, steps.count());
        let more = if more > 0 { format!(", and stepped {more} more times") } else { String::new() };
        findings.push((Finding::ClockStep, format!("the clock stepped {} {direction} at {at}{more}", in_words(*size))));
    }
    if findings.is_empty() && fit.offset.abs() > TOLERATED_OFFSET_S {
        findings.push((Finding::ClockOffset, format!("the clock is {} {}", in_words(fit.offset), side(fit.offset))));
    }
    findings
}

impl Report for Drift {
    type Item = DriftReport;

    fn span(&self) -> Span {
        self.range.clone()
    }

    fn take(&mut self, marked: &Marked, _: &mut Items<DriftReport>) -> bool {
        let at = marked.at;
        if !self.range.contains(&at) {
            return at < self.range.end;
        }
        self.seen.get_or_insert((at, at)).1 = at;
        self.readings += marked.rows.len() as u64;
        if let Some(interval) =
            marked.interval().filter(|_| marked.gap.is_none() && marked.sampling == Sampling::Periodic)
        {
            let unit = 10i64.pow(interval.ilog10().saturating_sub(3));
            *self.intervals.entry((interval + unit / 2) / unit * unit).or_default() += 1;
        }
        for (place, row) in marked.rows.iter().enumerate().filter(|(place, _)| marked.is_drift_suspect(*place)) {
            self.suspect_count += 1;
            if self.suspects.len() < MOST_LISTED {
                let interval_s = marked.interval().filter(|_| place == 0).map(seconds);
                self.suspects.push(SuspectInterval { utc_ts: at, sequence_id: row.counter, interval_s });
            }
        }
        if let Some(arrival) = marked.rows.iter().filter(|row| !row.assumed).filter_map(|row| row.arrival).min() {
            self.samples.add(at, arrival);
        }
        true
    }

    fn finish(&mut self, items: &mut Items<DriftReport>) {
        let Some((first_ts, last_ts)) = self.seen else { return };
        let fit = self.samples.fit();
        let mut findings = fit.as_ref().map(judge).unwrap_or_default();
        if self.suspect_count > 0 {
            let verb = if self.suspect_count == 1 { "is" } else { "are" };
            let detail = format!("{} of {} intervals {verb} out of line", self.suspect_count, self.readings - 1);
            findings.push((Finding::SuspectIntervals, detail));
        }
        let (findings, details): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
        let healthy = match &fit {
            Some(fit) if fit.rate.is_some() => "the clock keeps time",
            Some(_) => "the clock is on time; there are too few readings to show its rate",
            None if self.intervals.is_empty() => "nothing shows how the clock runs; offset and rate need arrival_ts",
            None => "the intervals are steady; offset and rate need arrival_ts",
        };
        let rate = fit.as_ref().and_then(|fit| fit.rate);
        let steps = fit.iter().flat_map(|fit| &fit.steps).take(MOST_LISTED);
        let report = DriftReport {
            plant_id: self.device.plant.clone(),
            device_id: self.device.id.clone(),
            findings,
            detail: if details.is_empty() { healthy.into() } else { details.join("; ") },
            readings: self.readings,
            first_ts,
            last_ts,
            method: self.method,
            period_s: self.quartile(2).map(seconds),
            iqr_s: self.quartile(3).zip(self.quartile(1)).map(|(high, low)| seconds(high - low)),
            suspect_count: self.suspect_count,
            suspects: std::mem::take(&mut self.suspects),
            offset_s: fit.as_ref().map(|fit| rounded(fit.offset, 3)),
            rate_ppm: rate.map(|(rate, _)| rounded(rate * 1e6, 2)),
            rate_error_ppm: rate.map(|(_, error)| rounded(error * 1e6, 2)),
            steps: steps.map(|(at, size)| ClockStep { utc_ts: *at, size_s: rounded(*size, 1) }).collect(),
        };
        items.push((Instant::MAX, 0), 0, report);
    }
}
