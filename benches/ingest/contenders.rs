//! The three ways to take in a workload, each on a database of its own.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{
    Options, encode,
    harness::{App, Database, Session, token},
    race::{Pace, race},
};

pub trait Workload {
    const STREAM: &str;
    const COLUMNS: &[&str];
    /// The columns by which the floor can find a record.
    const KEY: &str;
    /// The SQL pipeline's tables. The table `policy` holds the policy as `doc`, and the `catalog`.
    const SCHEMA: &str;
    /// Moves one batch from `stage`, whose columns are all text, into those tables.
    const LOAD: &str;

    fn records(&self) -> &[impl Serialize];
    fn policy(&self) -> Value;
    /// The body for `POST /v1/products`, if there are products to load.
    fn catalog(&self) -> Option<Value> {
        None
    }
    fn judge_sql(&self, db: &Database) -> Accuracy;
    fn judge_service(&self, app: &App) -> Accuracy;
}

/// Against the simulation's truth. Inventory is counted in keys, and telemetry in readings.
#[derive(Clone, Copy)]
pub struct Accuracy {
    /// Stored, and never happened.
    pub wrong: usize,
    /// Happened, and is nowhere.
    pub lost: usize,
    /// Waits in the dead-letter queue.
    pub held: usize,
}

pub struct Result {
    pub pace: Pace,
    pub bytes_a_record: f64,
    pub accuracy: Option<Accuracy>,
    pub peak_mib: Option<usize>,
}

/// Postgres keeps each record once, findable by key, and decides nothing.
pub fn floor<W: Workload>(workload: &W, options: &Options) -> Result {
    let db = Database::fresh();
    db.sql(&format!("CREATE TABLE stage ({}); CREATE INDEX ON stage ({})", text_columns::<W>(), W::KEY));
    copy_and_load(workload, options, &db, "", "")
}

/// What a team would write in an afternoon: COPY into a staging table, and one statement from there.
pub fn plain_sql<W: Workload>(workload: &W, options: &Options) -> Result {
    let db = Database::fresh();
    let (policy, catalog) = (workload.policy(), workload.catalog().unwrap_or_default());
    db.sql(&format!(
        "CREATE TEMP TABLE policy AS SELECT $${policy}$$::jsonb AS doc, $${catalog}$$::jsonb AS catalog; {}",
        W::SCHEMA
    ));
    let staging = format!("SET jit = off; CREATE TEMP TABLE stage ({}) ON COMMIT DELETE ROWS", text_columns::<W>());
    let result = copy_and_load(workload, options, &db, &staging, W::LOAD);
    Result { accuracy: Some(workload.judge_sql(&db)), ..result }
}

fn text_columns<W: Workload>() -> String {
    W::COLUMNS.iter().map(|column| format!("{column} text")).join(", ")
}

fn copy_and_load<W: Workload>(
    workload: &W,
    options: &Options,
    db: &Database,
    setup: &str,
    load: &'static str,
) -> Result {
    let records = workload.records();
    let batches = records.chunks(options.batch.get()).map(|batch| encode::binary_copy(batch, W::COLUMNS)).collect();
    let client = |_| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut link = runtime.block_on(PgConnection::connect(&db.url)).unwrap();
        runtime.block_on(sqlx::raw_sql(AssertSqlSafe(setup)).execute(&mut link)).unwrap();
        move |batch: Vec<u8>| runtime.block_on(commit_batch(&mut link, batch, load)).unwrap()
    };
    measure(db, records.len(), batches, (0..options.clients.get()).map(client).collect())
}

async fn commit_batch(link: &mut PgConnection, batch: Vec<u8>, load: &'static str) -> sqlx::Result<()> {
    let mut transaction = link.begin().await?;
    let mut copy = transaction.copy_in_raw("COPY stage FROM STDIN (FORMAT binary)").await?;
    copy.send(batch).await?;
    copy.finish().await?;
    if !load.is_empty() {
        sqlx::query(load).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}

/// The real binary with its default settings.
pub fn service<W: Workload>(workload: &W, options: &Options) -> Result {
    let (app, records) = (App::with_policy(workload.policy()), workload.records());
    if let Some(catalog) = workload.catalog() {
        app.by("admin").post("/v1/products", catalog).ok();
    }
    let bodies = records.chunks(options.batch.get()).map(|batch| encode::body(options.format, batch, W::COLUMNS));
    let bodies = bodies.map(|body| if options.gzip { encode::gzip(&body) } else { body }).collect();
    let (url, token) = (&format!("{}/v1/{}/batches", app.url, W::STREAM), &token("ingest", json!({})));
    let client = |_| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        move |body: Vec<u8>| {
            let mut request = http.post(url).bearer_auth(token).header("content-type", options.format.media_type());
            if options.gzip {
                request = request.header("content-encoding", "gzip");
            }
            if !options.full_results {
                request = request.header("prefer", "return=minimal");
            }
            runtime.block_on(async { request.body(body).send().await?.error_for_status()?.bytes().await }).unwrap();
        }
    };
    let result = measure(&app.db, records.len(), bodies, (0..options.clients.get()).map(client).collect());
    Result { accuracy: Some(workload.judge_service(&app)), peak_mib: app.peak_mib(), ..result }
}

fn measure(db: &Database, records: usize, batches: Vec<Vec<u8>>, clients: Vec<impl FnMut(Vec<u8>) + Send>) -> Result {
    let mut owner = Session::open(&db.url);
    // So that no contender pays for the pages that an earlier one dirtied.
    owner.sql("CHECKPOINT");
    let pace = race(records, batches, clients);
    let size = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'";
    let bytes_a_record = owner.value(size).parse::<f64>().unwrap() / records as f64;
    Result { pace, bytes_a_record, accuracy: None, peak_mib: None }
}
