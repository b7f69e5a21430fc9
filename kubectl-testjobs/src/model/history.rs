//! The history: each test's verdicts and durations in recent runs. A namespace stores one history
//! for each history name.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{Past, Reason, Run, Urgency, Verdict};

/// How many runs a history remembers.
pub const RUNS_KEPT: usize = 50;

/// How many durations are kept for each test. Older durations predict little, and durations
/// compress badly.
pub const DURATIONS_KEPT: usize = 5;

/// The recent runs, and what each test did in them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The runs in the order in which they were added.
    pub runs: Vec<PastRun>,
    /// Each test's past, by the test's name.
    pub tests: BTreeMap<String, Track>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastRun {
    /// The UID of the run's record. Unlike the id, this is unique.
    pub uid: String,
    pub id: String,
    pub finished_at: Timestamp,
}

/// One test's past.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    /// A verdict for each recent run, oldest first. The list is shorter if the test is newer than
    /// the oldest run.
    pub verdicts: Vec<PastVerdict>,
    /// The test's latest durations, oldest first.
    pub milliseconds: Vec<u32>,
}

/// A test's verdict in one past run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PastVerdict {
    /// The test was not in the run, or could not be judged.
    Nothing,
    Skipped,
    Passed,
    Flaky,
    Failed,
}

impl History {
    /// Adds a finished run, and returns whether the run was new. A run counts once, however many
    /// clients see it end.
    pub fn add(&mut self, uid: &str, run: &Run) -> bool {
        let finished_at = run.finished_at.unwrap_or_default();
        let is_forgotten =
            self.runs.len() >= RUNS_KEPT && self.runs.iter().all(|it| it.finished_at > finished_at);
        if is_forgotten || self.runs.iter().any(|known| known.uid == uid) {
            return false;
        }
        self.runs.push(PastRun { uid: uid.to_owned(), id: run.id.clone(), finished_at });
        keep_last(&mut self.runs, RUNS_KEPT);

        let mut results = HashMap::<String, (PastVerdict, Option<f64>)>::new();
        for test in run.tests.iter() {
            // The cluster or a neighbour may have caused the fault that made such a test flaky.
            let is_blameless =
                matches!(test.reason, Some(Reason::Interrupted | Reason::BatchFailed));
            let verdict = PastVerdict::of(test.verdict.filter(|_| !is_blameless));
            let seconds = test.duration_seconds.filter(|_| verdict != PastVerdict::Nothing);
            let (known, longest) =
                results.entry(test.name.clone()).or_insert((PastVerdict::Nothing, None));
            (*known, *longest) =
                (known.with(verdict), seconds.into_iter().chain(*longest).reduce(f64::max));
        }
        self.tests.values_mut().for_each(|track| track.verdicts.push(PastVerdict::Nothing));
        for (name, (verdict, seconds)) in results {
            let track = self.tests.entry(name).or_default();
            track.verdicts.pop();
            track.verdicts.push(verdict);
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "it saturates"
            )]
            track.milliseconds.extend(seconds.map(|seconds| (seconds * 1000.0).round() as u32));
            keep_last(&mut track.milliseconds, DURATIONS_KEPT);
        }
        self.tests.values_mut().for_each(|track| keep_last(&mut track.verdicts, RUNS_KEPT));
        self.forget_unseen(RUNS_KEPT);
        true
    }

    /// Drops the tests that have no verdict in the last `runs` runs.
    pub fn forget_unseen(&mut self, runs: usize) {
        let is_seen = |track: &Track| {
            track.verdicts.iter().rev().take(runs).any(|&it| it != PastVerdict::Nothing)
        };
        self.tests.retain(|_, track| is_seen(track));
    }

    /// How early the test with this name should start.
    pub fn urgency(&self, name: &str) -> Urgency {
        let verdicts = self.tests.get(name).map(|track| track.verdicts.iter());
        match verdicts
            .and_then(|mut verdicts| verdicts.rfind(|&&verdict| verdict != PastVerdict::Nothing))
        {
            Some(PastVerdict::Failed) => Urgency::FailedLast,
            None if !self.runs.is_empty() => Urgency::New,
            _ => Urgency::Usual,
        }
    }
}

fn keep_last<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}

impl Track {
    /// Counts the runs in which the test passed, failed or was flaky.
    pub fn past(&self) -> Past {
        let count = |wanted| {
            self.verdicts
                .iter()
                .filter(|&&verdict| verdict == wanted)
                .count()
                .try_into()
                .unwrap_or(u8::MAX)
        };
        let (failed, flaky) = (count(PastVerdict::Failed), count(PastVerdict::Flaky));
        Past {
            runs: count(PastVerdict::Passed).saturating_add(failed).saturating_add(flaky),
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

impl PastVerdict {
    fn of(verdict: Option<Verdict>) -> Self {
        match verdict {
            Some(Verdict::Passed) => Self::Passed,
            Some(Verdict::Flaky) => Self::Flaky,
            Some(Verdict::Failed | Verdict::Timeout) => Self::Failed,
            Some(Verdict::Skipped) => Self::Skipped,
            Some(Verdict::Error | Verdict::Cancelled) | None => Self::Nothing,
        }
    }

    /// Combines the verdicts of two iterations of one test.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Skipped, Self::Nothing) => self,
            (Self::Nothing | Self::Skipped, it) | (it, Self::Nothing | Self::Skipped) => it,
            (first, second) if first == second => first,
            _ => Self::Flaky,
        }
    }
}
