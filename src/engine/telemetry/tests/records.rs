use itertools::Itertools;
use serde_json::{Value, json};

use super::{Bench, Segment, Timelines, at};

fn record(more: Value) -> Value {
    let mut record = json!({"plant_id": "p", "device_id": "d", "local_ts": "2026-05-01 08:00:00"});
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

#[test]
fn a_bad_record_is_held_once_however_often_it_comes() {
    let table = [
        (json!({"local_ts": "2026-03-29 02:30:00"}), "NONEXISTENT_LOCAL_TIME"),
        (json!({"local_ts": "2027-06-01 00:00:00"}), "FUTURE_TIMESTAMP"),
        (json!({"local_ts": "1970-01-01 01:00:07"}), "INVALID_RECORD"),
        (json!({"local_ts": "05/04/2026 10:00"}), "UNPARSEABLE_TIMESTAMP"),
        (json!({"plant_id": "elsewhere"}), "UNKNOWN_TIMEZONE"),
        (json!({"plant_local_tz": "CST"}), "UNKNOWN_TIMEZONE"),
        (json!({"device_id": null}), "INVALID_RECORD"),
        (json!({"sequence_id": -1}), "INVALID_RECORD"),
        (json!({"sequence_id": 1.5}), "INVALID_RECORD"),
        (json!({"arrival_ts": "soon"}), "UNPARSEABLE_TIMESTAMP"),
        (json!({"heat": 1, "signals": {"heat": 2}}), "INVALID_RECORD"),
        (json!({"notes": ["\u{0}"]}), "INVALID_RECORD"),
    ];
    for (more, reason) in table {
        let (mut bench, records) = (Bench::berlin(), [record(more.clone()), record(more)]);
        let (first, again) = (bench.send(&records), bench.send(&records));
        assert_eq!((first.dead_lettered, first.duplicate, again.duplicate), (1, 1, 2), "{}", records[0]);
        assert_eq!(bench.open(), [reason], "{}", records[0]);
        assert!(bench.readings().is_empty());
    }
}

#[test]
fn equal_signals_are_equal_however_they_are_written() {
    let mut bench = Bench::berlin();
    let json = r#"[{"plant_id":"p","device_id":"d","sequence_id":"7","local_ts":"2026-05-01T08:00:00+02:00","on":true,
        "signals":{"total":18446744073709551615,"heat":6.0100e1,"code":"007","gone":null}}]"#;
    let csv = "plant_id;device_id;sequence_id;local_ts;code;gone;heat;on;total\np;d;7;01.05.2026 08:00;007;NA;60,10;TRUE;18446744073709551615";
    assert_eq!(bench.send_text(json, "application/json", None).resolved, 1);
    assert_eq!(bench.send_text(csv, "text/csv", None).duplicate, 1);
    assert_eq!(
        bench.readings()[0].signals.get(),
        r#"{"code":"007","heat":60.1,"on":true,"total":18446744073709551615}"#
    );
    let huge = json.replace("6.0100e1", "1e999999");
    assert_eq!(bench.send_text(&huge, "application/json", None).dead_lettered, 1);
}

#[test]
fn each_cycle_counts_once() {
    let mut bench = Bench::berlin();
    let counts = bench.send(&[
        record(json!({"sequence_id": 1, "heat": 1, "arrival_ts": "2026-05-01T06:09:00Z"})),
        record(json!({"sequence_id": 1, "heat": 1, "arrival_ts": "2026-05-01T06:00:01Z"})),
        record(json!({"sequence_id": 1, "heat": 2})),
        record(json!({"sequence_id": 1, "heat": 2})),
        record(json!({"sequence_id": 1, "local_ts": "2026-05-01 08:01:00"})),
        record(json!({"sequence_id": 0, "local_ts": "2026-05-01 15:02:00", "plant_local_tz": "Asia/Tokyo"})),
    ]);
    assert_eq!((counts.resolved, counts.duplicate, counts.dead_lettered), (3, 2, 1));
    assert_eq!(bench.open(), ["DUP_PAYLOAD_DIVERGENT"]);
    let readings = bench.readings();
    assert_eq!(
        (readings[0].arrival_ts, readings[0].signals.get()),
        (Some(at("2026-05-01T06:00:01Z")), r#"{"heat":1}"#)
    );
    assert_eq!(readings.iter().map(|reading| reading.reset).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn what_is_in_memory_changes_no_entry_of_a_large_fleet() {
    let run = |memory: usize| {
        let (mut bench, mut rng) = (Bench::berlin(), fastrand::Rng::with_seed(1));
        bench.timelines = Timelines::of_at_most(memory);
        for newest in 0..6 {
            let reading = |device: u32| {
                let cycle = if rng.bool() { newest } else { rng.u8(..=newest) };
                let stamp = format!("2026-05-01 08:0{cycle}");
                record(json!({"device_id": device, "sequence_id": cycle, "local_ts": stamp, "heat": rng.u8(..2)}))
            };
            bench.send(&(0..200).map(reading).collect_vec());
        }
        (bench.entries, bench.disputes)
    };
    let roomy = run(1 << 30);
    assert!(roomy.1.len() > 50 && roomy == run(100_000));
}

#[test]
fn devices_with_the_same_key_get_segments_of_their_own() {
    let pieces = vec!["[\"p\",\"a\",2,0]\n", "[\"p\",\"b\",1,0]\n", "[\"p\",\"a\",1,0]\n"];
    let segments = Segment::cut(7, pieces.clone()).into_iter().map(|segment| segment.lines).collect_vec();
    assert_eq!(segments, [[pieces[2], pieces[0]].concat(), pieces[1].into()]);
}

#[test]
fn telegraf_metrics_are_read_as_they_come() {
    let metric = |name: &str| json!({"name": name, "tags": {"plant_id": "p", "device_id": "d"}, "fields": {"value": 3}, "timestamp": 1761442200});
    let mut bench = Bench::berlin();
    bench.send_text(&json!({"metrics": [metric("heat"), metric("load")]}).to_string(), "application/json", None);
    let readings: Vec<_> = bench.readings().iter().map(|it| (it.utc_ts, it.signals.to_string())).collect();
    let expected = |name: &str| (at("2025-10-26T01:30:00Z"), format!(r#"{{"name":"{name}","value":3}}"#));
    assert_eq!(readings, [expected("heat"), expected("load")]);
}

#[test]
fn a_readable_resend_clears_the_entry_of_that_reading_alone() {
    let (bad_zone, skipped) = (json!({"plant_local_tz": "CST"}), "2026-03-29 02:30:00");
    let counted = |counter: u64, mut more: Value| {
        more["sequence_id"] = counter.into();
        more
    };
    let table = [
        (bad_zone.clone(), json!({}), 0),
        (bad_zone.clone(), json!({"arrival_ts": "2026-05-01T07:00:00Z"}), 0),
        (json!({"arrival_ts": "soon", "heat": 1}), json!({"heat": 1.0}), 0),
        (json!({"local_ts": skipped}), json!({"local_ts": skipped, "plant_local_tz": "UTC"}), 0),
        (counted(7, json!({"heat": 1, "signals": {"heat": 2}})), counted(7, json!({"heat": 1})), 0),
        (counted(7, bad_zone.clone()), counted(8, json!({})), 1),
        (bad_zone.clone(), json!({"heat": 1}), 1),
        (bad_zone.clone(), json!({"local_ts": "2026-05-01 08:00:01"}), 1),
        (bad_zone, json!({"device_id": "e"}), 1),
    ];
    for ((bad, resend, open), size) in table.into_iter().cartesian_product([1, 2]) {
        let (mut bench, records) = (Bench::berlin(), [record(bad), record(resend)]);
        bench.timelines = Timelines::of_at_most(0);
        let resolved = records.chunks(size).map(|batch| bench.send(batch).resolved).sum::<u64>();
        assert_eq!((resolved, bench.open().len()), (1, open), "{records:?}");
        assert_eq!((bench.send(&records).duplicate, bench.open().len()), (2, open), "{records:?}, sent again");
    }
}

#[test]
fn in_a_repeated_hour_each_held_record_needs_its_own_resend() {
    let pass = |zone: &str, arrival: &str| {
        let arrival = format!("2025-10-26T{arrival}:00Z");
        record(json!({"local_ts": "2025-10-26 02:30", "plant_local_tz": zone, "arrival_ts": arrival}))
    };
    let mut bench = Bench::berlin();
    bench.send(&[pass("CET", "00:30"), pass("CET", "01:30")]);
    for (arrival, open) in [("00:30", 1), ("01:30", 0)] {
        assert_eq!((bench.send(&[pass("Europe/Berlin", arrival)]).resolved, bench.open().len()), (1, open));
    }
}
