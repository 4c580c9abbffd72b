//! Brings the schema up to this release.

use anyhow::{Context, bail};
use sqlx::migrate::{MigrateError, Migrator};

use super::Conn;

static MIGRATOR: Migrator = sqlx::migrate!();

pub async fn run(owner: &mut Conn) -> anyhow::Result<()> {
    match MIGRATOR.run(&mut *owner).await {
        Err(MigrateError::VersionMissing(number)) => bail!(
            "a newer release of dateline has migrated this database (migration {number}); use that release or a later one"
        ),
        outcome => outcome.context("cannot migrate the database")?,
    }
    super::refile::run(owner).await.context("cannot join the spellings of stored ids")
}

/// Each connection names it, and the database refuses its writes once it has a later one.
pub fn last() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default()
}
