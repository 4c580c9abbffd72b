//! Bodies as partners send them, limits, and exports.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    harness::*,
    submit::{app_for_examples, example, gzip},
};

const BATCHES: &str = "/v1/inventory/batches";
const HEADER: &str = "sku_id,asn_id,event_type,source_node,event_ts,quantity";
const STAMP: &str = "2025-07-01T10:00:00Z";

fn post(app: &App, path: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    app.by("ingest").request("POST", path).body(content_type, body.into()).send()
}

fn post_gzipped(app: &App, content_type: &str, packed: Vec<u8>) -> Reply {
    app.by("ingest").request("POST", BATCHES).header("content-encoding", "gzip").body(content_type, packed).send()
}

fn peak_memory_mib(app: &App) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

#[test]
fn a_spreadsheets_export_is_booked_and_its_bad_rows_name_their_line() {
    let app = app_for_examples();
    let text = std::fs::read_to_string(example("partner-export.csv")).unwrap() + "Süß;LS-90;31.06.2025;08:00;1;EA\n";
    let bytes = encoding_rs::WINDOWS_1252.encode(&text.replace('\n', "\r\n")).0.into_owned();
    let path = format!("{BATCHES}?feed=nordlager");
    let refusal = post(&app, &path, "text/csv", bytes.clone()).problem(400);
    assert!(refusal.contains("line 7") && refusal.contains("charset=windows-1252"), "{refusal}");
    let charset = "text/csv; charset=windows-1252";
    assert!(post(&app, BATCHES, charset, bytes.clone()).problem(400).contains("no column for sku_id"));

    let bad = &post(&app, &path, charset, bytes).ok()["results"][3];
    assert_eq!(json!([bad["failure_reason"], bad["line"]]), json!(["UNPARSEABLE_TIMESTAMP", 7]));
    assert_eq!(column(&app.by("analyst").items("/v1/dlq"), "sku_id"), json!(["Süß"]));
    let quantities = app.movements().into_iter().map(|movement| movement["quantity"].to_string()).sorted().join(" ");
    assert_eq!(quantities, r#""12.5" "1200" "2.25""#);
}

#[test]
fn a_sender_can_ask_for_its_files_layout() {
    let app = app_for_examples();
    let layout = |query: &str, content_type, name| {
        post(&app, &format!("/v1/layouts{query}"), content_type, std::fs::read(example(name)).unwrap())
    };
    let partner = layout("?feed=nordlager", "text/csv", "partner-export.csv").ok();
    let seen =
        json!([partner["stream"], partner["header_line"], partner["csv"]["delimiter"], partner["number_columns"]]);
    assert_eq!(seen, json!(["inventory", 3, ";", {"read": ["Menge"], "unread": []}]));
    assert_eq!(layout("", "text/csv", "readings.csv").ok()["stream"], "telemetry");
    assert_eq!(layout("", "application/x-ndjson", "readings.ndjson").ok()["stream"], "telemetry");
    assert!(layout("?stream=inventory", "text/csv", "readings.csv").problem(400).contains("sku_id"));
    let misnamed = post(&app, "/v1/layouts", "text/csv", "plant_id,device_id,time").problem(400);
    assert!(misnamed.contains("no column for local_ts"), "{misnamed}");
}

#[test]
fn a_batch_past_a_limit_is_refused_whole_in_bounded_memory() {
    let app = App::with_usual_policy();
    let nearly_all = (32 << 20) - 100;
    for (content_type, body, limit) in [
        ("application/json", " ".repeat((32 << 20) + 1), "32 MiB"),
        ("application/json", format!("[{}0]", "0,".repeat(nearly_all / 2)), "50,000 records"),
        ("application/x-ndjson", "0\n".repeat(nearly_all / 2), "50,000 records"),
        ("text/csv", format!("{HEADER}{}", "\n0".repeat(nearly_all / 2)), "50,000 records"),
    ] {
        assert!(post(&app, BATCHES, content_type, body).problem(413).contains(limit), "{content_type}");
    }
    let a_gibibyte = gzip(vec![b' '; 1 << 20]).repeat(1024);
    assert!(post_gzipped(&app, "text/csv", a_gibibyte).problem(413).contains("32 MiB"));
    assert!(peak_memory_mib(&app) < 256);
    assert!(app.by("auditor").items("/v1/audit?source_node=erp").is_empty());
}

#[test]
fn a_record_past_a_limit_is_dead_lettered_and_nothing_else() {
    let app = App::with_usual_policy();
    let good = |number: usize| report("erp", STAMP, json!({"asn_id": number})).to_string();
    let with = |field: &str, json: &str| report("erp", STAMP, json!({field: "@"})).to_string().replace("\"@\"", json);
    let bad = [
        (with("sku_id", r#""a\u0000b""#), "NUL"),
        (with("source_node", r#""\u0000""#), "NUL"),
        (with("event_type", r#""\udc00""#), "lone surrogate"),
        (with("quantity", "1e999999999999"), "28 digits"),
        (with("quantity", &"9".repeat(60_000)), "256 bytes"),
        (with("asn_id", &format!("\"{}\"", "é".repeat(129))), "256 bytes"),
        (with("event_ts", "1e999"), "known spelling"),
        (with("note", &format!("{}{}", "[".repeat(30_000), "]".repeat(30_000))), "32 deep"),
        (with("note", &format!("\"{}\"", "x".repeat(1 << 20))), "64 KiB"),
    ];
    let records = bad.iter().enumerate().flat_map(|(number, (record, _))| [record.clone(), good(number)]).join(",");
    let answer = post_gzipped(&app, "application/json", gzip(format!("[{records}]"))).ok();
    for ((_, cause), pair) in bad.iter().zip_eq(answer["results"].as_array().unwrap().chunks(2)) {
        assert!(pair[0]["detail"].as_str().is_some_and(|detail| detail.contains(cause)), "{cause}: {}", pair[0]);
        assert_eq!(pair[1]["resolve_status"], "RESOLVED");
    }
    let rows = format!("{HEADER}\nS\0,A,receipt,erp,{STAMP},1\nS2,A,receipt,erp,{STAMP},1");
    assert_eq!(
        column(post(&app, BATCHES, "text/csv", rows).ok()["results"].as_array().unwrap(), "line"),
        json!([2, null])
    );
    assert_eq!((app.movements().len(), app.by("analyst").items("/v1/dlq").len()), (10, 10));
    assert_eq!(app.by("auditor").request("GET", "/v1/audit").header("accept", "text/csv").send().status, 200);
    assert_eq!(app.db.value("SELECT count(*) FROM audit_entries WHERE kind = 'report'"), "20");
    assert!(peak_memory_mib(&app) < 256);
}

#[test]
fn ids_keep_every_digit() {
    let app = App::with_usual_policy();
    let json = report("memphis", STAMP, json!({"sku_id": "007", "asn_id": "@"})).to_string();
    post(&app, BATCHES, "application/x-ndjson", json.replace("\"@\"", "18446744073709551617")).ok();
    let csv = format!("{HEADER}\n=\"007\",18446744073709551617,receipt,erp,{STAMP},10.0");
    assert_eq!(post(&app, BATCHES, "text/csv", csv).ok()["counts"]["collapsed"], 1);
    let movement = &app.movements()[0];
    assert_eq!(json!([movement["sku_id"], movement["asn_id"]]), json!(["007", "18446744073709551617"]));
}

#[test]
fn an_export_never_holds_a_formula_and_keeps_negative_numbers() {
    let app = App::with_usual_policy();
    let formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a\",=1", "a\n=1", "a;=1;", "a;\"=1"];
    let both_fates =
        |text| ["erp", "nobody"].map(|node| report(node, STAMP, json!({"sku_id": text, "quantity": "-2.5"})));
    app.ingest(formulas.iter().flat_map(both_fates).collect::<Value>());
    for path in ["/v1/inventory/movements", "/v1/dlq", "/v1/audit"] {
        let export = app.by("auditor").request("GET", path).header("accept", "text/csv").send().text;
        let rows = csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap).collect_vec();
        assert!(rows.len() >= formulas.len(), "{path}: {export}");
        for cell in rows.iter().flatten().filter(|cell| cell.parse::<f64>().is_err()) {
            assert!(
                !cell.starts_with(['\t', '\r']) && !cell.trim().starts_with(['=', '+', '-', '@']),
                "{path}: {cell}"
            );
        }
        // Where the list separator is a semicolon, a spreadsheet cuts there and pays no heed to our quotes.
        assert!(!export.split([';', '\n', '\r']).any(|cell| cell.trim_start_matches('"').starts_with('=')), "{path}");
        assert!(
            !export.contains("'-2.5") && (export.contains(",-2.5,") || !path.ends_with("movements")),
            "{path}: {export}"
        );
    }
}

#[test]
fn readings_under_a_spreadsheets_header_keep_their_state_and_bad_ones_say_why() {
    let shifts = json!([{"name": "day", "start": "06:00", "end": "07:00"}]);
    let app = App::with_policy(json!({"plants": {"berlin": {"timezone": "UTC", "shifts": shifts}}}));
    let row =
        |minute: u8| format!("berlin;press;2025-07-01 06:{minute:02};{}\n", if minute < 15 { "RUN" } else { "STOP" });
    let text =
        format!("Plant ID;Device ID;Local TS;Machine State\n{}berlin;press;01/07/2025;RUN", (0..60).map(row).join(""));
    let bad = &post(&app, "/v1/telemetry/batches", "text/csv", text).ok()["results"][60];
    assert!(bad["detail"].as_str().is_some_and(|it| it.starts_with("line 62: ") && it.contains("date_order")), "{bad}");
    let shifts = app.by("reader").items("/v1/telemetry/shifts?plant_id=berlin&device_id=press");
    assert_eq!(column(&shifts, "running_s"), json!([900.0]));
}

#[test]
fn a_line_takes_more_than_10000_reports() {
    let app = App::with_usual_policy();
    let rows = (0..10_001).map(|number| format!("S1,A1,count,erp,{},1", 1_719_788_400 + number * 100)).join("\n");
    let answer = post(&app, BATCHES, "text/csv", format!("{HEADER}\n{rows}\nS2,A1,count,erp,{STAMP},1")).ok();
    assert_eq!(json!([answer["counts"]["resolved"], answer["counts"]["dead_lettered"]]), json!([10_002, 0]));

    assert!(peak_memory_mib(&app) < 256);
}
