use serde_json::json;

use super::at;
use crate::harness::{App, Database, Launch, column, merged, usual_policy};

#[test]
fn what_is_left_out_takes_its_default() {
    let app = App::start();
    let stored = app.set_policy(json!({}));
    let defaults = json!({"dedup_tolerance_s": 60, "tie_break": "earliest", "duplicate_window_s": 5_184_000,
        "level_event_types": ["count"], "max_transit_days": 60, "conflict_alert_pct": 1.0});
    assert_eq!(stored["inventory"], defaults);
    assert_eq!(app.by("analyst").get("/v1/policy").ok(), stored);
    let stored = app.set_policy(usual_policy());
    assert_eq!(app.set_policy(stored.clone()), stored);
}

#[test]
fn a_bad_policy_is_refused_by_the_name_of_its_field() {
    let app = App::with_usual_policy();
    let mistakes = [
        (json!({"inventroy": {}}), "inventroy"),
        (json!({"inventory": {"dedup_tolerance_s": 301}}), "inventory.dedup_tolerance_s"),
        (json!({"inventory": {"dedup_tolerance_s": -1}}), "inventory.dedup_tolerance_s"),
        (json!({"inventory": {"tie_break": "first"}}), "inventory.tie_break"),
        (json!({"inventory": {"conflict_alert_pct": 0.05}}), "inventory.conflict_alert_pct"),
        (json!({"inventory": {"watermark": "2026-01-01 00:00"}}), "inventory.watermark"),
        (json!({"inventory": {"default_entity": "fr"}}), "inventory.default_entity"),
        (json!({"nodes": {"erp": {"trust_rank": null}}}), "trust_rank"),
        (json!({"nodes": {"erp": {"time_zone": "UTC"}}}), "nodes.erp.time_zone"),
        (json!({"nodes": {"erp": {"timezone": "CST"}}}), "nodes.erp.timezone"),
        (json!({"entities": {"us": {"fiscal_zone": "+02:00"}}}), "entities.us.fiscal_zone"),
        (json!({"entities": {"us": {"closed_through": "2025-02-30"}}}), "entities.us.closed_through"),
        (
            json!({"plants": {"berlin": {"shifts": [{"name": "a", "start": "25:00", "end": "06:00"}]}}}),
            "shifts[0].start",
        ),
        (json!({"feeds": {"retail": {"columns": {"sku": "StockCode"}}}}), "feeds.retail.columns.sku"),
    ];
    for (mistake, field) in mistakes {
        let detail = app.by("admin").put("/v1/policy", merged(usual_policy(), mistake)).problem(422);
        assert!(detail.contains(field), "{detail} does not name {field}");
    }
    assert_eq!(app.by("auditor").items("/v1/policy/versions").len(), 1);
}

#[test]
fn if_match_guards_against_a_lost_update_and_every_version_is_kept() {
    let app = App::with_usual_policy();
    let read = app.by("admin").get("/v1/policy");
    let put = |sub: &str, days: u32| {
        let request = app.by_claims("admin", json!({"sub": sub})).request("PUT", "/v1/policy");
        let changed = merged(read.ok(), json!({"inventory": {"max_transit_days": days}}));
        request.header("if-match", read.header("etag")).json(&changed).send()
    };
    assert_eq!(put("first", 7).header("etag"), "\"2\"");
    assert!(put("second", 8).problem(412).contains("If-Match"));

    let versions = app.by("auditor").items("/v1/policy/versions?limit=1");
    assert_eq!(column(&versions, "actor"), json!(["tester", "first"]));
    assert_eq!(column(versions.iter().map(|it| &it["policy"]["inventory"]), "max_transit_days"), json!([60, 7]));
    assert_eq!(column(&app.by("auditor").items("/v1/audit?kind=policy"), "seq"), column(&versions, "seq"));
}

#[test]
fn a_policy_file_is_stored_only_when_it_has_changed() {
    let db = Database::fresh();
    let launch = Launch::on(&db.url);
    let file = launch.file("policy.toml", "[nodes.erp]\ntrust_rank = 20\n");
    let mut server = launch.clone().arg("--policy").arg(&file).serve();
    server.set_policy(usual_policy());
    server.restart();
    assert_eq!(server.ingest(json!([at("memphis", "10:00:00", "S1", json!({}))]))["counts"]["resolved"], 1);

    launch.file("policy.toml", "[nodes.erp]\ntrust_rank = 21\n");
    server.restart();
    assert_eq!(server.by("admin").get("/v1/policy").ok()["nodes"], json!({"erp": {"trust_rank": 21}}));
    assert_eq!(server.by("auditor").items("/v1/policy/versions").len(), 3);

    let bad = launch.file("bad.json", r#"{"nodes": {"erp": {"trust_rank": 1, "timezone": "Mars/Olympus"}}}"#);
    assert!(
        launch.run(&["serve", "--listen", "127.0.0.1:0", "--policy", &bad]).failed().contains("nodes.erp.timezone")
    );
}
