//! The product catalog over HTTP.

use serde_json::{Value, json};

use super::at;
use crate::harness::{App, Reply, column};

fn load(app: &App, query: &str, products: Value) -> Reply {
    app.by("admin").post(&format!("/v1/products{query}"), json!({"products": products}))
}

fn load_csv(app: &App, file: impl Into<Vec<u8>>) -> Reply {
    app.by("admin").request("POST", "/v1/products").body("text/csv", file.into()).send()
}

fn bolt() -> Value {
    json!({"sku_id": "BOLT", "uom": "EA", "units": {"CS": "12"}, "aliases": {"memphis": ["M-77"]}})
}

#[test]
fn the_catalog_is_versioned_audited_verified_and_outlives_the_process() {
    let app = App::with_usual_policy();
    let etag = app.by("admin").get("/v1/policy").header("etag").to_owned();
    let preview = load(&app, "?dry_run=true", json!([bolt()])).ok();
    assert_eq!((&preview["added"], &preview["policy_version"]), (&json!(1), &Value::Null));
    assert!(app.by("admin").items("/v1/products").is_empty());
    assert_eq!(load(&app, "", json!([bolt()])).ok()["policy_version"], 2);
    assert_eq!(load(&app, "", json!([bolt()])).ok()["policy_version"], Value::Null);

    let rows: String = (0..600).map(|number| format!("P{number:03};KG;2,5;x-{number};a name\r\n")).collect();
    let loaded = load_csv(&app, format!("\u{feff}sku_id;uom;units.BAG;aliases.osaka;name\r\n{rows}")).ok();
    let told = ["products", "unknown_nodes", "ignored_columns"].map(|field| &loaded[field]);
    assert_eq!(json!(told), json!([601, ["osaka"], ["name"]]));
    load(&app, "?merge=true", json!([{"sku_id": "BOLT", "units": {"PAL": 480}}])).ok();
    load(&app, "", json!([{"sku_id": "P007", "remove": true}])).ok();

    let replica = app.replica();
    let products = replica.by("auditor").items("/v1/products?limit=250");
    assert_eq!((products.len(), &products[0]["units"]), (600, &json!({"CS": "12", "PAL": "480"})));
    for (query, found) in [
        ("search=m-7", json!(["BOLT"])),
        ("search=X-599", json!(["P599"])),
        ("sku_id=00bolt", json!(["BOLT"])),
        ("sku_id=M-77", json!([])),
        ("sku_id=M-77&node=memphis", json!(["BOLT"])),
    ] {
        assert_eq!(column(&replica.by("analyst").items(&format!("/v1/products?{query}")), "sku_id"), found, "{query}");
    }
    let exported = app.by("admin").request("GET", "/v1/products").header("accept", "text/csv").send().text;
    assert_eq!(load_csv(&app, exported).ok()["unchanged"], 600);
    assert_eq!(load_csv(&app, "SKU_ID,ALIASES.MEMPHIS\nBOLT,M-77").ok()["unchanged"], 1);
    assert_eq!(column(&app.by("auditor").items("/v1/audit?kind=policy"), "policy_version"), json!([1, 2, 3, 4, 5]));
    // The document has not changed, so whoever was editing it can still save.
    app.by("admin")
        .request("PUT", "/v1/policy")
        .header("if-match", &etag)
        .json(&crate::harness::usual_policy())
        .send()
        .ok();
    super::assert_verifies(&app);
}

#[test]
fn a_bad_catalog_is_refused_whole_with_its_row_and_cause() {
    let app = App::with_usual_policy();
    load(&app, "", json!([bolt(), {"sku_id": "PIN", "uom": "EA"}])).ok();
    app.ingest(json!([at("memphis", "10:00:00", "BOLT", json!({"uom": "EA"}))]));
    for (bad, cause) in [
        (json!({"sku_id": "NUT", "uom": "EA", "units": {"CS": 0}}), "must be above 0"),
        (json!({"sku_id": "NUT", "aliases": {"memphis": ["M-77"]}}), "stands for the product \"BOLT\""),
        (json!({"sku_id": "BOLT", "uom": "KG", "units": {}}), "has bookings in \"EA\""),
        (json!({"sku_id": "BOLT", "remove": true}), "cannot be removed"),
    ] {
        let refusal = load(&app, "", json!([{"sku_id": "WASHER"}, bad])).problem(422);
        assert!(refusal.starts_with("products[1]") && refusal.contains(cause), "{refusal}");
    }
    assert!(load_csv(&app, "sku_id,uom,units.CS\nA,EA,1\nB,EA,0").problem(422).starts_with("line 3"));
    assert!(load_csv(&app, format!("sku_id\n{}", "A\n".repeat(200_001))).problem(413).contains("200,000"));
    assert_eq!(app.by("admin").items("/v1/products").len(), 2);
    load(&app, "", json!([{"sku_id": "PIN", "uom": "KG"}, {"sku_id": "BOLT", "uom": "PCE"}])).ok();
    app.by_claims("admin", json!({"entities": ["us"]})).post("/v1/products", json!({"products": []})).problem(403);
}

#[test]
fn a_repairs_preview_is_bound_to_the_catalog() {
    let app = App::with_usual_policy();
    let preview = app.by("analyst").post("/v1/repairs?dry_run=true", json!({"filter": {}})).ok();
    load(&app, "", json!([bolt()])).ok();
    let request = json!({"filter": {}, "note": "set up", "preview_id": preview["preview_id"]});
    assert!(app.by("analyst").post("/v1/repairs", request).problem(409).contains("catalog"));
}
