//! What a controller works with: the catalog, closing, breaks, the cut-off report and the tie-out.

mod breaks;
mod catalog;
mod closing;
mod frozen;
mod reports;

use crate::{
    harness::App,
    inventory::{at, ended, miscount, open_entries, rule, start_repair, text},
};

/// Verifies both the export and every table that the service answers from.
#[track_caller]
fn assert_verifies(app: &App) {
    let checkpoint = app.launch.file("checkpoint.json", app.by("auditor").get("/v1/audit/checkpoint").text);
    let export = app.launch.file("export.ndjson", app.by("auditor").get("/v1/audit/export").text);
    for source in [["--export", &export], ["--database-url", &app.db.url]] {
        app.cli(&[&["audit", "verify", "--checkpoint", &checkpoint], &source[..]].concat()).ok();
    }
}
