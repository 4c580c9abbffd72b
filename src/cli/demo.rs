//! A service to look at: five simulated weeks under a policy that has only ranks and zones, and one zone wrong.

use std::{fs, io::Write, path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;

use super::{
    serve::{Listen, serve},
    settings::Settings,
};
use crate::{
    log::Counts,
    policy::Document,
    service::{
        App,
        access::{Caller, Role},
        admin::policies,
        ingest::{InventoryBatch, StreamBatch, TelemetryBatch, ingest_json},
        triage::summary::{self, SummaryFilter},
    },
    simulation::{
        plants,
        supply_chain::{self, Report, Scenario, SupplyChain},
    },
    time::Instant,
};

const START: &str = "2025-10-11T00:00:00Z";
const DAYS: u32 = 35;
const MISPLACED_NODE: &str = "wms-osaka";
const WRONG_ZONE: &str = "Europe/Amsterdam";
/// Its nightly files stop coming just before the month ends. What they would have held is left to upload.
const SILENT_NODE: &str = "auckland";
const SILENT_FROM: &str = "2025-10-29T00:00:00Z";

#[derive(clap::Args)]
pub struct Args {
    /// About how many inventory reports to simulate
    #[arg(long, default_value_t = 60_000)]
    reports: usize,
    #[command(flatten)]
    listen: Listen,
}

/// Unlike `println!`, it does not panic once a reader such as `head` has gone.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    // Its own folder and database, so that it can never touch real data.
    let scratch = tempfile::Builder::new().prefix("dateline-demo-").tempdir()?;
    let file = scratch.path().join(format!("{SILENT_NODE}-month-end.csv"));
    let settings = Settings { database_url: None, data_dir: Some(scratch.path().into()), ..settings };
    let roles = vec![Role::Ingest, Role::Reader, Role::Analyst, Role::Auditor, Role::Admin];
    let token = settings.tokens()?.mint(&Caller { roles, ..Caller::local("demo") }, Duration::from_hours(24))?;
    serve(&args.listen, &settings, "warn", async |app, address| {
        say("Loading five simulated weeks of six warehouses, an ERP and a carrier…\n");
        load(app, args.reports, &file).await?;
        let summary = summary::summarize(app, &Caller::local("demo"), &SummaryFilter::default()).await?;
        say(&format!("\nThe policy has only ranks and zones, so {} dead letters are open. Why:\n", summary.total));
        let mendable = summary.causes.iter().filter(|cause| cause.proposal.is_some() || cause.suspect_node.is_some());
        mendable.for_each(|cause| say(&format!("  - {}.", cause.diagnosis)));
        say(&format!(
            "
Console:   http://{address}/console#token={token}

  1. On Overview, press the button beside each cause, and run the repair that it previews,
     until no cause has a button.
  2. The files of {SILENT_NODE} stopped before the month ended. On Uploads, send
     {}
  3. Rule on what is left in the Queue: miscounts, missing scans and stamps of a repeated hour.
  4. On Close, close October 2025 for the entity nz, and open its cut-off report and tie-out.

API docs:  http://{address}/docs

curl -H 'Authorization: Bearer {token}' 'http://{address}/v1/inventory/movements?limit=3'

Also try /v1/telemetry/shifts?plant_id=berlin&device_id=press-1 and /v1/telemetry/drift.

The token has every role. Ctrl-C stops the demo and deletes its data.",
            file.display()
        ));
        Ok(())
    })
}

async fn load(app: &Arc<App>, reports: usize, file: &Path) -> anyhow::Result<()> {
    let mut policy = SupplyChain::policy();
    policy["nodes"][MISPLACED_NODE]["timezone"] = WRONG_ZONE.into();
    policy["plants"] = plants::policy();
    let cells = plants::workcells();
    cells.iter().for_each(|cell| policy["plants"][cell.plant.0]["devices"][&cell.device] = cell.settings());
    policies::load_file(app, serde_json::from_value::<Document>(policy)?).await?;

    let instant = |text: &str| text.parse::<Instant>().map_err(anyhow::Error::msg);
    let (start, silent_from) = (instant(START)?, instant(SILENT_FROM)?);
    let scenario = Scenario { start, days: DAYS, fault_rate: 0.002, ..Scenario::realistic(reports, 1) };
    let mut world = SupplyChain::simulate(scenario);
    let is_missing = |report: &mut Report| report.source_node == SILENT_NODE && report.arrives >= silent_from;
    let missing: Vec<_> = world.reports.extract_if(.., is_missing).collect();
    fs::write(file, supply_chain::csv(&missing)).with_context(|| format!("cannot write {}", file.display()))?;
    send::<InventoryBatch>(app, "inventory reports", world.batches(5000)).await?;

    let readings = plants::deliver(&plants::showcase(), 1);
    let of_cells = cells.iter().map(|cell| serde_json::to_vec(&cell.records()));
    let batches = readings.chunks(5000).map(serde_json::to_vec).chain(of_cells).collect::<Result<Vec<_>, _>>()?;
    send::<TelemetryBatch>(app, "plant readings", batches.into_iter()).await
}

async fn send<S: StreamBatch>(
    app: &Arc<App>,
    name: &str,
    batches: impl Iterator<Item = Vec<u8>>,
) -> anyhow::Result<()> {
    let mut counts = Counts::default();
    for batch in batches {
        counts += ingest_json::<S>(app, Caller::local("simulation"), batch).await?.counts;
    }
    let Counts { received, resolved, collapsed, duplicate, dead_lettered, .. } = counts;
    say(&format!(
        "{received:>7} {name}: {resolved} resolved, {collapsed} collapsed, {duplicate} duplicate, \
         {dead_lettered} dead-lettered on arrival"
    ));
    Ok(())
}
