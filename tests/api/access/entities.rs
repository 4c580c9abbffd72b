use serde_json::{Value, json};

use super::roles::operations;
use crate::{
    harness::{App, Client, column, merged, usual_policy},
    inventory::{at, ended, miscount, open_entries, rule, start_repair, text},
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
    paths.retain(|path| {
        !["/v1/audit/explain", "/v1/audit/export", "/v1/audit/checkpoint", "/v1/identity"].contains(&path.as_str())
    });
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
            "inventory/totals?receiving_entity=de",
            "dlq/summary?entity=de",
            "dlq/summary?status=resolved",
        ]
        .map(|path| format!("/v1/{path}")),
    );
    let answers = || {
        let answer = |path| {
            let reply = confined(&app).get(path);
            // A malformed question would get the same refusal each time, and prove nothing.
            assert!(matches!(reply.status, 200 | 403 | 404), "{path}: {}", reply.text);
            merged(serde_json::from_str(&reply.text).unwrap(), json!({"next_cursor": null}))
        };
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
    confined(&app).get("/metrics").problem(403);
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

/// Disputes between the ERP, for `us`, and Hamburg, for `de`. The ERP is held in each.
fn disputes_across_entities(app: &App) {
    let (ours, theirs) = (json!({"receiving_entity": "us"}), json!({"receiving_entity": "de"}));
    let mut reports = Vec::new();
    for sku in 0..6 {
        let sku = format!("an hour apart {sku}");
        reports.extend([at("hamburg", "22:30:00", &sku, theirs.clone()), at("erp", "23:30:00", &sku, ours.clone())]);
    }
    reports.extend([at("hamburg", "10:00:00", "won", theirs.clone()), at("erp", "10:00:00", "won", ours.clone())]);
    let dispatch = merged(theirs, json!({"event_type": "dispatch", "event_ts": "2025-05-09T10:00:00Z"}));
    reports.extend([at("hamburg", "10:00:00", "skew", dispatch), at("erp", "10:00:00", "skew", ours)]);
    app.ingest(reports.into());
}

#[test]
fn a_dispute_across_entities_tells_neither_of_the_others_node_gap_or_day() {
    let app = App::with_usual_policy();
    disputes_across_entities(&app);
    let entry = app.by("analyst").items("/v1/dlq?sku_id=won").remove(0);
    rule(&app.by("analyst"), &entry, json!({"action": "book_separately", "note": "erp and hamburg agree"})).ok();

    for (entity, own, day, other, other_entity) in
        [("us", "erp", "2025-05-05", "hamburg", "de"), ("de", "hamburg", "2025-05-06", "erp", "us")]
    {
        let client = app.by_claims("analyst auditor", json!({"entities": [entity]}));
        for path in [
            "dlq",
            "dlq/summary",
            "dlq/summary?status=resolved",
            "signals?from=2025-05-01",
            "audit?resolve_status=DEAD_LETTERED",
            "audit?sku_id=won",
            "audit/explain?dlq_id=1",
            "audit/explain?sku_id=won&asn_id=A1",
            "audit/sample?seed=1",
            "inventory/lines?sku_id=won&asn_id=A1",
        ] {
            let answer = client.get(&format!("/v1/{path}")).ok().to_string();
            let words = answer.split(|letter: char| !letter.is_alphanumeric()).collect::<Vec<_>>();
            assert!(!words.contains(&other) && !words.contains(&other_entity), "{entity}, {path}: {answer}");
            assert!(!answer.contains("1 h "), "{entity}, {path}: {answer}");
        }
        assert_eq!(client.items(&format!("/v1/audit?node={other}")).len(), 0);
        assert_eq!(client.items(&format!("/v1/dlq?node={own}&partner={other}")).len(), 0);
        for (query, expected) in [
            (String::new(), 7),
            (format!("node={own}"), 7),
            (format!("entity={entity}"), 7),
            (format!("day_from={day}&day_to={day}&failure_reason=SUSPECTED_DUPLICATE"), 6),
            (format!("node={other}"), 0),
            (format!("entity={other_entity}"), 0),
        ] {
            let listed = client.items(&format!("/v1/dlq?status=open&limit=2&{query}")).len();
            let counted = client.get(&format!("/v1/dlq/summary?{query}")).ok()["total"].clone();
            assert_eq!((listed, counted), (expected, json!(expected)), "{entity}: {query}");
        }
    }
}

#[test]
fn a_token_for_both_entities_sees_their_disputes_whole() {
    let app = App::with_usual_policy();
    disputes_across_entities(&app);
    let both = app.by_claims("auditor", json!({"entities": ["us", "de"]}));
    for path in ["/v1/dlq?node=erp&partner=hamburg", "/v1/dlq/summary", "/v1/audit?node=hamburg&kind=report"] {
        let whole = app.by("auditor").get(path).ok();
        assert!(whole.to_string().contains("erp"), "{path}");
        assert_eq!(both.get(path).ok(), whole, "{path}");
    }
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

#[test]
fn a_watermark_does_not_tell_of_another_entitys_booking() {
    let app = App::with_usual_policy();
    let booking = |sku, entity| at("memphis", "09:00:00", sku, json!({"receiving_entity": entity}));
    app.ingest(json!([booking("ours", "us"), booking("shared", "de")]));
    app.ingest(["ours", "shared"].into_iter().flat_map(miscount).collect());
    let booked = "2025-05-05T09:00:00Z";
    assert_eq!(column(&open_entries(&app), "watermark"), json!([booked, booked]));
    assert_eq!(column(&confined(&app).items("/v1/dlq"), "watermark"), json!([booked, null]));
}
