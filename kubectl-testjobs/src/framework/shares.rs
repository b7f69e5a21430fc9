//! Tracks which parts of a log belong to each test.

use std::time::Duration;

use jiff::Timestamp;

use super::output::Output;
use super::timing::Timing;
use super::{Reported, Status};

/// The tests of a batch share this many byte ranges, which bounds what a batch adds to the run's
/// record.
const RANGES_IN_ALL: usize = 4096;
const FEWEST_RANGES: usize = 4;
const MOST_RANGES: usize = 256;

/// The parts of a log that belong to one test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogShare {
    /// The start and end offset of each byte range.
    pub ranges: Vec<[u64; 2]>,
    /// The last 4 KiB or less of the test's output. Only kept for a test that did not pass.
    pub tail: Option<String>,
    /// When the log last said something new about the test, by the node's clock. A closing report
    /// that repeats a failure does not count.
    pub last_line_at: Option<Timestamp>,
    /// How long the test ran by the log's timestamps, if the framework reported both its beginning
    /// and its end.
    pub ran_for: Option<Duration>,
}

/// Collects the shares of a selection's tests while the log is read.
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
        // Merging two ranges would include other tests' lines, so drop a range. The first and last
        // ranges are the most useful.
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

    /// Returns a share for each position in `asked`. As with reports, only the first selector with
    /// a name gets the share.
    pub fn finish(
        mut self,
        asked: &[usize],
        reports: &[Reported],
        timing: &Timing,
    ) -> Vec<LogShare> {
        let part = |(&test, reported): (&usize, &Reported)| {
            let (part, output) = std::mem::take(&mut self.shares[test]);
            let good = matches!(reported, Reported::Ended(it) if it.status != Status::Failed);
            let ran_for = timing.ran_for(test).filter(|_| *reported != Reported::Nothing);
            LogShare { tail: output.tail().filter(|_| !good), ran_for, ..part }
        };
        asked.iter().zip(reports).map(part).collect()
    }
}
