use serde_json::{Value, json};

use super::roles::operations;
use crate::{
    harness::{App, Client, column, merged, usual_policy},
    inventory::{at, ended, open_entries, rule, start_repair, text},
};

fn confined(app: &App) -> Client {
    app.by_claims("ingest analyst auditor admin", json!({"sub": "local", "entities": ["us"]}))
}

/// A booking, a dispute, a late report and something in transit, all of one entity.
fn trade(app: &App, entity: &str, sku: &str, quantity: u32) {
    let with = |changes| merged(json!({"receiving_entity": entity, "quantity": quantity}), changes);
    app.ingest(json!([
        at("memphis", "10:00:00", sku, with(json!({}))),
        at("erp", "10:00:00", sku, with(json!({"quantity": 1, "event_id": "a"}))),
        at("erp", "09:00:00", sku, with(json!({"asn_id": "A2", "event_type": "dispatch", "event_id": "b"}))),
    ]));
    app.ingest(json!([at("memphis", "08:00:00", sku, with(json!({"quantity": -i64::from(quantity)})))]));
}

#[test]
fn nothing_that_happens_in_another_entity_changes_any_answer() {
    let app = App::with_usual_policy();
    trade(&app, "us", "ours", 10);
    let asks_for_nothing = |operation: &Value| {
        operation["parameters"].as_array().into_iter().flatten().all(|parameter| parameter["required"] != true)
    };
    let reads = operations(&app).into_iter().filter(|((method, _), it)| method == "GET" && asks_for_nothing(it));
    let mut paths: Vec<_> = reads.map(|((_, path), _)| path).filter(|path| path.starts_with("/v1")).collect();
    paths.retain(|path| !["/v1/audit/export", "/v1/audit/checkpoint"].contains(&path.as_str()));
    paths.extend(
        [
            "dlq/3",
            "audit?sku_id=theirs",
            "audit/explain?dlq_id=3",
            "audit/explain?movement_id=3",
            "dlq?entity=de",
            "audit/explain?sku_id=theirs&asn_id=A1",
            "inventory/lines?sku_id=theirs&asn_id=A1",
            "inventory/movements?movement_id=3",
            "inventory/totals?group_by=sku_id",
            "inventory/totals?entity=de",
            "dlq/summary?entity=de",
            "dlq/summary?status=resolved",
        ]
        .map(|path| format!("/v1/{path}")),
    );
    let answers = || {
        let answer =
            |path| merged(serde_json::from_str(&confined(&app).get(path).text).unwrap(), json!({"next_cursor": null}));
        paths.iter().map(|path| answer(path)).collect::<Vec<_>>()
    };
    let before = answers();

    trade(&app, "de", "theirs", 7391);
    trade(&app, "nowhere", "theirs too", 7391);
    app.ingest_readings(
        json!([{"plant_id": "berlin", "device_id": "press", "local_ts": "2025-05-05 10:00"}, {"plant_id": "berlin"}]),
    );
    rule(&app.by("analyst"), &open_entries(&app)[3], json!({"action": "book_separately"})).ok();
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    for ((path, before), after) in paths.iter().zip(before).zip(answers()) {
        assert_eq!(after, before, "{path}");
    }
    let sample = confined(&app).get("/v1/audit/sample?seed=1").ok();
    assert_eq!(column(sample["items"].as_array().unwrap(), "entity"), json!(["us", "us", "us", "us"]));
    confined(&app).get("/v1/audit/export").problem(403);
    let metrics = confined(&app).get("/metrics");
    assert!(metrics.status == 403 || !metrics.text.contains("records_total"), "{}", metrics.text);
    assert_eq!(app.by_claims("reader", json!({"entities": []})).items("/v1/inventory/movements").len(), 0);
}

#[test]
fn a_candidate_of_another_entity_is_blanked_and_cannot_be_ruled_on() {
    let app = App::with_usual_policy();
    let theirs = json!({"receiving_entity": "de", "quantity": 7391});
    app.ingest(json!([
        at("hamburg", "10:00:47", "S1", theirs),
        at("erp", "10:00:00", "S1", json!({"receiving_entity": "us"}))
    ]));
    let entry = confined(&app).items("/v1/dlq").remove(0);
    assert_eq!(column(entry["candidates"].as_array().unwrap(), "redacted"), json!([false, true]));
    for path in [
        "dlq",
        "dlq/1",
        "dlq/summary",
        "audit",
        "audit/explain?dlq_id=1",
        "inventory/lines?sku_id=S1&asn_id=A1",
        "signals",
    ] {
        let answer = confined(&app).get(&format!("/v1/{path}")).ok().to_string();
        assert!(
            !answer.contains("\"7391") && !answer.contains(" 7391") && !answer.contains("T10:00:47Z"),
            "{path}: {answer}"
        );
    }
    rule(&confined(&app), &entry, json!({"action": "discard"})).problem(403);
}

#[test]
fn no_write_reaches_another_entity() {
    let app = App::with_usual_policy();
    trade(&app, "us", "ours", 10);
    trade(&app, "de", "theirs", 20);
    let (local, entries) = (confined(&app), open_entries(&app));
    let theirs = || app.by("reader").items("/v1/inventory/changes?entity=de");
    let before = theirs();

    let batch = |changes| local.post("/v1/inventory/batches", json!([at("erp", "09:00:00", "theirs", changes)]));
    batch(json!({"receiving_entity": "de"})).problem(403);
    for action in ["cancel", "correct"] {
        batch(json!({"asn_id": "A2", "event_type": "dispatch", "event_id": "b", "action": action})).problem(403);
    }
    batch(json!({"sku_id": "ours", "asn_id": "A2", "event_type": "dispatch", "event_id": "b", "action": "cancel"}))
        .ok();
    rule(&local, &entries[2], json!({"action": "discard"})).problem(404);
    rule(&local, &entries[1], json!({"action": "correct", "fields": {"receiving_entity": "de"}})).problem(403);
    local
        .post("/v1/inventory/closings", json!({"entity": "de", "closed_through": "2025-05-31", "note": "x"}))
        .problem(422);
    local.post("/v1/fx-rates", json!({"rates": []})).problem(403);
    local.put("/v1/policy", usual_policy()).problem(403);

    let elsewhere = json!({"fiscal_zone": "Pacific/Pago_Pago"});
    app.set_policy(merged(usual_policy(), json!({"entities": {"us": elsewhere, "de": elsewhere}})));
    let repair = ended(&local, &start_repair(&local, json!({"filter": {}})));
    assert_eq!([text(&repair["day_changes"][0]["sku_id"])], ["ours"]);
    assert_eq!(theirs(), before);
}
