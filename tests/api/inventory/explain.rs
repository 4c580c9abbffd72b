//! Explain gives the fact that decided each booking.

use serde_json::{Value, json};

use super::{at, miscount, open_entries, rule, rulings::pick_held};
use crate::harness::{App, column, merged, usual_policy};

fn explained(app: &App, sku: &str) -> Value {
    app.by("auditor").get(&format!("/v1/audit/explain?sku_id={sku}&asn_id=A1")).ok()
}

fn why_booked(app: &App, sku: &str) -> Value {
    explained(app, sku)["reasons"][0]["deciding_fact"].take()
}

#[test]
fn a_winner_is_explained_by_its_trust_for_the_type_the_tie_break_or_the_person() {
    let by_type = json!({"nodes": {"erp": {"trust_by_event_type": {"dispatch": 35}}}});
    let app = App::with_policy(merged(usual_policy(), by_type));
    app.ingest(json!(["memphis", "erp"].map(|node| at(node, "10:00:00", "TYPE", json!({"event_type": "dispatch"})))));
    assert_eq!(why_booked(&app, "TYPE"), "trust 35 for dispatch against 30");

    app.ingest(json!([at("hamburg", "10:00:09", "TIE", json!({})), at("memphis", "10:00:00", "TIE", json!({}))]));
    assert_eq!(why_booked(&app, "TIE"), "equal trust, earliest wins");

    app.ingest(json!(miscount("RULED")));
    let entry = open_entries(&app).remove(0);
    let ruled = rule(&app.by_claims("analyst", json!({"sub": "ana"})), &entry, pick_held(&entry)).ok();
    let picked = format!("picked by ana in ruling {}", super::text(&ruled["ruling"]["id"]));
    assert_eq!(why_booked(&app, "RULED"), picked);
    let steps = explained(&app, "RULED")["steps"].take();
    assert_eq!([&steps[0]["deciding_fact"], &steps[4]["deciding_fact"]], ["trust 30 for receipt against 20", &picked]);
}

#[test]
fn a_booking_names_what_confirms_it_and_a_rank_that_it_kept() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("memphis", "10:00:00", "S1", json!({"quantity": 100}))]));
    app.set_policy(merged(usual_policy(), json!({"nodes": {"memphis": {"trust_rank": 5}}})));
    let part = |time, quantity| at("erp", time, "S1", json!({"quantity": quantity, "event_id": time}));
    app.ingest(json!([part("10:00:01", 60), part("10:00:02", 40)]));

    let told = explained(&app, "S1");
    let facts = column(told["steps"].as_array().unwrap(), "deciding_fact");
    assert_eq!(facts, json!(["no other account tells it", "60 + 40 confirms 100", "60 + 40 confirms 100"]));
    let reason = &told["reasons"][0];
    assert_eq!(reason["deciding_fact"], "trust 30 for receipt against 20; memphis kept rank 30 from policy version 1");
    assert_eq!(column(reason["confirmed_by"].as_array().unwrap(), "quantity"), json!(["60", "40"]));
}
