//! Rulings and repairs on readings.

use serde_json::{Value, json};

use crate::{
    harness::{App, Reply, column, merged},
    telemetry::{app, list, reading},
};

const STAMP: &str = "2026-05-01 08:00";

fn letters(app: &App, status: &str) -> Vec<Value> {
    app.by("analyst").items(&format!("/v1/dlq?stream=telemetry&status={status}"))
}

/// Rules on the first open entry.
fn rule(app: &App, ruling: Value) -> Reply {
    let letter = &letters(app, "open")[0];
    let path = format!("/v1/dlq/{}/resolution", letter["dlq_id"].as_str().unwrap());
    app.by("analyst").post(&path, merged(json!({"revision": letter["revision"], "note": "checked"}), ruling))
}

fn heats(app: &App) -> Value {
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
}

#[test]
fn a_corrected_counter_lets_both_readings_stand() {
    let app = app();
    app.ingest_readings(json!([1, 2].map(|heat| reading(STAMP, json!({"sequence_id": 7, "heat": heat})))));
    rule(&app, json!({"action": "correct", "fields": {"arrival_ts": "2026-05-01T06:00:00Z"}})).problem(422);
    rule(&app, json!({"action": "correct", "fields": {"sequence_id": "8"}})).ok();
    assert_eq!((heats(&app), column(&list(&app, "readings"), "sequence_id")), (json!([1, 2]), json!([7, 8])));
}
