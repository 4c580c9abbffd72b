//! A repair's step holds the writer's lock, so it takes few lines when they are long.

use serde_json::json;

use crate::{
    harness::{App, merged, report, usual_policy},
    inventory::{ended, start_repair},
};

#[test]
fn long_lines_are_spread_over_steps_and_each_is_repaired_once() {
    let app = App::with_usual_policy();
    let scan = |number: u32| {
        let stamp = format!("2025-05-{:02} {:02}:{:02}", 1 + number / 1440, number / 60 % 24, number % 60);
        report("memphis", &stamp, json!({"sku_id": format!("S{}", number % 3), "event_id": number.to_string()}))
    };
    app.ingest((0..6000).map(scan).collect());
    let analyst = app.by("analyst");
    for (zone, filter) in [("Asia/Tokyo", json!({})), ("UTC", json!({"asn_id": "A1"}))] {
        app.set_policy(merged(usual_policy(), json!({"nodes": {"memphis": {"timezone": zone}}})));
        let repair = ended(&analyst, &start_repair(&analyst, json!({"filter": filter})));
        assert_eq!((&repair["status"], &repair["counts"]["records_read"]), (&json!("done"), &json!(6000)));
        let lines_in_each_step = app.db.sql(&format!(
            "SELECT jsonb_array_length(header::jsonb #> '{{action,repair,reports}}') FROM acts
             WHERE header::jsonb #> '{{action,repair,repair_id}}' = '{}' ORDER BY act",
            repair["repair_id"]
        ));
        assert_eq!(lines_in_each_step, [["2"], ["1"]], "{filter}");
    }
}
