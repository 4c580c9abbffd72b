//! Runs the shell commands of `docs/integration.md`, and compares what they print with what the page shows.

use std::{env, path::Path, process::Command};

use crate::harness::{App, JWT_SECRET, scratch};

fn blocks(language: &str) -> String {
    let fenced = include_str!("../../../docs/integration.md").split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_integration_guide_prints_what_it_shows() {
    let (app, folder) = (App::start(), scratch());
    let binaries = Path::new(env!("CARGO_BIN_EXE_dateline")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &blocks("sh")]).current_dir(folder.path()).env_clear();
    shell.env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap())).env("HOME", folder.path());
    let output = shell.env("DATELINE_URL", &app.url).env("DATELINE_JWT_SECRET", JWT_SECRET).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(printed, blocks("text"));
}
