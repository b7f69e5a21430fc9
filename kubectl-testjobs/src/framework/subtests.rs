//! Collects the subtests of one Go test as its cases.

use std::collections::HashMap;
use std::time::Duration;

use super::Status;
use super::cases::{MAX_CASES, NAME_BYTES};
use super::output::Output;
use crate::model::{Case, Verdict};

#[derive(Default)]
pub struct Subtests {
    ended: Vec<Case>,
    /// The subtests that have begun and not ended, by full name, such as `TestCart/db/empty`.
    open: HashMap<String, Open>,
    /// The subtest whose output is arriving.
    current: Option<String>,
}

#[derive(Default)]
struct Open {
    /// Holds only the subtest's message.
    output: Output,
    has_failed_child: bool,
}

impl Subtests {
    pub fn begin(&mut self, name: &str) {
        if self.open.len() < MAX_CASES {
            self.open.insert(shortened(name).to_owned(), Open::default());
        }
    }

    /// Records that the output which follows is that of the test or subtest `name`.
    pub fn switch_to(&mut self, name: &str) {
        self.current = self.open.get_key_value(shortened(name)).map(|(name, _)| name.clone());
    }

    pub fn set_message(&mut self, line: &str) {
        if let Some(open) = self.current.as_ref().and_then(|name| self.open.get_mut(name)) {
            open.output.set_message(line);
        }
    }

    pub fn end(&mut self, name: &str, status: Status, duration: Option<Duration>) {
        let name = shortened(name);
        let own = self.open.remove(name).unwrap_or_default();
        if status == Status::Failed {
            for (slash, _) in name.match_indices('/') {
                if let Some(parent) = self.open.get_mut(&name[..slash]) {
                    parent.has_failed_child = true;
                }
            }
            // Go fails every parent of a failed subtest, which is no second failure.
            if own.has_failed_child && !own.output.has_message() {
                return;
            }
            // Past the limit, one failure is still kept, so that a retry cannot hide it.
            if self.ended.len() == MAX_CASES {
                self.ended.pop_if(|last| last.verdict != Verdict::Failed);
            }
        }
        if self.ended.len() < MAX_CASES {
            self.ended.push(Case {
                message: own.output.message().filter(|_| status != Status::Passed).map(Into::into),
                duration_seconds: duration.map(|duration| duration.as_secs_f64()),
                ..Case::new(name, status.into())
            });
        }
    }

    pub fn into_cases(self) -> Vec<Case> {
        self.ended
    }
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(NAME_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_past_the_limit_is_kept() {
        let mut subtests = Subtests::default();
        (0..=MAX_CASES).for_each(|_| subtests.end("TestA/row", Status::Passed, None));
        subtests.end("TestA/db", Status::Failed, None);
        subtests.end("TestA/row", Status::Passed, None);
        let cases = subtests.into_cases();
        assert_eq!((cases.len(), cases[MAX_CASES - 1].verdict), (MAX_CASES, Verdict::Failed));
    }
}
