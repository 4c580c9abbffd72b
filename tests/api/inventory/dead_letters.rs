use std::{sync::Mutex, thread};

use dateline::simulation::supply_chain::Scenario;
use serde_json::{Value, json};

use super::{
    at,
    movements::{check_filter, streamed},
    open_entries, rule, simulated, text,
};
use crate::harness::{App, column, report};

#[test]
fn an_entry_shows_both_sides() {
    let app = App::with_usual_policy();
    let (booked, held) =
        (report("memphis", "2025-05-05 23:30", json!({"dock": 4})), report("erp", "2025-05-06T05:30:00Z", json!({})));
    app.ingest(json!([booked]));
    let id = app.ingest(json!([held]))["results"][0]["dlq_id"].take();
    let entry = app.by("auditor").get(&format!("/v1/dlq/{}", text(&id))).ok();
    assert_eq!(open_entries(&app), std::slice::from_ref(&entry));
    let fields = ["failure_reason", "status", "detail", "sku_id", "asn_id", "event_type", "instant_key", "watermark"];
    assert_eq!(
        fields.map(|field| text(&entry[field])),
        [
            "SUSPECTED_DUPLICATE",
            "open",
            "erp is exactly 1 h after memphis, and reports 10 against 10",
            "S1",
            "A1",
            "receipt",
            "2025-05-06T05:30:00Z",
            "2025-05-06T04:30:00Z"
        ]
    );
    let of_sides = |field| column(entry["candidates"].as_array().unwrap(), field);
    assert_eq!(of_sides("raw"), json!([held.to_string(), booked.to_string()]));
    assert_eq!(of_sides("raw_ts"), json!(["2025-05-06T05:30:00Z", "2025-05-05 23:30"]));
    assert_eq!(of_sides("event_ts"), json!(["2025-05-06T05:30:00Z", "2025-05-06T04:30:00Z"]));
    assert_eq!(of_sides("fiscal_day"), json!(["2025-05-06", "2025-05-05"]));
    assert_eq!((of_sides("source_node"), of_sides("quantity")), (json!(["erp", "memphis"]), json!(["10", "10"])));
    app.by("analyst").get("/v1/dlq/2").problem(404);
}

#[test]
fn filters_and_the_summary_agree_with_the_whole_list() {
    let (app, _) = simulated(Scenario { fault_rate: 0.2, ..Scenario::new(1500, 6) }, json!({}));
    app.ingest(json!([at("stranger", "10:00:00", "S1", json!({}))]));
    let analyst = app.by("analyst");
    rule(&analyst, &open_entries(&app)[0], json!({"action": "discard"})).ok();
    let all = analyst.items("/v1/dlq");
    let one = &all[all.len() / 2];
    for field in ["failure_reason", "status", "sku_id", "asn_id"] {
        check_filter(&analyst, &format!("/v1/dlq?{field}={}", text(&one[field])), &all, |it| it[field] == one[field]);
    }
    let has =
        |entry: &Value, node: &str| entry["candidates"].as_array().unwrap().iter().any(|it| it["source_node"] == node);
    check_filter(&analyst, "/v1/dlq?node=memphis", &all, |it| has(it, "memphis"));
    check_filter(&analyst, "/v1/dlq?node=erp&partner=hamburg", &all, |it| has(it, "erp") && has(it, "hamburg"));
    check_filter(&analyst, "/v1/dlq?entity=de", &all, |it| it["candidates"][0]["receiving_entity"] == "de");
    let (day, time) = (text(&one["candidates"][0]["fiscal_day"]), text(&one["opened_at"]));
    let on_day = |it: &Value| it["candidates"][0]["fiscal_day"] == day;
    check_filter(&analyst, &format!("/v1/dlq?day_from={day}&day_to={day}"), &all, on_day);
    check_filter(&analyst, &format!("/v1/dlq?opened_from={time}"), &all, |it| text(&it["opened_at"]) >= time);
    check_filter(&analyst, &format!("/v1/dlq?opened_before={time}"), &all, |it| text(&it["opened_at"]) < time);
    assert_eq!(analyst.items("/v1/dlq?stream=inventory"), all);
    assert_eq!(analyst.items("/v1/dlq?stream=telemetry").len() + analyst.items("/v1/dlq?plant_id=erp").len(), 0);
    assert!(analyst.get("/v1/dlq?failure_reason=LATE").problem(400).contains("LATE_REVERSION"));
    assert_eq!(
        csv::Reader::from_reader(streamed(&analyst, "/v1/dlq", "text/csv").as_bytes()).records().count(),
        all.len()
    );

    let (summary, open) = (analyst.get("/v1/dlq/summary").ok(), open_entries(&app));
    assert_eq!(summary["total"], open.len());
    for row in summary["by_reason"].as_array().unwrap() {
        assert_eq!(row["count"], open.iter().filter(|it| it["failure_reason"] == row["failure_reason"]).count());
    }
    for rows in ["by_reason", "by_pair", "by_day"] {
        assert_eq!(
            summary["total"],
            summary[rows].as_array().unwrap().iter().filter_map(|it| it["count"].as_u64()).sum::<u64>()
        );
    }
    assert_eq!(app.db.value("SELECT count(*) FROM dead_letters WHERE status = 'open'"), open.len().to_string());
}

#[test]
fn the_summary_names_the_node_whose_zone_is_wrong() {
    for (wrong_zone, finding) in
        [("Asia/Dubai", "wms-osaka is 5 h after erp"), ("Pacific/Fiji", "wms-osaka is 3 h before erp")]
    {
        let (app, _) = simulated(Scenario::new(1500, 7), json!({"nodes": {"wms-osaka": {"timezone": wrong_zone}}}));
        let cause = app.by("analyst").get("/v1/dlq/summary").ok()["causes"][0].take();
        let diagnosis = text(&cause["diagnosis"]);
        assert!(diagnosis.starts_with(finding), "{diagnosis}");
        assert!(diagnosis.ends_with(&format!("its stamps fit UTC+9, and the policy says {wrong_zone}")), "{diagnosis}");
    }
}

#[test]
fn an_entry_that_opens_and_clears_in_one_commit_keeps_its_watermark() {
    let app = App::with_usual_policy();
    let skus: Vec<_> = (0..100).map(|number| format!("S{number}")).collect();
    app.ingest(skus.iter().map(|sku| at("memphis", "12:00:00", sku, json!({}))).collect());
    let late_and_cancelled = skus.iter().flat_map(|sku| {
        [json!({"event_id": "a"}), json!({"event_id": "a", "action": "cancel"})]
            .map(|it| at("erp", "10:00:00", sku, it))
    });
    let queue = Mutex::new(late_and_cancelled);
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| std::iter::from_fn(next).for_each(|report| drop(app.ingest(json!([report])))));
        }
    });
    let entries = app.by("analyst").items("/v1/dlq?status=cleared");
    assert!(!entries.is_empty());
    assert_eq!(column(&entries, "watermark"), json!(vec!["2025-05-05T12:00:00Z"; entries.len()]));
}
