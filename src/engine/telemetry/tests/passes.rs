use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Bench, Timelines, at};
use crate::{
    simulation::plants::{FALL_BACK, Machine, Reading},
    time::{HOUR, MINUTE, SECOND},
};

/// `02:10` is a stamp in Berlin on the night the clocks go back. `#7` adds a counter, `@01:10` an arrival in UTC,
/// and `=3` a signal.
fn row(text: &str) -> Value {
    let mut row = json!({"plant_id": "p", "device_id": "d", "local_ts": format!("2025-10-26 {}", &text[..5])});
    let part = |mark: char| text.split_once(mark).map(|(_, rest)| rest.split(['#', '@', '=']).next().unwrap());
    row["sequence_id"] = part('#').into();
    row["arrival_ts"] = part('@').map(|time| format!("2025-10-26T{time}:00Z")).into();
    row["level"] = part('=').into();
    row
}

/// Batches are parted by `|`. The result is in UTC, with `?` for an assumed pass.
fn play(mut bench: Bench, batches: &str) -> String {
    for batch in batches.split('|') {
        bench.send(&batch.split_whitespace().map(row).collect_vec());
    }
    let readings = bench.readings().into_iter().map(|reading| {
        let level =
            serde_json::from_str::<Value>(reading.signals.get()).unwrap()["level"].as_str().map(|it| format!("={it}"));
        let mark = if reading.pass_assumed { "?" } else { "" };
        format!("{}{mark}{}", &reading.utc_ts.to_string()[11..16], level.unwrap_or_default())
    });
    readings.chain(bench.open()).join(" ")
}

#[test]
fn the_pass_comes_from_the_evidence() {
    let table = [
        // The counter.
        ("02:00#1 02:00#3 02:30#2 02:30#4", "00:00 00:30 01:00 01:30"),
        ("02:10#12 | 02:50#11", "00:50 01:10"),
        ("02:30#5 02:30#6", "00:30 01:30"),
        ("02:10#1 02:20#2", "00:10? 00:20?"),
        ("02:10#1 02:11#2 02:12#3 | 02:13#4", "00:10? 00:11? 00:12? 00:13?"),
        ("02:56#1 02:57#2 02:58#3 | 02:59#4 | 02:00#5", "00:56 00:57 00:58 00:59 01:00"),
        ("02:00#7 | 02:00#7", "00:00?"),
        ("02:00#7 02:00#7", "00:00?"),
        ("02:00#7@00:00 | 02:00#7@01:00", "00:00"),
        ("02:00#7@01:00 | 02:00#7@00:00", "00:00"),
        ("02:00#7=a | 02:00#7=b", "00:00?=a DUP_PAYLOAD_DIVERGENT"),
        ("02:50#11@01:50 02:10#12@01:51", "00:50 01:10"),
        // A reboot or a wrap that the policy does not know of.
        ("02:40#500 02:50#501 02:00#0 02:10#1", "00:40 00:50 01:00 01:10"),
        ("01:50#9 02:20#10 02:50#11 02:20#0 02:50#1 03:20#2", "23:50 00:20 00:50 01:20 01:50 02:20"),
        ("02:10#0@01:10 | 02:50#500@00:50", "00:50 01:10"),
        // So few readings that a reboot between them would do as well.
        ("02:10#500 02:50#3", "00:50? 01:10?"),
        // A stop whose few readings seem to step back, but would leave a hole at the change.
        ("02:20#5 02:10#5", "00:20? 01:10?"),
        // A stop that reaches across the change.
        ("02:20#4 02:40#5 02:00#5 02:20#5 02:40#6", "00:20 00:40 01:00 01:20 01:40"),
        ("01:30#5 02:00#5=a 02:30#5=b | 02:00#5=c 02:30#5=d 03:00#5", "23:30 00:00=a 00:30=b 01:00=c 01:30=d 02:00"),
        ("01:30#5 02:00#5 02:30#5 02:00#5 02:30#5 03:00#5", "23:30 00:00 00:30 01:00 01:30 02:00"),
        ("01:50#4 02:00#5 02:10#5 02:00#5 02:20#5 02:30#6", "23:50 00:00 00:10 00:20 00:30"),
        // Arrival times.
        ("02:30@01:30", "01:30"),
        ("02:30@00:55", "00:30"),
        ("02:30@09:00", "00:30?"),
        ("02:30@00:30 | 02:30@00:34", "00:30"),
        ("02:30@01:30 | 02:30@00:30 | 02:30@01:31", "00:30 01:30"),
        ("02:30@01:31=a 02:30@01:32=b", "00:30=a 01:30=b"),
        ("02:30@00:30=a 02:30@00:31=b", "00:30=a 00:30=b"),
        // The order of the rows.
        ("02:30", "00:30?"),
        ("01:30 02:30 03:30", "23:30 00:30? 02:30"),
        ("02:00=a 02:30=b 02:15=c 02:45=d", "00:00=a 00:30=b 01:15=c 01:45=d"),
        ("02:50=a | 02:10=b", "00:50=a 01:10=b"),
        ("02:00=a 02:00=b 02:30=c 02:30=d", "00:00=a 00:30=c 01:00=b 01:30=d"),
        ("02:00 02:00 02:30 02:30 | 02:00 02:00 02:30 02:30", "00:00 00:30 01:00 01:30"),
        ("02:00 | 02:00", "00:00?"),
        ("03:00 02:00=b 02:00=a 01:00", "23:00 00:00=a 01:00=b 02:00"),
        ("02:40=f 02:20=e 02:00=d 02:40=c 02:20=b 02:00=a", "00:00=a 00:20=b 00:40=c 01:00=d 01:20=e 01:40=f"),
        ("02:00=c 02:30=d | 02:00=a 02:30=b 02:00=c 02:30=d", "00:00=a 00:30=b 01:00=c 01:30=d"),
        // The pace: a device that reports steadily up to an outage, or from one on.
        ("01:30#1 01:40#2 01:50#3 02:00#4 02:10#5", "23:30 23:40 23:50 00:00 00:10"),
        ("02:40#1 02:50#2 03:00#3 03:10#4", "01:40 01:50 02:00 02:10"),
        ("01:30#1 01:40#2 01:50#3 02:30#4", "23:30 23:40 23:50 00:30?"),
        ("01:30#1 01:40#2 01:50#3 02:30#13", "23:30 23:40 23:50 01:30"),
    ];
    let wrong = table.iter().map(|(sent, expected)| (sent, expected, play(Bench::berlin(), sent)));
    let wrong = wrong.filter(|(_, expected, found)| found != **expected).collect_vec();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_counter_is_followed_through_a_wrap() {
    let bench = || Bench::new("Europe/Berlin", json!({"sequence_modulus": 256}));
    assert_eq!(play(bench(), "02:40#254 02:50#255 02:00#0 02:10#1"), "00:40 00:50 01:00 01:10");
    assert_eq!(play(bench(), "02:10#0 | 02:50#255"), "00:50? 01:10?");
}

#[test]
fn counters_that_contradict_each_other_are_marked_and_still_count_once() {
    let file = "01:30#101=a 02:00#102=b 02:30#103=c 02:00#104=d 02:30#105=e 03:00#106=f";
    let found = play(Bench::berlin(), &format!("02:10#12 02:50#11 | {file} | {file}"));
    assert_eq!(found, "23:30=a 00:00?=b 00:00?=d 00:30?=e 00:50? 01:10? 01:30?=c 02:00=f");
}

#[test]
fn a_corrected_pass_is_audited() {
    let mut bench = Bench::berlin();
    bench.send(&[row("02:10#12")]);
    bench.send(&[row("02:50#11")]);
    let corrected = bench.entries.iter().filter(|entry| entry.rule == "pass_corrected").exactly_one().unwrap();
    assert_eq!(corrected.event_ts, Some(at("2025-10-26T01:10:00Z")));
    assert!(corrected.detail.as_ref().unwrap().ends_with("second pass; it was at 2025-10-26T00:10:00Z"));
}

fn random_machine(rng: &mut Rng) -> Machine {
    let zones = [("Europe/Berlin", FALL_BACK, HOUR), ("Australia/Lord_Howe", at("2026-04-04T15:00:00Z"), 30 * MINUTE)];
    let (zone, change, length) = zones[rng.usize(..2)];
    let start = change - length - rng.i64(20..40) * MINUTE + rng.i64(0..60) * SECOND;
    let mut machine = Machine::new(("p", zone), "d", start..change + length + 25 * MINUTE);
    machine.period = [20, 47, 60, 180][rng.usize(..4)] * SECOND;
    machine.jitter = if rng.bool() { SECOND } else { 0 };
    machine.sends_arrival = rng.u8(..3) == 0;
    machine.modulus = [None, None, Some(64), Some(256)][rng.usize(..4)];
    machine.counter = Some(rng.u64(..machine.modulus.unwrap_or(100_000)));
    let moment = change + rng.i64(-length..length);
    let stretch = Vec::from_iter(Some(moment..moment + rng.i64(0..length * 3 / 4)));
    match rng.u8(..6) {
        0 => machine.reboots = vec![moment],
        1 => machine.stops = stretch,
        2 => machine.outages = stretch,
        3 => machine.losses = stretch,
        4 if machine.sends_arrival => machine.counter = None,
        _ => {}
    }
    machine
}

fn answer(machine: &Machine, readings: &[Reading], batch: usize, memory: usize) -> (Bench, String) {
    let mut bench = Bench::new(machine.zone, json!({"sequence_modulus": machine.modulus}));
    bench.timelines = Timelines::of_at_most(memory);
    readings.chunks(batch).for_each(|batch| _ = bench.send(batch));
    let answer = serde_json::to_string(&bench.readings()).unwrap();
    (bench, answer)
}

#[test]
fn any_order_batching_and_redelivery_gives_the_truth() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let machine = random_machine(&mut rng);
        let mut readings = machine.run(seed);
        let (bench, whole) = answer(&machine, &readings, usize::MAX, 1 << 30);
        let found = bench.readings().into_iter().map(|it| (it.utc_ts, it.sequence_id, it.pass_assumed)).collect_vec();
        let truth = readings.iter().map(|it| (it.true_ts, it.sequence_id, false)).collect_vec();
        assert!(found == truth, "seed {seed}: {machine:?} {:?}", found.iter().zip(&truth).find(|(a, b)| a != b));

        let (live, one_by_one) = answer(&machine, &readings, 1, 1 << 30);
        assert!(one_by_one == whole && live.open().is_empty(), "seed {seed}, one by one: {machine:?}");
        let repeats = readings.iter().filter(|_| rng.u8(..10) == 0).cloned().collect_vec();
        readings.extend(repeats);
        rng.shuffle(&mut readings);
        let batch = rng.usize(5..60);
        let (roomy, shuffled) = answer(&machine, &readings, batch, 1 << 30);
        assert!(shuffled == whole && roomy.open().is_empty(), "seed {seed}, shuffled: {machine:?}");
        let (cramped, _) = answer(&machine, &readings, batch, 20_000);
        assert!(cramped.entries == roomy.entries, "seed {seed}: what is in memory changed a decision");
    }
}

/// The readings that are not as they were taken, and how many of those are not marked as assumed.
fn misplaced(bench: &Bench, truth: &[Reading]) -> (usize, usize) {
    let heat = |signals: &str| serde_json::from_str::<Value>(signals).unwrap()["spindle_temp_c"].as_f64().unwrap();
    let mut found = bench.readings();
    found.retain(|it| {
        let taken = truth.iter().find(|taken| (taken.true_ts, taken.sequence_id) == (it.utc_ts, it.sequence_id));
        taken.is_none_or(|taken| taken.spindle_temp_c != heat(it.signals.get()))
    });
    (found.len(), found.iter().filter(|it| !it.pass_assumed).count())
}

#[test]
fn where_a_wrapping_counter_fits_both_passes_the_rows_decide_and_it_is_marked() {
    let machine = Machine::new(("p", "Europe/Berlin"), "d", FALL_BACK - 70 * MINUTE..FALL_BACK + 70 * MINUTE);
    // During a stop the other pass's counter comes by the same value: once in a short one, and twice in a long one.
    for (minutes, in_doubt) in [(20, 2), (43, 130)] {
        let stops = Vec::from_iter(Some(FALL_BACK + MINUTE..FALL_BACK + (1 + minutes) * MINUTE));
        let machine = Machine { period: 20 * SECOND, counter: Some(5), modulus: Some(64), stops, ..machine.clone() };
        let mut readings = machine.run(1);
        let (bench, whole) = answer(&machine, &readings, usize::MAX, 1 << 30);
        let assumed = |bench: &Bench| bench.readings().iter().filter(|it| it.pass_assumed).count();
        assert_eq!((misplaced(&bench, &readings), assumed(&bench)), ((0, 0), in_doubt), "{minutes} minutes");
        assert!(answer(&machine, &readings, 15, 1 << 30).1 == whole, "{minutes} minutes, as they were taken");
        readings.reverse();
        let (bench, _) = answer(&machine, &readings, 200, 1 << 30);
        assert_eq!((misplaced(&bench, &readings).1, assumed(&bench)), (0, in_doubt), "{minutes} minutes, reversed");
    }
}

#[test]
fn with_many_readings_missing_a_wrapping_counter_is_right_or_marked() {
    for seed in (0..40).chain([1108]) {
        let mut rng = Rng::with_seed(seed);
        let machine =
            Machine { modulus: Some(64), counter: Some(seed), sends_arrival: false, ..random_machine(&mut rng) };
        let mut readings = machine.run(seed);
        rng.shuffle(&mut readings);
        let (bench, _) = answer(&machine, &readings[..readings.len() / 2], usize::MAX, 1 << 30);
        assert_eq!(misplaced(&bench, &readings).1, 0, "seed {seed}: {machine:?}");
    }
}

#[test]
fn with_a_small_modulus_a_pass_is_right_or_marked_after_an_outage_or_a_reboot() {
    for seed in (0..120).chain([423, 465, 948]) {
        let mut rng = Rng::with_seed(seed);
        let machine = Machine::new(("p", "Europe/Berlin"), "d", FALL_BACK - 2 * HOUR..FALL_BACK + 2 * HOUR);
        let (period, modulus) = ([2, 5, 10][rng.usize(..3)] * MINUTE, [8, 10, 16, 32, 100][rng.usize(..5)]);
        let mut machine = Machine { period, modulus: Some(modulus), counter: Some(rng.u64(..modulus)), ..machine };
        let moment = FALL_BACK + rng.i64(-70..60) * MINUTE;
        let stretch = Vec::from_iter(Some(moment..moment + rng.i64(5..90) * MINUTE));
        match seed % 4 {
            0 => machine.reboots = vec![moment],
            1 => machine.outages = stretch,
            2 => machine.losses = stretch,
            _ => (machine.reboots, machine.outages) = (vec![stretch[0].end], stretch),
        }
        let readings = machine.run(seed);
        for batch in [1, usize::MAX] {
            let (bench, _) = answer(&machine, &readings, batch, 1 << 30);
            assert_eq!(misplaced(&bench, &readings).1, 0, "seed {seed}, {batch} at a time: {machine:?}");
        }
    }
}

#[test]
fn with_nine_readings_in_ten_missing_a_pass_is_right_or_marked() {
    for seed in 100..300 {
        let mut rng = Rng::with_seed(seed);
        let machine = Machine { sends_arrival: false, ..random_machine(&mut rng) };
        let mut readings = machine.run(seed);
        readings.retain(|it| it.sequence_id.is_some() && rng.u8(..100) < 10);
        for batch in [1, usize::MAX] {
            let (bench, _) = answer(&machine, &readings, batch, 1 << 30);
            assert_eq!(misplaced(&bench, &readings).1, 0, "seed {seed}, {batch} at a time: {machine:?}");
        }
    }
}

#[test]
fn a_redelivery_is_not_taken_for_the_cycle_that_the_second_pass_has_next() {
    // After a reboot, the counter comes to 30 at 02:30 again.
    let machine = Machine::new(("p", "Europe/Berlin"), "d", FALL_BACK - 30 * MINUTE..FALL_BACK + 30 * MINUTE);
    let machine = Machine { counter: Some(30), reboots: vec![FALL_BACK], sends_arrival: true, ..machine };
    let readings = machine.run(1);
    // The first pass is at hand, has been forgotten, or was never loaded.
    for memory in [1 << 30, 8_000, 6_000, 0] {
        let (mut bench, _) = answer(&machine, &readings, 10, memory);
        assert_eq!(bench.send(&[Reading { arrival_ts: None, ..readings[0].clone() }]).duplicate, 1, "{memory}");
        assert_eq!((bench.readings().len(), misplaced(&bench, &readings)), (60, (0, 0)), "{memory}");
    }
}

#[test]
fn where_a_file_is_cut_changes_nothing_and_sending_it_again_adds_nothing() {
    let span = FALL_BACK - 2 * HOUR..FALL_BACK + 2 * HOUR;
    let machine = Machine { counter: None, period: 15 * MINUTE, ..Machine::new(("p", "Europe/Berlin"), "d", span) };
    let in_order = machine.run(1).into_iter().map(|it| Reading { spindle_temp_c: 0.0, ..it }).collect_vec();
    let by_wall_clock = in_order.iter().cloned().sorted_by_key(|reading| reading.local_ts.clone()).collect_vec();
    let newest_first = in_order.iter().cloned().rev().collect_vec();
    for (rows, size) in [&in_order, &by_wall_clock, &newest_first].into_iter().cartesian_product([1, 3, 7, 100]) {
        let mut bench = Bench::berlin();
        for (round, upload) in [1, 1, 2].into_iter().enumerate() {
            let size = size + round;
            let parts = rows.chunks(size).enumerate().map(|(part, rows)| {
                let upload = Some((upload, (part * size) as u64));
                bench.send_text(&serde_json::to_string(rows).unwrap(), "application/json", upload).resolved
            });
            assert_eq!(parts.sum::<u64>(), if round == 0 { 16 } else { 0 });
            let found = bench.readings().into_iter().map(|it| (it.utc_ts, it.pass_assumed)).collect_vec();
            assert_eq!(found, in_order.iter().map(|it| (it.true_ts, false)).collect_vec(), "cut every {size} rows");
        }
    }
}

#[test]
fn ten_readings_a_second_under_whole_second_stamps_keep_their_passes() {
    let span = FALL_BACK - 30 * SECOND..FALL_BACK + 30 * SECOND;
    for modulus in [None, Some(256)] {
        let machine = Machine::new(("p", "Europe/Berlin"), "d", span.clone());
        let machine = Machine { period: SECOND / 10, counter: Some(3), modulus, ..machine };
        let readings =
            machine.run(1).into_iter().map(|it| Reading { local_ts: it.local_ts[..19].into(), ..it }).collect_vec();
        let (bench, _) = answer(&machine, &readings, 25, 1 << 30);
        let found = bench.readings().into_iter().map(|it| (it.utc_ts, it.sequence_id, it.reset)).collect_vec();
        let truth = readings.iter().map(|it| (it.true_ts.floor(SECOND), it.sequence_id, false)).collect_vec();
        assert!(found == truth, "modulus {modulus:?}: {:?}", found.iter().zip(&truth).find(|(a, b)| a != b));
    }
}
