use std::{fs, net::TcpStream, thread};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{behind_proxy, post, proxy::Commit, receipt};
use crate::harness::{Database, Launch, eventually, usual_policy};

#[test]
fn a_stop_signal_closes_the_port_and_lets_requests_under_way_finish() {
    let db = Database::fresh();
    let (mut server, proxy) = behind_proxy(&db);
    let address = server.url.trim_start_matches("http://");
    let _idle = TcpStream::connect(address).unwrap();
    thread::scope(|scope| {
        let batch = proxy.hold(Commit::Unsent, || scope.spawn(|| post(&server, receipt(1))));
        server.signal(Signal::SIGTERM);
        eventually("the port to close", || TcpStream::connect(address).err());
        proxy.release();
        assert_eq!(batch.join().unwrap().ok()["counts"]["resolved"], 1);
    });
    assert!(server.wait().success());
    assert!(!server.log().contains("still under way"));
    assert_eq!(db.value("SELECT count(*) FROM movements"), "1");
}

#[test]
fn the_private_postgres_ends_with_the_service_and_keeps_its_data() {
    let launch = Launch::private();
    let pid_file = launch.data_dir().join("postgres/postmaster.pid");
    let mut server = launch.clone().serve();
    server.set_policy(usual_policy());
    let refusal = launch.run(&["serve", "--listen", "127.0.0.1:0"]).failed();
    assert!(refusal.contains("another dateline is already running"), "{refusal}");

    // Started again at once, while the old Postgres is still shutting down.
    server.ingest(receipt(1));
    server.restart();
    server.ingest(receipt(2));
    for signal in [Signal::SIGKILL, Signal::SIGINT] {
        server.signal(signal);
        assert_eq!(server.wait().success(), signal == Signal::SIGINT);
        eventually("Postgres to stop", || (!fs::exists(&pid_file).unwrap()).then_some(()));
        server = launch.clone().serve();
        assert_eq!(crate::harness::column(&server.movements(), "asn_id"), json!(["A1", "A2"]));
    }
}
