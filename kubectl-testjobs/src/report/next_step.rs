//! The command with which to look into a failure.

use crate::console::command;
use crate::model::{Problem, Reason, TestResult, Verdict};

pub struct NextStep {
    /// What the command is for, as the start of a sentence.
    pub purpose: &'static str,
    pub command: String,
}

impl NextStep {
    /// `None` if no attempt of the test has failed in a pod.
    pub fn for_test(run: &str, test: &TestResult) -> Option<Self> {
        let mut failures =
            test.attempts.iter().filter(|it| it.verdict.is_some_and(Verdict::is_failure));
        let last = failures.next_back().filter(|it| it.job.is_some())?;
        // A failure with no other test before it shows that no other test is needed.
        let (purpose, verb) = if last.follows_others && failures.all(|it| it.follows_others) {
            ("To see whether an earlier test causes it", "bisect")
        } else {
            ("To get a shell in a pod like its own", "debug")
        };
        Some(Self { purpose, command: command(verb, &[run, &test.name]) })
    }

    pub fn for_problem(run: &str, problem: &Problem) -> Option<Self> {
        let has_tests = [Reason::BatchFailed, Reason::WorkerFailed].contains(&problem.reason);
        let command = command("rerun", &[run, "--job", &problem.job]);
        has_tests.then_some(Self { purpose: "To run its tests together again", command })
    }
}
