//! A partner's codes, and the rows that a feed skips.

use serde_json::{Value, json};

use crate::{
    harness::*,
    inventory::{ended, start_repair},
};

const LIST: &str = "Material documents
MBLNR;BWART;MATNR;MENGE;BUDAT
-----;-----;-----;-----;-----
5001;101;77;20;20250506
5002;102;77;20;20250506
5003;321;77;18;20250507
5004;561;77;5;20250507
5005;101;77;18;20250506
Total;;;81;";

fn policy(changes: Value) -> Value {
    let feed = json!({
        "columns": {"sku_id": "MATNR", "event_id": "MBLNR", "event_type": "BWART", "quantity": "MENGE", "event_ts": "BUDAT"},
        "constants": {"source_node": "erp", "asn_id": "DN-1"},
        "values": {"event_type": {"101": "receipt", "102": "receipt"}},
        "negate_when": {"BWART": ["102"]},
        "skip_when": {"BWART": ["321"]},
    });
    merged(usual_policy(), json!({"feeds": {"sap": merged(feed, changes)}}))
}

fn send(app: &App) -> Value {
    app.by("ingest").request("POST", "/v1/inventory/batches?feed=sap").body("text/csv", LIST).send().ok()
}

/// Verifies the log's export after `alter` has been at it.
pub fn verify(app: &App, alter: impl Fn(String) -> String) -> Finished {
    let checkpoint = app.launch.file("checkpoint.json", app.by("auditor").get("/v1/audit/checkpoint").text);
    let export = app.launch.file("log.ndjson", alter(app.by("auditor").get("/v1/audit/export").text));
    app.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--export", &export])
}

fn booked(app: &App) -> i64 {
    app.movements().iter().map(|it| it["quantity"].as_str().unwrap().parse::<i64>().unwrap()).sum()
}

#[test]
fn skipped_rows_are_counted_listed_and_kept() {
    let app = App::with_policy(policy(json!({})));
    let answer = send(&app);
    let counts =
        json!({"received": 4, "resolved": 3, "collapsed": 0, "duplicate": 0, "dead_lettered": 1, "skipped": 3});
    assert_eq!((&answer["counts"], booked(&app)), (&counts, 18));
    assert_eq!(column(answer["results"].as_array().unwrap(), "index"), json!([1, 2, 4, 5]));
    assert_eq!(
        answer["results"][2]["detail"],
        "line 7: event_type has the code \"561\", which the feed's values do not list"
    );
    let skipped = json!([
        {"index": 0, "line": 3, "cause": "a line of dashes", "raw": "-----;-----;-----;-----;-----"},
        {"index": 3, "line": 6, "cause": "the feed skips rows whose BWART is \"321\"", "raw": "5003;321;77;18;20250507"},
        {"index": 6, "line": 9, "cause": "a total line", "raw": "Total;;;81;"},
    ]);
    assert_eq!(answer["skipped"], skipped);

    let batch = format!("/v1/batches/{}", answer["batch_id"].as_str().unwrap());
    assert_eq!(app.by("ingest").get(&batch).ok(), answer);
    assert_eq!(json!(app.by("auditor").items(&format!("{batch}/skipped?limit=2"))), skipped);
    for (role, claims) in [("ingest", json!({"sub": "other"})), ("auditor", json!({"entities": ["de"]}))] {
        app.by_claims(role, claims).get(&format!("{batch}/skipped")).problem(404);
    }

    verify(&app, |export| export).ok();
    let said = verify(&app, |export| export.replace("5003;321;77;18", "5003;321;77;19")).failed();
    assert!(said.contains("NOT VERIFIED"), "{said}");
}

#[test]
fn a_change_to_the_codes_reaches_stored_and_skipped_rows() {
    let app = App::with_policy(policy(json!({})));
    let skipped = format!("/v1/batches/{}/skipped", send(&app)["batch_id"].as_str().unwrap());
    let take_in = |query: &str| app.by("ingest").request("POST", &format!("{skipped}{query}")).send().ok();
    assert_eq!(take_in("")["batch_id"], Value::Null);

    let changes = json!({"skip_when": {"BWART": ["561", "102"]}, "values": {"event_type": {"321": "transfer"}}});
    app.set_policy(policy(changes));
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    assert_eq!((booked(&app), app.by("analyst").items("/v1/dlq?status=open").len()), (38, 0));

    assert_eq!((&take_in("?dry_run=true")["counts"]["resolved"], booked(&app)), (&json!(1), 38));
    let taken = take_in("");
    let rows = app.by("analyst").items(&format!("/v1/uploads/{}/rows", taken["batch_id"].as_str().unwrap()));
    assert_eq!((column(&rows, "line"), booked(&app)), (json!([6]), 56));
    assert_eq!(take_in("")["counts"]["duplicate"], 1);
    verify(&app, |export| export).ok();
}
