//! Reads are made slow by a lock on a table that only they need, so nothing here depends on the machine's speed.

use std::thread;

use serde_json::json;

use crate::harness::{App, Database, Session, eventually, report};

fn lock(db: &Database, table: &str) -> Session {
    let mut session = Session::open(&db.url);
    session.sql(&format!("BEGIN; LOCK TABLE {table}"));
    session
}

#[test]
fn slow_reads_take_turns_and_leave_room_for_everything_else() {
    let app = App::with_usual_policy();
    let held = lock(&app.db, "fx_rates");
    let waiting = "SELECT count(DISTINCT pid) FROM pg_locks WHERE relation = 'fx_rates'::regclass AND NOT granted
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    thread::scope(|scope| {
        let auditor = app.by("auditor");
        let slow = [(); 16].map(|()| auditor.clone()).map(|it| scope.spawn(move || it.get("/v1/fx-rates").status));
        let await_waiting = |wanted: fn(u32) -> bool| {
            eventually("the slow reads", || wanted(app.db.value(waiting).parse().unwrap()).then_some(()))
        };
        let held = held;
        await_waiting(|reads| reads >= 6);
        assert_eq!(app.anonymous().get("/readyz").status, 200);
        assert_eq!(app.by("reader").get("/v1/telemetry/devices").status, 200);
        let event = json!({
            "type": "ObjectEvent", "action": "OBSERVE", "bizStep": "receiving", "eventTime": "2024-07-01T10:00:00Z",
            "eventTimeZoneOffset": "+00:00", "quantityList": [{"epcClass": "urn:epc:idpat:sgtin:4012345.012345.*", "quantity": 5}],
            "bizTransactionList": [{"type": "desadv", "bizTransaction": "urn:epcglobal:cbv:bt:4012345000009:A1"}],
        });
        let document = json!({"type": "EPCISDocument", "schemaVersion": "2.0", "epcisBody": {"eventList": [event]}});
        let capture = app.by("ingest").post("/v1/epcis/capture?source_node=memphis", document);
        assert_eq!(capture.status, 202, "{}", capture.text);
        await_waiting(|reads| reads == 3);
        drop(held);
        assert_eq!(slow.map(|read| read.join().unwrap()), [200; 16]);
    });
}

#[test]
fn a_read_has_a_statement_timeout_and_says_what_to_do_when_it_strikes() {
    let app = App::start();
    app.db.sql(
        "CREATE OR REPLACE FUNCTION settled(head_seq bigint) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
             IF current_setting('statement_timeout') = '1min' THEN
                 RAISE 'canceling statement due to statement timeout' USING ERRCODE = 'query_canceled';
             END IF;
             RETURN head_seq;
         END $$",
    );
    assert!(app.by("reader").get("/v1/inventory/movements").problem(503).contains("fewer days"));
}

#[test]
fn a_database_that_cannot_be_written_is_not_ready() {
    let app = App::start();
    let set_read_only = |value: &str| {
        let mut session = Session::open(&app.db.url);
        session.sql("SET default_transaction_read_only = off");
        session.sql(&format!("ALTER DATABASE {} SET default_transaction_read_only = {value}", app.db.name));
    };
    set_read_only("on");
    app.db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'dateline'");
    eventually("reads to be served", || (app.by("reader").get("/v1/inventory/movements").status == 200).then_some(()));
    app.anonymous().get("/readyz").problem(503);
    set_read_only("off");
    eventually("readiness to return", || (app.anonymous().get("/readyz").status == 200).then_some(()));
}

#[test]
fn a_scrape_does_not_wait_for_slow_signals() {
    let app = App::with_usual_policy();
    app.ingest(json!([report("erp", "2024-07-01T10:00:00Z", json!({"quantity": -1}))]));
    let scrape = || Some(app.by("reader").get("/metrics").text).filter(|text| text.contains("dateline_signal_firing"));
    eventually("the gauges", scrape);
    let _held = lock(&app.db, "change_pages");
    assert!(scrape().expect("the last gauges are served").contains("dateline_gauges_age_seconds"));
}
