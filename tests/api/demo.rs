use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::harness::{Launch, eventually};

#[test]
fn the_demo_prints_a_request_that_works_and_has_causes_to_find_and_a_file_to_upload() {
    let demo = Launch::private().arg("--reports").arg("3000").start("demo");
    let printed = eventually("the summary", || Some(demo.stdout()).filter(|printed| printed.contains("Ctrl-C")));
    for expected in
        ["/console", "its stamps fit UTC+9", "posting lag", "chennai counts in CS", "hamburg has its own ids"]
    {
        assert!(printed.contains(expected), "no {expected:?} in {printed}");
    }

    let curl: Vec<_> = printed.lines().find(|line| line.starts_with("curl")).unwrap().split('\'').collect();
    let visitor = demo.by_token(curl[1].strip_prefix("Authorization: Bearer ").unwrap());
    let page = visitor.get(curl[3].strip_prefix(&demo.url).unwrap()).ok();
    assert_eq!(page["items"].as_array().unwrap().len(), 3);
    assert_ne!(visitor.items("/v1/telemetry/devices").len(), 0);

    let file = fs::read(printed.lines().find(|line| line.ends_with(".csv")).unwrap().trim()).unwrap();
    let answer = visitor.request("POST", "/v1/inventory/batches").body("text/csv", file).send().ok();
    assert!(answer["counts"]["resolved"].as_u64() > Some(10), "{}", answer["counts"]);
}

#[test]
fn the_demo_goes_on_when_the_reader_of_its_output_has_gone() {
    let launch = Launch::private().env("DATELINE_LOG", "info");
    let mut command = launch.command();
    command.args(["demo", "--reports", "100", "--listen", "127.0.0.1:0"]);
    let mut demo = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(demo.stdout.take());
    let mut log = BufReader::new(demo.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains(r#""message":"started""#)));
    kill(Pid::from_raw(demo.id() as i32), Signal::SIGTERM).unwrap();
    assert!(demo.wait().unwrap().success());
}
