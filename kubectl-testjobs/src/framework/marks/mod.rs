//! Reads marks: the lines that testjobs' scripts write to a log, such as
//! `[testjobs 5f3a9c01] PASSED 2 0.0013s`.
//!
//! Every script in a pod writes this one format: a token, a word and some text. The token tells a
//! script's own lines from what tests print, and from the lines of other scripts.

mod listing;
mod log;
mod sections;
mod split;
#[cfg(test)]
mod tests;

pub use self::listing::problem;
pub(super) use self::listing::{is_ordered, listed, unloadable};
pub(super) use self::log::Log;
pub use self::split::{MarkSplitter, Span};

/// The scripts' exit code when nothing went wrong besides the reported test failures.
pub const ONLY_FAILURES: i32 = 86;

pub const OPENING: &str = "[testjobs ";

/// The length of the token of a script that reports on tests.
const TOKEN_BYTES: usize = 8;

/// A log line that holds a mark.
pub struct MarkLine<'a> {
    /// Output without a final newline that came before the mark.
    pub before: &'a str,
    pub token: &'a str,
    pub word: &'a str,
    pub text: &'a str,
}

impl<'a> MarkLine<'a> {
    /// The first mark in `line` whose token is accepted.
    pub fn find(line: &'a str, accepts: impl Fn(&str) -> bool) -> Option<Self> {
        line.match_indices(OPENING).find_map(|(at, _)| {
            let (token, rest) = first_word(&line[at + OPENING.len()..]);
            let token = token.strip_suffix(']').filter(|token| accepts(token))?;
            let (word, text) = first_word(rest);
            Some(Self { before: &line[..at], token, word, text })
        })
    }
}

/// The text that begins each mark with this token.
pub fn prefix(token: &str) -> String {
    format!("{OPENING}{token}] ")
}

/// Finds the marks in one process's log. The process draws a random token and writes its first mark
/// before any test code runs. So a later mark with a different token was printed by a test, and is
/// ignored.
#[derive(Default)]
struct MarkReader {
    token: Option<String>,
}

impl MarkReader {
    fn find<'a>(&mut self, line: &'a str) -> Option<MarkLine<'a>> {
        let mark = MarkLine::find(line, |token| match &self.token {
            Some(own) => token == own,
            None => token.len() == TOKEN_BYTES && token.bytes().all(|it| it.is_ascii_hexdigit()),
        })?;
        self.token.get_or_insert_with(|| mark.token.to_owned());
        Some(mark)
    }
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
