//! A small filesystem of the test's own, which can be filled to the last byte.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
    process::Command,
};

use tempfile::TempDir;

use crate::harness::scratch;

pub struct Volume {
    folder: TempDir,
    /// False where the test may not mount, which takes root on Linux. It is then an ordinary folder.
    pub can_fill: bool,
}

impl Volume {
    /// The mount is seen only by this thread and what it starts, so it ends with them whatever happens.
    pub fn of_megabytes(size: u32) -> Self {
        let folder = scratch();
        let mount =
            |args: &[&str], at: &Path| Command::new("mount").args(args).arg(at).status().is_ok_and(|s| s.success());
        let can_fill = unshare_mounts()
            && mount(&["--make-rprivate"], Path::new("/"))
            && mount(&["--types", "tmpfs", "--options", &format!("size={size}m"), "tmpfs"], folder.path());
        Self { folder, can_fill }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn fill(&self) {
        assert!(self.can_fill);
        let mut ballast = File::options().create(true).append(true).open(self.path().join("ballast")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(0), &mut ballast).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        if self.can_fill {
            let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
        }
    }
}

#[cfg(target_os = "linux")]
fn unshare_mounts() -> bool {
    // SAFETY: a system call that takes no pointer.
    unsafe { nix::libc::unshare(nix::libc::CLONE_NEWNS) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn unshare_mounts() -> bool {
    false
}
