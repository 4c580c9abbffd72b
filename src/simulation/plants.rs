//! Machines that report on a wall clock, with what really happened kept beside what they send.

mod workcell;

use std::{collections::BTreeMap, ops::Range};

use chrono::SecondsFormat;
use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::workcell::{HISTORIAN, Reporting, Truth, Workcell};
use crate::{
    model::Name,
    time::{DAY, HOUR, Instant, MINUTE, SECOND, ZoneRules},
};

/// Each plant and its zone.
pub const PLANTS: [(&str, &str); 3] =
    [("berlin", "Europe/Berlin"), ("chicago", "America/Chicago"), ("nagoya", "Asia/Tokyo")];
/// Berlin's clocks go back, and then forward. Chicago's go back a week later, and forward three weeks earlier.
pub const FALL_BACK: Instant = Instant(1_761_440_400 * SECOND);
pub const SPRING_FORWARD: Instant = Instant(1_774_746_000 * SECOND);
const CHICAGO_FALL_BACK: Instant = Instant(1_762_066_800 * SECOND);
const CHICAGO_SPRING_FORWARD: Instant = Instant(1_772_956_800 * SECOND);
const REDELIVERY_SHARE: f64 = 0.02;

#[derive(Clone, Debug)]
pub struct Machine {
    pub plant: Name,
    pub zone: &'static str,
    pub device: Name,
    /// When it is switched on.
    pub span: Range<Instant>,
    pub period: i64,
    /// Each stamp is late by up to this much.
    pub jitter: i64,
    /// Its first value. `None` for a machine that does not count.
    pub counter: Option<u64>,
    pub modulus: Option<u64>,
    pub sends_arrival: bool,
    /// It reports, but its counter stands still.
    pub stops: Vec<Range<Instant>>,
    /// It neither counts nor reports.
    pub outages: Vec<Range<Instant>>,
    /// It counts, but its readings are lost.
    pub losses: Vec<Range<Instant>>,
    pub reboots: Vec<Instant>,
    pub gain_ppm: f64,
    /// When its clock is set forward, and by how much.
    pub clock_steps: Vec<(Instant, i64)>,
}

/// Serializes to the record that the service takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reading {
    pub plant_id: Name,
    pub device_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_id: Option<u64>,
    pub local_ts: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival_ts: Option<Instant>,
    pub machine_state: &'static str,
    pub spindle_temp_c: f64,
    /// The instant that its stamp stands for.
    #[serde(skip)]
    pub true_ts: Instant,
}

impl Machine {
    /// A healthy machine that counts and reports every minute.
    pub fn new((plant, zone): (&str, &'static str), device: &str, span: Range<Instant>) -> Self {
        Self {
            plant: plant.into(),
            zone,
            device: device.into(),
            span,
            period: MINUTE,
            jitter: 0,
            counter: Some(1000),
            modulus: None,
            sends_arrival: false,
            stops: Vec::new(),
            outages: Vec::new(),
            losses: Vec::new(),
            reboots: Vec::new(),
            gain_ppm: 0.0,
            clock_steps: Vec::new(),
        }
    }

    /// Each reading once, in the order in which they were taken.
    pub fn run(&self, seed: u64) -> Vec<Reading> {
        let zone = ZoneRules::bundled().zone(self.zone).expect("the simulation's zones exist");
        let (mut rng, mut counter, mut heat) = (Rng::with_seed(seed), self.counter, 60.0);
        let mut readings = Vec::new();
        for now in (self.span.start.0..self.span.end.0).step_by(self.period as usize).map(Instant) {
            let during = |spans: &[Range<Instant>]| spans.iter().any(|span| span.contains(&now));
            if self.reboots.iter().any(|reboot| (now - self.period + 1..=now).contains(reboot)) {
                counter = counter.map(|_| 0);
            } else if now > self.span.start && !during(&self.stops) && !during(&self.outages) {
                counter = counter.map(|count| self.modulus.map_or(count + 1, |modulus| (count + 1) % modulus));
            }
            heat += (60.0 - heat) / 100.0 + rng.f64() * 0.6 - 0.3;
            if during(&self.outages) || during(&self.losses) {
                continue;
            }
            // A machine paces itself by its own clock, so the clock's gain shows only at the broker.
            let taken = now + rng.i64(0..=self.jitter);
            let steps = self.clock_steps.iter().filter(|(at, _)| *at <= now).map(|(_, size)| size);
            let true_ts = taken + steps.sum::<i64>();
            let gained = ((now - self.span.start) as f64 * self.gain_ppm / 1e6) as i64;
            let wall = Instant(true_ts.at_offset(zone.offset_at(true_ts)).0).to_chrono();
            readings.push(Reading {
                plant_id: self.plant.clone(),
                device_id: self.device.clone(),
                sequence_id: counter,
                local_ts: wall.to_rfc3339_opts(SecondsFormat::AutoSi, true).replace('Z', ""),
                arrival_ts: self.sends_arrival.then(|| taken - gained + rng.i64(SECOND / 20..SECOND / 2)),
                machine_state: if during(&self.stops) { "STOP" } else { "RUN" },
                spindle_temp_c: (heat * 100.0).round() / 100.0,
                true_ts,
            });
        }
        readings
    }
}

/// The `plants` section of a policy that fits.
pub fn policy() -> Value {
    let shifts = json!([
        {"name": "early", "start": "06:00", "end": "14:00"},
        {"name": "late", "start": "14:00", "end": "22:00"},
        {"name": "night", "start": "22:00", "end": "06:00"},
    ]);
    let plants = PLANTS.map(|(plant, zone)| (plant, json!({"timezone": zone, "shifts": shifts})));
    json!(BTreeMap::from(plants))
}

/// The machines' readings as a broker hands them on: interleaved, and some of them twice.
pub fn deliver(machines: &[Machine], seed: u64) -> Vec<Reading> {
    let (mut rng, mut queue) = (Rng::with_seed(seed), Vec::new());
    for machine in machines {
        for reading in machine.run(rng.u64(..)) {
            let due = reading.true_ts - machine.span.start;
            // With no counter, only a repeat that comes soon can be told from the other pass.
            if rng.f64() < REDELIVERY_SHARE && (machine.counter.is_some() || machine.sends_arrival) {
                let delay = rng.i64(SECOND..4 * MINUTE);
                queue.push((
                    due + delay,
                    Reading { arrival_ts: reading.arrival_ts.map(|at| at + delay), ..reading.clone() },
                ));
            }
            queue.push((due, reading));
        }
    }
    queue.sort_by_key(|(due, _)| *due);
    queue.into_iter().map(|(_, reading)| reading).collect()
}

/// Two days round each clock change in each of the three plants, with one machine for each thing that can go wrong.
pub fn showcase() -> Vec<Machine> {
    let [berlin, chicago, nagoya] = PLANTS;
    let round = |change: Instant| change - DAY - 5 * HOUR..change + DAY + 4 * HOUR;
    let (back, forward) = (FALL_BACK, SPRING_FORWARD);
    let machine = |plant, device, change| Machine { period: 2 * MINUTE, ..Machine::new(plant, device, round(change)) };
    let brokered = |plant, device, change| Machine { sends_arrival: true, ..machine(plant, device, change) };
    let during = |start: Instant, length: i64| std::iter::once(start..start + length).collect::<Vec<_>>();
    vec![
        machine(berlin, "press-1", back),
        Machine { counter: Some(9000), ..machine(berlin, "press-1", forward) },
        Machine {
            reboots: vec![back + 20 * MINUTE],
            stops: during(back - 3 * HOUR, HOUR),
            ..machine(berlin, "press-2", back)
        },
        Machine { counter: None, ..brokered(berlin, "oven", back) },
        Machine { counter: None, losses: during(forward - 10 * MINUTE, HOUR), ..machine(berlin, "oven", forward) },
        machine(chicago, "mill-1", CHICAGO_FALL_BACK),
        Machine {
            outages: during(CHICAGO_SPRING_FORWARD - HOUR, 2 * HOUR),
            ..machine(chicago, "mill-2", CHICAGO_SPRING_FORWARD)
        },
        Machine { gain_ppm: 50.0, ..brokered(nagoya, "lathe-1", back) },
        Machine { clock_steps: vec![(back, 30 * SECOND)], ..brokered(nagoya, "lathe-2", back) },
        Machine { clock_steps: vec![(Instant::MIN, -HOUR)], ..brokered(nagoya, "lathe-3", back) },
    ]
}

/// Berlin's machines that count their parts, over the same days in spring, one for each way of reporting.
pub fn workcells() -> Vec<Workcell> {
    let cells = [
        ("assembly-1", Reporting::Polled),
        ("assembly-2", Reporting::OnChange),
        ("packer", Reporting::IntervalEnd),
        ("robot", Reporting::Telegraf),
    ];
    let span = SPRING_FORWARD - 6 * HOUR..SPRING_FORWARD + DAY + 4 * HOUR;
    let cell = |((device, reporting), seed)| Workcell::new(PLANTS[0], device, reporting, span.clone(), seed);
    cells.into_iter().zip(1..).map(cell).collect()
}
