//! Brings the schema up to this release.

use anyhow::{Context, bail};
use sqlx::migrate::{MigrateError, Migrator};

use super::Conn;

static MIGRATOR: Migrator = sqlx::migrate!();

pub async fn run(owner: &mut Conn) -> anyhow::Result<()> {
    match MIGRATOR.run(owner).await {
        Err(MigrateError::VersionMissing(number)) => bail!(
            "a newer release of dateline has migrated this database (migration {number}); use that release or a later one"
        ),
        outcome => outcome.context("cannot migrate the database"),
    }
}

/// Each connection names it, and the database refuses its writes once it has a later one.
pub fn last() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default()
}
