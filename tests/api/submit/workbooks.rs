//! Workbooks, through the API and through `submit`.

use std::fs;

use dateline::{
    intake::Format,
    simulation::{
        supply_chain::{self, Scenario, SupplyChain},
        xlsx,
    },
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{feeds::verify, harness::*};

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/workbooks/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn submit(app: &App, file: &str, flags: &str) -> Value {
    let run = app
        .cli(&["submit", "--json", "--url", &app.url, file].into_iter().chain(flags.split_whitespace()).collect_vec());
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"))
}

#[test]
fn the_simulation_gives_the_same_ledger_as_json_and_as_a_workbook() {
    let world = SupplyChain::simulate(Scenario::realistic(1500, 5));
    let workbook = xlsx::from_csv(&supply_chain::csv(&world.reports));
    let [from_json, from_workbook] =
        [(Format::Json, serde_json::to_vec(&world.reports).unwrap()), (Format::Xlsx, workbook)].map(
            |(format, body)| {
                let app = App::with_policy(SupplyChain::set_up_policy());
                let answer = app
                    .by("ingest")
                    .request("POST", "/v1/inventory/batches")
                    .body(format.media_type(), body)
                    .send()
                    .ok();
                verify(&app, |export| export).ok();
                (answer["counts"].clone(), app.movements())
            },
        );
    assert!(from_json.1.len() > 300);
    assert_eq!(from_json, from_workbook);
}

#[test]
fn submit_sends_a_workbook_whole_and_the_service_keeps_it() {
    let constants = json!({"event_type": "receipt", "source_node": "hamburg"});
    let feeds = json!({"list": {"constants": constants}, "notes": {"constants": constants, "sheet": "Notes"}});
    let app = App::with_policy(merged(usual_policy(), json!({"feeds": feeds})));
    let first = submit(&app, &fixture("receipts.xlsx"), "--feed list");
    assert_eq!(
        json!([first["format"], first["counts"]["received"], first["counts"]["skipped"]]),
        json!(["xlsx", 3, 2])
    );
    let stamps = app.movements().iter().map(|it| it["event_ts"].as_str().unwrap().to_owned()).sorted().collect_vec();
    assert_eq!(stamps[stamps.len() - 2..], ["2024-07-01T22:00:00Z", "2024-12-31T22:59:59Z"]);
    for name in ["receipts-1904.xlsx", "receipts.xls", "receipts.ods"] {
        assert_eq!(submit(&app, &fixture(name), "--feed list")["counts"]["duplicate"], 3, "{name}");
    }

    let url = format!("{}/v1/batches/{}/document", app.url, first["upload_id"].as_str().unwrap());
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let kept = http.get(url).bearer_auth(token("auditor", json!({}))).send().unwrap().bytes().unwrap();
    assert_eq!(kept, fs::read(fixture("receipts.xlsx")).unwrap());

    for (name, flags, cause) in [
        ("encrypted.xlsx", "", "is encrypted"),
        ("receipts.xlsx", "--feed notes", "sheet \"Notes\": the header has no column"),
        ("receipts.xlsx", "", "sheet \"Receipts\": the header has no column for event_type, source_node"),
    ] {
        let error = submit(&app, &fixture(name), flags)["error"].as_str().unwrap().to_owned();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_workbook_that_is_cut_into_batches_keeps_its_row_numbers() {
    let app = App::with_usual_policy();
    let csv = "Till journal\n\nsku_id,asn_id,event_type,source_node,event_ts,quantity\n".to_owned()
        + &"S1,A1,sale,erp,2025-07-01 10:00:00,1.125\n".repeat(3)
        + "S1,A1,sale,erp,2025-07-01 10:00:00,many";
    let summary = submit(&app, &app.launch.file("till.xlsx", xlsx::from_csv(&csv)), "--row-ids --batch-size 2");
    assert_eq!(json!([summary["batches"], summary["counts"]["resolved"]]), json!([2, 3]));
    assert_eq!(summary["failure_reasons"]["INVALID_RECORD"]["examples"][0]["position"], 7);
    assert_eq!(column(&app.movements(), "quantity"), json!(["1.125", "1.125", "1.125"]));
}
