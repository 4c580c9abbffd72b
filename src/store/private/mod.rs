//! A Postgres of the service's own, in the data directory, for when no `DATABASE_URL` is given.
//! It listens only on a socket inside its own folder, which nobody else can enter.

mod account;
mod cluster;
mod download;
mod installation;

use std::{
    fs::{File, TryLockError},
    path::Path,
    process::Child,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, bail};
use cluster::Cluster;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// A running Postgres. It is started again if it dies, and stops when this is dropped or the process ends.
pub struct PrivatePostgres {
    url: String,
    stop: Sender<()>,
    supervisor: Option<JoinHandle<()>>,
    _claim: File,
}

impl PrivatePostgres {
    /// Blocks until Postgres accepts connections.
    pub fn start(data_dir: &Path) -> anyhow::Result<Self> {
        super::secrets::create_data_dir(data_dir)?;
        let data_dir = data_dir.canonicalize()?;
        let claim = claim(&data_dir)?;
        let (stop, stop_asked) = mpsc::channel();
        let (report, started) = mpsc::channel();
        // The kernel signals Postgres when the thread that spawned it ends, so that thread must outlive it.
        let supervisor = thread::Builder::new().name("postgres".into()).spawn(move || {
            match Cluster::open(&data_dir).and_then(|cluster| Ok((cluster.url()?, cluster.start()?, cluster))) {
                Ok((url, server, cluster)) => {
                    let _ = report.send(Ok(url));
                    supervise(&cluster, server, &stop_asked);
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let url = started.recv()?.context("cannot start the private Postgres")?;
        Ok(Self { url, stop, supervisor: Some(supervisor), _claim: claim })
    }

    /// A superuser's connection string, which `psql` reads too.
    pub fn url(&self) -> String {
        self.url.clone()
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.supervisor.take().map(JoinHandle::join);
    }
}

/// The lock ends with this process, however it ends.
fn claim(data_dir: &Path) -> anyhow::Result<File> {
    let path = data_dir.join("service.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another dateline is already running on {}: stop it, or give this one its own DATELINE_DATA_DIR",
            data_dir.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

fn supervise(cluster: &Cluster, mut server: Child, stop_asked: &Receiver<()>) {
    while stop_asked.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if let Ok(Some(status)) = server.try_wait() {
            tracing::warn!(%status, "the private Postgres stopped; starting it again");
            match cluster.start() {
                Ok(restarted) => server = restarted,
                Err(error) => tracing::error!(error = format!("{error:#}"), "cannot start the private Postgres"),
            }
        }
    }
    if let Ok(None) = server.try_wait() {
        // Postgres's fast shutdown: roll back what is open, write a checkpoint, exit.
        let _ = kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGINT);
        let _ = server.wait();
    }
}
