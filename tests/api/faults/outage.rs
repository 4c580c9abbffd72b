//! The database goes away, loudly or silently, and comes back.

use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{
    await_ready, behind_proxy, post,
    proxy::{Commit, Flow},
    receipt,
};
use crate::harness::{Database, Launch, Reply, column, eventually};

#[track_caller]
fn assert_unavailable(reply: Reply) {
    assert!(reply.problem(503).contains("try again"));
    assert_eq!(reply.header("retry-after"), "1");
}

#[test]
fn while_the_database_is_away_the_answer_is_503_and_then_it_recovers() {
    let db = Database::fresh();
    let (server, proxy) = behind_proxy(&db);
    for (number, flow) in [Flow::Down, Flow::Stalled].into_iter().enumerate() {
        proxy.set(flow);
        assert_unavailable(post(&server, receipt(number)));
        eventually("the outage to be noticed", || (server.log().matches("is away").count() > number).then_some(()));
        assert_unavailable(post(&server, receipt(number)));
        assert_unavailable(server.by("reader").get("/v1/inventory/movements"));
        assert_unavailable(server.anonymous().get("/readyz"));
        assert_eq!(server.anonymous().get("/healthz").status, 200);
        assert_eq!(server.by("reader").get("/metrics").status, 200);

        proxy.set(Flow::Open);
        await_ready(&server);
        assert_eq!(post(&server, receipt(number)).ok()["counts"]["resolved"], 1);
    }
    assert_eq!(server.movements().len(), 2);
}

#[test]
fn connections_that_go_silent_for_good_are_replaced() {
    let db = Database::fresh();
    let (server, proxy) = behind_proxy(&db);
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| server.movements())));
    proxy.strand();
    eventually("the outage to pass", || server.log().contains("is back").then_some(()));
    assert_eq!(post(&server, receipt(1)).ok()["counts"]["resolved"], 1);
    await_ready(&server);
}

#[test]
fn a_commit_of_unknown_outcome_is_503_and_its_retry_gets_the_true_answer() {
    let db = Database::fresh();
    let (server, proxy) = behind_proxy(&db);
    for (number, commit) in [Commit::Unsent, Commit::Unanswered].into_iter().enumerate() {
        let send = || {
            let request = server.by("ingest").request("POST", "/v1/inventory/batches");
            request.header("idempotency-key", &number.to_string()).json(&receipt(number)).send()
        };
        thread::scope(|scope| {
            let first = proxy.hold(commit, || scope.spawn(send));
            let stored = (number + usize::from(commit == Commit::Unanswered)).to_string();
            eventually("the outcome", || (db.value("SELECT count(*) FROM movements") == stored).then_some(()));
            proxy.cut();
            assert_unavailable(first.join().unwrap());
        });
        assert_eq!(send().ok()["counts"]["resolved"], 1);
    }
    assert_eq!(db.value("SELECT count(*) FROM audit_entries WHERE kind = 'report'"), "2");
}

#[test]
fn a_replica_frozen_with_the_lock_is_thrown_out_and_its_batch_with_it() {
    let db = Database::fresh();
    let (frozen, proxy) = behind_proxy(&db);
    let other = Launch::on(&db.url).serve();
    thread::scope(|scope| {
        let stuck = proxy.hold(Commit::Unsent, || scope.spawn(|| post(&frozen, receipt(1))));
        frozen.signal(Signal::SIGSTOP);
        let taken = post(&other, receipt(2));
        frozen.signal(Signal::SIGCONT);
        proxy.release();
        assert_eq!(taken.ok()["counts"]["resolved"], 1);
        assert_unavailable(stuck.join().unwrap());
    });
    assert!(other.log().contains("had gone silent"));
    await_ready(&frozen);
    assert_eq!(column(&frozen.movements(), "asn_id"), json!(["A2"]));
    assert_eq!(post(&frozen, receipt(1)).ok()["counts"]["resolved"], 1);
}
