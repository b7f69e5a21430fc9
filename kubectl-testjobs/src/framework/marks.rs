//! The lines that scripts of ours write to a log, such as `[testjobs 5f3a9c01] PASSED 2 0.0013s`.

use serde::de::DeserializeOwned;

use super::{Listed, counted};

/// Our scripts' exit code when nothing went wrong but the failures that they reported.
pub const ONLY_FAILURES: i32 = 86;

const OPENING: &str = "[testjobs ";
const TOKEN_BYTES: usize = 8;

pub struct Mark<'a> {
    /// Output that did not end its line.
    pub before: &'a str,
    pub word: &'a str,
    pub text: &'a str,
}

/// Each process draws a token, and writes a mark before any of the suite's code runs. So a mark
/// with another token than the first is something that a test printed.
#[derive(Default)]
pub struct Marks {
    prefix: Option<String>,
}

impl Marks {
    pub fn find<'a>(&mut self, line: &'a str) -> Option<Mark<'a>> {
        if self.prefix.is_none() {
            let (token, _) = line.rsplit_once(OPENING)?.1.split_once("] ")?;
            let valid = token.len() == TOKEN_BYTES && token.bytes().all(|b| b.is_ascii_hexdigit());
            self.prefix = valid.then(|| format!("{OPENING}{token}] "));
        }
        let (before, rest) = line.split_once(self.prefix.as_deref()?)?;
        let (word, text) = first_word(rest);
        Some(Mark { before, word, text })
    }
}

/// The tests in a listing's marks of this `word`, held to the count in its `LISTED`.
pub(super) fn listed<T: DeserializeOwned>(
    log: &str,
    word: &str,
    tests: impl Fn(T) -> Vec<Listed>,
) -> Result<Vec<Listed>, String> {
    let (mut marks, mut listed, mut count) = (Marks::default(), Vec::new(), None);
    for mark in log.lines().filter_map(|line| marks.find(line)) {
        if mark.word == word {
            let value = serde_json::from_str(mark.text).map_err(|_| "a line of it is damaged")?;
            listed.extend(tests(value));
        } else if mark.word == "LISTED" {
            count = mark.text.trim_matches('"').parse().ok();
        }
    }
    counted(listed, count)
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
