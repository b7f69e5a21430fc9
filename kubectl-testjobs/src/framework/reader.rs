//! Reading a log of any size for a framework's reports.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::BufRead;

use jiff::Timestamp;

use super::Reported;
use super::shares::{LogShare, Shares};

/// The last part of a line has at least this many of its bytes, and no part over twice as many.
const PART: usize = 128 * 1024;

/// One framework's reading of a log.
pub(super) trait Parser: Send + Sync {
    /// A line with no line ending. Of a very long line this is the end, where a report would be.
    fn line(&mut self, line: &str);

    /// An earlier part of a very long line.
    fn part(&mut self, _text: &str) {}

    /// The position in [`Selection::names`] of the test that the last line was from or about.
    fn owner(&self) -> Option<usize> {
        None
    }

    /// Names each test of which the last line brought news, such as that it failed.
    fn news(&self, of: &mut dyn FnMut(usize)) {
        self.owner().into_iter().for_each(of);
    }

    /// The last line, which has an owner, as people should see it, if they should.
    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        Some(line.into())
    }

    /// The end of the log for people, if lines that are not for them would crowd it.
    fn tail(&self) -> Option<String> {
        None
    }

    /// What the user should hear once, whatever the verdicts.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// One for each test of the selection.
    fn finish(self: Box<Self>) -> Vec<Reported>;
}

/// What a log says of the tests that its process was asked to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// One for each test, in the order asked.
    pub reports: Vec<Reported>,
    /// Likewise.
    pub shares: Vec<LogShare>,
    pub warnings: Vec<String>,
    /// When the log's last line was written, by its node's clock.
    pub last_line_at: Option<Timestamp>,
}

/// Finds the framework's reports in a log as it streams by, in bounded memory.
pub struct Reader {
    parser: Box<dyn Parser>,
    asked: Vec<usize>,
    shares: Shares,
    line: Vec<u8>,
    /// Where the line began, and how many of its bytes have been passed on.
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
        let parser = parser(selection);
        Self { parser, asked, shares, line: Vec::new(), start: 0, passed_on: 0, now: None }
    }

    /// Says when the next bytes were written. Stdout and stderr are not quite in step, and the
    /// later time is the safe one.
    pub fn advance_to(&mut self, at: Option<Timestamp>) {
        self.now = self.now.max(at);
    }

    /// Takes the next bytes, cut anywhere.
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

    /// The end of the log so far for people, where that is not simply its last lines.
    pub fn tail(&self) -> Option<String> {
        self.parser.tail()
    }

    /// One for each selector that the reader was made with, in that order.
    pub fn finish(mut self) -> Reading {
        if !self.line.is_empty() {
            self.end_line();
        }
        let warnings = self.parser.warnings();
        let reports = self.parser.finish();
        let shares = self.shares.finish(&self.asked, &reports);
        Reading { reports, shares, warnings, last_line_at: self.now }
    }

    fn end_line(&mut self) {
        let text = String::from_utf8_lossy(&self.line);
        let line = text.trim_end_matches(['\n', '\r']);
        let end = self.start + (self.passed_on + self.line.len()) as u64;
        self.parser.line(line);
        if let Some(test) = self.parser.owner() {
            self.shares.add(test, [self.start, end], self.parser.readable(line).as_deref());
        }
        self.parser.news(&mut |test| self.shares.date(test, self.now));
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
    /// Each test once, in the order asked.
    names: Vec<String>,
    positions: HashMap<String, usize>,
    /// The position of each selector, since two iterations of a test share a name.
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

    /// A blank state for each test.
    pub fn states<T: Default>(&self) -> Vec<T> {
        self.names.iter().map(|_| T::default()).collect()
    }

    /// Turns what is known of each test into an answer for each selector. One execution is no
    /// verdict for two iterations, so only the first of a name gets it.
    pub fn answers(&self, reports: impl IntoIterator<Item = Reported>) -> Vec<Reported> {
        let mut reports: Vec<_> = reports.into_iter().map(Some).collect();
        self.asked.iter().map(|&test| reports[test].take().unwrap_or(Reported::Nothing)).collect()
    }

    /// The answers for a process that did not reach its end, where no report can be relied on.
    pub fn interrupted_at(&self, suspect: Option<usize>) -> Vec<Reported> {
        let report =
            |test| if Some(test) == suspect { Reported::Started } else { Reported::Nothing };
        self.answers((0..self.names.len()).map(report))
    }
}
