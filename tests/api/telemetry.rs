//! Telemetry from the request to the database and back. The rules themselves are tested beside their code.

use dateline::{
    simulation::plants::{self, FALL_BACK, Machine, PLANTS, SPRING_FORWARD},
    time::{HOUR, Instant, MINUTE, SECOND},
};
use serde_json::{Value, json};

use crate::harness::{App, Finished, Server, column, merged};

const PRESS: &str = "plant_id=berlin&device_id=press";

pub fn app() -> App {
    App::with_policy(json!({"plants": plants::policy()}))
}

/// A reading of Berlin's press, with `changes` laid over it.
pub fn reading(stamp: &str, changes: Value) -> Value {
    merged(json!({"plant_id": "berlin", "device_id": "press", "local_ts": stamp, "heat": 60}), changes)
}

pub fn list(server: &Server, path: &str) -> Vec<Value> {
    server.by("reader").items(&format!("/v1/telemetry/{path}"))
}

/// Decides everything again from the raw records, and compares what the database serves.
pub fn verify(app: &App) -> Finished {
    let checkpoint = app.launch.file("checkpoint.json", app.by("auditor").get("/v1/audit/checkpoint").text);
    app.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--database-url", &app.db.url])
}

fn send(server: &Server, readings: &[plants::Reading], batch: usize) {
    readings.chunks(batch).for_each(|batch| _ = server.ingest_readings(json!(batch)));
}

fn press(change: Instant) -> Machine {
    Machine {
        period: 2 * MINUTE,
        sends_arrival: true,
        ..Machine::new(PLANTS[0], "press", change - 6 * HOUR..change + 5 * HOUR)
    }
}

#[test]
fn batchings_replays_replicas_and_pages_give_the_same_bytes() {
    let hole = Vec::from_iter(Some(SPRING_FORWARD - 10 * MINUTE..SPRING_FORWARD + 50 * MINUTE));
    let machines = [
        Machine { reboots: vec![FALL_BACK + 7 * MINUTE], ..press(FALL_BACK) },
        Machine { losses: hole, ..press(SPRING_FORWARD) },
    ];
    let mut readings = plants::deliver(&machines, 1);
    let (whole, mut parts) = (app(), app());
    send(&whole, &readings, 5000);
    fastrand::Rng::with_seed(1).shuffle(&mut readings);
    let replica = parts.replica();
    for (turn, batch) in readings.chunks(40).enumerate() {
        send(if turn % 3 == 0 { &replica } else { &parts }, batch, 40);
    }
    parts.restart();
    assert_eq!(parts.ingest_readings(json!(readings))["counts"]["duplicate"], readings.len());

    for path in ["readings?", "series?", "series?resample=15m&", "series?resample=shift&", "shifts?", "drift?"] {
        let answer = |app: &App| app.by("reader").get(&format!("/v1/telemetry/{path}{PRESS}&limit=5000"));
        assert!(answer(&whole).text == answer(&parts).text, "{path}");
        assert!(json!(list(&parts, &format!("{path}limit=37"))) == answer(&whole).ok()["items"], "{path} in pages");
    }
    verify(&parts).ok();
    parts.db.sql("UPDATE telemetry_tail SET lines = replace(lines, 'RUN', 'STOP')");
    assert!(verify(&parts).failed().contains("telemetry_"));
    let shifts = list(&whole, &format!("shifts?{PRESS}"));
    let nights: Vec<_> = shifts.iter().filter(|it| it["shift"] == "night" && it["readings"] != 0).collect();
    assert_eq!(column(nights.clone(), "length_h"), json!([9.0, 7.0]));
    assert_eq!(column(nights, "availability"), json!([1.0, 1.0]));
    let range = "from=2026-03-29T00:58:00Z&to=2026-03-29T01:01:00Z";
    assert_eq!(column(&list(&whole, &format!("series?{PRESS}&{range}")), "kind"), json!(["bridged", "bridged"]));
}

#[test]
fn readings_that_were_moved_into_segments_are_still_known_corrected_and_read() {
    let app = app();
    app.ingest_readings(json!([reading("2025-10-26 02:10", json!({"sequence_id": 12}))]));
    let span = FALL_BACK..FALL_BACK + 900 * SECOND;
    let bulky = Machine { period: SECOND, ..Machine::new(PLANTS[2], "camera", span) }.run(1);
    let bulky: Vec<_> = bulky.iter().map(|it| merged(json!(it), json!({"frame": "x".repeat(30_000)}))).collect();
    bulky.chunks(300).for_each(|batch| _ = app.ingest_readings(json!(batch)));
    assert_eq!(app.db.value("SELECT count(*) FROM telemetry_tail"), "0");

    let replica = app.replica();
    assert_eq!(replica.ingest_readings(json!([bulky[0], bulky[450]]))["counts"]["duplicate"], 2);
    replica.ingest_readings(json!([reading("2025-10-26 02:50", json!({"sequence_id": 11}))]));
    let instants = json!(["2025-10-26T00:50:00Z", "2025-10-26T01:10:00Z"]);
    assert_eq!(column(&list(&app, &format!("readings?{PRESS}")), "utc_ts"), instants);
    let in_sql =
        "SELECT string_agg(sequence_id || to_char(utc_ts AT TIME ZONE 'UTC', ' HH24:MI ') || (signals ->> 'heat'), ', '
                  ORDER BY utc_ts) FROM readings WHERE device_id = 'press'";
    assert_eq!(app.db.value(in_sql), "11 00:50 60, 12 01:10 60");
    let late = list(&app, "readings?plant_id=nagoya&from=2025-10-26T01:14:57Z");
    assert_eq!(column(&late, "sequence_id"), json!([1897, 1898, 1899]));
    assert_eq!(column(&list(&app, "devices"), "last_ts"), json!(["2025-10-26T01:10:00Z", "2025-10-26T01:14:59Z"]));
    let corrections = app.by("auditor").items("/v1/audit?device_id=press");
    assert_eq!(column(&corrections, "rule"), json!(["pass_corrected"]));
    verify(&app).ok();
    app.db.sql(
        "WITH moved AS (DELETE FROM telemetry_segments WHERE weight = 1 RETURNING *)
         INSERT INTO telemetry_segments SELECT 0, first_at, last_at, act, part, weight, lines FROM moved",
    );
    assert!(verify(&app).failed().contains("telemetry_"));
}

#[test]
fn concurrent_senders_on_two_replicas_keep_each_reading_once() {
    let machine = |number| Machine { device: format!("press-{number}").into(), ..press(FALL_BACK) };
    let readings = plants::deliver(&(0..4).map(machine).collect::<Vec<_>>(), 2);
    let app = app();
    let replica = app.replica();
    std::thread::scope(|scope| {
        for (server, batch) in [(&*app, 90), (&*app, 110), (&*app, 130), (&replica, 400)] {
            let (client, readings) = (server.by("ingest"), &readings);
            scope.spawn(move || {
                readings.chunks(batch).for_each(|it| _ = client.post("/v1/telemetry/batches", json!(it)).ok())
            });
        }
    });
    assert_eq!((list(&app, "readings").len(), list(&app, "devices").len()), (4 * 330, 4));
    verify(&app).ok();
}

#[test]
fn the_answer_tells_each_outcome_and_a_dry_run_stores_nothing() {
    let app = app();
    let batch = json!([
        reading("2025-10-26 02:30", json!({})),
        reading("2026-03-29 02:30", json!({})),
        reading("2026-05-01 08:00", json!({})),
        reading("2026-05-01 08:00", json!({"heat": 60.0})),
    ]);
    let trial = app.by("ingest").post("/v1/telemetry/batches?dry_run=true", batch.clone()).ok();
    assert!(list(&app, "devices").is_empty());
    let answer = app.ingest_readings(batch);
    assert_eq!(trial["results"], answer["results"]);
    let results = answer["results"].as_array().unwrap();
    assert_eq!(column(results, "resolve_status"), json!(["RESOLVED", "DEAD_LETTERED", "RESOLVED", "DUPLICATE"]));
    assert_eq!(
        (&results[0]["pass_assumed"], &results[1]["failure_reason"]),
        (&json!(true), &json!("NONEXISTENT_LOCAL_TIME"))
    );
    let later = app.by("ingest").get(&format!("/v1/batches/{}", answer["batch_id"].as_str().unwrap())).ok();
    assert_eq!((&later["counts"], &later["results"]), (&answer["counts"], &json!([results[1]])));
}

#[test]
fn a_file_cut_between_its_two_passes_keeps_both_and_can_be_sent_again() {
    let app = app();
    let part = |upload: &str, first_line: u32| {
        let path = format!("/v1/telemetry/batches?upload={upload}&first_line={first_line}");
        let body = "plant_id;device_id;local_ts;volume\nberlin;press;26.10.2025 02:00;0,5\n";
        app.by("ingest").request("POST", &path).body("text/csv", body).send().ok()["counts"]["resolved"].clone()
    };
    let resolved =
        [("a", 1), ("a", 1), ("a", 2), ("a", 2), ("b", 1), ("b", 2)].map(|(upload, line)| part(upload, line));
    assert_eq!(json!(resolved), json!([1, 0, 1, 0, 0, 0]));
    assert_eq!(column(&list(&app, "readings"), "utc_ts"), json!(["2025-10-26T00:00:00Z", "2025-10-26T01:00:00Z"]));
}

#[test]
fn a_confined_token_reaches_only_its_plants() {
    let app = app();
    let both =
        json!([reading("2026-05-01 08:00", json!({})), reading("2026-05-01 08:00", json!({"plant_id": "chicago"}))]);
    let confined = app.by_claims("ingest reader auditor", json!({"entities": ["chicago"]}));
    assert!(confined.post("/v1/telemetry/batches", both.clone()).problem(403).contains("berlin"));
    app.by_claims("ingest", json!({"sources": ["berlin"]})).post("/v1/telemetry/batches", both.clone()).problem(403);
    app.ingest_readings(both);
    let cursor = app.by("reader").get("/v1/telemetry/readings?limit=1").ok()["next_cursor"].clone();
    let borrowed = format!("readings?{PRESS}&cursor={}", cursor.as_str().unwrap());
    assert!(confined.items(&format!("/v1/telemetry/{borrowed}")).is_empty());
    for path in ["devices", "readings", "series", "shifts", "drift"] {
        assert_eq!(column(&confined.items(&format!("/v1/telemetry/{path}")), "plant_id"), json!(["chicago"]), "{path}");
        assert!(confined.items(&format!("/v1/telemetry/{path}?plant_id=berlin")).is_empty(), "{path}");
    }
    assert!(!json!(confined.items("/v1/audit")).to_string().contains("berlin"));
}

#[test]
fn a_bad_query_names_its_cause() {
    let app = app();
    for (query, cause) in
        [("readings?device_id=press", "plant_id"), ("series?resample=0m", "resample"), ("shifts?form=1", "form")]
    {
        assert!(app.by("reader").get(&format!("/v1/telemetry/{query}")).problem(400).contains(cause), "{query}");
    }
    app.ingest_readings(json!([reading("2026-05-01 08:00", json!({}))]));
    let shifts = list(&app, "shifts?from=0001-01-01T00:00:00Z&to=9999-12-31T00:00:00Z&limit=5000");
    assert!(
        shifts[0]["readings"] == 1 && shifts[shifts.len() - 1]["remaining_s"] != 0.0,
        "they end with the present one"
    );
    for path in ["readings?", "series?resample=1s&", "drift?"] {
        assert_eq!(list(&app, &format!("{path}from=0001-01-01T00:00:00Z&to=9999-12-31T00:00:00Z")).len(), 1, "{path}");
        assert!(list(&app, &format!("{path}from=9998-12-31T00:00:00Z")).is_empty(), "{path}");
    }
}
