//! One reading of a log, in bounded memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::framework::{Reader, Reading};
use crate::report::folder::temporary_file;

/// How much of the end of a log goes into the record.
const TAIL_BYTES: usize = 4 << 10;
const TAIL_LINES: usize = 40;

/// How much of the start of two readings is compared, to tell whether they are of one file.
const HEAD_BYTES: usize = 256;

/// The verdict never depends on the disk: the tail and the framework's reports come from the stream.
pub struct Capture {
    /// The log's file, under a temporary name until this reading is chosen.
    file: Option<NamedTempFile<File>>,
    disk_error: Option<io::Error>,
    reader: Option<Reader>,
    head: Vec<u8>,
    tail: Vec<u8>,
    pub size: u64,
}

pub struct Captured {
    pub saved: bool,
    pub disk_error: Option<io::Error>,
    pub tail: Option<String>,
    pub reading: Reading,
}

impl Capture {
    pub fn new(destination: Option<&Path>, reader: Option<Reader>) -> Self {
        let create = |folder: &Path| {
            fs::create_dir_all(folder)?;
            temporary_file(folder)
        };
        let (file, disk_error) = match destination.and_then(Path::parent).map(create).transpose() {
            Ok(file) => (file, None),
            Err(error) => (None, Some(error)),
        };
        Self { file, disk_error, reader, head: Vec::new(), tail: Vec::new(), size: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if let (Some(file), None) = (&mut self.file, &self.disk_error) {
            self.disk_error = file.as_file_mut().write_all(bytes).err();
        }
        if let Some(reader) = &mut self.reader {
            reader.feed(bytes);
        }
        self.size += bytes.len() as u64;
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn ends_with(&self, bytes: &[u8]) -> bool {
        self.tail.ends_with(bytes)
    }

    /// Adds a reading of the log's last file to that of a follower which stopped short of its end.
    pub fn completed_by(mut self, last: Self) -> Self {
        if last.size >= self.size && last.head.starts_with(&self.head) {
            return last;
        }
        let saved = last.file.as_ref().filter(|_| last.disk_error.is_none());
        let copied = saved.is_some_and(|file| {
            File::open(file.path()).and_then(|mut file| io::copy(&mut file, &mut self)).is_ok()
        });
        if !copied {
            self.feed(&last.tail);
        }
        self
    }

    /// The kubelet appends this to a followed log when its node is out of inotify instances.
    pub fn ends_in_kubelet_error(&self) -> bool {
        String::from_utf8_lossy(&self.tail).contains("failed to create fsnotify watcher")
    }

    /// Makes this reading the file at `destination`.
    pub fn finish(mut self, destination: Option<&Path>) -> Captured {
        let mut saved = false;
        if let Some((file, destination)) = self.file.zip(destination) {
            match file.persist(destination) {
                Ok(_) => saved = true,
                Err(error) => self.disk_error = Some(error.error),
            }
        }
        let text = String::from_utf8_lossy(&self.tail);
        let mut lines: Vec<&str> = text.lines().collect();
        let cut = usize::from(self.size > TAIL_BYTES as u64 && lines.len() > 1);
        lines.drain(..lines.len().saturating_sub(TAIL_LINES).max(cut));
        Captured {
            saved,
            disk_error: self.disk_error,
            tail: Some(lines.join("\n")).filter(|tail| !tail.is_empty()),
            reading: self.reader.map(Reader::finish).unwrap_or_default(),
        }
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_whole_and_the_tail_is_its_last_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("logs/a.log");
        let mut log: Vec<u8> = (0..5000).flat_map(|n| format!("line {n}\n").into_bytes()).collect();
        log.extend(b"not \xff UTF-8");
        let mut capture = Capture::new(Some(&path), None);
        log.chunks(1000).for_each(|chunk| capture.feed(chunk));
        let tail = capture.finish(Some(&path)).tail.unwrap();

        assert_eq!(fs::read(&path).unwrap(), log);
        assert!(
            tail.starts_with("line 4961\n") && tail.ends_with("line 4999\nnot \u{fffd} UTF-8"),
            "{tail}"
        );
    }

    #[test]
    fn the_last_file_follows_a_rotated_one_and_replaces_a_part_of_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        let reading = |text: &str| {
            let mut capture = Capture::new(Some(&path), None);
            capture.feed(text.as_bytes());
            capture
        };
        for last in ["two\n", "one\ntwo\n"] {
            let captured = reading("one\n").completed_by(reading(last)).finish(Some(&path));
            assert_eq!(fs::read_to_string(&path).unwrap(), "one\ntwo\n");
            assert_eq!(captured.tail.as_deref(), Some("one\ntwo"));
        }
    }

    #[test]
    fn a_log_that_cannot_be_written_still_has_its_tail() {
        let file = NamedTempFile::new().unwrap();
        let path = file.path().join("a.log");
        let mut capture = Capture::new(Some(&path), None);
        capture.feed(b"the end\n");
        let captured = capture.finish(Some(&path));

        assert_eq!((captured.saved, captured.tail.as_deref()), (false, Some("the end")));
        assert_eq!(captured.disk_error.unwrap().kind(), io::ErrorKind::AlreadyExists);
    }
}
