use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use super::settings::Settings;
use crate::{
    log::Checkpoint,
    time::ZoneRules,
    verify::{Finding, Verified, Verifier},
};

/// The chain is intact, but the decisions need other zone rules or another release.
const OTHER_VERSION: u8 = 3;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 verified, 1 differs or could not be read, 3 made with other zone rules or rules."
)]
pub struct Args {
    /// A checkpoint that you kept, from GET /v1/audit/checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: PathBuf,
    /// An export, from GET /v1/audit/export, or - for standard input. Without it, --database-url is read
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// The key that must have signed the checkpoint, in hex
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
    /// Compiled zone rules of another release that the log used; repeatable
    #[arg(long = "tzdb", value_name = "DIR")]
    tzdbs: Vec<PathBuf>,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let checkpoint =
        read_checkpoint(&args.checkpoint).with_context(|| format!("the checkpoint {}", args.checkpoint.display()))?;
    let key = &checkpoint.public_key;
    anyhow::ensure!(
        args.public_key.as_ref().is_none_or(|known| known.eq_ignore_ascii_case(key)),
        "another key signed the checkpoint"
    );
    let mut zones = vec![settings.zones()?, ZoneRules::bundled()];
    for dir in &args.tzdbs {
        zones.push(ZoneRules::from_dir(dir)?);
    }
    let verifier = Verifier { checkpoint: &checkpoint, zones: &zones };
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?);
    let outcome = match (&args.export, &settings.database_url) {
        (Some(path), _) => {
            let export: Box<dyn Read + Send> = if path == Path::new("-") {
                Box::new(io::stdin())
            } else {
                let file = File::open(path).with_context(|| format!("the export {}", path.display()))?;
                bar.set_length(file.metadata()?.len());
                Box::new(file)
            };
            verifier.export(BufReader::with_capacity(1 << 20, bar.wrap_read(export)))
        }
        (None, Some(url)) => verifier.database(url, &|seq, last| {
            bar.set_length(last);
            bar.set_position(seq);
        }),
        (None, None) => anyhow::bail!("give --export FILE or --database-url URL"),
    };
    bar.finish_and_clear();
    match outcome {
        Ok(verified) => {
            report(&verified, &checkpoint, args.export.is_none());
            Ok(ExitCode::SUCCESS)
        }
        Err(finding @ Finding::OtherVersion { .. }) => {
            eprintln!("dateline: {finding}");
            Ok(OTHER_VERSION.into())
        }
        Err(Finding::Failed(error)) => Err(error),
        Err(finding) => Err(anyhow::Error::from(finding).context("NOT VERIFIED")),
    }
}

fn read_checkpoint(path: &Path) -> anyhow::Result<Checkpoint> {
    Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)?)
}

fn report(verified: &Verified, checkpoint: &Checkpoint, is_database: bool) {
    let Verified { entries, records, movements, rulings, repair_steps, other_versions } = verified;
    let Checkpoint { seq, signed_at, public_key, .. } = checkpoint;
    println!("Verified {entries} entries.");
    println!("The first {seq} are those that key {public_key} signed at {signed_at}.");
    println!("Every decision follows from {records} raw records, {rulings} rulings and {repair_steps} repair steps.");
    println!(
        "They leave {movements} movements booked{}.",
        if is_database { ", and the database serves just that" } else { "" }
    );
    for other in other_versions {
        println!("Note: the outcome is the same, although {}.", other.split(';').next().unwrap_or(other));
    }
}
