//! `report.html`: one file that needs no network. Only search needs its script, so it can be read
//! where scripts are turned off.

#[cfg(test)]
mod browser;
#[cfg(test)]
mod tests;
mod timeline;

use std::io;

use askama::Template;

use self::timeline::{Bar, Timeline, WIDTH};
use super::markup::{Titles, printable};
use crate::model::{Attempt, Run, TestResult, Verdict};

/// Rows past these are hidden until a search finds them or more are asked for, so that the browser
/// has little to lay out.
const SHOWN: usize = 300;

/// How many failures start unfolded.
const UNFOLDED: usize = 10;

/// How many rows have the ends of their logs in the page. Later ones only link to their logs.
const WITH_LOGS: usize = 2000;

/// In a chart of more Jobs than this, only those that did not pass have a tooltip.
const TOOLTIPS: usize = 2000;

pub fn write(run: &Run, out: &mut dyn io::Write) -> io::Result<()> {
    let mut rows: Vec<(usize, &TestResult)> = run.tests.iter().enumerate().collect();
    rows.sort_by(|(_, a), (_, b)| {
        let longest_first = || {
            let seconds = |test: &TestResult| test.duration_seconds.unwrap_or_default();
            seconds(b).total_cmp(&seconds(a))
        };
        urgency(a.verdict).cmp(&urgency(b.verdict)).then_with(longest_first)
    });
    Page { run, rows, titles: Titles::of(run), timeline: Timeline::of(run) }.write_into(out)
}

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    run: &'a Run,
    /// Each test with its position in the run, in the page's order.
    rows: Vec<(usize, &'a TestResult)>,
    titles: Titles,
    timeline: Option<Timeline>,
}

impl Page<'_> {
    const STYLE: &'static str = include_str!("../../../templates/report.css");
    const SCRIPT: &'static str = include_str!("../../../templates/report.js");

    /// The run's outcome in a word, and the verdict whose colour it has.
    fn outcome(&self) -> (String, Option<Verdict>) {
        match self.run.exit_code {
            Some(0) => ("passed".into(), Some(Verdict::Passed)),
            Some(1) => ("failed".into(), Some(Verdict::Failed)),
            Some(_) => ("incomplete".into(), Some(Verdict::Error)),
            None => (self.run.state.to_string(), None),
        }
    }

    /// How many tests have each verdict that any has, in the rows' order.
    fn counts(&self) -> Vec<(String, usize)> {
        let alike = self.rows.chunk_by(|(_, a), (_, b)| a.verdict == b.verdict);
        alike.map(|rows| (word(rows[0].1.verdict), rows.len())).collect()
    }

    fn title(&self, test: &TestResult) -> String {
        printable(&self.titles.get(test))
    }

    fn tooltip(&self, bar: &Bar) -> String {
        let others = match bar.batched {
            0 => String::new(),
            others => format!(" and {others} more"),
        };
        format!(
            "{}{others}: {} (starting {}, running {})",
            self.title(&self.run.tests[bar.test]),
            word(bar.verdict),
            took(bar.phases.started - bar.phases.created),
            took(bar.phases.finished - bar.phases.started),
        )
    }

    /// Where the phases of a test's last attempt end, for the style sheet.
    fn phase_style(&self, test: &TestResult) -> Option<String> {
        let timeline = self.timeline.as_ref()?;
        let phases = timeline.phases(test.attempts.last()?)?;
        let [a, b, c] = [phases.created, phases.started, phases.finished]
            .map(|seconds| seconds / timeline.seconds * 100.0);
        Some(format!("--a:{a:.1}%;--b:{b:.1}%;--c:{c:.1}%"))
    }
}

/// Whether there is more to say of a test than fits in one line.
fn has_details(test: &TestResult) -> bool {
    let eventful = |attempt: &Attempt| {
        !matches!(attempt.verdict, Some(Verdict::Passed | Verdict::Skipped))
            || attempt.artifacts.is_some()
            || attempt.sidecar_logs.is_some()
    };
    test.attempts.iter().any(eventful)
}

fn needs_attention(verdict: Option<Verdict>) -> bool {
    urgency(verdict) <= urgency(Some(Verdict::Error))
}

/// The order of the page.
fn urgency(verdict: Option<Verdict>) -> u8 {
    match verdict {
        Some(Verdict::Failed) => 0,
        Some(Verdict::Timeout) => 1,
        Some(Verdict::Error) => 2,
        Some(Verdict::Flaky) => 3,
        None => 4,
        Some(Verdict::Cancelled) => 5,
        Some(Verdict::Passed) => 6,
        Some(Verdict::Skipped) => 7,
    }
}

/// A verdict as the page says it, which is also its class in the style sheet.
fn word(verdict: Option<Verdict>) -> String {
    verdict.map_or_else(|| "pending".into(), |verdict| verdict.to_string())
}

/// Kubernetes gives times in whole seconds, so what it measures as none took less than one.
fn took(seconds: f64) -> String {
    if seconds > 0.0 { duration(seconds) } else { "<1s".into() }
}

/// Two units at most, as in `340ms`, `4.2s` and `3m 5s`.
fn duration(seconds: f64) -> String {
    let whole = seconds.round();
    let two = |big: f64, small: f64, units: [&str; 2]| match (
        (whole / big).floor(),
        (whole % big / small).floor(),
    ) {
        (first, 0.0) => format!("{first}{}", units[0]),
        (first, second) => format!("{first}{} {second}{}", units[0], units[1]),
    };
    match seconds {
        ..=0.0 => "0s".into(),
        ..1.0 => format!("{:.0}ms", seconds * 1000.0),
        ..59.5 => format!("{}s", (seconds * 10.0).round() / 10.0),
        ..3599.5 => two(60.0, 1.0, ["m", "s"]),
        _ => two(3600.0, 60.0, ["h", "m"]),
    }
}

fn reason(reason: Option<&crate::model::Reason>) -> Option<&str> {
    reason.map(crate::model::Reason::as_str)
}
