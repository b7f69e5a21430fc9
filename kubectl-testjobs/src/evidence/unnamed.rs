//! Names a file that was made with no name, so that a process that is killed leaves nothing behind.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

/// Makes `file`, from `tempfile_in`, the file at `destination`.
pub fn persist(mut file: File, destination: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if link(&file, destination).is_ok() {
        return Ok(());
    }
    let mut copy = temporary_file(destination.parent().unwrap_or(Path::new(".")))?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    copy.persist(destination)?;
    Ok(())
}

/// Needs `/proc`, and a file system that has `O_TMPFILE`.
#[cfg(target_os = "linux")]
fn link(file: &File, destination: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};

    let source = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
    link(destination).or_else(|_: io::Error| {
        // A link replaces nothing, and a rename does so in one step.
        let folder = destination.parent().unwrap_or(Path::new("."));
        Ok(tempfile::Builder::new().make_in(folder, link)?.persist(destination)?)
    })
}

/// Unlike `tempfile_in`'s, it has the permissions of any new file.
pub fn temporary_file(folder: &Path) -> io::Result<tempfile::NamedTempFile<File>> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
