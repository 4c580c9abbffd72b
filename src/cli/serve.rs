use std::{
    fs,
    io::Write,
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;

use super::settings::Settings;
use crate::{
    console,
    http::{self, oidc::OidcSettings},
    policy::{Document, Policy},
    service::{self, App, admin::policies},
    store::{connect::Database, private::PrivatePostgres},
    time::ZoneRules,
};

/// How long requests that are under way may take once the service is told to stop.
const GRACE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    /// A TOML or JSON policy, stored if it differs from the last file loaded
    #[arg(long, env = "DATELINE_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    listen: Listen,
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to serve on
    #[arg(long, env = "DATELINE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    listen: String,
    #[command(flatten)]
    oidc: OidcSettings,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let policy = args.policy.as_deref().map(|path| {
        read_policy(path, &settings.zones()?).with_context(|| format!("the policy file {}", path.display()))
    });
    let policy = policy.transpose()?;
    serve(&args.listen, settings, "info", async |app, _| {
        if let Some(policy) = policy {
            policies::load_file(app, policy).await?;
        }
        Ok(())
    })
}

/// A caller is not told why the database cannot be used, but the operator is.
fn with_cause(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(service::Error::Unavailable(cause)) => anyhow!("the database cannot be used: {cause}"),
        _ => error,
    }
}

fn read_policy(path: &Path, zones: &ZoneRules) -> anyhow::Result<Document> {
    let bytes = fs::read(path)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_damaged, "it is not UTF-8");
    let read = if text.trim_start().starts_with('{') { Document::from_json(&text) } else { Document::from_toml(&text) };
    read.and_then(|document| Policy::check(document, 0, zones))
        .map(|policy| policy.document)
        .map_err(|cause| anyhow!(cause))
}

/// Runs the service until it is told to stop. `set_up` runs before the first request is answered.
pub fn serve(
    Listen { listen, oidc }: &Listen,
    settings: &Settings,
    usual_log_level: &str,
    set_up: impl AsyncFnOnce(&Arc<App>, SocketAddr) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let levels =
        EnvFilter::try_from_env("DATELINE_LOG").unwrap_or_else(|_| format!("{usual_log_level},sqlx=warn").into());
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_target(false);
    log.with_env_filter(levels).with_writer(std::io::stderr).init();

    let (tokens, signing_key, zones) = (settings.tokens()?, settings.signing_key()?, settings.zones()?);
    if zones.version() < ZoneRules::bundled().version() {
        tracing::warn!(tzdb = zones.version(), "the zone rules in DATELINE_TZDB_DIR are older than the bundled ones");
    }
    let given_url = settings.database_url.clone().filter(|url| !url.is_empty());
    let private = given_url.is_none().then(|| PrivatePostgres::start(&settings.data_dir()?)).transpose()?;
    let url = given_url.or(private.as_ref().map(PrivatePostgres::url)).unwrap_or_default();

    super::memory::keep_small();
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let tokens = tokens.with_provider(oidc)?;
        let listener = TcpListener::bind(listen).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
        let (address, tzdb) = (listener.local_addr()?, zones.version().to_owned());
        let mut told_to_stop = pin!(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
        let started = async {
            let app = App::start(Database::migrate_and_open(&url).await?, zones, signing_key).await?;
            set_up(&app, address).await.map(|()| app)
        };
        let app = tokio::select! { app = started => app.map_err(with_cause)?, () = &mut told_to_stop => return Ok(ExitCode::SUCCESS) };
        tracing::info!(%address, tzdb, version = env!("CARGO_PKG_VERSION"), "started");
        // A reader that has gone, such as `head`, is no reason to stop serving.
        let _ = writeln!(std::io::stdout(), "listening on http://{address}");

        let server = tokio::spawn(http::server::run(listener, http::router(app.clone(), tokens, console::routes()), app.stopping.clone()));
        told_to_stop.await;
        tracing::info!("stopping");
        app.stopping.cancel();
        let drained = tokio::time::timeout(GRACE, async {
            let _ = server.await;
            app.stop().await;
        });
        if drained.await.is_err() {
            tracing::warn!("stopped with requests still under way");
        }
        Ok(ExitCode::SUCCESS)
    })
}
