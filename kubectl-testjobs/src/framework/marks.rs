//! The lines that scripts of ours write to a log, such as `[testjobs 5f3a9c01] PASSED 2 0.0013s`.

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

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
