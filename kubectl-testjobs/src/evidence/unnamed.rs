//! Gives a name to an anonymous file. Logs are written without a name, so that a killed process
//! leaves no partial files.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

/// Saves `file`, which came from `tempfile_in`, at `destination`.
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

/// Links the file without copying. Needs `/proc`, and a file system that supports `O_TMPFILE`.
#[cfg(target_os = "linux")]
fn link(file: &File, destination: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};

    let source = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
    link(destination).or_else(|_: io::Error| {
        // A link cannot replace an existing file, but a rename can, atomically.
        let folder = destination.parent().unwrap_or(Path::new("."));
        Ok(tempfile::Builder::new().make_in(folder, link)?.persist(destination)?)
    })
}

/// A temporary file with the usual permissions of a new file, which `tempfile_in` would restrict.
pub fn temporary_file(folder: &Path) -> io::Result<tempfile::NamedTempFile<File>> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
