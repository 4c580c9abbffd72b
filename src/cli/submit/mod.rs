//! `dateline submit`: sends files of any size in batches.

mod batches;
mod records;
mod replace;
mod summary;
mod text;
mod upload;
mod watch;

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
    process::ExitCode,
};

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Url;

use self::{
    summary::{Summary, printable},
    upload::Upload,
};
use super::{
    remote::{self, Remote},
    settings::Settings,
};
use crate::{
    intake::{Format, MAX_RECORDS},
    model::Stream,
};

const SOME_DEAD_LETTERED: u8 = 3;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if every record went in, 3 if some are dead-lettered, 1 if a file did not go in."
)]
pub struct Args {
    /// CSV, JSON, NDJSON, workbook or EDI files, gzipped or not; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "watch")]
    files: Vec<PathBuf>,
    /// The service
    #[arg(long, env = "DATELINE_URL", default_value = "http://127.0.0.1:8080")]
    url: Url,
    /// A token with the ingest role [default: on loopback, one made from this machine's secret]
    #[arg(long, env = "DATELINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The feed in the policy that maps the file's own column names
    #[arg(long)]
    feed: Option<String>,
    /// [default: the one whose fields the file has]
    #[arg(long)]
    stream: Option<Stream>,
    /// [default: told from the file's name and first bytes]
    #[arg(long)]
    format: Option<Format>,
    /// For a file that has no byte order mark, such as windows-1252
    #[arg(long, default_value = "utf-8")]
    charset: String,
    /// Give each CSV row its number as event_id, so that equal rows count as separate movements
    #[arg(long)]
    row_ids: bool,
    /// The file corrects this earlier one, by its upload's number or its SHA-256: withdraw the reports that it lacks
    #[arg(long, value_name = "UPLOAD", conflicts_with_all = ["watch", "dry_run"])]
    replaces: Option<String>,
    /// Show what would happen and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the summary as JSON, one line a file
    #[arg(long)]
    json: bool,
    /// Records a request
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=MAX_RECORDS as i64))]
    batch_size: u32,
    /// How often a request is tried again while the service cannot answer
    #[arg(long, default_value_t = 8)]
    retries: u32,
    #[command(flatten)]
    watching: watch::Args,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    if args.watching.watch.is_some() {
        return watch::run(&args, settings);
    }
    anyhow::ensure!(args.replaces.is_none() || args.files.len() == 1, "--replaces takes one file");
    let (remote, mut status) = (connect(&args, settings)?, ExitCode::SUCCESS);
    for path in &args.files {
        let (summary, _) = submit(path, args.feed.as_deref(), None, &args, &remote);
        print(&summary, &args)?;
        // Sending later files now would make the rest of this one late.
        if let Some(error) = summary.error {
            anyhow::bail!("{}: {error}", printable(&summary.file));
        }
        if summary.needs_a_person() {
            status = SOME_DEAD_LETTERED.into();
        }
    }
    Ok(status)
}

fn connect(args: &Args, settings: &Settings) -> anyhow::Result<Remote> {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let token = remote::token(args.token.as_deref(), &args.url, "dateline-submit", settings)?;
    Remote::new(args.url.clone(), token, args.retries, ProgressBar::new(0).with_style(style))
}

/// With a `sending`, a name for this very copy of the file, a second run is answered as the first was and stores nothing.
fn submit(
    path: &Path,
    feed: Option<&str>,
    sending: Option<&str>,
    args: &Args,
    remote: &Remote,
) -> (Summary, anyhow::Result<()>) {
    let mut summary = Summary::new(path.display().to_string(), args.dry_run);
    let mut send = || {
        let earlier = args.replaces.as_deref().map(|name| replace::find(remote, name, feed)).transpose()?;
        Upload { path, feed, sending, args, remote }.send(&mut summary)?;
        if let Some((earlier, by)) = earlier.zip(summary.upload_id) {
            summary.replacement = Some(replace::withdraw(remote, earlier, by)?);
        }
        anyhow::Ok(())
    };
    let sent = send();
    summary.error = sent.as_ref().err().map(|error| printable(&format!("{error:#}")));
    remote.progress.finish_and_clear();
    (summary, sent)
}

fn print(summary: &Summary, args: &Args) -> anyhow::Result<()> {
    match args.json {
        true => Ok(writeln!(stdout(), "{}", serde_json::to_string(summary)?)?),
        false => Ok(write!(stdout(), "{summary}")?),
    }
}
