use serde_json::{Value, json};

use super::{at, miscount, open_entries, rule, text};
use crate::harness::{App, column, merged, usual_policy};

fn pick_held(entry: &Value) -> Value {
    json!({"action": "pick_winner", "report_id": entry["candidates"][0]["report_id"]})
}

fn selection(entries: &[Value], ruling: Value) -> Value {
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
    app.ingest(json!([at("carrier", "10:00:00", "S1", json!({"quantity": 11}))]));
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
    app.ingest(json!([at("carrier", "10:00:00", "S3", json!({"quantity": 11}))]));
    let pick_erp = json!({"action": "pick_winner", "winner_node": "erp"});
    analyst.post("/v1/dlq/resolutions", selection(&stale, pick_erp.clone())).problem(409);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "10", "10"]));

    assert_eq!(analyst.post("/v1/dlq/resolutions", selection(&open_entries(&app), pick_erp)).ok()["applied"], 3);
    assert_eq!(column(&app.movements(), "quantity"), json!(["11", "11", "11"]));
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
fn the_policy_can_ask_for_a_second_person() {
    let app = App::with_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
    app.ingest(json!(["S1", "S2"].map(miscount).concat()));
    let [first, second] = ["first", "second"].map(|sub| app.by_claims("analyst", json!({"sub": sub})));
    let proposed: Vec<_> = open_entries(&app).iter().map(|it| rule(&first, it, pick_held(it)).expect(202)).collect();
    let approve = |analyst: &crate::harness::Client, entry: &Value| {
        analyst.post(
            &format!("/v1/dlq/{}/approval", text(&entry["dlq_id"])),
            json!({"proposal_id": entry["proposal"]["id"]}),
        )
    };
    approve(&first, &proposed[0]).problem(403);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "10"]));

    let ruling = approve(&second, &proposed[0]).ok()["ruling"].take();
    assert_eq!([&ruling["actor"], &ruling["approved_by"]], ["first", "second"]);
    approve(&second, &proposed[0]).problem(409);
    app.ingest(json!([at("carrier", "10:00:00", "S2", json!({"quantity": 11}))]));
    approve(&second, &proposed[1]).problem(409);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "11"]));
}
