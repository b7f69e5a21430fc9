//! A test's result from those of its cases.

use std::time::Duration;

use super::output::Output;
use super::{Reported, Status};
use crate::model::{Case, Verdict};

/// The most cases that one test may have.
pub const MAX_CASES: usize = 100_000;
pub const NAME_BYTES: usize = 1000;

/// The cases of one test, as its report arrives.
#[derive(Clone, Default)]
pub struct Cases {
    all: Vec<Case>,
    output: Output,
    failed: bool,
    failed_outside: bool,
    too_many: bool,
}

impl Cases {
    /// `message` says why it did not pass, and `details` is its stack and output.
    pub fn add(
        &mut self,
        name: &str,
        status: Status,
        duration: Option<Duration>,
        message: Option<&str>,
        details: &str,
    ) {
        let name = &name[..name.floor_char_boundary(NAME_BYTES)];
        let mut own = Output::default();
        own.set_message(message.unwrap_or_default());
        if status == Status::Failed {
            self.note_failure(
                &own.message().map_or(name.to_owned(), |why| format!("{name}: {why}")),
                details,
            );
        }
        self.too_many |= self.all.len() == MAX_CASES;
        if !self.too_many {
            self.all.push(Case {
                name: name.to_owned(),
                verdict: status.into(),
                message: own.message().filter(|_| status != Status::Passed).map(str::to_owned),
                duration_seconds: duration.map(|duration| duration.as_secs_f64()),
                quarantined: false,
            });
        }
    }

    /// A failure outside any case, as of a hook or of a file that does not load.
    pub fn fail(&mut self, message: &str, details: &str) {
        self.failed_outside = true;
        self.note_failure(message, details);
    }

    fn note_failure(&mut self, message: &str, details: &str) {
        if !std::mem::replace(&mut self.failed, true) {
            self.output.set_message(message);
        }
        // The first failure is the likeliest cause, so later ones must not crowd it out.
        if self.output.has_room_for(details) {
            details.lines().for_each(|line| self.output.push(line));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && !self.failed
    }

    /// For a test whose report is whole. With no `duration`, it is that of its cases.
    pub fn ended(self, duration: Option<Duration>) -> Reported {
        let any = |verdict| self.all.iter().any(|case| case.verdict == verdict);
        let status = if self.failed {
            Status::Failed
        } else if self.too_many {
            return Reported::Unusable(format!(
                "its report is over the limit of {MAX_CASES} cases"
            ));
        } else if self.all.is_empty() {
            return Reported::Unusable("its report is empty: it has no test case".into());
        } else if any(Verdict::Flaky) {
            Status::Flaky
        } else if any(Verdict::Passed) {
            Status::Passed
        } else {
            Status::Skipped
        };
        let seconds = self.all.iter().filter_map(|case| case.duration_seconds).reduce(|a, b| a + b);
        let duration = duration.or_else(|| Duration::try_from_secs_f64(seconds?).ok());
        match self.output.report(status, duration) {
            Reported::Ended(report) => Reported::Ended(super::Report {
                cases: self.all,
                cases_say_all: !self.failed_outside && !self.too_many,
                ..report
            }),
            other => other,
        }
    }

    /// For a test whose report broke off. A failure so far stands, and otherwise it is `instead`.
    pub fn cut_short(self, instead: Reported) -> Reported {
        if self.failed { Self { failed_outside: true, ..self }.ended(None) } else { instead }
    }
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        match status {
            Status::Passed => Self::Passed,
            Status::Flaky => Self::Flaky,
            Status::Failed => Self::Failed,
            Status::Skipped => Self::Skipped,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::framework::Status::{Failed, Flaky, Passed, Skipped};

    fn cases(statuses: &[Status]) -> Cases {
        let mut cases = Cases::default();
        for &status in statuses {
            cases.add("a", status, None, Some("why"), "stack");
        }
        cases
    }

    #[test]
    fn a_test_is_as_good_as_its_worst_case() {
        for (statuses, expected) in [
            (&[Passed, Skipped][..], Passed),
            (&[Skipped, Skipped], Skipped),
            (&[Passed, Flaky], Flaky),
            (&[Flaky, Failed, Passed], Failed),
        ] {
            let Reported::Ended(report) = cases(statuses).ended(None) else {
                panic!("{statuses:?}")
            };
            assert_eq!((report.status, report.cases.len()), (expected, statuses.len()));
        }
    }

    #[test]
    fn no_case_or_too_many_is_no_pass_and_says_which() {
        for (count, why) in [(0, "is empty"), (MAX_CASES + 1, "over the limit")] {
            let reported = cases(&vec![Passed; count]).ended(None);
            assert!(matches!(reported, Reported::Unusable(text) if text.contains(why)));
        }
    }

    #[test]
    fn a_report_that_breaks_off_keeps_only_a_failure() {
        assert_eq!(cases(&[Passed]).cut_short(Reported::Started), Reported::Started);
        let Reported::Ended(report) = cases(&[Failed]).cut_short(Reported::Started) else {
            panic!()
        };
        assert_eq!(
            (report.message.as_deref(), report.output.as_deref()),
            (Some("a: why"), Some("stack"))
        );
    }
}
