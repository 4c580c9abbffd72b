use std::{fs, path::Path};

use dateline::store::private::PrivatePostgres;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::harness::{Session, eventually, scratch};

fn postmaster(data_dir: &Path) -> Pid {
    let pid_file = fs::read_to_string(data_dir.join("postgres/postmaster.pid")).unwrap();
    Pid::from_raw(pid_file.lines().next().unwrap().parse().unwrap())
}

#[test]
fn keeps_its_data_through_a_crash_and_a_restart_in_an_awkward_folder() {
    let home = scratch();
    let data_dir = home.path().join("closed to others, with 100% odd näme").join("long".repeat(30));
    let postgres = PrivatePostgres::start(&data_dir).unwrap();
    let mut session = Session::open(&postgres.url());
    session.sql("CREATE TABLE kept AS SELECT 42 AS answer");
    let settings = session.sql("SHOW fsync; SHOW synchronous_commit; SHOW listen_addresses");
    assert_eq!(settings, [["on"], ["on"], [""]]);

    let refusal = PrivatePostgres::start(&data_dir).err().unwrap().to_string();
    assert!(refusal.contains("another dateline is already running"), "{refusal}");

    let crashed = postmaster(&data_dir);
    kill(crashed, Signal::SIGKILL).unwrap();
    let mut session = eventually("Postgres to come back", || Session::try_open(&postgres.url()).ok());
    assert_eq!(session.value("SELECT answer FROM kept"), "42");

    let running = postmaster(&data_dir);
    drop(postgres);
    assert!(kill(running, None).is_err(), "Postgres outlived its owner");

    // After a power cut, the file names a process id that may since have gone to a living process.
    let stale = format!("{}\n{}\n0\n5432\n.\n", nix::unistd::getppid(), data_dir.display());
    fs::write(data_dir.join("postgres/postmaster.pid"), stale).unwrap();
    let moved = home.path().join("a b");
    fs::rename(&data_dir, &moved).unwrap();
    let postgres = PrivatePostgres::start(&moved).unwrap();
    assert_eq!(Session::open(&postgres.url()).value("SELECT answer FROM kept"), "42");
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let home = scratch();
    fs::create_dir_all(home.path().join("postgres.new/left by an interrupted first start")).unwrap();
    drop(PrivatePostgres::start(home.path()).unwrap());
    fs::write(home.path().join("postgres/postgresql.auto.conf"), "work_mem = 'plenty'").unwrap();
    let error = format!("{:#}", PrivatePostgres::start(home.path()).err().unwrap());
    assert!(error.contains("work_mem") && error.contains("postgres.log"), "{error}");
}

#[test]
fn each_test_gets_its_own_database() {
    let [first, second] = [(); 2].map(|()| crate::harness::Database::fresh());
    first.sql("CREATE TABLE mine ()");
    assert!(second.try_sql("TABLE mine").unwrap_err().contains("does not exist"));
}
