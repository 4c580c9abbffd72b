//! Secrets that the operator did not give are made once and kept in the data directory.

use std::{
    fs::{self, DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use anyhow::{Context, anyhow, ensure};

/// Makes the data directory, if it is missing, so that only its owner can enter it.
pub fn create_data_dir(data_dir: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(data_dir);
    created.with_context(|| format!("cannot create the data directory {}", data_dir.display()))
}

/// The secret in `file_name`, which the first caller makes from 32 random bytes, as hex, with mode 0600.
pub fn load_or_create(data_dir: &Path, file_name: &str) -> anyhow::Result<String> {
    let path = data_dir.join(file_name);
    if !path.exists() {
        create_data_dir(data_dir)?;
        create(data_dir, &path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!text.trim().is_empty(), "{} is empty: restore it, or delete it to get a new secret", path.display());
    Ok(text.trim().to_owned())
}

/// The file appears whole or not at all, and of two racing processes the first one's stays.
fn create(data_dir: &Path, path: &Path) -> anyhow::Result<()> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow!("the system gave no random bytes"))?;
    let mut draft = tempfile::NamedTempFile::new_in(data_dir)?;
    writeln!(draft, "{}", hex::encode(secret))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => Err(refusal.error.into()),
        _ => Ok(File::open(data_dir)?.sync_all()?),
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, os::unix::fs::PermissionsExt, thread};

    use super::*;

    #[test]
    fn racing_callers_share_one_private_secret() {
        let home = tempfile::tempdir().unwrap();
        let data_dir = home.path().join("new/data");
        let secrets: HashSet<String> = thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| load_or_create(&data_dir, "a").unwrap())).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(secrets.iter().map(|secret| hex::decode(secret).unwrap().len()).collect::<Vec<_>>(), [32]);
        assert_eq!(fs::read_dir(&data_dir).unwrap().count(), 1);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&data_dir), mode(&data_dir.join("a"))), (0o700, 0o600));
        assert!(!secrets.contains(&load_or_create(&data_dir, "b").unwrap()));
    }

    #[test]
    fn an_empty_file_is_no_secret() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("a"), "\n").unwrap();
        assert!(load_or_create(home.path(), "a").unwrap_err().to_string().contains("is empty"));
    }
}
