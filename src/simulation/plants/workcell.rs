//! A machine that makes parts and stops now and then, and the ways in which plants report that.

use std::ops::Range;

use chrono::SecondsFormat;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::time::{Instant, MINUTE, SECOND, ZoneRules};

/// The feed that reads [`Reporting::RowPerTag`].
pub const HISTORIAN: &str = "historian";
const IDEAL_CYCLE_S: i64 = 10;
/// Its part counter is a 16-bit register.
const REGISTER: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reporting {
    /// Every signal at every step.
    Polled,
    /// Each signal when it changes, through a broker.
    OnChange,
    /// At the end of each step, what the step was like.
    IntervalEnd,
    /// A historian's export: all of one tag, then all of the next.
    RowPerTag,
    /// A metric for each signal, with epoch stamps and a quality flag.
    Telegraf,
}

#[derive(Clone, Debug)]
pub struct Workcell {
    pub plant: (&'static str, &'static str),
    pub device: String,
    pub reporting: Reporting,
    /// What happened in each step. They follow each other without a break.
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
struct Step {
    span: Range<Instant>,
    is_running: bool,
    kw: u64,
    parts: u64,
    rejects: u64,
    /// The totals as they are read at its end.
    totals: [u64; 2],
}

/// What a stretch of time really came to.
#[derive(Debug, Default, PartialEq)]
pub struct Truth {
    pub running_s: f64,
    pub parts: f64,
    pub rejects: f64,
    pub oee: f64,
    pub mean_kw: f64,
}

impl Workcell {
    /// Its part counter wraps early on, is reset once, and unless it reports on change reads 0 for one poll.
    pub fn new(
        plant: (&'static str, &'static str),
        device: &str,
        reporting: Reporting,
        span: Range<Instant>,
        seed: u64,
    ) -> Self {
        let (mut rng, length) =
            (Rng::with_seed(seed), if reporting == Reporting::IntervalEnd { 5 * MINUTE } else { MINUTE });
        let count = ((span.end - span.start) / length) as usize;
        let (reset, glitch) = (rng.usize(count / 2..count * 3 / 4), rng.usize(count / 8..count / 4));
        let (reliability, cycle) = (rng.u8(80..99), rng.i64(IDEAL_CYCLE_S..2 * IDEAL_CYCLE_S) * SECOND);
        let (mut totals, mut is_running, mut worked) = ([REGISTER - rng.u64(50..200), 40], true, 0);
        let steps = (0..count).map(|number| {
            let start = span.start + number as i64 * length;
            is_running = rng.u8(..100) < if is_running { reliability } else { 15 };
            let before = worked / cycle;
            worked += if is_running { length } else { 0 };
            let parts = (worked / cycle - before) as u64;
            let rejects = (0..parts).filter(|_| rng.u8(..100) < 4).count() as u64;
            totals = [if number == reset { parts } else { (totals[0] + parts) % REGISTER }, totals[1] + rejects];
            let is_misread = number == glitch && reporting != Reporting::OnChange;
            let (kw, totals) = (if is_running { rng.u64(40..60) } else { 2 }, if is_misread { [0, 0] } else { totals });
            Step { span: start..start + length, is_running, kw, parts, rejects, totals }
        });
        Self { plant, device: device.into(), reporting, steps: steps.collect() }
    }

    /// Its part of the policy, under `plants.X.devices`. How it samples is left to be told from its readings.
    pub fn settings(&self) -> Value {
        let stamps = if self.reporting == Reporting::IntervalEnd { "interval_end" } else { "instant" };
        json!({"parts_signal": "made", "rejects_signal": "scrap", "ideal_cycle_s": IDEAL_CYCLE_S, "stamps": stamps})
    }

    pub fn feed() -> Value {
        json!({"signal_name": "tag", "signal_value": "value"})
    }

    /// `span` starts and ends with a step.
    pub fn truth(&self, span: Range<Instant>) -> Truth {
        let (mut truth, length_s) = (Truth::default(), ((span.end - span.start) / SECOND) as f64);
        for step in self.steps.iter().filter(|step| span.contains(&step.span.start)) {
            let step_s = ((step.span.end - step.span.start) / SECOND) as f64;
            truth.running_s += if step.is_running { step_s } else { 0.0 };
            truth.parts += step.parts as f64;
            truth.rejects += step.rejects as f64;
            truth.mean_kw += step.kw as f64 * step_s / length_s;
        }
        Truth { oee: (truth.parts - truth.rejects) * IDEAL_CYCLE_S as f64 / length_s, ..truth }
    }

    /// What it sends, in order.
    pub fn records(&self) -> Vec<Value> {
        let zone = ZoneRules::bundled().zone(self.plant.1).expect("the simulation's zones exist");
        let is_interval_end = self.reporting == Reporting::IntervalEnd;
        let row = |at: Instant, signals: Value| {
            let wall = Instant(at.at_offset(zone.offset_at(at - i64::from(is_interval_end))).0).to_chrono();
            let local_ts = wall.to_rfc3339_opts(SecondsFormat::Secs, true).replace('Z', "");
            json!({"plant_id": self.plant.0, "device_id": self.device, "local_ts": local_ts, "signals": signals})
        };
        // A reading has the totals so far, and the state and the load of the step that it starts, or that it ends.
        let points =
            self.steps.iter().zip(self.steps.iter().skip(usize::from(!is_interval_end))).map(|(done, shown)| {
                let state = if shown.is_running { "RUN" } else { "STOP" };
                let signals = [json!(state), json!(shown.kw), json!(done.totals[0]), json!(done.totals[1])];
                (done.span.end, signals)
            });
        let points: Vec<_> = points.collect();
        let names = ["machine_state", "kw", "made", "scrap"];
        let each_signal = || (0..points.len()).flat_map(|point| (0..names.len()).map(move |signal| (point, signal)));
        match self.reporting {
            Reporting::Polled | Reporting::IntervalEnd => {
                points.iter().map(|(at, values)| row(*at, names.into_iter().zip(values.clone()).collect())).collect()
            }
            Reporting::OnChange => each_signal()
                .filter(|(point, signal)| *point == 0 || points[point - 1].1[*signal] != points[*point].1[*signal])
                .map(|(point, signal)| {
                    let (at, values) = &points[point];
                    let mut row = row(*at, json!({names[signal]: values[signal]}));
                    row["arrival_ts"] = json!(*at + SECOND / 5);
                    row
                })
                .collect(),
            Reporting::RowPerTag => (0..names.len())
                .flat_map(|signal| points.iter().map(move |(at, values)| (*at, names[signal], &values[signal])))
                .map(|(at, tag, value)| row(at, json!({"tag": tag, "value": value.to_string().trim_matches('"')})))
                .collect(),
            Reporting::Telegraf => each_signal()
                .map(|(point, signal)| {
                    let ((at, values), name) = (&points[point], names[signal]);
                    json!({
                        "fields": {name: values[signal], "Quality": "The operation succeeded. StatusGood (0x0)"},
                        "name": "opcua",
                        "tags": {"plant_id": self.plant.0, "device_id": self.device, "id": format!("ns=2;s={name}")},
                        "timestamp": at.0 / SECOND,
                    })
                })
                .collect(),
        }
    }
}
