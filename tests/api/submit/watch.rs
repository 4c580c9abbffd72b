//! `dateline submit --watch`, serving a drop folder.

use std::{
    fs,
    path::Path,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::harness::*;

const HEADER: &str = "sku_id,asn_id,event_type,source_node,event_ts,quantity";

struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn watch(app: &App, folder: &Path, flags: &str) -> Watcher {
    let mut command = app.launch.command();
    command.args(["submit", "--url", &app.url, "--watch"]).arg(folder).args(flags.split_whitespace());
    Watcher(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

/// The report beside a file that has been moved.
fn report_on(folder: &Path, moved: &str) -> Value {
    eventually(moved, || folder.join(moved).exists().then_some(()));
    serde_json::from_slice(&fs::read(folder.join(format!("{moved}.report.json"))).unwrap()).unwrap()
}

#[test]
fn each_complete_file_goes_in_by_its_feed_and_is_moved_with_a_report() {
    let feed = json!({"columns": {"sku_id": "Artikel"}});
    let (app, drop) = (App::with_policy(merged(usual_policy(), json!({"feeds": {"nord": feed}}))), scratch());
    let put = |name: &str, text: &str| fs::write(drop.path().join(name), text).unwrap();
    let rows = |sku: &str| format!("{HEADER}\n{sku},A1,receipt,erp,2025-07-01 10:00,40\n");
    put("stalled.csv", rows("S4").trim_end_matches("0\n"));
    put("NORD_1.CSV", &rows("S1").replace("sku_id", "Artikel"));
    put("other.csv", "Artikel,Menge\n1,2\n");
    put("late.csv.filepart", &rows("S2"));
    std::os::unix::fs::symlink(app.launch.file("private.csv", rows("S3")), drop.path().join("link.csv")).unwrap();
    let _watcher = watch(&app, drop.path(), "--settle 2 --pattern nord_*.csv=nord");

    assert_eq!(report_on(drop.path(), "done/NORD_1.CSV")["counts"]["resolved"], 1);
    let refused = report_on(drop.path(), "failed/other.csv");
    assert!(refused["error"].as_str().unwrap().contains("no column for"), "{refused}");
    assert_eq!(column(&app.movements(), "sku_id"), json!(["S1"]));

    put("stalled.csv", &rows("S4"));
    fs::rename(drop.path().join("late.csv.filepart"), drop.path().join("NORD_1.CSV")).unwrap();
    report_on(drop.path(), "done/stalled.csv");
    report_on(drop.path(), "failed/NORD_1.CSV");
    assert_eq!(column(&app.movements(), "quantity"), json!(["40", "40"]));
}

#[test]
fn a_file_is_sent_once_through_a_restart_and_again_if_it_is_dropped_again() {
    let (app, drop) = (App::with_usual_policy(), scratch());
    let rows: String = (0..5).map(|sku| format!("S{sku},A1,receipt,erp,2025-07-01 10:00,40\n")).collect();
    let file = drop.path().join("a.csv");
    fs::write(&file, format!("{HEADER}\n{rows}")).unwrap();
    let run_until = |moved: &str| {
        let _watcher = watch(&app, drop.path(), "--settle 0 --batch-size 2");
        report_on(drop.path(), moved)
    };
    let first = run_until("done/a.csv");
    assert_eq!(json!([first["batches"], first["counts"]["resolved"]]), json!([3, 5]));

    // As if it had been stopped after the last batch, before the move.
    fs::rename(drop.path().join("done/a.csv"), &file).unwrap();
    assert_eq!(run_until("done/a.csv"), first);

    fs::write(&file, format!("{HEADER}\n{rows}")).unwrap();
    assert_eq!(run_until("done/2.a.csv")["counts"]["duplicate"], 5);
    assert_eq!(app.movements().len(), 5);
}
