use dateline::simulation::supply_chain::Scenario;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    at, miscount,
    movements::{check_filter, sorted, streamed},
    open_entries, rule, simulated, text,
};
use crate::harness::{App, Session, column};

#[test]
fn a_report_has_an_entry_on_arrival_and_one_for_each_change_of_status() {
    let app = App::with_usual_policy();
    let first = at("erp", "10:00:59", "S1", json!({"pallet": "blue"}));
    let batches = [&first, &at("memphis", "10:01:01", "S1", json!({})), &first]
        .map(|it| app.ingest(json!([it]))["batch_id"].take());
    let entries = app.by("auditor").items("/v1/audit?sku_id=S1&asn_id=A1");
    assert_eq!(column(&entries, "seq"), json!([2, 3, 4, 5]));
    assert_eq!(column(&entries, "resolve_status"), json!(["RESOLVED", "RESOLVED", "COLLAPSED", "DUPLICATE"]));
    assert_eq!(column(&entries, "winner_node"), json!(["erp", "memphis", "memphis", "memphis"]));
    assert_eq!(column(&entries, "loser_node"), json!([null, null, "erp", "erp"]));
    assert_eq!(column(&entries, "batch_id"), json!([batches[0], batches[1], batches[1], batches[2]]));
    let shown = ["event_type", "instant_key", "fiscal_day", "actor", "raw"].map(|field| text(&entries[2][field]));
    assert_eq!(shown, ["receipt", "2025-05-05T10:00:00Z", "2025-05-05", "tester", &first.to_string()]);
    assert!(
        entries
            .iter()
            .all(|it| it["policy_version"] == 1 && it["tzdb_version"].is_string() && it["resolved_at"].is_string())
    );
}

#[test]
fn every_filter_agrees_with_the_whole_audit() {
    let (app, _) = simulated(Scenario { fault_rate: 0.1, ..Scenario::new(1500, 8) }, json!({}));
    rule(&app.by_claims("analyst", json!({"sub": "ruler"})), &open_entries(&app)[0], json!({"action": "discard"})).ok();
    let auditor = app.by("auditor");
    let all = auditor.items("/v1/audit");
    let (search, one) = (
        format!("/v1/audit?seq_to={}", all.len()),
        &all[700..].iter().find(|it| it["failure_reason"].is_string()).unwrap(),
    );
    let fields = [
        "sku_id",
        "asn_id",
        "event_type",
        "batch_id",
        "entity",
        "resolve_status",
        "failure_reason",
        "kind",
        "fiscal_day",
    ];
    for field in fields {
        check_filter(&auditor, &format!("{search}&{field}={}", text(&one[field])), &all, |it| it[field] == one[field]);
    }
    check_filter(&auditor, &format!("{search}&actor=ruler"), &all, |it| it["actor"] == "ruler");
    check_filter(&auditor, &format!("{search}&node=memphis"), &all, |it| {
        it["source_node"] == "memphis" || it["winner_node"] == "memphis"
    });
    let (day, time) = (text(&one["fiscal_day"]), text(&one["resolved_at"]));
    check_filter(&auditor, &format!("{search}&fiscal_day_from={day}"), &all, |it| {
        it["fiscal_day"].as_str() >= Some(day)
    });
    check_filter(&auditor, &format!("{search}&resolved_from={time}"), &all, |it| text(&it["resolved_at"]) >= time);
    check_filter(&auditor, &format!("{search}&resolved_before={time}"), &all, |it| text(&it["resolved_at"]) < time);
    assert_eq!(
        csv::Reader::from_reader(streamed(&auditor, &search, "text/csv").as_bytes()).records().count(),
        all.len()
    );

    let shown = ["actor", "sku_id", "resolve_status", "failure_reason", "winner_node", "fiscal_day"];
    let in_sql = app.db.sql(&format!("SELECT {} FROM audit_entries WHERE seq <= {}", shown.join(", "), all.len()));
    let in_api = all.iter().map(|it| json!(shown.map(|name| it[name].as_str().unwrap_or_default())));
    assert_eq!(sorted(in_sql.iter().map(|row| json!(row))), sorted(in_api));
}

#[test]
fn the_working_role_cannot_rewrite_the_log() {
    let app = App::with_usual_policy();
    app.ingest(json!(miscount("S1")));
    let role = app.db.value(
        "SELECT grantee FROM information_schema.role_table_grants WHERE table_name = 'acts' AND grantee <> grantor",
    );
    let mut session = Session::open(&app.db.url);
    session.sql(&format!("SET ROLE {role}"));
    for (table, column) in [
        ("acts", "hash"),
        ("audit_pages", "lines"),
        ("change_pages", "lines"),
        ("raw_pages", "records"),
        ("policies", "document"),
    ] {
        assert_ne!(session.value(&format!("SELECT count(*) FROM {table}")), "0");
        let attempts = [
            format!("UPDATE {table} SET {column} = {column}"),
            format!("DELETE FROM {table}"),
            format!("TRUNCATE {table}"),
        ];
        for attempt in attempts {
            assert!(session.try_sql(&attempt).unwrap_err().contains("permission denied"), "{attempt}");
        }
    }
    // The service does work as that role: without the role's right to append, it cannot write.
    app.db.sql(&format!("REVOKE INSERT ON audit_pages FROM {role}"));
    let refused = app.by("ingest").request("POST", "/v1/inventory/batches").json(&json!(miscount("S2"))).try_send();
    assert!(refused.unwrap().status >= 500 && app.log().contains("permission denied for table audit_pages"));
}

#[test]
fn reads_and_refusals_are_recorded_at_a_bounded_cost() {
    let app = App::with_usual_policy();
    app.ingest(json!(["S1", "S2", "S3"].map(miscount).concat()));
    let pager = app.by_claims("auditor", json!({"sub": "pager"}));
    assert_eq!(pager.items("/v1/audit?limit=1").len(), 7);
    for number in 0..80 {
        app.by_claims("analyst", json!({"sub": "curious"})).get(&format!("/v1/audit?sku_id={number}")).problem(403);
        app.anonymous().get(&format!("/v1/audit?sku_id={number}")).problem(401);
    }
    let entries = app.by("auditor").items("/v1/audit?seq_from=8");
    let counts = entries.iter().map(|it| (text(&it["kind"]), text(&it["actor"]))).counts();
    assert_eq!(counts[&("read", "pager")], 1);
    assert!((1..=60).contains(&counts[&("refusal", "curious")]) && entries.len() <= 64, "{counts:?}");
}

#[test]
fn a_movement_a_dead_letter_and_a_line_have_one_story() {
    let app = App::with_usual_policy();
    app.ingest(json!([miscount("S1"), miscount("S2")].concat()));
    let entry = open_entries(&app).remove(0);
    rule(&app.by_claims("analyst", json!({"sub": "ruler"})), &entry, json!({"action": "book_separately"})).ok();
    let explain = |subject: &str| app.by("auditor").get(&format!("/v1/audit/explain?{subject}"));
    let story = explain("sku_id=S1&asn_id=A1").ok();
    assert_eq!(explain(&format!("dlq_id={}", text(&entry["dlq_id"]))).ok(), story);
    assert_eq!(explain(&format!("movement_id={}", text(&story["movements"][1]["movement_id"]))).ok(), story);
    let steps = story["steps"].as_array().unwrap();
    assert_eq!(column(steps, "rule"), json!(["won", "disagrees", "book_separately", "won", "won"]));
    assert_eq!(column(steps, "actor"), json!(["tester", "tester", "ruler", "ruler", "ruler"]));
    explain("sku_id=S1").problem(400);
    explain("movement_id=99").problem(404);
    explain("sku_id=S9&asn_id=A1").problem(404);
}

#[test]
fn completeness_accounts_for_every_record_by_its_status_now() {
    let app = App::with_usual_policy();
    app.ingest(json!(
        [&miscount("S1")[..], &miscount("S2"), &miscount("S2"), &[at("erp", "10:00:00", "S3", json!({})), json!(7)]]
            .concat()
    ));
    app.ingest(json!([at("memphis", "10:00:00", "S3", json!({}))]));
    rule(&app.by("analyst"), &open_entries(&app)[0], json!({"action": "discard"})).ok();
    app.by_claims("ingest", json!({"sources": ["erp"]}))
        .post("/v1/inventory/batches", json!(miscount("S4")))
        .problem(403);

    let report = app.by("auditor").get("/v1/audit/completeness").ok();
    assert_eq!(
        report["total"],
        json!({"received": 9, "resolved": 3, "collapsed": 1, "duplicate": 2, "dead_lettered": 2, "discarded": 1})
    );
    let sources = report["sources"].as_array().unwrap();
    assert_eq!(
        (column(sources, "source"), column(sources, "received")),
        (json!([null, "erp", "memphis"]), json!([1, 4, 4]))
    );
    assert_eq!(
        report["refused_batches"],
        json!([{"stream": "inventory", "actor": "tester", "http_status": 403, "batches": 1}])
    );
    assert_eq!(app.by("auditor").get("/v1/audit/completeness?to=2020-01-01").ok()["total"]["received"], 0);
}

#[test]
fn a_seed_draws_the_same_sample_again() {
    let (app, _) = simulated(Scenario::new(600, 9), json!({}));
    let draw = |query: &str| app.by("auditor").get(&format!("/v1/audit/sample?size=20&{query}")).ok();
    let sample = draw("seed=q4");
    let seqs: Vec<&Value> = sample["items"].as_array().unwrap().iter().map(|it| &it["seq"]).unique().collect();
    assert_eq!(seqs.len(), 20);
    assert_ne!(draw("seed=q1")["items"], sample["items"]);
    assert_eq!(draw("seed=q4"), sample);
    app.ingest(json!(miscount("S1")));
    assert_eq!(draw(&format!("seed=q4&seq_to={}", sample["seq_to"])), sample);
}

#[test]
fn an_asn_of_thousands_of_lines_is_searched_like_any_other() {
    let app = App::with_usual_policy();
    let asn_of = |line: usize| if line.is_multiple_of(10) { "other" } else { "count" };
    let reports =
        (0..2500).map(|line| at("memphis", "10:00:00", &format!("SKU-{line}"), json!({"asn_id": asn_of(line)})));
    app.ingest(reports.collect());
    for asn in ["count", "other"] {
        let expected: Value = (0..2500).filter(|line| asn_of(*line) == asn).map(|line| format!("SKU-{line}")).collect();
        assert_eq!(column(&app.by("auditor").items(&format!("/v1/audit?asn_id={asn}&limit=700")), "sku_id"), expected);
    }
}
