//! Helpers that the JUnit and HTML reports share.

use std::borrow::Cow;

use crate::model::{Run, TestResult};

/// The text without colour codes, and without the characters that XML cannot hold even escaped.
pub fn printable(text: &str) -> String {
    let mut text = anstream::adapter::strip_str(text).to_string();
    text.retain(|c| !matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'));
    text
}

/// Gives each iteration its own title in a run with repeats, because GitLab shows only one test of
/// each name.
#[derive(Clone, Copy)]
pub struct Titles {
    repeated: bool,
}

impl Titles {
    pub fn of(run: &Run) -> Self {
        Self { repeated: run.tests.iter().any(|test| test.iteration > 1) }
    }

    pub fn get(self, test: &TestResult) -> Cow<'_, str> {
        self.numbered(&test.name, test.iteration)
    }

    pub fn numbered(self, name: &str, iteration: u32) -> Cow<'_, str> {
        if self.repeated { format!("{name} #{iteration}").into() } else { name.into() }
    }
}

/// The run of `fixtures/run-v1.json`, which has a test of each verdict.
#[cfg(test)]
pub fn sample_run() -> Run {
    serde_json::from_str(include_str!("../../fixtures/run-v1.json")).expect("it always opens")
}

/// A run in which every test passed but a process failed.
#[cfg(test)]
pub fn run_with_a_problem(exit_code: u8) -> Run {
    use crate::model::{Counts, Problem, Verdict};

    let mut run = sample_run();
    run.tests.to_mut().retain(|test| test.verdict == Some(Verdict::Passed));
    run.summary.tests = Counts { total: 1, passed: 1, ..Counts::default() };
    run.problems = vec![Problem {
        reason: "Crashed".into(),
        message: "exit <139>".into(),
        job: "b".into(),
        log: Some("logs/b.log".into()),
    }];
    Run { exit_code: Some(exit_code), ..run }
}
