//! What is missing: found, aged, cleared and accepted.

use chrono::{Duration, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{assert_verifies, ended, open_entries, rule, start_repair, text};
use crate::harness::{App, Release, Reply, column, merged, report, usual_policy};

fn erp_confirms(lag_s: u32) -> Value {
    merged(usual_policy(), json!({"nodes": {"erp": {"confirms": ["receipt"], "posting_lag_s": lag_s}}}))
}

/// On this ASN, so many hours ago.
fn told(node: &str, event_type: &str, asn: &str, quantity: i64, hours_ago: i64) -> Value {
    let stamp = (Utc::now() - Duration::hours(hours_ago)).to_rfc3339();
    let event_id = format!("{asn} {quantity} {hours_ago}");
    report(node, &stamp, json!({"event_type": event_type, "asn_id": asn, "quantity": quantity, "event_id": event_id}))
}

fn breaks(app: &App, query: &str) -> Vec<String> {
    let items = app.by("reader").items(&format!("/v1/inventory/breaks?limit=2&{query}"));
    items.iter().map(|it| ["kind", "asn_id", "node", "quantity"].map(|field| text(&it[field])).join(" ")).collect()
}

fn accept(app: &App, listed: &[Value]) -> Reply {
    let request = json!({"break_ids": column(listed, "break_id"), "note": "credited"});
    app.by("analyst").post("/v1/inventory/breaks/acceptances", request)
}

#[test]
fn a_break_names_its_unit_since_receipts_in_another_do_not_count() {
    let app = App::with_policy(usual_policy());
    app.ingest(json!([
        merged(told("carrier", "dispatch", "cases", 16, 70 * 24), json!({"uom": "CS"})),
        merged(told("memphis", "receipt", "cases", 192, 69 * 24), json!({"uom": "EA"})),
    ]));
    let listed = app.by("reader").items("/v1/inventory/breaks?kind=short_received");
    assert_eq!(column(&listed, "detail"), json!(["0 CS received against 16 CS dispatched"]));
}

#[test]
fn each_kind_is_listed_once_it_is_due_oldest_first_and_clears_itself() {
    let app = App::with_policy(erp_confirms(2 * 86_400));
    app.ingest(json!([
        told("carrier", "dispatch", "short", 100, 70 * 24),
        told("memphis", "receipt", "short", 60, 69 * 24),
        told("erp", "receipt", "short", 60, 68 * 24),
        told("carrier", "dispatch", "on its way", 100, 50 * 24),
        told("carrier", "dispatch", "over", 100, 21 * 24),
        told("memphis", "receipt", "over", 1000, 20 * 24),
        told("erp", "receipt", "over", 1000, 19 * 24),
        told("erp", "invoice", "over", 1200, 10 * 24),
        told("memphis", "receipt", "not posted", 30, 51),
        told("memphis", "receipt", "within the lag", 30, 47),
    ]));
    let all = [
        "short_received short carrier 40",
        "over_received over memphis 900",
        "over_invoiced over erp 200",
        "unconfirmed not posted erp 30",
    ];
    assert_eq!(breaks(&app, ""), all);
    assert_eq!(breaks(&app, "node=erp"), all[2..]);
    assert_eq!(breaks(&app, "min_age_days=15"), all[..2]);
    assert_eq!(breaks(&app, "asn_id=OVER&kind=over_invoiced"), all[2..3]);
    assert_eq!(
        breaks(&app, "sku_id=s1").into_iter().sorted().collect_vec(),
        all.iter().copied().sorted().collect_vec()
    );
    assert!(app.by_claims("reader", json!({"entities": ["de"]})).items("/v1/inventory/breaks").is_empty());
    let transit = app.by("reader").items("/v1/inventory/in-transit?limit=1");
    assert_eq!(column(&transit, "quantity"), json!(["40", "100"]));
    let ages = app.by("reader").get("/v1/inventory/breaks/summary").ok();
    assert_eq!(column(ages["items"].as_array().unwrap(), "up_to_30_days"), json!([0, 1, 0, 1]));
    let metrics = app.by("reader").get("/metrics").text;
    assert!(metrics.contains("dateline_open_breaks{kind=\"unconfirmed\"} 1\n"), "{metrics}");

    app.ingest(json!([
        told("memphis", "receipt", "short", 40, 65 * 24),
        told("erp", "receipt", "short", 40, 64 * 24),
        told("erp", "invoice", "over", -200, 9 * 24),
        told("erp", "receipt", "not posted", 30, 4),
    ]));
    assert_eq!(breaks(&app, ""), all[1..2]);
    // The lag is today's, also for a line that was decided under another.
    app.set_policy(erp_confirms(3600));
    assert_eq!(breaks(&app, "kind=unconfirmed"), ["unconfirmed within the lag erp 30"]);
    assert_verifies(&app);
}

#[test]
fn an_accepted_break_stays_so_until_its_quantity_changes() {
    let app = App::with_usual_policy();
    app.ingest(json!([told("carrier", "dispatch", "A", 100, 99), told("memphis", "receipt", "A", 110, 90)]));
    let (listed, ledger) = (app.by("reader").items("/v1/inventory/breaks"), app.movements());
    assert_eq!(accept(&app, &listed).ok()["accepted"], 1);
    accept(&app, &listed).problem(409);
    accept(&app, &[json!({"break_id": "99-0"})]).problem(422);
    ended(&app.by("analyst"), &start_repair(&app.by("analyst"), json!({"filter": {}})));
    let accepted = app.replica().by("reader").items("/v1/inventory/breaks?status=accepted");
    assert_eq!((column(&accepted, "note"), breaks(&app, "").len(), app.movements()), (json!(["credited"]), 0, ledger));
    let entries = app.by("auditor").items("/v1/audit?asn_id=A&kind=acceptance");
    assert_eq!(column(&entries, "detail"), json!(["the break over_received of 10 is accepted: credited"]));

    app.ingest(json!([told("memphis", "receipt", "A", 500, 80)]));
    assert_eq!(
        (breaks(&app, ""), breaks(&app, "status=accepted").len()),
        (vec!["over_received A memphis 510".into()], 0)
    );
    accept(&app, &listed).problem(409);
    assert_verifies(&app);
}

#[test]
fn a_confined_token_learns_no_quantity_of_another_entity() {
    let app = App::with_usual_policy();
    let abroad = merged(told("hamburg", "receipt", "A", 110, 90), json!({"receiving_entity": "de"}));
    app.ingest(json!([told("carrier", "dispatch", "A", 100, 199), abroad]));
    let confined = app.by_claims("analyst", json!({"entities": ["de"]}));
    let listed = confined.items("/v1/inventory/breaks");
    assert_eq!((column(&listed, "quantity"), listed[0].to_string().contains("100")), (json!([null]), false));
    let request =
        json!({"break_ids": column(&app.by("reader").items("/v1/inventory/breaks"), "break_id"), "note": "ok"});
    confined.post("/v1/inventory/breaks/acceptances", request).problem(403);
}

#[test]
fn a_report_that_a_person_overruled_leaves_no_booking_unconfirmed() {
    let app = App::with_policy(erp_confirms(86_400));
    let pallets = [told("memphis", "receipt", "A", 60, 99), told("memphis", "receipt", "A", 40, 98)];
    app.ingest(json!([pallets[0], pallets[1], told("erp", "receipt", "A", 90, 97)]));
    assert_eq!(app.by("reader").items("/v1/inventory/breaks")[0]["in_dispute"], true);
    let entry = open_entries(&app).remove(0);
    let pallet = entry["candidates"].as_array().unwrap().iter().find(|side| side["source_node"] == "memphis").unwrap();
    rule(&app.by("analyst"), &entry, json!({"action": "pick_winner", "report_id": pallet["report_id"]})).ok();
    assert_eq!(breaks(&app, ""), [""; 0]);
    let (start, end) = ((Utc::now() - Duration::days(9)).date_naive(), Utc::now().date_naive());
    let path = format!("/v1/inventory/tie-out/items?node=erp&entity=us&period_start={start}&period_end={end}");
    let items = app.by("analyst").items(&path);
    assert_eq!((column(&items, "kind"), column(&items, "quantity")), (json!(["adjusted"]), json!(["10"])));
}

#[test]
fn lines_that_an_older_release_stored_have_their_breaks() {
    let app = Release::named("0.1.0").open();
    let (reader, ledger) = (app.by("reader"), app.movements());
    let listed = reader.items("/v1/inventory/breaks");
    let skus = ledger.iter().map(|movement| dateline::model::canonical_id(text(&movement["sku_id"]))).unique();
    let query = |sku| serde_urlencoded::to_string([("sku_id", sku)]).unwrap();
    let by_line = skus.flat_map(|sku| reader.items(&format!("/v1/inventory/breaks?{}", query(sku)))).collect_vec();
    let sorted = |items: &[Value]| items.iter().map(Value::to_string).sorted().collect_vec();
    assert!(!listed.is_empty());
    assert_eq!(sorted(&listed), sorted(&by_line));

    accept(&app, &listed[..1]).ok();
    assert_eq!((reader.items("/v1/inventory/breaks"), app.movements()), (listed[1..].to_vec(), ledger));
    let closings = app.by("auditor").items("/v1/inventory/closings");
    let policy = app.by("admin").get("/v1/policy").ok();
    assert_eq!(closings[0]["closed_through"], policy["entities"][text(&closings[0]["entity"])]["closed_through"]);
    let checkpoint = app.launch.file("checkpoint.json", app.by("auditor").get("/v1/audit/checkpoint").text);
    let verified = Release::named("0.1.0").checkpoint();
    app.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--verified", &verified, "--database-url", &app.db.url])
        .ok();
}
