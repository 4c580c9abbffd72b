//! What only a Citus cluster can show. docs/scaling.md says how to run the tests on one.

use serde_json::{Value, json};

use crate::harness::{App, Database, Launch, column, report, usual_policy};

fn receipts(node: &str, lines: std::ops::Range<u32>) -> Value {
    lines.map(|line| report(node, "2024-07-01T10:00:00Z", json!({"asn_id": line}))).collect()
}

#[test]
#[ignore = "needs Citus"]
fn a_database_in_use_is_distributed_with_its_rows() {
    let db = Database::empty();
    db.join_citus();
    let server = Launch::on(&db.url).serve();
    server.set_policy(usual_policy());
    server.ingest(receipts("erp", 0..500));
    let before = server.movements();
    for _twice in 0..2 {
        assert!(server.cli(&["distribute"]).ok().contains("are distributed"));
    }
    assert_eq!(server.movements(), before);
    assert_eq!(server.ingest(receipts("carrier", 400..600))["counts"]["collapsed"], 100);
    let rows_by_worker = db.sql(
        "SELECT nodeport, sum(result::int) FROM run_command_on_placements('line_facts', 'SELECT count(*) FROM %s') GROUP BY 1",
    );
    assert!(rows_by_worker.len() > 1 && rows_by_worker.iter().all(|row| row[1] != "0"), "{rows_by_worker:?}");
}

#[test]
#[ignore = "needs Citus"]
fn nothing_is_read_or_decided_while_a_worker_lags_behind_the_head() {
    let app = App::with_usual_policy();
    app.ingest(receipts("erp", 0..1));
    app.db.sql("UPDATE shard_heads SET seq = seq - 1 WHERE shard_key = 1");
    app.by("reader").get("/v1/inventory/changes").problem(503);
    app.by("ingest").post("/v1/inventory/batches", receipts("erp", 1..2)).problem(503);
    app.db.sql("UPDATE shard_heads SET seq = seq + 1 WHERE shard_key = 1");
    assert_eq!(column(&app.movements(), "asn_id"), json!(["0"]));
}
