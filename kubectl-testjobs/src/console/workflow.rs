//! Keeps users' text from becoming a workflow command of GitHub Actions. Its runner takes a line that
//! begins with `::` for a command, and `##[` anywhere in a line.

use std::io::{self, Write};

pub fn is_github_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true")
}

/// Under GitHub Actions, escapes the character that would complete the start of a command. The escape
/// is that of JSON, so JSON keeps its meaning.
pub struct Defused<W> {
    out: W,
    is_needed: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The line so far has nothing that the runner would not trim.
    Blank,
    Colon,
    /// How many `#` the line ends in, up to two.
    Hashes(u8),
}

impl<W: Write> Defused<W> {
    pub fn new(out: W) -> Self {
        Self { out, is_needed: is_github_actions(), state: State::Blank }
    }
}

impl<W: Write> Write for Defused<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_needed {
            return self.out.write(bytes);
        }
        let mut safe = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            match (self.state, byte) {
                (State::Colon, b':') | (State::Hashes(2), b'[') => write!(safe, "\\u{byte:04x}")?,
                _ => safe.push(byte),
            }
            self.state = match (self.state, byte) {
                (_, b'\n' | b'\r') => State::Blank,
                (State::Blank, b':') => State::Colon,
                // Some white space is not ASCII.
                (State::Blank, _) if !byte.is_ascii_graphic() => State::Blank,
                (State::Hashes(count), b'#') => State::Hashes(2.min(count + 1)),
                (_, byte) => State::Hashes(u8::from(byte == b'#')),
            };
        }
        self.out.write_all(&safe).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_survives_however_the_text_is_split_and_other_text_stays() {
        let text = "::a\n \t\u{a0}::b\r::c\nx::y ###[d] #[e]\n";
        let expected = ":\\u003aa\n \t\u{a0}:\\u003ab\r:\\u003ac\nx::y ###\\u005bd] #[e]\n";
        for size in 1..5 {
            let mut defused = Defused { out: Vec::new(), is_needed: true, state: State::Blank };
            text.as_bytes().chunks(size).for_each(|it| defused.write_all(it).unwrap());
            assert_eq!(String::from_utf8(defused.out).unwrap(), expected);
        }
    }
}
