//! `dateline submit`, as an integrator runs it.

mod replaces;
mod uploads;
mod watch;
mod workbooks;

use std::{
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Stdio,
    thread,
};

use flate2::{Compression, read::GzEncoder};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::*;

const HEADER: &str = "sku_id,asn_id,event_type,source_node,event_ts,quantity";

pub fn example(name: &str) -> String {
    format!("{}/examples/files/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn app_for_examples() -> App {
    App::start_with(|launch| launch.arg("--policy").arg(example("policy.toml")))
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes.as_ref(), Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

fn submit(app: &App, file: &str, flags: &str) -> Finished {
    app.cli(&["submit", "--url", &app.url, file].into_iter().chain(flags.split_whitespace()).collect_vec())
}

fn summary(app: &App, file: &str, flags: &str) -> Value {
    let run = submit(app, file, &format!("--json {flags}"));
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"))
}

fn booked(app: &App) -> Vec<String> {
    let fields = ["sku_id", "quantity", "event_ts"];
    let show = |movement: &Value| fields.iter().map(|field| movement[field].as_str().unwrap()).join(" ");
    app.movements().iter().map(show).sorted().collect()
}

#[test]
fn the_example_reports_are_the_same_in_every_format() {
    let app = app_for_examples();
    let dry = submit(&app, &example("reports.csv"), "--dry-run").ok();
    assert!(dry.contains("5 inventory records (dry run, nothing stored)") && app.movements().is_empty(), "{dry}");
    let counts =
        json!({"received": 5, "resolved": 4, "collapsed": 1, "duplicate": 0, "dead_lettered": 0, "skipped": 0});
    assert_eq!(summary(&app, &example("reports.csv"), "")["counts"], counts);

    let text = |name| fs::read_to_string(example(name)).unwrap();
    let utf16 = |name| format!("\u{feff}{}", text(name)).encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for (name, bytes, flags) in [
        ("again.csv", text("reports.csv").into_bytes(), ""),
        ("a.json", text("reports.json").into_bytes(), "--batch-size 2"),
        ("lines.json", text("reports.ndjson").into_bytes(), "--batch-size 2"),
        ("array.ndjson", format!("[{}]", text("reports.ndjson").lines().join(",")).into_bytes(), ""),
        ("a.csv.gz", gzip(text("reports.csv")), ""),
        ("a.txt", utf16("reports.csv"), ""),
        ("unnamed", gzip(utf16("reports.json")), ""),
        ("old.csv", encoding_rs::WINDOWS_1252.encode(&text("reports.csv")).0.into(), "--charset latin1"),
    ] {
        assert_eq!(summary(&app, &app.launch.file(name, bytes), flags)["counts"]["duplicate"], 5, "{name}");
    }
    let mut command = app.launch.command();
    let piped = command.args(["submit", "--json", "-"]).env("DATELINE_URL", &app.url).stdin(Stdio::piped());
    let mut child = piped.stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text("reports.ndjson").lines().next().unwrap().as_bytes()).unwrap();
    let lone: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(lone["counts"]["duplicate"], 1);
    assert_eq!(app.movements().len(), 4);
}

#[test]
fn a_partners_export_goes_in_through_its_feed_and_the_whole_file_settles_its_numbers() {
    let app = app_for_examples();
    let refused = submit(&app, &example("partner-export.csv"), "").failed();
    assert!(refused.contains("\"Artikel\", \"Lieferschein\"") && refused.contains("--feed"), "{refused}");
    submit(&app, &example("partner-export.csv"), "--feed nordlager --batch-size 1").ok();
    let expected =
        ["00417 1200 2025-07-03T06:15:00Z", "00952 12.5 2025-07-03T06:20:00Z", "00952 2.25 2025-07-04T21:50:00Z"];
    assert_eq!(booked(&app), expected);
}

#[test]
fn where_a_file_is_cut_changes_no_booking_and_no_dispute() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut rows = (0..120).map(|_| {
        let (node, quantity) = (random.choice(["memphis", "erp", "carrier"]).unwrap(), random.u8(9..11));
        format!(
            "S{},A,receipt,{node},2025-07-0{}T10:00:{:02}Z,{quantity}",
            random.u8(..15),
            random.u8(1..4),
            random.u8(..60)
        )
    });
    let text = format!("{HEADER}\n{}", rows.join("\n"));
    let outcomes = ["--batch-size 1000", "--batch-size 7"].map(|flags| {
        let app = App::with_usual_policy();
        summary(&app, &app.launch.file("shuffled.csv", &text), flags);
        let open = app.by("analyst").items("/v1/dlq?status=open");
        let disputes = open.iter().map(|entry| format!("{} {}", entry["sku_id"], entry["failure_reason"]));
        (booked(&app), disputes.sorted().collect_vec())
    });
    assert!(outcomes[0].0.len() > 10 && outcomes[0].1.len() > 10);
    assert_eq!(outcomes[0], outcomes[1]);
}

#[test]
fn the_summary_names_the_files_own_lines() {
    let app = App::with_usual_policy();
    let rows = [
        "S1,A,receipt,erp,2025-07-01T10:00Z,1,\"two\r\nlines\"",
        "",
        "S2,A,receipt,erp,05/04/2025,1",
        "S3,\"A,receipt,erp,2025-07-01T10:00Z,1",
        "S4,A,receipt,erp,\u{1b}[2J,1",
    ];
    let file = app.launch.file("rows.csv", format!("Title\r\n\r\n{HEADER},\"my\r\nnote\"\r\n{}", rows.join("\r\n")));
    for flags in ["--dry-run", "--dry-run --batch-size 1"] {
        let reasons = &summary(&app, &file, flags)["failure_reasons"];
        let lines = |reason: &str| column(reasons[reason]["examples"].as_array().unwrap(), "position");
        assert_eq!((lines("UNPARSEABLE_TIMESTAMP"), lines("INVALID_RECORD")), (json!([8, 10]), json!([9])));
    }
    let run = submit(&app, &file, "--batch-size 1");
    assert_eq!(run.status.code(), Some(3));
    assert!(
        run.stdout.contains("line 8: ") && run.stdout.contains("date_order") && !run.stdout.contains('\u{1b}'),
        "{run:#?}"
    );
}

#[test]
fn row_ids_make_equal_rows_separate_movements() {
    let app = App::with_usual_policy();
    let file = app.launch.file("till.csv", format!("{HEADER}{}", "\nS1,A,dispatch,erp,2025-07-01T10:00Z,1".repeat(3)));
    assert_eq!(summary(&app, &file, "--dry-run")["counts"]["duplicate"], 2);
    assert_eq!(summary(&app, &file, "--row-ids --batch-size 2")["counts"]["resolved"], 3);
    assert_eq!(summary(&app, &file, "--row-ids")["counts"]["duplicate"], 3);
}

#[test]
fn a_file_that_breaks_further_down_is_refused_before_any_of_it_is_sent() {
    let app = App::with_usual_policy();
    let long = format!("{HEADER}{}\r\n", "\r\nS1,A,receipt,erp,2025-07-01T10:00Z,1".repeat(70_000));
    let packed = gzip(&long);
    let record = report("erp", "2025-07-01T10:00Z", json!({}));
    let endless = "x".repeat(9 << 20);
    for (name, bytes, cause) in [
        ("a.csv", [long.as_bytes(), b"K\xe4se"].concat(), "line 70002 holds bytes that are not valid UTF-8"),
        ("a.csv.gz", packed[..packed.len() - 20].into(), "a.csv.gz"),
        ("b.csv", format!("{long}{endless}").into(), "longer than 8 MiB"),
        ("a.json", format!("[{record},\n{record},").into(), "line 2"),
        ("b.json", format!("[{record},\"{endless}\"]").into(), "longer than 8 MiB"),
        ("c.json", "[{\"Item\": 1}]".into(), "cannot tell the stream"),
        ("a.xlsx", b"PK\x03\x04".into(), "workbook is damaged"),
    ] {
        let run = submit(&app, &app.launch.file(name, bytes), "--batch-size 1");
        assert!(run.status.code() == Some(1) && run.stderr.contains(cause), "{run:#?}");
    }
    assert!(app.movements().is_empty());
}

#[test]
fn a_refusal_is_not_retried_and_says_why() {
    let app = app_for_examples();
    let other_source = token("ingest", json!({"sources": ["erp"]}));
    for (flags, cause) in [
        (format!("--token {other_source}"), "hamburg"),
        (format!("--token {}", token("reader", json!({}))), "403"),
        ("--feed nobody".into(), "nobody"),
    ] {
        let said = submit(&app, &example("reports.csv"), &flags).failed();
        assert!(said.contains(cause) && !said.contains("trying again"), "{said}");
    }
    let no_secret = Launch::private().without("DATELINE_JWT_SECRET");
    assert!(no_secret.run(&["submit", "--url", &app.url, &example("reports.csv")]).failed().contains("DATELINE_TOKEN"));
}

/// Passes connections on, but hangs up on the first answer to a batch, which the service has committed by then.
fn proxy_that_loses_an_answer(service: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, service) = (format!("http://{}", listener.local_addr().unwrap()), service.replace("http://", ""));
    thread::spawn(move || {
        let mut has_lost_one = false;
        for mut client in listener.incoming().flatten() {
            let mut upstream = TcpStream::connect(&service).unwrap();
            let (mut requests, mut onward) = (client.try_clone().unwrap(), upstream.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut requests, &mut onward), onward.shutdown(Shutdown::Both)));
            let mut answer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = upstream.read(&mut answer) {
                let is_for_a_batch = String::from_utf8_lossy(&answer[..length]).contains("batch_id");
                if is_for_a_batch && !std::mem::replace(&mut has_lost_one, true) {
                    break;
                }
                client.write_all(&answer[..length]).unwrap();
            }
            let _ = client.shutdown(Shutdown::Both);
        }
    });
    url
}

#[test]
fn a_lost_answer_is_asked_for_again_and_adds_nothing() {
    let app = app_for_examples();
    let url = proxy_that_loses_an_answer(&app.url);
    let run = app.cli(&["submit", "--url", &url, "--json", "--batch-size", "2", &example("reports.csv")]);
    assert!(run.stderr.contains("trying again"), "{run:#?}");
    let counts = &serde_json::from_str::<Value>(&run.ok()).unwrap()["counts"];
    assert_eq!((&counts["received"], &counts["duplicate"]), (&json!(5), &json!(0)));
    assert_eq!(app.movements().len(), 4);
}

fn readings(app: &App, device: &str) -> Vec<String> {
    let listed = app.by("reader").items(&format!("/v1/telemetry/readings?plant_id=berlin&device_id={device}"));
    listed.iter().map(|reading| format!("{} {}", reading["utc_ts"].as_str().unwrap(), reading["signals"])).collect()
}

#[test]
fn the_example_readings_are_the_same_in_every_format() {
    let app = app_for_examples();
    assert_eq!(summary(&app, &example("readings.csv"), "--batch-size 2")["counts"]["resolved"], 6);
    for name in ["readings.json", "readings.ndjson"] {
        assert_eq!(summary(&app, &example(name), "")["counts"]["duplicate"], 6, "{name}");
    }
    assert_eq!(readings(&app, "press-1")[3], r#"2025-10-26T01:00:00Z {"machine_state":"IDLE","temperature":58.75}"#);
}

#[test]
fn neither_a_cut_nor_a_rerun_changes_the_pass_of_a_repeated_hour() {
    // There is no counter, and the hour stands twice with the same values, so the order of the rows is all the evidence.
    let rows = [("01:30", 1), ("02:00", 2), ("02:30", 3), ("02:00", 2), ("02:30", 3), ("03:00", 6)];
    let instants = ["25T23:30", "26T00:00", "26T00:30", "26T01:00", "26T01:30", "26T02:00"];
    let expected = instants.iter().zip(rows).map(|(at, (_, kwh))| format!("2025-10-{at}:00Z {{\"kwh\":{kwh}}}"));
    let (app, expected) = (app_for_examples(), expected.collect_vec());
    for (format, batch_size) in ["csv", "json", "ndjson"].into_iter().cartesian_product([1, 2, 4, 6]) {
        let device = format!("{format}{batch_size}");
        let row = |(time, kwh)| match format {
            "csv" => format!("berlin,{device},2025-10-26 {time},{kwh}"),
            _ => {
                json!({"plant_id": "berlin", "device_id": device, "local_ts": format!("2025-10-26 {time}"), "kwh": kwh})
                    .to_string()
            }
        };
        let text = match format {
            "csv" => format!("plant_id,device_id,local_ts,kwh\n{}", rows.map(row).join("\n")),
            "json" => format!("[{}]", rows.map(row).join(",")),
            _ => rows.map(row).join("\n"),
        };
        let file = app.launch.file("meter", text);
        submit(&app, &file, &format!("--batch-size {batch_size}")).ok();
        assert_eq!(readings(&app, &device), expected, "{device}");
        assert_eq!(summary(&app, &file, "--batch-size 3")["counts"]["duplicate"], 6, "{device}");
        assert_eq!(readings(&app, &device), expected, "{device}");
    }
}
