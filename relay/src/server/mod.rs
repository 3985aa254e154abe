//! Accepts connections. `axum::serve` has no deadlines for slow clients and no TLS.

mod connection;

use std::{sync::Arc, time::Duration};

use axum::Router;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::connection::Parking;
use self::connection::{Connection, HEADER_DEADLINE, Stream};
use crate::platform;

const MAX_CONNECTIONS: u64 = 50_000;
/// Kept free for the database and the log.
const SPARE_DESCRIPTORS: u64 = 64;
const UNREAD_DEADLINE: Duration = Duration::from_secs(30);
const DRAIN_DEADLINE: Duration = Duration::from_secs(8);

/// Serves until `shutdown`, then lets the requests under way finish.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: CancellationToken,
) {
    let files = platform::raise_open_file_limit(MAX_CONNECTIONS + SPARE_DESCRIPTORS);
    let slots = Arc::new(Semaphore::new(
        files.saturating_sub(SPARE_DESCRIPTORS).max(16) as usize,
    ));
    let connections = TaskTracker::new();
    let accept = async || (slots.clone().acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = shutdown.run_until_cancelled(accept()).await {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        platform::drop_if_unread_for(&stream, UNREAD_DEADLINE);
        let tls = tls.clone();
        let router = router.clone();
        let shutdown = shutdown.clone();
        connections.spawn(async move {
            // Boxed, so that a connection does not keep room for its handshake.
            let opening = Box::pin(shutdown.run_until_cancelled(open(stream, tls)));
            let opened = opening.await.flatten();
            if let Some(stream) = opened {
                let mut connection = Connection {
                    stream,
                    peer,
                    router,
                    shutdown,
                };
                connection.serve().await;
            }
            drop(slot);
        });
    }
    drop(listener);
    connections.close();
    if tokio::time::timeout(DRAIN_DEADLINE, connections.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            connections = connections.len(),
            "closing connections that did not finish"
        );
    }
}

async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<Box<dyn Stream>> {
    let Some(tls) = tls else {
        return Some(Box::new(stream));
    };
    let accepted = tokio::time::timeout(HEADER_DEADLINE, tls.accept(stream)).await;
    Some(Box::new(accepted.ok()?.ok()?))
}
