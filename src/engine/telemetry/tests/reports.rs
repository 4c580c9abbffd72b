use itertools::Itertools;
use serde_json::json;

use super::{Bench, at};
use crate::{
    simulation::plants::{FALL_BACK, Machine, SPRING_FORWARD, deliver},
    telemetry::reports::{Drift, DriftReport, Finding, Point, PointKind, Resampled, Series, ShiftReport, Shifts},
    time::{HOUR, Instant, MINUTE, SECOND},
};

/// Runs through the night shift of a change, and a little more.
fn machine(change: Instant) -> Machine {
    Machine::new(("p", "Europe/Berlin"), "d", change - 6 * HOUR..change + 5 * HOUR)
}

fn during(start: Instant, minutes: i64) -> Vec<std::ops::Range<Instant>> {
    Vec::from_iter(Some(start..start + minutes * MINUTE))
}

impl Bench {
    fn with(mut self, machine: Machine) -> Self {
        deliver(&[machine], 7).chunks(97).for_each(|batch| _ = self.send(batch));
        self
    }

    fn night(&self) -> ShiftReport {
        let shifts = self.report(Shifts::new(self.query()));
        shifts.into_iter().filter(|shift| shift.shift == "night").exactly_one().unwrap()
    }

    fn points(&self, kind: PointKind) -> Vec<Point> {
        let series = self.report(Series::new(self.query()));
        series.into_iter().filter(|point| point.kind == kind).collect()
    }

    fn drift(&self) -> DriftReport {
        self.report(Drift::new(self.query())).remove(0)
    }
}

#[test]
fn a_line_that_runs_through_a_change_is_available_all_night_and_raises_nothing() {
    for (change, hours) in [(FALL_BACK, 9), (SPRING_FORWARD, 7)] {
        let bench = Bench::berlin().with(Machine { jitter: SECOND, sends_arrival: true, ..machine(change) });
        let night = bench.night();
        assert_eq!((night.length_h, night.cycles, night.availability), (hours as f64, hours * 60, 1.0));
        assert!(bench.points(PointKind::Bridged).is_empty() && bench.points(PointKind::Outage).is_empty());
        assert_eq!(bench.drift().findings, []);
    }
}

#[test]
fn real_outages_across_a_change_stay_downtime() {
    for (change, minutes) in [FALL_BACK, SPRING_FORWARD].into_iter().cartesian_product([40, 120]) {
        let start = change - 25 * MINUTE;
        let bench = Bench::berlin().with(Machine { outages: during(start, minutes), ..machine(change) });
        let (night, outages) = (bench.night(), bench.points(PointKind::Outage));
        assert_eq!((night.outage_s, night.running_s), (minutes as f64 * 60.0, night.length_s - night.outage_s));
        assert_eq!(
            outages.iter().map(|it| (it.utc_ts, it.until)).collect_vec(),
            [(start, Some(start + minutes * MINUTE))]
        );
        assert!(bench.points(PointKind::Bridged).is_empty());
        assert_eq!(bench.drift().findings, []);
    }
}

#[test]
fn only_a_hole_that_matches_a_spring_forward_is_bridged() {
    let lord_howe = ("Australia/Lord_Howe", at("2025-10-04T15:30:00Z"));
    let berlin = ("Europe/Berlin", SPRING_FORWARD);
    let table = [
        (berlin, -5, 60, 60),
        (berlin, 5, 60, 0),
        (berlin, -5, 65, 0),
        (lord_howe, -5, 30, 30),
        (lord_howe, -5, 60, 0),
    ];
    for ((zone, change), start, minutes, bridged) in table {
        let machine = Machine { zone, losses: during(change + start * MINUTE, minutes), ..machine(change) };
        let bench = Bench::new(zone, json!({})).with(machine);
        assert_eq!(bench.points(PointKind::Bridged).len(), bridged, "{zone} {start} {minutes}");
        let night = bench.night();
        assert_eq!((night.availability == 1.0, night.cycles_unseen), (bridged > 0, minutes as u64));
    }
}

#[test]
fn bridging_holds_states_and_interpolates_the_rest() {
    let mut bench = Bench::new("Europe/Berlin", json!({"discrete_signals": ["code"]}));
    let rows = [("01:10", 0), ("01:30", 0), ("01:50", 0), ("03:50", 30), ("04:10", 30)].map(|(time, level)| {
        let state = if level == 0 { "RUN" } else { "STOP" };
        json!({"plant_id": "p", "device_id": "d", "local_ts": format!("2026-03-29 {time}"), "heat": level, "code": level, "machine_state": state})
    });
    bench.send(&rows);
    let bridged = bench.points(PointKind::Bridged).into_iter().map(|it| (it.utc_ts, it.signals.unwrap().to_string()));
    let point = |time: &str, heat| {
        (at(&format!("2026-03-29T{time}:00Z")), format!(r#"{{"code":0,"heat":{heat}.0,"machine_state":"RUN"}}"#))
    };
    assert_eq!(bridged.collect_vec(), [point("01:10", 10), point("01:30", 20)]);
}

#[test]
fn stops_wraps_and_reboots_leave_the_cycle_count_exact() {
    let machine = Machine {
        counter: Some(0),
        modulus: Some(256),
        stops: during(FALL_BACK - 3 * HOUR, 30),
        reboots: vec![FALL_BACK + 10 * MINUTE],
        ..machine(FALL_BACK)
    };
    let night = Bench::new("Europe/Berlin", json!({"sequence_modulus": 256})).with(machine).night();
    assert_eq!(
        (night.readings, night.cycles, night.cycles_unseen, night.resets, night.stopped_s),
        (540, 510, 0, 1, 1800.0)
    );
}

#[test]
fn resampling_follows_local_days() {
    let span = FALL_BACK - 3 * HOUR..FALL_BACK + 23 * HOUR;
    let bench = Bench::berlin().with(Machine { period: 10 * MINUTE, span, ..machine(FALL_BACK) });
    let counts = |every: &str| {
        let points = bench.report(Resampled::new(bench.query(), every.parse().unwrap()));
        points.into_iter().filter_map(|point| point.readings).collect_vec()
    };
    assert_eq!(counts("day"), [150, 6]);
    assert_eq!(counts("1h"), [6; 26]);
    assert_eq!(counts("shift"), [42, 48, 48, 18]);
}

#[test]
fn failing_clocks_are_found_and_told_apart() {
    let drift = |period: i64, gain_ppm, steps: &[(Instant, i64)]| {
        let machine = Machine { period: period * SECOND, gain_ppm, clock_steps: steps.into(), ..machine(FALL_BACK) };
        Bench::berlin().with(Machine { sends_arrival: true, ..machine }).drift()
    };
    let gaining = drift(60, 50.0, &[]);
    assert_eq!(gaining.findings, [Finding::OscillatorDrift]);
    assert!((gaining.rate_ppm.unwrap() - 50.0).abs() < 5.0, "{gaining:?}");
    for (period, size) in [10, 60].into_iter().cartesian_product([30, -30]) {
        let stepped = drift(period, 50.0, &[(FALL_BACK - 3 * HOUR, size * SECOND)]);
        assert_eq!(stepped.findings, [Finding::OscillatorDrift, Finding::ClockStep, Finding::SuspectIntervals]);
        assert!(stepped.steps.len() == 1 && (stepped.steps[0].size_s - size as f64).abs() < 1.0, "{stepped:?}");
        assert!((stepped.rate_ppm.unwrap() - 50.0).abs() < 5.0, "{stepped:?}");
    }
    let wrong_zone = drift(60, 0.0, &[(Instant::MIN, -2 * HOUR)]);
    assert_eq!(wrong_zone.detail, "the clock is 2 h behind, so its zone is wrong");
}

#[test]
fn months_of_silence_are_no_clock_step() {
    let seasons =
        [FALL_BACK, SPRING_FORWARD].map(|change| Machine { sends_arrival: true, gain_ppm: 3.0, ..machine(change) });
    assert_eq!(seasons.into_iter().fold(Bench::berlin(), Bench::with).drift().findings, []);
}

#[test]
fn a_step_is_suspect_by_either_method_and_is_no_outage() {
    for method in ["iqr", "zscore"] {
        let machine = Machine {
            period: 10 * SECOND,
            clock_steps: vec![(SPRING_FORWARD - HOUR, 30 * SECOND)],
            ..machine(SPRING_FORWARD)
        };
        let bench = Bench::new("Europe/Berlin", json!({"drift_method": method})).with(machine);
        assert_eq!(bench.drift().suspects.iter().map(|it| it.interval_s).collect_vec(), [Some(40.0)]);
        assert_eq!(bench.night().availability, 1.0);
    }
}
