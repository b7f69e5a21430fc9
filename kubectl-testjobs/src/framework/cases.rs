//! Combines the results of a test's cases into the result of the test.

use std::time::Duration;

use super::output::Output;
use super::{Reported, Status};
use crate::model::{Case, Origin, Verdict};

/// The most cases that one test may have.
pub const MAX_CASES: usize = 100_000;
pub const NAME_BYTES: usize = 1000;

/// Collects the cases of one test while its report is read.
#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Cases {
    all: Vec<Case>,
    output: Output,
    failed: bool,
    failed_outside: bool,
    too_many: bool,
    may_be_partial: bool,
}

impl Cases {
    /// `message` says why the case did not pass. `details` holds the case's stack and output.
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
                message: own.message().filter(|_| status != Status::Passed).map(str::to_owned),
                duration_seconds: duration.map(|duration| duration.as_secs_f64()),
                ..Case::new(name, status.into())
            });
        }
    }

    /// Records where the case that was added last is defined.
    pub fn locate_last(&mut self, origin: Origin) {
        if let Some(case) = self.all.last_mut().filter(|_| !self.too_many) {
            case.origin = origin;
        }
    }

    /// Records a failure outside any case, such as a failed hook or a file that does not load.
    pub fn fail(&mut self, message: &str, details: &str) {
        self.failed_outside = true;
        self.note_failure(message, details);
    }

    /// Records that a failure may have kept other cases from running, or made them skip.
    pub fn doubt_completeness(&mut self) {
        self.may_be_partial = true;
    }

    fn note_failure(&mut self, message: &str, details: &str) {
        if !std::mem::replace(&mut self.failed, true) {
            self.output.set_message(message);
        }
        // The first failure is the likeliest cause, so later failures must not crowd out its
        // details.
        if self.output.has_room_for(details) {
            details.lines().for_each(|line| self.output.push(line));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && !self.failed
    }

    /// The result of a test whose report is complete. `duration` defaults to the sum of the cases'
    /// durations.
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
                cases_say_all: !(self.failed_outside || self.too_many || self.may_be_partial),
                ..report
            }),
            other => other,
        }
    }

    /// The result of a test whose report is incomplete: a failure if one was seen, otherwise
    /// `instead`.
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
    fn a_test_has_the_status_of_its_worst_case() {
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
    fn a_report_with_no_cases_or_too_many_is_unusable() {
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
