//! The terminal: messages for people on stderr, results on stdout, and signals.

mod command;
pub mod signals;
pub mod terminal;
mod workflow;

use std::collections::HashSet;
use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex, PoisonError};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;

pub use self::command::{command, remember_connection, shell_text};
pub use self::workflow::{Defused, is_github_actions};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BOLD: Style = Style::new().bold();

/// Writes to stderr without disturbing the progress bar. A closed stderr is not an error, so that
/// the run continues.
#[derive(Clone, Debug)]
pub struct Console {
    pub bar: ProgressBar,
    shown: Arc<Mutex<HashSet<String>>>,
}

impl Default for Console {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), shown: Arc::default() }
    }
}

impl Console {
    /// Writes whole lines, each with its newline. Users' text in them must be [`Printable`].
    pub fn write(&self, lines: &str) {
        if !lines.is_empty() {
            // The stream strips styles after this step, so a style could hide the start of a command.
            let plain =
                is_github_actions().then(|| anstream::adapter::strip_str(lines).to_string());
            let bytes = plain.as_deref().unwrap_or(lines).as_bytes();
            self.bar.suspend(|| _ = Defused::new(anstream::stderr()).write_all(bytes));
        }
    }

    /// Writes workflow commands for GitHub Actions.
    pub fn annotate(&self, commands: &str) {
        self.bar.suspend(|| _ = io::stderr().write_all(commands.as_bytes()));
    }

    pub fn note(&self, message: impl Display) {
        self.write(&format!("{}\n", Printable(&message.to_string())));
    }

    /// Shows a line of progress, unless it has been shown before.
    pub fn note_once(&self, message: &str) {
        if self.is_new(message) {
            self.note(message);
        }
    }

    fn is_new(&self, message: &str) -> bool {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned())
    }

    /// Shows each distinct warning once.
    pub fn warn(&self, message: impl Display) {
        let message = message.to_string();
        if self.is_new(&message) {
            self.write(&format!("{DOUBTFUL}warning:{DOUBTFUL:#} {}\n", Printable(&message)));
        }
    }

    pub fn error(&self, error: &anyhow::Error) {
        let lines: Vec<String> =
            format!("{error:#}").lines().map(|line| Printable(line).to_string()).collect();
        self.write(&format!("{BAD}error:{BAD:#} {}\n", lines.join("\n")));
    }
}

/// Writes to stdout. A reader that has gone away, as `head` does, is not an error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(Defused::new(io::stdout().lock()));
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Besides control characters, these are the characters that reverse the direction of the text after them.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays text with control characters escaped, so that the text stays on one line and cannot
/// send escape sequences to the terminal.
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            c if c.is_control() => c.escape_debug().fmt(f),
            c if is_unprintable(c) => c.escape_unicode().fmt(f),
            c => f.write_char(c),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_left_alone() {
        let shown = Printable("a\x1b[2J\r\n\t\u{9b}\u{202e} \"é\\ 日本").to_string();
        assert_eq!(shown, r#"a\u{1b}[2J\r\n\t\u{9b}\u{202e} "é\ 日本"#);
    }
}
