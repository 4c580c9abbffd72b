//! Accepts connections. `axum::serve` would keep one that never sends a request open for ever.

use std::{pin::pin, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Also how long an idle connection is kept: past the minute of most load balancers, so that they close first.
const HEADERS_WITHIN: Duration = Duration::from_secs(75);

/// Serves until `stopping` is cancelled, and then until the requests under way are answered.
pub async fn run(mut listener: TcpListener, router: Router, stopping: CancellationToken) {
    let (connections, mut http) = (TaskTracker::new(), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(HEADERS_WITHIN);
    while let Some((socket, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let _ = socket.set_nodelay(true);
        let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone()));
        let stopping = stopping.child_token();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
