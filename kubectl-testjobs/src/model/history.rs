//! What a namespace remembers of each test, over the last runs of one name.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{Past, Run, Urgency, Verdict};

pub const RUNS_KEPT: usize = 50;

/// Older durations say little, and are most of what does not compress.
pub const DURATIONS_KEPT: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// In the order in which they were added.
    pub runs: Vec<PastRun>,
    pub tests: BTreeMap<String, Track>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastRun {
    /// Its record's, which no other run has.
    pub uid: String,
    pub id: String,
    pub finished_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    /// One for each of the last runs. It is shorter than they are if the test is newer.
    pub marks: Vec<Mark>,
    /// Oldest first.
    pub milliseconds: Vec<u32>,
}

/// What a run says of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It was not in the run, or could not be judged.
    Nothing,
    Skipped,
    Passed,
    Flaky,
    Failed,
}

impl History {
    /// Says whether it is new: a run counts once, however many clients see it end.
    pub fn add(&mut self, uid: &str, run: &Run) -> bool {
        let finished_at = run.finished_at.unwrap_or_default();
        let is_forgotten =
            self.runs.len() >= RUNS_KEPT && self.runs.iter().all(|it| it.finished_at > finished_at);
        if is_forgotten || self.runs.iter().any(|known| known.uid == uid) {
            return false;
        }
        self.runs.push(PastRun { uid: uid.to_owned(), id: run.id.clone(), finished_at });
        keep_last(&mut self.runs, RUNS_KEPT);

        let mut results = HashMap::<String, (Mark, Option<f64>)>::new();
        for test in run.tests.each() {
            let mark = Mark::of(test.verdict);
            let seconds = test.duration_seconds.filter(|_| mark != Mark::Nothing);
            let (known, longest) =
                results.entry(test.name.clone()).or_insert((Mark::Nothing, None));
            (*known, *longest) =
                (known.with(mark), seconds.into_iter().chain(*longest).reduce(f64::max));
        }
        self.tests.values_mut().for_each(|track| track.marks.push(Mark::Nothing));
        for (name, (mark, seconds)) in results {
            let track = self.tests.entry(name).or_default();
            track.marks.pop();
            track.marks.push(mark);
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "it saturates"
            )]
            track.milliseconds.extend(seconds.map(|seconds| (seconds * 1000.0).round() as u32));
            keep_last(&mut track.milliseconds, DURATIONS_KEPT);
        }
        self.tests.values_mut().for_each(|track| keep_last(&mut track.marks, RUNS_KEPT));
        self.forget_unseen(RUNS_KEPT);
        true
    }

    /// Drops the tests of which this many of the last runs say nothing.
    pub fn forget_unseen(&mut self, runs: usize) {
        let is_seen =
            |track: &Track| track.marks.iter().rev().take(runs).any(|&it| it != Mark::Nothing);
        self.tests.retain(|_, track| is_seen(track));
    }

    /// Of the test with this name.
    pub fn urgency(&self, name: &str) -> Urgency {
        let marks = self.tests.get(name).map(|track| track.marks.iter());
        match marks.and_then(|mut marks| marks.rfind(|&&mark| mark != Mark::Nothing)) {
            Some(Mark::Failed) => Urgency::FailedLast,
            None if !self.runs.is_empty() => Urgency::New,
            _ => Urgency::Usual,
        }
    }
}

fn keep_last<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}

impl Track {
    pub fn past(&self) -> Past {
        let count = |wanted| {
            self.marks.iter().filter(|&&mark| mark == wanted).count().try_into().unwrap_or(u8::MAX)
        };
        let (failed, flaky) = (count(Mark::Failed), count(Mark::Flaky));
        Past {
            runs: count(Mark::Passed).saturating_add(failed).saturating_add(flaky),
            failed,
            flaky,
        }
    }

    pub fn median_seconds(&self) -> Option<f64> {
        let mut sorted = self.milliseconds.clone();
        sorted.sort_unstable();
        let (low, high) = (sorted.get(sorted.len().checked_sub(1)? / 2)?, sorted[sorted.len() / 2]);
        Some(f64::from(low.midpoint(high)) / 1000.0)
    }
}

impl Mark {
    fn of(verdict: Option<Verdict>) -> Self {
        match verdict {
            Some(Verdict::Passed) => Self::Passed,
            Some(Verdict::Flaky) => Self::Flaky,
            Some(Verdict::Failed | Verdict::Timeout) => Self::Failed,
            Some(Verdict::Skipped) => Self::Skipped,
            Some(Verdict::Error | Verdict::Cancelled) | None => Self::Nothing,
        }
    }

    /// For two iterations of one test.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Skipped, Self::Nothing) => self,
            (Self::Nothing | Self::Skipped, it) | (it, Self::Nothing | Self::Skipped) => it,
            (first, second) if first == second => first,
            _ => Self::Flaky,
        }
    }
}
