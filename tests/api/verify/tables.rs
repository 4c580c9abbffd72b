//! Every column of every table is either compared with the log or named here as outside it, and what is compared can
//! be derived again.

use serde_json::{Value, json};

use super::{Audited, assert_says};
use crate::{
    harness::{App, Release, Session, merged, report, usual_policy},
    telemetry::reading,
};

/// The log does not imply these. The verifier and `docs/audit.md` say so too.
const OUTSIDE_THE_LOG: &[&str] = &["_sqlx_migrations", "epcis_captures", "repairs.status", "shard_heads"];
/// Their rows are checked one by one, but nothing says how many there are.
const NOT_COUNTED: [&str; 1] = ["epcis_events"];

/// `Audited::new`, and then rows in the tables that it leaves empty. The service is stopped.
fn filled() -> Audited {
    let app = Audited::new().app;
    let cycle = |minute: u32, heat: u32| {
        reading(&format!("2025-05-05 10:{minute:02}:00"), json!({"sequence_id": minute, "heat": heat}))
    };
    app.ingest_readings(json!([cycle(1, 60), cycle(2, 60), cycle(2, 61), reading("soon", json!({}))]));
    // It is the quick way to have segments.
    app.cli(&["rebuild"]).ok();
    app.ingest_readings(json!([cycle(3, 60), cycle(4, 60)]));
    let file = app.by("ingest").request("POST", "/v1/inventory/batches?file_name=july.json&upload=july&part=1");
    file.json(&json!([report("erp", "2025-05-06T15:00:00Z", json!({"asn_id": "A8"}))])).send().ok();
    let document = std::fs::read_to_string(crate::submit::example("epcis.json")).unwrap();
    let capture = app.by("ingest").request("POST", "/v1/epcis/capture?source_node=hamburg");
    capture.body("application/ld+json", document).send().expect(202);

    let notice = std::fs::read_to_string(crate::submit::example("ship-notice.x12")).unwrap();
    let keyed = app.by("ingest").request("POST", "/v1/inventory/batches").header("idempotency-key", "notice-1");
    keyed.body("application/edi-x12", notice).send().ok();
    let entry = app.by("analyst").items("/v1/dlq?failure_reason=DUP_PAYLOAD_DIVERGENT&stream=telemetry").remove(0);
    let path = format!("/v1/dlq/{}", entry["dlq_id"].as_str().unwrap());
    let ruling = json!({"action": "discard", "revision": entry["revision"], "note": "noise"});
    let ruled = app.by("analyst").post(&format!("{path}/resolution"), ruling).ok();
    app.by("analyst").post(&format!("{path}/reopening"), json!({"revision": ruled["revision"], "note": "no"})).ok();

    app.by("admin").post("/v1/revocations", json!({"sub": "gone", "note": "left"})).ok();

    app.set_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
    let entry = app.by("analyst").items("/v1/dlq?status=open").remove(0);
    let ruling = json!({"action": "discard", "revision": entry["revision"], "note": "noise"});
    app.by("analyst").post(&format!("/v1/dlq/{}/resolution", entry["dlq_id"].as_str().unwrap()), ruling).expect(202);

    let day = |day: &str| json!({"entity": "us", "closed_through": day, "note": "month end"});
    app.by("admin").post("/v1/inventory/closings", merged(day("2025-03-31"), json!({"accept_open": 3}))).ok();
    app.by("admin").post("/v1/inventory/reopenings", day("2025-02-28")).expect(202);

    app.by("reader").get("/v1/inventory/totals").ok();
    let mut folding = Session::open(&app.db.url);
    folding.sql("SELECT pg_advisory_lock(hashtext('dateline tallies'))");
    app.ingest(json!([report("erp", "2025-05-07T15:00:00Z", json!({"asn_id": "A9"}))]));
    let mut log = Audited::of(app);
    log.app.kill();
    log
}

/// 0.1.0's database after an upgrade and acts that carry a line and readings over. The service is stopped.
fn upgraded() -> Audited {
    let app = Release::named("0.1.0").open();
    let sent = Release::named("0.1.0").json("sent.json");
    let readings = sent.as_array().unwrap().iter().find(|sent| sent["path"] == "/v1/telemetry/batches").unwrap();
    let request = app.by("ingest").request("POST", "/v1/telemetry/batches");
    request.body("application/json", readings["body"].as_str().unwrap().to_owned()).send().ok();
    let mut log = Audited::of(app);
    log.app.kill();
    log
}

/// Other values for a column, of which the first that its constraints allow is taken.
fn other_values(column: &str, kind: &str) -> Vec<String> {
    let values: &[&str] = match kind {
        "smallint" | "integer" | "bigint" | "numeric" => &["coalesce(_, 0) - 1", "_ + 1", "_ + 1000"],
        "text" => &["coalesce(_, '') || 'x'"],
        "bytea" => &[r"CASE WHEN length(_) > 0 THEN set_byte(_, 0, get_byte(_, 0) # 1) ELSE '\x01' END"],
        "boolean" => &["NOT coalesce(_, false)"],
        "date" => &["coalesce(_, current_date) + 1"],
        "timestamp with time zone" => &["coalesce(_, now()) + interval '1 s'"],
        "int8range" => &["int8range(1, 2)"],
        "integer[]" | "bigint[]" | "text[]" => &["'{7}'"],
        _ => panic!("this test cannot change {column}, which is a {kind}"),
    };
    values
        .iter()
        .map(|value| value.replace("(_", "(@").replace("_ ", "@ ").replace('@', &format!("\"{column}\"")))
        .collect()
}

/// Runs the first of these statements that Postgres takes, and then undoes it. True if the verifier did not mind.
fn goes_unseen(log: &Audited, table: &str, statements: &[String]) -> bool {
    let mut owner = Session::open(&log.app.db.url);
    owner.sql(&format!("CREATE TEMP TABLE kept AS SELECT * FROM {table}"));
    if !statements.iter().any(|statement| owner.try_sql(statement).is_ok()) {
        return false;
    }
    let outcome = log.verify_database();
    owner.sql(&format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM kept"));
    outcome.status.code() != Some(1)
}

#[test]
fn no_column_of_any_table_can_be_changed_unseen() {
    let logs = [filled(), upgraded()];
    let tables =
        "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1";
    let tables = logs[0].app.db.sql(tables).concat();
    let mut unseen = Vec::new();
    for table in tables.iter().filter(|table| !OUTSIDE_THE_LOG.contains(&table.as_str())) {
        let rows = if table == "tallies" { "tallies WHERE metric = 'booked' AND count > 0" } else { table };
        let log = logs.iter().find(|log| log.app.db.value(&format!("SELECT count(*) FROM {rows}")) != "0");
        let log = log.unwrap_or_else(|| panic!("{table} is empty: fill it in `filled`, or name it as outside the log"));
        let row = format!("ctid = (SELECT max(ctid) FROM {rows})");
        let columns = format!(
            "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
             WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"
        );
        for [column, kind] in log.app.db.sql(&columns).iter().map(|it| [&it[0], &it[1]]) {
            if OUTSIDE_THE_LOG.contains(&format!("{table}.{column}").as_str()) {
                continue;
            }
            let update = |value| format!("UPDATE {table} SET \"{column}\" = {value} WHERE {row}");
            let updates: Vec<_> = other_values(column, kind).iter().map(update).collect();
            unseen.extend(goes_unseen(log, table, &updates).then(|| format!("{table}.{column}")));
        }
        let whole_rows = [
            format!("DELETE FROM {table} WHERE {row}"),
            format!("INSERT INTO {table} SELECT * FROM {table} WHERE {row}"),
        ];
        let counted = whole_rows.into_iter().filter(|_| !NOT_COUNTED.contains(&table.as_str()));
        unseen.extend(counted.filter(|statement| goes_unseen(log, table, std::slice::from_ref(statement))));
    }
    assert_eq!(unseen, [""; 0]);
    // So it was each change that the verifier minded.
    for log in &logs {
        assert!(log.verify_database().ok().contains("Not checked, since the log does not imply them"));
    }
}

#[test]
fn what_older_rules_left_cannot_be_changed_unseen() {
    let log = upgraded();
    for (table, change) in [
        ("line_facts", "SET line_key = line_key + 1"),
        ("idempotency_keys", "SET answer = '{}'"),
        ("sku_lines", "SET sku_key = sku_key + 1"),
        ("telemetry_segments", "SET lines = lines || lines"),
        ("telemetry_segments", "SET last_at = first_at - interval '1 s'"),
        ("telemetry_devices", "SET device_id = 'ghost'"),
        ("dead_letters", "SET opened_at = now()"),
        ("proposals", "SET ruling = replace(ruling, '\"note\":\"', '\"note\":\"not ')"),
        ("repairs", "SET job = replace(job, '\"actor\":\"', '\"actor\":\"not ')"),
        ("policies", "SET actor = 'someone else'"),
        ("change_pages", "SET tags = '{7}'"),
        ("superseded", "SET by_change = by_change - 1"),
    ] {
        let statement = format!("UPDATE {table} {change} WHERE ctid = (SELECT min(ctid) FROM {table})");
        log.app.db.sql(&format!("BEGIN; {statement}; ROLLBACK"));
        assert!(!goes_unseen(&log, table, &[statement]), "{table} {change}");
    }
    log.verify_database().ok();
}

#[test]
fn a_row_under_an_act_that_the_log_does_not_have_is_seen() {
    let log = Audited::new();
    log.app
        .db
        .sql("INSERT INTO fx_rates SELECT 'GBP', to_currency, valid_from, 999999, policy_version, 2 FROM fx_rates");
    assert_says(log.verify_database(), "fx_rates does not hold what it implies");
}

fn answers(app: &App) -> Vec<Value> {
    let paths = [
        "/v1/inventory/movements",
        "/v1/inventory/movements?winner_node=erp",
        "/v1/inventory/totals",
        "/v1/inventory/changes?limit=5000",
        "/v1/audit?sku_id=S1",
        "/v1/audit/completeness",
        "/v1/dlq?limit=5000",
        "/v1/dlq/summary",
        "/v1/policy/versions",
        "/v1/fx-rates",
        "/v1/telemetry/devices",
        "/v1/telemetry/readings?plant_id=berlin&device_id=press",
    ];
    paths.iter().map(|path| app.by("reader analyst auditor admin").get(path).ok()).collect()
}

#[test]
fn a_rebuild_derives_every_table_again_and_a_running_replica_goes_on() {
    for (mut log, own_rows) in [(filled(), "true"), (upgraded(), "act > (SELECT act FROM upgrades)")] {
        let replica = log.app.replica();
        *log.app = replica;
        let before = answers(&log.app);
        log.app.db.sql(&format!(
            "DELETE FROM line_facts WHERE {own_rows}; DELETE FROM sku_lines WHERE {own_rows};
             DELETE FROM telemetry_segments WHERE {own_rows}; UPDATE change_pages SET tags = '{{}}', days = NULL;
             UPDATE acts SET at = now(); UPDATE tallies SET count = 7 WHERE metric = 'booked';
             TRUNCATE superseded, dead_letters, proposals, policies, fx_rates, telemetry_devices, telemetry_tail,
                      undoings, edi_versions, epcis_entries, epcis_keys"
        ));
        log.verify_database().failed();
        assert!(log.app.cli(&["rebuild"]).ok().starts_with("Rebuilt the derived tables"));
        assert_eq!(answers(&log.app), before);
        log.app.ingest(json!([report("hamburg", "2025-05-07T15:00:00Z", json!({"asn_id": "A9"}))]));
        log.app.ingest_readings(json!([reading("2025-05-05 10:03:00", json!({"sequence_id": 3, "heat": 99}))]));
        log.verify_database().ok();
    }
}

#[test]
fn a_rebuild_changes_nothing_if_the_log_or_what_older_rules_left_is_damaged() {
    for (log, damage, expected) in [
        (filled(), "UPDATE audit_pages SET lines = replace(lines, 'DEAD_LETTERED', 'RESOLVED')", "entry 4 differs"),
        (upgraded(), "DELETE FROM line_facts WHERE act < 5", "restore them from a backup"),
    ] {
        log.app.db.sql(damage);
        let state = || log.app.db.sql("SELECT seq, (SELECT count(*) FROM dead_letters) FROM head");
        let before = state();
        assert_says(log.app.cli(&["rebuild"]), expected);
        assert_eq!(state(), before);
    }
}
