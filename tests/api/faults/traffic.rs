//! Senders that retry until they get 200, a consumer that tails the feed, and what must hold for them afterwards.

use std::{
    collections::BTreeMap,
    sync::{
        RwLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use dateline::{
    simulation::supply_chain::{Scenario, Score, SupplyChain},
    time::{Instant, SECOND},
};
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::clerk;
use crate::harness::{Client, Reply, Request, Server, eventually, merged, token};

/// 2025-05-01. No site's clocks change in the weeks after it, so every movement must end up booked.
const QUIET_SEASON: Instant = Instant(1_746_057_600 * SECOND);

pub fn policy() -> Value {
    merged(merged(SupplyChain::policy(), clerk::policy()), json!({"plants": {"plant": {"timezone": "UTC"}}}))
}

#[derive(Default)]
pub struct Traffic {
    /// Where the replicas listen now.
    pub replicas: RwLock<Vec<String>>,
    pub acknowledged: AtomicUsize,
    pub retried: AtomicUsize,
    /// The same for the clerk's acts.
    pub acts_retried: AtomicUsize,
    /// Makes the senders hang up after a few milliseconds.
    pub impatient: AtomicBool,
    /// Sends everything to the first replica. Only a lone writer keeps its caches and decides ahead of the lock.
    pub sticky: AtomicBool,
    pub ending: AtomicBool,
}

/// What one sender got a 200 for. It never sends a batch again after that, so a lost one stays lost.
#[derive(Default)]
pub struct Sent {
    chains: Vec<SupplyChain>,
    answers: Vec<Value>,
    readings_by_device: BTreeMap<String, usize>,
}

impl Traffic {
    /// Sends whole simulations, each of its own lines and with a device of its own, until the traffic ends.
    pub fn send(&self, mut rng: Rng, with_keys: bool) -> Sent {
        let mut sent = Sent::default();
        while !self.ending.load(SeqCst) {
            let scenario = Scenario { start: QUIET_SEASON, days: 20, ..Scenario::new(400, rng.u64(..)) };
            let (chain, device) = (SupplyChain::simulate(scenario), format!("press-{:x}", scenario.seed));
            let mut cycles = 0..0;
            for reports in chain.batches(rng.usize(10..100)) {
                cycles = cycles.end..cycles.end + rng.usize(1..20);
                let readings: Value = cycles.clone().map(|cycle| reading(&device, cycle)).collect();
                for (stream, body) in [("inventory", reports), ("telemetry", readings.to_string().into_bytes())] {
                    let key = with_keys.then(|| format!("{:x}", rng.u128(..)));
                    sent.answers.push(self.deliver(&mut rng, stream, &body, key.as_deref()));
                    sleep(Duration::from_millis(rng.u64(..100)));
                }
            }
            sent.readings_by_device.insert(device, cycles.end);
            sent.chains.push(chain);
        }
        sent
    }

    fn deliver(&self, rng: &mut Rng, stream: &str, body: &[u8], key: Option<&str>) -> Value {
        let answer = eventually("a batch to be taken", || {
            let mut request = self.any_replica(rng, "ingest").request("POST", &format!("/v1/{stream}/batches"));
            if let Some(key) = key {
                request = request.header("idempotency-key", key);
            }
            if self.impatient.load(SeqCst) {
                request = request.timeout(Duration::from_millis(rng.u64(1..30)));
            }
            let answer = attempt(request.header("prefer", "return=minimal").body("application/json", body.to_vec()));
            self.retried.fetch_add(answer.is_none().into(), SeqCst);
            answer
        });
        self.acknowledged.fetch_add(1, SeqCst);
        answer
    }

    /// Follows the feed across replicas by its cursor alone, and stops at its end once `finished` is set.
    pub fn consume(&self, mut rng: Rng, finished: &AtomicBool) -> Vec<Value> {
        let (mut changes, mut position) = (Vec::new(), String::new());
        loop {
            let is_last_pass = finished.load(SeqCst);
            let path = format!("/v1/inventory/changes?limit=500{position}");
            let mut page =
                eventually("the feed", || attempt(self.any_replica(&mut rng, "reader").request("GET", &path)));
            changes.append(page["items"].as_array_mut().unwrap());
            position = format!("&cursor={}", page["next_cursor"].as_str().unwrap());
            match page["has_more"].as_bool().unwrap() {
                false if is_last_pass => return changes,
                false => sleep(Duration::from_millis(20)),
                true => {}
            }
        }
    }

    pub fn any_replica(&self, rng: &mut Rng, role: &str) -> Client {
        let replicas = self.replicas.read().unwrap();
        let base_url = replicas[if self.sticky.load(SeqCst) { 0 } else { rng.usize(..replicas.len()) }].clone();
        Client { base_url, token: Some(token(role, json!({}))) }
    }
}

/// No answer and "try again later" are worth a retry. Anything else but 200 is a fault of the service.
pub fn attempt(request: Request) -> Option<Value> {
    match request.try_send().ok()? {
        reply @ Reply { status: 429 | 503, .. } => {
            assert_ne!(reply.header("retry-after"), "", "{}", reply.text);
            None
        }
        reply => Some(reply.ok()),
    }
}

fn reading(device: &str, cycle: usize) -> Value {
    let stamp = Instant(QUIET_SEASON.0 + 10 * SECOND * cycle as i64);
    json!({"plant_id": "plant", "device_id": device, "sequence_id": cycle, "local_ts": stamp, "heat": cycle % 7})
}

/// Nothing is lost or doubled, the consumer missed nothing, and the audit is gapless and verifies.
pub fn assert_intact(server: &Server, senders: Vec<Sent>, changes: &[Value]) {
    let mut truth = SupplyChain::default();
    for sent in senders {
        for answer in sent.answers {
            let stored = server.by("ingest").get(&format!("/v1/batches/{}", answer["batch_id"].as_str().unwrap()));
            assert_eq!(stored.ok()["counts"], answer["counts"]);
        }
        for (device, count) in sent.readings_by_device {
            let path = format!("/v1/telemetry/readings?plant_id=plant&device_id={device}");
            let cycles = crate::harness::column(&server.by("reader").items(&path), "sequence_id");
            assert_eq!(cycles, Value::from_iter(0..count), "{device}");
        }
        sent.chains.into_iter().for_each(|chain| truth.absorb(chain));
    }
    let ledger = server.movements();
    let simulated = ledger.iter().filter(|movement| movement["receiving_entity"] != clerk::ENTITY);
    assert_eq!(truth.score(simulated.cloned(), server.by("analyst").items("/v1/dlq?status=open")), Score::default());

    let by_id = |movement: &Value| (movement["movement_id"].to_string(), movement["event_ts"].clone());
    let mut posted = BTreeMap::new();
    for change in changes {
        let (id, instant) = by_id(&change["movement"]);
        let before = if change["kind"] == "WITHDRAWN" { posted.remove(&id) } else { posted.insert(id, instant) };
        assert_eq!(before.is_none(), change["kind"] == "BOOKED", "the feed skipped or repeated at {change}");
    }
    assert!(posted == ledger.iter().map(by_id).collect(), "the feed does not add up to the ledger");

    let numbers = server.by("auditor").walk("/v1/audit").map(|entry| entry["seq"].as_u64().unwrap()).collect_vec();
    assert!(numbers.iter().copied().eq(1..=numbers.len() as u64), "the audit has a gap");
    // On the database, so that it also compares the derived tables.
    server.cli(&["audit", "verify", "--checkpoint", &server.launch.file("checkpoint.json", checkpoint(server))]).ok();
}

pub fn checkpoint(server: &Server) -> String {
    server.by("auditor").get("/v1/audit/checkpoint").ok().to_string()
}

pub fn assert_verifies(server: &Server, checkpoint: &str) {
    let checkpoint = server.launch.file("checkpoint.json", checkpoint);
    let export = server.launch.file("export.ndjson", server.by("auditor").get("/v1/audit/export").text);
    server.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--export", &export]).ok();
}
