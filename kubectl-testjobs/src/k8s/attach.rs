//! Writes to a container's standard input.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use kube::client::UpgradeConnectionError;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::logs::{ContainerRef, await_kubelet};

/// The interval between pings. Load balancers drop a stream that is quiet for a minute or more.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

const TRIES: u32 = 5;

#[derive(Debug)]
pub enum AttachError {
    /// RBAC or an admission rule forbids attaching.
    Forbidden,
    Failed(String),
}

/// Writes each of `lines` to the container, and `ping` while there is nothing to write, until the
/// channel or the connection closes. The container's input is then closed for good.
pub async fn feed(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    mut lines: mpsc::UnboundedReceiver<String>,
    ping: &str,
) -> Result<(), AttachError> {
    let mut process = connect(cluster, source).await?;
    let mut input = process.stdin().expect("stdin was requested");
    let write = async {
        let mut batch = Vec::new();
        loop {
            match timeout(KEEP_ALIVE, lines.recv_many(&mut batch, usize::MAX)).await {
                Ok(0) => return,
                Ok(_) => {}
                Err(_) => batch.push(ping.to_owned()),
            }
            if input.write_all(std::mem::take(&mut batch).concat().as_bytes()).await.is_err() {
                return;
            }
        }
    };
    // The status future completes when the connection ends. Neither future is used afterwards, so
    // cancelling the other is safe.
    let ended = process.take_status().expect("the status is taken only once");
    tokio::select! { () = write => {}, _ = ended => {} }
    Ok(())
}

async fn connect(
    cluster: &Cluster,
    source: ContainerRef<'_>,
) -> Result<AttachedProcess, AttachError> {
    let params = AttachParams::default()
        .container(source.container)
        .stdin(true)
        .stdout(false)
        .stderr(false)
        .max_stdin_buf_size(64 << 10);
    await_kubelet(cluster, source).await;
    let mut why = String::new();
    for attempt in 0..TRIES {
        sleep(Duration::from_millis(200) * attempt).await;
        let pods: Api<Pod> = Api::namespaced(cluster.client(), cluster.namespace());
        why = match timeout(cluster.timeout(), pods.attach(source.pod, &params)).await {
            Ok(Ok(process)) => return Ok(process),
            Ok(Err(kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(
                StatusCode::FORBIDDEN,
            )))) => return Err(AttachError::Forbidden),
            Ok(Err(error)) => error.to_string(),
            // No retry: the attach may have succeeded, and dropping it has then closed the
            // container's input.
            Err(_) => return Err(AttachError::Failed(cluster.timed_out().to_string())),
        };
    }
    Err(AttachError::Failed(why))
}
