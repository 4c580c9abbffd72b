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
        None => fetched(&download::source(), &builds, account, data_major.unwrap_or(NEWEST_MAJOR))
            .map_err(|cause| anyhow!("{}\n{cause:#}", advice(data_major)))?,
    };
    // Postgres itself would only say, at the first connection, that UTC is no valid zone.
    let lacks_zones = cfg!(target_os = "linux") && bin.starts_with(&builds) && !Path::new(SYSTEM_UTC).exists();
    ensure!(!lacks_zones, "the fetched Postgres needs {SYSTEM_UTC}, which is missing. {PREREQUISITES}");
    Ok(bin)
}

/// A build that is there and does not run is not fetched again.
fn fetched(source: &str, builds: &Path, account: Account, major: u32) -> anyhow::Result<PathBuf> {
    let home = builds.join(major.to_string());
    if !home.exists() {
        download::fetch(source, major, &home).context("Fetching a build failed")?;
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
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use aws_lc_rs::digest::{SHA256, digest};

    use super::*;

    /// Serves one download: a build whose programs fail as the loader does when a library is missing.
    fn mirror(is_intact: bool) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take(2) {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head: String = head.collect();
                let (name, rest) = head.strip_prefix("GET /18.6.0/").unwrap().split_once(".tar.gz").unwrap();
                let archive = broken_build(name);
                let checksum = hex::encode(digest(&SHA256, if is_intact { &archive } else { b"" }));
                let body = if rest.starts_with(".sha256") { checksum.into_bytes() } else { archive };
                stream.write_all(&[b"HTTP/1.1 200 \r\nconnection: close\r\n\r\n", &body[..]].concat()).unwrap();
            }
        });
        url
    }

    fn broken_build(name: &str) -> Vec<u8> {
        let script = "#!/bin/sh\necho 'error while loading shared libraries: libxml2.so.2' >&2; exit 127";
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for program in ["postgres", "initdb"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(script.len() as u64);
            header.set_mode(0o755);
            archive.append_data(&mut header, format!("{name}/bin/{program}"), script.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn a_fetched_build_is_checked_fetched_once_and_says_what_it_lacks() {
        let builds = tempfile::tempdir().unwrap();
        let failure = |source: &str| format!("{:#}", fetched(source, builds.path(), Account::Ours, 18).unwrap_err());
        assert!(failure(&mirror(false)).contains("does not have the SHA-256"));
        let source = mirror(true);
        for failure in [failure(&source), failure(&source)] {
            assert!(failure.contains("libxml2.so.2") && failure.contains("apt-get install libxml2"), "{failure}");
        }
    }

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
