//! Clients that ask for large answers and do not read them.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use itertools::Itertools;
use serde_json::json;

use crate::harness::{App, Server, eventually, report, token};

/// A request that has been answered as far as its status, with the rest waiting.
fn ask(server: &Server, request: &str, headers: &str, body: &str) -> (String, TcpStream) {
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    let (token, length) = (token("ingest auditor", json!({})), body.len());
    let head = format!("Host: test\r\nConnection: close\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}");
    socket.write_all(format!("{request} HTTP/1.1\r\n{head}\r\n{headers}\r\n{body}").as_bytes()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let mut line = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut line).unwrap();
    let status = String::from_utf8_lossy(&line[9..]).into_owned();
    // A stream's status comes before its large piece is made, and until then nothing waits for this client.
    if status == "200" {
        let mut start = [0; 16 << 10];
        eventually("the answer to start", || (socket.peek(&mut start).unwrap() == start.len()).then_some(()));
    }
    (status, socket)
}

/// What still arrives, whether the connection then ends in order or is reset.
fn rest(mut socket: TcpStream) -> usize {
    let mut bytes = Vec::new();
    let _ = socket.read_to_end(&mut bytes);
    bytes.len()
}

#[test]
fn answers_that_nobody_reads_make_way_for_those_that_are_read() {
    // Far more than a socket's buffers take.
    const ANSWER_BYTES: usize = 200 * 60_000;
    let app = App::with_usual_policy();
    let padded = |number| report("erp", "2024-07-01T10:00:00Z", json!({"sku_id": number, "note": "x".repeat(60_000)}));
    app.ingest((0..200).map(padded).collect());

    for (path, accept) in
        [("/v1/audit?limit=5000", "application/json"), ("/v1/audit", "text/csv"), ("/v1/audit/export", "*/*")]
    {
        let ask = || ask(&app, &format!("GET {path}"), &format!("Accept: {accept}\r\n"), "");
        // Three of them are past the room. The service may refuse more for as long as these could still be reading.
        let mut stalled = (0..6).map(|_| eventually("room", || Some(ask()).filter(|(status, _)| status != "429")));
        let first = stalled.next().unwrap();
        let others = stalled.collect_vec();
        assert!(others.iter().all(|(status, _)| status == "200"));
        assert_eq!(app.by("reader").get("/v1/inventory/movements?limit=1").ok()["has_more"], true);
        assert!(rest(first.1) < ANSWER_BYTES, "{path} was kept for a client that had stalled");
        assert!(rest(others.into_iter().last().unwrap().1) > ANSWER_BYTES, "{path} was cut short");
    }
}
