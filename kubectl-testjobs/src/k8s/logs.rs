//! Reads containers' logs.

use std::time::Duration;

use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::LogParams;
use kube::client::Body;
use tokio::time::{sleep, timeout};

use super::{ApiError, Cluster, Resource};

/// The kubelet sends this text, with status 200, in place of a log that it no longer has.
const UNAVAILABLE: &[u8] = b"unable to retrieve container logs for ";

/// Names one container of one pod.
#[derive(Clone, Copy, Debug)]
pub struct ContainerRef<'a> {
    pub pod: &'a str,
    pub container: &'a str,
}

/// Passes a container's log to `sink` in chunks, without retries. With `follow`, it continues until
/// the container ends.
pub async fn stream(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    follow: bool,
    sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    stream_stamped(cluster, source, follow, false, || (), sink).await
}

/// Like [`stream`]. With `stamped`, each line begins with the time at which it was written.
/// `on_request` is called before each request, since the wait for a new node takes several.
pub async fn stream_stamped(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    follow: bool,
    stamped: bool,
    on_request: impl FnMut(),
    sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    let params = LogParams { follow, timestamps: stamped, ..LogParams::default() };
    let body = open(cluster, source, params, on_request).await?;
    drain(cluster, body, follow.then_some(Duration::MAX), sink).await
}

/// Streams a worker's log from the time `since`. Given a `silence`, it follows the log, and fails
/// if nothing arrives for that long.
pub async fn stream_since(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    since: Option<Timestamp>,
    silence: Option<Duration>,
    stamped: bool,
    sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    let params = LogParams {
        follow: silence.is_some(),
        since_time: since,
        timestamps: stamped,
        ..LogParams::default()
    };
    read(cluster, source, params, silence, sink).await
}

/// Passes the last lines of the kubelet's current log file to `sink`.
pub async fn end(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    read(cluster, source, LogParams { tail_lines: Some(40), ..LogParams::default() }, None, sink)
        .await
}

/// The time of the oldest log line that the kubelet still has.
pub async fn first_line_at(cluster: &Cluster, source: ContainerRef<'_>) -> Option<Timestamp> {
    let mut start = Vec::new();
    let params = LogParams { timestamps: true, limit_bytes: Some(64), ..LogParams::default() };
    read(cluster, source, params, None, |bytes| start.extend(bytes)).await.ok()?;
    String::from_utf8_lossy(&start).split(' ').next()?.parse().ok()
}

/// Waits while the container's kubelet has no serving certificate. An attach or an exec would seem to
/// begin, and fail only later.
pub async fn await_kubelet(cluster: &Cluster, source: ContainerRef<'_>) {
    first_line_at(cluster, source).await;
}

async fn read(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    params: LogParams,
    silence: Option<Duration>,
    sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    drain(cluster, open(cluster, source, params, || ()).await?, silence, sink).await
}

async fn open(
    cluster: &Cluster,
    ContainerRef { pod, container }: ContainerRef<'_>,
    mut params: LogParams,
    mut on_request: impl FnMut(),
) -> Result<Body, ApiError> {
    params.container = Some(container.to_owned());
    loop {
        on_request();
        match cluster.open(cluster.requests(Resource::Pods).logs(pod, &params)?).await {
            Err(ApiError::Status { message, .. })
                if cluster.new_kubelets().may_recover(&message) =>
            {
                cluster
                    .console()
                    .warn("waiting for a new node's kubelet to get its serving certificate");
                sleep(Duration::from_secs(1)).await;
            }
            opened => return Ok(opened?.into_body()),
        }
    }
}

async fn drain(
    cluster: &Cluster,
    mut body: Body,
    silence: Option<Duration>,
    mut sink: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    let silence = silence.unwrap_or(cluster.timeout());
    let mut first = true;
    while let Some(frame) = timeout(silence, body.frame()).await.map_err(|_| cluster.timed_out())? {
        let bytes =
            frame.map_err(|error| cluster.no_answer(&error))?.into_data().unwrap_or_default();
        // A test that printed the same text would end it with a newline.
        if first && bytes.starts_with(UNAVAILABLE) && !bytes.contains(&b'\n') {
            return Err(ApiError::Invalid("the node no longer has the log".into()));
        }
        first &= bytes.is_empty();
        sink(&bytes);
    }
    Ok(())
}
