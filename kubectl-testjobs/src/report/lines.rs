//! Helpers for formatting the terminal's lines.

use std::fmt::Display;

use anstyle::Style;

use crate::console::{BAD, DOUBTFUL, GOOD, Printable};
use crate::model::{Reason, Verdict, measured};

pub fn line(style: Style, word: &str, text: impl Display) -> String {
    format!("{style}{word:>12}{style:#} {text}\n")
}

pub fn look(verdict: Verdict) -> (Style, &'static str) {
    match verdict {
        Verdict::Passed => (GOOD, "PASS"),
        Verdict::Flaky => (DOUBTFUL, "FLAKY"),
        Verdict::Failed => (BAD, "FAIL"),
        Verdict::Timeout => (BAD, "TIMEOUT"),
        Verdict::Skipped => (DOUBTFUL, "SKIP"),
        Verdict::Error => (BAD, "ERROR"),
        Verdict::Cancelled => (DOUBTFUL, "CANCELLED"),
    }
}

pub fn clock(seconds: Option<f64>) -> String {
    format!("[{:>10}]", seconds.map(|seconds| measured(seconds, 3)).unwrap_or_default())
}

pub fn plural(count: usize) -> String {
    format!("{count} test{}", if count == 1 { "" } else { "s" })
}

/// Formats ` (reason: message)`, leaving out a reason that only repeats the verdict.
pub fn why(reason: Option<&Reason>, message: Option<&str>) -> String {
    let reason = reason.filter(|reason| !reason.repeats_the_verdict()).map(Reason::as_str);
    let parts: Vec<&str> = reason.into_iter().chain(message).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", Printable(&parts.join(": "))) }
}
