use std::process::ExitCode;

use anyhow::Context;

use super::settings::Settings;
use crate::store::{citus, connect::Database};

pub fn run(settings: &Settings) -> anyhow::Result<ExitCode> {
    let url = settings.database_url.as_deref().context("set DATABASE_URL to the Citus coordinator")?;
    let distribute = async { citus::distribute(&Database::migrate_and_open(url).await?).await };
    let workers = tokio::runtime::Runtime::new()?.block_on(distribute)?;
    println!("the big tables are distributed; the cluster has {workers} workers");
    Ok(ExitCode::SUCCESS)
}
