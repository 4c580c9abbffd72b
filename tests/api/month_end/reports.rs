//! The cut-off report and the tie-out.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use dateline::{
    model::canonical_unit,
    simulation::supply_chain::{Scenario, SupplyChain},
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{closing::close, open_entries, rule, text};
use crate::harness::{App, column, merged, report, usual_policy};

const MAY: &str = "entity=us&period_end=2025-05-31";
const ITEMS: [&str; 5] = ["timing", "disputed", "discarded", "adjusted", "unconfirmed"];

fn told(node: &str, stamp: &str, asn: &str, quantity: i64, more: Value) -> Value {
    report(node, stamp, merged(json!({"asn_id": asn, "quantity": quantity, "event_id": asn}), more))
}

fn rule_on(app: &App, asn: &str, ruling: Value) {
    let entry = open_entries(app).into_iter().find(|entry| entry["asn_id"] == asn).expect(asn);
    rule(&app.by("analyst"), &entry, ruling).ok();
}

/// May, closed, with one of everything that can lie between a node and the ledger.
fn may() -> App {
    let app = App::with_policy(merged(usual_policy(), json!({"nodes": {"erp": {"posting_lag_s": 259_200}}})));
    let plain = |node, stamp, asn, quantity| told(node, stamp, asn, quantity, json!({}));
    app.ingest(json!([
        plain("memphis", "2025-05-06 10:00", "agreed", 1),
        plain("erp", "2025-05-07 10:00", "agreed", 1),
        plain("memphis", "2025-05-31 21:00", "posted in June", 20),
        plain("erp", "2025-06-02 09:00", "posted in June", 20),
        plain("memphis", "2025-05-08 10:00", "not posted", 300),
        plain("memphis", "2025-05-09 10:00", "posted twice", 4000),
        plain("erp", "2025-05-09 16:00", "posted twice", 4000),
        told("erp", "2025-05-09 17:00", "posted twice", 4000, json!({"event_id": "again"})),
        plain("memphis", "2025-05-12 10:00", "miscounted", 50_000),
        plain("erp", "2025-05-12 16:00", "miscounted", 60_000),
        told("carrier", "2025-05-20 10:00", "on its way", 7, json!({"event_type": "dispatch"})),
        plain("memphis", "2025-06-20 10:00", "on its way", 7),
    ]));
    rule_on(&app, "posted twice", json!({"action": "discard"}));
    close(&app, "2025-05-31", json!({"accept_open": 1})).ok();
    app.ingest(json!([
        plain("memphis", "2025-05-15 10:00", "late", 600_000),
        plain("memphis", "2025-05-16 10:00", "forced", 8_000_000),
        told("memphis", "2025-05-08 10:00", "not posted", 290, json!({"action": "correct"})),
    ]));
    rule_on(&app, "late", json!({"action": "book_in_open_period"}));
    rule_on(&app, "not posted", json!({"action": "book_in_open_period"}));
    rule_on(&app, "forced", json!({"action": "book_separately", "override_closed": true}));
    app
}

fn fields(rows: &[Value], names: &[&str]) -> Value {
    rows.iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

#[test]
fn the_cut_off_report_shows_each_nodes_own_day_and_what_came_after_the_close() {
    let app = may();
    let section =
        |name: &str| app.by("auditor").items(&format!("/v1/inventory/cut-off?{MAY}&days=1&limit=1&section={name}"));
    assert_eq!(
        fields(&section("near_end")[..2], &["node", "raw_ts", "local_day", "fiscal_day", "crosses_end"]),
        json!([
            ["memphis", "2025-05-31 21:00", "2025-05-31", "2025-05-31", false],
            ["erp", "2025-06-02 09:00", "2025-06-02", "2025-05-31", true],
        ])
    );
    assert_eq!(
        fields(&section("booked_later"), &["quantity", "occurred_on", "fiscal_day"]),
        json!([["600000", "2025-05-15", "2025-06-01"], ["-10", "2025-05-08", "2025-06-01"]])
    );
    assert_eq!(fields(&section("in_transit"), &["asn_id", "quantity"]), json!([["on its way", "7"]]));
    let changed = section("changed_after_close");
    assert_eq!(fields(&changed, &["asn_id", "change", "changed_by"]), json!([["forced", "BOOKED", "tester"]]));
    assert!(text(&changed[0]["cause"]).contains("overriding closed periods"));

    let whole = app.by("auditor").items(&format!("/v1/inventory/cut-off?{MAY}&days=1&limit=3"));
    assert_eq!(whole, ["near_end", "booked_later", "in_transit", "changed_after_close"].map(section).concat());
    let june = app.by("auditor").items("/v1/inventory/cut-off?entity=us&period_end=2025-06-30&section=booked_later");
    assert_eq!(column(&june, "quantity"), json!(["600000", "-10"]));
    app.by_claims("auditor", json!({"entities": ["de"]})).get(&format!("/v1/inventory/cut-off?{MAY}")).problem(422);
}

#[test]
fn the_tie_out_names_each_item_between_a_node_and_the_ledger() {
    let app = may();
    let of = |path: &str, node: &str| {
        app.by("auditor").items(&format!("{path}?{MAY}&node={node}&event_type=receipt&limit=2"))
    };
    let columns = [&["reported"], &ITEMS[..], &["ledger"]].concat();
    let (totals, items) = ("/v1/inventory/tie-out", "/v1/inventory/tie-out/items");
    assert_eq!(
        fields(&of(totals, "erp"), &columns),
        json!([["68001", "20", "-60000", "-4000", "0", "8050300", "8054321"]])
    );
    assert_eq!(
        fields(&of(totals, "memphis"), &columns),
        json!([["8654311", "-599990", "0", "0", "0", "0", "8054321"]])
    );
    let named = of(items, "memphis").into_iter().sorted_by_key(|item| item["asn_id"].to_string()).collect_vec();
    assert_eq!(fields(&named, &["asn_id", "quantity"]), json!([["late", "-600000"], ["not posted", "10"]]));
    assert!(of(items, "erp").iter().all(|item| item["dlq_id"].is_null() != (item["kind"] == "disputed")));
}

#[test]
fn the_tie_out_adds_up_on_the_simulation_for_every_node_and_month() {
    let (world, policy) = (SupplyChain::simulate(Scenario::realistic(2500, 7)), SupplyChain::set_up_policy());
    let app = App::with_policy(policy.clone());
    app.by("admin").post("/v1/products", world.catalog()).ok();
    for batch in world.batches(500) {
        app.by("ingest").request("POST", "/v1/inventory/batches").body("application/json", batch).send().ok();
    }
    let (auditor, movements, number) =
        (app.by("auditor"), app.movements(), |it: &Value| text(it).parse::<BigDecimal>().unwrap());
    let key = |row: &Value| (text(&row["event_type"]).to_owned(), canonical_unit(row["uom"].as_str().unwrap_or("")));
    let periods =
        movements.iter().into_group_map_by(|it| (text(&it["receiving_entity"]), &text(&it["fiscal_day"])[..7]));
    let mut kinds_seen = Vec::new();
    for ((entity, month), booked) in &periods {
        let first: chrono::NaiveDate = format!("{month}-01").parse().unwrap();
        let last = (first + chrono::Months::new(1)).pred_opt().unwrap();
        let mut ledger = BTreeMap::<_, BigDecimal>::new();
        booked
            .iter()
            .filter(|it| it["event_type"] != "count")
            .for_each(|it| *ledger.entry(key(it)).or_default() += number(&it["quantity"]));
        ledger.retain(|_, total| *total != BigDecimal::default());
        for node in policy["nodes"].as_object().unwrap().keys() {
            let query = format!("entity={entity}&node={node}&period_end={last}");
            let rows = auditor.items(&format!("/v1/inventory/tie-out?{query}"));
            let items = auditor.items(&format!("/v1/inventory/tie-out/items?{query}"));
            for row in &rows {
                let listed = |kind| items.iter().filter(move |item| item["kind"] == kind && key(item) == key(row));
                let sums = ITEMS.map(|kind| listed(kind).map(|item| number(&item["quantity"])).sum::<BigDecimal>());
                assert_eq!(sums, ITEMS.map(|kind| number(&row[kind])), "{query}");
                assert_eq!(
                    number(&row["reported"]) + sums.iter().sum::<BigDecimal>(),
                    number(&row["ledger"]),
                    "{query}"
                );
            }
            let totals = rows.iter().filter(|row| row["ledger"] != "0").map(|row| (key(row), number(&row["ledger"])));
            assert_eq!(totals.collect::<BTreeMap<_, _>>(), ledger, "{query}");
            kinds_seen.extend(items.iter().map(|item| text(&item["kind"]).to_owned()));
        }
    }
    // Nobody ruled, so nothing may be explained away as an adjustment.
    assert_eq!(kinds_seen.into_iter().unique().sorted().collect_vec(), ["disputed", "timing", "unconfirmed"]);
}
