//! Takes a process's coverage data out of its log.
//!
//! The process writes `measuring` when it starts. At its end it writes `begin`, its data as gzip in
//! lines of base64 after `|`, and `end`. The checksum of gzip reveals any line that was lost.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::MultiGzDecoder;
use tempfile::SpooledTempFile;

use crate::framework::marks::{MarkSplitter, Span, first_word};

const PREFIX: &str = "[testjobs -] coverage ";

/// The limits on the data of one process, compressed and not.
const MAX_PACKED_MIB: u64 = 64;
const MAX_UNPACKED_MIB: u64 = 2048;

/// Larger data goes to a temporary file.
const IN_MEMORY: usize = 256 << 10;

/// All the data of one process, as gzip.
pub type CoverageData = Result<SpooledTempFile, TooLarge>;

#[derive(Debug, thiserror::Error)]
#[error(
    "one process wrote more than the limit of {MAX_PACKED_MIB} MiB compressed, or \
     {MAX_UNPACKED_MIB} MiB in all. Measure fewer files"
)]
pub struct TooLarge;

pub struct Extractor {
    marks: MarkSplitter,
    pub found: Found,
}

/// What one reading of a log has shown.
#[derive(Default)]
pub struct Found {
    pub is_measuring: bool,
    pub data: Option<CoverageData>,
    /// The data that has begun and not ended.
    open: Option<SpooledTempFile>,
    /// Where a temporary file goes. The driver's image has no /tmp.
    folder: Option<PathBuf>,
}

impl Extractor {
    /// `log` is where the log is saved.
    pub fn new(log: Option<&Path>) -> Self {
        let folder = log.and_then(Path::parent).map(Path::to_owned);
        Self { marks: MarkSplitter::new(PREFIX), found: Found { folder, ..Found::default() } }
    }

    /// Takes the next bytes of the log, and passes on all that is not coverage data.
    pub fn feed(&mut self, bytes: &[u8], mut output: impl FnMut(&[u8])) {
        self.marks.feed(bytes, |span| match span {
            Span::Output(bytes) => output(bytes),
            Span::Mark(text) => self.found.take(text),
        });
    }

    /// The output that is still held back at the end of the log.
    pub fn rest(&self) -> &[u8] {
        self.marks.rest()
    }
}

impl Found {
    /// Adds what another reading of the same log has shown.
    pub fn add(&mut self, other: Self) {
        self.is_measuring |= other.is_measuring;
        self.data = self.data.take().or(other.data);
    }

    fn take(&mut self, mark: &str) {
        self.is_measuring = true;
        match (first_word(mark), self.open.take()) {
            (("begin", _), _) => {
                let existing =
                    self.folder.iter().flat_map(|it| it.ancestors()).find(|it| it.is_dir());
                let folder = existing.map_or_else(std::env::temp_dir, Path::to_owned);
                self.open = Some(tempfile::spooled_tempfile_in(IN_MEMORY, folder));
            }
            (("|", line), Some(mut file)) => match append(&mut file, line) {
                Some(size) if size > MAX_PACKED_MIB << 20 => self.data = Some(Err(TooLarge)),
                Some(_) => self.open = Some(file),
                None => {}
            },
            (("end", _), Some(file)) => self.data = verify(file).ok(),
            _ => {}
        }
    }
}

/// Returns the file's new size, unless the line is damaged or the disk is full.
fn append(file: &mut SpooledTempFile, line: &str) -> Option<u64> {
    file.write_all(&BASE64_STANDARD.decode(line).ok()?).ok()?;
    file.stream_position().ok()
}

fn verify(mut file: SpooledTempFile) -> io::Result<CoverageData> {
    file.rewind()?;
    let most = MAX_UNPACKED_MIB << 20;
    let size = io::copy(&mut MultiGzDecoder::new(&mut file).take(most + 1), &mut io::sink())?;
    file.rewind()?;
    Ok(if size > most { Err(TooLarge) } else { Ok(file) })
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::store::format::bytes::compress;

    fn lines(packed: &[u8]) -> Vec<String> {
        let data = packed.chunks(30).map(|it| format!("| {}", BASE64_STANDARD.encode(it)));
        let marks = ["begin".into()].into_iter().chain(data).chain(["end".into()]);
        marks.map(|it: String| format!("{PREFIX}{it}\n")).collect()
    }

    fn read(log: &str, rng: &mut StdRng) -> (Found, String) {
        let (mut extractor, mut output, mut rest) =
            (Extractor::new(None), Vec::new(), log.as_bytes());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rng.random_range(1..=rest.len().min(70)));
            extractor.feed(piece, |bytes| output.extend(bytes));
        }
        output.extend(extractor.rest());
        (extractor.found, String::from_utf8(output).unwrap())
    }

    #[test]
    fn data_arrives_whole_or_not_at_all_and_leaves_the_log_as_it_was() {
        for seed in 0..200 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let text = (0..20).fold(String::new(), |mut text, _| {
                _ = writeln!(text, "{}", rng.random::<u64>());
                text
            });
            let packed = compress(text.as_bytes()).unwrap();
            let mut lines = lines(&packed);

            let (found, output) = read(&format!("a\nb{}c [test", lines.join("[x")), rng);
            assert_eq!(output, format!("a\nb{}c [test", "[x".repeat(lines.len() - 1)));
            let mut bytes = Vec::new();
            found.data.unwrap().unwrap().read_to_end(&mut bytes).unwrap();
            assert_eq!(bytes, packed);

            let at = rng.random_range(0..lines.len());
            match seed % 3 {
                0 => _ = lines.remove(at),
                1 => lines.truncate(at.max(1)),
                _ => lines[at].insert_str(PREFIX.len() + 2, "AAAA"),
            }
            let (found, _) = read(&lines.concat(), rng);
            assert!(found.is_measuring && found.data.is_none(), "seed {seed}");
        }
    }

    #[test]
    fn empty_data_is_missing_and_too_much_is_refused() {
        let rng = &mut StdRng::seed_from_u64(0);
        assert!(read(&lines(&[]).concat(), rng).0.data.is_none());
        let (mut found, line) = (Found::default(), format!("| {}", "A".repeat(1 << 20)));
        found.take("begin");
        (0..90).for_each(|_| found.take(&line));
        found.take("end");
        assert!(found.data.unwrap().is_err());
    }
}
