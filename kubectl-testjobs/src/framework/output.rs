//! Keeps the end of a test's output, and parses numbers in a framework's lines.

use std::time::Duration;

use super::{Report, Reported, Status};
use crate::model::Origin;

pub(super) const OUTPUT_BYTES: usize = 4 * 1024;
pub(super) const MESSAGE_BYTES: usize = 500;

/// The end of one test's output, and the line that best explains why the test did not pass.
#[derive(Clone, Default)]
pub(super) struct Output {
    tail: String,
    message: Option<String>,
}

impl Output {
    pub fn push(&mut self, line: &str) {
        push_line(&mut self.tail, line);
    }

    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// Whether `text` can be added without dropping earlier output.
    pub fn has_room_for(&self, text: &str) -> bool {
        self.tail.is_empty() || self.tail.len() + text.len() < OUTPUT_BYTES
    }

    pub fn has_message(&self) -> bool {
        self.message.is_some()
    }

    pub fn set_message(&mut self, text: &str) {
        if let Some(line) = text.lines().map(str::trim).find(|line| !line.is_empty()) {
            self.message = Some(line[..line.floor_char_boundary(MESSAGE_BYTES)].to_owned());
        }
    }

    pub fn tail(&self) -> Option<String> {
        let tail = last_bytes(&self.tail, OUTPUT_BYTES).trim_matches('\n');
        (!tail.is_empty()).then(|| tail.to_owned())
    }

    pub fn report(self, status: Status, duration: Option<Duration>) -> Reported {
        Reported::Ended(self.into_report(status, duration))
    }

    pub fn unconfirmed(self, status: Status, duration: Option<Duration>) -> Reported {
        Reported::Unconfirmed(self.into_report(status, duration))
    }

    fn into_report(self, status: Status, duration: Option<Duration>) -> Report {
        Report {
            cases: Vec::new(),
            cases_say_all: false,
            origin: Origin::default(),
            status,
            duration,
            output: self.tail().filter(|_| status == Status::Failed),
            message: self.message.filter(|_| status != Status::Passed),
        }
    }
}

/// Appends a line to `tail`, and drops the start of `tail` when it grows well past [`OUTPUT_BYTES`].
pub(super) fn push_line(tail: &mut String, line: &str) {
    tail.push_str(last_bytes(line, OUTPUT_BYTES));
    tail.push('\n');
    if tail.len() > 2 * OUTPUT_BYTES {
        *tail = last_bytes(tail, OUTPUT_BYTES).to_owned();
    }
}

pub(super) fn last_bytes(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

pub(super) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

/// The number that `text` begins with.
pub(super) fn leading_number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
