//! Far more is offered than the service has room for.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use bytes::Bytes;
use itertools::Itertools;
use serde_json::json;

use super::{post, receipt};
use crate::harness::{App, Server, Session, eventually, report, token};

const SENDERS: usize = 200;
/// They offer over 6 GiB.
const MOST_MIB: usize = 512;

/// The most records that a batch may hold, filled up to nearly the most bytes.
fn full_batch() -> Bytes {
    let record = |number| report("erp", "2024-07-01T10:00:00Z", json!({"sku_id": number, "note": "x".repeat(500)}));
    serde_json::to_vec(&(0..50_000).map(record).collect_vec()).unwrap().into()
}

/// Announces `length` bytes and sends `start`.
fn begin_upload(server: &Server, length: usize, start: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST /v1/inventory/batches HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\n\
         Prefer: return=minimal\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\r\n",
        token("ingest", json!({}))
    );
    socket.write_all(head.as_bytes()).unwrap();
    // A refusal may close the connection before all is sent.
    let _ = socket.write_all(start);
    socket
}

fn status(mut socket: TcpStream) -> String {
    let mut line = [0; "HTTP/1.1 200".len()];
    socket.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
    socket.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[test]
fn the_excess_is_refused_at_once_and_everything_else_still_answers() {
    let (app, batch) = (App::with_usual_policy(), full_batch());
    let _slow = (0..20).map(|_| begin_upload(&app, batch.len(), &batch[..1000])).collect_vec();
    // While the lock is held no batch can finish, so a refusal cannot have waited for one.
    let mut blocker = Session::open(&app.db.url);
    blocker.sql("BEGIN; SELECT FROM head FOR UPDATE");
    let answered = AtomicUsize::new(0);
    let statuses = thread::scope(|scope| {
        let send = || {
            let status = status(begin_upload(&app, batch.len(), &batch));
            answered.fetch_add(1, SeqCst);
            status
        };
        let senders = (0..SENDERS).map(|_| scope.spawn(send)).collect_vec();
        eventually("the refusals", || {
            assert_eq!(app.anonymous().get("/healthz").status, 200);
            (answered.load(SeqCst) >= SENDERS - 2).then_some(())
        });
        super::await_ready(&app);
        assert_eq!(app.movements().len(), 0);
        let small = scope.spawn(|| post(&app, receipt(1)));
        blocker.sql("ROLLBACK");
        assert_eq!(small.join().unwrap().ok()["counts"]["resolved"], 1);
        senders.into_iter().map(|sender| sender.join().unwrap()).counts()
    });
    println!("{statuses:?}, peak {:?} MiB", app.peak_mib());
    assert_eq!(statuses.keys().sorted().collect_vec(), ["200", "429"]);
    assert_eq!(app.db.value("SELECT count(*) FROM movements"), "50001");
    assert!(app.peak_mib() < Some(MOST_MIB), "{:?} MiB", app.peak_mib());
}

#[test]
fn a_batch_whose_sender_hung_up_keeps_its_room_until_it_is_stored() {
    let app = App::with_usual_policy();
    let padded = |number| format!("{}{}", receipt(number), " ".repeat(31 << 20)).into_bytes();
    let mut blocker = Session::open(&app.db.url);
    blocker.sql("BEGIN; SELECT FROM head FOR UPDATE");
    let hung_up = begin_upload(&app, padded(1).len(), &padded(1));
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("the batch to reach the lock", || (app.db.value(waiting) != "0").then_some(()));
    drop(hung_up);

    let _stalled = [2, 3].map(|number| begin_upload(&app, padded(number).len() + 1, &padded(number)));
    let refused = app.by("ingest").request("POST", "/v1/inventory/batches").body("application/json", padded(4)).send();
    assert_eq!((refused.status, refused.header("retry-after")), (429, "1"));
    blocker.sql("ROLLBACK");
    eventually("the batch to be stored", || (app.movements().len() == 1).then_some(()));
}
