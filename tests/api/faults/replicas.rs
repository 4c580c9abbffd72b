//! Three replicas on one database, with no sticky routing.

use std::thread;

use itertools::Itertools;
use serde_json::json;

use super::{post, receipt};
use crate::harness::{Database, Launch, Server, column, merged, report, usual_policy};

/// All started at once, on an empty database, with one policy file.
fn three(db: &Database) -> [Server; 3] {
    let launch = Launch::on(&db.url);
    let policy = launch.file("policy.json", usual_policy().to_string());
    let launch = launch.arg("--policy").arg(policy);
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(|| launch.clone().serve())).map(|start| start.join().unwrap()))
}

#[test]
fn they_migrate_once_and_each_sees_what_the_others_wrote() {
    let db = Database::fresh();
    let [a, b, c] = three(&db);
    assert_eq!(db.value("SELECT count(*) FROM policies"), "1");

    // `a` has the line in its cache when `b` changes it.
    let from = |node: &str| json!([report(node, "2024-07-01T10:00:00Z", json!({}))]);
    assert_eq!(a.ingest(from("carrier"))["counts"]["resolved"], 1);
    assert_eq!(b.ingest(from("memphis"))["counts"]["resolved"], 1);
    assert_eq!(a.ingest(from("erp"))["counts"]["collapsed"], 1);
    assert_eq!(a.ingest(from("memphis"))["counts"]["duplicate"], 1);
    assert_eq!(column(&c.movements(), "winner_node"), json!(["memphis"]));

    let feed = json!({"constants": {"source_node": "new"}});
    c.set_policy(merged(usual_policy(), json!({"nodes": {"new": {"trust_rank": 1}}, "feeds": {"new": feed}})));
    assert_eq!(a.ingest(from("new"))["counts"]["collapsed"], 1);
    let unnamed = json!([report("", "2024-07-01T10:00:00Z", json!({"source_node": null, "asn_id": "A2"}))]);
    assert_eq!(b.by("ingest").post("/v1/inventory/batches?feed=new", unnamed).ok()["counts"]["resolved"], 1);
}

#[test]
fn the_same_batch_sent_to_all_at_once_counts_once() {
    let db = Database::fresh();
    let replicas = three(&db);
    let to_all = |send: &(dyn Fn(&Server) -> serde_json::Value + Sync)| {
        thread::scope(|scope| replicas.each_ref().map(|it| scope.spawn(|| send(it))).map(|sent| sent.join().unwrap()))
    };
    for number in 0..10 {
        let answers = to_all(&|replica| post(replica, receipt(number)).ok());
        let resolved = answers.iter().map(|answer| answer["counts"]["resolved"].as_u64().unwrap());
        assert_eq!(resolved.sorted().collect_vec(), [0, 0, 1]);

        let answers = to_all(&|replica| {
            let request = replica.by("ingest").request("POST", "/v1/inventory/batches");
            request.header("idempotency-key", &number.to_string()).json(&receipt(100 + number)).send().ok()
        });
        assert!(answers.iter().all_equal() && answers[0]["counts"]["resolved"] == 1, "{answers:?}");
    }
    assert_eq!(db.value("SELECT count(*) FROM movements"), "20");
}
