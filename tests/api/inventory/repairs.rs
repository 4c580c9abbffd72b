use dateline::simulation::supply_chain::{Scenario, SupplyChain};
use serde_json::{Value, json};

use super::{at, bookings, ended, open_entries, send_all, simulated, start_repair, text};
use crate::harness::{App, column, eventually, merged, report, usual_policy};

/// Enough for a repair to take several steps.
const LINES: usize = 8500;

fn wrong_zone() -> Value {
    json!({"nodes": {"wms-osaka": {"timezone": "Europe/Amsterdam"}}})
}

fn preview(app: &App, request: Value) -> Value {
    app.by("analyst").post("/v1/repairs?dry_run=true", request).ok()
}

/// Memphis was read as if in Tokyo, and the policy has since been put right.
fn misread(skus: impl Iterator<Item = String>) -> App {
    let app = App::with_policy(merged(usual_policy(), json!({"nodes": {"memphis": {"timezone": "Asia/Tokyo"}}})));
    app.ingest(skus.map(|sku| report("memphis", "2025-05-05 08:00", json!({"sku_id": sku}))).collect());
    app.set_policy(usual_policy());
    app
}

#[test]
fn a_repair_does_what_its_preview_said_and_ends_as_if_the_policy_had_been_right() {
    let scenario = Scenario::new(2500, 11);
    let ((healthy, _), (app, _)) = (simulated(scenario, json!({})), simulated(scenario, wrong_zone()));
    app.set_policy(SupplyChain::policy());
    let (request, before) = (json!({"filter": {"source_node": "wms-osaka"}}), bookings(&app));
    let promised = preview(&app, request.clone());
    assert_eq!(bookings(&app), before);
    assert!(
        ["entries_cleared", "bookings_changing_day"].iter().all(|name| promised["counts"][name].as_u64() > Some(10))
    );

    let analyst = app.by("analyst");
    let repair = ended(
        &analyst,
        &start_repair(&analyst, merged(request.clone(), json!({"preview_id": promised["preview_id"]}))),
    );
    assert_eq!(repair["status"], "done");
    assert_eq!((&repair["counts"], &repair["quantity_by_day"]), (&promised["counts"], &promised["quantity_by_day"]));
    assert_eq!(bookings(&app), bookings(&healthy));
    assert_eq!(open_entries(&app).len(), open_entries(&healthy).len());
    for path in ["/v1/inventory/totals", "/v1/signals"] {
        assert_eq!(analyst.items(path), healthy.by("reader").items(path), "{path}");
    }
    assert_eq!(preview(&app, request)["counts"]["records_changed"], 0);
    assert!(
        app.by("auditor")
            .items("/v1/audit?kind=repair")
            .iter()
            .any(|it| text(&it["detail"]).contains("the zone was wrong"))
    );
}

#[test]
fn a_bound_repair_takes_only_what_was_previewed_under_that_policy() {
    let app = misread(["seen".into()].into_iter());
    app.ingest(json!([at("yard", "10:00:00", "early", json!({}))]));
    let stale = preview(&app, json!({"filter": {}}));
    let policy = merged(usual_policy(), json!({"nodes": {"yard": {"trust_rank": 5}}}));
    app.set_policy(policy);
    let (analyst, request) = (app.by("analyst"), json!({"filter": {}, "note": "a node was missing"}));
    analyst.post("/v1/repairs", merged(request.clone(), json!({"preview_id": stale["preview_id"]}))).problem(409);

    let bound = merged(request, json!({"preview_id": preview(&app, json!({"filter": {}}))["preview_id"]}));
    app.ingest(json!([at("erp", "10:00:00", "later", json!({}))]));
    analyst.post("/v1/repairs", merged(bound.clone(), json!({"filter": {"sku_id": "seen"}}))).problem(409);
    assert_eq!(ended(&analyst, &start_repair(&analyst, bound))["counts"]["records_read"], 2);
    assert_eq!((app.movements().len(), open_entries(&app).len()), (3, 0));
}

#[test]
fn a_repair_keeps_to_its_filter_and_out_of_closed_periods() {
    let app = misread(["S1", "S2"].map(String::from).into_iter());
    let analyst = app.by("analyst");
    assert!(analyst.post("/v1/repairs", json!({"filter": {"node": "erp"}, "note": "x"})).problem(422).contains("node"));
    assert!(analyst.post("/v1/repairs", json!({"filter": {}})).problem(422).contains("note"));
    ended(&analyst, &start_repair(&analyst, json!({"filter": {"sku_id": "S2"}})));
    assert_eq!(column(&app.movements(), "fiscal_day"), json!(["2025-05-04", "2025-05-05"]));

    app.set_policy(merged(usual_policy(), json!({"entities": {"us": {"closed_through": "2025-05-04"}}})));
    assert_eq!(ended(&analyst, &start_repair(&analyst, json!({"filter": {}})))["counts"]["lines_skipped_closed"], 1);
    assert_eq!(column(&app.movements(), "fiscal_day"), json!(["2025-05-04", "2025-05-05"]));
    let repair = start_repair(&analyst, json!({"filter": {}, "override_closed": true}));
    ended(&analyst, &repair);
    assert_eq!(column(&app.movements(), "fiscal_day"), json!(["2025-05-05", "2025-05-05"]));
    analyst.post(&format!("{repair}/cancel"), json!({})).problem(409);
    assert_eq!(column(&analyst.items("/v1/repairs?limit=2"), "override_closed"), json!([true, false, false]));
}

#[test]
fn a_cancelled_repair_keeps_what_it_did_and_does_no_more() {
    let app = misread((0..LINES).map(|number| number.to_string()));
    let analyst = app.by("analyst");
    let repair = start_repair(&analyst, json!({"filter": {}}));
    let cancelled = analyst.post(&format!("{repair}/cancel"), json!({})).ok();
    // Repairs take turns, so the first would have gone on before this one ends.
    ended(&analyst, &start_repair(&analyst, json!({"filter": {"sku_id": "another"}})));
    assert_eq!((&cancelled["status"], &analyst.get(&repair).ok()), (&json!("cancelled"), &cancelled));
    let repaired = analyst.items("/v1/inventory/movements?fiscal_day=2025-05-05").len();
    assert!(repaired < LINES && cancelled["counts"]["bookings_changing_day"] == repaired);
}

#[test]
fn a_repair_carries_on_after_a_crash_while_reports_arrive() {
    let mut app = misread((0..LINES).map(|number| number.to_string()));
    let repair = start_repair(&app.by("analyst"), json!({"filter": {"source_node": "memphis"}}));
    eventually("the first step", || {
        app.by("analyst").get(&repair).ok()["progress"].as_f64().filter(|done| *done > 0.0)
    });
    app.restart();
    let witnesses = (0..LINES).step_by(500).map(|sku| json!([at("erp", "13:00:00", &sku.to_string(), json!({}))]));
    send_all(&app, witnesses.map(|batch| batch.to_string().into_bytes()));

    let counts = ended(&app.by("analyst"), &repair)["counts"].take();
    assert_eq!([&counts["records_read"], &counts["bookings_changing_day"]], [LINES; 2]);
    let totals = app.by("reader").items("/v1/inventory/totals");
    assert_eq!((column(&totals, "fiscal_day"), column(&totals, "movements")), (json!(["2025-05-05"]), json!([LINES])));
    assert_eq!(open_entries(&app).len(), 0);
}
