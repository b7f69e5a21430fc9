//! Whose each line of a batch's log is.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use crate::model::Run;

/// A stretch of a log, in bytes, and the title of its test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    pub test: Option<String>,
}

/// The tests' stretches of one log, in order.
#[derive(Clone, Debug, Default)]
pub struct Shares(Vec<Stretch>);

impl Shares {
    /// Those of each batch, by its execution's name. A batch that is still running has none yet.
    pub fn of(run: &Run) -> HashMap<String, Self> {
        let mut jobs = HashMap::<&str, (usize, Vec<Stretch>)>::new();
        for test in run.tests.iter() {
            for attempt in &test.attempts {
                let Some(job) = attempt.execution() else { continue };
                let (tests, stretches) = jobs.entry(job).or_default();
                *tests += 1;
                let stretch =
                    |&[start, end]: &[u64; 2]| Stretch { start, end, test: Some(test.title()) };
                stretches.extend(attempt.log_ranges.iter().map(stretch));
            }
        }
        jobs.retain(|_, (tests, stretches)| *tests > 1 || !stretches.is_empty());
        let shares = |(job, (_, mut stretches)): (&str, (usize, Vec<Stretch>))| {
            stretches.sort();
            (job.to_owned(), Self(stretches))
        };
        jobs.into_iter().map(shares).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `log` can be the one that they were measured in: it holds them all, and each starts
    /// a line. What rotation leaves of a log does not.
    pub fn fit(&self, log: &mut (impl Read + Seek)) -> io::Result<bool> {
        let (size, mut reached) = (log.seek(SeekFrom::End(0))?, 0);
        for &Stretch { start, end, .. } in &self.0 {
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

    /// All of the log, with what lies between the tests' stretches as nobody's.
    pub fn cover(&self) -> Vec<Stretch> {
        let (mut all, mut start) = (Vec::new(), 0);
        for stretch in &self.0 {
            if start < stretch.start {
                all.push(Stretch { start, end: stretch.start, test: None });
            }
            all.push(stretch.clone());
            start = stretch.end;
        }
        all.push(Stretch { start, end: u64::MAX, test: None });
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_fit_only_the_log_that_they_were_measured_in() {
        let stretch = |start, end| Stretch { start, end, test: Some("a".into()) };
        let shares = Shares(vec![stretch(5, 9), stretch(9, 13)]);
        let fit = |log: &str| shares.fit(&mut io::Cursor::new(log)).unwrap();
        assert!(fit("head\none\ntwo\n") && fit("head\none\ntwo\nand more"));
        assert!(!fit("head\none\n") && !fit("another log, as long\n"));
    }
}
