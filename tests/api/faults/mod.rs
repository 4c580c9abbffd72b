//! A batch answered 200 is there exactly once, and any other is there whole or not at all, whatever fails.

mod backup;
mod clerk;
mod full_disk;
mod outage;
mod overload;
mod proxy;
mod replicas;
mod round;
mod shutdown;
mod stalled;
pub mod traffic;
mod volume;

use serde_json::{Value, json};

use crate::harness::{Database, Launch, Reply, Server, eventually, report, usual_policy};

fn await_ready(server: &Server) {
    eventually("readiness", || (server.anonymous().get("/readyz").status == 200).then_some(()));
}

/// A batch of one receipt, on a line of its own for each `number`.
fn receipt(number: usize) -> Value {
    json!([report("erp", "2024-07-01T10:00:00Z", json!({"asn_id": format!("A{number}")}))])
}

fn post(server: &Server, batch: Value) -> Reply {
    server.by("ingest").post("/v1/inventory/batches", batch)
}

/// A replica with the usual policy that reaches its database through a proxy.
fn behind_proxy(db: &Database) -> (Server, proxy::Proxy) {
    let proxy = proxy::Proxy::to(&db.url);
    let server = Launch::on(&proxy.url).serve();
    server.set_policy(usual_policy());
    (server, proxy)
}
