//! Explains why a listing command failed.

use std::fmt::Write;

use crate::framework::marks;
use crate::inspect::without_marks;
use crate::model::{Cause, Reason, TestResult};

/// How many lines of a worker's log are shown.
const TAIL_LINES: usize = 50;

/// The message for a listing `command` that did not pass.
pub fn explain(command: &TestResult) -> String {
    let reason = command.reason.as_ref().filter(|reason| !reason.repeats_the_verdict());
    let cause: Vec<&str> =
        reason.map(Reason::as_str).into_iter().chain(command.message.as_deref()).collect();
    let cause = cause.join(": ");
    let tail = command.attempts.last().and_then(|attempt| attempt.log_tail.as_deref());
    let tail = tail.unwrap_or_default();
    let why = match reason {
        Some(Reason::SetupFailed) => return message(&cause, "the set-up's", tail),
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
    Some(message(&exited?, "the listing's", &tail(log)))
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

#[cfg(test)]
mod tests {
    use super::*;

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
                reason: Some(reason.into()),
                message: Some("why".into()),
                ..TestResult::default()
            };
            assert_eq!(explain(&command), format!("cannot list the tests: {expected}"));
        }
    }
}
