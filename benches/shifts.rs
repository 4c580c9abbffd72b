//! How long a whole plant's shifts of one day take to answer. Its last readings are still in the tail.

#[allow(dead_code, unused_imports)]
#[path = "../tests/api/harness/mod.rs"]
mod harness;

use std::fmt::Write;

use clap::Parser;
use dateline::{
    simulation::plants,
    time::{DAY, Instant, SECOND},
};
use harness::App;
use serde_json::json;

const PERIOD: i64 = 10 * SECOND;
const READINGS_A_BATCH: usize = 10_000;

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench shifts --")]
struct Options {
    /// Each sends a reading every 10 seconds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=1600))]
    devices: u16,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let devices = i64::from(Options::parse().devices);
    tempfile::env::override_temp_dir(env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap();
    let app = App::with_policy(json!({"plants": plants::policy()}));
    let (start, mut rng): (Instant, _) = ("2026-05-06T04:00:00Z".parse().unwrap(), fastrand::Rng::with_seed(1));
    let readings = devices * DAY / PERIOD;
    for first in (0..readings).step_by(READINGS_A_BATCH) {
        let mut body = String::from("plant_id,device_id,sequence_id,local_ts,machine_state,spindle_temp_c\n");
        for (turn, device) in
            (first..readings).take(READINGS_A_BATCH).map(|number| (number / devices, number % devices))
        {
            let (at, state) = (start + turn * PERIOD, if (device + turn / 6) % 5 == 0 { "STOP" } else { "RUN" });
            writeln!(body, "berlin,press-{device},{turn},{at},{state},{:.2}", 60.0 + 9.0 * rng.f64()).unwrap();
        }
        let request = app.by("ingest").request("POST", "/v1/telemetry/batches").header("Prefer", "return=minimal");
        request.body("text/csv", body).send().ok();
    }
    for _ in 0..5 {
        let began = std::time::Instant::now();
        let path = format!("/v1/telemetry/shifts?plant_id=berlin&from={start}&to={}&limit=5000", start + DAY);
        let (answer, took) = (app.by("reader").get(&path).ok(), began.elapsed());
        let shifts = answer["items"].as_array().unwrap();
        assert_eq!(shifts.iter().filter_map(|shift| shift["readings"].as_i64()).sum::<i64>(), readings);
        assert!(shifts.iter().all(|shift| shift["availability"] == 0.8), "every device runs four minutes in five");
        println!("{} shifts of {devices} devices, from {readings} readings: {took:.2?}", shifts.len());
    }
}
