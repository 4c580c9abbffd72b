//! The inventory stream over HTTP. The rules themselves have their tests beside them.

mod audit;
mod batches;
mod causes;
mod consumer;
mod counts;
mod dead_letters;
mod explain;
mod guide;
mod movements;
mod periods;
mod policy;
mod proposals;
mod reopenings;
mod repair_steps;
mod repairs;
mod rulings;
mod signals;

use dateline::simulation::supply_chain::{Scenario, SupplyChain};
use serde_json::{Value, json};

use crate::harness::{App, Client, Reply, Server, eventually, merged, report};

/// A receipt of 10 of this SKU, on 2025-05-05 at this time in UTC.
pub fn at(node: &str, time: &str, sku: &str, changes: Value) -> Value {
    report(node, &format!("2025-05-05T{time}Z"), merged(json!({"sku_id": sku}), changes))
}

/// Memphis books 10 of this SKU, and the ERP's 11 waits.
pub fn miscount(sku: &str) -> [Value; 2] {
    [at("memphis", "10:00:00", sku, json!({})), at("erp", "10:00:05", sku, json!({"quantity": 11}))]
}

pub fn open_entries(server: &Server) -> Vec<Value> {
    server.by("analyst").items("/v1/dlq?status=open")
}

pub fn text(value: &Value) -> &str {
    value.as_str().expect("it is text")
}

pub fn rule(analyst: &Client, entry: &Value, ruling: Value) -> Reply {
    let ruling = merged(json!({"revision": entry["revision"], "note": "checked at the dock"}), ruling);
    analyst.post(&format!("/v1/dlq/{}/resolution", text(&entry["dlq_id"])), ruling)
}

/// Gives the repair's path.
pub fn start_repair(analyst: &Client, request: Value) -> String {
    let repair = analyst.post("/v1/repairs", merged(json!({"note": "the zone was wrong"}), request)).expect(202);
    format!("/v1/repairs/{}", text(&repair["repair_id"]))
}

pub fn ended(analyst: &Client, repair: &str) -> Value {
    eventually("the repair to end", || Some(analyst.get(repair).ok()).filter(|repair| repair["status"] != "running"))
}

fn send_all(server: &Server, batches: impl Iterator<Item = Vec<u8>>) {
    for batch in batches {
        let request = server.by("ingest").request("POST", "/v1/inventory/batches");
        request.header("prefer", "return=minimal").body("application/json", batch).send().ok();
    }
}

/// A service that has taken in a simulated supply chain, under its policy with `mistakes` laid over it.
fn simulated(scenario: Scenario, mistakes: Value) -> (App, SupplyChain) {
    let (app, world) = (App::with_policy(merged(SupplyChain::policy(), mistakes)), SupplyChain::simulate(scenario));
    send_all(&app, world.batches(500));
    (app, world)
}

/// The ledger without its ids, in a fixed order.
fn bookings(server: &Server) -> Vec<String> {
    let anonymous = server.movements().into_iter().map(|it| merged(it, json!({"movement_id": null})).to_string());
    itertools::sorted(anonymous).collect()
}
