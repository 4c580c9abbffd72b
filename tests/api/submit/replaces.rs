//! A partner's corrected file, sent with `--replaces`.

use serde_json::{Value, json};

use super::{HEADER, booked, submit, summary};
use crate::{feeds::verify, harness::*};

/// Each row is a SKU, a day of 2025 and a quantity, and perhaps an event id.
fn file(app: &App, rows: &[&str]) -> String {
    let rows = rows.iter().map(|row| {
        let cells: Vec<_> = row.split(' ').chain([""]).collect();
        format!("{},A1,receipt,memphis,2025-{}T12:00:00Z,{},{}\n", cells[0], cells[1], cells[2], cells[3])
    });
    app.launch.file("list.csv", format!("{HEADER},event_id\n{}", rows.collect::<String>()))
}

fn replacing(earlier: &Value) -> String {
    format!("--batch-size 2 --replaces {}", earlier["upload_id"].as_str().unwrap())
}

fn ledger(app: &App) -> Vec<String> {
    booked(app).iter().map(|movement| movement.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

#[test]
fn each_corrected_file_leaves_just_its_own_rows_booked() {
    let app = App::with_usual_policy();
    summary(&app, &file(&app, &["OTHER 07-01 1"]), "");
    let first =
        summary(&app, &file(&app, &["A 07-01 10", "B 07-01 20", "C 07-01 30", "D 07-01 40 d", "E 07-05 50"]), "");
    let before = app.by("reader").items("/v1/inventory/changes").len();

    let corrected = file(&app, &["A 07-01 10", "B 07-01 21", "D 07-01 41 d", "E 07-02 50"]);
    let second = summary(&app, &corrected, &replacing(&first));
    assert_eq!(json!([second["replacement"]["withdrawn"], second["replacement"]["waiting"]]), json!([4, 0]));
    assert_eq!(ledger(&app), ["A 10", "B 21", "D 41", "E 50", "OTHER 1"]);
    assert!(app.by("analyst").items("/v1/dlq?status=open").is_empty());
    let changes = app.by("reader").items("/v1/inventory/changes");
    assert!(changes[before..].iter().all(|change| change["movement"]["sku_id"] != "A"));
    assert!(submit(&app, &corrected, &replacing(&first)).ok().contains("0 withdrawn"));

    // A was stored with the first file, and only repeated by the second.
    let sha256 = app.by("reader").items("/v1/uploads")[0]["sha256"].as_str().unwrap().to_owned();
    submit(&app, &file(&app, &["B 07-01 21"]), &format!("--replaces {sha256}")).ok();
    assert_eq!(ledger(&app), ["B 21", "OTHER 1"]);
    verify(&app, |export| export).ok();
}

#[test]
fn a_closed_day_keeps_what_the_corrected_file_lacks() {
    let app = App::with_usual_policy();
    let first = summary(&app, &file(&app, &["A 06-15 10", "B 07-01 20", "C 07-01 30"]), "");
    app.set_policy(merged(usual_policy(), json!({"entities": {"us": {"closed_through": "2025-06-30"}}})));
    let run = submit(&app, &file(&app, &["C 07-01 30"]), &replacing(&first));
    assert!(run.status.code() == Some(3) && run.stdout.contains("1 withdrawn, 1 left in closed periods"), "{run:#?}");
    assert_eq!(ledger(&app), ["A 10", "C 30"]);
}

#[test]
fn only_a_correction_by_someone_who_may_send_those_reports_withdraws_them() {
    let app = App::with_usual_policy();
    let first = summary(&app, &file(&app, &["A 07-01 10"]), "");
    assert!(submit(&app, &file(&app, &["B 07-01 20"]), "--replaces 999").failed().contains("no upload 999"));
    assert_eq!(ledger(&app), ["A 10"]);

    let path = format!("/v1/uploads/{}/replacement", first["upload_id"].as_str().unwrap());
    let send = |node| {
        let reports = json!([report(node, "2025-07-01T12:00:00Z", json!({"sku_id": node}))]);
        json!({"by": app.by("ingest").post("/v1/inventory/batches?file_name=a", reports).ok()["batch_id"]})
    };
    let (of_erp, of_memphis) = (send("erp"), send("memphis"));
    assert!(app.by("ingest reader").post(&path, of_erp).problem(409).contains("no correction"));
    app.by("ingest").post(&path, of_memphis.clone()).problem(404);
    app.by_claims("ingest reader", json!({"sources": ["erp"]})).post(&path, of_memphis.clone()).problem(403);
    let tried = app.by("ingest reader").post(&format!("{path}?dry_run=true"), of_memphis).ok();
    assert_eq!(json!([tried["withdrawn"], tried["act"], ledger(&app).len()]), json!([1, null, 3]));
}
