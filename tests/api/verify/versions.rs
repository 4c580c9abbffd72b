//! Rules versions, upgrades, and logs that a forger has given hashes that fit.

use std::process::Stdio;

use dateline::{
    inventory::{Report, Ruled},
    log::{Carried, Head, RULES_VERSION, SigningKey, Transcript},
    model::Id,
};
use serde_json::json;

use super::{Audited, assert_says, rechained};
use crate::{
    harness::{App, Finished, Launch, Release, merged, report, usual_policy},
    telemetry::reading,
};

/// Verifies a forged export against a checkpoint of its own end, so that only its content can give it away.
fn verify_forged(log: &Audited, forged: &str) -> Finished {
    let forged = rechained(forged);
    let (mut rest, mut head) = (forged.as_bytes(), Head::default());
    while let Some(act) = Transcript::read(&mut rest).unwrap() {
        (head.seq, head.hash) = (head.seq + act.entries.lines().count() as u64, act.hash);
    }
    let checkpoint = SigningKey::from_seed(&"11".repeat(32)).unwrap().sign(&head, head.at);
    let checkpoint = log.app.launch.file("forged.json", json!(checkpoint).to_string());
    let export = log.app.launch.file("forged.ndjson", forged);
    log.app.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--verified", &checkpoint, "--export", &export])
}

/// Edits the last line that has `marker` and `from`.
#[track_caller]
fn edited(export: &str, marker: &str, from: &str, to: &str) -> String {
    let line = export.split_inclusive('\n').rfind(|line| line.contains(marker) && line.contains(from));
    export.replacen(line.expect(from), &line.unwrap().replacen(from, to, 1), 1)
}

#[track_caller]
fn assert_differs(outcome: Finished, expected: &str) {
    assert_eq!(outcome.status.code(), Some(1), "{expected}: {outcome:#?}");
    assert_says(outcome, expected);
}

fn without(export: &str, marker: &str) -> String {
    export.split_inclusive('\n').filter(|line| !line.contains(marker)).collect()
}

#[test]
fn an_upgrade_keeps_a_checkpoint_at_which_an_export_can_end() {
    let release = Release::named("0.1.0");
    let mut app = release.open();
    app.restart();
    let auditor = app.by("auditor");
    assert_eq!(auditor.items("/v1/audit?kind=upgrade").len(), 1);
    let kept = auditor.get("/v1/audit/checkpoint?rules_version=1").ok();
    auditor.get(&format!("/v1/audit/checkpoint?rules_version={RULES_VERSION}")).problem(404);
    let older = auditor.get(&format!("/v1/audit/export?seq_to={}", kept["seq"])).text;
    assert!(older.starts_with(&release.text("export.ndjson")) && !older.contains("\"format\""));
    assert!(older.ends_with(&format!("{{\"hash\":{}}}\n", kept["hash"])));
    for seq in [3, 1 << 40, u64::MAX] {
        assert!(auditor.get(&format!("/v1/audit/export?seq_to={seq}")).problem(422).contains("no act ends"));
    }

    let log = Audited::of(app);
    let outcome = log.verify_export(&log.export(), &[]);
    assert_eq!(outcome.status.code(), Some(3));
    assert_says(outcome, &format!("entries 1 to {} were made under rules version 1", kept["seq"]));
    log.verify_export(&log.export(), &["--verified", &log.app.launch.file("kept.json", kept.to_string())]).ok();
    let other = Audited::new();
    assert_differs(log.verify_export(&log.export(), &["--verified", &other.checkpoint]), "was rewritten");
}

#[test]
fn a_forged_version_is_no_excuse() {
    let log = Audited::new();
    log.app.ingest(json!([report("erp", "2025-05-09T15:00:00Z", json!({"asn_id": "A7"}))]));
    // The checkpoint is from before this act, so only deciding again can catch the forged day.
    let forged = edited(&log.export(), "\"change\"", "\"fiscal_day\":\"2025-05-09", "\"fiscal_day\":\"2025-05-08");
    let (ours, tzdb) = (format!("\"rules_version\":{RULES_VERSION}"), "\"tzdb_version\":\"");
    for (from, to, expected) in [
        (ours.as_str(), "\"rules_version\":1", "names rules version 1 in a log that is at version"),
        (&ours, "\"rules_version\":99", "which this release does not know"),
        ("\"format\":", "\"format\":9", "which this release does not know"),
        (tzdb, "\"tzdb_version\":\"1", "no checkpoint covers it"),
    ] {
        assert_differs(log.verify_export(&rechained(&edited(&forged, "\"batch\"", from, to)), &[]), expected);
    }
}

#[test]
fn sentences_may_be_reworded_and_nothing_else() {
    let app = Audited::new().app;
    app.ingest_readings(json!([reading("2025-05-05 10:00:00", json!({})), reading("soon", json!({}))]));
    let log = Audited::of(app);
    let export = log.export();
    let reword = |line: &str| match line.contains("\"kind\":\"ruling\"") {
        true => line.into(),
        false => line.replace("\"detail\":\"", "\"detail\":\"in other words: "),
    };
    // Another release may also spell a header differently.
    let reworded: String = export.split_inclusive('\n').map(reword).collect();
    verify_forged(&log, &reworded.replace(",\"actor\":", ", \"actor\": ")).ok();
    let hash = "\"readings_sha256\":\"";
    assert_differs(verify_forged(&log, &edited(&export, "\"seq\"", hash, &format!("{hash}0"))), "differs");
    assert_differs(verify_forged(&log, &edited(&export, "\"seq\"", "\"checked\"", "\"unchecked\"")), "differs");

    log.app.db.sql(
        r#"UPDATE dead_letters SET dispute = replace(dispute, '"detail":"', '"detail":"in other words: ');
           UPDATE telemetry_tail SET lines = replace(lines, '"detail":"', '"detail":"in other words: ')"#,
    );
    log.verify_database().ok();
}

#[test]
fn a_ruling_that_needed_approval_must_have_had_it() {
    let app = App::with_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
    app.ingest(json!([report("erp", "soon", json!({}))]));
    let ruling = json!({"action": "discard", "revision": "2", "note": "noise"});
    let proposal = app.by("analyst").post("/v1/dlq/1/resolution", ruling).expect(202)["proposal"]["id"].take();
    let second = app.by_claims("analyst", json!({"sub": "second"}));
    second.post("/v1/dlq/1/approval", json!({"proposal_id": proposal})).ok();
    let log = Audited::of(app);
    let export = log.export();
    log.verify_database().ok();
    for (from, to, expected) in [
        (",\"proposed_by\":\"tester\"", "", "it had none"),
        ("\"actor\":\"second\"", "\"actor\":\"tester\"", "approved by the person who proposed it"),
        ("\"proposed_by\":\"tester\"", "\"proposed_by\":\"third\"", "to have been proposed"),
        ("\"override_closed\":false", "\"override_closed\":true", "to have been proposed"),
    ] {
        assert_differs(verify_forged(&log, &edited(&export, "\"action\":{\"ruling\"", from, to)), expected);
    }
}

#[test]
fn what_an_upgrade_carries_over_must_agree_with_the_entries_before_it() {
    let log = Audited::of(Release::named("0.1.0").open());
    let export = log.export();
    let (letter, tally) = ("\"carried\":\"dead_letter\"", "\"carried\":\"tally\"");
    for (forged, expected) in [
        (edited(&export, letter, "\"status\":\"open\"", "\"status\":\"cleared\""), "no open dead letter holds it"),
        (edited(&export, letter, "\"status\":\"resolved\"", "\"status\":\"open\""), "does not hold so"),
        (
            export.replacen(export.lines().find(|line| line.contains(letter)).unwrap(), "", 1),
            "dead letter 1 is missing",
        ),
        (edited(&export, "{\"booked\"", "\"quantity\":\"", "\"quantity\":\"9"), "is not the one that the changes"),
        (edited(&export, "{\"received\":{\"stream\"", "\"count\":", "\"count\":9"), "not those of the batches"),
        (edited(&export, "\"upgrade\":{", "\"seq\":", "\"seq\":1"), "the checkpoint that this upgrade kept"),
        (without(&export, tally), "the count"),
    ] {
        assert_differs(verify_forged(&log, &forged), expected);
    }
}

#[test]
fn a_carried_line_must_agree_with_the_entries_and_changes_before_it() {
    let app = Release::named("0.1.0").open();
    app.ingest(json!([report("carrier", "2025-05-05T15:00:00Z", json!({"sku_id": "MISCOUNT"}))]));
    let log = Audited::of(app);
    let (export, marker) = (log.export(), "\"carried\":\"line\"");
    verify_forged(&log, &export).ok();
    assert_differs(verify_forged(&log, &without(&export, marker)), "leaves out the line \"MISCOUNT\"");

    let logged = export.lines().find(|line| line.contains(marker)).unwrap();
    let Carried::Line { facts } = serde_json::from_str(logged).unwrap() else { panic!("{logged}") };
    let line = Carried::read_line(&facts).unwrap();
    let booked = line.reports.iter().position(|report| report.standing.booking.is_some()).unwrap();
    type Forgery<'f> = &'f dyn Fn(&mut Vec<Report>);
    let forgeries: [(Forgery, &str); 8] = [
        (&|reports| reports.clear(), "is missing"),
        (&|reports| reports.truncate(1), "is missing"),
        (&|reports| reports[booked].standing.booking = None, "is missing"),
        (&|reports| reports[booked].claim.quantity = Some(77.into()), "as it was booked"),
        (&|reports| reports[1 - booked].claim.quantity = Some(77.into()), "another quantity than its raw record"),
        (&|reports| reports[1 - booked].claim.node = "hamburg".into(), "is not as its last entry left it"),
        (&|reports| reports[1 - booked].circumstances_mut().rulings.push((Id(2), Ruled::Books)), "no ruling 2"),
        (&|reports| reports[1 - booked].standing.lead = 9, "names a report that the line does not have"),
    ];
    for (forge, expected) in forgeries {
        let mut forged = line.clone();
        forge(&mut forged.reports);
        let forged = export.replace(logged, &serde_json::to_string(&Carried::line(&forged)).unwrap());
        assert_differs(verify_forged(&log, &forged), expected);
    }
}

#[test]
fn an_act_logs_the_older_readings_that_it_reads() {
    let release = Release::named("0.1.0");
    let app = release.open();
    let old = app.by("reader").items("/v1/telemetry/readings?plant_id=berlin&device_id=press").remove(0);
    let stamp = old["local_ts"].as_str().unwrap();
    app.ingest_readings(json!([reading(stamp, json!({"sequence_id": old["sequence_id"], "heat": -40}))]));
    let log = Audited::of(app);
    let (export, segment) = (log.export(), "\"carried\":\"segment\"");
    verify_forged(&log, &export).ok();
    assert_differs(verify_forged(&log, &edited(&export, segment, "kept", "copy")), "not those that the upgrade lists");
    assert_differs(verify_forged(&log, &without(&export, segment)), "leaves out readings of \"press\"");
}

#[test]
fn a_release_does_not_write_to_a_database_that_a_newer_one_has_migrated() {
    let receipt = |asn: &str| json!([report("erp", "2025-05-05T15:00:00Z", json!({"asn_id": asn}))]);
    let app = App::with_usual_policy();
    app.ingest(receipt("A1"));
    app.db.sql("INSERT INTO _sqlx_migrations VALUES (9999, 'of a newer release', now(), true, '', 0)");
    app.by("ingest").post("/v1/inventory/batches", receipt("A2")).problem(503);
    app.anonymous().get("/readyz").problem(503);
    assert_eq!(app.db.value("SELECT seq FROM head"), "2");
    assert!(app.log().contains("a newer release of dateline has migrated"));
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["rebuild"]] {
        assert_says(app.cli(command), "a newer release of dateline has migrated");
    }

    // One with newer rules and no new migration.
    app.db.sql("DELETE FROM _sqlx_migrations WHERE version = 9999; UPDATE head SET rules_version = 99");
    app.by("ingest").post("/v1/inventory/batches", receipt("A2")).problem(503);
    // 0.1.0 does not say which migrations it knows.
    let refusal = app.db.try_sql("SET application_name = dateline; UPDATE head SET seq = seq + 1").unwrap_err();
    assert!(refusal.contains("a newer release"), "{refusal}");
}

#[test]
fn a_reader_that_hangs_up_changes_nothing_about_the_outcome() {
    let (release, launch) = (Release::named("0.1.0"), Launch::private());
    let export = launch.file("export.ndjson", release.text("export.ndjson"));
    let checkpoint = release.checkpoint();
    for (more, code) in [(&["--verified", checkpoint.as_str()][..], 0), (&[], 3), (&["--public-key", "00"], 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut verify = launch.command();
        verify.args(["audit", "verify", "--checkpoint", &checkpoint, "--export", &export]).args(more);
        let status = verify.stdout(Stdio::from(writer.try_clone().unwrap())).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(code));
    }
}
