//! EPCIS capture over HTTP.

use aws_lc_rs::digest::{SHA256, digest};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    faults::traffic::{assert_verifies, checkpoint},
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
fn a_corrective_event_is_not_late() {
    let app = app_for_examples();
    let pallet = |id: &str, time: &str, quantity: u32| {
        let amounts = json!([{"epcClass": "urn:x:sand", "quantity": quantity}]);
        receipt(
            json!({"eventID": id, "eventTime": format!("2025-07-{time}:00:00Z"), "epcList": null, "quantityList": amounts}),
        )
    };
    let declared = |event| merged(event, json!({"errorDeclaration": {"reason": "incorrect_data"}}));
    capture(&app, "rollback", &[pallet("a", "20T10", 1), pallet("b", "21T10", 2), pallet("c", "22T10", 3)]);
    capture(&app, "rollback", &[pallet("a2", "19T10", 4), declared(pallet("a", "20T10", 1))]);
    capture(&app, "rollback", &[declared(pallet("b", "21T10", 2))]);
    capture(&app, "rollback", &[pallet("b2", "21T09", 5)]);
    assert_eq!(
        app.movements().iter().map(|it| it["quantity"].as_str().unwrap()).sorted().collect_vec(),
        ["3", "4", "5"]
    );
    assert!(app.by("analyst").items("/v1/dlq?status=open").is_empty());
}

#[test]
fn a_pallet_is_shipped_in_xml_partly_voided_and_received_under_its_order() {
    let app = app_for_examples();
    let (pallet, bolt) = ("urn:epc:id:sscc:9521234.0000000001", "urn:epc:id:sgtin:9521234.000017");
    let event = |kind: &str, hour: u8, step: &str, fields: &str| {
        format!(
            "<{kind}><eventTime>2025-07-20T{hour}:00:00Z</eventTime><eventTimeZoneOffset>+02:00</eventTimeZoneOffset>\
             <action>ADD</action><bizStep>urn:epcglobal:cbv:bizstep:{step}</bizStep>{fields}</{kind}>"
        )
    };
    let send = |events: &[&str]| {
        let (start, end) = (
            "<?xml version='1.0' encoding='ISO-8859-1'?><EPCISDocument><EPCISBody><EventList>",
            "</EventList></EPCISBody></EPCISDocument>",
        );
        let body = encoding_rs::WINDOWS_1252.encode(&format!("{start}{}{end}", events.concat())).0.into_owned();
        app.by("ingest")
            .request("POST", &format!("{CAPTURE}?source_node=erp"))
            .body("text/xml", body)
            .send()
            .expect(202)
    };
    let serials = (1..=3).map(|serial| format!("<epc>{bolt}.{serial}</epc>")).join("");
    let packing = event(
        "AggregationEvent",
        10,
        "packing",
        &format!("<parentID>{pallet}</parentID><childEPCs>{serials}</childEPCs>"),
    );
    let shipment = format!(
        "<epcList><epc>{pallet}</epc></epcList><bizTransactionList><bizTransaction type='desadv'>Ö1</bizTransaction></bizTransactionList>"
    );
    let (shipping, departing) =
        (event("ObjectEvent", 11, "shipping", &shipment), event("ObjectEvent", 12, "departing", &shipment));

    assert!(
        send(&[&shipping])["deadLetters"][0]["result"]["detail"].as_str().unwrap().contains("what this SSCC holds")
    );
    let job = send(&[&packing]);
    let stored = format!("/v1/audit/epcis-events/{}", job["skipped"][0]["sha256"].as_str().unwrap());
    assert_eq!(app.by("auditor").get(&stored).text, packing);
    assert_eq!(send(&[&packing, &shipping, &departing])["reports"]["duplicate"], 1);
    send(&[&event("ObjectEvent", 13, "void_shipping", &format!("<epcList><epc>{bolt}.3</epc></epcList>"))]);
    let order = json!([{"type": "po", "bizTransaction": "P1"}]);
    let items = json!([format!("{bolt}.1"), format!("{bolt}.2")]);
    capture(&app, "rollback", &[receipt(json!({"epcList": items, "quantityList": null, "bizTransactionList": order}))]);

    let show = |movement: &Value| {
        ["event_type", "asn_id", "sku_id", "quantity"].map(|field| movement[field].as_str().unwrap()).join(" ")
    };
    let expected = ["dispatch Ö1 09521234000174 -1", "dispatch Ö1 09521234000174 3", "receipt Ö1 09521234000174 2"];
    assert_eq!(app.movements().iter().map(show).sorted().collect_vec(), expected);
    assert!(app.by("analyst").items("/v1/dlq?status=open").is_empty());
    assert_verifies(&app, &checkpoint(&app));
}

#[test]
fn an_event_that_the_first_release_booked_is_known_when_it_comes_again() {
    let app = app_for_examples();
    let pallet = "urn:epc:id:sscc:9521234.0000000001";
    // This is the report that dateline 0.1 made of the event.
    let line = json!({"sku_id": pallet, "asn_id": "urn:epcglobal:cbv:bt:9521234000006:7731", "quantity": "1", "event_id": "old"});
    app.ingest(json!([report("hamburg", "2025-07-20T22:30:00Z", line)]));
    let old = receipt(json!({"eventID": "old", "epcList": [pallet], "quantityList": null}));
    let packing = json!({"eventID": "p", "type": "AggregationEvent", "bizStep": "packing", "parentID": pallet});
    let job = capture(&app, "rollback", &[receipt(packing), old.clone()]);
    assert_eq!((&job["reports"]["duplicate"], app.movements().len()), (&json!(1), 1));
    capture(&app, "rollback", &[merged(old, json!({"errorDeclaration": {}}))]);
    assert!(app.movements().is_empty());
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
        (dock(&app), "", "application/xml", "<epcis/>".into(), 400, "Validation"),
        (dock(&app), "", "text/csv", "a,b".into(), 415, "UnsupportedMediaType"),
    ] {
        let answer = client.request("POST", &format!("{CAPTURE}{query}")).body(content_type, body).send();
        assert!(!answer.problem(status).is_empty());
        assert_eq!(answer.expect(status)["type"], format!("epcisException:{exception}Exception"));
    }
    assert!(app.movements().is_empty());
    let discovery = dock(&app).request("OPTIONS", CAPTURE).send();
    assert_eq!((discovery.status, discovery.header("gs1-epcis-capture-limit")), (204, "50000"));
}
