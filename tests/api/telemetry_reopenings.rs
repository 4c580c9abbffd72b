//! A mistaken ruling on a reading is taken back.

use serde_json::{Value, json};

use crate::{
    harness::{App, Client, Release, Reply, column, merged},
    inventory::text,
    telemetry::{app, list, reading, verify},
    telemetry_triage::{STAMP, heats, letters, repair, rule, set_zone},
};

fn reopen(analyst: &Client, entry: &Value, query: &str, more: Value) -> Reply {
    let request = merged(json!({"revision": entry["revision"], "note": "the wrong side"}), more);
    analyst.post(&format!("/v1/dlq/{}/reopening{query}", text(&entry["dlq_id"])), request)
}

fn send_versions(app: &App, stamp: &str, heats: &[u32]) {
    app.ingest_readings(heats.iter().map(|heat| reading(stamp, json!({"sequence_id": 7, "heat": heat}))).collect());
}

fn on_side(app: &App, action: &str, side: usize) -> Value {
    json!({"action": action, "report_id": letters(app, "open")[0]["candidates"][side]["report_id"]})
}

fn totals(app: &App) -> Value {
    app.by("auditor").get("/v1/audit/completeness").ok()["total"].take()
}

#[test]
fn every_kind_of_ruling_is_taken_back_once_and_its_dispute_opens_again() {
    for stamp in [STAMP, "2025-10-26 02:30"] {
        let app = app();
        send_versions(&app, stamp, &[1, 2]);
        let (analyst, before) = (app.by("analyst"), (list(&app, "readings"), totals(&app)));
        for ruling in [
            on_side(&app, "pick_winner", 0),
            on_side(&app, "pick_winner", 1),
            on_side(&app, "discard", 0),
            on_side(&app, "discard", 1),
            json!({"action": "book_separately"}),
            json!({"action": "correct", "fields": {"sequence_id": "8"}}),
            json!({"action": "correct", "fields": {"device_id": "saw", "local_ts": "2026-06-01 08:00"}}),
        ] {
            let ruled = rule(&app, ruling.clone()).ok();
            let preview = reopen(&analyst, &ruled, "?dry_run=true", json!({})).ok();
            assert_eq!(letters(&app, "open").len(), 0, "{ruling}");
            let reopened = reopen(&analyst, &ruled, "", json!({})).ok();
            assert_eq!((list(&app, "readings"), totals(&app)), before, "{stamp} {ruling}");
            assert_eq!(reopened["effects"], preview["effects"], "{ruling}");
            assert_eq!(reopened["reopening"]["note"], "the wrong side");
            let successor = &reopened["candidates"][0]["now"]["waits_in"];
            assert_eq!(column(&letters(&app, "open"), "dlq_id"), json!([successor]), "{ruling}");
            assert!(reopen(&analyst, &ruled, "", json!({})).problem(422).contains("taken back"));
        }
        verify(&app).ok();
    }
}

#[test]
fn an_unreadable_record_waits_again_and_a_readable_resend_still_clears_it() {
    let mut app = app();
    set_zone(&app, None);
    let sent = json!([reading(STAMP, json!({"sequence_id": 1}))]);
    app.ingest_readings(sent.clone());
    for ruling in [json!({"action": "discard"}), json!({"action": "correct", "fields": {"plant_local_tz": "UTC"}})] {
        reopen(&app.by("analyst"), &rule(&app, ruling).ok(), "", json!({})).ok();
        let reasons = column(&letters(&app, "open"), "failure_reason");
        assert_eq!((reasons, heats(&app)), (json!(["UNKNOWN_TIMEZONE"]), json!([])));
    }
    app.restart();
    set_zone(&app, Some("Europe/Berlin"));
    app.ingest_readings(sent);
    assert_eq!((letters(&app, "open").len(), heats(&app)), (0, json!([60])));
    verify(&app).ok();
}

#[test]
fn rulings_on_one_cycle_are_taken_back_last_first_also_after_a_repair_moved_it() {
    let app = app();
    set_zone(&app, Some("UTC"));
    send_versions(&app, STAMP, &[1, 2]);
    let first = rule(&app, on_side(&app, "pick_winner", 0)).ok();
    send_versions(&app, STAMP, &[3]);
    let second = rule(&app, on_side(&app, "pick_winner", 0)).ok();
    set_zone(&app, Some("Europe/Berlin"));
    repair(&app, json!({"plant_id": "berlin"}));
    let analyst = app.by("analyst");
    assert!(reopen(&analyst, &first, "", json!({})).problem(422).contains("a later ruling"));
    reopen(&analyst, &second, "", json!({})).ok();
    assert_eq!((heats(&app), letters(&app, "open").len()), (json!([2]), 1));
    reopen(&analyst, &first, "", json!({})).ok();
    assert_eq!((heats(&app), letters(&app, "open").len()), (json!([1]), 2));
    assert_eq!(column(&list(&app, "readings"), "utc_ts"), json!(["2026-05-01T06:00:00Z"]));
    verify(&app).ok();
}

#[test]
fn it_stays_within_the_tokens_plants_and_a_waiting_proposal_takes_nothing_back_twice() {
    let app = app();
    send_versions(&app, STAMP, &[1, 2]);
    let ruled = rule(&app, json!({"action": "correct", "fields": {"plant_id": "nagoya"}})).ok();
    let of = |plant: &str| app.by_claims("analyst", json!({"entities": [plant]}));
    reopen(&of("nagoya"), &ruled, "", json!({})).problem(404);
    reopen(&of("berlin"), &ruled, "", json!({})).problem(403);

    let proposal_id =
        reopen(&app.by("analyst"), &ruled, "", json!({"propose": true})).expect(202)["proposal"]["id"].take();
    reopen(&app.by("analyst"), &ruled, "", json!({})).ok();
    rule(&app, json!({"action": "correct", "fields": {"plant_id": "nagoya"}})).ok();
    let second = app.by_claims("analyst", json!({"sub": "second"}));
    assert!(second.post("/v1/dlq/1/approval", json!({"proposal_id": proposal_id})).problem(422).contains("taken back"));
    verify(&app).ok();
}

#[test]
fn a_ruling_from_before_an_upgrade_is_taken_back_with_a_second_persons_approval() {
    let release = Release::named("0.1.0");
    let app = release.open();
    let [first, second] = ["first", "second"].map(|sub| app.by_claims("analyst", json!({"sub": sub})));
    for (device, readings) in [("ruled", 2), ("corrected", 1)] {
        let state = || {
            let open = first.items(&format!("/v1/dlq?status=open&device_id={device}"));
            (list(&app, &format!("readings?plant_id=berlin&device_id={device}")).len(), open.len())
        };
        let entry = first.items(&format!("/v1/dlq?device_id={device}")).remove(0);
        let proposal = json!({"proposal_id": reopen(&first, &entry, "", json!({})).expect(202)["proposal"]["id"]});
        let path = format!("/v1/dlq/{}/approval", text(&entry["dlq_id"]));
        first.post(&path, proposal.clone()).problem(403);
        assert_eq!(state(), (readings, 0));
        assert_eq!(second.post(&path, proposal).ok()["reopening"]["approved_by"], "second");
        assert_eq!(state(), (readings - 1, 1));
    }
    crate::releases::assert_still_verifies(&release, &app);
}
