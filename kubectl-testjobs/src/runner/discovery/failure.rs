//! Explains why a listing command failed.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use crate::framework::marks;
use crate::inspect::without_marks;
use crate::model::{Cause, Reason, TestResult};

/// One broken import can fail every file of a suite.
const MAX_FILES_NAMED: usize = 5;

/// The line with which pytest begins the traceback of a test file or a conftest.
static PYTEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:_+ ERROR collecting (.+?) _+|\w+ while loading conftest '(.+)'\.)$")
        .expect("a valid pattern")
});

/// An error of the Go compiler, such as `./cart_test.go:7:2: undefined: total`.
static GO_ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(\S+\.go):\d+:\d+: (.+)$").expect("a valid pattern"));

/// How many lines of a worker's log are shown.
const TAIL_LINES: usize = 50;

/// The message for a listing `command` that did not pass, and printed `log`.
pub fn explain(command: &TestResult, log: &str) -> String {
    let reason = command.reason.as_ref().filter(|reason| !reason.repeats_the_verdict());
    let cause: Vec<&str> =
        reason.map(Reason::as_str).into_iter().chain(command.message.as_deref()).collect();
    let cause = cause.join(": ");
    let tail = command.attempts.last().and_then(|attempt| attempt.log_tail.as_deref());
    let tail = tail.unwrap_or_default();
    let why = match reason {
        Some(Reason::SetupFailed) => return message(&cause, "the set-up's", tail),
        _ if let Some(files) = files_that_do_not_load(log) => files,
        Some(reason) if kept_pod_from_starting(reason) => format!("the pod did not start: {cause}"),
        _ => format!("the command `{}` failed: {cause}", command.name),
    };
    message(&why, "the listing's", tail)
}

/// The message for a worker whose set-up failed with this cause, and printed `log`.
pub fn explain_setup(cause: &Cause, log: &str) -> String {
    message(&format!("{}: {}", cause.reason, cause.message), "the set-up's", &tail(log))
}

/// The message for a worker's listing that printed `log`, if the log or the exit code shows a failure.
pub fn explain_on_worker(log: &str, exit_code: Option<i32>) -> Option<String> {
    let exited = exit_code.map(|code| format!("the listing command exited with code {code}"));
    let exited = exited.or_else(|| marks::problem(log));
    Some(message(&files_that_do_not_load(log).or(exited)?, "the listing's", &tail(log)))
}

fn tail(log: &str) -> String {
    let lines: Vec<&str> = log.lines().rev().take(TAIL_LINES).collect();
    lines.into_iter().rev().flat_map(|line| line.chars().take(1000).chain(['\n'])).collect()
}

fn message(why: &str, whose: &str, tail: &str) -> String {
    let mut text = format!("cannot list the tests: {why}");
    let tail = without_marks(tail.as_bytes());
    if !tail.trim_ascii().is_empty() {
        _ = write!(text, "\nThe end of {whose} log:\n{}", String::from_utf8_lossy(&tail));
    }
    text
}

fn files_that_do_not_load(log: &str) -> Option<String> {
    let errors = Some(load_errors(log)).filter(|errors| !errors.is_empty())?;
    let named = errors.iter().take(MAX_FILES_NAMED);
    let mut text: String =
        named.flat_map(|(file, error)| [file, " does not load: ", error, "\n"]).collect();
    if let Some(more @ 1..) = errors.len().checked_sub(MAX_FILES_NAMED) {
        _ = writeln!(text, "{more} more of the files cannot be loaded.");
    }
    Some(text + "Fix the error, or choose other files, as in `kubectl testjobs run PATH`.")
}

/// Whether the listing ended before its command was tried.
fn kept_pod_from_starting(reason: &Reason) -> bool {
    match reason {
        Reason::FailedCreate
        | Reason::ImagePull
        | Reason::WrongPlatform
        | Reason::InitFailed
        | Reason::SourceFailed
        | Reason::StartTimeout
        | Reason::Unschedulable
        | Reason::SchedulingGated
        | Reason::Suspended
        | Reason::Quota
        | Reason::Unavailable
        | Reason::Unanswered
        | Reason::NoPod
        | Reason::Starting => true,
        Reason::Other(word) => ["CreateContainer", "FailedMount", "FailedAttach", "OutOf"]
            .iter()
            .any(|start| word.starts_with(start)),
        _ => false,
    }
}

/// Each file that `log` reports as not loading, with its error.
fn load_errors(log: &str) -> Vec<(&str, &str)> {
    let mut errors: Vec<(&str, &str)> = Vec::new();
    for line in log.lines() {
        if let Some(found) = PYTEST_FILE.captures(line) {
            errors.push((found.extract::<1>().1[0], ""));
        } else if let Some(found) = GO_ERROR.captures(line) {
            errors.push(found.extract::<2>().1.into());
        } else if let Some((_, error)) = errors.last_mut()
            && let Some(exception) = line.strip_prefix("E   ").filter(|it| is_exception(it))
        {
            // Of chained exceptions, the last is the one that ended the import.
            *error = exception;
        }
    }
    errors.retain(|(_, error)| !error.is_empty());
    errors.dedup_by_key(|(file, _)| *file);
    errors
}

/// Whether a line of a Python traceback names an exception, unlike the source lines around it.
fn is_exception(line: &str) -> bool {
    let name = line.split(':').next().unwrap_or_default();
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_that_does_not_load_is_named_with_its_error() {
        let conftest = "ImportError while loading conftest '/tmp/conftest.py'.
conftest.py:1: in <module>
    import nope
E   ModuleNotFoundError: No module named 'nope'";
        let files = r#"____ ERROR collecting test_b.py ____
E   KeyError: 'URL'
During handling of the above exception, another exception occurred:
E   shop.ConfigError: set URL
E   and try again
____ ERROR collecting test_c.py ____
E     File "/tmp/test_c.py", line 1
E       def x(:
E   SyntaxError: invalid syntax"#;
        let go = "# shop\n./a_test.go:7:2: undefined: total\n./a_test.go:9:2: undefined: tax";
        assert_eq!(
            load_errors(conftest),
            [("/tmp/conftest.py", "ModuleNotFoundError: No module named 'nope'")]
        );
        assert_eq!(
            load_errors(files),
            [
                ("test_b.py", "shop.ConfigError: set URL"),
                ("test_c.py", "SyntaxError: invalid syntax")
            ]
        );
        assert_eq!(load_errors(go), [("./a_test.go", "undefined: total")]);
        assert_eq!(load_errors("ERROR: file or directory not found: missing.py"), []);
    }

    #[test]
    fn the_command_is_not_blamed_when_its_pod_did_not_start() {
        for (reason, expected) in [
            ("ImagePull", "the pod did not start: ImagePull: why"),
            ("FailedMount", "the pod did not start: FailedMount: why"),
            ("OOMKilled", "the command `pytest` failed: OOMKilled: why"),
            ("ExitCode", "the command `pytest` failed: why"),
        ] {
            let command = TestResult {
                name: "pytest".into(),
                part: None,
                cases: Vec::new(),
                group: None,
                iteration: 1,
                verdict: None,
                reason: Some(reason.into()),
                message: Some("why".into()),
                duration_seconds: None,
                quarantined: false,
                history: None,
                attempts: Vec::new(),
            };
            assert_eq!(explain(&command, ""), format!("cannot list the tests: {expected}"));
        }
    }
}
