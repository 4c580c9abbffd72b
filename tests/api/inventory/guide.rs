//! Runs the shell commands of the guides in `docs/`, and compares what they print with what the pages show.

use std::{env, path::Path, process::Command};

use crate::harness::{App, JWT_SECRET, scratch};

fn blocks(page: &str, language: &str) -> String {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
#[ignore = "needs curl and jq"]
fn the_integration_guide_prints_what_it_shows() {
    follow(include_str!("../../../docs/integration.md"));
}

#[test]
#[ignore = "needs curl and jq"]
fn the_tutorial_prints_what_it_shows() {
    follow(include_str!("../../../docs/tutorial.md"));
}

fn follow(page: &str) {
    let (app, folder) = (App::start(), scratch());
    let binaries = Path::new(env!("CARGO_BIN_EXE_dateline")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &blocks(page, "sh")]).current_dir(folder.path()).env_clear();
    shell.env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap())).env("HOME", folder.path());
    let output = shell.env("DATELINE_URL", &app.url).env("DATELINE_JWT_SECRET", JWT_SECRET).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(printed, blocks(page, "text"));
}
