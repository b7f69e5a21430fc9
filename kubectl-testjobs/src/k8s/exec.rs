//! Runs commands in a container.

use std::fs::File;
use std::io::{Seek, Write};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::Cluster;
use super::logs::ContainerRef;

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
    ContainerRef { pod, container }: ContainerRef<'_>,
    command: &[&str],
    file: &mut File,
    limit: u64,
) -> anyhow::Result<Download> {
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

pub(super) fn pods(cluster: &Cluster) -> Api<Pod> {
    Api::namespaced(cluster.client(), cluster.namespace())
}
