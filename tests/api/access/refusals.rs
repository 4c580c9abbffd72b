use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{App, column};

#[test]
fn a_stranger_writes_nothing_into_the_audit_and_hides_no_refusal() {
    let mut app = App::start();
    for number in 0..40 {
        app.anonymous().get(&format!("/v1/audit/epcis-events/planted-{number}?planted=1")).problem(401);
        app.by("reader").get(&format!("/v1/audit?sku_id={number}")).problem(403);
    }
    app.anonymous().get("/v1/audit/export").problem(401);
    app.by("reader").get("/v1/audit/checkpoint").problem(403);
    app.signal(Signal::SIGTERM);
    app.wait();

    let auditor = app.replica();
    let refusals = auditor.by("auditor").items("/v1/audit?kind=refusal");
    let (known, strangers): (Vec<_>, Vec<_>) = refusals.iter().partition(|entry| entry["actor"] == "tester");
    assert_eq!(
        column(strangers, "detail"),
        json!([
            "/v1/audit/epcis-events/{id} was refused with 401",
            "/v1/audit/export was refused with 401",
            "/v1/audit/epcis-events/{id} was refused with 401; further requests: 39",
        ])
    );
    assert_eq!(
        column(known[29..].iter().copied(), "detail"),
        json!([
            "/v1/audit?sku_id=29 was refused with 403",
            "/v1/audit was refused with 403; further requests: 10",
            "/v1/audit/checkpoint was refused with 403; further requests: 1",
        ])
    );
    let export = auditor.by("auditor").get("/v1/audit/export");
    assert!(export.status == 200 && !export.text.contains("planted"), "{export:?}");
}
