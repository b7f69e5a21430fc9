//! Prints one Job's log from the results folder, or else the cluster, or else the record.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::ranges::{LogRange, LogRanges};
use crate::console::{Console, Defused, Printable};
use crate::inspect::without_marks;
use crate::journal::log_path;
use crate::k8s::Cluster;
use crate::k8s::logs::{self, ContainerRef};
use crate::model::{Attempt, TestResult};

/// A longer line is split when a log is printed by lines, so that memory stays bounded.
const MAX_LINE: usize = 64 << 10;

/// Holds the places in which a log may be found.
pub struct LogPrinter<'a> {
    pub console: &'a Console,
    pub folder: &'a Path,
    pub cluster: Option<Cluster>,
}

/// What to print of one Job's log.
pub struct Excerpt {
    pub job: String,
    pub container: String,
    /// The titles of the tests that were asked for, with their attempts. The list is never empty.
    pub wanted: Vec<(String, Attempt)>,
    /// Which bytes belong to which test, if the Job ran a batch.
    pub ranges: Option<LogRanges>,
    pub extent: Extent,
    /// Each line starts with the name of its test or Job.
    pub labelled: bool,
    pub hides_marks: bool,
    pub follow: bool,
}

/// How much of a batch's log to print.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The lines of the tests that were asked for.
    Own,
    /// Those tests' lines, and the lines that belong to no test.
    OwnAndCommon,
    Whole,
}

impl Excerpt {
    fn attempt(&self) -> &Attempt {
        &self.wanted[0].1
    }

    /// A writer for the lines of `test`, or for the Job's own lines if no test is given.
    fn lines(&self, test: Option<&str>) -> Lines {
        let alone = self.ranges.is_none().then_some(self.wanted[0].0.as_str());
        let label = test.or(alone).unwrap_or(&self.job);
        let prefix = if self.labelled { format!("[{}] ", Printable(label)) } else { String::new() };
        Lines::new(prefix, self.hides_marks)
    }

    /// The batch's ranges, if they are needed to select or label lines.
    fn useful_ranges(&self) -> Option<&LogRanges> {
        let has_own = self.wanted.iter().any(|(_, attempt)| !attempt.log_ranges.is_empty());
        self.ranges.as_ref().filter(|ranges| match self.extent {
            Extent::Own => has_own,
            Extent::OwnAndCommon => !ranges.is_empty(),
            Extent::Whole => !ranges.is_empty() && self.labelled,
        })
    }

    fn includes(&self, range: &LogRange) -> bool {
        match &range.test {
            _ if self.extent == Extent::Whole => true,
            Some(test) => self.wanted.iter().any(|(title, _)| title == test),
            None => self.extent == Extent::OwnAndCommon,
        }
    }
}

impl LogPrinter<'_> {
    pub async fn print(&self, excerpt: &Excerpt) -> io::Result<()> {
        let (job, attempt) = (&excerpt.job, excerpt.attempt());
        if let Ok(file) = File::open(self.folder.join(log_path(job))) {
            if attempt.log_incomplete {
                self.console.warn(format!("the log of Job {job} may be incomplete"));
            }
            return self.print_file(excerpt, file);
        }
        // If the log was incomplete, the node may now serve a different part than the driver read,
        // to which the ranges would not apply.
        if excerpt.useful_ranges().is_some() && !attempt.log_incomplete {
            let mut file = tempfile::tempfile()?;
            if self.download(excerpt, &mut file).await? {
                return self.print_file(excerpt, file);
            }
        } else {
            let mut lines = excerpt.lines(None);
            if self.download(excerpt, &mut lines).await? {
                self.warn_of_whole_batch(excerpt);
                return lines.finish();
            }
        }
        self.print_tails(excerpt)
    }

    fn print_file(&self, excerpt: &Excerpt, mut file: File) -> io::Result<()> {
        let selected = match excerpt.useful_ranges() {
            Some(ranges) if ranges.fit(&mut file)? => {
                ranges.cover().into_iter().filter(|range| excerpt.includes(range)).collect()
            }
            _ => {
                self.warn_of_whole_batch(excerpt);
                LogRanges::default().cover()
            }
        };
        for LogRange { start, end, test } in selected {
            let mut lines = excerpt.lines(test.as_deref());
            file.seek(SeekFrom::Start(start))?;
            io::copy(&mut (&file).take(end - start), &mut lines)?;
            lines.finish()?;
        }
        Ok(())
    }

    fn warn_of_whole_batch(&self, excerpt: &Excerpt) {
        if excerpt.ranges.is_some() && excerpt.extent != Extent::Whole {
            self.console.warn(format!(
                "showing the whole log of batch {}: it is not known which lines belong to which test",
                excerpt.job
            ));
        }
    }

    /// Writes the pod's log to `out`, and returns whether the cluster still had the log.
    async fn download(&self, excerpt: &Excerpt, out: &mut impl Write) -> io::Result<bool> {
        let (Excerpt { job, container, .. }, attempt) = (excerpt, excerpt.attempt());
        // A worker's pod has one log for all of its assignments, which cannot be divided here.
        let pod = attempt.pod.as_deref().filter(|_| attempt.turn.is_none());
        let Some((cluster, pod)) = self.cluster.as_ref().zip(pod) else {
            return Ok(false);
        };
        let mut written = None;
        let follow = excerpt.follow && attempt.verdict.is_none();
        let write = |bytes: &[u8]| {
            written = Some(written.take().unwrap_or(Ok(())).and_then(|()| out.write_all(bytes)))
        };
        let streamed = logs::stream(cluster, ContainerRef { pod, container }, follow, write).await;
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

/// A file that does not load has had no Job, so the record has all that there is.
pub fn load_error(test: &TestResult, labelled: bool) -> io::Result<()> {
    let prefix = if labelled { format!("[{}] ", Printable(&test.name)) } else { String::new() };
    let details =
        test.attempts.iter().find_map(|it| it.log_tail.as_deref()).filter(|it| !it.is_empty());
    writeln!(
        Lines::new(prefix, false),
        "{}",
        details.or(test.message.as_deref()).unwrap_or_default()
    )
}

/// Writes one log to stdout. A prefixed log is written by whole lines, so that logs can interleave.
struct Lines {
    prefix: String,
    hides_marks: bool,
    partial: Vec<u8>,
    out: Box<dyn Write>,
}

impl Lines {
    fn new(prefix: String, hides_marks: bool) -> Self {
        // A file or a pipe gets the log unchanged. For a terminal, escape sequences are removed.
        let out: Box<dyn Write> = if io::stdout().is_terminal() {
            Box::new(anstream::StripStream::new(io::stdout()))
        } else {
            Box::new(Defused::new(io::stdout()))
        };
        Self { prefix, hides_marks, partial: Vec::new(), out }
    }

    fn finish(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.partial);
        let text = if self.hides_marks { without_marks(&line) } else { line };
        // A mark may carry a failure's text of several lines.
        text.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            self.out.write_all(&[self.prefix.as_bytes(), line, b"\n"].concat())
        })
    }
}

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.prefix.is_empty() && !self.hides_marks {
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
