//! One Postgres for the whole run, and a database on it for each test.

use std::{
    env,
    sync::{LazyLock, Mutex},
};

use dateline::store::private::PrivatePostgres;
use reqwest::Url;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::TempDir;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
static PRIVATE: Mutex<Option<(PrivatePostgres, TempDir)>> = Mutex::new(None);
static SERVER_URL: LazyLock<String> =
    LazyLock::new(|| env::var("DATELINE_TEST_DATABASE_URL").unwrap_or_else(|_| start_private()));

fn start_private() -> String {
    // Statics are never dropped, and the test runner has no hook for its end.
    extern "C" fn stop() {
        drop(PRIVATE.lock().unwrap().take());
    }
    let home = super::scratch();
    let postgres = PrivatePostgres::start(home.path()).unwrap();
    let url = postgres.url();
    *PRIVATE.lock().unwrap() = Some((postgres, home));
    // SAFETY: `stop` is a plain function that lives as long as the process.
    unsafe { nix::libc::atexit(stop) };
    url
}

/// With `DATELINE_TEST_CITUS_WORKERS` (URLs, separated by spaces), the test server is their coordinator.
pub fn citus_workers() -> Vec<String> {
    env::var("DATELINE_TEST_CITUS_WORKERS").unwrap_or_default().split_whitespace().map(String::from).collect()
}

fn servers() -> impl Iterator<Item = String> {
    [SERVER_URL.clone()].into_iter().chain(citus_workers())
}

/// The same server and user, and another database.
pub fn with_database(url: &str, name: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_path(name);
    url.into()
}

/// An empty database, dropped with this value, as is a role of the same name.
pub struct Database {
    pub url: String,
    pub name: String,
}

impl Database {
    /// On Citus it has its tables already, distributed.
    pub fn fresh() -> Self {
        let db = Self::empty();
        if !citus_workers().is_empty() {
            db.join_citus();
            super::Launch::on(&db.url).run(&["distribute"]).ok();
        }
        db
    }

    /// An ordinary database, also on Citus.
    pub fn empty() -> Self {
        let name = format!("dateline_test_{:016x}", fastrand::u64(..));
        for server in servers() {
            Session::open(&server).sql(&format!("CREATE DATABASE {name}"));
        }
        Self { url: with_database(&SERVER_URL, &name), name }
    }

    pub fn join_citus(&self) {
        // Adding a node rewrites the roles on it, which all its databases share.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        for server in servers() {
            Session::open(&with_database(&server, &self.name)).sql("CREATE EXTENSION citus");
        }
        for worker in citus_workers() {
            let worker = Url::parse(&worker).unwrap();
            self.sql(&format!(
                "SELECT citus_add_node('{}', {})",
                worker.host().unwrap(),
                worker.port().unwrap_or(5432)
            ));
        }
    }

    /// Runs statements as the owner, on a connection of their own. See `Session::sql`.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<Vec<String>> {
        Session::open(&self.url).sql(statements)
    }

    pub fn try_sql(&self, statements: &str) -> Result<Vec<Vec<String>>, String> {
        Session::open(&self.url).try_sql(statements)
    }

    #[track_caller]
    pub fn value(&self, query: &str) -> String {
        Session::open(&self.url).value(query)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // Roles belong to the server, so the service's working role would outlive the database.
        let roles = "SELECT DISTINCT grantee FROM information_schema.table_privileges
                     WHERE table_name = 'head' AND grantee <> grantor";
        let roles = self.try_sql(roles).unwrap_or_default();
        for server in servers() {
            let mut server = Session::open(&server);
            let _ = server.try_sql(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
            roles.iter().for_each(|role| _ = server.try_sql(&format!("DROP ROLE {}", role[0])));
            let _ = server.try_sql(&format!("DROP ROLE IF EXISTS {}", self.name));
        }
    }
}

/// One connection, for holding a transaction or a lock across other steps.
pub struct Session(PgConnection);

impl Session {
    #[track_caller]
    pub fn open(url: &str) -> Self {
        Self::try_open(url).unwrap()
    }

    pub fn try_open(url: &str) -> sqlx::Result<Self> {
        RUNTIME.block_on(PgConnection::connect(url)).map(Self)
    }

    /// The rows as `psql` would print them, with NULL as "".
    #[track_caller]
    pub fn sql(&mut self, statements: &str) -> Vec<Vec<String>> {
        self.try_sql(statements).expect(statements)
    }

    pub fn try_sql(&mut self, statements: &str) -> Result<Vec<Vec<String>>, String> {
        let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut self.0));
        let rows = rows.map_err(|error| error.to_string())?;
        let cells = rows.iter().map(|row| (0..row.len()).map(|i| row.get_unchecked::<Option<String>, _>(i)));
        Ok(cells.map(|row| row.map(Option::unwrap_or_default).collect()).collect())
    }

    /// The first column of the first row.
    #[track_caller]
    pub fn value(&mut self, query: &str) -> String {
        self.sql(query).swap_remove(0).swap_remove(0)
    }
}
