//! Migrates as the owner, then opens connections that work as a role which cannot rewrite the log.

mod url;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use sqlx::{
    ConnectOptions, Connection, PgPool, Postgres, Row,
    pool::PoolConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use self::url::options;
use super::{Conn, Result};

const CONNECT_WITHIN: Duration = Duration::from_secs(4);
/// A database that takes longer to answer a trivial query is taken to be away.
pub const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const PING_WITHIN: Duration = Duration::from_secs(1);

/// They clear away the session of a replica that has vanished.
const WRITER_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '120s'; SET lock_timeout = '60s'";

/// A query ends by itself, and sooner if its read was dropped. Postgres on Windows cannot notice the latter.
const POOLED_SETTINGS: &str = "
    SET statement_timeout = '60s';
    SELECT set_config('client_connection_check_interval', '1s', false) WHERE version() !~* 'windows|visual|mingw|msvc'";
pub const READERS: u32 = 12;

#[derive(Clone)]
pub struct Database {
    options: PgConnectOptions,
    role: Arc<str>,
    readers: PgPool,
    beside_writer: PgPool,
    checks: PgPool,
}

impl Database {
    pub async fn migrate_and_open(url: &str) -> anyhow::Result<Self> {
        let options = options(url)?;
        let mut owner =
            within(CONNECT_WITHIN * 5, options.connect()).await.context("cannot connect to the database")?;
        check_sessions(&options, &mut owner).await?;
        check_server(&mut owner).await?;
        pin_schema(&mut owner).await?;
        super::migrations::run(&mut owner).await?;
        let role = grant(&mut owner).await?;
        owner.close().await?;
        if role == "none" {
            tracing::warn!(
                "the database user may not create a role, so it works as itself, without its right to change the log"
            );
        }
        Ok(Self::open(options, role.into()))
    }

    /// For an auditor, who may only be allowed to read.
    pub async fn open_as_is(url: &str) -> anyhow::Result<Conn> {
        Ok(connect(&options(url)?.application_name("dateline verify")).await?)
    }

    fn open(options: PgConnectOptions, role: Arc<str>) -> Self {
        let pool = |connections| {
            let role = role.clone();
            let pool = PgPoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_WITHIN);
            let pool = pool.after_connect(move |conn, _| {
                let role = role.clone();
                Box::pin(async move {
                    pin_schema(conn).await?;
                    // Filters differ too much in what they select for one plan to serve them all.
                    prepare(conn, &role, "force_custom_plan").await?;
                    sqlx::raw_sql(POOLED_SETTINGS).execute(conn).await.map(drop)
                })
            });
            // The pool's own pings would wait for ever on a connection that has gone silent, and so use it up.
            pool.test_before_acquire(false)
                .before_acquire(|conn, _| Box::pin(is_alive(conn)))
                .after_release(|conn, _| Box::pin(is_alive(conn)))
                .connect_lazy_with(options.clone())
        };
        Self { readers: pool(READERS), beside_writer: pool(3), checks: pool(2), options, role }
    }

    pub async fn reader(&self) -> Result<PoolConnection<Postgres>> {
        self.readers.acquire().await
    }

    /// For the short queries that a write makes outside the writer's transaction.
    pub async fn for_writes(&self) -> Result<PoolConnection<Postgres>> {
        self.beside_writer.acquire().await
    }

    /// For readiness and the list of revoked tokens.
    pub async fn for_checks(&self) -> Result<PoolConnection<Postgres>> {
        self.checks.acquire().await
    }

    /// The writer keeps one connection to itself, so that reads can never starve it.
    pub async fn writer(&self) -> Result<Conn> {
        let mut conn = self.owner().await?;
        within(CONNECT_WITHIN, async {
            prepare(&mut conn, &self.role, "force_generic_plan").await?;
            sqlx::raw_sql(WRITER_SETTINGS).execute(&mut conn).await
        })
        .await?;
        Ok(conn)
    }

    /// A connection as the user of the URL, not as the working role.
    pub async fn owner(&self) -> Result<Conn> {
        within(CONNECT_WITHIN, connect(&self.options)).await
    }

    pub fn is_closed(&self) -> bool {
        self.readers.is_closed()
    }

    pub async fn close(&self) {
        for pool in [&self.readers, &self.beside_writer, &self.checks] {
            pool.close().await;
        }
    }
}

/// Sets up the working role and names it.
pub(super) async fn grant(owner: &mut Conn) -> anyhow::Result<String> {
    sqlx::raw_sql(include_str!("grants.sql")).execute(&mut *owner).await.context("cannot set up the working role")?;
    Ok(sqlx::query_scalar("SELECT current_setting('dateline.role')").fetch_one(owner).await?)
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(std::io::Error::from)?
}

async fn is_alive(conn: &mut Conn) -> Result<bool> {
    within(PING_WITHIN, conn.ping()).await.map(|()| true)
}

async fn connect(options: &PgConnectOptions) -> Result<Conn> {
    let mut conn = options.connect().await?;
    pin_schema(&mut conn).await.map(|()| conn)
}

/// The usual search path starts with the schema of the current role's name, which changes when the working role is
/// taken, and when someone creates such a schema. So a session keeps to the one that has the log, or will get it.
async fn pin_schema(conn: &mut Conn) -> Result<()> {
    let pin = "SELECT set_config('search_path', coalesce(
                   (SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass('audit_pages')),
                   quote_ident(current_schema())), false)";
    sqlx::raw_sql(pin).execute(conn).await.map(drop)
}

/// A pooler in transaction mode would lose the working role, and lend it to others. It shows itself by serving two
/// clients that take turns from one session.
async fn check_sessions(options: &PgConnectOptions, first: &mut Conn) -> anyhow::Result<()> {
    let mut second = within(CONNECT_WITHIN * 5, options.connect()).await.context("cannot connect a second time")?;
    let mut sessions = Vec::new();
    for conn in [first, &mut second] {
        sessions.push(sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(conn).await?.try_get::<i32, _>(0)?);
    }
    anyhow::ensure!(sessions[0] != sessions[1], "the connection pooler shares sessions; set its pool_mode to session");
    Ok(second.close().await?)
}

async fn check_server(conn: &mut Conn) -> anyhow::Result<()> {
    let settings = "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')";
    let (major, encoding): (i32, String) = sqlx::query_as(settings).fetch_one(conn).await?;
    anyhow::ensure!(major >= 15, "the database runs Postgres {major}; 15 or later is needed");
    anyhow::ensure!(encoding == "UTF8", "the database's encoding is {encoding}; create it with ENCODING 'UTF8'");
    Ok(())
}

/// 200 means durable, so a server that is set not to wait for its commits is asked to.
/// Until a table is analyzed, the planner takes a look-up of a few hundred keys for a read of all of it.
/// Citus can plan only with the values at hand, so it is left to choose.
async fn prepare(conn: &mut Conn, role: &str, plans: &str) -> Result<()> {
    let settings = "
        SELECT set_config('role', $1, false), set_config('jit', 'off', false),
               set_config('dateline.last_migration', $3::text, false),
               set_config('enable_seqscan', 'off', false), set_config('max_parallel_workers_per_gather', '0', false),
               set_config('plan_cache_mode', CASE WHEN to_regnamespace('citus') IS NULL THEN $2 ELSE 'auto' END, false),
               set_config('default_transaction_isolation', 'read committed', false),
               set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
    sqlx::query(settings).bind(role).bind(plans).bind(super::migrations::last()).execute(conn).await.map(drop)
}
