//! What each release stored opens whole with today's code. `tests/fixtures/releases/history.py` has what it was sent.

use dateline::log::RULES_VERSION;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    harness::{App, Launch, Release, column, eventually, merged, report},
    telemetry_triage::repair,
};

/// Sentences for people may be reworded, and a new cursor may be spelled otherwise.
const FREE_TO_CHANGE: [&str; 5] = ["detail", "cause", "causes", "cursor", "next_cursor"];

/// Where `new` fails to say what `old` said. Objects may gain fields, and lists may gain items if `may_grow`.
fn differences(place: &str, old: &Value, new: &Value, may_grow: bool) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => old
            .iter()
            .filter(|(name, value)| !FREE_TO_CHANGE.contains(&name.as_str()) || value.is_null() != new[*name].is_null())
            .flat_map(|(name, value)| differences(&format!("{place}.{name}"), value, &new[name], may_grow))
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (old.iter().zip(new).enumerate())
            .flat_map(|(index, (old, new))| differences(&format!("{place}[{index}]"), old, new, may_grow))
            .collect(),
        (Value::Array(old), Value::Array(new)) if may_grow => old
            .iter()
            .filter(|old| !new.iter().any(|new| differences(place, old, new, may_grow).is_empty()))
            .map(|old| format!("{place} has lost {old}"))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{place} was {old} and is {new}")],
    }
}

/// `answers` has the release's answer for each path.
#[track_caller]
fn assert_answers(app: &App, answers: &Value) {
    let client = app.by("ingest reader analyst auditor admin");
    let answers = answers.as_object().unwrap();
    assert!(!answers.is_empty());
    // A filter may find other spellings of the id that it is given.
    let ask = |(path, old): (&String, _)| differences(path, old, &client.get(path).ok(), path.contains("sku_id="));
    let found = answers.iter().flat_map(ask).collect_vec();
    assert!(found.is_empty(), "{} differences:\n{}", found.len(), found.iter().take(20).join("\n"));
}

fn of_sku(app: &App, sku: &str) -> Vec<Value> {
    app.by("reader").items(&format!("/v1/inventory/movements?sku_id={sku}"))
}

fn open_entries(app: &App, sku: &str) -> Vec<Value> {
    app.by("analyst").items(&format!("/v1/dlq?status=open&sku_id={sku}"))
}

/// Verifies the log that `source` names. The part that the release wrote needs `--verified` if its rules were older.
#[track_caller]
fn assert_verifies(release: &Release, launch: &Launch, checkpoint: &str, source: [&str; 2]) {
    let verify = [&["audit", "verify", "--checkpoint", checkpoint], &source[..]].concat();
    let outcome = launch.run(&verify);
    if release.text("export.ndjson").contains(&format!("\"rules_version\":{RULES_VERSION},")) {
        outcome.ok();
    } else {
        assert_eq!(outcome.status.code(), Some(3), "{outcome:#?}");
        launch.run(&[&verify[..], &["--verified", &release.checkpoint()]].concat()).ok();
    }
}

/// Both as a database and as an export, with all that it has gained since the upgrade.
#[track_caller]
pub fn assert_still_verifies(release: &Release, app: &App) {
    let auditor = app.by("auditor");
    let checkpoint = app.launch.file("checkpoint.json", auditor.get("/v1/audit/checkpoint").ok().to_string());
    let export = app.launch.file("export.ndjson", auditor.get("/v1/audit/export").text);
    assert_verifies(release, &app.launch, &checkpoint, ["--database-url", &app.db.url]);
    assert_verifies(release, &app.launch, &checkpoint, ["--export", &export]);
}

#[test]
fn an_answer_may_gain_fields_and_reword_sentences_and_nothing_else() {
    let old = json!({"items": [{"quantity": "1", "detail": "so"}]});
    for (new, may_grow, expected) in [
        (json!({"items": [{"quantity": "1", "detail": "thus", "lot": "L1"}]}), false, 0),
        (json!({"items": [{"quantity": "2", "detail": "so"}]}), false, 1),
        (json!({"items": [{"quantity": "1"}]}), false, 1),
        (json!({"items": [{}, {"quantity": "1", "detail": "so"}]}), false, 1),
        (json!({"items": [{}, {"quantity": "1", "detail": "so"}]}), true, 0),
        (json!({"items": []}), true, 1),
    ] {
        assert_eq!(differences("", &old, &new, may_grow).len(), expected, "{new}");
    }
}

#[test]
fn it_gives_the_answers_that_the_release_gave_and_kept_cursors_go_on() {
    for release in Release::all() {
        let app = release.open();
        assert_answers(&app, &release.json("answers.json"));
        assert_answers(&app, &release.json("cursors.json"));

        let feed = &release.json("answers.json")["/v1/inventory/changes?limit=5000"];
        app.ingest(json!([report("memphis", "2025-06-02T15:00:00Z", json!({"sku_id": "NEW"}))]));
        let resumed = format!("/v1/inventory/changes?cursor={}", feed["next_cursor"].as_str().unwrap());
        let news = app.by("reader").get(&resumed).ok()["items"].take();
        assert_eq!(column(news.as_array().unwrap(), "change"), json!([feed["items"].as_array().unwrap().len() + 1]));
        assert_eq!(news[0]["movement"]["sku_id"], "NEW");
    }
}

#[test]
fn what_the_release_took_in_is_a_duplicate_when_it_is_sent_again() {
    for release in Release::all() {
        let app = release.open();
        // 0.1.0 took the second lot for a resend of the first and kept no report of it, so that one is news.
        let ledger = || app.movements().into_iter().filter(|it| it["sku_id"] != "LOTS").collect_vec();
        let before = (ledger(), app.by("analyst").items("/v1/dlq"));
        for sent in release.json("sent.json").as_array().unwrap() {
            let (path, headers, first) = (sent["path"].as_str().unwrap(), &sent["headers"], &sent["answer"]);
            let mut request = app.by("ingest").request("POST", path);
            if let Some(key) = headers["Idempotency-Key"].as_str() {
                request = request.header("idempotency-key", key);
            }
            let body = sent["body"].as_str().unwrap().to_owned();
            let reply = request.body(headers["Content-Type"].as_str().unwrap(), body).send();
            if headers["Idempotency-Key"].is_string() {
                assert_eq!(differences(path, first, &reply.ok(), false), [""; 0]);
            } else if let Some(results) = first["results"].as_array() {
                let again = reply.ok();
                for (index, _) in results.iter().enumerate().filter(|(_, it)| it["resolve_status"] != "DUPLICATE") {
                    assert_eq!(again["results"][index]["resolve_status"], "DUPLICATE", "{index} of {}", sent["body"]);
                }
            } else {
                assert_eq!(reply.expect(202)["reports"]["duplicate"], first["reports"]["received"]);
            }
        }
        assert_eq!((ledger(), app.by("analyst").items("/v1/dlq")), before);
        assert_still_verifies(&release, &app);
    }
}

#[test]
fn its_closed_month_and_its_rulings_hold_and_its_open_disputes_can_be_ruled_on() {
    for release in Release::all() {
        let app = release.open();
        let april = || app.by("reader").items("/v1/inventory/movements?fiscal_day_to=2025-04-30");
        let before = (april(), of_sku(&app, "PICKED"), of_sku(&app, "SEPARATE"));
        let late = app.ingest(json!([
            report("memphis", "2025-04-20T15:00:00Z", json!({"sku_id": "NEW"})),
            report(
                "memphis",
                "2025-04-15T15:00:00Z",
                json!({"sku_id": "CLOSED", "event_id": "m1", "action": "cancel"})
            ),
        ]));
        let reasons = column(late["results"].as_array().unwrap(), "failure_reason");
        assert_eq!(reasons, json!(["LATE_REVERSION", "LATE_REVERSION"]));
        // A third witness has each line decided again, under today's rules.
        app.ingest(json!([
            report("carrier", "2025-04-15T15:00:00Z", json!({"sku_id": "CLOSED-TWICE", "quantity": 100})),
            report("carrier", "2025-05-05T15:00:00Z", json!({"sku_id": "PICKED", "quantity": 11})),
            report("carrier", "2025-05-05T15:00:00Z", json!({"sku_id": "SEPARATE"})),
        ]));
        assert_eq!((april(), of_sku(&app, "PICKED"), of_sku(&app, "SEPARATE")), before);

        let second = app.by_claims("analyst", json!({"sub": "second"}));
        let approve = |entry: &Value| {
            let path = format!("/v1/dlq/{}/approval", entry["dlq_id"].as_str().unwrap());
            second.post(&path, json!({"proposal_id": entry["proposal"]["id"]})).ok();
        };
        approve(&open_entries(&app, "PROPOSED")[0]);
        let entry = &open_entries(&app, "MISCOUNT")[0];
        let held = entry["candidates"].as_array().unwrap().iter().find(|it| it["held"] == true).unwrap();
        let ruling = json!({
            "revision": entry["revision"], "action": "pick_winner", "report_id": held["report_id"], "note": "recounted",
        });
        let path = format!("/v1/dlq/{}/resolution", entry["dlq_id"].as_str().unwrap());
        approve(&app.by("analyst").post(&path, ruling).expect(202));
        for sku in ["PROPOSED", "MISCOUNT"] {
            assert_eq!((column(&of_sku(&app, sku), "quantity"), open_entries(&app, sku)), (json!(["11"]), vec![]));
        }
        assert_still_verifies(&release, &app);
    }
}

#[test]
fn the_repairs_that_it_left_running_are_carried_on() {
    for release in Release::all() {
        let app = Release::serve(release.database());
        let repairs = eventually("the repairs to end", || {
            Some(app.by("analyst").items("/v1/repairs")).filter(|all| all.iter().all(|it| it["status"] != "running"))
        });
        assert!(repairs.iter().all(|repair| repair["status"] == "done"), "{repairs:#?}");
        assert_eq!(column(&of_sku(&app, "REPAIRING"), "event_ts"), json!(["2025-05-05T15:00:00Z"]));
        assert_eq!(open_entries(&app, "REPAIRING").len(), 0);
        let oven = app.by("reader").items("/v1/telemetry/readings?plant_id=chicago&device_id=oven");
        assert_eq!(column(&oven, "utc_ts"), json!(["2025-05-05T15:00:00Z"]));
        assert_still_verifies(&release, &app);
    }
}

/// The numbers are those of the steps in CHANGELOG.md. 0.1.0's own verifier is not at hand here.
#[test]
fn the_changelogs_upgrade_steps_take_back_what_0_1_0_booked_twice_and_bring_in_what_it_dropped() {
    let release = Release::named("0.1.0");
    let quantities = |app: &App, sku| column(&of_sku(app, sku), "quantity");
    let april = |app: &App| app.by("reader").items("/v1/inventory/movements?fiscal_day_to=2025-04-30");

    // 3 and 4: the fixture is the backup.
    let app = release.open();
    let ledger = "/v1/inventory/movements?limit=5000";
    assert_answers(&app, &json!({ledger: release.json("answers.json")[ledger]}));
    let closed = april(&app);
    assert_eq!(quantities(&app, "12345"), json!(["100", "100"]));

    // 5
    let nodes = json!({"nodes": {"memphis": {"location": "memphis"}, "hamburg": {"location": "hamburg"}}});
    let places = merged(nodes, json!({"inventory": {"locations": ["memphis", "hamburg"]}}));
    app.set_policy(merged(app.by("admin").get("/v1/policy").ok(), places));

    // 6
    let (preview, done) = repair(&app, json!({}));
    assert_eq!(preview, done);
    for sku in ["12345", "lower-case", "SUM", "POSTED-TWICE"] {
        assert_eq!(quantities(&app, sku), json!(["100"]), "{sku}");
    }
    assert_eq!((&done["lines_skipped_closed"], april(&app)), (&json!(1), closed));
    assert_eq!((of_sku(&app, "TIE").len(), open_entries(&app, "TIE").len()), (2, 0));

    // 7
    let sent = release.json("sent.json");
    let lots = sent.as_array().unwrap().iter().find(|it| it["path"].as_str().unwrap().ends_with("lots.csv")).unwrap();
    let request = app.by("ingest").request("POST", lots["path"].as_str().unwrap());
    let answer = request.body("text/csv", lots["body"].as_str().unwrap().to_owned()).send().ok();
    let statuses = column(answer["results"].as_array().unwrap(), "resolve_status");
    assert_eq!(statuses, json!(["DUPLICATE", "RESOLVED", "DUPLICATE"]));
    assert_eq!([quantities(&app, "LOTS"), quantities(&app, "ONE-LOT")], [json!(["50", "50"]), json!(["30"])]);

    // 8
    assert_still_verifies(&release, &app);
}

#[test]
fn its_export_verifies_and_an_edited_one_fails() {
    for release in Release::all() {
        let (launch, export, checkpoint) = (Launch::private(), release.text("export.ndjson"), release.checkpoint());
        assert_verifies(&release, &launch, &checkpoint, ["--export", &launch.file("export.ndjson", &export)]);
        let is_older = !export.contains(&format!("\"rules_version\":{RULES_VERSION},"));
        for (from, to) in [
            (r#"\"quantity\": 100"#, r#"\"quantity\": 900"#),
            (r#""quantity":"100""#, r#""quantity":"900""#),
            (r#""resolve_status":"DEAD_LETTERED""#, r#""resolve_status":"RESOLVED""#),
            (r#""actor":"second""#, r#""actor":"tester""#),
            (r#""rules_version":"#, r#""rules_version":9"#),
        ] {
            assert!(export.contains(from), "{from}");
            let edited = launch.file("edited.ndjson", export.replacen(from, to, 1));
            let verify = ["audit", "verify", "--checkpoint", &checkpoint, "--export", &edited];
            let vouched = is_older.then(|| [&verify[..], &["--verified", &checkpoint]].concat());
            for args in [verify.to_vec()].into_iter().chain(vouched) {
                let outcome = launch.run(&args);
                assert_eq!(outcome.status.code(), Some(1), "{to}: {outcome:#?}");
                assert!(outcome.stderr.contains("NOT VERIFIED"), "{to}: {outcome:#?}");
            }
        }
    }
}
