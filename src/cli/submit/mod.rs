//! `dateline submit`: sends files of any size in batches.
//!
//! A file is read twice. The first pass finds what would refuse it halfway, and learns what no single batch can
//! show: the decimal mark, and the hash that names the upload. The second pass sends it.

mod batches;
mod records;
mod remote;
mod summary;
mod text;

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::mpsc::sync_channel,
    thread,
    time::Duration,
};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Url;
use xxhash_rust::xxh3::Xxh3;

use self::{
    batches::Batcher,
    remote::Remote,
    summary::{Summary, printable},
    text::Source,
};
use super::settings::Settings;
use crate::{
    http::oidc::is_loopback,
    intake::{Format, MAX_RECORDS, MarkSurvey, Probe, decoder_for, same_column},
    model::Stream,
    service::{
        access::{Caller, Role},
        ingest::{BatchOptions, layouts::LayoutOptions},
    },
};

const SOME_DEAD_LETTERED: u8 = 3;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if every record went in, 3 if some are dead-lettered, 1 if a file did not go in."
)]
pub struct Args {
    /// CSV, JSON or NDJSON files, gzipped or not; - is standard input
    #[arg(value_name = "FILE", required = true)]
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
    /// [default: told from the file's name and first character]
    #[arg(long)]
    format: Option<Format>,
    /// For a file that has no byte order mark, such as windows-1252
    #[arg(long, default_value = "utf-8")]
    charset: String,
    /// Give each CSV row its number as event_id, so that equal rows count as separate movements
    #[arg(long)]
    row_ids: bool,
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
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let progress = ProgressBar::new(0).with_style(style);
    let remote = Remote::new(args.url.clone(), token(&args, settings)?, args.retries, progress.clone())?;
    let mut status = ExitCode::SUCCESS;
    for path in &args.files {
        let mut summary = Summary::new(path.display().to_string(), args.dry_run);
        let sent = Upload::open(path, &args, &remote, &progress).and_then(|upload| upload.send(&mut summary));
        summary.error = sent.err().map(|error| printable(&format!("{error:#}")));
        progress.finish_and_clear();
        match args.json {
            true => writeln!(stdout(), "{}", serde_json::to_string(&summary)?)?,
            false => write!(stdout(), "{summary}")?,
        }
        // Sending later files now would make the rest of this one late.
        if let Some(error) = summary.error {
            anyhow::bail!("{}: {error}", printable(&summary.file));
        }
        if summary.counts.dead_lettered > 0 {
            status = SOME_DEAD_LETTERED.into();
        }
    }
    Ok(status)
}

fn token(args: &Args, settings: &Settings) -> anyhow::Result<String> {
    if let Some(token) = args.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
        return Ok(token.into());
    }
    // Another host could use such a token against this machine's service.
    let may_mint = is_loopback(&args.url) && settings.has_jwt_secret();
    ensure!(
        may_mint,
        "set DATELINE_TOKEN; `dateline token --role ingest --source NAME` prints one where the service runs"
    );
    let caller = Caller { roles: vec![Role::Ingest], ..Caller::local("dateline-submit") };
    settings.tokens()?.mint(&caller, Duration::from_hours(24))
}

struct Upload<'a> {
    args: &'a Args,
    remote: &'a Remote,
    source: Source,
    format: Format,
    probe: Probe,
}

impl<'a> Upload<'a> {
    /// Only the service knows the feed, so it is asked how the file is laid out.
    fn open(path: &Path, args: &'a Args, remote: &'a Remote, progress: &ProgressBar) -> anyhow::Result<Self> {
        let source = Source::open(path, decoder_for(Some(&args.charset))?, progress.clone())?;
        let head = source.text("opening")?.ahead(records::HEAD_BYTES)?.to_owned();
        let format = args.format.unwrap_or_else(|| records::format_of(path, &head));
        let query = LayoutOptions { stream: args.stream, feed: args.feed.clone() };
        let probe = remote.post("/v1/layouts", &query, format, &records::sample(&head, format).into())?;
        Ok(Self { args, remote, source, format, probe })
    }

    fn send(&self, summary: &mut Summary) -> anyhow::Result<()> {
        (summary.stream, summary.format) = (Some(self.probe.stream), Some(self.format));
        let mut batcher = Batcher::new(self.format, self.args.batch_size as usize, self.row_id_delimiter()?);
        let mut query = self.survey()?;
        let path = format!("/v1/{}/batches", self.probe.stream);
        // Batches go one at a time, since their order can be evidence. The next is cut meanwhile.
        thread::scope(|scope| {
            let (queue, batches) = sync_channel(0);
            let cutter = scope.spawn(move || {
                let enqueue = |batch: Option<_>| Ok(batch.map_or(Ok(()), |batch| queue.send(batch))?);
                let text = self.source.text("sending")?;
                records::each(text, self.format, &self.probe, |record| enqueue(batcher.add(&record)))?;
                enqueue(batcher.finish())
            });
            for batch in batches {
                query.first_line = Some(batch.first_line);
                summary.add(&batch, self.remote.post(&path, &query, self.format, &batch.body)?);
            }
            cutter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn survey(&self) -> anyhow::Result<BatchOptions> {
        let feed = self.args.feed.clone();
        let mut marks = MarkSurvey::new(self.probe.csv.as_ref(), &self.probe.number_columns);
        let mut content = Xxh3::new();
        content.update(format!("{feed:?} {}", self.args.row_ids).as_bytes());
        records::each(self.source.text("checking")?, self.format, &self.probe, |record| {
            marks.add(record.raw);
            content.update(&record.position.to_le_bytes());
            content.update(record.raw.as_bytes());
            Ok(())
        })?;
        Ok(BatchOptions {
            feed,
            dry_run: self.args.dry_run,
            upload: Some(format!("{:032x}", content.digest128())),
            decimal_marks: Some(marks.evidence()).filter(|evidence| !evidence.is_none()),
            ..BatchOptions::default()
        })
    }

    fn row_id_delimiter(&self) -> anyhow::Result<Option<char>> {
        if !self.args.row_ids {
            return Ok(None);
        }
        let csv = self.probe.csv.as_ref().filter(|_| self.probe.stream == Stream::Inventory);
        let csv = csv.context("--row-ids is for CSV files of inventory reports")?;
        let has_own = csv.columns.iter().any(|column| same_column(column, "event_id"));
        ensure!(!has_own, "the file has an event_id column of its own; leave out --row-ids");
        Ok(Some(csv.delimiter))
    }
}
