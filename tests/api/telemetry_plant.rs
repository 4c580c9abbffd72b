//! A whole plant over HTTP: devices of every kind, silent ones, and values that were sent long ago.

use dateline::{
    simulation::plants::{self, FALL_BACK, HISTORIAN, Machine, PLANTS, Reporting, Workcell},
    time::{DAY, HOUR, Instant, MINUTE, SECOND},
};
use serde_json::{Value, json};

use crate::{
    harness::{App, column, merged},
    telemetry::{app, list, reading, verify},
    telemetry_triage::repair,
};

#[test]
fn a_total_that_comes_back_from_a_night_at_0_counts_the_same_in_any_range() {
    let app = App::with_policy(
        json!({"plants": merged(plants::policy(), json!({"p": {"timezone": "UTC", "parts_signal": "made"}}))}),
    );
    let start: Instant = "2025-05-06T12:00:00Z".parse().unwrap();
    let poll = |minute: i64| {
        let made = if (2..900).contains(&minute) { 0 } else { 700 + (minute - 900).max(0) };
        json!({"plant_id": "p", "device_id": "d", "local_ts": start + minute * MINUTE, "made": made})
    };
    app.ingest_readings((0..=910).map(poll).collect());
    let parts = |from: &str| column(&app.by("reader").items(&format!("/v1/telemetry/shifts?from={from}")), "parts");
    assert_eq!((parts("2025-05-06T00:00:00Z"), parts("2025-05-07T00:00:00Z")), (json!([0.0, 10.0]), json!([10.0])));
    move_into_segments(&app);
    assert_eq!(parts("2025-05-07T00:00:00Z&plant_id=p"), json!([10.0]));
}

/// Fills the tail, so that all readings so far are in segments.
fn move_into_segments(app: &App) {
    let bulky = Machine { period: SECOND, ..Machine::new(PLANTS[2], "camera", FALL_BACK..FALL_BACK + 900 * SECOND) };
    let bulky: Vec<_> = bulky.run(1).iter().map(|it| merged(json!(it), json!({"frame": "x".repeat(30_000)}))).collect();
    bulky.chunks(300).for_each(|batch| _ = app.ingest_readings(json!(batch)));
    assert_eq!(app.db.value("SELECT count(*) FROM telemetry_tail"), "0");
}

#[test]
fn the_night_shift_of_every_kind_of_device_equals_the_truth() {
    use Reporting::*;
    let span = FALL_BACK - 6 * HOUR..FALL_BACK + 6 * HOUR;
    let cells = [IntervalEnd, OnChange, Polled, RowPerTag, Telegraf]
        .map(|reporting| Workcell::new(PLANTS[0], &format!("{reporting:?}"), reporting, span.clone(), 7));
    let mut policy = json!({"plants": plants::policy(), "feeds": {HISTORIAN: Workcell::feed()}});
    policy["plants"]["berlin"]["devices"] = cells.iter().map(|cell| (cell.device.clone(), cell.settings())).collect();
    let app = App::with_policy(policy);
    for cell in &cells {
        let (query, media_type, body) = match cell.reporting {
            RowPerTag => ("?feed=historian", "application/json", json!(cell.records())),
            Telegraf => ("", "text/plain; charset=utf-8", json!({"metrics": cell.records()})),
            _ => ("", "application/json", json!(cell.records())),
        };
        let path = format!("/v1/telemetry/batches{query}");
        let answer = app.by("ingest").request("POST", &path).body(media_type, body.to_string()).send().ok();
        assert_eq!(answer["counts"]["resolved"], answer["counts"]["received"], "{}", cell.device);
    }

    let night = FALL_BACK - 5 * HOUR..FALL_BACK + 4 * HOUR;
    let range = format!("plant_id=berlin&from={}&to={}", night.start, night.end);
    for (cell, shift) in itertools::zip_eq(&cells, list(&app, &format!("shifts?{range}&limit=2"))) {
        let truth = cell.truth(night.clone());
        let found = ["running_s", "parts", "rejects", "coverage"].map(|name| shift[name].as_f64().unwrap());
        assert_eq!(found, [truth.running_s, truth.parts, truth.rejects, 1.0], "{}", cell.device);
        assert!((shift["oee"].as_f64().unwrap() - truth.oee).abs() < 1e-6, "{}", cell.device);
    }
    for path in ["intervals?", "series?resample=10m&", "series?"] {
        let in_pages = |limit| list(&app, &format!("{path}{range}&limit={limit}"));
        assert!(in_pages(53) == in_pages(5000), "{path}");
    }
    verify(&app).ok();
}

#[test]
fn a_state_that_was_sent_once_holds_for_as_long_as_the_device_reports() {
    let app = app();
    let start: Instant = "2026-05-01T04:00:00Z".parse().unwrap();
    let at = |turn: i64, more: Value| reading(&(start + turn * 10 * MINUTE).to_string(), more);
    let stop = |turn| if turn == 300 { json!({"Machine State": "STOP"}) } else { json!({}) };
    app.ingest_readings((0..1500).map(|turn| at(turn, stop(turn))).collect());
    let tenth_day = format!("plant_id=berlin&from={}&to={}", start + 9 * DAY, start + 9 * DAY + HOUR);
    for is_in_tail in [true, false] {
        let shifts = list(&app, &format!("shifts?{tenth_day}"));
        assert_eq!(column(&shifts, "stopped_s"), json!([28800.0]), "in the tail: {is_in_tail}");
        assert_eq!(column(&list(&app, &format!("intervals?{tenth_day}")), "value"), json!(["STOP"]));
        assert_eq!(column(&list(&app, "devices?plant_id=berlin"), "state"), json!(["STOP"]));
        if is_in_tail {
            move_into_segments(&app);
        }
    }
    // As release 0.1 stored them.
    app.db.sql("UPDATE telemetry_segments SET names = NULL");
    assert_eq!(column(&list(&app, &format!("shifts?{tenth_day}")), "stopped_s"), json!([28800.0]));
}

#[test]
fn a_silent_device_stays_in_the_plants_figures() {
    let app = app();
    let states = [("polled", ["RUN", "RUN", "RUN"]), ("quiet", ["RUN", "STOP", "RUN"])];
    for (device, states) in states {
        let at = |(minute, state)| {
            reading(&format!("2026-05-01 08:0{minute}"), json!({"device_id": device, "machine_state": state}))
        };
        app.ingest_readings(states.into_iter().enumerate().map(at).collect());
    }
    let shifts = list(&app, "shifts?plant_id=berlin&from=2026-05-04T04:00:00Z&to=2026-05-04T12:00:00Z");
    assert_eq!((column(&shifts, "no_data_s"), column(&shifts, "coverage")), (json!([28800.0, 0.0]), json!([0.0, 1.0])));
    assert_eq!(column(&shifts, "held_s"), json!([0.0, 28800.0]));
    let devices = list(&app, "devices?limit=1");
    assert_eq!(column(&devices, "sampling"), json!(["periodic", "on_change"]));
    assert_eq!(column(&devices, "silent"), json!([true, false]));
    assert!(list(&app, "devices?plant_id=berlin&device_id=unknown").is_empty());
}

#[test]
fn a_repair_reads_stamps_as_interval_ends_and_moves_the_last_reading() {
    let app = App::with_policy(json!({"plants": {"berlin": {"timezone": "UTC"}}}));
    app.ingest_readings(
        ["02:00", "02:30", "03:00"].map(|time| reading(&format!("2025-10-26 {time}"), json!({}))).into(),
    );
    let policy =
        json!({"plants": {"berlin": {"timezone": "Europe/Berlin", "devices": {"press": {"stamps": "interval_end"}}}}});
    app.by("admin").put("/v1/policy", policy).ok();
    repair(&app, json!({"plant_id": "berlin"}));
    let instants = json!(["2025-10-26T00:00:00Z", "2025-10-26T00:30:00Z", "2025-10-26T01:00:00Z"]);
    assert_eq!(column(&list(&app, "readings"), "utc_ts"), instants);
    assert_eq!(column(&list(&app, "devices"), "last_ts"), json!([instants[2]]));
    verify(&app).ok();
}
