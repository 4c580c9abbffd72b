//! The `dateline` binary as a child process.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
    thread,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::{Client, JWT_SECRET, eventually, scratch, token};

/// The settings of a process. Clones share a data directory, and so the keys generated in it.
#[derive(Clone)]
pub struct Launch {
    home: Arc<TempDir>,
    env: BTreeMap<String, OsString>,
    args: Vec<OsString>,
}

impl Launch {
    /// With no `DATABASE_URL`, so the service runs a Postgres of its own.
    pub fn private() -> Self {
        let launch = Self { home: Arc::new(scratch()), env: BTreeMap::new(), args: Vec::new() };
        let data_dir = launch.data_dir();
        launch.env("DATELINE_JWT_SECRET", JWT_SECRET).env("DATELINE_DATA_DIR", data_dir)
    }

    pub fn on(database_url: &str) -> Self {
        Self::private().env("DATABASE_URL", database_url)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    /// One more argument for `serve`.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// Writes a file in the processes' working directory and gives its full path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.home.path().join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// `DATELINE_TEST_BINARY` names another build to test, by its full path.
    pub fn command(&self) -> Command {
        let binary = env::var("DATELINE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_dateline").into());
        let mut command = Command::new(binary);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("DATELINE_") || name == "DATABASE_URL") {
            command.env_remove(name);
        }
        command.envs(&self.env).env("NO_PROXY", "127.0.0.1").current_dir(self.home.path()).stdin(Stdio::null());
        command
    }

    /// Runs `dateline` with these arguments to its end.
    pub fn run(&self, args: &[&str]) -> Finished {
        let output = self.command().args(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn serve(self) -> Server {
        self.start("serve")
    }

    /// Starts a command that listens, and waits until it says where.
    #[track_caller]
    pub fn start(self, subcommand: &str) -> Server {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(self.home.path()).unwrap());
        let mut command = self.command();
        command.args([subcommand, "--listen", "127.0.0.1:0"]).args(&self.args);
        let process = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let mut server = Server { url: String::new(), process, stdout, stderr, launch: self };
        server.url = eventually("the service to listen", || {
            assert_eq!(server.process.try_wait().unwrap(), None, "the service ended while starting");
            let stdout = server.stdout();
            Some(stdout.split_once("listening on ")?.1.split_once('\n')?.0.trim().to_owned())
        });
        server
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// Everything printed by a run that must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(!self.status.success(), "{self:#?}");
        self.stdout + &self.stderr
    }
}

/// A running replica, ended with this value. A failing test prints the end of its log.
pub struct Server {
    /// As in `http://127.0.0.1:4242`.
    pub url: String,
    process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    pub launch: Launch,
}

impl Server {
    /// A client with these roles (separated by spaces) and every source.
    pub fn by(&self, roles: &str) -> Client {
        self.by_claims(roles, json!({}))
    }

    pub fn by_claims(&self, roles: &str, claims: Value) -> Client {
        self.by_token(&token(roles, claims))
    }

    pub fn by_token(&self, token: &str) -> Client {
        Client { token: Some(token.to_owned()), ..self.anonymous() }
    }

    pub fn anonymous(&self) -> Client {
        Client { base_url: self.url.clone(), token: None }
    }

    #[track_caller]
    pub fn set_policy(&self, policy: Value) -> Value {
        self.by("admin").put("/v1/policy", policy).ok()
    }

    #[track_caller]
    pub fn ingest(&self, reports: Value) -> Value {
        self.by("ingest").post("/v1/inventory/batches", reports).ok()
    }

    #[track_caller]
    pub fn ingest_readings(&self, readings: Value) -> Value {
        self.by("ingest").post("/v1/telemetry/batches", readings).ok()
    }

    #[track_caller]
    pub fn movements(&self) -> Vec<Value> {
        self.by("reader").items("/v1/inventory/movements")
    }

    /// Runs `dateline` with these arguments and this replica's settings.
    pub fn cli(&self, args: &[&str]) -> Finished {
        self.launch.run(args)
    }

    /// Another process with the same settings.
    pub fn replica(&self) -> Self {
        self.launch.clone().serve()
    }

    /// Kills the process and starts another, on a new port.
    pub fn restart(&mut self) {
        self.kill();
        *self = self.replica();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the service to end", || self.process.try_wait().unwrap())
    }

    /// The most memory that the process has held, on Linux.
    pub fn peak_mib(&self) -> Option<usize> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).ok()?;
        Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<usize>().ok()? / 1024)
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A private Postgres must have stopped before its folder can be removed.
        if !self.launch.env.contains_key("DATABASE_URL") && self.process.try_wait().unwrap().is_none() {
            self.signal(Signal::SIGTERM);
            self.wait();
        }
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the log of {} ends:\n{}", self.url, lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
