use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use super::{settings::Settings, verify};
use crate::{
    service::now,
    store::private::PrivatePostgres,
    verify::{Finding, Verifier},
};

#[derive(clap::Args)]
#[command(after_help = "Writes wait while it runs. It changes nothing unless the log verifies.")]
pub struct Args {
    /// Compiled zone rules of another release that the log used; repeatable
    #[arg(long = "tzdb", value_name = "DIR")]
    tzdbs: Vec<PathBuf>,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let zones = verify::all_zones(settings, &args.tzdbs)?;
    let given_url = settings.database_url.clone().filter(|url| !url.is_empty());
    let private = given_url.is_none().then(|| PrivatePostgres::start(&settings.data_dir()?)).transpose()?;
    let url = given_url.or(private.as_ref().map(PrivatePostgres::url)).unwrap_or_default();

    let bar = verify::progress_bar()?;
    let outcome = Verifier { checkpoint: None, verified: None, zones: &zones }.rebuild(&url, now, &|seq, last| {
        bar.set_length(last);
        bar.set_position(seq);
    });
    bar.finish_and_clear();
    let verified = outcome.map_err(|finding| match finding {
        Finding::Failed(error) => error.context("nothing was rebuilt"),
        finding => anyhow::Error::from(finding).context("nothing was rebuilt"),
    })?;
    let mut report = format!("Rebuilt the derived tables from {} entries.\n", verified.entries);
    if verified.last_older_seq > 0 {
        report += &format!(
            "Older rules decided entries 1 to {}. Their facts and readings were kept, and are as the upgrade found them.\n",
            verified.last_older_seq
        );
    }
    let _ = io::stdout().write_all(report.as_bytes());
    Ok(ExitCode::SUCCESS)
}
