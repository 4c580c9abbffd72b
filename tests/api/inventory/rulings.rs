use serde_json::{Value, json};

use super::{at, miscount, open_entries, rule};
use crate::harness::{App, column, merged};

pub fn pick_held(entry: &Value) -> Value {
    json!({"action": "pick_winner", "report_id": entry["candidates"][0]["report_id"]})
}

fn statuses_now(entry: &Value) -> Value {
    column(entry["candidates"].as_array().unwrap().iter().map(|side| &side["now"]), "resolve_status")
}

pub fn selection(entries: &[Value], ruling: Value) -> Value {
    let entries: Vec<_> =
        entries.iter().map(|it| json!({"dlq_id": it["dlq_id"], "revision": it["revision"]})).collect();
    merged(json!({"entries": entries, "note": "all checked"}), ruling)
}

#[test]
fn a_ruling_is_audited_reaches_the_feed_and_outlasts_a_restart_and_later_arrivals() {
    let mut app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let (analyst, entry) = (app.by_claims("analyst", json!({"sub": "ruler"})), open_entries(&app).remove(0));
    let ruled = rule(&analyst, &entry, pick_held(&entry)).ok();
    assert_eq!(
        [&ruled["status"], &ruled["ruling"]["actor"], &ruled["ruling"]["note"]],
        ["resolved", "ruler", "checked at the dock"]
    );
    rule(&analyst, &entry, pick_held(&entry)).problem(409);
    rule(&analyst, &ruled, pick_held(&entry)).problem(409);
    let entries = app.by("auditor").items("/v1/audit?actor=ruler&sku_id=S1");
    assert_eq!(column(&entries, "resolve_status"), json!([null, "COLLAPSED", "RESOLVED"]));

    app.restart();
    let later = app.ingest(json!([at("hamburg", "10:00:00", "S1", json!({})), miscount("S1")[0]]));
    assert_eq!(column(later["results"].as_array().unwrap(), "resolve_status"), json!(["DEAD_LETTERED", "DUPLICATE"]));
    let feed = app.by("reader").items("/v1/inventory/changes");
    assert_eq!(column(&feed, "kind"), json!(["BOOKED", "AMENDED"]));
    assert_eq!([&feed[1]["previous"]["quantity"], &feed[1]["movement"]["quantity"]], ["10", "11"]);
}

#[test]
fn a_ruling_needs_a_note_a_fitting_action_and_the_latest_revision() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let (analyst, entry) = (app.by("analyst"), open_entries(&app).remove(0));
    let mistakes = [
        (json!({"action": "discard", "note": " "}), "note"),
        (json!({"action": "discard", "note": null}), "note"),
        (json!({"action": "ignore"}), "action"),
        (json!({"action": "pick_winner"}), "report_id"),
        (json!({"action": "pick_winner", "report_id": "99"}), "report_id"),
        (json!({"action": "correct"}), "fields"),
        (json!({"action": "correct", "fields": {"qty": "10"}}), "qty"),
        (json!({"action": "correct", "fields": {"quantity": "ten"}}), "quantity"),
    ];
    for (ruling, field) in mistakes {
        let detail = rule(&analyst, &entry, ruling).problem(422);
        assert!(detail.contains(field), "{detail} does not name {field}");
    }
    app.ingest(json!([at("erp", "10:00:09", "S1", json!({"quantity": 2}))]));
    rule(&analyst, &entry, json!({"action": "discard"})).problem(409);
    rule(&analyst, &open_entries(&app)[0], json!({"action": "discard"})).ok();
    assert_eq!(app.by("auditor").items("/v1/audit?resolve_status=DISCARDED").len(), 2);
}

#[test]
fn a_corrected_record_is_booked_on_its_line_and_its_raw_text_is_kept() {
    let app = App::with_usual_policy();
    let records =
        json!([at("erp", "10:00:00", "", json!({})), at("erp", "10:00:00", "S2", json!({"quantity": "2,250"}))]);
    app.ingest(records.clone());
    for (entry, fields) in open_entries(&app).iter().zip([json!({"sku_id": "S1"}), json!({"quantity": "2250"})]) {
        let ruled = rule(&app.by("analyst"), entry, json!({"action": "correct", "fields": fields})).ok();
        assert_eq!(
            (&ruled["status"], &ruled["candidates"][0]["raw"]),
            (&json!("resolved"), &entry["candidates"][0]["raw"])
        );
    }
    assert_eq!(app.ingest(records)["counts"]["duplicate"], 2);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "2250"]));
    let line = app.by("analyst").get("/v1/inventory/lines?sku_id=S1&asn_id=A1").ok();
    assert_eq!(line["reports"][0]["corrections"], json!({"sku_id": "S1"}));
    assert_eq!(line["movements"], json!(app.movements()[..1]));
}

#[test]
fn a_selection_takes_effect_whole_or_not_at_all() {
    let app = App::with_usual_policy();
    app.ingest(json!(["S1", "S2", "S3"].map(miscount).concat()));
    let (analyst, stale) = (app.by("analyst"), open_entries(&app));
    app.ingest(json!([at("erp", "10:00:09", "S3", json!({"quantity": 2}))]));
    let pick_erp = json!({"action": "pick_winner", "winner_node": "erp"});
    analyst.post("/v1/dlq/resolutions", selection(&stale, pick_erp.clone())).problem(409);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "10", "10"]));

    assert_eq!(analyst.post("/v1/dlq/resolutions", selection(&open_entries(&app), pick_erp)).ok()["applied"], 3);
    assert_eq!(column(&app.movements(), "quantity"), json!(["11", "11", "11", "2"]));
    assert_eq!(analyst.get("/v1/dlq/summary?status=resolved").ok()["total"], 3);
}

#[test]
fn a_selection_may_hold_several_entries_of_one_line() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("memphis", "15:00:00", "S1", json!({}))]));
    app.ingest(json!(["10:00:00", "11:00:00", "12:00:00"].map(|time| at("memphis", time, "S1", json!({})))));
    let late = selection(&open_entries(&app), json!({"action": "book_separately"}));
    assert_eq!(app.by("analyst").post("/v1/dlq/resolutions", late).ok()["applied"], 3);
    assert_eq!((app.movements().len(), open_entries(&app).len()), (4, 0));
}

#[test]
fn a_preview_stores_nothing_and_tells_what_the_ruling_then_does() {
    let app = App::with_usual_policy();
    app.ingest(json!(["S1", "S2"].map(miscount).concat()));
    let analyst = app.by("analyst");
    let request = selection(&open_entries(&app), json!({"action": "pick_winner", "winner_node": "erp"}));
    let preview = analyst.post("/v1/dlq/resolutions?dry_run=true", merged(request.clone(), json!({"note": ""}))).ok();
    assert_eq!((open_entries(&app).len(), column(&app.movements(), "quantity")), (2, json!(["10", "10"])));
    assert_eq!(analyst.post("/v1/dlq/resolutions", request).ok(), preview);

    let list = |name: &str| preview["effects"][name].as_array().unwrap();
    assert_eq!(column(list("quantity_by_day"), "quantity_change"), json!(["2"]));
    assert_eq!([&list("bookings")[0]["before"]["quantity"], &list("bookings")[0]["after"]["quantity"]], ["10", "11"]);
    assert_eq!(column(list("reports"), "resolve_status"), json!(["COLLAPSED", "RESOLVED", "COLLAPSED", "RESOLVED"]));
    assert_eq!(column(list("entries"), "outcome"), json!(["resolved", "resolved"]));
}

#[test]
fn a_correction_that_settles_nothing_says_so_and_names_the_entry_that_it_opens() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let correct = |fields| {
        let mut ruled =
            rule(&app.by("analyst"), &open_entries(&app)[0], json!({"action": "correct", "fields": fields})).ok();
        (ruled["effects"]["entries"].as_array().unwrap().clone(), ruled["candidates"][0].take())
    };
    let (entries, _) = correct(json!({"quantity": "12"}));
    assert_eq!(column(&entries, "outcome"), json!(["still_open"]));
    assert_eq!(entries[0]["detail"], open_entries(&app)[0]["detail"]);

    app.ingest(json!([at("memphis", "10:00:00", "S2", json!({}))]));
    let (entries, corrected) = correct(json!({"sku_id": "S2"}));
    assert_eq!(column(&entries, "outcome"), json!(["resolved", "opened"]));
    assert_eq!([&entries[1]["dlq_id"], &corrected["now"]["waits_in"]], [&open_entries(&app)[0]["dlq_id"]; 2]);
}

#[test]
fn a_closed_entry_and_a_sample_show_where_each_report_stands_now() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let entry = open_entries(&app).remove(0);
    let ruled = rule(&app.by("analyst"), &entry, pick_held(&entry)).ok();
    assert_eq!(column(ruled["candidates"].as_array().unwrap(), "source_node"), json!(["erp", "memphis"]));
    assert_eq!(statuses_now(&ruled), json!(["RESOLVED", "COLLAPSED"]));

    let sample = app.by("auditor").get("/v1/audit/sample?seed=1").ok();
    let erp = sample["items"].as_array().unwrap().iter().find(|it| it["source_node"] == "erp").unwrap();
    assert_eq!([&erp["resolve_status"], &erp["present_status"]], ["DEAD_LETTERED", "RESOLVED"]);
}

#[test]
fn a_candidate_says_that_it_is_a_correction() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("erp", "10:00:00", "S1", json!({"event_id": "a"}))]));
    app.ingest(json!([at("erp", "10:00:00", "S1", json!({"event_id": "typo", "action": "Correct"}))]));
    assert_eq!(open_entries(&app)[0]["candidates"][0]["action"], "correct");
}

#[test]
fn a_closed_entry_of_readings_shows_which_one_was_kept() {
    let app = App::with_usual_policy();
    let reading = |rpm| json!({"plant_id": "berlin", "device_id": "press", "local_ts": "2025-05-05 10:00", "sequence_id": 1, "rpm": rpm});
    app.ingest_readings(json!([reading(1)]));
    app.ingest_readings(json!([reading(2)]));
    let entry = open_entries(&app).remove(0);
    let ruled = rule(&app.by("analyst"), &entry, pick_held(&entry)).ok();
    assert_eq!(statuses_now(&ruled), json!(["RESOLVED", "DISCARDED"]));
}

#[test]
fn a_winner_of_a_day_skew_is_booked_beside_the_other_or_discards_the_receipt_as_its_preview_says() {
    for (side, status, booked) in
        [(0, "RESOLVED", json!(["dispatch", "receipt"])), (1, "DISCARDED", json!(["dispatch"]))]
    {
        let app = App::with_usual_policy();
        let dispatch = json!({"event_type": "dispatch", "event_ts": "2025-05-08T10:00:00Z"});
        app.ingest(json!([at("memphis", "10:00:00", "S1", dispatch), at("erp", "10:00:00", "S1", json!({}))]));
        let (analyst, entry) = (app.by("analyst"), open_entries(&app).remove(0));
        let [receipt, winner] = [0, side].map(|side: usize| &entry["candidates"][side]["report_id"]);
        let pick = json!({"revision": entry["revision"], "action": "pick_winner", "report_id": winner, "note": "so"});
        let preview = analyst.post("/v1/dlq/1/resolution?dry_run=true", pick.clone()).ok()["effects"].take();
        let told = preview["reports"].as_array().unwrap().iter().find(|it| it["report_id"] == *receipt).unwrap();
        assert_eq!([&entry["failure_reason"], &told["resolve_status"]], ["DAY_SKEW_EXCEEDED", status]);
        assert_eq!(preview["bookings_changed"], 1 - side);
        assert_eq!(analyst.post("/v1/dlq/1/resolution", pick).ok()["effects"], preview);
        let mut movements = app.movements();
        movements.sort_by_key(|it| it["event_type"].to_string());
        assert_eq!((column(&movements, "event_type"), open_entries(&app).len()), (booked, 0));
    }
}
