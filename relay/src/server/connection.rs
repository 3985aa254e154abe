//! Serves HTTP on one connection, and parks it while a request waits.
//!
//! hyper's buffers are half of what a waiting connection costs, and it cannot give them up. So a
//! parked connection keeps only its stream and the answer to come. When that is ready, a new hyper
//! connection is shown a stand-in for the request, and writes the answer.

use std::{
    convert::Infallible,
    future::pending,
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::HttpBody, response::Response, routing::future::RouteFuture};
use hyper::{
    Method, Request, Version, body::Incoming, header, server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    sync::{Notify, mpsc},
};
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::limits::lock;

/// Also closes a connection that has been idle this long.
pub const HEADER_DEADLINE: Duration = Duration::from_secs(15);
const STAND_IN: &[u8] = b"GET / HTTP/1.1\r\n\r\n";

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Left on each request whose connection can be parked.
#[derive(Clone, Default)]
pub struct Parking(Arc<Notify>);

impl Parking {
    /// For a handler that is about to wait. If it is for a POST, it must have read the whole body.
    pub fn park(self) {
        self.0.notify_one();
    }

    /// Whether [`STAND_IN`] is answered as this request would be, and no body is left unread.
    fn suits(request: &Request<Incoming>) -> bool {
        let wishes = request.headers().get_all(header::CONNECTION);
        let is_bare_get = request.method() == Method::GET && request.body().is_end_stream();
        request.version() == Version::HTTP_11
            && (wishes.iter()).all(|it| it.as_bytes().eq_ignore_ascii_case(b"keep-alive"))
            && (is_bare_get || request.method() == Method::POST)
    }
}

struct Parked {
    answer: Pin<Box<RouteFuture<Infallible>>>,
    /// What the client has sent after the request.
    unread: Vec<u8>,
}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub peer: SocketAddr,
    pub router: Router,
    pub shutdown: CancellationToken,
}

impl Connection {
    pub async fn serve(&mut self) {
        // Boxed, so that a parked connection has no room for hyper.
        let mut next = Box::pin(self.serve_until_parked(None, Vec::new())).await;
        while let Some(Parked { mut answer, unread }) = next {
            let mut input = [STAND_IN, &unread].concat();
            let has_hung_up = async {
                match self.stream.read_u8().await {
                    Ok(byte) => input.push(byte),
                    Err(_) => return,
                }
                pending().await
            };
            let ready = tokio::select! {
                Ok(response) = &mut answer => Box::new(response),
                () = has_hung_up => return,
            };
            drop(answer);
            next = Box::pin(self.serve_until_parked(Some(ready), input)).await;
        }
    }

    /// `input` is read before the stream, and its first request is answered with `ready`. Returns
    /// `None` once the connection has ended.
    async fn serve_until_parked(
        &mut self,
        ready: Option<Box<Response>>,
        input: Vec<u8>,
    ) -> Option<Parked> {
        let (park, mut parked) = mpsc::channel(1);
        let ready = Mutex::new(ready);
        let service = service_fn(|mut request: Request<Incoming>| {
            let parking = Parking::default();
            let can_park = Parking::suits(&request);
            request.extensions_mut().insert(self.peer);
            if can_park {
                request.extensions_mut().insert(parking.clone());
            }
            let ready = lock(&ready).take();
            let (mut router, park) = (self.router.clone(), &park);
            async move {
                if let Some(response) = ready {
                    return Ok(*response);
                }
                let mut answer = Box::pin(router.call(request));
                tokio::select! {
                    biased;
                    response = &mut answer => return response,
                    () = parking.0.notified() => park.try_send(answer).ok(),
                };
                pending().await
            }
        });
        let mut input = input.as_slice();
        let (reader, writer) = tokio::io::split(&mut self.stream);
        let io = TokioIo::new(tokio::io::join((&mut input).chain(reader), writer));
        let mut http = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_DEADLINE)
            .max_buf_size(128 * 1024)
            .serve_connection(io, service);
        // A child token, so that connections do not contend for one lock each time they are polled.
        let shutdown = self.shutdown.child_token();
        let mut is_closing = false;
        let answer = loop {
            tokio::select! {
                biased;
                _ = &mut http => return None,
                answer = parked.recv() => break answer?,
                () = shutdown.cancelled(), if !is_closing => is_closing = true,
            }
            Pin::new(&mut http).graceful_shutdown();
        };
        let buffered = http.into_parts().read_buf;
        let unread = [&buffered, input].concat();
        Some(Parked { answer, unread })
    }
}
