//! Prints one Job's log, from wherever it is to be had.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::shares::{Shares, Stretch};
use crate::console::{Console, Printable};
use crate::journal::log_path;
use crate::k8s::Cluster;
use crate::k8s::logs::{self, Source};
use crate::model::Attempt;

/// A longer line of a prefixed log is broken, so that memory stays bounded.
const MAX_LINE: usize = 64 << 10;

/// Where logs can come from.
pub struct Sources<'a> {
    pub console: &'a Console,
    pub folder: &'a Path,
    pub cluster: Option<Cluster>,
}

/// What to print of one Job's log.
pub struct Excerpt {
    pub job: String,
    pub container: String,
    /// The titles of the tests that were asked for, with their attempts. There is at least one.
    pub wanted: Vec<(String, Attempt)>,
    /// For a batch.
    pub shares: Option<Shares>,
    pub extent: Extent,
    pub labelled: bool,
    pub follow: bool,
}

/// How much of a batch's log to print.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Own,
    /// Also the lines that belong to no test.
    OwnAndCommon,
    Whole,
}

impl Excerpt {
    fn attempt(&self) -> &Attempt {
        &self.wanted[0].1
    }

    /// For the lines of a test, or else of the Job.
    fn lines(&self, test: Option<&str>) -> Lines {
        let alone = self.shares.is_none().then_some(self.wanted[0].0.as_str());
        let label = test.or(alone).unwrap_or(&self.job);
        Lines::new(if self.labelled { format!("[{}] ", Printable(label)) } else { String::new() })
    }

    /// The shares, if there is anything to choose or to label by them.
    fn useful_shares(&self) -> Option<&Shares> {
        let has_own = self.wanted.iter().any(|(_, attempt)| !attempt.log_ranges.is_empty());
        self.shares.as_ref().filter(|shares| match self.extent {
            Extent::Own => has_own,
            Extent::OwnAndCommon => !shares.is_empty(),
            Extent::Whole => !shares.is_empty() && self.labelled,
        })
    }

    fn includes(&self, stretch: &Stretch) -> bool {
        match &stretch.test {
            _ if self.extent == Extent::Whole => true,
            Some(test) => self.wanted.iter().any(|(title, _)| title == test),
            None => self.extent == Extent::OwnAndCommon,
        }
    }
}

impl Sources<'_> {
    pub async fn print(&self, excerpt: &Excerpt) -> io::Result<()> {
        let (job, attempt) = (&excerpt.job, excerpt.attempt());
        if let Ok(file) = File::open(self.folder.join(log_path(job))) {
            if attempt.log_incomplete {
                self.console.warn(format!("the log of Job {job} may be incomplete"));
            }
            return self.print_file(excerpt, file);
        }
        // Of an incomplete log, the node may now serve another part than the driver read.
        if excerpt.useful_shares().is_some() && !attempt.log_incomplete {
            let mut file = tempfile::tempfile()?;
            if self.download(excerpt, &mut file).await? {
                return self.print_file(excerpt, file);
            }
        } else {
            let mut lines = excerpt.lines(None);
            if self.download(excerpt, &mut lines).await? {
                self.note_undivided(excerpt);
                return lines.finish();
            }
        }
        self.print_tails(excerpt)
    }

    fn print_file(&self, excerpt: &Excerpt, mut file: File) -> io::Result<()> {
        let stretches = match excerpt.useful_shares() {
            Some(shares) if shares.fit(&mut file)? => {
                shares.cover().into_iter().filter(|stretch| excerpt.includes(stretch)).collect()
            }
            _ => {
                self.note_undivided(excerpt);
                Shares::default().cover()
            }
        };
        for Stretch { start, end, test } in stretches {
            let mut lines = excerpt.lines(test.as_deref());
            file.seek(SeekFrom::Start(start))?;
            io::copy(&mut (&file).take(end - start), &mut lines)?;
            lines.finish()?;
        }
        Ok(())
    }

    fn note_undivided(&self, excerpt: &Excerpt) {
        if excerpt.shares.is_some() && excerpt.extent != Extent::Whole {
            self.console.warn(format!(
                "showing the whole log of batch {}: it is not known which lines are whose",
                excerpt.job
            ));
        }
    }

    /// Whether the cluster had the log.
    async fn download(&self, excerpt: &Excerpt, out: &mut impl Write) -> io::Result<bool> {
        let (Excerpt { job, container, .. }, attempt) = (excerpt, excerpt.attempt());
        // A worker's log is that of all its turns.
        let pod = attempt.pod.as_deref().filter(|_| attempt.turn.is_none());
        let Some((cluster, pod)) = self.cluster.as_ref().zip(pod) else {
            return Ok(false);
        };
        let mut written = None;
        let follow = excerpt.follow && attempt.verdict.is_none();
        let write = |bytes: &[u8]| {
            written = Some(written.take().unwrap_or(Ok(())).and_then(|()| out.write_all(bytes)))
        };
        let streamed = logs::stream(cluster, Source { pod, container }, follow, write).await;
        if let (Err(error), Some(_)) = (&streamed, &written) {
            self.console.warn(format!("the log of Job {job} broke off: {error}"));
        }
        Ok(written.transpose()?.is_some() || streamed.is_ok())
    }

    fn print_tails(&self, excerpt: &Excerpt) -> io::Result<()> {
        let job = &excerpt.job;
        let tails = excerpt.wanted.iter().filter_map(|(title, attempt)| {
            let own = (!attempt.log_ranges.is_empty()).then_some(title.as_str());
            Some((own, attempt.log_tail.as_deref()?))
        });
        let mut tails: Vec<_> = tails.collect();
        tails.dedup();
        self.console.warn(if tails.is_empty() {
            let folder = self.folder.display();
            format!("the log of Job {job} is neither in {folder} nor in the cluster")
        } else {
            format!("only the end of the log of Job {job} is left")
        });
        tails.into_iter().try_for_each(|(test, tail)| writeln!(excerpt.lines(test), "{tail}"))
    }
}

/// One log on its way to stdout. With a prefix it goes by whole lines, so that logs can interleave.
struct Lines {
    prefix: String,
    partial: Vec<u8>,
    out: Box<dyn Write>,
}

impl Lines {
    fn new(prefix: String) -> Self {
        // A file or a pipe gets the log byte for byte, and a terminal no escape sequences.
        let out: Box<dyn Write> = if io::stdout().is_terminal() {
            Box::new(anstream::StripStream::new(io::stdout()))
        } else {
            Box::new(io::stdout())
        };
        Self { prefix, partial: Vec::new(), out }
    }

    fn finish(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.partial);
        if line.is_empty() {
            return Ok(());
        }
        self.out.write_all(
            &[self.prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(&line), b"\n"].concat(),
        )
    }
}

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.prefix.is_empty() {
            return self.out.write_all(bytes).and_then(|()| self.flush()).map(|()| bytes.len());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= MAX_LINE {
                self.finish()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
