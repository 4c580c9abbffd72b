//! Fetches a pinned build of Postgres, for a machine that has none.

use std::{
    env::{self, consts},
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use flate2::read::GzDecoder;

const RELEASES: &str = "https://github.com/theseus-rs/postgresql-binaries/releases/download";
/// New data gets the last. The others open data that an installed Postgres once made.
const VERSIONS: [(u32, &str); 4] = [(15, "15.19.0"), (16, "16.15.0"), (17, "17.11.0"), (18, "18.6.0")];
pub const NEWEST_MAJOR: u32 = VERSIONS[VERSIONS.len() - 1].0;
const TIMEOUT: Duration = Duration::from_secs(600);

pub fn source() -> String {
    env::var("DATELINE_POSTGRES_MIRROR").ok().filter(|mirror| !mirror.is_empty()).unwrap_or(RELEASES.into())
}

/// Makes the folder `into`, whole or not at all.
pub fn fetch(source: &str, major: u32, into: &Path) -> anyhow::Result<()> {
    let (_, version) = VERSIONS.iter().find(|(known, _)| *known == major).context("no build of it is known")?;
    let name = format!("postgresql-{version}-{}", platform()?);
    let url = format!("{}/{version}/{name}.tar.gz", source.trim_end_matches('/'));
    tracing::info!(build = name, into = %into.display(), "no suitable Postgres is installed; fetching a build");

    let client = reqwest::blocking::Client::builder()
        .connect_timeout(Duration::from_secs(20))
        .timeout(TIMEOUT)
        .build()
        .context("it needs the system's certificates, which the package ca-certificates has")?;
    let get = |url: &str| client.get(url).send()?.error_for_status()?.bytes();
    let (checksum, archive) = (get(&format!("{url}.sha256"))?, get(&url)?);
    let is_intact = checksum.starts_with(hex::encode(digest(&SHA256, &archive)).as_bytes());
    ensure!(is_intact, "{name}.tar.gz does not have the SHA-256 that is published beside it");
    unpack(&archive, &name, into).with_context(|| format!("cannot unpack it into {}", into.display()))
}

fn unpack(archive: &[u8], top_folder: &str, into: &Path) -> anyhow::Result<()> {
    let builds = into.parent().context("it has no parent")?;
    fs::create_dir_all(builds)?;
    // Under root, Postgres runs as another user, who has to get in whatever root's umask is.
    fs::set_permissions(builds, PermissionsExt::from_mode(0o755))?;
    let draft = tempfile::tempdir_in(builds)?;
    tar::Archive::new(GzDecoder::new(archive)).unpack(draft.path())?;
    match fs::rename(draft.path().join(top_folder), into) {
        // Another service fetched it meanwhile.
        Err(_) if into.join("bin").is_dir() => Ok(()),
        renamed => Ok(renamed?),
    }
}

fn platform() -> anyhow::Result<String> {
    let system = match consts::OS {
        "linux" if cfg!(target_env = "musl") => "unknown-linux-musl",
        "linux" => "unknown-linux-gnu",
        "macos" => "apple-darwin",
        other => bail!("there is no build for {other}"),
    };
    let processor = if consts::ARCH == "powerpc64" { "powerpc64le" } else { consts::ARCH };
    Ok(format!("{processor}-{system}"))
}
