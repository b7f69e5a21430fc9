//! A TCP proxy on loopback in front of the API server. The proxy does not parse requests, so it
//! also carries `attach`.

use std::future::pending;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use crate::{Shell, runtime};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Cut,
    Silence,
}

/// The proxy stops when this value is dropped.
pub struct Wire {
    shell: Shell,
    faults: watch::Sender<Fault>,
    server: JoinHandle<()>,
}

impl Wire {
    /// Starts a proxy for the user of `shell`, which adds `delay` in each direction.
    pub fn start(shell: &Shell, delay: Duration) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut upstream = String::new();
        let shell = shell.with_kubeconfig(|config| {
            let server = &mut config["clusters"][0]["cluster"]["server"];
            upstream = server.as_str().unwrap().replace("https://", "");
            *server = format!("https://{}", listener.local_addr().unwrap()).into();
        });
        let faults = watch::Sender::new(Fault::Cut);
        let sender = faults.clone();
        let server = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, upstream.clone(), delay, sender.subscribe()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { shell, faults, server }
    }

    /// The same user, through the proxy.
    pub fn shell(&self) -> &Shell {
        &self.shell
    }

    /// Closes every connection that is open now. New connections work.
    pub fn cut(&self) {
        self.faults.send_replace(Fault::Cut);
    }

    /// Every connection that is open now stays open and never carries another byte.
    pub fn silence(&self) {
        self.faults.send_replace(Fault::Silence);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn carry(
    client: TcpStream,
    upstream: String,
    delay: Duration,
    mut faults: watch::Receiver<Fault>,
) {
    let Ok(server) = TcpStream::connect(upstream).await else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());
    let both = async {
        tokio::join!(pass(from_client, to_server, delay), pass(from_server, to_client, delay))
    };
    let mut both = Box::pin(both);
    tokio::select! {
        _ = &mut both => {}
        // The connection is no longer polled, but is not dropped, so its sockets stay open.
        _ = faults.changed() => if *faults.borrow() == Fault::Silence { pending::<()>().await },
    }
}

async fn pass(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut under_way) = mpsc::channel(1024);
    let read = async move {
        let mut buffer = vec![0; 32 << 10];
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            if sender.send((Instant::now() + delay, buffer[..read].to_vec())).await.is_err() {
                break;
            }
        }
    };
    let write = async move {
        while let Some((due, bytes)) = under_way.recv().await {
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(read, write);
}
