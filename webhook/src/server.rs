//! Accepts connections, limits their number and idle time, and shuts them down gracefully.
//!
//! The server speaks only HTTP/1.1, which is all that the API server uses to call a Service.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::debug;

/// The most open connections on each port. Further clients wait in the listener's queue.
const MAX_CONNECTIONS: usize = 1024;

const MAX_BUFFER: usize = 32 << 10;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The longest time from the end of one request to the end of the next request's headers. The API
/// server drops an idle connection after 90 seconds, and must be the side that closes first,
/// because it does not retry a review that meets a closing connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(100);

/// How long requests in progress may take once the listener is closed.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    listener: TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub async fn bind(
        address: SocketAddr,
        router: Router,
        tls: Option<TlsAcceptor>,
    ) -> anyhow::Result<Self> {
        // On Linux, the IPv6 wildcard address also accepts IPv4. The IPv4 address is a fallback for
        // a kernel without IPv6.
        let without_ipv6 = (address.ip() == Ipv6Addr::UNSPECIFIED)
            .then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into());
        let addresses: Vec<SocketAddr> = [address].into_iter().chain(without_ipv6).collect();
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { listener, router, tls })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Accepts connections until `stop` completes, and then finishes the requests in progress.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let shutdown = GracefulShutdown::new();
        let mut stop = pin!(stop);
        loop {
            // This `accept` retries after errors such as running out of file descriptors.
            let next = async {
                (slots.clone().acquire_owned().await, Listener::accept(&mut self.listener).await)
            };
            // Cancelling `next` returns its slot and loses no connection. `stop` is only borrowed,
            // so it survives the loop.
            let (slot, (stream, peer)) = tokio::select! {
                next = next => next,
                () = &mut stop => break,
            };
            let served = connect(stream, self.tls.clone(), self.router.clone(), shutdown.watcher());
            tokio::spawn(async move {
                if let Err(error) = served.await {
                    debug!(%peer, error = format!("{error:#}"), "connection failed");
                }
                drop(slot);
            });
        }
        drop(self.listener);
        _ = timeout(FINISH_TIMEOUT, shutdown.shutdown()).await;
    }
}

async fn connect(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return serve_http(stream, router, watcher).await };
    serve_http(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??, router, watcher).await
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) -> anyhow::Result<()> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_BUFFER)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    Ok(watcher.watch(connection).await?)
}
