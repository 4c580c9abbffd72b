//! The summary says what to set, and doing just that ends as if it had been set from the start.

use dateline::simulation::supply_chain::{Habits, Product, Scenario, Score, SupplyChain};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{at, ended, open_entries, send_all, start_repair, text};
use crate::harness::{App, Client, column, merged, usual_policy};

fn causes(client: &Client, query: &str) -> Vec<Value> {
    serde_json::from_value(client.get(&format!("/v1/dlq/summary{query}")).ok()["causes"].take()).unwrap()
}

fn proposals(client: &Client, query: &str) -> Vec<Value> {
    causes(client, query).into_iter().map(|mut it| it["proposal"].take()).filter(|it| !it.is_null()).collect()
}

/// As in "posting_lag erp", in alphabetical order.
fn subjects(proposals: &[Value]) -> Vec<String> {
    proposals.iter().map(|it| format!("{} {}", text(&it["kind"]), text(&it["node"]))).sorted().collect()
}

fn repair(app: &App, node: &Value) {
    let analyst = app.by("analyst");
    assert_eq!(ended(&analyst, &start_repair(&analyst, json!({"filter": {"source_node": node}})))["status"], "done");
}

fn change_policy(app: &App, changes: Value) {
    app.set_policy(merged(app.by("admin").get("/v1/policy").ok(), changes));
}

fn sent(scenario: Scenario) -> (App, SupplyChain) {
    let (app, world) = (App::with_policy(SupplyChain::policy()), SupplyChain::simulate(scenario));
    send_all(&app, world.batches(1000));
    (app, world)
}

#[test]
fn following_the_proposals_puts_a_supply_chain_right_that_began_with_ranks_and_zones() {
    let (app, world) = sent(Scenario::realistic(4000, 1));
    let analyst = app.by("analyst");
    assert!(world.score(app.movements(), open_entries(&app)).silently_wrong.len() > 50, "own codes are booked twice");
    let expected = ["aliases hamburg", "case_sizes chennai", "case_sizes monterrey", "posting_lag erp"];
    assert_eq!(subjects(&proposals(&analyst, "")), expected);
    assert!(text(&causes(&analyst, "")[0]["diagnosis"]).contains("booked twice with no dead letter"));

    let proposed = proposals(&analyst, "?sample=50000");
    for proposal in &proposed {
        for product in proposal["products"].as_array().unwrap() {
            let is_it = |it: &&Product| it.sku_id() == text(&product["sku_id"]);
            let truth = world.products.iter().find(is_it).unwrap_or_else(|| panic!("no such product: {product}"));
            let right = match text(&proposal["kind"]) {
                "aliases" => json!({"sku_id": truth.sku_id(), "aliases": {"hamburg": [truth.own_code()]}}),
                _ => json!({"sku_id": truth.sku_id(), "uom": "EA", "units": {"CS": truth.case_size().to_string()}}),
            };
            assert_eq!(*product, right);
        }
        match &proposal["posting_lag_s"] {
            Value::Null => {
                _ = app.by("admin").post("/v1/products?merge=true", json!({"products": proposal["products"]})).ok()
            }
            lag => change_policy(&app, json!({"nodes": {"erp": {"posting_lag_s": lag}}})),
        }
    }
    let applied = proposals(&analyst, "");
    assert_eq!((subjects(&applied), column(&applied, "is_applied")), (subjects(&proposed), json!([true; 4].to_vec())));

    for proposal in &proposed {
        repair(&app, &proposal["node"]);
        let is_done = |it: &Value| it["kind"] == proposal["kind"] && it["node"] == proposal["node"];
        assert!(!proposals(&analyst, "").iter().any(is_done), "it is still on offer: {proposal}");
    }
    assert_eq!(world.score(app.movements(), open_entries(&app)), Score::default());
    assert_eq!(proposals(&analyst, "?sample=50000"), Vec::<Value>::new());
}

#[test]
fn miscounts_and_bad_clocks_call_for_no_setting() {
    let habits = Habits { sums: true, spellings: true, outages: true, ..Habits::default() };
    let (app, _) = sent(Scenario { habits, fault_rate: 0.1, ..Scenario::realistic(3000, 2) });
    assert!(open_entries(&app).len() > 50);
    assert_eq!(proposals(&app.by("analyst"), ""), Vec::<Value>::new());
    assert!(app.by("analyst").get("/v1/dlq/summary?sample=50001").problem(400).contains("sample"));
}

#[test]
fn double_bookings_are_found_with_an_empty_queue_and_only_within_the_tokens_entities() {
    let app = App::with_usual_policy();
    let deliveries = [("A1", 40), ("A2", 7)].into_iter().flat_map(|(asn, quantity)| {
        let delivery = json!({"asn_id": asn, "quantity": quantity, "receiving_entity": "de"});
        [at("hamburg", "10:00:00", "M-77", delivery.clone()), at("erp", "10:00:00", "BOLT", delivery)]
    });
    app.ingest(deliveries.collect());
    assert_eq!((app.movements().len(), open_entries(&app).len()), (4, 0));
    let of = |entity: &str| proposals(&app.by_claims("analyst", json!({"entities": [entity]})), "");
    assert_eq!(column(&of("de"), "products"), json!([[{"sku_id": "BOLT", "aliases": {"hamburg": ["M-77"]}}]]));
    assert_eq!(of("us").len(), 0);
}

#[test]
fn codes_that_a_feed_does_not_map_are_named_with_the_type_that_they_fit() {
    for listed in [json!({"event_type": {"601": "dispatch"}}), Value::Null] {
        let sap = json!({"columns": {"event_type": "BWART"}, "constants": {"source_node": "erp"}, "values": listed});
        let app = App::with_policy(merged(usual_policy(), json!({"feeds": {"sap": merged(json!({}), sap)}})));
        app.ingest(["S1", "S2", "S3"].map(|sku| at("memphis", "10:00:00", sku, json!({}))).into_iter().collect());
        let rows = ["S1", "S2", "S3"].map(|sku| format!("{sku},A1,101,2025-05-05T10:00:09Z,10\n")).concat();
        let request = app.by("ingest").request("POST", "/v1/inventory/batches?feed=sap");
        request.body("text/csv", format!("sku_id,asn_id,BWART,event_ts,quantity\n{rows}")).send().ok();

        let [cause] = &causes(&app.by("analyst"), "")[..] else { panic!("one cause is expected with {listed}") };
        let expected = json!([{"feed": "sap", "field": "event_type", "code": "101", "count": 3, "fits": "receipt"}]);
        assert_eq!(cause["proposal"]["codes"], expected, "{cause}");
        change_policy(&app, json!({"feeds": {"sap": {"values": {"event_type": {"101": "receipt"}}}}}));
        repair(&app, &cause["proposal"]["node"]);
        assert_eq!((app.movements().len(), open_entries(&app).len()), (3, 0));
    }
}
