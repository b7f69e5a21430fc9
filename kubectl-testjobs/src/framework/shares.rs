//! Which of a log is each test's.

use jiff::Timestamp;

use super::output::Output;
use super::{Reported, Status};

/// The tests of a batch share this many stretches, which bounds what they add to the record.
const RANGES_IN_ALL: usize = 4096;
const FEWEST_RANGES: usize = 4;
const MOST_RANGES: usize = 256;

/// One test's share of a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogShare {
    /// The start and end of each stretch, in bytes.
    pub ranges: Vec<[u64; 2]>,
    /// Its end, in at most 4 KiB. Only a test that did not pass needs it.
    pub tail: Option<String>,
    /// When the last line with news of it was written, by its node's clock. A closing report that
    /// repeats a failure is no news.
    pub last_line_at: Option<Timestamp>,
}

/// The shares of a selection's tests, while the log is read.
pub(super) struct Shares {
    shares: Vec<(LogShare, Output)>,
    most_ranges: usize,
}

impl Shares {
    pub fn new(tests: usize) -> Self {
        let most_ranges = (RANGES_IN_ALL / tests.max(1)).clamp(FEWEST_RANGES, MOST_RANGES);
        Self { shares: vec![Default::default(); tests], most_ranges }
    }

    pub fn add(&mut self, test: usize, [start, end]: [u64; 2], readable: Option<&str>) {
        let (LogShare { ranges, .. }, output) = &mut self.shares[test];
        match ranges.last_mut() {
            Some([_, last]) if *last == start => *last = end,
            _ => ranges.push([start, end]),
        }
        // Joining two would take in other tests' lines. The beginning and the end say most.
        if ranges.len() > self.most_ranges {
            ranges.remove(1);
        }
        if let Some(text) = readable {
            output.push(text);
        }
    }

    pub fn date(&mut self, test: usize, at: Option<Timestamp>) {
        let last = &mut self.shares[test].0.last_line_at;
        *last = at.max(*last);
    }

    /// One for each position in `asked`. Like a report, a share goes to the first who asks for it.
    pub fn finish(mut self, asked: &[usize], reports: &[Reported]) -> Vec<LogShare> {
        let part = |(&test, reported): (&usize, &Reported)| {
            let (part, output) = std::mem::take(&mut self.shares[test]);
            let good = matches!(reported, Reported::Ended(it) if it.status != Status::Failed);
            LogShare { tail: output.tail().filter(|_| !good), ..part }
        };
        asked.iter().zip(reports).map(part).collect()
    }
}
