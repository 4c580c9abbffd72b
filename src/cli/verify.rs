use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use super::settings::Settings;
use crate::{
    log::{Checkpoint, release_with},
    time::ZoneRules,
    verify::{Finding, OlderEntries, Verified, Verifier},
};

/// The chain is intact, but the decisions need other zone rules or another release.
const OTHER_VERSION: u8 = 3;

const DATABASE_CHECKED: &str = "The database holds just what the log implies.\n\
    Not checked, since the log does not imply them: counts of refused batches, each repair's status and progress, \
    EPCIS capture jobs, and that no EPCIS event's text was added or deleted.\n";

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 verified, 1 differs or could not be read, 3 intact, but made in part under older rules or other zone rules."
)]
pub struct Args {
    /// A checkpoint that you kept, from GET /v1/audit/checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: PathBuf,
    /// An export, from GET /v1/audit/export, or - for standard input. Without it, --database-url is read
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// A checkpoint up to which you have verified the log before, with the release that had its older rules
    #[arg(long, value_name = "CHECKPOINT")]
    verified: Option<PathBuf>,
    /// The key that must have signed the checkpoint, in hex
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
    /// Compiled zone rules of another release that the log used; repeatable
    #[arg(long = "tzdb", value_name = "DIR")]
    tzdbs: Vec<PathBuf>,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let checkpoint = read_checkpoint(&args.checkpoint)?;
    let verified = args.verified.as_deref().map(read_checkpoint).transpose()?;
    let key = &checkpoint.public_key;
    anyhow::ensure!(
        args.public_key.as_ref().is_none_or(|known| known.eq_ignore_ascii_case(key)),
        "another key signed the checkpoint"
    );
    let zones = all_zones(settings, &args.tzdbs)?;
    let verifier = Verifier { checkpoint: Some(&checkpoint), verified: verified.as_ref(), zones: &zones };
    let bar = progress_bar()?;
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
            // A reader that has seen enough, such as `head`, changes nothing about the outcome.
            let _ = io::stdout().write_all(report(&verified, &checkpoint, args.export.is_none()).as_bytes());
            let _ = io::stderr().write_all(verified.undecided.iter().map(how_to_decide).collect::<String>().as_bytes());
            Ok(if verified.undecided.is_empty() { ExitCode::SUCCESS } else { OTHER_VERSION.into() })
        }
        Err(finding @ Finding::OtherZones { .. }) => {
            let _ = writeln!(io::stderr(), "dateline: {finding}");
            Ok(OTHER_VERSION.into())
        }
        Err(Finding::Failed(error)) => Err(error),
        Err(finding) => Err(anyhow::Error::from(finding).context("NOT VERIFIED")),
    }
}

pub fn all_zones(settings: &Settings, more: &[PathBuf]) -> anyhow::Result<Vec<ZoneRules>> {
    [settings.zones(), Ok(ZoneRules::bundled())]
        .into_iter()
        .chain(more.iter().map(|dir| ZoneRules::from_dir(dir)))
        .collect()
}

pub fn progress_bar() -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {percent}% {eta} left")?))
}

fn read_checkpoint(path: &Path) -> anyhow::Result<Checkpoint> {
    let read = || anyhow::Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(path)?).0)?);
    read().with_context(|| format!("the checkpoint {}", path.display()))
}

fn report(verified: &Verified, checkpoint: &Checkpoint, is_database: bool) -> String {
    let Verified { entries, records, movements, rulings, repair_steps, last_older_seq, .. } = verified;
    let Checkpoint { seq, signed_at, public_key, .. } = checkpoint;
    let outcome = if verified.undecided.is_empty() { "Verified" } else { "The chain is intact through all" };
    let since = if *last_older_seq > 0 { format!(" after entry {last_older_seq}") } else { String::new() };
    let mut report = format!(
        "{outcome} {entries} entries.\n\
         The first {seq} are those that key {public_key} signed at {signed_at}.\n\
         Every decision{since} follows from {records} raw records, {rulings} rulings and {repair_steps} repair steps.\n\
         They leave {movements} movements booked.\n"
    );
    report.extend(is_database.then_some(DATABASE_CHECKED));
    report.extend(verified.notes.iter().map(|note| format!("Note: {note}.\n")));
    report
}

fn how_to_decide(&OlderEntries { rules_version, first, last }: &OlderEntries) -> String {
    let release = release_with(rules_version);
    format!(
        "dateline: entries {first} to {last} were made under rules version {rules_version} and were not decided again. \
         dateline {release} does that: give it /v1/audit/checkpoint?rules_version={rules_version} and \
         /v1/audit/export?seq_to={last}, then name that checkpoint here with --verified\n"
    )
}
