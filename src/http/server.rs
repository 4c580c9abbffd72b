//! Accepts connections. `axum::serve` would keep one that never sends a request open for ever.

use std::{pin::pin, time::Duration};

use axum::{Extension, Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::Layer;

/// Also how long an idle connection is kept: past the minute of most load balancers, so that they close first.
const HEADERS_WITHIN: Duration = Duration::from_secs(75);
/// What a connection buffers each way. The default, times hundreds of senders, is a large part of all memory.
const BUFFER_BYTES: usize = 64 << 10;

/// Closes the connection that a request came on.
#[derive(Clone, Default)]
pub struct HangUp(CancellationToken);

impl HangUp {
    pub fn now(&self) {
        self.0.cancel();
    }
}

/// Serves until `stopping` is cancelled, and then until the requests under way are answered.
pub async fn run(mut listener: TcpListener, router: Router, stopping: CancellationToken) {
    let (connections, mut http) = (TaskTracker::new(), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(HEADERS_WITHIN).max_buf_size(BUFFER_BYTES);
    while let Some((socket, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let _ = socket.set_nodelay(true);
        let hang_up = HangUp::default();
        let service = TowerToHyperService::new(Extension(hang_up.clone()).layer(router.clone()));
        let connection = http.serve_connection(TokioIo::new(socket), service);
        let stopping = stopping.child_token();
        connections.spawn(hang_up.0.run_until_cancelled_owned(async move {
            let mut connection = pin!(connection);
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
