//! Who Postgres runs as. It refuses to run as root, so root hands it to another user.

use std::{
    env, fs, io,
    os::unix::{
        fs::{MetadataExt, lchown},
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
};

use nix::unistd::{User, geteuid};

const NOBODY: u32 = 65_534;

#[derive(Clone, Copy)]
pub enum Account {
    Ours,
    Other { uid: u32, gid: u32 },
}

impl Account {
    /// For root: whoever owns the cluster already, else `postgres`, else `nobody`.
    pub fn for_cluster(cluster: &Path) -> Self {
        if !geteuid().is_root() {
            return Self::Ours;
        }
        let owner = fs::metadata(cluster).ok().map(|found| (found.uid(), found.gid())).filter(|&(uid, _)| uid != 0);
        let postgres = || User::from_name("postgres").ok()?.map(|user| (user.uid.as_raw(), user.gid.as_raw()));
        let (uid, gid) = owner.or_else(postgres).unwrap_or((NOBODY, NOBODY));
        Self::Other { uid, gid }
    }

    /// Gives a folder that root made or copied to this account. The top goes last, so an interrupted run resumes.
    pub fn take_over(self, path: &Path) -> io::Result<()> {
        let Self::Other { uid, gid } = self else { return Ok(()) };
        let found = fs::symlink_metadata(path)?;
        if found.uid() != 0 {
            return Ok(());
        }
        if found.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.take_over(&entry?.path()))?;
        }
        lchown(path, Some(uid), Some(gid))
    }

    /// The program sees none of the service's secrets or `PG*` settings.
    pub fn command(self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
        command.env_clear().envs(kept).env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        // In a group of its own it misses the terminal's Ctrl-C, and stays up while the service drains.
        command.process_group(0);
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        #[cfg(target_os = "linux")]
        interrupt_when_orphaned(&mut command);
        command
    }
}

#[cfg(target_os = "linux")]
fn interrupt_when_orphaned(command: &mut Command) {
    use nix::{
        errno::Errno,
        sys::{prctl::set_pdeathsig, signal::Signal},
        unistd::{getpid, getppid},
    };
    let parent = getpid();
    let arrange = move || {
        set_pdeathsig(Signal::SIGINT)?;
        if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls and allocates nothing.
    unsafe { command.pre_exec(arrange) };
}
