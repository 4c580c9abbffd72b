//! Rulings and repairs on readings.

use dateline::{
    simulation::plants::{self, FALL_BACK, Machine, PLANTS, SPRING_FORWARD},
    time::{HOUR, MINUTE},
};
use serde_json::{Value, json};

use crate::{
    harness::{App, Reply, column, eventually, merged},
    telemetry::{app, list, reading, verify},
};

pub const STAMP: &str = "2026-05-01 08:00";

pub fn letters(app: &App, status: &str) -> Vec<Value> {
    app.by("analyst").items(&format!("/v1/dlq?stream=telemetry&status={status}"))
}

/// Rules on the first open entry.
pub fn rule(app: &App, ruling: Value) -> Reply {
    let letter = &letters(app, "open")[0];
    let path = format!("/v1/dlq/{}/resolution", letter["dlq_id"].as_str().unwrap());
    app.by("analyst").post(&path, merged(json!({"revision": letter["revision"], "note": "checked"}), ruling))
}

pub fn heats(app: &App) -> Value {
    column(column(&list(app, "readings"), "signals").as_array().unwrap(), "heat")
}

#[test]
fn a_ruling_on_differing_signals_outlasts_their_redelivery() {
    let table = [
        ("pick_winner", Some(0), json!([2])),
        ("pick_winner", Some(1), json!([1])),
        ("discard", None, json!([1])),
        ("discard", Some(1), json!([2])),
        ("book_separately", None, json!([1, 2])),
    ];
    for ((action, side, expected), stamp) in table.into_iter().zip([STAMP, "2025-10-26 02:30"].into_iter().cycle()) {
        let app = app();
        let versions = [1, 2].map(|heat| reading(stamp, json!({"sequence_id": 7, "heat": heat})));
        versions.iter().for_each(|version| _ = app.ingest_readings(json!([version])));
        let report_id = side.map(|side: usize| letters(&app, "open")[0]["candidates"][side]["report_id"].clone());
        rule(&app, json!({"action": action, "report_id": report_id})).ok();
        assert_eq!(app.ingest_readings(json!(versions))["counts"]["duplicate"], 2, "{action} {side:?}");
        assert_eq!(heats(&app), expected, "{action} {side:?}");
        assert_eq!((letters(&app, "open").len(), letters(&app, "resolved").len()), (0, 1), "{action} {side:?}");
    }
}

#[test]
fn a_corrected_record_becomes_a_reading_and_its_resend_adds_nothing() {
    let app = app();
    let sent = json!([reading("2026-03-29 02:30", json!({"device_id": null}))]);
    app.ingest_readings(sent.clone());
    assert!(rule(&app, json!({"action": "book_separately"})).problem(422).contains("corrected or discarded"));
    let half = rule(&app, json!({"action": "correct", "fields": {"device_id": "press"}}));
    assert!(half.problem(422).contains("NONEXISTENT_LOCAL_TIME"));
    rule(&app, json!({"action": "correct", "fields": {"device_id": "press", "local_ts": "2026-03-29 03:30"}})).ok();
    assert_eq!(app.ingest_readings(sent)["counts"]["duplicate"], 1);
    assert_eq!(column(&list(&app, "readings"), "utc_ts"), json!(["2026-03-29T01:30:00Z"]));
    assert!(letters(&app, "open").is_empty());
    verify(&app).ok();
}

#[test]
fn a_corrected_counter_lets_both_readings_stand() {
    let app = app();
    app.ingest_readings(json!([1, 2].map(|heat| reading(STAMP, json!({"sequence_id": 7, "heat": heat})))));
    rule(&app, json!({"action": "correct", "fields": {"arrival_ts": "2026-05-01T06:00:00Z"}})).problem(422);
    rule(&app, json!({"action": "correct", "fields": {"sequence_id": "8"}})).ok();
    assert_eq!((heats(&app), column(&list(&app, "readings"), "sequence_id")), (json!([1, 2]), json!([7, 8])));
}

pub fn set_zone(app: &App, zone: Option<&str>) {
    app.set_policy(merged(
        json!({"plants": plants::policy()}),
        json!({"plants": {"berlin": {"timezone": zone, "shifts": null}}}),
    ));
}

/// Previews a repair and runs it. Returns the counts of both.
pub fn repair(app: &App, filter: Value) -> (Value, Value) {
    let (analyst, request) = (app.by("analyst"), json!({"filter": filter, "note": "the zone was wrong"}));
    let preview = analyst.post("/v1/repairs?dry_run=true", request.clone()).ok();
    let started =
        analyst.post("/v1/repairs", merged(request, json!({"preview_id": preview["preview_id"]}))).expect(202);
    let path = format!("/v1/repairs/{}", started["repair_id"].as_str().unwrap());
    let ended = eventually("the repair", || Some(analyst.get(&path).ok()).filter(|it| it["status"] != "running"));
    assert_eq!(ended["status"], "done", "{ended}");
    (preview["counts"].clone(), ended["counts"].clone())
}

#[test]
fn a_wrong_zone_and_a_repair_end_as_the_right_zone_from_the_start() {
    let machine = |device, change| Machine {
        period: 10 * MINUTE,
        ..Machine::new(PLANTS[0], device, change - 9 * HOUR..change + 9 * HOUR)
    };
    let counting = plants::deliver(&[machine("press", FALL_BACK), machine("mill", SPRING_FORWARD)], 3);
    // With no counter and one value, a reading that moves lands on a neighbour that looks just like it.
    let flat = Machine { counter: None, ..machine("meter", FALL_BACK) }.run(1);
    let flat: Vec<_> = flat.into_iter().map(|it| plants::Reading { spindle_temp_c: 0.0, ..it }).collect();
    let run = |zone: Option<&str>| {
        let app = app();
        set_zone(&app, zone);
        counting.chunks(50).chain([&flat[..]]).for_each(|batch| _ = app.ingest_readings(json!(batch)));
        app
    };
    let outcome = |app: &App| {
        let completeness = app.by("auditor").get("/v1/audit/completeness").ok();
        (list(app, "readings"), letters(app, "open").len(), completeness["total"].clone())
    };
    let right = outcome(&run(Some("Europe/Berlin")));
    assert_eq!((right.0.len(), &right.2["resolved"]), (3 * 108, &json!(3 * 108)));
    for wrong in [Some("UTC"), Some("Europe/Helsinki"), None] {
        let app = run(wrong);
        set_zone(&app, Some("Europe/Berlin"));
        let (preview, done) = repair(&app, json!({"plant_id": "berlin"}));
        assert_eq!(preview, done, "{wrong:?}");
        assert!(outcome(&app) == right, "{wrong:?}: {:?}", outcome(&app).2);
        assert_eq!(repair(&app, json!({})).1["records_changed"], 0, "{wrong:?}");
        assert!(outcome(&app) == right, "{wrong:?}, repaired twice");
        verify(&app).ok();
    }
}

#[test]
fn a_repair_keeps_to_its_filter_and_carries_rulings_along() {
    let app = app();
    set_zone(&app, Some("UTC"));
    let versions = [1, 2].map(|heat| reading(STAMP, json!({"sequence_id": 7, "heat": heat})));
    app.ingest_readings(json!([versions[0], versions[1], reading(STAMP, json!({"device_id": "saw"}))]));
    let winner = letters(&app, "open")[0]["candidates"][0]["report_id"].clone();
    rule(&app, json!({"action": "pick_winner", "report_id": winner})).ok();
    set_zone(&app, Some("Europe/Berlin"));
    let outsider = app.by_claims("analyst", json!({"entities": ["chicago"]}));
    assert_eq!(outsider.post("/v1/repairs?dry_run=true", json!({"filter": {}})).ok()["counts"]["records_read"], 0);
    assert_eq!(repair(&app, json!({"device_id": "press"})).1["readings_moved"], 1);
    assert_eq!(column(&list(&app, "readings"), "utc_ts"), json!(["2026-05-01T06:00:00Z", "2026-05-01T08:00:00Z"]));
    assert_eq!((heats(&app), letters(&app, "open").len()), (json!([2, 60]), 0));
    verify(&app).ok();
}

#[test]
fn a_resend_that_can_now_be_read_clears_its_entry_on_any_replica_and_after_a_restart() {
    let mut app = app();
    let replica = app.replica();
    replica.ingest_readings(json!([reading("2026-05-01 07:00", json!({"sequence_id": 0, "heat": 0}))]));
    let sent = [1, 2, 3].map(|at| reading(&format!("{STAMP}:0{at}"), json!({"sequence_id": at, "heat": at})));
    set_zone(&app, None);
    assert_eq!(app.ingest_readings(json!(sent))["counts"]["dead_lettered"], 3);
    set_zone(&app, Some("Europe/Berlin"));
    app.ingest_readings(json!([sent[0]]));
    replica.ingest_readings(json!([sent[1]]));
    assert_eq!((letters(&app, "open").len(), letters(&app, "cleared").len()), (1, 2));
    // A full tail is moved into segments, so only the dead letters then tell a new process what is held.
    let frame = |at: u32| json!({"plant_id": "nagoya", "sequence_id": at, "frame": "x".repeat(60_000)});
    let bulky: Vec<_> = (0..430).map(|at| reading(STAMP, frame(at))).collect();
    app.ingest_readings(json!(bulky));
    assert_eq!(app.db.value("SELECT count(*) FROM telemetry_tail"), "0");
    app.restart();
    app.ingest_readings(json!([sent[2]]));
    assert_eq!(repair(&app, json!({"plant_id": "berlin"})).1["records_changed"], 0);
    assert_eq!((letters(&app, "open").len(), list(&app, "readings?plant_id=berlin").len()), (0, 4));
    let total = app.by("auditor").get("/v1/audit/completeness").ok()["total"].clone();
    assert_eq!((&total["resolved"], &total["duplicate"]), (&json!(434), &json!(3)));
    verify(&app).ok();
}

#[test]
fn what_is_sent_again_after_a_change_of_clock_counts_once_before_and_after_the_repair() {
    let machine = |device, change| Machine {
        period: 30 * MINUTE,
        ..Machine::new(PLANTS[0], device, change - 4 * HOUR..change + 4 * HOUR)
    };
    let machines = [machine("press", FALL_BACK), Machine { counter: None, ..machine("meter", FALL_BACK) }];
    let mut sent: Vec<_> = machines.iter().flat_map(|machine| machine.run(1)).map(|it| json!(it)).collect();
    sent.push(reading("2025-06-07", json!({"device_id": "daily"})));
    let right = json!({"timezone": "Europe/Berlin", "stamps": "interval_end"});
    let policy = |plant: &Value| json!({"plants": {"berlin": plant}});
    let reference = App::with_policy(policy(&right));
    reference.ingest_readings(json!(sent));
    for wrong in [
        json!({"timezone": "UTC"}),
        json!({"timezone": "Europe/Helsinki"}),
        json!({"timezone": "Europe/Berlin"}),
        merged(right.clone(), json!({"devices": {"meter": {"stamps": "instant"}}})),
    ] {
        let mut app = App::with_policy(policy(&wrong));
        app.ingest_readings(json!(sent));
        let before = list(&app, "readings").len();
        for plant in [&json!({"timezone": "Asia/Tokyo"}), &right] {
            app.set_policy(policy(plant));
            assert_eq!(app.ingest_readings(json!(sent))["counts"]["duplicate"], sent.len(), "{wrong} as {plant}");
            app.restart();
        }
        assert_eq!(list(&app, "readings").len(), before, "{wrong}");
        repair(&app, json!({"plant_id": "berlin"}));
        assert_eq!(app.ingest_readings(json!(sent))["counts"]["duplicate"], sent.len(), "{wrong}");
        assert_eq!(list(&app, "readings"), list(&reference, "readings"), "{wrong}");
        verify(&app).ok();
    }
}

#[test]
fn another_version_of_a_cycle_meets_the_first_where_a_former_zone_put_it() {
    let app = app();
    let cycle = |signals| json!([merged(reading(STAMP, json!({"sequence_id": 7})), signals)]);
    set_zone(&app, Some("UTC"));
    app.ingest_readings(cycle(json!({})));
    set_zone(&app, Some("Europe/Berlin"));
    assert_eq!(app.ingest_readings(cycle(json!({"heat": 61})))["counts"]["dead_lettered"], 1);
    app.ingest_readings(cycle(json!({"heat": null, "load": 3})));
    let state = || (column(&list(&app, "readings"), "utc_ts"), column(&letters(&app, "open"), "instant_key"));
    let all_at = |instant: &str| (json!([instant, instant]), json!([instant]));
    assert_eq!(state(), all_at("2026-05-01T08:00:00Z"));
    repair(&app, json!({"plant_id": "berlin"}));
    assert_eq!(state(), all_at("2026-05-01T06:00:00Z"));
    verify(&app).ok();
}

#[test]
fn a_swap_of_day_and_month_doubles_nothing_and_a_clock_that_was_set_back_loses_nothing() {
    let plant = |settings| json!({"plants": {"berlin": settings}});
    let app = App::with_policy(plant(json!({"timezone": "Europe/Berlin", "date_order": "mdy"})));
    let swapped = json!([reading("03/04/2026 08:00", json!({"device_id": "saw"}))]);
    let shown = |arrival: &str| json!([reading(STAMP, json!({"arrival_ts": arrival}))]);
    for batch in [swapped.clone(), shown("2026-05-01T06:00:01Z")] {
        app.ingest_readings(batch);
    }
    app.set_policy(plant(json!({"timezone": "UTC", "date_order": "dmy"})));
    let batches = [swapped, shown("2026-05-01T06:00:01Z"), shown("2026-05-01T08:00:02Z")];
    let statuses = batches.map(|batch| app.ingest_readings(batch)["results"][0]["resolve_status"].take());
    assert_eq!(statuses, ["DUPLICATE", "DUPLICATE", "RESOLVED"]);
}
