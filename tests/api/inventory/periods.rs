//! Month end: totals, what is in transit, exchange rates and closing.

use dateline::simulation::supply_chain::Scenario;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{at, miscount, open_entries, rule, simulated, text};
use crate::harness::{App, Reply, column, merged, report};

fn close(app: &App, query: &str, day: &str) -> Reply {
    let request = json!({"entity": "us", "closed_through": day, "note": "month end"});
    app.by("admin").post(&format!("/v1/inventory/closings{query}"), request)
}

fn load_rates(app: &App, rates: &[(&str, &str)]) -> Reply {
    let rates =
        rates.iter().map(|(start, rate)| json!({"from": "EUR", "to": "USD", "valid_from": start, "rate": rate}));
    app.by("admin").post("/v1/fx-rates", json!({"rates": rates.collect_vec()}))
}

fn priced(sku: &str, time: &str, currency: &str) -> Value {
    at("erp", time, sku, json!({"amount": "100.10", "currency": currency}))
}

fn converted(app: &App) -> Value {
    column(app.movements().iter().map(|movement| &movement["fx"]), "converted_amount")
}

#[test]
fn totals_sum_the_list_however_they_are_grouped() {
    let (app, _) = simulated(Scenario { fault_rate: 0.1, ..Scenario::new(1200, 10) }, json!({}));
    let (movements, open) = (app.movements(), open_entries(&app).len() as u64);
    let number = |value: &Value| text(value).parse::<i64>().unwrap();
    for groups in ["fiscal_day", "receiving_entity", "sku_id"].into_iter().powerset() {
        let key = |row: &Value| {
            json!(groups.iter().chain(&["event_type"]).map(|field| &row[field]).collect_vec()).to_string()
        };
        let expected = movements.iter().map(|it| (key(it), number(&it["quantity"]))).into_grouping_map().sum();
        let totals = app.by("reader").items(&format!("/v1/inventory/totals?limit=97&group_by={}", groups.join(",")));
        let booked = totals.iter().filter(|row| row["movements"] != 0).map(|row| (key(row), number(&row["quantity"])));
        assert_eq!(booked.sorted().collect_vec(), expected.into_iter().sorted().collect_vec(), "{groups:?}");
        assert_eq!(totals.iter().filter_map(|row| row["disputes"].as_u64()).sum::<u64>(), open, "{groups:?}");
    }
}

#[test]
fn a_dispute_of_several_reports_counts_with_its_total_however_the_totals_are_grouped() {
    let app = App::with_usual_policy();
    let posting = |id, quantity| at("erp", "12:00:00", "S1", json!({"event_id": id, "quantity": quantity}));
    app.ingest(json!([at("memphis", "12:00:00", "S1", json!({"quantity": 100})), posting("a", 60), posting("b", 30)]));
    for query in ["", "?group_by=sku_id"] {
        let totals = app.by("reader").items(&format!("/v1/inventory/totals{query}"));
        assert_eq!(column(&totals, "disputed_quantity"), json!(["90"]), "{query}");
    }
}

#[test]
fn totals_never_add_units_or_levels() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    app.ingest(json!([
        at("erp", "12:00:00", "S1", json!({"asn_id": "A2", "uom": "CS", "quantity": "0.1"})),
        at("erp", "12:00:00", "S1", json!({"asn_id": "A3", "uom": "CS", "quantity": "0.2"})),
        at("erp", "12:00:00", "S1", json!({"event_type": "count", "quantity": 90})),
        at("erp", "13:00:00", "S1", json!({"event_type": "count", "quantity": 70})),
    ]));
    for query in ["", "?sku_id=S1"] {
        let totals = app.by("reader").items(&format!("/v1/inventory/totals{query}"));
        assert_eq!(column(&totals, "uom"), json!([null, null, "CS"]));
        assert_eq!(column(&totals, "quantity"), json!([null, "10", "0.3"]));
        assert_eq!(column(&totals, "disputed_quantity"), json!([null, "11", "0"]));
        assert_eq!(totals[0]["level"], if query.is_empty() { Value::Null } else { json!("70") });
    }
}

#[test]
fn in_transit_is_dispatched_less_received_aged_in_the_entitys_days() {
    let app = App::with_usual_policy();
    let dispatch = |sku, stamp| report("erp", stamp, json!({"sku_id": sku, "event_type": "dispatch"}));
    app.ingest(json!([
        dispatch("part", "2025-05-02T03:00:00Z"),
        dispatch("part", "2025-05-03T12:00:00Z"),
        at("memphis", "10:00:00", "part", json!({"quantity": 12})),
        dispatch("whole", "2025-05-02T03:00:00Z"),
        at("memphis", "10:00:00", "whole", json!({})),
    ]));
    let on = |day: &str| {
        let lines = app.by("reader").items(&format!("/v1/inventory/in-transit?limit=1&on={day}"));
        json!(lines.iter().map(|it| [&it["sku_id"], &it["quantity"], &it["age_days"]]).collect_vec())
    };
    assert_eq!(on("2025-05-04"), json!([["part", "20", 3], ["whole", "10", 3]]));
    assert_eq!(on("2025-05-10"), json!([["part", "8", 7]]));
    assert_eq!(on("2025-04-30"), json!([]));
}

#[test]
fn the_rate_is_the_one_in_force_at_the_instant() {
    let app = App::with_usual_policy();
    load_rates(&app, &[("2025-05-05T01:00:00Z", "1.1"), ("2025-05-05T03:00:00Z", "1.234567")]).ok();
    app.ingest(json!([
        priced("before any", "00:59:59", "EUR"),
        priced("first", "02:59:59.999999", "eur"),
        priced("second", "03:00:00", "EUR"),
        priced("at home", "03:00:00", "USD"),
        priced("no pair", "03:00:00", "JPY"),
        merged(priced("no currency", "03:00:00", ""), json!({"currency": null})),
    ]));
    assert_eq!(converted(&app), json!([null, "110.11", "123.5801567", "100.1", null, null]));
    assert_eq!(app.movements()[0]["fx"]["missing"], true);
    assert_eq!(column(&app.by("reader").items("/v1/inventory/changes"), "movement"), json!(app.movements()));
    assert!(load_rates(&app, &[("2025-05-06T00:00:00Z", "0")]).problem(422).contains("rates[0]"));
    assert!(load_rates(&app, &[("2025-05-06", "1")]).problem(422).contains("valid_from"));
    assert_eq!(column(&app.by("admin").items("/v1/fx-rates?limit=1"), "rate"), json!(["1.1", "1.234567"]));
}

#[test]
fn a_later_load_changes_open_days_only() {
    let app = App::with_usual_policy();
    load_rates(&app, &[("2025-05-05T02:00:00Z", "2")]).ok();
    app.ingest(json!([
        priced("missing", "01:00:00", "EUR"),
        priced("closed", "04:00:00", "EUR"),
        priced("open", "06:00:00", "EUR")
    ]));
    close(&app, "", "2025-05-04").ok();
    load_rates(&app, &[("2025-05-01T00:00:00Z", "3"), ("2025-05-05T02:00:00Z", "4"), ("2025-05-05T03:00:00Z", "5")])
        .ok();
    assert_eq!(converted(&app), json!([null, "200.2", "500.5"]));
    close(&app, "", "2025-05-31").ok();
    assert_eq!(converted(&app), json!([null, "200.2", "500.5"]));
}

#[test]
fn closing_shows_the_open_disputes_then_freezes_the_days() {
    let app = App::with_usual_policy();
    app.ingest(json!([&miscount("S1")[..], &[at("erp", "10:00:00", "S2", json!({}))]].concat()));
    let entry = open_entries(&app).remove(0);
    assert_eq!(close(&app, "?dry_run=true", "2025-05-04").ok()["open_disputes"], 0);
    assert_eq!(close(&app, "?dry_run=true", "2025-05-31").ok()["dlq_ids"], json!([entry["dlq_id"]]));
    assert_eq!(app.by("auditor").items("/v1/policy/versions").len(), 1);
    close(&app, "", "2999-01-01").problem(422);
    close(&app, "", "2025-05-31").problem(409);
    let accepting = json!({"entity": "us", "closed_through": "2025-05-31", "note": "month end", "accept_open": 1});
    app.by("admin").post("/v1/inventory/closings", accepting).ok();
    close(&app, "", "2025-04-30").problem(409);
    assert!(text(&app.by("auditor").items("/v1/audit?kind=policy")[1]["detail"]).contains("month end"));

    let ledger = app.movements();
    let answer =
        app.ingest(json!([at("memphis", "10:00:02", "S2", json!({})), at("erp", "10:00:00", "S3", json!({}))]));
    assert_eq!(column(answer["results"].as_array().unwrap(), "failure_reason"), json!([null, "LATE_REVERSION"]));
    assert!(
        rule(&app.by("analyst"), &entry, json!({"action": "book_separately"})).problem(409).contains("override_closed")
    );
    assert_eq!(app.movements(), ledger);
    rule(&app.by("analyst"), &entry, json!({"action": "book_separately", "override_closed": true})).ok();
    assert_eq!(app.movements().len(), 3);
    assert!(text(&app.by("auditor").items("/v1/audit?kind=ruling")[0]["cause"]).contains("overriding closed periods"));
}
