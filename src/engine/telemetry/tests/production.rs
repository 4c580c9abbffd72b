//! Devices as plants have them: values sent on change, stamps that end an interval, tags, counters that go wrong.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Bench, at};
use crate::{
    policy::Sampling,
    simulation::plants::{FALL_BACK, Reporting, SPRING_FORWARD, Workcell},
    telemetry::reports::{Intervals, Point, Query, Resampled, Series, ShiftReport, Shifts},
    time::{DAY, HOUR, Instant, MINUTE},
};

impl Bench {
    fn with_settings(settings: Value) -> Self {
        Self::new("Europe/Berlin", settings)
    }

    /// Rows are parted by `|`. A stamp that is only a time is on 6 May 2025.
    fn csv(mut self, columns: &str, rows: &str) -> Self {
        let day = |row: &str| if row[2..].starts_with(':') { "2025-05-06 " } else { "" };
        let rows = rows.split('|').map(str::trim).map(|row| format!("p,d,{}{row}", day(row))).join("\n");
        self.send_text(&format!("plant_id,device_id,local_ts,{columns}\n{rows}"), "text/csv", None);
        self
    }

    /// One value a minute from 06:00 on.
    fn each_minute(self, column: &str, values: &str) -> Self {
        let rows = values.split(' ').enumerate().map(|(minute, value)| format!("06:{minute:02},{value}")).join("|");
        self.csv(column, &rows)
    }

    fn shifts(&self) -> Vec<ShiftReport> {
        self.report(Shifts::new(self.query()))
    }

    fn resampled(&self, every: &str) -> Vec<Point> {
        self.report(Resampled::new(self.query(), every.parse().unwrap()))
    }

    fn instants(&self) -> String {
        self.readings()
            .iter()
            .map(|it| it.utc_ts.to_string()[11..16].to_owned() + if it.pass_assumed { "?" } else { "" })
            .join(" ")
    }
}

fn signals(point: &Point) -> Value {
    serde_json::from_str(point.signals.as_ref().unwrap().get()).unwrap()
}

#[test]
fn running_time_parts_and_oee_equal_the_truth_however_a_machine_reports() {
    use Reporting::*;
    let ways = [Polled, OnChange, IntervalEnd, RowPerTag, Telegraf];
    for ((reporting, change), seed) in
        ways.into_iter().cartesian_product([FALL_BACK, SPRING_FORWARD]).cartesian_product(0..3)
    {
        let cell = Workcell::new(("p", "Europe/Berlin"), "d", reporting, change - 6 * HOUR..change + 6 * HOUR, seed);
        let mut bench = Bench::with_settings(json!({"devices": {"d": cell.settings()}}));
        bench.feed = (reporting == RowPerTag).then(|| serde_json::from_value(Workcell::feed()).unwrap());
        let records = cell.records();
        let batch = if reporting == RowPerTag { records.len() } else { 97 };
        let kept = records.chunks(batch).map(|batch| bench.send(batch).resolved).sum::<u64>();
        let case = format!("{reporting:?} at {change}, seed {seed}");
        assert_eq!((kept, bench.send(&records).resolved), (records.len() as u64, 0), "{case}");

        let night = bench.shifts().into_iter().find(|shift| shift.shift == "night").unwrap();
        let truth = cell.truth(night.start..night.end);
        let found = (night.running_s, night.parts, night.rejects, night.outage_s, night.passes_assumed);
        assert_eq!(found, (truth.running_s, Some(truth.parts), Some(truth.rejects), 0.0, 0), "{case}");
        let point = bench.resampled("shift").into_iter().find(|point| point.utc_ts == night.start).unwrap();
        let misses = [night.oee.unwrap() - truth.oee, signals(&point)["kw"].as_f64().unwrap() - truth.mean_kw];
        assert!(misses.iter().all(|miss| miss.abs() < 1e-5), "{case}: {misses:?}");
    }
}

#[test]
fn how_a_device_samples_is_told_from_its_readings() {
    let table = [
        (
            "machine_state",
            "06:00,RUN | 06:02,STOP | 06:04,RUN | 06:06,STOP | 06:08,RUN | 13:00,STOP",
            Sampling::OnChange,
        ),
        (
            "machine_state",
            "06:00,RUN | 06:02,RUN | 06:04,RUN | 06:06,STOP | 06:08,RUN | 13:00,STOP",
            Sampling::Periodic,
        ),
        (
            "kw",
            "06:00:00,1 | 06:00:07,2 | 06:03:00,3 | 06:03:40,4 | 06:30:00,5 | 06:41:00,6 | 06:42:30,7",
            Sampling::OnChange,
        ),
        (
            "machine_state",
            "06:00,RUN | 06:02,STOP | 06:04,RUN | 06:06,STOP | 06:08,RUN | 06:10,RUN | 10:00,STOP | 10:02,RUN | 14:00,STOP",
            Sampling::OnChange,
        ),
        ("kw", "06:00,1 | 06:01,2 | 06:02,3 | 06:07,4 | 06:08,5 | 06:30,6 | 06:31,7 | 06:40,8", Sampling::Periodic),
    ];
    for (column, rows, sampling) in table {
        let shift = Bench::berlin().csv(column, rows).shifts().remove(0);
        assert_eq!((shift.sampling, shift.outage_s == 0.0), (sampling, sampling == Sampling::OnChange), "{rows}");
    }
}

#[test]
fn tags_that_are_stamped_one_after_the_other_leave_only_real_outages() {
    for (tags, silent, outage_s) in [(2, 0..0, 0), (5, 0..0, 0), (5, 20..30, 600), (50, 0..0, 0), (50, 10..40, 960)] {
        let rows =
            (0..=60).filter(|minute| !silent.contains(minute)).cartesian_product(0..tags).map(|(minute, tag)| {
                let local_ts = format!("2025-05-06 {:02}:{:02}:00.{tag:03}", 6 + minute / 60, minute % 60);
                json!({"plant_id": "p", "device_id": "d", "local_ts": local_ts, format!("tag{tag}"): minute % 7})
            });
        let mut bench = Bench::berlin();
        bench.send(&rows.collect_vec());
        assert_eq!(bench.shifts()[0].outage_s.round(), f64::from(outage_s), "{tags} tags, silent in {silent:?}");
    }
}

#[test]
fn a_leading_zero_makes_a_code_only_of_a_signal_that_has_no_other_numbers() {
    for (values, mean) in
        [("08.5 09.5 10.5 11.5", json!(10.0)), ("0900 1100", json!(1000.0)), ("007 008", json!("008"))]
    {
        assert_eq!(signals(&Bench::berlin().each_minute("kw", values).resampled("15m")[0])["kw"], mean, "{values}");
    }
}

#[test]
fn on_change_a_value_holds_through_periods_with_no_reading() {
    let bench = Bench::with_settings(json!({"sampling": "on_change"}));
    let points =
        bench.csv("kw", "06:00:00,0 | 06:14:00,600 | 06:14:20,590 | 06:14:40,610 | 06:35:00,10").resampled("15m");
    assert_eq!(points.iter().map(|point| signals(point)["kw"].clone()).collect::<Value>(), json!([40.0, 610.0, 210.0]));
    assert_eq!(points[2].ranges.as_ref().unwrap().get(), r#"{"kw":{"min":10.0,"max":610.0,"sum":10.0}}"#);
}

#[test]
fn a_stamp_that_ends_its_interval_may_be_on_either_clock_of_a_change() {
    let table = [
        ("2025-10-26", "02:00 02:30 03:00 02:30 03:00 03:30", "00:00 00:30 01:00 01:30 02:00 02:30"),
        ("2025-10-26", "01:00 02:00 03:00 03:00 04:00", "23:00 00:00 01:00 02:00 03:00"),
        ("2025-10-26", "01:30 02:00 02:30 02:00 02:30 03:00 03:30", "23:30 00:00 00:30 01:00 01:30 02:00 02:30"),
        ("2025-10-26", "01:30 02:00 02:30 02:30 02:00 03:00 03:30", "23:30 00:00 00:30 01:00 01:30 02:00 02:30"),
        ("2025-10-26", "01:00 02:00 02:00 03:00 04:00", "23:00 00:00 01:00 02:00 03:00"),
        ("2025-10-26", "01:00 02:00 03:00 04:00", "23:00 00:00 01:00? 03:00"),
        ("2026-03-29", "01:00 02:00 04:00", "00:00 01:00 02:00"),
        ("2026-03-29", "01:00 03:00 04:00", "00:00 01:00 02:00"),
    ];
    for (day, times, instants) in table {
        let rows = times.split(' ').map(|time| format!("{day} {time},5")).join("|");
        let bench = Bench::with_settings(json!({"stamps": "interval_end"})).csv("kwh", &rows).csv("kwh", &rows);
        assert_eq!((bench.instants().as_str(), bench.open().len()), (instants, 0), "{day} {times}");
    }
    let days = Bench::with_settings(json!({"stamps": "interval_end"}))
        .csv("kwh", "12:00,1 | 18:00,1 | 24:00,7")
        .resampled("day");
    assert_eq!(days.iter().map(|day| day.readings).collect_vec(), [Some(3)]);
}

#[test]
fn a_meters_export_that_is_sorted_by_the_start_of_each_interval_keeps_its_passes() {
    let rows = ["01:40,0", "02:00,1", "02:20,2", "02:20,5", "02:40,3", "02:40,6", "02:00,4", "03:00,7", "03:20,8"];
    let rows = rows.map(|row| format!("2025-10-26 {row}")).join("|");
    let bench = Bench::with_settings(json!({"stamps": "interval_end"})).csv("kwh", &rows);
    assert_eq!(bench.instants(), "23:40 00:00 00:20 00:40 01:00 01:20 01:40 02:00 02:20");
    assert!(bench.readings().is_sorted_by_key(|reading| reading.signals.to_string()));
}

#[test]
fn a_meter_that_sends_each_interval_as_it_ends_is_read_on_either_clock() {
    for times in ["01:30 02:00 02:30 03:00 02:30 03:00 03:30", "01:30 02:00 02:30 02:00 02:30 03:00 03:30"] {
        let rows = times.split(' ').enumerate().map(|(kwh, time)| format!("2025-10-26 {time},{kwh}"));
        let bench = Bench::with_settings(json!({"stamps": "interval_end"}));
        let bench = rows.fold(bench, |bench, row| bench.csv("kwh", &row).csv("kwh", &row));
        assert_eq!(bench.instants(), "23:30 00:00 00:30 01:00 01:30 02:00 02:30", "{times}");
        assert!(bench.readings().is_sorted_by_key(|reading| reading.signals.to_string()), "{times}");
    }
}

#[test]
fn a_counter_value_that_its_neighbours_contradict_is_marked_and_not_counted() {
    // Cycles, unseen ones, resets and marks.
    let table = [
        ("700 701 702 450000 704 705", (6, 0, 0, 1)),
        ("700 701 702 0 704 705", (6, 0, 0, 1)),
        ("700 701 702 0 0 705 706", (7, 0, 0, 2)),
        ("700 701 702 702 0 702 703", (4, 0, 0, 1)),
        ("700 450000 702", (3, 0, 0, 1)),
        ("700 701 702 703 450000", (5, 0, 0, 1)),
        ("700 701 702 450000 450001 450002", (6, 0, 1, 0)),
        ("700 701 702 0 1 2", (6, 0, 1, 0)),
        ("0 1 2 0 1 2", (6, 0, 1, 0)),
        ("700 701 702 710 711", (5, 7, 0, 0)),
    ];
    for (values, expected) in table {
        let shift = Bench::berlin().each_minute("sequence_id", values).shifts().remove(0);
        assert_eq!((shift.cycles, shift.cycles_unseen, shift.resets, shift.counter_suspects), expected, "{values}");
    }
}

#[test]
fn a_state_that_is_blank_in_json_is_no_stop() {
    let states = [json!("RUN"), json!(""), json!("NA"), json!(" "), Value::Null, json!("STOP"), json!("n/a")];
    let readings = states.iter().enumerate().map(|(minute, state)| {
        json!({"plant_id": "p", "device_id": "d", "local_ts": format!("2025-05-06 06:0{minute}"), "machine_state": state})
    });
    let mut bench = Bench::berlin();
    bench.send(&readings.collect_vec());
    let shift = bench.shifts().remove(0);
    assert_eq!((shift.running_s, shift.stopped_s), (300.0, 120.0));
}

#[test]
fn a_total_is_followed_through_resets_wraps_and_wrong_values() {
    let table = [
        ("100 110 120 5 15", 35),
        ("65515 65525 65535 9 19", 40),
        ("32747 32757 32767 -32759 -32749", 40),
        ("105 115 125 -121 -111", 40),
        ("65480 65490 65500 -1 -1", 20),
        ("9975 9985 9995 5 15", 40),
        ("975 985 995 10 20", 40),
        ("100 150 200 20 70", 170),
        ("9000 9500 100 600", 1100),
        ("150 200 250 44 94", 200),
        ("72 144 216 30 102", 246),
        ("0900 0950 1000 1050", 150),
        ("100 110 0 130 140", 40),
        ("100 110 0 0 140", 40),
        ("100 110 99999 130 140", 40),
        ("100 110 120 130 999999", 30),
        ("100 110 120 118 128", 30),
        ("100 110 120 900000 900010", 30),
    ];
    for (values, parts) in table {
        let shift =
            Bench::with_settings(json!({"parts_signal": "Made"})).each_minute("made", values).shifts().remove(0);
        assert_eq!((shift.parts, shift.rejects, shift.oee), (Some(parts.into()), None, None), "{values}");
    }
}

#[test]
fn parts_made_during_an_outage_are_shared_between_its_shifts() {
    let rows = "13:27,0 | 13:28,1 | 13:29,2 | 13:30,3 | 15:00,93 | 15:01,94";
    let shifts = Bench::with_settings(json!({"parts_signal": "made"})).csv("made", rows).shifts();
    assert_eq!(shifts.iter().map(|shift| shift.parts).collect_vec(), [Some(33.0), Some(61.0)]);
}

/// Each row is its seconds after 06:00 and its signals.
fn bench_of(settings: Value, rows: impl IntoIterator<Item = (i64, Value)>) -> Bench {
    let records = rows.into_iter().map(|(second, mut row)| {
        (row["plant_id"], row["device_id"], row["local_ts"]) = (json!("p"), json!("d"), json!(1_746_504_000 + second));
        row
    });
    let mut bench = Bench::with_settings(settings);
    bench.send(&records.collect_vec());
    bench
}

fn parts_by_shift(settings: Value, rows: impl IntoIterator<Item = (i64, Value)>) -> Vec<i64> {
    bench_of(settings, rows).shifts().iter().map(|shift| shift.parts.unwrap_or(0.0) as i64).collect()
}

#[test]
fn a_total_that_drops_out_or_is_set_invents_no_parts() {
    // Each value with the polls for which it holds, then the parts and whether a reading is marked.
    let table: [(&[(i64, usize)], _, _); 11] = [
        (&[(50_000, 1), (0, 40), (50_000, 2)], 0, true),
        (&[(50_000, 1), (0, 40), (50_000, 1)], 0, true),
        (&[(848, 1), (849, 1), (0, 40), (850, 1), (851, 1)], 3, true),
        (&[(800, 2), (65_535, 40), (800, 2)], 0, true),
        (&[(0, 40), (50_000, 2)], 0, true),
        (&[(150, 2), (900_000, 2)], 0, true),
        (&[(500, 1), (510, 1), (520, 1), (0, 1), (-1, 1), (0, 1), (560, 1), (570, 1)], 70, true),
        (&[(5000, 1), (5010, 1), (5020, 1), (-1, 1), (0, 1), (5050, 1), (5060, 1)], 60, true),
        (&[(99_800, 2), (0, 2)], 0, false),
        // It counts by the pallet, and is reset between two shifts.
        (&[(240, 40), (480, 40), (0, 40), (240, 40), (480, 40)], 720, false),
        (&[(849, 1), (850, 1), (0, 40), (1, 1), (2, 1)], 3, false),
    ];
    for (values, parts, is_marked) in table {
        let polled = values.iter().flat_map(|(made, polls)| vec![json!({"made": made}); *polls]);
        let shift = bench_of(json!({"parts_signal": "made"}), (0..).step_by(10).zip(polled)).shifts().remove(0);
        assert_eq!((shift.parts, shift.counter_suspects > 0), (Some(f64::from(parts)), is_marked), "{values:?}");
    }
}

#[test]
fn a_total_at_0_after_a_weekend_was_reset_and_one_that_came_round_in_an_outage_was_not() {
    let around = |before: i64, silence: i64, after: i64| {
        let run = |start: i64, made: i64| (0..3).map(move |turn| (start + 60 * turn, json!({"made": made + 6 * turn})));
        parts_by_shift(json!({"parts_signal": "made"}), run(0, before).chain(run(silence, after))).iter().sum::<i64>()
    };
    assert_eq!([around(2868, 230_400, 0), around(28_000, 57_600, 3), around(65_388, 3600, 100)], [24, 27, 260]);
}

#[test]
fn one_0_in_a_total_that_is_sent_hourly_among_other_signals_counts_for_nothing() {
    let rows = (0..=480).map(|minute| {
        let made = (minute % 60 == 0).then_some(if minute == 180 { 0 } else { 50_000 + 6 * minute });
        (60 * minute, json!({"machine_state": "RUN", "made": made}))
    });
    assert_eq!(parts_by_shift(json!({"parts_signal": "made"}), rows)[0], 2880);
}

#[test]
fn parts_are_shared_by_time_whichever_row_after_an_outage_has_them_and_over_a_silent_run() {
    let polls = (0..=420).chain(540..=960).map(|minute| 60 * minute);
    let rows = polls.flat_map(|at| [(at, json!({"machine_state": "RUN"})), (at + 1, json!({"made": at / 10}))]);
    assert_eq!(parts_by_shift(json!({"parts_signal": "made"}), rows)[..2], [2879, 2875]);
    let rows =
        [(0, json!({"machine_state": "RUN", "made": 0})), (30_600, json!({"machine_state": "STOP", "made": 3060}))];
    assert_eq!(parts_by_shift(json!({"parts_signal": "made", "sampling": "on_change"}), rows), [2880, 180]);
}

#[test]
fn the_time_before_a_devices_first_state_is_not_known() {
    let rows =
        (0..=480).map(|minute| (60 * minute, json!({"heat": 1, "machine_state": (minute >= 240).then_some("RUN")})));
    let shift = bench_of(json!({}), rows).shifts().remove(0);
    assert_eq!((shift.running_s, shift.no_data_s), (14_400.0, 14_400.0));
}

#[test]
fn a_meter_that_stamps_a_second_late_keeps_its_interval_in_its_shift() {
    let rows = (1..=64).map(|quarter| (900 * quarter + 1, json!({"kwh": if quarter == 32 { 100 } else { 0 }})));
    let bench = bench_of(json!({"stamps": "interval_end"}), rows);
    assert_eq!(bench.resampled("shift").iter().map(|it| signals(it)["kwh"].clone()).collect_vec(), [3.125, 0.0]);
    assert_eq!(bench.shifts()[1].running_s, 28_800.0);
}

#[test]
fn staggered_tags_leave_no_outage_when_each_comes_with_the_same_further_text() {
    let polls = || (0..=60).cartesian_product(0..5);
    let rows = polls()
        .map(|(minute, tag)| (60 * minute + tag, json!({"Quality": "Good", "area": "A", format!("tag{tag}"): 1})));
    assert_eq!(bench_of(json!({}), rows).shifts()[0].outage_s, 0.0);
    let metrics = polls()
        .map(|(minute, tag)| metric(&format!("m{tag}"), json!({"host": "h"}), json!({"value": 1}), 60 * minute + tag));
    let mut bench = Bench::berlin();
    bench.send(&metrics.collect_vec());
    assert_eq!(bench.shifts()[0].outage_s, 0.0);
}

#[test]
fn two_metrics_that_give_one_total_different_values_are_marked() {
    let lanes = (0..5).cartesian_product([("a", 1000), ("b", 1500)]);
    let metrics = lanes
        .map(|(turn, (lane, start))| metric("plc", json!({"lane": lane}), json!({"made": start + turn}), 60 * turn));
    let mut bench = Bench::with_settings(json!({"parts_signal": "made"}));
    bench.send(&metrics.collect_vec());
    assert_eq!((bench.shifts()[0].parts, bench.shifts()[0].counter_suspects), (None, 5));
}

#[test]
fn of_states_on_one_stamp_the_last_row_holds() {
    for (states, running_s) in
        [("STOP RUN", 240.0), ("RUN STOP", 180.0), ("RUN STOP RUN", 240.0), ("RUN STOP RUN STOP", 180.0)]
    {
        let middle = states.split(' ').map(|state| format!("06:02,{state}")).join("|");
        let rows = format!("06:00,RUN | 06:01,RUN | {middle} | 06:03,RUN | 06:04,STOP");
        let shift = Bench::berlin().csv("machine_state", &rows).csv("machine_state", &rows).shifts().remove(0);
        assert_eq!((shift.running_s, shift.cycles), (running_s, 5), "{states}");
    }
}

#[test]
fn rows_of_one_cycle_with_different_signals_are_one_point() {
    let bench = Bench::berlin().csv("sequence_id,temp,rpm", "06:00,7,20, | 06:00,7,,1500 | 06:00,7,21,");
    let points = bench.report(Series::new(bench.query()));
    assert_eq!(points.iter().map(signals).collect_vec(), [json!({"rpm": 1500, "temp": 20})]);
    assert_eq!((bench.shifts()[0].cycles, bench.open()), (1, vec!["DUP_PAYLOAD_DIVERGENT".into()]));
}

#[test]
fn a_reading_of_bad_quality_is_kept_and_marked_and_counts_for_nothing() {
    let rows = "06:00,RUN,10,Good | 06:01,STOP,9999,BadCommunicationError | 06:02,RUN,20,Good";
    let bench = Bench::berlin().csv("machine_state,heat,Quality", rows);
    assert_eq!(bench.readings().iter().map(|it| it.bad_quality).collect_vec(), [false, true, false]);
    assert_eq!((bench.shifts()[0].stopped_s, signals(&bench.resampled("1h")[0])["heat"].clone()), (0.0, json!(15.0)));
}

#[test]
fn a_number_sent_as_text_is_a_number_also_where_it_was_stored_as_text() {
    let mut bench = Bench::berlin();
    let old = "[\"p\",\"d\",1746504000000000,1,0,20000,\"kept\",7,null,\"2025-05-06 06:00\",null,null,{\"code\":\"007\",\"heat\":\"10.50\"}]\n";
    bench.memory.add(&Bench::device(), old);
    let record = |time: &str, counter, heat| json!({"plant_id": "p", "device_id": "d", "local_ts": format!("2025-05-06 {time}"), "sequence_id": counter, "heat": heat, "code": "007"});
    let counts = bench.send(&[record("06:00", 7, "10.50"), record("06:01", 8, "20.5")]);
    assert_eq!((counts.duplicate, counts.resolved), (1, 1));
    assert_eq!(signals(&bench.resampled("1h")[0]), json!({"code": "007", "heat": 15.5}));
}

fn metric(name: &str, tags: Value, fields: Value, second: i64) -> Value {
    let mut metric = json!({"fields": fields, "name": name, "tags": tags, "timestamp": 1_746_504_000 + second});
    (metric["tags"]["plant_id"], metric["tags"]["device_id"]) = (json!("p"), json!("d"));
    metric
}

#[test]
fn telegrafs_fast_readings_are_all_kept_and_its_retry_adds_nothing() {
    let metrics =
        (0..50).map(|turn| metric("modbus", json!({"name": "plc-1"}), json!({"on": 1}), turn / 5)).collect_vec();
    let mut bench = Bench::berlin();
    assert_eq!((bench.send(&metrics).resolved, bench.send(&metrics).duplicate), (50, 50));
    assert_eq!(bench.readings()[0].signals.get(), r#"{"name":"modbus","name_tag":"plc-1","on":1}"#);
}

#[test]
fn metrics_of_one_instant_are_one_cycle_and_keep_their_means_apart() {
    let mut bench = Bench::berlin();
    for second in [0, 10] {
        bench.send(&[
            metric("heat", json!({"zone": "a", "host": second}), json!({"value": 80}), second),
            metric("heat", json!({"zone": "b"}), json!({"value": 20}), second),
            metric("drive", json!({}), json!({"value": 900, "amps": 3}), second),
        ]);
    }
    let means = signals(&bench.resampled("1h")[0]);
    let names = ["heat.a.value", "heat.b.value", "drive.value", "amps", "value"];
    assert_eq!(names.map(|name| means[name].as_f64()), [Some(80.0), Some(20.0), Some(900.0), Some(3.0), None]);
    assert_eq!(bench.shifts()[0].cycles, 2);
}

/// A reading a minute. `late` is how long each took to reach the broker, if that is known.
fn run(start: Instant, minutes: i64, counter: Option<i64>, late: Option<i64>) -> impl Iterator<Item = Value> {
    (0..minutes).map(move |minute| {
        let (at, counter) = (start + minute * MINUTE, counter.map(|first| first + minute));
        json!({"plant_id": "p", "device_id": "d", "local_ts": at, "sequence_id": counter, "arrival_ts": late.map(|late| at + late)})
    })
}

#[test]
fn the_counter_and_the_arrivals_say_what_a_gap_is() {
    let (spring, summer) = (SPRING_FORWARD - 30 * MINUTE, at("2025-06-01T08:00:00Z"));
    // After 10 readings the stamps skip an hour: the counters and the delays on both sides, then outage and bridge.
    let table = [
        (spring, [Some(0), Some(70)], [None; 2], (0, 60)),
        (spring, [Some(0), Some(10)], [None; 2], (60, 0)),
        (spring, [None; 2], [None; 2], (0, 60)),
        (spring, [None; 2], [Some(0); 2], (60, 0)),
        (spring, [Some(0), Some(10)], [Some(0), Some(-HOUR)], (0, 60)),
        (summer, [Some(0), Some(10)], [Some(HOUR), Some(0)], (0, 0)),
        (summer, [None; 2], [Some(0), Some(-HOUR)], (0, 0)),
        (summer, [Some(0), Some(70)], [Some(0); 2], (60, 0)),
    ];
    for (start, counters, delays, expected) in table {
        let mut bench = Bench::berlin();
        bench.send(
            &run(start, 10, counters[0], delays[0])
                .chain(run(start + 70 * MINUTE, 10, counters[1], delays[1]))
                .collect_vec(),
        );
        let shift = bench.shifts().remove(0);
        assert_eq!(
            (shift.outage_s as i64 / 60, shift.bridged_s as i64 / 60),
            expected,
            "{start} {counters:?} {delays:?}"
        );
    }
}

#[test]
fn an_outage_within_a_backlog_is_no_clock_step() {
    let (start, mut bench) = (at("2025-06-01T08:00:00Z"), Bench::berlin());
    let mut backlog = run(start, 10, None, None).chain(run(start + 70 * MINUTE, 10, None, None)).collect_vec();
    backlog.iter_mut().for_each(|reading| reading["arrival_ts"] = json!(start + DAY));
    bench.send(&backlog);
    assert_eq!(bench.shifts()[0].outage_s, 3600.0);
}

#[test]
fn a_stray_stamp_makes_no_outage() {
    let start = at("2025-06-01T08:00:00Z");
    let factory_date = run(at("2000-01-01T00:00:00Z"), 1, None, None).chain(run(start, 10, None, None)).collect_vec();
    let by_counter = run(start - 9 * DAY, 1, Some(5), None).chain(run(start, 5, Some(0), None)).chain(run(
        start + 5 * MINUTE,
        5,
        Some(6),
        None,
    ));
    let by_arrival = run(start - 9 * DAY, 1, None, Some(9 * DAY)).chain(run(start, 10, None, Some(0)));
    for readings in [factory_date, by_counter.collect(), by_arrival.collect()] {
        let mut bench = Bench::berlin();
        bench.send(&readings);
        let shifts = bench.shifts().into_iter().map(|shift| (shift.outage_s, shift.resets)).collect_vec();
        assert_eq!((shifts, bench.readings()[1].drift_suspect), (vec![(0.0, 0); 2], true), "{}", readings[0]);
    }
}

#[test]
fn a_running_shift_is_measured_by_the_time_so_far() {
    let bench = Bench::berlin().each_minute("machine_state", "RUN RUN RUN STOP");
    let shift = bench.report(Shifts::new(Query { now: at("2025-05-06T04:05:00Z"), ..bench.query() })).remove(0);
    assert_eq!(
        (shift.availability, shift.coverage, shift.no_data_s, shift.remaining_s),
        (0.6, 0.8, 60.0, 475.0 * 60.0)
    );
}

#[test]
fn intervals_cut_a_devices_time_into_states_and_outages() {
    let bench =
        Bench::berlin().csv("machine_state", "06:00,RUN | 06:01,RUN | 06:02,STOP | 06:03,RUN | 06:30,RUN | 06:31,RUN");
    let (range, through) = (at("2025-05-06T04:01:00Z")..at("2025-05-06T05:00:00Z"), at("2025-05-06T05:00:00Z"));
    let found = bench.report(Intervals::new(Query { range, through, ..bench.query() }, None));
    let found =
        found.iter().map(|it| format!("{:?} {} {}", it.kind, it.value.as_deref().unwrap_or("-"), it.length_s / 60.0));
    assert_eq!(
        found.collect_vec(),
        ["Held RUN 1", "Held STOP 1", "Held RUN 1", "Outage - 26", "Held RUN 2", "NoData - 28"]
    );
}
