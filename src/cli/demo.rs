//! A service to look at: a simulated fortnight in which one warehouse has the wrong zone in the policy.

use std::{io::Write, process::ExitCode, sync::Arc, time::Duration};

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
        supply_chain::{Scenario, SupplyChain},
    },
};

const MISPLACED_NODE: &str = "wms-osaka";
const WRONG_ZONE: &str = "Europe/Amsterdam";

/// `println!` would panic once the reader has gone, as `head` does.
macro_rules! say {
    ($($text:tt)*) => { _ = writeln!(std::io::stdout(), $($text)*) };
}

#[derive(clap::Args)]
pub struct Args {
    /// About how many inventory reports to simulate
    #[arg(long, default_value_t = 80_000)]
    reports: usize,
    #[command(flatten)]
    listen: Listen,
}

pub fn run(args: Args, settings: Settings) -> anyhow::Result<ExitCode> {
    // Its own folder and database, so that it can never touch real data.
    let scratch = tempfile::Builder::new().prefix("dateline-demo-").tempdir()?;
    let settings = Settings { database_url: None, data_dir: Some(scratch.path().into()), ..settings };
    let roles = vec![Role::Ingest, Role::Reader, Role::Analyst, Role::Auditor, Role::Admin];
    let token = settings.tokens()?.mint(&Caller { roles, ..Caller::local("demo") }, Duration::from_hours(24))?;
    serve(&args.listen, &settings, "warn", async |app, address| {
        say!("Loading a simulated fortnight…\n");
        load(app, args.reports).await?;
        let summary = summary::summarize(app, &Caller::local("demo"), &SummaryFilter::default()).await?;
        say!("\n{} dead letters are open.", summary.total);
        summary.causes.iter().take(1).for_each(|cause| say!("Most of them: {}.", cause.diagnosis));
        say!("\nConsole:   http://{address}/console#token={token}");
        say!("API docs:  http://{address}/docs");
        say!("\ncurl -H 'Authorization: Bearer {token}' 'http://{address}/v1/inventory/movements?limit=3'");
        say!("\nAlso try /v1/telemetry/shifts?plant_id=berlin&device_id=press-1 and /v1/telemetry/drift.");
        say!("\nThe token has every role. Ctrl-C stops the demo and deletes its data.");
        Ok(())
    })
}

async fn load(app: &Arc<App>, reports: usize) -> anyhow::Result<()> {
    let mut policy = SupplyChain::policy();
    policy["nodes"][MISPLACED_NODE]["timezone"] = WRONG_ZONE.into();
    policy["plants"] = plants::policy();
    policies::load_file(app, serde_json::from_value::<Document>(policy)?).await?;

    let start = "2025-10-11T00:00:00Z".parse().map_err(anyhow::Error::msg)?;
    let world = SupplyChain::simulate(Scenario { start, days: 14, fault_rate: 0.004, ..Scenario::new(reports, 1) });
    send::<InventoryBatch>(app, "inventory reports", world.batches(5000)).await?;
    let readings = plants::deliver(&plants::showcase(), 1);
    let batches = readings.chunks(5000).map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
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
    say!(
        "{received:>7} {name}: {resolved} resolved, {collapsed} collapsed, {duplicate} duplicate, \
         {dead_lettered} dead-lettered on arrival"
    );
    Ok(())
}
