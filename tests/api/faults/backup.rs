//! The backup and restore that docs/operations.md describes.

use std::{path::Path, process::Command};

use serde_json::json;

use super::{
    receipt,
    traffic::{assert_verifies, checkpoint},
};
use crate::harness::{App, Database, citus_workers, report};

/// Runs the server's own version of a client program, if it is on this machine.
fn run(db: &Database, program: &str, args: &[&str]) {
    let own = Path::new(&db.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'")).join(program);
    let mut command = Command::new(if own.exists() { own } else { program.into() });
    let output = command.args(["--no-owner", "--no-privileges", "--dbname", &db.url]).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_restored_database_verifies_against_an_earlier_checkpoint_and_not_a_later_one() {
    if !citus_workers().is_empty() {
        return println!("a Citus cluster is backed up node by node, not with pg_dump");
    }
    let app = App::with_usual_policy();
    let reading =
        json!([{"plant_id": "berlin", "device_id": "D1", "sequence_id": 1, "local_ts": "2024-07-01T10:00:00"}]);
    app.ingest(receipt(1));
    app.ingest_readings(reading.clone());
    let earlier = checkpoint(&app);
    app.ingest(json!([report("memphis", "2024-07-01T10:00:00Z", json!({"asn_id": "A1", "quantity": 11}))]));
    let (ledger, disputes) = (app.movements(), app.by("analyst").items("/v1/dlq"));
    let dump = app.launch.file("dateline.dump", "");
    run(&app.db, "pg_dump", &["--format", "custom", "--file", &dump]);
    app.ingest(receipt(2));
    let later = app.launch.file("later.json", checkpoint(&app));

    let db = Database::empty();
    run(&db, "pg_restore", &["--single-transaction", &dump]);
    let restored = app.launch.clone().env("DATABASE_URL", &db.url).serve();
    assert_eq!((restored.movements(), restored.by("analyst").items("/v1/dlq")), (ledger, disputes));
    let said = restored.cli(&["audit", "verify", "--checkpoint", &later, "--database-url", &db.url]).failed();
    assert!(said.contains("NOT VERIFIED"), "{said}");

    assert_eq!(restored.ingest(receipt(1))["counts"]["duplicate"], 1);
    assert_eq!(restored.ingest_readings(reading)["counts"]["duplicate"], 1);
    assert_eq!(restored.ingest(receipt(2))["counts"]["resolved"], 1);
    assert_verifies(&restored, &earlier);
}
