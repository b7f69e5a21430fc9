//! Says which test each part of a batch's log belongs to.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use crate::model::Run;

/// A range of bytes in a log, and the title of the test that wrote them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogRange {
    pub start: u64,
    pub end: u64,
    pub test: Option<String>,
}

/// The tests' ranges of one log, in order.
#[derive(Clone, Debug, Default)]
pub struct LogRanges(Vec<LogRange>);

impl LogRanges {
    /// The ranges of each batch, by the name of its execution. A batch that is still running has no
    /// ranges yet.
    pub fn of(run: &Run) -> HashMap<String, Self> {
        let mut jobs = HashMap::<String, (usize, Vec<LogRange>)>::new();
        for test in run.tests.iter() {
            for attempt in &test.attempts {
                let Some(job) = attempt.execution() else { continue };
                let (tests, ranges) = jobs.entry(job.clone()).or_default();
                *tests += 1;
                let range =
                    |&[start, end]: &[u64; 2]| LogRange { start, end, test: Some(test.title()) };
                ranges.extend(attempt.log_ranges.iter().map(range));
            }
        }
        jobs.retain(|_, (tests, ranges)| *tests > 1 || !ranges.is_empty());
        let sorted = |(job, (_, mut ranges)): (String, (usize, Vec<LogRange>))| {
            ranges.sort();
            (job, Self(ranges))
        };
        jobs.into_iter().map(sorted).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `log` can be the log in which the ranges were measured: it contains every range, and
    /// each range starts a line. The remainder of a rotated log fails this check.
    pub fn fit(&self, log: &mut (impl Read + Seek)) -> io::Result<bool> {
        let (size, mut reached) = (log.seek(SeekFrom::End(0))?, 0);
        for &LogRange { start, end, .. } in &self.0 {
            if start < reached || end < start || end > size {
                return Ok(false);
            }
            let mut before = [b'\n'];
            if start > 0 {
                log.seek(SeekFrom::Start(start - 1))?;
                log.read_exact(&mut before)?;
            }
            if before != [b'\n'] {
                return Ok(false);
            }
            reached = end;
        }
        Ok(true)
    }

    /// Ranges that cover the whole log. The gaps between the tests' ranges belong to no test.
    pub fn cover(&self) -> Vec<LogRange> {
        let (mut all, mut start) = (Vec::new(), 0);
        for range in &self.0 {
            if start < range.start {
                all.push(LogRange { start, end: range.start, test: None });
            }
            all.push(range.clone());
            start = range.end;
        }
        all.push(LogRange { start, end: u64::MAX, test: None });
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_fit_only_the_log_that_they_were_measured_in() {
        let range = |start, end| LogRange { start, end, test: Some("a".into()) };
        let ranges = LogRanges(vec![range(5, 9), range(9, 13)]);
        let fit = |log: &str| ranges.fit(&mut io::Cursor::new(log)).unwrap();
        assert!(fit("head\none\ntwo\n") && fit("head\none\ntwo\nand more"));
        assert!(!fit("head\none\n") && !fit("another log, as long\n"));
    }
}
