//! Separates the marks with one prefix from the rest of a log, byte for byte.

use memchr::memmem::Finder;

/// The size limit of a mark. The longest marks list all the tests of a worker's assignment.
const LONGEST_MARK: usize = 1 << 20;

pub enum Span<'a> {
    Output(&'a [u8]),
    /// The rest of a line after the prefix.
    Mark(&'a str),
}

/// A mark may interrupt a line of output, which continues after the mark.
pub struct MarkSplitter {
    prefix: Finder<'static>,
    /// An unfinished mark, or bytes that may be the start of the prefix.
    held: Vec<u8>,
}

impl MarkSplitter {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: Finder::new(prefix).into_owned(), held: Vec::new() }
    }

    /// Takes the next bytes of the log, which may be split anywhere.
    pub fn feed(&mut self, bytes: &[u8], mut sink: impl FnMut(Span<'_>)) {
        let mut joined = std::mem::take(&mut self.held);
        let mut rest = if joined.is_empty() {
            bytes
        } else {
            joined.extend(bytes);
            &joined
        };
        let prefix = self.prefix.needle();
        loop {
            let begun = || (0..prefix.len()).rfind(|&size| rest.ends_with(&prefix[..size]));
            let start = self.prefix.find(rest).unwrap_or_else(|| rest.len() - begun().unwrap_or(0));
            if start > 0 {
                sink(Span::Output(&rest[..start]));
            }
            rest = &rest[start..];
            let Some(end) = memchr::memchr(b'\n', rest) else { break };
            if let Ok(text) = str::from_utf8(&rest[prefix.len()..end]) {
                sink(Span::Mark(text));
            }
            rest = &rest[end + 1..];
        }
        if rest.len() <= LONGEST_MARK {
            self.held = rest.to_vec();
        }
    }

    /// The output that is still held back at the end of the log.
    pub fn rest(&self) -> &[u8] {
        if self.held.starts_with(self.prefix.needle()) { &[] } else { &self.held }
    }
}
