use std::{thread, time::Duration};

use dateline::{
    service::{ledger::movements::Position, paging::cursor},
    simulation::supply_chain::Scenario,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{at, simulated, text};
use crate::harness::{App, Client, column};

const MOVEMENTS: &str = "/v1/inventory/movements";

pub fn sorted(items: impl IntoIterator<Item = Value>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).sorted().collect()
}

/// Asserts that a filter lists exactly those of `all` that pass `test`, and that this is some but not all.
#[track_caller]
pub fn check_filter(client: &Client, path: &str, all: &[Value], test: impl Fn(&Value) -> bool) {
    let expected = sorted(all.iter().filter(|item| test(item)).cloned());
    assert!((1..all.len()).contains(&expected.len()), "{path} would tell nothing");
    let limit = expected.len() / 3 + 1;
    assert_eq!(sorted(client.items(&format!("{path}&limit={limit}"))), expected, "{path}");
}

pub fn streamed(client: &Client, path: &str, media_type: &str) -> String {
    let reply = client.request("GET", path).header("accept", media_type).send();
    assert!(reply.status == 200 && reply.header("content-type").starts_with(media_type), "{reply:?}");
    reply.text
}

#[test]
fn every_field_is_a_filter_on_every_page() {
    let (app, _) = simulated(Scenario::new(1500, 5), json!({}));
    let (reader, all) = (app.by("reader"), app.movements());
    let fields = [
        "movement_id",
        "sku_id",
        "asn_id",
        "event_type",
        "quantity",
        "event_ts",
        "instant_key",
        "fiscal_day",
        "receiving_entity",
        "winner_node",
    ];
    let (one, other) = (&all[all.len() / 3], &all[all.len() * 2 / 3]);
    for field in fields {
        check_filter(&reader, &format!("{MOVEMENTS}?{field}={}", text(&one[field])), &all, |it| {
            it[field] == one[field]
        });
    }
    for (first, second) in fields.into_iter().tuple_windows() {
        let path = format!("{MOVEMENTS}?{first}={}&{second}={}", text(&other[first]), text(&other[second]));
        check_filter(&reader, &path, &all, |it| it[first] == other[first] && it[second] == other[second]);
    }
    for (field, end) in [("fiscal_day", "to"), ("event_ts", "before"), ("instant_key", "before")] {
        let (from, to) = [one, other].map(|it| text(&it[field])).into_iter().sorted().next_tuple().unwrap();
        let is_within = |value: &str| from <= value && (value < to || (end == "to" && value == to));
        let path = format!("{MOVEMENTS}?{field}_from={from}&{field}_{end}={to}");
        check_filter(&reader, &path, &all, |it| is_within(text(&it[field])));
    }
    check_filter(&reader, &format!("{MOVEMENTS}?event_type=RECEIPT"), &all, |it| it["event_type"] == "receipt");
    assert_eq!(reader.get(MOVEMENTS).ok()["items"].as_array().unwrap().len(), 100);

    let in_sql = app.db.sql("SELECT movement_id, sku_id, quantity, fiscal_day, winner_node FROM movements");
    let shown = ["movement_id", "sku_id", "quantity", "fiscal_day", "winner_node"];
    assert_eq!(
        sorted(in_sql.iter().map(|row| json!(row))),
        sorted(all.iter().map(|it| json!(shown.map(|name| &it[name]))))
    );
}

#[test]
fn a_query_that_cannot_be_meant_is_refused() {
    let app = App::with_usual_policy();
    let feed_cursor = app.by("reader").get("/v1/inventory/changes").ok()["next_cursor"].take();
    let foreign_cursor = format!("cursor={}", text(&feed_cursor));
    let queries = [
        "sku=S1",
        "offset=10",
        "limit=0",
        "limit=5001",
        "limit=x",
        "cursor=abc",
        "fiscal_day=5/5/2025",
        "event_ts=2025-05-05T10:00:00",
        "quantity=ten",
        "as_of_seq=-1",
        &foreign_cursor,
    ];
    for query in queries {
        let detail = app.by("reader").get(&format!("{MOVEMENTS}?{query}")).problem(400);
        assert!(detail.contains(query.split('=').next().unwrap()), "{query}: {detail}");
    }
}

#[test]
fn streams_hold_everything_and_no_cell_is_a_formula() {
    let app = App::with_usual_policy();
    app.ingest((0..5001).map(|number| at("erp", "10:00:00", &format!("S{number}"), json!({}))).collect());
    app.ingest(json!([at("erp", "10:00:00", "=1+1,\"x\"", json!({"quantity": -3}))]));
    let (reader, all) = (app.by("reader"), app.movements());
    let lines = streamed(&reader, MOVEMENTS, "application/x-ndjson");
    assert_eq!(lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(), all);

    let file = streamed(&reader, MOVEMENTS, "text/csv");
    let rows = csv::Reader::from_reader(file.as_bytes()).into_deserialize().map(Result::unwrap);
    let rows: Vec<std::collections::BTreeMap<String, String>> = rows.collect();
    assert_eq!((rows.len(), all.len()), (5002, 5002));
    assert_eq!([&rows[5001]["sku_id"], &rows[5001]["quantity"]], ["'=1+1,\"x\"", "-3"]);
}

#[test]
fn the_ledger_can_be_read_as_it_was() {
    let app = App::with_usual_policy();
    let reader = app.by("reader");
    let first = app.ingest(json!(["S1", "S2", "S3"].map(|sku| at("erp", "10:00:00", sku, json!({"event_id": "a"})))));
    let (then, page) = (app.movements(), reader.get(&format!("{MOVEMENTS}?limit=1")).ok());
    let time = app.by("auditor").items("/v1/audit?kind=report")[0]["resolved_at"].take();
    app.ingest(json!([
        at("memphis", "10:00:01", "S2", json!({})),
        at("erp", "10:00:00", "S3", json!({"event_id": "a", "action": "cancel"})),
        at("erp", "10:00:00", "S4", json!({})),
    ]));
    assert_eq!(column(&app.movements(), "sku_id"), json!(["S1", "S2", "S4"]));
    for point in [format!("as_of_seq={}", text(&first["batch_id"])), format!("as_of={}", text(&time))] {
        assert_eq!(reader.items(&format!("{MOVEMENTS}?{point}")), then);
        assert_eq!(reader.items(&format!("{MOVEMENTS}?{point}&sku_id=S3")), then[2..]);
    }
    assert_eq!(reader.items(&format!("{MOVEMENTS}?as_of=2020-01-01T00:00:00Z")).len(), 0);
    let rest = reader.get(&format!("{MOVEMENTS}?cursor={}", text(&page["next_cursor"]))).ok();
    assert_eq!(rest["items"], json!(then[1..]));
}

#[test]
fn the_feed_of_one_entity_books_and_withdraws_what_moves_between_entities() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("erp", "10:00:00", "S1", json!({"event_id": "a"}))]));
    app.ingest(json!([at(
        "erp",
        "10:00:00",
        "S1",
        json!({"event_id": "a", "action": "correct", "receiving_entity": "de"})
    )]));
    let feed = |query: &str| app.by("reader").items(&format!("/v1/inventory/changes?limit=1&{query}"));
    let all = feed("");
    assert_eq!(column(&all, "kind"), json!(["BOOKED", "AMENDED"]));
    assert_eq!(all[1]["previous"], all[0]["movement"]);
    assert_eq!(column(&feed("receiving_entity=us"), "kind"), json!(["BOOKED", "WITHDRAWN"]));
    assert_eq!(column(&feed("receiving_entity=de"), "kind"), json!(["BOOKED"]));
}

#[test]
fn a_long_poll_waits_for_the_next_change() {
    let app = App::with_usual_policy();
    let empty = app.by("reader").get("/v1/inventory/changes?wait=1").ok();
    assert_eq!((&empty["items"], &empty["has_more"]), (&json!([]), &json!(false)));
    let path = format!("/v1/inventory/changes?wait=60&receiving_entity=de&cursor={}", text(&empty["next_cursor"]));
    let page = thread::scope(|scope| {
        let poll = scope.spawn(|| app.by("reader").get(&path).ok());
        for entity in ["us", "de"] {
            thread::sleep(Duration::from_millis(100));
            app.ingest(json!([at("erp", "10:00:00", entity, json!({"receiving_entity": entity}))]));
        }
        poll.join().unwrap()
    });
    assert_eq!(page["items"][0]["movement"]["sku_id"], "de");
    app.by("reader").get("/v1/inventory/changes?wait=61").problem(400);
}

#[test]
fn the_few_movements_of_an_outranked_node_are_found_all_over_a_long_feed() {
    let app = App::with_usual_policy();
    let reports = |node, skus: &mut dyn Iterator<Item = u32>| -> Value {
        skus.map(|sku| at(node, "10:00:00", &sku.to_string(), json!({"asn_id": sku / 8}))).collect()
    };
    // The carrier's bookings fill three stretches of the feed, and nothing of the second stands in the end.
    let kept = [3, 5000, 17_000, 17_001];
    app.ingest(reports("carrier", &mut (0..17_100)));
    app.ingest(reports("erp", &mut (0..17_100).filter(|sku| !kept.contains(sku) && *sku != 9000)));
    let then = app.by("auditor").get("/v1/audit/checkpoint").ok()["seq"].clone();
    app.ingest(reports("erp", &mut [9000].into_iter()));
    app.ingest(json!([at("carrier", "11:00:00", "last", json!({"quantity": 7}))]));

    let skus = |query: &str| column(&app.by("reader").items(&format!("{MOVEMENTS}?{query}")), "sku_id");
    for limit in [1, 100] {
        let now = skus(&format!("winner_node=carrier&limit={limit}"));
        assert_eq!(now, json!(["3", "5000", "17000", "17001", "last"]));
        let earlier = skus(&format!("winner_node=carrier&limit={limit}&as_of_seq={then}"));
        assert_eq!(earlier, json!(["3", "5000", "9000", "17000", "17001"]));
    }
    for far_away in ["quantity=7", "event_ts=2025-05-05T11:00:00Z", "event_ts_from=2025-05-05T10:30:00Z"] {
        assert_eq!(skus(far_away), json!(["last"]), "{far_away}");
    }
}

/// An ASN's first lines share rows. Later ones, and any that has grown long, have their own.
#[test]
fn the_lines_of_a_large_asn_are_all_found_again() {
    let mut app = App::with_usual_policy();
    let receipt = |node, line: usize, minute: usize| {
        let changes = json!({"asn_id": "BIG", "event_id": format!("{line}-{minute}"), "quantity": minute + 1});
        at(node, &format!("10:{minute:02}:00"), &format!("SKU-{line}"), changes)
    };
    let reports = |node| {
        let short = (0..50).map(move |line| receipt(node, line, 0));
        short.chain((1..40).map(move |minute| receipt(node, 0, minute))).collect_vec()
    };
    for batch in reports("erp").chunks(10) {
        assert_eq!(app.ingest(json!(batch))["counts"]["resolved"], batch.len());
    }
    assert_eq!(app.db.value("SELECT count(DISTINCT line_key) FROM line_facts"), (1 + 34 + 1).to_string());

    app.restart();
    assert_eq!(app.ingest(json!(reports("erp")))["counts"]["duplicate"], 89);
    app.restart();
    assert_eq!(app.ingest(json!(reports("memphis")))["counts"]["resolved"], 89);
    let (reader, all) = (app.by("reader"), app.movements());
    assert_eq!(column(&all, "winner_node"), json!(vec!["memphis"; 89]));
    assert_eq!(sorted(reader.items(&format!("{MOVEMENTS}?asn_id=BIG&limit=7"))), sorted(all.clone()));
    for sku in ["SKU-0", "SKU-1", "SKU-49"] {
        check_filter(&reader, &format!("{MOVEMENTS}?sku_id={sku}"), &all, |movement| movement["sku_id"] == sku);
    }
    assert_eq!(app.by("auditor").items("/v1/audit?asn_id=BIG&limit=100").len(), 4 * 89);
}

#[test]
fn a_cursor_past_the_last_change_is_refused() {
    let app = App::with_usual_policy();
    app.ingest(json!([at("erp", "10:00:00", "S1", json!({}))]));
    for changes in [2, u64::MAX] {
        let cursor = cursor("movements", &(Position { seq: 1, changes }, (0_i64, 0_u64)));
        assert!(app.by("reader").get(&format!("{MOVEMENTS}?cursor={cursor}")).problem(409).starts_with("cursor"));
    }
}
