use std::{io::Write, thread};

use dateline::simulation::supply_chain::{Scenario, SupplyChain};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{at, miscount, open_entries, send_all, text};
use crate::harness::{App, Client, Reply, column};

const BATCHES: &str = "/v1/inventory/batches";

fn post_with(sender: &Client, header: (&str, &str), body: &Value) -> Reply {
    sender.request("POST", BATCHES).header(header.0, header.1).json(body).send()
}

fn one_of_each() -> Value {
    let [booked, disputed] = miscount("S1");
    json!([booked, at("carrier", "10:00:09", "S1", json!({})), booked, disputed, "no record"])
}

#[test]
fn the_answer_accounts_for_every_record() {
    let app = App::with_usual_policy();
    let answer = app.ingest(one_of_each());
    assert_eq!(
        answer["counts"],
        json!({"received": 5, "resolved": 1, "collapsed": 1, "duplicate": 1, "dead_lettered": 2, "skipped": 0})
    );
    let results = answer["results"].as_array().unwrap();
    let movement = &app.movements()[0]["movement_id"];
    assert_eq!(
        results[0],
        json!({"index": 0, "resolve_status": "RESOLVED", "event_ts": "2025-05-05T10:00:00Z", "fiscal_day": "2025-05-05",
            "movement_id": movement})
    );
    assert_eq!(column(&results[1..3], "movement_id"), json!([movement, movement]));
    assert_eq!(column(&results[3..], "failure_reason"), json!(["DUP_PAYLOAD_DIVERGENT", "INVALID_RECORD"]));
    assert!(results[3..].iter().all(|result| result["detail"].is_string()));
    let entries = open_entries(&app);
    assert_eq!(column(&entries, "dlq_id"), column(&results[3..], "dlq_id"));
    assert_eq!((&entries[1]["sku_id"], &entries[1]["candidates"][0]["raw"]), (&Value::Null, &json!("\"no record\"")));
    assert_eq!(app.ingest(json!([]))["counts"]["received"], 0);
}

#[test]
fn every_format_says_the_same_plain_or_gzipped() {
    let app = App::with_usual_policy();
    let record = at("erp", "10:00:00", "S1", json!({}));
    let csv = "sku_id,asn_id,event_type,source_node,event_ts,quantity\nS1,A1,Receipt,erp,2025-05-05 10:00,10.0\n";
    let bodies = [
        ("application/json", json!([record]).to_string()),
        ("application/json; charset=utf-8", json!({"events": [record]}).to_string()),
        ("application/x-ndjson", format!("{record}\n")),
        ("text/csv", csv.to_owned()),
    ];
    let mut statuses = Vec::new();
    for (media_type, body) in bodies {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(body.as_bytes()).unwrap();
        for (encoding, bytes) in [("identity", body.into_bytes()), ("gzip", packed.finish().unwrap())] {
            let request = app.by("ingest").request("POST", BATCHES).header("content-encoding", encoding);
            statuses.push(request.body(media_type, bytes).send().ok()["results"][0]["resolve_status"].take());
        }
    }
    assert_eq!(statuses[0], "RESOLVED");
    assert_eq!(statuses[1..], ["DUPLICATE"; 7]);
}

#[test]
fn numbers_keep_their_digits() {
    let app = App::with_usual_policy();
    let body = r#"[{"sku_id": 12345678901234567890123, "asn_id": 1.10, "event_type": "receipt", "source_node": "erp",
        "event_ts": "2025-05-05T10:00:00.123456Z", "quantity": 9007199254740993.000000001}]"#;
    app.by("ingest").request("POST", BATCHES).body("application/json", body).send().ok();
    let movement = &app.movements()[0];
    let found = ["sku_id", "asn_id", "quantity", "event_ts"].map(|field| text(&movement[field]));
    assert_eq!(found, ["12345678901234567890123", "1.10", "9007199254740993.000000001", "2025-05-05T10:00:00.123456Z"]);
}

#[test]
fn a_dry_run_answers_the_same_and_leaves_no_trace() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("carrier", "10:00:01", "S1", json!({"event_id": "c"}))]));
    let (sender, head) = (app.by("ingest"), app.db.sql("TABLE head"));
    let trial = sender.request("POST", &format!("{BATCHES}?dry_run=true")).header("idempotency-key", "k");
    let trial = trial.json(&one_of_each()).send().ok();
    assert_eq!((app.db.sql("TABLE head"), &trial["batch_id"]), (head, &Value::Null));
    assert_eq!(column(&app.movements(), "winner_node"), json!(["carrier"]));

    let real = post_with(&sender, ("idempotency-key", "k"), &one_of_each()).ok();
    assert_eq!((&trial["counts"], &trial["results"]), (&real["counts"], &real["results"]));
    assert!(real["batch_id"].is_string());
}

#[test]
fn a_minimal_answer_has_only_the_dead_letters() {
    let app = App::with_usual_policy();
    let answer = post_with(&app.by("ingest"), ("prefer", "wait=5, return=minimal"), &one_of_each()).ok();
    assert_eq!(column(answer["results"].as_array().unwrap(), "index"), json!([3, 4]));
    assert_eq!(answer["counts"]["received"], 5);
}

#[test]
fn an_idempotency_key_belongs_to_one_sender_and_one_body() {
    let mut app = App::with_usual_policy();
    let key = ("idempotency-key", "monday");
    let answers: Vec<_> = thread::scope(|scope| {
        let racing = [(); 4].map(|()| scope.spawn(|| post_with(&app.by("ingest"), key, &one_of_each()).ok()));
        racing.map(|sender| sender.join().unwrap()).into()
    });
    app.restart();
    let first = post_with(&app.by("ingest"), key, &one_of_each()).ok();
    assert!(answers.iter().all(|answer| *answer == first) && first["counts"]["resolved"] == 1);
    assert_eq!(app.by("auditor").items("/v1/audit?kind=report").len(), 5);

    let other = json!(miscount("S2"));
    assert!(post_with(&app.by("ingest"), key, &other).problem(422).contains("Idempotency-Key"));
    assert_eq!(app.movements().len(), 1);
    assert_eq!(
        post_with(&app.by_claims("ingest", json!({"sub": "another"})), key, &other).ok()["counts"]["resolved"],
        1
    );
}

#[test]
fn only_its_sender_looks_a_batch_up() {
    let app = App::with_usual_policy();
    let answer = app.ingest(one_of_each());
    app.ingest(json!([at("hamburg", "10:00:00", "S1", json!({"quantity": 12}))]));
    let path = format!("/v1/batches/{}", text(&answer["batch_id"]));
    assert_eq!(app.by("ingest").get(&path).ok(), answer);
    app.by_claims("ingest", json!({"sub": "another"})).get(&path).problem(404);
    for id in ["1", "3", "999", "x", "18446744073709551615"] {
        app.by("ingest").get(&format!("/v1/batches/{id}")).problem(404);
    }
}

#[test]
fn a_request_that_cannot_be_read_is_refused_with_its_cause() {
    let app = App::with_usual_policy();
    let sender = app.by("ingest");
    assert!(sender.post(&format!("{BATCHES}?dryrun=true"), one_of_each()).problem(400).contains("dryrun"));
    assert!(sender.post(&format!("{BATCHES}?feed=retail"), one_of_each()).problem(400).contains("retail"));
    assert!(post_with(&sender, ("content-encoding", "gzip"), &one_of_each()).problem(400).contains("gzip"));
    post_with(&sender, ("content-encoding", "br"), &one_of_each()).problem(415);
    sender.request("POST", BATCHES).body("application/xml", "<a/>").send().problem(415);
    sender.request("POST", BATCHES).body("application/json", "[{").send().problem(400);
    sender.get(BATCHES).problem(405);
    sender.get("/v1/inventory").problem(404);
    assert_eq!(app.by("auditor").items("/v1/audit?kind=report").len(), 0);
}

#[test]
fn senders_who_race_with_the_same_reports_book_each_movement_once() {
    let app = App::with_policy(SupplyChain::policy());
    let world = SupplyChain::simulate(Scenario { fault_rate: 0.0, ..Scenario::new(1200, 3) });
    thread::scope(|scope| {
        for size in [70, 100, 100, 130] {
            let (app, world) = (&app, &world);
            scope.spawn(move || send_all(app, world.batches(size)));
        }
    });
    assert_eq!(world.score(app.movements(), super::open_entries(&app)), Default::default());
    let seqs = column(&app.by("auditor").items("/v1/audit"), "seq");
    assert!(seqs.as_array().unwrap().iter().zip(1..).all(|(seq, expected)| *seq == expected));
}
