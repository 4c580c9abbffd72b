use serde_json::json;

use crate::harness::{App, merged, report, usual_policy};

#[test]
fn a_confined_token_reads_only_the_nodes_and_feeds_that_concern_it_and_saving_keeps_the_rest() {
    let whole = merged(
        usual_policy(),
        json!({
            "nodes": {"hamburg": {"receiving_entity": "de"}, "erp": {"receiving_entity": "us"}},
            "feeds": {
                "plain": {"columns": {"sku_id": "Item"}},
                "theirs": {"constants": {"source_node": "memphis"}},
                "their-plant": {"constants": {"plant_id": "chicago"}},
            },
        }),
    );
    let app = App::with_policy(whole);
    let before = app.by("admin").get("/v1/policy").ok();
    app.ingest(json!([report("erp", "2024-07-01T10:00:00Z", json!({"receiving_entity": "de"}))]));

    let local = app.by_claims("admin", json!({"entities": ["de"]}));
    let seen = local.get("/v1/policy").ok();
    let names = |section: &str| json!(seen[section].as_object().unwrap().keys().collect::<Vec<_>>());
    assert_eq!((names("nodes"), names("feeds")), (json!(["erp", "hamburg"]), json!(["plain"])));
    assert_eq!(local.items("/v1/policy/versions")[0]["policy"], seen);
    assert!(!seen.to_string().contains("\"us\""), "{seen}");

    let change = json!({"entities": {"de": {"max_transit_days": 9}}});
    local.put("/v1/policy", merged(seen.clone(), change.clone())).ok();
    assert_eq!(app.by("admin").get("/v1/policy").ok(), merged(before, change));
    local.put("/v1/policy", merged(seen, json!({"nodes": {"erp": {"trust_rank": 99}}}))).problem(403);
}
