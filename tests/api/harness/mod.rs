//! Gives each test a running service on a fresh database.
//!
//! ```ignore
//! let app = App::with_usual_policy();
//! let answer = app.ingest(json!([report("memphis", "2024-07-01T10:00:00", json!({"quantity": 5}))]));
//! let movements = app.by("reader").items("/v1/inventory/movements?sku_id=S1");
//! app.by("reader").get("/v1/audit").problem(403);
//! ```

mod client;
mod database;
mod release;
mod server;

use std::{
    ops::{Deref, DerefMut},
    thread::sleep,
    time::{Duration, Instant},
};

pub use client::{Client, Reply, Request, token};
pub use database::{Database, Session, citus_workers, with_database};
pub use release::Release;
use serde_json::{Value, json};
pub use server::{Finished, Launch, Server};
use tempfile::TempDir;

pub const JWT_SECRET: &str = "a secret that only the tests know, and long enough";

/// One replica and its database. It has every method of `Server`.
pub struct App {
    server: Server,
    pub db: Database,
}

impl App {
    /// With no policy.
    pub fn start() -> Self {
        Self::start_with(|launch| launch)
    }

    /// As in `App::start_with(|launch| launch.env("DATELINE_X", "1").arg("--policy").arg(path))`.
    pub fn start_with(adjust: impl FnOnce(Launch) -> Launch) -> Self {
        let db = Database::fresh();
        Self { server: adjust(Launch::on(&db.url)).serve(), db }
    }

    pub fn with_policy(policy: Value) -> Self {
        let app = Self::start();
        app.set_policy(policy);
        app
    }

    pub fn with_usual_policy() -> Self {
        Self::with_policy(usual_policy())
    }
}

impl Deref for App {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl DerefMut for App {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.server
    }
}

pub fn usual_policy() -> Value {
    json!({
        "inventory": {"default_entity": "us"},
        "nodes": {
            "memphis": {"trust_rank": 30, "timezone": "America/Chicago"},
            "hamburg": {"trust_rank": 30, "timezone": "Europe/Berlin"},
            "erp": {"trust_rank": 20, "timezone": "UTC"},
            "carrier": {"trust_rank": 10, "timezone": "Europe/London"},
        },
        "entities": {
            "us": {"fiscal_zone": "America/Chicago", "currency": "USD"},
            "de": {"fiscal_zone": "Europe/Berlin", "currency": "EUR"},
        },
        "plants": {"berlin": {"timezone": "Europe/Berlin"}, "chicago": {"timezone": "America/Chicago"}},
    })
}

/// A receipt of 10 on the line S1, A1, with `changes` laid over it.
pub fn report(node: &str, stamp: &str, changes: Value) -> Value {
    let usual = json!({
        "sku_id": "S1", "asn_id": "A1", "event_type": "receipt", "source_node": node, "event_ts": stamp, "quantity": 10,
    });
    merged(usual, changes)
}

/// Lays `changes` over `base` at every depth. A null removes its field.
pub fn merged(base: Value, changes: Value) -> Value {
    let (mut fields, changes) = match (base, changes) {
        (Value::Object(fields), Value::Object(changes)) => (fields, changes),
        (_, replacement) => return replacement,
    };
    for (name, change) in changes {
        let old = fields.remove(&name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name, merged(old, change));
        }
    }
    fields.into()
}

/// One field of each item, as a JSON array to compare with `json!([…])`.
pub fn column<'a>(items: impl IntoIterator<Item = &'a Value>, field: &str) -> Value {
    items.into_iter().map(|item| item[field].clone()).collect()
}

/// Polls until `attempt` gives a value. The limit is generous, since it only ends a test that has already failed.
#[track_caller]
pub fn eventually<T>(awaited: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {awaited}");
        sleep(Duration::from_millis(20));
    }
}

/// A folder that is removed when dropped.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("dateline-test-").tempdir().unwrap()
}
