//! `submit --watch`: serves a folder that partners drop files into.
//!
//! It polls, which also works on a network mount. It keeps no state of its own: a file stays where it is until it has
//! been sent, and its batches have the same idempotency keys after a restart.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    str::FromStr,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::{
    connect, print,
    remote::NoVerdict,
    submit,
    summary::{Summary, printable},
};
use crate::{cli::settings::Settings, intake::Format};

const POLL: Duration = Duration::from_millis(500);
/// What transfer programs and browsers call a file until all of it is there.
const UNFINISHED: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload"];
/// Text that ends in the middle of a line may be a stalled transfer, whose last number would be read cut short.
const PATIENCE_WITH_OPEN_LINE: u32 = 6;

#[derive(clap::Args)]
#[group(id = "watching")]
#[command(next_help_heading = "A drop folder")]
pub struct Args {
    /// Keep sending the files that appear in this folder, and move each to done/ or failed/ with a report
    #[arg(long, value_name = "DIR", conflicts_with_all = ["files", "dry_run"])]
    pub watch: Option<PathBuf>,
    /// The feed for files of such a name, as in 'MB51_*.xlsx=sap'. The first that fits is taken, else --feed
    #[arg(long = "pattern", value_name = "GLOB=FEED", requires = "watch")]
    patterns: Vec<Pattern>,
    /// For how many seconds a file must stay unchanged before it is sent
    #[arg(long, value_name = "SECONDS", default_value_t = 5, requires = "watch")]
    settle: u32,
}

#[derive(Clone)]
struct Pattern {
    glob: Vec<char>,
    feed: String,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once('=').filter(|(glob, feed)| !glob.is_empty() && !feed.is_empty());
        let (glob, feed) = parts.ok_or("give a pattern and a feed, as in 'MB51_*.xlsx=sap'")?;
        Ok(Self { glob: glob.to_lowercase().chars().collect(), feed: feed.into() })
    }
}

impl Pattern {
    /// `*` is any text and `?` any character. Letter case does not count.
    fn fits(&self, name: &str) -> bool {
        let name = name.to_lowercase().chars().collect_vec();
        // For each length, whether the pattern so far fits that much of the name.
        let mut fits = (0..=name.len()).map(|length| length == 0).collect_vec();
        for &wanted in &self.glob {
            let fits_up_to = |length: usize| match wanted {
                '*' => fits[..=length].contains(&true),
                _ => length > 0 && fits[length - 1] && (wanted == '?' || wanted == name[length - 1]),
            };
            fits = (0..=name.len()).map(fits_up_to).collect();
        }
        fits[name.len()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    modified: SystemTime,
    length: u64,
}

impl Version {
    /// `None` for anything but a plain file. A link could lead to a file that its sender may not read.
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { modified: metadata.modified().ok()?, length: metadata.len() })
    }
}

pub fn run(args: &super::Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let Args { watch, patterns, settle } = &args.watching;
    let (folder, settle) = (watch.as_deref().context("--watch needs a folder")?, Duration::from_secs((*settle).into()));
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    connect(args, settings)?;
    eprintln!("watching {}", folder.display());
    let mut seen = HashMap::new();
    loop {
        seen = look(folder, &seen).with_context(|| format!("cannot read {}", folder.display()))?;
        let complete = seen.iter().filter(|(path, (_, since))| is_complete(path, since.elapsed(), settle));
        for (path, (version, _)) in complete.sorted_by_key(|(path, (version, _))| (version.modified, *path)) {
            if Version::of(path) != Some(*version) {
                continue;
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let feed =
                patterns.iter().find(|pattern| pattern.fits(&name)).map(|pattern| &pattern.feed).or(args.feed.as_ref());
            // A token that is made here lasts a day, so each file gets a new one.
            let remote = connect(args, settings)?;
            let (summary, sent) = submit(path, feed.map(String::as_str), Some(&format!("{version:?}")), args, &remote);
            match sent.as_ref().err().and_then(anyhow::Error::downcast_ref) {
                Some(NoVerdict::Misdirected) => return sent.map(|()| ExitCode::FAILURE),
                // Later files wait too, or they would make this one late.
                Some(NoVerdict::Unreachable(url)) => {
                    eprintln!("{url} does not answer; {} stays until it does", printable(&name));
                    break;
                }
                None if Version::of(path) != Some(*version) => {
                    eprintln!("{} changed while it was sent", printable(&name))
                }
                None => {
                    file_away(path, &summary).with_context(|| format!("cannot move {}", printable(&summary.file)))?;
                    print(&summary, args)?;
                    summary.error.iter().for_each(|error| eprintln!("{}: {error}", printable(&summary.file)));
                }
            }
        }
        thread::sleep(POLL);
    }
}

/// Each file in the folder, and since when it has been as it is. A file's own time is its sender's to set.
fn look(
    folder: &Path,
    before: &HashMap<PathBuf, (Version, Instant)>,
) -> io::Result<HashMap<PathBuf, (Version, Instant)>> {
    let (mut seen, now) = (HashMap::new(), Instant::now());
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().to_lowercase()))?;
        let is_unfinished = name.starts_with(['.', '~']) || UNFINISHED.iter().any(|ending| name.ends_with(ending));
        if let Some(version) = Version::of(&path).filter(|_| !is_unfinished) {
            let unchanged = before.get(&path).filter(|(earlier, _)| *earlier == version);
            seen.insert(path, unchanged.copied().unwrap_or((version, now)));
        }
    }
    Ok(seen)
}

fn is_complete(path: &Path, unchanged_for: Duration, settle: Duration) -> bool {
    let ends_well = || -> io::Result<bool> {
        let (mut file, mut head, mut tail) = (File::open(path)?, Vec::new(), Vec::new());
        (&mut file).take(64).read_to_end(&mut head)?;
        file.seek(SeekFrom::End(-(head.len().min(2) as i64)))?;
        file.take(2).read_to_end(&mut tail)?;
        // Any other format shows for itself that it was cut short.
        let is_lines = Format::sniff(&head).is_none() && !head.starts_with(&[0x1f, 0x8b]);
        Ok(!is_lines || matches!(tail[..], [.., b'\n' | b'\r'] | [b'\n', 0]))
    };
    unchanged_for >= settle * PATIENCE_WITH_OPEN_LINE || (unchanged_for >= settle && ends_well().unwrap_or(false))
}

/// The report is written first, so that no file is ever there without one.
fn file_away(path: &Path, summary: &Summary) -> anyhow::Result<()> {
    let folder = path.with_file_name(if summary.error.is_none() { "done" } else { "failed" });
    fs::create_dir_all(&folder)?;
    ensure!(fs::symlink_metadata(&folder)?.is_dir(), "{} is a link", folder.display());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // The end of a very long name is kept, and room is left for a number and the report's ending.
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(220))..];
    let mut names = (1..).map(|copy| if copy == 1 { name.into() } else { format!("{copy}.{name}") });
    let name = names.find(|name| fs::symlink_metadata(folder.join(name)).is_err()).context("no name is free")?;
    let mut report = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(&folder)?;
    writeln!(report, "{}", serde_json::to_string_pretty(summary)?)?;
    report.persist(folder.join(format!("{name}.report.json")))?;
    fs::rename(path, folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_whole_names() {
        let fits = |glob: &str, name| format!("{glob}=feed").parse::<Pattern>().unwrap().fits(name);
        assert!(
            fits("MB51_*.xlsx", "mb51_2026-01.XLSX") && fits("*", "a") && fits("a?c*", "abc") && fits("*a*a", "banana")
        );
        assert!(!fits("*.csv", "a.csv.gz") && !fits("a?c", "ac") && !fits("b*", "abc"));
    }
}
