//! `report.html`: a single file that needs no network. Only search and filters need the script, so
//! the page is readable with scripts turned off.

mod advice;
#[cfg(test)]
mod browser;
mod index;
mod kinds;
mod row;
#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::{BTreeMap, HashMap};
use std::io;

use askama::Template;

use self::advice::Advice;
use self::index::RowIndex;
use self::kinds::Kind;
use self::row::Row;
use self::timeline::{Bar, Timeline, WIDTH};
use super::markup::{Titles, printable};
use crate::model::{Run, TestResult, Verdict};

/// Rows beyond this number go in a `<noscript>`. A browser that runs scripts keeps that element as
/// plain text, which loads quickly, and the script builds rows from the text on demand.
const SHOWN: usize = 300;

/// How many failures start unfolded.
const UNFOLDED: usize = 10;

/// How many rows include the ends of their logs and their full messages.
const WITH_LOGS: usize = 2000;

/// In a chart with more Jobs than this, only Jobs that did not pass get a tooltip, up to this
/// number.
const TOOLTIPS: usize = 2000;

/// How many kinds of failure, and how many kinds of flaky test, are shown above the rows.
const KINDS: usize = 20;

/// How many tests or Jobs are shown as examples of a longer list.
const EXAMPLES: usize = 5;

pub fn write(run: &Run, out: &mut dyn io::Write) -> io::Result<()> {
    Page::of(run, &run.troubled()).write_into(out)
}

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    run: &'a Run,
    titles: Titles,
    index: RowIndex,
    /// The number of each test's kind, by the test's position in the run.
    kind_numbers: HashMap<usize, usize>,
    failures: Vec<Kind<'a>>,
    flaky: Vec<Kind<'a>>,
    quarantined: Vec<Kind<'a>>,
    timeline: Option<Timeline>,
}

impl<'a> Page<'a> {
    const STYLE: &'static str = include_str!("../../../templates/report.css");
    const SCRIPT: &'static str = include_str!("../../../templates/report.js");

    fn of(run: &'a Run, troubled: &'a [(usize, TestResult)]) -> Self {
        let kinds = Kind::all(troubled);
        let numbered =
            |kind: &Kind| kind.tests.iter().map(|&at| (at, kind.number)).collect::<Vec<_>>();
        let kind_numbers = kinds.iter().flat_map(numbered).collect();
        let (quarantined, kinds): (_, Vec<_>) = kinds.into_iter().partition(|it| it.quarantined);
        let (flaky, failures) = kinds.into_iter().partition(|it| it.verdict == Verdict::Flaky);
        let (titles, timeline, index) = (Titles::of(run), Timeline::of(run), RowIndex::of(run));
        Self { run, titles, index, kind_numbers, failures, flaky, quarantined, timeline }
    }

    /// The run's outcome in a word, and the verdict that gives the outcome its colour.
    fn outcome(&self) -> (String, Option<Verdict>) {
        match self.run.exit_code {
            Some(0) => ("passed".into(), Some(Verdict::Passed)),
            Some(1) => ("failed".into(), Some(Verdict::Failed)),
            Some(_) => ("incomplete".into(), Some(Verdict::Error)),
            None => (self.run.state.to_string(), None),
        }
    }

    /// The number of tests with each verdict that occurs, in the order of the rows.
    fn counts(&self) -> Vec<(String, usize)> {
        tally(self.index.keys.iter().map(|key| key.verdict))
    }

    fn case_counts(&self) -> String {
        in_words(self.index.case_verdicts.iter().copied().map(Some))
    }

    /// The row at position `place` on the page, counted from 0.
    fn row(&self, place: usize) -> Row<'a> {
        let (run, key) = (self.run, &self.index.keys[place]);
        let test = run.tests.at(key.position);
        let mut row = Row::new(&run.id, test, key.twin, self.titles, self.timeline.as_ref());
        let mut parts = self.index.parts.keys();
        row.part = row.test.part.as_ref().and_then(|own| parts.position(|name| name == own));
        (row.place, row.kind) = (place, self.kind_numbers.get(&key.position).copied());
        row
    }

    fn first_rows(&self) -> impl Iterator<Item = Row<'a>> {
        (0..SHOWN.min(self.run.tests.len())).map(|place| self.row(place))
    }

    fn later_rows(&self) -> impl Iterator<Item = Row<'a>> {
        (SHOWN..self.run.tests.len()).map(|place| self.row(place))
    }

    fn examples(&self, kind: &Kind) -> Vec<Row<'a>> {
        kind.tests.iter().take(EXAMPLES).map(|&at| self.row(self.index.places[at])).collect()
    }

    fn row_of(&self, bar: &Bar) -> Row<'a> {
        self.row(self.index.places[bar.test])
    }

    fn advice(&self) -> Vec<Advice> {
        self.timeline
            .as_ref()
            .map(|it| advice::of(it, |bar| self.row_of(bar).title))
            .unwrap_or_default()
    }

    fn tooltip(&self, bar: &Bar) -> String {
        let (title, verdict) = (self.row_of(bar).title, word(bar.verdict));
        let what = match bar.batched {
            0 => format!("{title}: {verdict}"),
            others if bar.stopped => {
                format!("{title} was running when its batch of {} timed out", others + 1)
            }
            others => format!("{title} and {others} more: {verdict}"),
        };
        let (starting, testing) = (took(bar.phases.starting()), took(bar.phases.testing()));
        if bar.on_worker {
            return format!("{what} (testing {testing})");
        }
        format!("{what} (starting {starting}, testing {testing})")
    }
}

/// Counts each verdict, most urgent first.
fn tally(verdicts: impl Iterator<Item = Option<Verdict>>) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    verdicts.for_each(|verdict| *counts.entry((urgency(verdict), verdict)).or_default() += 1);
    counts.into_iter().map(|((_, verdict), count)| (word(verdict), count)).collect()
}

/// Formats the counts, as in `1 failed, 20 passed`.
fn in_words(verdicts: impl Iterator<Item = Option<Verdict>>) -> String {
    let counts = tally(verdicts).into_iter().map(|(verdict, count)| format!("{count} {verdict}"));
    counts.collect::<Vec<_>>().join(", ")
}

/// The first 300 characters of a text.
fn brief(text: &str) -> String {
    let text = printable(text.trim());
    match text.char_indices().nth(300) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

fn needs_attention(verdict: Option<Verdict>) -> bool {
    urgency(verdict) <= urgency(Some(Verdict::Error))
}

/// The sort key of a verdict on the page. Lower values come first.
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

/// The page's word for a verdict, which is also the verdict's CSS class.
fn word(verdict: Option<Verdict>) -> String {
    verdict.map_or_else(|| "pending".into(), |verdict| verdict.to_string())
}

/// Kubernetes gives times in whole seconds, so a duration of zero means less than a second.
fn took(seconds: f64) -> String {
    if seconds > 0.0 { duration(seconds) } else { "<1s".into() }
}

/// Formats a duration with at most two units, as in `340ms`, `4.2s` and `3m 5s`.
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
