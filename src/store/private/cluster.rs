//! The private Postgres's folder: making it, and starting a server on it.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::{account::Account, installation};

const SUPERUSER: &str = "dateline";
const SOCKET: &str = ".s.PGSQL.5432";
/// The server's working directory is its folder, so this puts the socket there under a short name.
const SOCKET_DIRECTORY: &str = ".";
const LONGEST_SOCKET_PATH: usize = 103;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(120);

/// Given on the command line, where no configuration file can undo them.
const FIXED_SETTINGS: [&str; 5] =
    ["listen_addresses=", "port=5432", "fsync=on", "synchronous_commit=on", "full_page_writes=on"];

/// Written to postgresql.conf once, and the operator's to change from then on.
const INITIAL_SETTINGS: &str = "
max_connections = 300
shared_buffers = 512MB
work_mem = 32MB
max_wal_size = 4GB
log_checkpoints = off
";

pub struct Cluster {
    data_dir: PathBuf,
    folder: Folder,
    programs: Programs,
}

impl Cluster {
    /// Makes the cluster if the data directory has none.
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let path = data_dir.join("postgres");
        let account = Account::for_cluster(&path);
        let data_major = path.exists().then(|| major_version_of(&path)).transpose()?;
        let bin = installation::locate(data_dir, account, data_major)?;
        let programs = Programs { bin, account, log: data_dir.join("postgres.log") };
        if data_major.is_none() {
            initialize(data_dir, &path, &programs)?;
        }
        Ok(Self { data_dir: data_dir.to_owned(), folder: Folder::open(path, account)?, programs })
    }

    pub fn url(&self) -> anyhow::Result<String> {
        let fits = self.folder.path.join(SOCKET).as_os_str().len() <= LONGEST_SOCKET_PATH;
        let directory = match self.folder.path.to_str() {
            // libpq splits a host at commas.
            Some(path) if fits && !path.contains(',') => path.to_owned(),
            _ if cfg!(target_os = "linux") => self.folder.alias_in(&std::process::id().to_string()),
            _ => bail!("{} cannot hold a socket: choose a shorter DATELINE_DATA_DIR", self.folder.path.display()),
        };
        let encoded: String = form_urlencoded::byte_serialize(directory.as_bytes()).collect();
        let host = encoded.replace('+', "%20").replace("%2F", "/");
        Ok(format!("postgres://{SUPERUSER}@localhost:5432/postgres?sslmode=disable&host={host}"))
    }

    /// Returns once the server accepts connections, however long its crash recovery takes.
    pub fn start(&self) -> anyhow::Result<Child> {
        let turn = await_predecessor(&self.data_dir)?;
        // Postgres would take a recycled process id in a stale file for a running server.
        if self.pid_file().get(4).is_some_and(|directory| directory == SOCKET_DIRECTORY) {
            fs::remove_file(self.folder.path.join("postmaster.pid"))?;
        }
        let _ = fs::remove_file(self.folder.path.join(format!("{SOCKET}.lock")));

        let mut command = self.programs.command("postgres", &self.folder, &turn)?;
        command.args(["-k", SOCKET_DIRECTORY]).args(FIXED_SETTINGS.map(|setting| format!("--{setting}")));
        let mut server = command.spawn().context("cannot run postgres")?;
        while server.try_wait()?.is_none() {
            if let [pid, .., status] = &self.pid_file()[..]
                && *pid == server.id().to_string()
                && status == "ready"
            {
                return Ok(server);
            }
            sleep(POLL_INTERVAL);
        }
        Err(self.programs.failure("postgres"))
    }

    fn pid_file(&self) -> Vec<String> {
        let bytes = fs::read(self.folder.path.join("postmaster.pid")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().to_owned()).collect()
    }
}

fn major_version_of(cluster: &Path) -> anyhow::Result<u32> {
    let path = cluster.join("PG_VERSION");
    let read = || anyhow::Ok(fs::read_to_string(&path)?.trim().parse()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Builds the cluster under another name, so that an interrupted first start leaves no half of one.
fn initialize(data_dir: &Path, path: &Path, programs: &Programs) -> anyhow::Result<()> {
    let turn = await_predecessor(data_dir)?;
    let draft = path.with_extension("new");
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    fs::create_dir(&draft)?;
    let draft = Folder::open(draft, programs.account)?;
    let mut initdb = programs.command("initdb", &draft, &turn)?;
    initdb.args(["--username", SUPERUSER, "--auth-local=trust", "--auth-host=reject"]);
    initdb.args(["--encoding=UTF8", "--locale=C", "--data-checksums"]);
    ensure!(initdb.status().context("cannot run initdb")?.success(), programs.failure("initdb"));

    let mut settings = File::options().append(true).open(draft.path.join("postgresql.conf"))?;
    settings.write_all(INITIAL_SETTINGS.as_bytes())?;
    settings.sync_all()?;
    fs::rename(&draft.path, path)?;
    Ok(File::open(data_dir)?.sync_all()?)
}

/// Every Postgres process inherits this lock, so getting it proves that all those of an earlier run are gone.
fn await_predecessor(data_dir: &Path) -> anyhow::Result<File> {
    let lock = File::create(data_dir.join("postgres.lock"))?;
    let deadline = Instant::now() + PREDECESSOR_TIMEOUT;
    while lock.try_lock().is_err() {
        ensure!(Instant::now() < deadline, "an earlier Postgres still runs on {}: stop it", data_dir.display());
        sleep(POLL_INTERVAL);
    }
    Ok(lock)
}

struct Folder {
    path: PathBuf,
    handle: File,
}

impl Folder {
    fn open(path: PathBuf, account: Account) -> anyhow::Result<Self> {
        let open = || {
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            account.take_over(&path.canonicalize()?)?;
            File::open(&path)
        };
        let handle = open().with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { path, handle })
    }

    /// A short name for the folder that does not pass through its parents, on Linux.
    fn alias_in(&self, process: &str) -> String {
        format!("/proc/{process}/fd/{}", self.handle.as_raw_fd())
    }
}

struct Programs {
    bin: PathBuf,
    account: Account,
    log: PathBuf,
}

impl Programs {
    fn command(&self, program: &str, folder: &Folder, turn: &File) -> anyhow::Result<Command> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        log.set_permissions(Permissions::from_mode(0o600))?;
        let mut command = self.account.command(&self.bin.join(program));
        command.stdout(log.try_clone()?).stderr(log).arg("-D");
        match self.account {
            // The other user may not enter root's folders, so it gets the cluster as an open handle.
            Account::Other { .. } if cfg!(target_os = "linux") => command.arg(folder.alias_in("self")),
            _ => command.arg(&folder.path),
        };
        for inherited in [folder.handle.as_raw_fd(), turn.as_raw_fd()] {
            // SAFETY: the caller keeps both files open until it has spawned, and `fcntl` is safe after a fork.
            unsafe {
                command.pre_exec(move || {
                    fcntl(BorrowedFd::borrow_raw(inherited), FcntlArg::F_SETFD(FdFlag::empty()))?;
                    Ok(())
                })
            };
        }
        Ok(command)
    }

    fn failure(&self, program: &str) -> anyhow::Error {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        anyhow!("{program} failed; {} ends:\n{}", self.log.display(), lines[lines.len().saturating_sub(5)..].join("\n"))
    }
}
