use dateline::simulation::supply_chain::Scenario;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{at, miscount, movements::streamed, simulated, text};
use crate::harness::{App, Client, Release, column, report};

const YEAR: &str = "/v1/signals?from=2025-01-01&to=2025-12-31";

/// Memphis and the ERP agree on 20 receipts a day, in the first half of each of these months.
fn healthy(months: &[u32]) -> App {
    let app = App::with_usual_policy();
    let lines = months.iter().cartesian_product(1..=14).cartesian_product(0..20);
    let reports = lines.flat_map(|((month, day), number)| {
        let (stamp, sku) =
            (format!("2025-{month:02}-{day:02}T15:00:00Z"), json!({"sku_id": format!("{month}-{day}-{number}")}));
        ["memphis", "erp"].map(|node| report(node, &stamp, sku.clone()))
    });
    app.ingest(reports.collect());
    app
}

/// The signals, each of which must link to a list of just what it counted.
fn with_evidence(client: &Client, path: &str) -> Vec<Value> {
    let signals = client.items(path);
    for signal in &signals {
        // Several pages, however long the list is.
        let limit = signal["count"].as_i64().unwrap() / 3 + 1;
        let rows = client.items(&format!("{}&limit={limit}", text(&signal["evidence"])));
        assert_eq!(rows.iter().map(|row| row["count"].as_i64().unwrap()).sum::<i64>(), signal["count"], "{signal}");
    }
    signals
}

fn firing(app: &App, path: &str) -> Vec<Value> {
    let firing = with_evidence(&app.by("reader"), path).into_iter().filter(|it| it["fires"] == true).collect_vec();
    for signal in &firing {
        assert!(signal["value"].as_f64() > signal["threshold"].as_f64(), "{signal}");
        assert!(signal["count"].as_i64() > Some(0), "{signal}");
    }
    firing
}

fn names(signals: &[Value]) -> Vec<&str> {
    signals.iter().map(|signal| text(&signal["signal"])).unique().collect()
}

/// `count` lines on which Memphis and the ERP give these stamps.
fn plant(app: &App, count: u32, memphis: &str, erp: &str) {
    let line = |number| json!({"sku_id": format!("{memphis}-{number}")});
    app.ingest(
        (0..count).flat_map(|it| [report("memphis", memphis, line(it)), report("erp", erp, line(it))]).collect(),
    );
}

#[test]
fn a_healthy_feed_with_a_stray_dispute_fires_nothing() {
    let app = healthy(&[3, 5]);
    app.ingest(json!(miscount("S1")));
    for path in [YEAR, "/v1/signals"] {
        assert_eq!(names(&app.by("reader").items(path)).len(), 6);
        assert_eq!(
            streamed(&app.by("reader"), path, "text/csv").lines().count(),
            1 + app.by("reader").items(path).len()
        );
        assert_eq!(firing(&app, path), [] as [Value; 0]);
    }
}

#[test]
fn receipts_on_two_local_days_are_shown_by_utc_hour() {
    let app = healthy(&[5]);
    plant(&app, 5, "2025-05-05 21:30", "2025-05-06T02:30:00Z");
    assert_eq!(firing(&app, YEAR).len(), 0);
    plant(&app, 1, "2025-05-05 22:30", "2025-05-06T03:30:00Z");
    let signals = firing(&app, YEAR);
    assert_eq!(names(&signals), ["boundary_duplicate_rate"]);
    assert_eq!([&signals[0]["node"], &signals[0]["partner"]], ["erp", "memphis"]);
    assert_eq!(signals[0]["by_utc_hour"].as_array().unwrap()[..5], [0, 0, 5, 1, 0]);
    assert_eq!(firing(&app, "/v1/signals?from=2025-05-06&to=2025-05-14").len(), 0);
}

#[test]
fn a_quantity_that_is_undone_within_a_day_is_a_phantom() {
    let app = healthy(&[5]);
    let undo = |sku, stamp, quantity| {
        report("erp", stamp, json!({"sku_id": sku, "asn_id": "A2", "event_type": "adjustment", "quantity": quantity}))
    };
    app.ingest(json!(["S1", "S2", "S3"].map(|sku| at("erp", "10:00:00", sku, json!({})))));
    app.ingest(json!([undo("S1", "2025-05-06T10:00:01Z", -10), undo("S2", "2025-05-05T11:00:00Z", -9)]));
    assert_eq!(firing(&app, YEAR).len(), 0);
    app.ingest(json!([undo("S3", "2025-05-06T09:59:00Z", -10)]));
    assert_eq!(names(&firing(&app, YEAR)), ["phantom_adjustments"]);
}

#[test]
fn day_skew_goes_by_the_nodes_own_days() {
    let app = healthy(&[5]);
    let dispatch = report("hamburg", "2025-05-06 01:00", json!({"event_type": "dispatch"}));
    app.ingest(json!([dispatch, report("memphis", "2025-05-05 19:00", json!({}))]));
    assert_eq!(names(&firing(&app, YEAR)), ["day_skew"]);
}

#[test]
fn a_report_below_the_watermark_is_a_late_arrival() {
    let app = healthy(&[5]);
    app.ingest(json!([at("memphis", "10:00:00", "5-5-0", json!({}))]));
    assert_eq!(names(&firing(&app, YEAR)), ["late_arrivals"]);
}

#[test]
fn a_sustained_climb_names_the_node_to_fix() {
    let app = healthy(&[5]);
    plant(&app, 10, "2025-05-05 10:00", "2025-05-05T18:00:00Z");
    let signals = firing(&app, YEAR);
    assert_eq!((names(&signals), &signals[0]["node_to_fix"]), (vec!["systemic_drift"], &json!("memphis")));
}

#[test]
fn disagreements_after_one_zone_changed_its_clocks_are_a_divergence() {
    let app = healthy(&[3]);
    plant(&app, 10, "2025-03-11 09:00", "2025-03-11T15:00:00Z");
    let signals = firing(&app, YEAR);
    assert_eq!(
        (names(&signals), &signals[0]["node_to_fix"]),
        (vec!["dst_divergence", "systemic_drift"], &json!("memphis"))
    );
}

#[test]
fn a_burst_inside_the_hour_of_a_clock_change_is_expected() {
    let app = healthy(&[11]);
    app.ingest((0..99).map(|sku| report("memphis", "2025-11-02 01:30", json!({"sku_id": sku}))).collect());
    // More than one page of dead letters.
    plant(&app, 5100, "2025-11-02T01:10:00-05:00", "2025-11-02T07:10:00Z");
    let signals = app.by("reader").items(&format!("{YEAR}&limit=2"));
    assert_eq!(signals.iter().filter(|it| it["signal"] == "systemic_drift" && it["expected"] == true).count(), 2);
    assert_eq!(firing(&app, YEAR), [] as [Value; 0]);
}

#[test]
fn every_signal_of_a_troubled_supply_chain_lists_what_it_counted() {
    let mistakes = json!({"nodes": {"wms-osaka": {"timezone": "Europe/Amsterdam"}}});
    let (app, _) = simulated(Scenario::new(3000, 1), mistakes);
    let policy = app.by("analyst").get("/v1/policy").ok();
    let entity = policy["entities"].as_object().unwrap().keys().next().unwrap();
    for client in [app.by("analyst"), app.by_claims("analyst", json!({"entities": [entity]}))] {
        let signals = with_evidence(&client, "/v1/signals?from=2020-01-01");
        assert!(signals.iter().any(|signal| signal["count"].as_i64() > Some(0)));
    }
}

#[test]
fn the_signals_of_an_upgraded_database_list_what_they_counted() {
    let app = Release::named("0.1.0").open();
    let signals = with_evidence(&app.by("analyst"), "/v1/signals?from=2020-01-01");
    assert!(signals.iter().any(|signal| signal["count"].as_i64() > Some(0)));
}

#[test]
fn evidence_names_the_records_and_tells_a_reader_nothing_of_held_reports() {
    let app = healthy(&[5]);
    plant(&app, 6, "2025-05-05 21:30", "2025-05-06T02:30:00Z");
    let in_a_repeated_hour = |id| report("memphis", "2025-11-02 01:30", json!({"sku_id": "S9", "event_id": id}));
    app.ingest((0..5).map(in_a_repeated_hour).collect());
    let signals = firing(&app, "/v1/signals?from=2025-01-01");
    let boundary = text(&signals.iter().find(|it| it["signal"] == "boundary_duplicate_rate").unwrap()["evidence"]);
    let rows = app.by("analyst").items(boundary);
    assert_eq!(column(&rows, "sku_id"), (0..6).map(|it| format!("2025-05-05 21:30-{it}")).collect::<Value>());
    assert_eq!(
        rows[0]["detail"],
        "memphis has a receipt of 10 on its 2025-05-05; erp has a receipt of 10 on its 2025-05-06"
    );
    assert_eq!(app.by("reader").items(boundary)[0]["detail"], Value::Null);
    assert_eq!(signals.iter().find(|it| text(&it["evidence"]).contains("sku_id=S9")).unwrap()["count"], 5);
}

#[test]
fn the_metrics_count_records_signals_and_open_disputes() {
    let app = healthy(&[5]);
    plant(&app, 10, "2025-05-05 10:00", "2025-05-05T18:00:00Z");
    let metrics = app.by("reader").get("/metrics").text;
    for line in [
        "# TYPE dateline_records_total counter",
        "# TYPE dateline_dead_lettered_records_total counter",
        r#"dateline_records_total{outcome="resolved",stream="inventory"} 290"#,
        r#"dateline_dead_lettered_records_total{reason="SUSPECTED_DUPLICATE",stream="inventory"} 10"#,
        r#"dateline_open_dead_letters{reason="SUSPECTED_DUPLICATE"} 10"#,
        r#"dateline_open_dead_letters{reason="LATE_REVERSION"} 0"#,
        r#"dateline_signal_firing{signal="systemic_drift"} 1"#,
        r#"dateline_signal_firing{signal="late_arrivals"} 0"#,
        r#"dateline_http_request_duration_seconds_count{route="/v1/inventory/batches",status="200"} 2"#,
    ] {
        assert!(metrics.lines().contains(line), "no {line} in {metrics}");
    }
}
