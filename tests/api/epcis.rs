//! EPCIS capture over HTTP.

use aws_lc_rs::digest::{SHA256, digest};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    harness::*,
    submit::{app_for_examples, example},
};

const CAPTURE: &str = "/v1/epcis/capture";

fn example_text() -> String {
    std::fs::read_to_string(example("epcis.json")).unwrap()
}

/// The example's receipt, with `changes` laid over it.
fn receipt(changes: Value) -> Value {
    let mut document: Value = serde_json::from_str(&example_text()).unwrap();
    merged(document["epcisBody"]["eventList"][0].take(), changes)
}

fn dock(app: &Server) -> Client {
    app.by_claims("ingest", json!({"sources": ["hamburg"]}))
}

fn capture(app: &App, behaviour: &str, events: &[Value]) -> Value {
    let document = json!({"type": "EPCISDocument", "epcisBody": {"eventList": events}});
    dock(app)
        .request("POST", CAPTURE)
        .header("GS1-Capture-Error-Behaviour", behaviour)
        .json(&document)
        .send()
        .expect(202)
}

fn booked(app: &App) -> Vec<String> {
    let fields = ["event_type", "sku_id", "quantity", "event_ts", "fiscal_day"];
    let show = |movement: &Value| fields.iter().map(|field| movement[field].as_str().unwrap()).join(" ");
    app.movements().iter().map(show).sorted().collect()
}

#[test]
fn a_document_is_booked_once_and_its_job_is_on_every_replica() {
    let app = app_for_examples();
    let send = || dock(&app).request("POST", CAPTURE).body("application/ld+json", example_text()).send();
    let answer = send();
    let (location, replica) = (answer.header("location"), app.replica());
    let job = dock(&replica).get(location).ok();
    assert_eq!((&job, answer.header("gs1-epcis-version")), (&answer.expect(202), "2.0.0"));
    let standard = ["running", "success", "captureErrorBehaviour", "errors", "eventCount"].map(|field| &job[field]);
    assert_eq!(json!(standard), json!([false, true, "rollback", [], 2]));
    assert_eq!(job["skipped"][0]["eventID"], "urn:uuid:6f1c2d0e-5b7a-4c39-9d41-0a8e3b6c7f02");
    app.by_claims("ingest", json!({"sub": "another"})).get(location).problem(404);

    assert_eq!(send().expect(202)["reports"]["duplicate"], 2);
    let expected = [
        "receipt 09521234000174 2 2025-07-20T22:30:00Z 2025-07-21",
        "receipt 09521234000242 80.5 2025-07-20T22:30:00Z 2025-07-21",
    ];
    assert_eq!(booked(&app), expected);

    let line = json!({"sku_id": "09521234000174", "asn_id": "urn:epcglobal:cbv:bt:9521234000006:7731", "quantity": 2});
    assert_eq!(app.ingest(json!([report("erp", "2025-07-20 22:30:10", line)]))["counts"]["collapsed"], 1);
}

#[test]
fn an_auditor_gets_from_a_report_to_its_event() {
    let app = app_for_examples();
    let sent = receipt(json!({})).to_string();
    capture(&app, "rollback", &[receipt(json!({}))]);
    let hash = hex::encode(digest(&SHA256, sent.as_bytes()));
    let entries = app.by("auditor").items("/v1/audit?sku_id=09521234000174");
    assert!(entries[0].to_string().contains(&hash), "{entries:?}");
    let path = format!("/v1/audit/epcis-events/{hash}");
    assert_eq!(app.by("auditor").get(&path).text, sent);
    app.by("ingest analyst").get(&path).problem(403);
    app.by("auditor").get("/v1/audit/epcis-events/00").problem(404);
}

#[test]
fn an_invalid_event_rolls_back_the_document_unless_told_to_proceed() {
    let app = app_for_examples();
    let events = [receipt(json!({})), receipt(json!({"eventID": "urn:uuid:2", "eventTime": "yesterday"}))];
    for (behaviour, movements) in [("rollback", 0), ("proceed", 2)] {
        let job = capture(&app, behaviour, &events);
        let error = ["type", "eventIndex", "eventID"].map(|field| &job["errors"][0][field]);
        assert_eq!(
            json!([job["success"], error]),
            json!([false, ["epcisException:ValidationException", 1, "urn:uuid:2"]])
        );
        assert_eq!(app.movements().len(), movements, "{behaviour}");
    }
}

#[test]
fn an_error_declaration_withdraws_its_event_in_either_order() {
    let app = app_for_examples();
    let declaration = json!({"declarationTime": "2025-07-22T00:00:00Z", "reason": "did_not_occur"});
    for (id, declared_first) in [(json!("urn:uuid:a"), false), (json!("urn:uuid:b"), true), (json!(null), false)] {
        let event = receipt(json!({"eventID": id}));
        let mut steps = [event.clone(), merged(event, json!({"errorDeclaration": declaration}))];
        steps.rotate_left(declared_first.into());
        capture(&app, "rollback", &steps[..1]);
        assert_eq!(app.movements().len(), if declared_first { 0 } else { 2 });
        assert_eq!(capture(&app, "rollback", &steps[1..])["deadLetters"], json!([]));
        assert!(app.movements().is_empty(), "{id}");
    }
    let corrective = receipt(json!({"eventID": "urn:uuid:c", "quantityList": null}));
    capture(&app, "rollback", &[corrective]);
    assert_eq!(booked(&app), ["receipt 09521234000174 2 2025-07-20T22:30:00Z 2025-07-21"]);
}

#[test]
fn a_report_that_cannot_be_booked_waits_for_a_person() {
    let app = app_for_examples();
    let unmeasured =
        receipt(json!({"eventID": "urn:uuid:2", "epcList": null, "quantityList": [{"epcClass": "urn:x:sand"}]}));
    let job = capture(&app, "rollback", &[receipt(json!({})), unmeasured]);
    let held = &job["deadLetters"][0];
    assert_eq!(
        json!([job["success"], held["eventIndex"], held["result"]["detail"]]),
        json!([true, 1, "quantity is missing"])
    );
    assert_eq!(column(&app.by("analyst").items("/v1/dlq"), "dlq_id"), json!([held["result"]["dlq_id"]]));
}

#[test]
fn refusals_have_the_standards_status_and_type() {
    let app = app_for_examples();
    let too_many = json!({"type": "EPCISDocument", "epcisBody": {"eventList": vec![0; 50_001]}}).to_string();
    for (client, query, content_type, body, status, exception) in [
        (app.anonymous(), "", "application/json", example_text(), 401, "Security"),
        (dock(&app), "?source_node=erp", "application/json", example_text(), 403, "Security"),
        (app.by("ingest"), "", "application/json", example_text(), 400, "Validation"),
        (dock(&app), "", "application/json", "{}".into(), 400, "Validation"),
        (dock(&app), "", "application/json", too_many, 413, "CaptureLimitExceeded"),
        (dock(&app), "", "application/xml", "<epcis/>".into(), 415, "UnsupportedMediaType"),
    ] {
        let answer = client.request("POST", &format!("{CAPTURE}{query}")).body(content_type, body).send();
        assert!(!answer.problem(status).is_empty());
        assert_eq!(answer.expect(status)["type"], format!("epcisException:{exception}Exception"));
    }
    assert!(app.movements().is_empty());
    let discovery = dock(&app).request("OPTIONS", CAPTURE).send();
    assert_eq!((discovery.status, discovery.header("gs1-epcis-capture-limit")), (204, "50000"));
}
