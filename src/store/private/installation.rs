//! Finds the Postgres programs on this machine, or fetches a build.

use std::{
    cmp::Reverse,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};

use super::{
    account::Account,
    download::{self, NEWEST_MAJOR},
};

const OLDEST_MAJOR: u32 = 15;
const SYSTEM_UTC: &str = "/usr/share/zoneinfo/UTC";
/// What the builds take from a Linux system.
const PREREQUISITES: &str = "It needs glibc 2.34 or later, and on Debian or Ubuntu \
    `sudo apt-get install libxml2 libssl3 libgssapi-krb5-2 liblz4-1 libzstd1 tzdata`, on Red Hat \
    `sudo dnf install libxml2 openssl-libs krb5-libs lz4-libs libzstd tzdata`.";

/// Packages that stay off `PATH` put each version in a folder of its own, under one of these and with this prefix.
const PACKAGE_HOMES: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// The folder that holds `postgres` and `initdb`: of the major version that made the data, or else the newest.
pub fn locate(data_dir: &Path, account: Account, data_major: Option<u32>) -> anyhow::Result<PathBuf> {
    let builds = match account {
        Account::Ours => data_dir.join("builds"),
        // Postgres finds its libraries by their real path, which may be closed to it inside root's data directory.
        Account::Other { .. } => PathBuf::from("/var/cache/dateline"),
    };
    let installed = candidates(&builds).filter_map(|bin| Some((major_version(&bin, account).ok()?, bin)));
    let bin = match choose(installed, data_major) {
        Some(bin) => bin,
        None => fetched(&builds, account, data_major.unwrap_or(NEWEST_MAJOR))
            .map_err(|cause| anyhow!("{}\n{cause:#}", advice(data_major)))?,
    };
    // Postgres itself would only say, at the first connection, that UTC is no valid zone.
    let lacks_zones = cfg!(target_os = "linux") && bin.starts_with(&builds) && !Path::new(SYSTEM_UTC).exists();
    ensure!(!lacks_zones, "the fetched Postgres needs {SYSTEM_UTC}, which is missing. {PREREQUISITES}");
    Ok(bin)
}

/// A build that is there and does not run is not fetched again.
fn fetched(builds: &Path, account: Account, major: u32) -> anyhow::Result<PathBuf> {
    let home = builds.join(major.to_string());
    if !home.exists() {
        download::fetch(major, &home).context("Fetching a build failed")?;
    }
    let bin = home.join("bin");
    match major_version(&bin, account) {
        Ok(_) => Ok(bin),
        Err(cause) => bail!("The fetched build in {} does not run: {cause:#}\n{PREREQUISITES}", home.display()),
    }
}

fn candidates(builds: &Path) -> impl Iterator<Item = PathBuf> {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let homes = PACKAGE_HOMES.into_iter().map(|(home, prefix)| (Path::new(home), prefix)).chain([(builds, "")]);
    let packaged = homes.flat_map(|(home, prefix)| {
        let versions = fs::read_dir(home).into_iter().flatten().flatten();
        versions.filter(move |version| version.file_name().to_string_lossy().starts_with(prefix))
    });
    on_path.into_iter().chain(packaged.map(|version| version.path().join("bin")))
}

/// Asks as the account, so a copy that it may not run does not count.
fn major_version(bin: &Path, account: Account) -> anyhow::Result<u32> {
    ensure!(bin.is_absolute() && bin.join("initdb").is_file(), "it has no initdb");
    let answer = account.command(&bin.join("postgres")).arg("--version").output()?;
    ensure!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr).trim());
    let text = String::from_utf8_lossy(&answer.stdout);
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit());
    numbers.find_map(|digits| digits.parse().ok()).context("it names no version")
}

fn choose(found: impl Iterator<Item = (u32, PathBuf)>, data_major: Option<u32>) -> Option<PathBuf> {
    let fits = |major| data_major.map_or(major >= OLDEST_MAJOR, |wanted| major == wanted);
    found.filter(|&(major, _)| fits(major)).min_by_key(|&(major, _)| Reverse(major)).map(|(_, bin)| bin)
}

fn advice(data_major: Option<u32>) -> String {
    let (problem, package) = match data_major {
        Some(major) => (format!("the data was made by Postgres {major}, which is not installed"), format!("-{major}")),
        None => (format!("no Postgres {OLDEST_MAJOR} or later is installed"), String::new()),
    };
    format!(
        "{problem}. Install it with `sudo apt-get install postgresql{package}` or `brew install postgresql@{}`, \
         put its bin folder on PATH, or set DATABASE_URL.",
        data_major.unwrap_or(NEWEST_MAJOR)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn existing_data_gets_its_own_version_and_new_data_the_newest() {
        let cases = [
            (&[14, 15, 17, 16][..], None, Some("17")),
            (&[15, 17], Some(15), Some("15")),
            (&[15, 17], Some(16), None),
            (&[14], None, None),
        ];
        for (installed, data_major, expected) in cases {
            let found = installed.iter().map(|&major: &u32| (major, major.to_string().into()));
            assert_eq!(choose(found, data_major), expected.map(PathBuf::from));
        }
    }

    #[test]
    fn the_advice_names_the_package() {
        assert!(advice(None).contains("`sudo apt-get install postgresql`"));
        assert!(advice(Some(16)).contains("`sudo apt-get install postgresql-16`"));
    }
}
