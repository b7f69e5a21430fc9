//! Captures one reading of a log, in bounded memory.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::coverage::{Extractor, Found};
use super::stamps::{Stamps, Times};
use super::unnamed;
use crate::framework::{Reader, Reading};

/// How much of the end of a log is stored in the run's record.
const TAIL_BYTES: usize = 4 << 10;
const TAIL_LINES: usize = 40;

/// How many bytes at the start of two readings are compared, to see whether both read the same
/// file.
const HEAD_BYTES: usize = 256;

/// How many bytes at the end of two readings are compared, to see whether one reading stopped
/// early.
const END_BYTES: usize = 1 << 10;

/// One reading of a log. The tail and the framework's reports come from the stream, so a verdict
/// never depends on the disk.
pub struct Capture {
    /// The saved log. The file has no name until [`Self::finish`] chooses this reading.
    file: Option<File>,
    /// Where the log goes, as long as it has no file and `head` holds all of it.
    unopened: Option<PathBuf>,
    disk_error: Option<io::Error>,
    reader: Option<Reader>,
    coverage: Extractor,
    stamps: Stamps,
    times: Times,
    head: Vec<u8>,
    tail: Vec<u8>,
    pub size: u64,
}

pub struct Captured {
    pub saved: bool,
    pub disk_error: Option<io::Error>,
    pub tail: Option<String>,
    pub reading: Reading,
    /// Nothing, unless the log is a framework's.
    pub coverage: Found,
}

impl Capture {
    pub fn new(destination: Option<&Path>, reader: Option<Reader>) -> Self {
        let mut capture = Self::lazy(destination.map(Path::to_owned), reader);
        if let Some(path) = capture.unopened.take() {
            capture.open(&path);
        }
        capture
    }

    /// Creates the unnamed file, with what was read so far.
    fn open(&mut self, destination: &Path) {
        let create = || {
            let folder = destination.parent().unwrap_or(destination);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::tempfile_in(folder)?;
            file.write_all(&self.head).map(|()| file)
        };
        match create() {
            Ok(file) => self.file = Some(file),
            Err(error) => self.disk_error = Some(error),
        }
    }

    /// A capture that keeps a short log in memory, and saves that log in one write. A worker's
    /// assignments have thousands of such logs.
    pub fn lazy(destination: Option<PathBuf>, reader: Option<Reader>) -> Self {
        let (stamps, times) = Default::default();
        Self {
            file: None,
            coverage: Extractor::new(destination.as_deref()),
            unopened: destination,
            disk_error: None,
            reader,
            stamps,
            times,
            head: Vec::new(),
            tail: Vec::new(),
            size: 0,
        }
    }

    /// Whether [`Self::receive`] expects a timestamp before each line. Only a framework's reports
    /// need timestamps.
    pub fn wants_times(&self) -> bool {
        self.reader.is_some()
    }

    /// Takes the next bytes of the kubelet's stream.
    pub fn receive(&mut self, bytes: &[u8]) {
        let Some(reader) = &mut self.reader else { return self.feed(bytes) };
        let mut text = Vec::with_capacity(bytes.len());
        self.stamps.feed(bytes, |piece, at| {
            reader.advance_to(at);
            self.coverage.feed(piece, |output| {
                reader.feed(output);
                text.extend(output);
            });
            self.times.note(self.size + text.len() as u64, at);
        });
        self.store(&text);
    }

    /// Takes the next bytes of the log, without timestamps.
    pub fn feed(&mut self, bytes: &[u8]) {
        let mut text = Vec::with_capacity(bytes.len());
        self.coverage.feed(bytes, |output| text.extend(output));
        self.feed_output(&text);
    }

    fn feed_output(&mut self, bytes: &[u8]) {
        if let Some(reader) = &mut self.reader {
            reader.feed(bytes);
        }
        self.store(bytes);
    }

    /// Like [`Self::feed`], with the time at which the bytes were written.
    pub fn feed_at(&mut self, bytes: &[u8], at: Option<Timestamp>) {
        self.advance_to(at);
        self.feed(bytes);
    }

    fn store(&mut self, bytes: &[u8]) {
        if let Some(path) = self.unopened.take_if(|_| self.head.len() + bytes.len() > HEAD_BYTES) {
            self.open(&path);
        }
        if let (Some(file), None) = (&mut self.file, &self.disk_error) {
            self.disk_error = file.write_all(bytes).err();
        }
        self.size += bytes.len() as u64;
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// When a test last began, continued or ended.
    pub fn last_progress_at(&self) -> Option<Timestamp> {
        self.reader.as_ref()?.last_progress_at()
    }

    pub fn is_measuring_coverage(&self) -> bool {
        self.coverage.found.is_measuring
    }

    /// Takes over the coverage data that another reading of the same log has found.
    pub fn take_coverage_of(&mut self, other: &mut Self) {
        self.coverage.found.add(std::mem::take(&mut other.coverage.found));
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Whether this reading ends with the same bytes as `other`, which may hold only the end of the
    /// log.
    pub fn ends_like(&self, other: &Self) -> bool {
        self.tail.ends_with(&other.tail[other.tail.len().saturating_sub(END_BYTES)..])
    }

    /// Completes the reading of a follower that stopped early with `last`, a reading of the log's
    /// newest file. A follower that was cut off may have stopped in the middle of a line.
    pub fn completed_by(mut self, mut last: Self, was_cut_off: bool) -> Self {
        if last.size >= self.size && last.head.starts_with(&self.head) {
            last.take_coverage_of(&mut self);
            return last;
        }
        self.take_coverage_of(&mut last);
        if was_cut_off && self.tail.last().is_some_and(|&byte| byte != b'\n') {
            self.feed(b"\n");
        }
        let saved = last.file.as_ref().filter(|_| last.disk_error.is_none());
        if saved.is_none_or(|file| self.replay(file, &last.times).is_err()) {
            self.advance_to(last.times.last());
            self.feed(&last.tail);
        }
        self
    }

    fn replay(&mut self, mut file: &File, times: &Times) -> io::Result<()> {
        file.rewind()?;
        for (length, at) in times.stretches() {
            self.advance_to(at);
            io::copy(&mut file.take(length), self)?;
        }
        io::copy(&mut file, self).map(drop)
    }

    fn advance_to(&mut self, at: Option<Timestamp>) {
        if let Some(reader) = &mut self.reader {
            reader.advance_to(at);
        }
    }

    /// Whether the log ends in the error that the kubelet appends when its node has run out of
    /// inotify instances.
    pub fn ends_in_kubelet_error(&self) -> bool {
        String::from_utf8_lossy(&self.tail).contains("failed to create fsnotify watcher")
    }

    /// Saves this reading as the file at `destination`.
    pub fn finish(mut self, destination: Option<&Path>) -> Captured {
        let held_back = self.coverage.rest().to_vec();
        self.feed_output(&held_back);
        let mut saved = false;
        if let Some(path) = self.unopened.take() {
            // This fails for a folder's first log, and where an earlier driver has saved the log.
            saved = File::create_new(&path).and_then(|mut it| it.write_all(&self.head)).is_ok();
            if !saved {
                self.open(&path);
            }
        }
        if let Some((file, destination)) = self.file.zip(destination) {
            match unnamed::persist(file, destination) {
                Ok(()) => saved = true,
                Err(error) => self.disk_error = Some(error),
            }
        }
        let readable = self.reader.as_ref().and_then(Reader::tail);
        let is_cut = readable.is_none() && self.size > TAIL_BYTES as u64;
        let text = readable.unwrap_or_else(|| String::from_utf8_lossy(&self.tail).into_owned());
        let mut lines: Vec<&str> = text.lines().collect();
        let cut = usize::from(is_cut && lines.len() > 1);
        lines.drain(..lines.len().saturating_sub(TAIL_LINES).max(cut));
        Captured {
            saved,
            disk_error: self.disk_error,
            tail: Some(lines.join("\n")).filter(|tail| !tail.is_empty()),
            coverage: if self.reader.is_some() { self.coverage.found } else { Found::default() },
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
    use crate::model::FrameworkConfig;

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
    fn the_newest_file_is_appended_to_a_rotated_file_or_replaces_its_own_prefix() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        let reading = |text: &str| {
            let mut capture = Capture::new(Some(&path), None);
            capture.feed(text.as_bytes());
            capture
        };
        for (first, last) in [("one\n", "two\n"), ("one", "two\n"), ("one", "one\ntwo\n")] {
            let captured = reading(first).completed_by(reading(last), true).finish(Some(&path));
            assert_eq!(fs::read_to_string(&path).unwrap(), "one\ntwo\n");
            assert_eq!(captured.tail.as_deref(), Some("one\ntwo"));
        }
    }

    #[test]
    fn ranges_and_times_hold_across_a_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        let go = FrameworkConfig::new("go");
        let reading = |lines: &[(u8, &str)]| {
            let mut capture = Capture::new(Some(&path), Some(go.reader(&["TestA", "TestB"])));
            for (second, line) in lines {
                capture.receive(format!("1970-01-01T00:00:0{second}.0Z \x16{line}\n").as_bytes());
            }
            capture
        };
        let last = reading(&[(2, "--- FAIL: TestA (1s)"), (3, "=== RUN   TestB"), (4, "FAIL")]);
        let both = reading(&[(1, "=== RUN   TestA")]).completed_by(last, false);
        let Reading { shares, last_line_at, .. } = both.finish(Some(&path)).reading;

        let log = "\x16=== RUN   TestA\n\x16--- FAIL: TestA (1s)\n\x16=== RUN   TestB\n\x16FAIL\n";
        assert_eq!(fs::read_to_string(&path).unwrap(), log);
        assert_eq!([&shares[0].ranges[..], &shares[1].ranges], [[[0, 39]], [[39, 56]]]);
        let times = [shares[0].last_line_at, shares[1].last_line_at, last_line_at];
        assert_eq!(times.map(|at| at.unwrap().as_second()), [2, 3, 4]);
    }

    #[test]
    fn a_log_has_no_name_until_it_is_saved_and_then_has_normal_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.log");
        let mut capture = Capture::new(Some(&path), None);
        capture.feed(b"so far\n");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

        capture.finish(Some(&path));
        let plain = File::create(folder.path().join("plain")).unwrap().metadata().unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions(), plain.permissions());
    }

    #[test]
    fn a_lazy_capture_saves_a_log_of_any_size_and_replaces_an_earlier_one() {
        let folder = tempfile::tempdir().unwrap();
        for (name, size) in [("a", 10), ("b", 10), ("b", 5), ("c", 3 * HEAD_BYTES)] {
            let (path, log) = (folder.path().join("logs").join(name), b"x".repeat(size));
            let mut capture = Capture::lazy(Some(path.clone()), None);
            log.chunks(7).for_each(|chunk| capture.feed(chunk));
            assert!(capture.finish(Some(&path)).saved);
            assert_eq!(fs::read(&path).unwrap(), log);
        }
    }

    #[test]
    fn a_log_that_cannot_be_written_still_has_its_tail() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().join("a.log");
        let mut capture = Capture::new(Some(&path), None);
        capture.feed(b"the end\n");
        let captured = capture.finish(Some(&path));

        assert_eq!((captured.saved, captured.tail.as_deref()), (false, Some("the end")));
        assert_eq!(captured.disk_error.unwrap().kind(), io::ErrorKind::AlreadyExists);
    }
}
