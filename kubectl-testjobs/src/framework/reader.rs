//! Reads a framework's reports from a log of any size.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::BufRead;

use jiff::Timestamp;

use super::Reported;
use super::shares::{LogShare, Shares};
use super::timing::{Change, Timing};

/// A very long line is passed to the parser in parts. The last part has at least this many bytes,
/// and no part has more than twice as many.
const PART: usize = 128 * 1024;

/// Parses the log of one framework process, line by line.
pub(super) trait Parser: Send + Sync {
    /// Takes a line without its line ending. For a very long line this is the last part, where a
    /// report would be.
    fn line(&mut self, line: &str);

    /// Takes an earlier part of a very long line.
    fn part(&mut self, _text: &str) {}

    /// The position in [`Selection::names`] of the test that the last line was from or about.
    fn owner(&self) -> Option<usize> {
        None
    }

    /// Calls `of` with each test that the last line said something new about, such as that the test
    /// failed.
    fn updated(&self, of: &mut dyn FnMut(usize)) {
        self.owner().into_iter().for_each(of);
    }

    /// Returns the tests that began, paused or ended in the last line. Ordinary output is not a
    /// change.
    fn take_changes(&mut self) -> Vec<Change> {
        Vec::new()
    }

    /// The last line as it should appear in its owner's output, or `None` to hide the line.
    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        Some(line.into())
    }

    /// The end of the log to show to users, if frames would crowd out the real output.
    fn tail(&self) -> Option<String> {
        None
    }

    fn notes(&self) -> Notes {
        Notes::default()
    }

    /// Returns one result for each selector.
    fn finish(self: Box<Self>) -> Vec<Reported>;
}

/// What a log says about its process, and not about any one test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    /// Warnings to show the user once, whatever the verdicts are.
    pub warnings: Vec<String>,
    /// A fault of the project that no test has caused, such as an obsolete snapshot.
    pub problem: Option<String>,
}

impl Notes {
    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// What a log says about the tests that its process was asked to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// One result for each selector, in the order of the selectors.
    pub reports: Vec<Reported>,
    /// Each selector's part of the log, in the same order.
    pub shares: Vec<LogShare>,
    pub notes: Notes,
    /// When the log's last line was written, by the node's clock.
    pub last_line_at: Option<Timestamp>,
}

/// Finds the framework's reports in a log as it streams by, in bounded memory.
pub struct Reader {
    parser: Box<dyn Parser>,
    asked: Vec<usize>,
    shares: Shares,
    timing: Timing,
    line: Vec<u8>,
    /// The offset of the current line in the log, and how many of the line's bytes the parser
    /// already has.
    start: u64,
    passed_on: usize,
    now: Option<Timestamp>,
}

impl Reader {
    pub(super) fn new(
        selection: Selection,
        parser: impl FnOnce(Selection) -> Box<dyn Parser>,
    ) -> Self {
        let (asked, shares) = (selection.asked.clone(), Shares::new(selection.names.len()));
        let timing = Timing::new(selection.names.len());
        let parser = parser(selection);
        Self { parser, asked, shares, timing, line: Vec::new(), start: 0, passed_on: 0, now: None }
    }

    /// Sets the time at which the next bytes were written. Time never goes back: stdout and stderr
    /// are slightly out of step, and the later time is the safe choice.
    pub fn advance_to(&mut self, at: Option<Timestamp>) {
        self.now = self.now.max(at);
    }

    /// Takes the next bytes of the log, which may be split anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        for mut chunk in bytes.chunks(PART / 2) {
            while chunk.read_until(b'\n', &mut self.line).is_ok_and(|read| read > 0) {
                if self.line.ends_with(b"\n") {
                    self.end_line();
                } else if self.line.len() > PART + PART / 2 {
                    self.pass_on_part();
                }
            }
        }
    }

    /// The end of the log to show to users, if that differs from the log's last lines.
    pub fn tail(&self) -> Option<String> {
        self.parser.tail()
    }

    /// When a test last began, continued or ended, by the node's clock.
    pub fn last_progress_at(&self) -> Option<Timestamp> {
        self.timing.last_progress_at
    }

    /// Returns a result for each of the reader's selectors, in their order.
    pub fn finish(mut self) -> Reading {
        if !self.line.is_empty() {
            self.end_line();
        }
        let notes = self.parser.notes();
        let reports = self.parser.finish();
        let shares = self.shares.finish(&self.asked, &reports, &self.timing);
        Reading { reports, shares, notes, last_line_at: self.now }
    }

    fn end_line(&mut self) {
        let text = String::from_utf8_lossy(&self.line);
        let line = text.trim_end_matches(['\n', '\r']);
        let end = self.start + (self.passed_on + self.line.len()) as u64;
        self.parser.line(line);
        if let Some(test) = self.parser.owner() {
            self.shares.add(test, [self.start, end], self.parser.readable(line).as_deref());
        }
        self.parser.updated(&mut |test| self.shares.date(test, self.now));
        for change in self.parser.take_changes() {
            self.timing.apply(change, self.now);
        }
        (self.start, self.passed_on) = (end, 0);
        self.line.clear();
    }

    fn pass_on_part(&mut self) {
        let most = self.line.len() - PART;
        let starts_character = |&at: &usize| self.line[at] & 0xC0 != 0x80;
        let cut = (most - 3..=most).rfind(starts_character).unwrap_or(most);
        self.parser.part(&String::from_utf8_lossy(&self.line[..cut]));
        self.line.drain(..cut);
        self.passed_on += cut;
    }
}

/// The tests that a process was asked to run.
#[derive(Clone)]
pub(super) struct Selection {
    /// Each test once, in the order of the selectors.
    names: Vec<String>,
    positions: HashMap<String, usize>,
    /// The position in `names` of each selector. Two iterations of a test share a name.
    asked: Vec<usize>,
}

impl Selection {
    pub fn new(selectors: &[&str]) -> Self {
        let mut names = Vec::new();
        let mut positions = HashMap::new();
        let position = |&selector: &&str| {
            *positions.entry(selector.to_owned()).or_insert_with(|| {
                names.push(selector.to_owned());
                names.len() - 1
            })
        };
        let asked = selectors.iter().map(position).collect();
        Self { names, positions, asked }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The position in [`Self::names`] of each selector.
    pub fn asked(&self) -> &[usize] {
        &self.asked
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// A default state for each test.
    pub fn states<T: Default>(&self) -> Vec<T> {
        self.names.iter().map(|_| T::default()).collect()
    }

    /// Turns a result for each test into a result for each selector. One execution cannot judge two
    /// iterations of a test, so only the first selector with a name gets the result.
    pub fn per_selector(&self, reports: impl IntoIterator<Item = Reported>) -> Vec<Reported> {
        let mut reports: Vec<_> = reports.into_iter().map(Some).collect();
        self.asked.iter().map(|&test| reports[test].take().unwrap_or(Reported::Nothing)).collect()
    }
}
