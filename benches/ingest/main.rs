//! The service over HTTP, beside a plain-SQL pipeline and the COPY floor, on one durable Postgres.
//!
//! `cargo bench -- --help` lists the options. Bodies are encoded before the clock starts. The two others talk to
//! Postgres directly and check no token, keep no dead letter and hash nothing, so the comparison leans their way.

mod contenders;
mod encode;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/api/harness/mod.rs"]
mod harness;
mod inventory;
mod race;
mod telemetry;

use std::num::NonZeroUsize;

use clap::{Parser, ValueEnum};
use contenders::{Accuracy, Result, Workload};

#[derive(Parser)]
#[command(bin_name = "cargo bench --", about = "Set DATELINE_TEST_DATABASE_URL to measure on a Postgres of your own.")]
struct Options {
    /// Only this stream
    stream: Option<Stream>,
    /// Records in all
    #[arg(long, default_value = "500000")]
    size: NonZeroUsize,
    /// Records in a batch
    #[arg(long, default_value = "5000")]
    batch: NonZeroUsize,
    /// Senders at once
    #[arg(long, default_value = "2")]
    clients: NonZeroUsize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How the systems of the supply chain report, and what the service is told about that
    #[arg(long, value_enum, default_value_t = World::SetUp)]
    world: World,
    /// The share of deliveries that one system miscounts, posts twice or stamps an hour off
    #[arg(long, default_value_t = 0.01)]
    fault_rate: f64,
    /// Machines that the readings come from
    #[arg(long, default_value = "150")]
    devices: NonZeroUsize,
    /// How the service gets its batches
    #[arg(long, default_value = "json")]
    format: dateline::intake::Format,
    #[arg(long)]
    gzip: bool,
    /// Ask for every record's result, not only the dead letters
    #[arg(long)]
    full_results: bool,
    /// Leave out the floor and the SQL pipeline
    #[arg(long)]
    service_only: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stream {
    Inventory,
    Telemetry,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum World {
    /// Sums, lags, cases and other ids, with the lag declared and the catalog loaded
    SetUp,
    /// The same with only ranks and zones set, and so with no node's own product codes
    NotSetUp,
    /// Pallet for pallet, at once, under the same ids
    Plain,
}

fn main() {
    let options = Options::parse();
    // The system's temporary folder is often in memory, where a flush costs nothing.
    tempfile::env::override_temp_dir(env!("CARGO_TARGET_TMPDIR").as_ref()).unwrap();
    let inventory_is_right = options.stream == Some(Stream::Telemetry) || run(&inventory::workload(&options), &options);
    let telemetry_is_right = options.stream == Some(Stream::Inventory) || run(&telemetry::workload(&options), &options);
    assert!(inventory_is_right && telemetry_is_right, "the service got results wrong or lost them");
}

/// Prints one stream's table, and tells whether the service was right.
fn run<W: Workload>(workload: &W, options: &Options) -> bool {
    let Options { batch, clients, seed, .. } = options;
    let records = workload.records().len();
    println!("\n{}: {records} records in batches of {batch}, {clients} clients, seed {seed}\n", W::STREAM);
    println!(
        "| pipeline | records/s | x SQL | last/first tenth | bytes/record |  wrong |   lost |   held | peak MiB |"
    );
    println!(
        "|----------|----------:|------:|-----------------:|-------------:|-------:|-------:|-------:|---------:|"
    );
    let mut sql_rate = None;
    if !options.service_only {
        let (floor, sql) = (contenders::floor(workload, options), contenders::plain_sql(workload, options));
        sql_rate = Some(sql.pace.rate);
        print_row("floor", &floor, sql_rate);
        print_row("SQL", &sql, sql_rate);
    }
    let service = contenders::service(workload, options);
    print_row("dateline", &service, sql_rate);
    matches!(service.accuracy, Some(Accuracy { wrong: 0, lost: 0, .. }))
}

fn print_row(name: &str, result: &Result, sql_rate: Option<f64>) {
    let shown = |count: Option<usize>| count.map(|count| count.to_string()).unwrap_or_default();
    let ratio = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
    let Result { pace, bytes_a_record, accuracy, peak_mib } = result;
    println!(
        "| {name:8} | {:9.0} | {:>5} | {:>16} | {bytes_a_record:12.0} | {:>6} | {:>6} | {:>6} | {:>8} |",
        pace.rate,
        ratio(sql_rate.map(|sql| pace.rate / sql)),
        ratio(pace.last_to_first_tenth),
        shown(accuracy.map(|it| it.wrong)),
        shown(accuracy.map(|it| it.lost)),
        shown(accuracy.map(|it| it.held)),
        shown(*peak_mib),
    );
}
