//! An ERP that posts from the feed while everything else is going on.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use dateline::simulation::supply_chain::{Scenario, SupplyChain};
use serde_json::{Value, json};

use super::{ended, movements::sorted, open_entries, rule, send_all, start_repair, text};
use crate::harness::{App, Server, merged};

/// What the consumer commits in one transaction of its own.
#[derive(Default)]
struct Consumer {
    cursor: String,
    posted: BTreeMap<String, Value>,
    changes: u64,
}

impl Consumer {
    /// Posts some of a page and loses the rest, as a consumer that is killed would. False once it has caught up.
    fn run_until_killed(&mut self, server: &Server, rng: &mut fastrand::Rng) -> bool {
        let path = format!("/v1/inventory/changes?wait=1&limit={}&cursor={}", rng.usize(1..200), self.cursor);
        let page = server.by("reader").get(&path).ok();
        let changes = page["items"].as_array().unwrap();
        for change in &changes[..rng.usize(..=changes.len())] {
            self.post(change);
        }
        !changes.is_empty()
    }

    fn post(&mut self, change: &Value) {
        (self.changes, self.cursor) = (self.changes + 1, text(&change["cursor"]).into());
        assert_eq!(change["change"], self.changes);
        let (id, movement) = (text(&change["movement"]["movement_id"]), &change["movement"]);
        match text(&change["kind"]) {
            "BOOKED" => assert_eq!(self.posted.insert(id.into(), movement.clone()), None),
            "AMENDED" => {
                assert_eq!(self.posted.insert(id.into(), movement.clone()).as_ref(), Some(&change["previous"]))
            }
            _ => assert_eq!(self.posted.remove(id).as_ref(), Some(movement)),
        }
    }
}

fn rule_on_some(server: &Server) {
    for entry in open_entries(server).iter().take(8) {
        let ruling = json!({"action": "pick_winner", "report_id": entry["candidates"][0]["report_id"]});
        assert!(matches!(rule(&server.by("analyst"), entry, ruling).status, 200 | 409 | 422));
    }
}

#[test]
fn a_consumer_that_is_restarted_at_random_ends_with_exactly_the_ledger() {
    let app =
        App::with_policy(merged(SupplyChain::policy(), json!({"nodes": {"wms-osaka": {"timezone": "Asia/Dubai"}}})));
    let (replica, world) =
        (app.replica(), SupplyChain::simulate(Scenario { fault_rate: 0.05, ..Scenario::new(2400, 12) }));
    let (mut consumer, mut rng, is_quiet) = (Consumer::default(), fastrand::Rng::with_seed(1), AtomicBool::new(false));
    let servers: [&Server; 2] = [&app, &replica];
    thread::scope(|scope| {
        scope.spawn(|| {
            loop {
                let was_quiet = is_quiet.load(Ordering::SeqCst);
                if !consumer.run_until_killed(servers[rng.usize(..2)], &mut rng) && was_quiet {
                    break;
                }
            }
        });
        let writers = scope.spawn(|| {
            send_all(&app, world.batches(100).take(8));
            thread::scope(|scope| {
                scope.spawn(|| send_all(&app, world.batches(100).skip(8).step_by(2)));
                scope.spawn(|| send_all(&replica, world.batches(100).skip(9).step_by(2)));
                rule_on_some(&replica);
                app.set_policy(SupplyChain::policy());
                let repair = start_repair(&app.by("analyst"), json!({"filter": {"source_node": "wms-osaka"}}));
                rule_on_some(&app);
                assert_eq!(ended(&replica.by("analyst"), &repair)["status"], "done");
            });
        });
        let outcome = writers.join();
        is_quiet.store(true, Ordering::SeqCst);
        outcome.unwrap();
    });
    assert!(consumer.changes > consumer.posted.len() as u64 + 100, "too little was amended or withdrawn");
    assert_eq!(sorted(consumer.posted.into_values()), sorted(app.movements()));
}
