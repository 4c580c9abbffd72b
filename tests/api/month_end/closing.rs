//! Closing as a control: what stands in its way, and what it takes to undo it.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{assert_verifies, at, ended, miscount, open_entries, start_repair, text};
use crate::harness::{App, Client, Reply, column, merged, report, usual_policy};

pub fn close(app: &App, day: &str, more: Value) -> Reply {
    let request = merged(json!({"entity": "us", "closed_through": day, "note": "month end"}), more);
    app.by("admin").post("/v1/inventory/closings", request)
}

fn reopen(admin: &Client, day: Value) -> Reply {
    admin.post("/v1/inventory/reopenings", json!({"entity": "us", "closed_through": day, "note": "one was missed"}))
}

pub fn person(app: &App, name: &str) -> Client {
    app.by_claims("admin analyst", json!({"sub": name}))
}

fn closed_through(app: &App) -> Value {
    app.by("admin").get("/v1/policy").ok()["entities"]["us"]["closed_through"].take()
}

fn with_approvals() -> App {
    App::with_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})))
}

#[test]
fn a_policy_raises_the_close_and_only_a_reopening_lowers_it() {
    let app = App::with_usual_policy();
    let closing = |day| merged(usual_policy(), json!({"entities": {"us": {"closed_through": day}}}));
    app.set_policy(closing("2025-04-30"));
    close(&app, "2025-05-31", json!({})).ok();
    for policy in [closing("2025-04-30"), usual_policy()] {
        assert_eq!(app.by("admin").put("/v1/policy", policy).ok()["entities"]["us"]["closed_through"], "2025-05-31");
    }
    app.ingest(json!([at("memphis", "10:00:00", "S1", json!({}))]));
    assert_eq!((app.movements().len(), closed_through(&app)), (0, json!("2025-05-31")));

    let admin = app.by("admin");
    reopen(&admin, json!("2025-05-31")).problem(409);
    admin.post("/v1/inventory/reopenings", json!({"entity": "us", "note": "no day given"})).problem(422);
    reopen(&app.by_claims("admin", json!({"entities": ["de"]})), Value::Null).problem(422);
    reopen(&admin, json!("2025-04-30")).ok();
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    assert_eq!(app.movements().len(), 1);
    reopen(&admin, Value::Null).ok();

    let history = app.replica().by("auditor").items("/v1/inventory/closings?limit=1");
    assert_eq!(column(&history, "kind"), json!(["reopening", "reopening", "closing", "closing"]));
    assert_eq!(column(&history, "closed_through"), json!([null, "2025-04-30", "2025-05-31", "2025-04-30"]));
    assert_eq!(history[2]["note"], "month end");
    assert!(app.by_claims("auditor", json!({"entities": ["de"]})).items("/v1/inventory/closings").is_empty());
    assert_verifies(&app);
}

#[test]
fn taking_an_entity_out_of_the_policy_does_not_open_its_days() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("memphis", "10:00:00", "S1", json!({}))]));
    close(&app, "2025-05-31", json!({})).ok();
    app.set_policy(merged(usual_policy(), json!({"inventory": {"default_entity": "de"}, "entities": {"us": null}})));
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    assert_eq!(column(&app.movements(), "receiving_entity"), json!(["us"]));
    app.set_policy(usual_policy());
    assert_eq!(closed_through(&app), "2025-05-31");
}

#[test]
fn every_entry_that_may_belong_to_the_period_stands_in_the_way() {
    let app = App::with_usual_policy();
    let of = |sku, stamp, more| report("memphis", stamp, merged(json!({"sku_id": sku}), more));
    app.ingest(json!(miscount("in May")));
    app.ingest(json!([
        of("no date", "the sixth", json!({})),
        of("no entity", "2025-06-01T02:00:00Z", json!({"receiving_entity": "usa"})),
        of("no entity, in June", "2025-06-01T06:00:00Z", json!({"receiving_entity": "usa"})),
        of("no date, elsewhere", "the sixth", json!({"receiving_entity": "de"})),
        of("in June", "2025-06-02T12:00:00Z", json!({"quantity": "many"})),
    ]));
    let in_the_way = |day: &str| {
        let preview =
            app.by("admin").post("/v1/inventory/closings?dry_run=true", json!({"entity": "us", "closed_through": day}));
        let ids = preview.ok()["dlq_ids"].take();
        let listed = open_entries(&app).into_iter().filter(|entry| ids.as_array().unwrap().contains(&entry["dlq_id"]));
        listed.map(|entry| text(&entry["sku_id"]).to_owned()).sorted().collect_vec()
    };
    assert_eq!(in_the_way("2025-05-31"), ["in May", "no date", "no entity"]);
    assert!(close(&app, "2025-05-31", json!({})).problem(409).contains("\"accept_open\": 3"));
    close(&app, "2025-05-31", json!({"accept_open": 2})).problem(409);
    close(&app, "2025-05-31", json!({"accept_open": 4})).problem(409);
    assert_eq!(close(&app, "2025-05-31", json!({"accept_open": 3})).ok()["unplaced"], 2);

    // May's own were accepted with May. A late report of May can still be booked into June.
    app.ingest(json!([at("memphis", "10:00:00", "late", json!({}))]));
    assert_eq!(in_the_way("2025-06-30"), ["in June", "late", "no date", "no entity, in June"]);
}

#[test]
fn a_reopening_waits_for_a_second_person() {
    let app = with_approvals();
    let (ann, bob) = (person(&app, "ann"), person(&app, "bob"));
    let approve = |by: &Client, proposal: &Value| {
        by.request("POST", &format!("/v1/inventory/reopenings/{}/approval", text(&proposal["id"]))).send()
    };
    close(&app, "2025-05-31", json!({})).ok();
    let declined = reopen(&ann, Value::Null).expect(202);
    close(&app, "2025-05-31", json!({"note": "it stays closed"})).ok();
    approve(&bob, &declined).problem(409);

    let proposal = reopen(&ann, json!("2025-04-30")).expect(202);
    assert_eq!((closed_through(&app), &bob.items("/v1/inventory/closings")[0]), (json!("2025-05-31"), &proposal));
    approve(&ann, &proposal).problem(403);
    approve(&app.by_claims("admin", json!({"entities": ["de"]})), &proposal).problem(404);
    let done = approve(&bob, &proposal).ok();
    assert_eq!(json!([done["actor"], done["approved_by"], closed_through(&app)]), json!(["ann", "bob", "2025-04-30"]));
    approve(&bob, &proposal).problem(409);
    assert_eq!(column(&bob.items("/v1/inventory/closings"), "status"), json!(["done", "done", "done"]));
    assert_verifies(&app);
}

#[test]
fn a_repair_into_a_closed_period_waits_for_a_second_person() {
    let app = with_approvals();
    let (ann, bob) = (person(&app, "ann"), person(&app, "bob"));
    let send = |by: &Client, repair: &str, verb: &str| by.request("POST", &format!("{repair}/{verb}")).send();
    close(&app, "2025-05-30", json!({})).ok();
    app.ingest(json!([at("memphis", "10:00:00", "S1", json!({}))]));
    let propose = || start_repair(&ann, json!({"filter": {}, "override_closed": true}));

    let outdated = propose();
    close(&app, "2025-05-31", json!({"accept_open": 1})).ok();
    assert!(send(&bob, &outdated, "approval").problem(409).contains("have changed"));
    assert_eq!(send(&bob, &outdated, "cancel").ok()["status"], "cancelled");

    let repair = propose();
    assert_eq!(ended(&ann, &start_repair(&ann, json!({"filter": {}})))["counts"]["bookings_added"], 0);
    send(&ann, &repair, "approval").problem(403);
    assert_eq!((ann.get(&repair).ok()["status"].take(), app.movements().len()), (json!("proposed"), 0));
    assert_eq!(send(&bob, &repair, "approval").ok()["approved_by"], "bob");
    assert_eq!((ended(&ann, &repair)["status"].take(), app.movements().len()), (json!("done"), 1));
    send(&bob, &repair, "approval").problem(409);
    assert_verifies(&app);
}
