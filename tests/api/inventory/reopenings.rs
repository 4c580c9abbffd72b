//! A mistaken ruling is taken back.

use serde_json::{Value, json};

use super::{
    at, miscount, open_entries, rule,
    rulings::{pick_held, selection},
    text,
};
use crate::harness::{App, Client, Release, Reply, column, merged, usual_policy};

fn reopen(analyst: &Client, entry: &Value, query: &str, more: Value) -> Reply {
    let request = merged(json!({"revision": entry["revision"], "note": "the wrong side"}), more);
    analyst.post(&format!("/v1/dlq/{}/reopening{query}", text(&entry["dlq_id"])), request)
}

fn quantities(app: &App) -> Value {
    column(&app.movements(), "quantity")
}

/// With the ERP's 11 picked over Memphis's 10.
fn mistaken() -> (App, Value) {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let entry = open_entries(&app).remove(0);
    reopen(&app.by("analyst"), &entry, "", json!({})).problem(409);
    let ruled = rule(&app.by("analyst"), &entry, pick_held(&entry)).ok();
    (app, ruled)
}

fn assert_verifies(app: &App) {
    let checkpoint = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&checkpoint, app.by("auditor").get("/v1/audit/checkpoint").text).unwrap();
    app.cli(&["audit", "verify", "--checkpoint", checkpoint.path().to_str().unwrap()]).ok();
}

#[test]
fn every_kind_of_ruling_is_taken_back_once_and_its_dispute_opens_again() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let analyst = app.by("analyst");
    let rulings = [
        pick_held(&open_entries(&app)[0]),
        json!({"action": "book_separately"}),
        json!({"action": "discard"}),
        json!({"action": "correct", "fields": {"quantity": "10"}}),
        json!({"action": "correct", "fields": {"sku_id": "S2"}}),
    ];
    for ruling in rulings {
        let ruled = rule(&analyst, &open_entries(&app)[0], ruling.clone()).ok();
        let preview = reopen(&analyst, &ruled, "?dry_run=true", json!({})).ok();
        assert_eq!(open_entries(&app).len(), 0);
        let reopened = reopen(&analyst, &ruled, "", json!({})).ok();
        let open = open_entries(&app).remove(0);
        assert_eq!((quantities(&app), &reopened["effects"]), (json!(["10"]), &preview["effects"]), "{ruling}");
        assert_eq!(reopened["reopening"]["note"], "the wrong side");
        let new_entry = [&reopened["effects"]["entries"][0]["dlq_id"], &reopened["candidates"][0]["now"]["waits_in"]];
        assert_eq!(new_entry, [&open["dlq_id"]; 2], "{ruling}");
        assert!(reopen(&analyst, &ruled, "", json!({})).problem(422).contains("taken back"));
    }
    let audited = app.by("auditor").items("/v1/audit?kind=ruling");
    assert!(text(&audited[1]["cause"]).starts_with("reopening of dead letter 1"), "{}", audited[1]);
    assert_verifies(&app);
}

#[test]
fn a_reopening_waits_for_a_second_person_as_a_ruling_does() {
    let (app, ruled) = mistaken();
    app.set_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
    let [first, second] = ["first", "second"].map(|sub| app.by_claims("analyst", json!({"sub": sub})));
    reopen(&first, &ruled, "", json!({})).expect(202);
    let proposal = second.items("/v1/dlq/proposals")[0]["proposal"].take();
    assert_eq!((&proposal["action"], quantities(&app)), (&json!("reopen"), json!(["11"])));
    assert_verifies(&app);

    let approve = |analyst: &Client| analyst.post("/v1/dlq/1/approval", json!({"proposal_id": proposal["id"]}));
    approve(&first).problem(403);
    let reopening = approve(&second).ok()["reopening"].take();
    assert_eq!([&reopening["actor"], &reopening["approved_by"]], ["first", "second"]);
    assert_eq!((quantities(&app), second.items("/v1/dlq/proposals").len()), (json!(["10"]), 0));
    assert_verifies(&app);
}

#[test]
fn a_reopening_changes_a_closed_day_only_with_the_override() {
    let (app, ruled) = mistaken();
    app.set_policy(merged(usual_policy(), json!({"entities": {"us": {"closed_through": "2025-05-31"}}})));
    assert!(reopen(&app.by("analyst"), &ruled, "", json!({})).problem(409).contains("closed period"));
    reopen(&app.by_claims("analyst", json!({"entities": ["de"]})), &ruled, "", json!({})).problem(404);
    assert_eq!(quantities(&app), json!(["11"]));
    reopen(&app.by("analyst"), &ruled, "", json!({"override_closed": true})).ok();
    assert_eq!(quantities(&app), json!(["10"]));
}

#[test]
fn a_winning_node_stands_for_its_whole_account_and_is_taken_back_whole() {
    let app = App::with_usual_policy();
    let part = |time, quantity| at("erp", time, "S1", json!({"quantity": quantity, "event_id": time}));
    app.ingest(json!([at("memphis", "10:00:00", "S1", json!({})), part("10:00:01", 6), part("10:00:02", 3)]));
    let pick_erp = selection(&open_entries(&app), json!({"action": "pick_winner", "winner_node": "erp"}));
    app.by("analyst").post("/v1/dlq/resolutions", pick_erp).ok();
    assert_eq!(quantities(&app), json!(["6", "3"]));
    reopen(&app.by("analyst"), &app.by("analyst").get("/v1/dlq/1").ok(), "", json!({})).ok();
    assert_eq!(quantities(&app), json!(["10"]));
}

#[test]
fn a_ruling_from_before_an_upgrade_is_explained_and_taken_back() {
    let app = Release::named("0.1.0").open();
    let [first, second] = ["first", "second"].map(|sub| app.by_claims("analyst auditor", json!({"sub": sub})));
    let entry = first.items("/v1/dlq?sku_id=PICKED").remove(0);
    let why = || {
        let mut told = first.get(&format!("/v1/audit/explain?dlq_id={}", text(&entry["dlq_id"]))).ok();
        told["reasons"][0]["deciding_fact"].take()
    };
    assert!(text(&why()).starts_with("picked by"), "{}", why());
    let proposal_id = reopen(&first, &entry, "", json!({})).expect(202)["proposal"]["id"].take();
    second.post(&format!("/v1/dlq/{}/approval", text(&entry["dlq_id"])), json!({"proposal_id": proposal_id})).ok();
    assert!(text(&why()).starts_with("trust"), "{}", why());
    assert_eq!(first.items("/v1/dlq?sku_id=PICKED&status=open").len(), 1);
}
