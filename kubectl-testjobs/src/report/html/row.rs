//! One test's row on the page, with the test's cases and attempts.

use std::borrow::Cow;

use askama::Template;
use testjobs_common::naming::digest;

use super::timeline::Timeline;
use super::{UNFOLDED, WITH_LOGS, brief, duration, in_words, needs_attention, took, word};
use crate::model::{Attempt, Case, Reason, TestResult, Verdict};
use crate::report::markup::{Titles, printable};
use crate::report::next_step::NextStep;

#[derive(Template)]
#[template(path = "row.html", whitespace = "minimize")]
pub struct Row<'a> {
    run: &'a str,
    pub test: Cow<'a, TestResult>,
    pub title: String,
    /// The row's anchor. It depends only on the name and the iteration, so that a link works across
    /// runs.
    pub id: String,
    /// Where the phases of the last attempt end, in percent of the run.
    phases: Option<[f64; 3]>,
    /// The row's position on the page, counted from 0.
    pub place: usize,
    pub part: Option<usize>,
    pub kind: Option<usize>,
}

impl<'a> Row<'a> {
    /// `twin` numbers the tests that share a name and an iteration, starting at 1.
    pub fn new(
        run: &'a str,
        test: Cow<'a, TestResult>,
        twin: u32,
        titles: Titles,
        timeline: Option<&Timeline>,
    ) -> Self {
        let hash = digest(format!("{} {twin} {}", test.iteration, test.name).as_bytes());
        let phases = timeline.and_then(|timeline| {
            let last = test.attempts.last()?;
            let it = timeline.phases(last)?;
            Some(
                [
                    if last.worker.is_some() { it.started } else { it.created },
                    it.started,
                    it.finished,
                ]
                .map(|at| at / timeline.seconds * 100.0),
            )
        });
        let (title, id) = (printable(&titles.get(&test)), format!("t-{hash:.12}"));
        Self { run, test, title, id, phases, place: 0, part: None, kind: None }
    }

    pub fn verdict(&self) -> String {
        word(self.test.verdict)
    }

    /// Whether the row has more to show than fits on one line.
    fn has_details(&self) -> bool {
        let eventful = |attempt: &Attempt| {
            !is_quiet(attempt.verdict)
                || attempt.artifacts.is_some()
                || attempt.sidecar_logs.is_some()
        };
        let TestResult { cases, attempts, message, .. } = &*self.test;
        let is_long = message.as_ref().is_some_and(|it| brief(it).ends_with('…'));
        !cases.is_empty() || attempts.iter().any(eventful) || is_long
    }

    fn is_unfolded(&self) -> bool {
        self.place < UNFOLDED && needs_attention(self.test.verdict)
    }

    fn why(&self) -> Option<String> {
        self.test.message.as_deref().or(self.test.reason.as_ref().map(Reason::as_str)).map(brief)
    }

    fn message(&self, text: &str) -> String {
        if self.place < WITH_LOGS { printable(text.trim_end()) } else { brief(text) }
    }

    fn facts(&self, attempt: &Attempt) -> Vec<String> {
        let reason = attempt.reason.as_ref().map(Reason::as_str);
        let facts =
            [reason, attempt.message.as_deref(), attempt.pod.as_deref(), attempt.node.as_deref()];
        facts.into_iter().flatten().map(|fact| self.message(fact)).collect()
    }

    fn tail(&self, attempt: &Attempt) -> Option<String> {
        let tail = attempt.log_tail.as_ref().filter(|_| self.place < WITH_LOGS)?;
        Some(self.message(tail)).filter(|tail| !tail.is_empty())
    }

    /// The path of each attempt's log, with the text for its link.
    pub fn logs(&self) -> Vec<(&str, String)> {
        let several = self.test.attempts.len() > 1;
        let label = |number| if several { format!("log {number}") } else { "log".into() };
        let attempts = self.test.attempts.iter().zip(1..);
        attempts.filter_map(|(it, number)| Some((it.log.as_deref()?, label(number)))).collect()
    }

    /// The command that extracts this test's lines from a batch's log.
    fn own_lines(&self) -> Option<String> {
        let shared = |it: &Attempt| !is_quiet(it.verdict) && !it.log_ranges.is_empty();
        let name = self.test.attempts.iter().any(shared).then_some(&self.test.name)?;
        Some(crate::console::command("logs", &[self.run, name]))
    }

    pub fn next_step(&self) -> Option<NextStep> {
        NextStep::for_test(self.run, &self.test)
    }

    fn case_counts(&self) -> String {
        in_words(self.test.cases.iter().map(|case| Some(case.verdict)))
    }

    fn troubled_cases(&self) -> Vec<&Case> {
        self.test.cases.iter().filter(|case| !is_quiet(Some(case.verdict))).collect()
    }

    /// The passed and skipped cases, as lines of text. An element for each case would be too slow
    /// for a million cases.
    fn quiet_cases(&self) -> Vec<(Verdict, String)> {
        let line = |case: &Case| {
            let time = case.duration_seconds.map(|it| format!(" ({})", duration(it)));
            let why = case.message.as_ref().map(|it| format!(": {}", brief(it)));
            let name = printable(&case.name);
            format!("{name}{}{}", time.unwrap_or_default(), why.unwrap_or_default())
        };
        let block = |verdict| {
            let cases = self.test.cases.iter().filter(|case| case.verdict == verdict);
            let lines: Vec<String> = cases.map(line).collect();
            (!lines.is_empty()).then(|| (verdict, lines.join("\n")))
        };
        [Verdict::Skipped, Verdict::Passed].into_iter().filter_map(block).collect()
    }
}

fn is_quiet(verdict: Option<Verdict>) -> bool {
    matches!(verdict, Some(Verdict::Passed | Verdict::Skipped))
}
