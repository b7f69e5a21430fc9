//! Runs commands in a container.

use std::fs::File;
use std::future::pending;
use std::io::{Seek, Write};
use std::time::Duration;

use anyhow::Context;
use futures::SinkExt;
use futures::channel::mpsc::Sender;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, TerminalSize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, sink, stderr, stdout};
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::logs::{ContainerRef, await_kubelet};
use crate::console::terminal::{self, RawMode};

#[derive(Debug, PartialEq, Eq)]
pub enum Download {
    Whole,
    /// The output was cut off at the limit.
    TooLarge,
    /// The command failed, with this message.
    Failed(String),
}

/// Writes a command's output to a file, up to about `limit` bytes.
pub async fn download(
    cluster: &Cluster,
    source @ ContainerRef { pod, container }: ContainerRef<'_>,
    command: &[&str],
    file: &mut File,
    limit: u64,
) -> anyhow::Result<Download> {
    await_kubelet(cluster, source).await;
    let params =
        AttachParams::default().container(container).stderr(false).max_stdout_buf_size(1 << 20);
    let mut process =
        timeout(cluster.timeout(), pods(cluster).exec(pod, command.to_vec(), &params)).await??;
    let (mut output, status) =
        process.stdout().zip(process.take_status()).context("the exec has no output")?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = timeout(cluster.timeout(), output.read(&mut buffer)).await??;
        if read == 0 {
            break;
        }
        file.write_all(&buffer[..read])?;
        if file.stream_position()? > limit {
            process.abort();
            return Ok(Download::TooLarge);
        }
    }
    let status = timeout(cluster.timeout(), status)
        .await?
        .context("the connection broke during the download")?;
    Ok(match status.status.as_deref() {
        Some("Success") => Download::Whole,
        _ => Download::Failed(status.message.unwrap_or_default()),
    })
}

/// Runs a command with this process's input and output, as `kubectl exec -it` does, and returns the
/// command's exit code. The command has a terminal only if this process has one.
pub async fn interact(
    cluster: &Cluster,
    ContainerRef { pod, container }: ContainerRef<'_>,
    command: &[&str],
) -> anyhow::Result<u8> {
    let tty = terminal::is_interactive();
    let params = AttachParams::default().container(container).stdin(true).stderr(!tty).tty(tty);
    let params = params.max_stdin_buf_size(64 << 10).max_stdout_buf_size(64 << 10);
    let mut process =
        timeout(cluster.timeout(), pods(cluster).exec(pod, command.to_vec(), &params)).await??;
    let _raw = tty.then(RawMode::enter).transpose()?;
    let (mut input, status) =
        process.stdin().zip(process.take_status()).context("the exec has no input")?;
    let (output, errors, sizes) = (process.stdout(), process.stderr(), process.terminal_size());
    let send = async {
        let mut typed = terminal::input();
        while let Some(bytes) = typed.recv().await
            && input.write_all(&bytes).await.is_ok()
        {}
        _ = input.shutdown().await;
        pending::<()>().await;
    };
    let receive =
        async { tokio::join!(pass_on(output, stdout()), pass_on(errors, stderr()), status).2 };
    // Only `receive` ends, and no future is used afterwards.
    let status = tokio::select! { status = receive => status, ((), ()) = async { tokio::join!(send, follow_size(sizes)) } => None };
    let status = status.context("the connection to the pod broke")?;
    let causes = status.details.and_then(|it| it.causes).unwrap_or_default();
    let code = causes.into_iter().find(|it| it.reason.as_deref() == Some("ExitCode"));
    let code = code.and_then(|it| it.message?.parse().ok());
    code.or((status.status.as_deref() == Some("Success")).then_some(0))
        .context(status.message.unwrap_or_default())
}

/// Copies a stream to its end. If the reader of `to` goes away, the rest is dropped.
async fn pass_on(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) {
    if let Some(mut from) = from
        && copy(&mut from, &mut to).await.is_err()
    {
        _ = copy(&mut from, &mut sink()).await;
    }
}

/// Tells the pod's terminal each new size. Asking for the size works on every system, unlike a signal.
async fn follow_size(sizes: Option<Sender<TerminalSize>>) {
    let (Some(mut sizes), mut last) = (sizes, None) else { return };
    loop {
        if let Some((width, height)) = terminal::size().filter(|&it| last.replace(it) != Some(it)) {
            _ = sizes.send(TerminalSize { width, height }).await;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

pub(super) fn pods(cluster: &Cluster) -> Api<Pod> {
    Api::namespaced(cluster.client(), cluster.namespace())
}
