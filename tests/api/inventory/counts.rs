//! Counts and sums cover what their filter finds, and say what they cover.

use serde_json::{Value, json};

use super::{at, miscount, movements::streamed};
use crate::harness::{App, column, merged, usual_policy};

#[test]
fn a_period_that_ends_before_it_starts_is_refused() {
    let app = App::with_usual_policy();
    for (path, stem) in [("audit/completeness", ""), ("signals", ""), ("dlq", "day_"), ("audit", "fiscal_day_")] {
        let ask = |to| app.by("auditor").get(&format!("/v1/{path}?{stem}from=2025-05-06&{stem}to={to}"));
        assert!(ask("2025-05-05").problem(400).contains("2025-05-06 is after"), "{path}");
        ask("2025-05-06").ok();
    }
}

#[test]
fn a_confined_auditor_is_shown_the_refused_batches_of_their_own_senders() {
    let app = App::with_policy(merged(usual_policy(), json!({"nodes": {"hamburg": {"receiving_entity": "de"}}})));
    let senders = [("us", json!(["memphis"])), ("de", json!(["hamburg"])), ("both", json!(["memphis", "hamburg"]))];
    for (sub, sources) in senders {
        let sender = app.by_claims("ingest", json!({"sub": sub, "sources": sources}));
        sender.request("POST", "/v1/inventory/batches").body("application/json", "[{").send().problem(400);
    }
    for (entities, actors) in [(json!(["us"]), json!(["both", "us"])), (Value::Null, json!(["both", "de", "us"]))] {
        let report = app.by_claims("auditor", json!({"entities": entities})).get("/v1/audit/completeness").ok();
        let refused = report["refused_batches"].as_array().unwrap();
        assert_eq!((column(refused, "actor"), &report["entities"]), (actors, &entities));
        assert!(refused.iter().all(|row| row["batches"] == 1));
    }
}

#[test]
fn the_queue_is_counted_under_every_filter() {
    let app = App::with_usual_policy();
    app.ingest(json!(["S1", "S2", "S3"].map(miscount).concat()));
    let filters = [("", 3), ("sku_id=S2", 1), ("asn_id=A1&status=open", 3), ("node=erp&partner=carrier", 0)];
    for (filter, count) in filters {
        let counted = app.by("analyst").get(&format!("/v1/dlq/count?{filter}")).ok();
        assert_eq!(counted, json!({"count": count, "is_exact": true}), "{filter}");
    }
}

#[test]
fn the_ledger_is_summed_by_unit_and_currency_and_its_csv_has_fx_in_columns() {
    let app = App::with_usual_policy();
    let priced = |sku, amount| at("memphis", "10:00:00", sku, json!({"amount": amount, "currency": "USD"}));
    let elsewhere = at("memphis", "10:00:00", "S4", json!({"asn_id": "A2"}));
    app.ingest(json!([
        priced("S1", "0.1"),
        priced("S2", "0.2"),
        at("memphis", "10:00:00", "S3", json!({})),
        elsewhere
    ]));
    let sums = app.by("reader").get("/v1/inventory/movements/sums?asn_id=A1").ok();
    let sums = ["movements", "quantity", "amount"].map(|field| column(sums["items"].as_array().unwrap(), field));
    assert_eq!(sums, [json!([1, 2]), json!(["10", "20"]), json!([null, "0.3"])]);

    let file = streamed(&app.by("reader"), "/v1/inventory/movements?sku_id=S1", "text/csv");
    let mut rows = csv::Reader::from_reader(file.as_bytes());
    let row: std::collections::HashMap<String, String> = rows.deserialize().next().unwrap().unwrap();
    assert_eq!([&row["fx_currency"], &row["fx_rate"], &row["fx_converted_amount"]], ["USD", "1", "0.1"]);
}

#[test]
fn a_csv_record_in_the_audit_comes_with_its_column_names() {
    let app = App::with_usual_policy();
    let file = "sku_id,asn_id,event_type,source_node,event_ts,quantity\nS1,A1,receipt,erp,2025-05-05T10:00:00Z,1\n";
    app.by("ingest").request("POST", "/v1/inventory/batches").body("text/csv", file).send().ok();
    assert_eq!(app.by("auditor").items("/v1/audit?sku_id=S1")[0]["raw_columns"][4], "event_ts");
}

#[test]
fn a_policy_that_names_a_node_twice_is_refused_and_errors_cite_no_column() {
    let app = App::start();
    let put = |text: &str| {
        app.by("admin").request("PUT", "/v1/policy").body("application/json", text.to_owned()).send().problem(422)
    };
    let twice = r#"{"nodes": {"erp": {"trust_rank": 1}, "erp": {"trust_rank": 2}}}"#;
    assert_eq!(put(twice), r#"nodes: "erp" is named twice"#);
    assert_eq!(put(r#"{"nodes": {"erp": {}}}"#), "nodes.erp: missing field `trust_rank`");
}
