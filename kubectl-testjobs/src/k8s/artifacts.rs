//! Fetches `--artifacts` from the helper container, as a tar archive.

use std::fs;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::api::AttachParams;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::Cluster;
use super::exec::{self, Download, pods};
use super::logs::ContainerRef;
use crate::job::{ARTIFACTS_CONTAINER, ARTIFACTS_MOUNT};

/// The size limit of one attempt's archive.
const MAX_MIB: u64 = 256;

/// Unpacks the pod's artifacts into `folder`, and returns whether there were any files.
pub async fn save(cluster: &Cluster, pod: &str, folder: &Path) -> anyhow::Result<bool> {
    // The temporary file goes beside the results, since the driver's image has no /tmp.
    let nearest = folder.ancestors().find(|above| above.is_dir()).unwrap_or(Path::new("."));
    let mut archive = tempfile::tempfile_in(nearest)?;
    let (source, command) = (
        ContainerRef { pod, container: ARTIFACTS_CONTAINER },
        ["tar", "-cf", "-", "-C", ARTIFACTS_MOUNT, "."],
    );
    let ending = exec::download(cluster, source, &command, &mut archive, MAX_MIB << 20).await?;
    // tar also fails if a single file is unreadable, and the other files are still worth having.
    if let Download::Failed(message) = &ending {
        cluster
            .console()
            .warn(format!("some artifacts of pod {pod} may be missing: tar: {message}"));
    }
    archive.rewind()?;
    let target = folder.to_owned();
    let unpacked = tokio::task::spawn_blocking(move || unpack(archive, &target)).await?;
    ensure!(
        ending != Download::TooLarge,
        "the files exceed the limit of {MAX_MIB} MiB; the first {MAX_MIB} MiB are in {}",
        folder.display()
    );
    unpacked.context("the downloaded archive is damaged")
}

/// Unpacks only regular files, with safe permissions, and only inside `folder`. The archive comes
/// from the test, so a link in the archive could point anywhere on this machine.
pub fn unpack(archive: impl Read, folder: &Path) -> io::Result<bool> {
    let mut archive = tar::Archive::new(archive);
    archive.set_mask(0o7022);
    let mut any = false;
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            fs::create_dir_all(folder)?;
            any |= entry.unpack_in(folder)?;
        }
    }
    Ok(any)
}

/// Makes the helper container exit, by sending the empty archive that its `tar` is waiting for.
pub async fn release(cluster: &Cluster, pod: &str) -> anyhow::Result<()> {
    let params = AttachParams::default().container(ARTIFACTS_CONTAINER).stdin(true).stderr(false);
    let exchange = async {
        let mut helper = pods(cluster).attach(pod, &params).await?;
        helper.stdin().context("the attach has no input")?.write_all(&[0; 10240]).await?;
        anyhow::Ok(helper.join().await?)
    };
    timeout(cluster.timeout().min(Duration::from_secs(10)), exchange).await?
}

#[cfg(test)]
mod tests {
    use tar::{Builder, EntryType, Header};

    use super::*;

    fn add(archive: &mut Builder<Vec<u8>>, kind: EntryType, path: &str, link: &Path) {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_link_name(link).unwrap();
        header.set_mode(0o644);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, io::empty()).unwrap();
    }

    #[test]
    fn nothing_is_unpacked_outside_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let mut archive = Builder::new(Vec::new());
        add(&mut archive, EntryType::Symlink, "out", root.path());
        for path in ["out/through-link", "../above", "kept"] {
            add(&mut archive, EntryType::Regular, path, root.path());
        }
        let folder = root.path().join("artifacts");
        assert!(unpack(archive.into_inner().unwrap().as_slice(), &folder).unwrap());

        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        assert!(folder.join("kept").is_file());
        assert!(!folder.join("out").is_symlink());
    }
}
