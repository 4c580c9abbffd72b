//! The register of files, feeds that fall silent, and previews.

use aws_lc_rs::digest;
use serde_json::{Value, json};

use crate::harness::*;

const HEADER: &str = "sku_id,asn_id,event_type,source_node,event_ts,quantity";

fn rows(skus: std::ops::Range<u32>) -> String {
    skus.fold(format!("{HEADER}\n"), |text, sku| text + &format!("S{sku},A1,receipt,erp,2025-07-01 10:00,40\n"))
}

fn post(client: &Client, query: &str, csv: impl Into<String>) -> Reply {
    client.request("POST", &format!("/v1/inventory/batches?{query}")).body("text/csv", csv.into()).send()
}

#[test]
fn a_submitted_file_is_one_upload_that_leads_to_its_rows() {
    let app = App::with_usual_policy();
    let text = rows(0..4) + "S9,A1,receipt,erp,never,40\nTotal,,,,,200\n";
    app.cli(&["submit", "--url", &app.url, "--batch-size", "2", &app.launch.file("july.csv", &text)]);
    app.cli(&["submit", "--url", &app.url, "--dry-run", &app.launch.file("tried.csv", rows(5..6))]).ok();
    app.cli(&["submit", "--url", &app.url, &app.launch.file("empty.csv", HEADER)]).ok();
    app.ingest(json!([report("erp", "2025-07-01T10:00:00Z", json!({}))]));

    let uploads = app.by("reader").items("/v1/uploads?limit=1");
    assert_eq!(column(&uploads, "name"), json!(["empty.csv", "july.csv"]));
    let july = &uploads[1];
    let expected = json!({
        "sha256": hex::encode(digest::digest(&digest::SHA256, text.as_bytes())),
        "sender": "dateline-submit",
        "complete": true,
        "counts": {"received": 5, "resolved": 4, "collapsed": 0, "duplicate": 0, "dead_lettered": 1, "skipped": 1},
    });
    assert_eq!((&merged(july.clone(), expected), july["batches"].as_array().unwrap().len()), (july, 3));

    let path = format!("/v1/uploads/{}", july["upload_id"].as_str().unwrap());
    assert_eq!(&app.by("reader").get(&path).ok(), july);
    let all = app.by("analyst").items(&format!("{path}/rows?limit=3"));
    assert_eq!(column(&all, "line"), json!([2, 3, 4, 5, 6]));
    let held = app.by("analyst").items(&format!("{path}/rows?resolve_status=DEAD_LETTERED"));
    assert_eq!(column(&held, "raw"), json!(["S9,A1,receipt,erp,never,40"]));
    let checkpoint = app.launch.file("checkpoint.json", app.by("auditor").get("/v1/audit/checkpoint").text);
    app.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--database-url", &app.db.url]).ok();
}

#[test]
fn an_upload_is_unfinished_until_its_last_part_or_a_whole_second_sending() {
    let app = App::with_usual_policy();
    let (sender, unfinished) = (app.by("ingest"), || app.by("reader").items("/v1/uploads?complete=false").len());
    post(&sender, "upload=a&part=1&more=true", rows(0..1)).ok();
    post(&sender, "upload=a&part=3", rows(2..3)).ok();
    assert_eq!(unfinished(), 1);
    let again = post(&sender, "upload=a&part=1&more=true", rows(0..1)).ok();
    assert_eq!(unfinished(), 2);
    post(&sender, "upload=a&part=2", rows(1..3)).ok();
    assert_eq!(unfinished(), 0);
    // A program that cuts its files and does not number the parts.
    post(&sender, "upload=b", rows(3..4)).ok();
    post(&sender, "upload=b", rows(4..5)).ok();

    let uploads = app.by("reader").items("/v1/uploads");
    assert_eq!(column(&uploads, "complete"), json!([true, true, false]));
    assert_eq!(column(&uploads, "sent_again"), json!([null, null, again["batch_id"]]));
    assert_eq!(uploads.iter().map(|it| it["counts"]["received"].clone()).collect::<Value>(), json!([2, 3, 2]));
    assert!(post(&sender, "more=true", rows(0..1)).problem(400).contains("needs upload"));
}

#[test]
fn a_token_sees_only_the_files_of_its_entities_or_its_own() {
    let app = App::with_usual_policy();
    let file = |entities: &[&str]| {
        let rows = entities.iter().map(|entity| format!("\nS1,{entity},receipt,erp,2025-07-01 10:00,40,{entity}"));
        format!("{HEADER},receiving_entity{}", rows.collect::<String>())
    };
    let us = post(&app.by("ingest"), "file_name=us", file(&["us"])).ok();
    for (name, entities) in [("de", &["de"][..]), ("both", &["de", "us"]), ("empty", &[])] {
        post(&app.by_claims("ingest", json!({"sub": "hamburg"})), &format!("file_name={name}"), file(entities)).ok();
    }
    let names = |roles, claims| column(&app.by_claims(roles, claims).items("/v1/uploads"), "name");
    assert_eq!(names("reader", json!({"entities": ["de"]})), json!(["de"]));
    assert_eq!(names("ingest", json!({})), json!(["us"]));
    assert!(app.by("ingest").items("/v1/uploads?sender=hamburg").is_empty());
    let rows = format!("/v1/uploads/{}/rows", us["batch_id"].as_str().unwrap());
    app.by_claims("analyst", json!({"entities": ["de"]})).get(&rows).problem(404);
}

#[test]
fn a_silent_feed_fires_until_it_sends() {
    let feeds = |seconds: u32| {
        let nightly = json!({"expected_every_s": seconds, "constants": {"source_node": "erp"}});
        merged(
            usual_policy(),
            json!({"feeds": {"nightly": nightly, "weekly": {"expected_every_s": 604_800}, "rare": {}}}),
        )
    };
    let app = App::with_policy(feeds(1));
    let signals = |claims| {
        let all = app.by_claims("reader", claims).items("/v1/signals?limit=2");
        all.into_iter().filter(|it| it["signal"] == "missing_feed").collect::<Vec<_>>()
    };
    let firing =
        eventually("the feed to be missed", || Some(signals(json!({}))).filter(|rows| rows[0]["fires"] == true));
    assert_eq!(
        json!([column(&firing, "feed"), column(&firing, "fires")]),
        json!([["nightly", "weekly"], [true, false]])
    );
    assert!(firing[0]["detail"].as_str().unwrap().starts_with("feed nightly has sent nothing"));
    assert_eq!(column(&signals(json!({"entities": ["de"]})), "feed"), json!(["weekly"]));

    let stranger = app.by_claims("ingest", json!({"sources": ["memphis"]}));
    stranger.post("/v1/inventory/batches?feed=nightly", json!([])).problem(403);
    app.by("ingest").post("/v1/inventory/batches?feed=nightly", json!([])).ok();
    eventually("it to be missed again", || signals(json!({}))[0]["fires"].as_bool().filter(|fires| *fires));
    app.set_policy(feeds(3600));
    let listed = app.by("reader").items("/v1/feeds");
    assert_eq!(column(&listed, "silent"), json!([false, false, false]));
    assert!(listed[0]["last_received_at"].is_string() && app.by("reader").items("/v1/uploads").is_empty());
}

#[test]
fn a_file_is_previewed_and_tried_with_a_feed_that_is_not_saved() {
    let app = App::with_usual_policy();
    let text = "Liste, Juli\nArtikel;Schein;Art;Datum;Menge\n417;L1;WE;01.07.2025;2,5\n418;L1;UM;01.07.2025;1";
    let preview = |query: &str| {
        let request = app.by("ingest").request("POST", &format!("/v1/layouts/preview?{query}"));
        request.body("application/octet-stream", text).send().ok()
    };
    let unmapped = preview("");
    assert_eq!(unmapped["columns"][2], json!({"name": "Art", "values": ["WE", "UM"], "has_more": false}));
    assert!(unmapped["refusal"].as_str().unwrap().contains("no column for sku_id"));

    let feed = json!({
        "columns": {"sku_id": "Artikel", "asn_id": "Schein", "event_type": "Art", "event_ts": "Datum", "quantity": "Menge"},
        "constants": {"source_node": "hamburg"},
        "values": {"event_type": {"WE": "receipt"}},
        "skip_when": {"Art": ["UM"]},
    });
    let draft = serde_urlencoded::to_string([("draft_feed", feed.to_string())]).unwrap();
    let rows = &preview(&draft)["rows"];
    assert_eq!(
        json!([rows[0]["values"]["event_type"], rows[1]["line"], rows[1]["skipped"].is_string()]),
        json!(["receipt", 4, true])
    );
    assert_eq!(post(&app.by("ingest"), &format!("{draft}&dry_run=true"), text).ok()["counts"]["resolved"], 1);
    assert!(post(&app.by("ingest"), &draft, text).problem(400).contains("only for a dry run"));
    assert!(app.movements().is_empty());
}
