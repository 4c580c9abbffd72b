//! Sums, lags, spellings and units through the API. The rules' own tables are beside the engine.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    harness::{App, Release, column, merged, report, usual_policy},
    inventory::{at, ended, open_entries, start_repair},
};

fn of_sku(app: &App, sku: &str) -> Vec<Value> {
    app.by("reader").items(&format!("/v1/inventory/movements?sku_id={sku}"))
}

#[test]
fn the_delivery_that_the_docs_work_through() {
    let app = App::with_usual_policy();
    let scan = |stamp, cases, lot| {
        report("memphis", stamp, json!({"sku_id": "417", "asn_id": "DN-7", "quantity": cases, "uom": "CS", "lot": lot}))
    };
    let posting = json!({"sku_id": "000000417", "asn_id": "dn-7", "quantity": 120, "uom": "EA", "amount": 300, "currency": "USD"});
    app.ingest(json!([scan("2025-05-02 16:00", 6, "A"), scan("2025-05-02 16:07", 4, "B")]));
    app.ingest(json!([report("erp", "2025-05-05T09:00:00-05:00", posting)]));
    assert_eq!(open_entries(&app)[0]["detail"], "erp is 2 d 16 h after memphis, and reports 120 EA against 10 CS");
    for list in ["/v1/inventory/movements", "/v1/audit", "/v1/dlq"] {
        let found = |query: &str| app.by("auditor analyst").items(&format!("{list}?{query}")).len();
        assert_eq!(
            [found("sku_id=0417"), found("asn_id=Dn-7"), found("sku_id=4170")],
            [found("sku_id=417"), found("sku_id=417"), 0]
        );
        assert!(found("sku_id=417") > 0, "{list}");
    }

    let mut policy = usual_policy();
    policy["nodes"]["erp"]["posting_lag_s"] = 345_600.into();
    app.set_policy(policy);
    app.by("admin")
        .post("/v1/products", json!({"products": [{"sku_id": "417", "uom": "EA", "units": {"CS": 12}}]}))
        .ok();
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {"sku_id": "00417"}})));
    let shown = |field| column(&app.movements(), field);
    assert_eq!(
        [shown("quantity"), shown("amount"), shown("lot"), shown("reported_quantity")],
        [json!(["72", "48"]), json!(["180", "120"]), json!(["A", "B"]), json!(["6", "4"])]
    );
    assert_eq!((shown("fiscal_day"), open_entries(&app)), (json!(["2025-05-02", "2025-05-02"]), vec![]));
    assert_eq!(of_sku(&app, "417"), app.movements());
}

#[test]
fn a_bulk_ruling_outlasts_its_own_regrouping_of_a_line() {
    for (winner, booked) in [("memphis", ["40", "60"]), ("erp", ["101", "102"])] {
        let app = App::with_usual_policy();
        let told = [
            ("memphis", "10:00:00", 40),
            ("memphis", "10:00:10", 60),
            ("erp", "12:00:00", 101),
            ("erp", "12:05:00", 102),
        ];
        app.ingest(json!(told.map(|(node, time, quantity)| at(node, time, "S1", json!({"quantity": quantity})))));
        let entries = open_entries(&app)
            .iter()
            .map(|it| json!({"dlq_id": it["dlq_id"], "revision": it["revision"]}))
            .collect_vec();
        let ruling = json!({"action": "pick_winner", "winner_node": winner, "note": "checked"});
        assert_eq!(
            app.by("analyst").post("/v1/dlq/resolutions", merged(ruling, json!({"entries": entries}))).ok()["applied"],
            2
        );
        assert_eq!((column(&app.movements(), "quantity"), open_entries(&app)), (json!(booked), vec![]));
    }
}

#[test]
fn a_previewed_repair_puts_the_double_bookings_of_the_first_release_right() {
    let app = Release::named("0.1.0").open();
    let skus = ["SUM", "POSTED-TWICE", "012345", "LOWER-CASE", "CLOSED-TWICE", "777"];
    let total =
        |sku| of_sku(&app, sku).iter().map(|it| it["quantity"].as_str().unwrap().parse::<i64>().unwrap()).sum::<i64>();
    assert_eq!(skus.map(total), [140, 200, 200, 200, 200, 11]);

    let analyst = app.by("analyst");
    let preview = analyst.post("/v1/repairs?dry_run=true", json!({"filter": {"stream": "inventory"}})).ok();
    assert_eq!(
        (&preview["counts"]["lines_skipped_closed"], skus.map(total)),
        (&json!(1), [140, 200, 200, 200, 200, 11])
    );
    let repair =
        start_repair(&analyst, json!({"filter": {"stream": "inventory"}, "preview_id": preview["preview_id"]}));
    assert_eq!(ended(&analyst, &repair)["quantity_by_day"], preview["quantity_by_day"]);
    assert_eq!(skus.map(total), [100, 100, 100, 100, 200, 11]);
    let waiting = |sku| analyst.items(&format!("/v1/dlq?status=open&sku_id={sku}")).len();
    assert_eq!(skus.map(waiting), [0, 1, 0, 0, 0, 0]);
}
