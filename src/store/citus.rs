//! Spreading the big tables over a Citus cluster.

use anyhow::ensure;
use sqlx::Connection;

use super::connect::{Database, grant};

/// All or nothing, and safe while replicas run: their writes wait. Returns the number of workers.
pub async fn distribute(db: &Database) -> anyhow::Result<i64> {
    let mut owner = db.owner().await?;
    let has_citus = sqlx::query_scalar::<_, bool>("SELECT to_regproc('citus_get_active_worker_nodes') IS NOT NULL");
    ensure!(
        has_citus.fetch_one(&mut owner).await?,
        "this database has no Citus: run CREATE EXTENSION citus on every node"
    );
    let workers: i64 =
        sqlx::query_scalar("SELECT count(*) FROM citus_get_active_worker_nodes()").fetch_one(&mut owner).await?;
    ensure!(workers > 0, "this Citus cluster has no workers: add them with citus_add_node");

    let mut transaction = owner.begin().await?;
    sqlx::raw_sql(include_str!("distribute.sql")).execute(&mut *transaction).await?;
    grant(&mut transaction).await?;
    transaction.commit().await?;
    Ok(workers)
}
