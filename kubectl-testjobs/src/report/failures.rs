//! The part of the terminal summary that describes the failures.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use anstyle::Style;

use super::lines::{clock, line, look, plural, why};
use super::next_step::NextStep;
use crate::console::{BAD, BOLD, Printable, command};
use crate::model::{Attempt, Plan, Reason, Run, Test, TestResult, Verdict};

/// The summary shows the logs of this many failures, and only names the other failures.
const MAX_LOGS: usize = 50;

/// How many failed cases of one test are named.
const MAX_CASES: usize = 20;

/// How many lines of an arbitrary log are shown. A framework's traceback or a timeout's stack is
/// shown in full.
const TAIL_LINES: usize = 20;

/// Describes each kind of failure once, and then each failed Job that no test explains.
pub fn failures(run: &Run, troubled: &[TestResult], folder: &Path) -> String {
    let mut text = String::new();
    for (index, (test, others)) in alike(troubled).into_iter().enumerate() {
        let (style, word) = look(test.verdict.unwrap_or(Verdict::Error));
        let cause = why(test.reason.as_ref(), test.message.as_deref());
        text += if index <= MAX_LOGS { "\n" } else { "" };
        text += &line(
            style,
            word,
            format!(
                "{} {}{cause}{}",
                clock(test.duration_seconds),
                Printable(&test.title()),
                remarks(test)
            ),
        );
        failed_cases(&mut text, test);
        if let Some(attempt) = deciding_attempt(test).filter(|_| index < MAX_LOGS) {
            log_end(&mut text, attempt, folder);
        }
        text.extend(
            NextStep::for_test(&run.id, test).filter(|_| index < MAX_LOGS).map(|it| next(&it)),
        );
        if !others.is_empty() {
            let count = plural(others.len() + 1);
            text += &line(style, "Same", format!("message in {count}: the test above, and"));
            for other in others {
                text += &line(
                    Style::new(),
                    "",
                    format!("{}{}", Printable(&other.title()), remarks(other)),
                );
                failed_cases(&mut text, other);
            }
        }
    }
    for problem in &run.problems {
        let cause = why(Some(&problem.reason), Some(&problem.message));
        text += "\n";
        text += &line(BAD, "PROBLEM", format!("Job {}{cause}", Printable(&problem.job)));
        text.extend(problem.log.iter().map(|log| log_line(folder, log, "")));
        text.extend(NextStep::for_problem(&run.id, problem).map(|it| next(&it)));
    }
    text
}

fn next(step: &NextStep) -> String {
    line(Style::new(), "next:", &step.command)
}

fn remarks(test: &TestResult) -> String {
    test.remarks().fold(String::new(), |text, remark| format!("{text} [{remark}]"))
}

fn failed_cases(text: &mut String, test: &TestResult) {
    let mut troubled =
        test.cases.iter().filter(|it| it.verdict.is_failure() || it.verdict == Verdict::Flaky);
    for case in troubled.by_ref().take(MAX_CASES) {
        let name = format!("{}{}", Printable(&case.name), why(None, case.message.as_deref()));
        let name = if case.quarantined { name + " [quarantined]" } else { name };
        *text += &line(look(case.verdict).0, &format!("{}:", case.verdict), name);
    }
    if let more @ 1.. = troubled.count() {
        *text += &line(Style::new(), "", format!("and {more} more cases"));
    }
}

/// Groups the tests that failed alike. Returns the first test of each group with the group's other
/// tests.
pub(super) fn alike(tests: &[TestResult]) -> Vec<(&TestResult, Vec<&TestResult>)> {
    let troubled = |test: &&TestResult| {
        test.verdict
            .is_some_and(|v| !matches!(v, Verdict::Passed | Verdict::Skipped | Verdict::Cancelled))
    };
    let (mut kinds, mut positions) = (Vec::<(_, Vec<_>)>::new(), HashMap::new());
    for test in tests.iter().filter(troubled) {
        let attempt = deciding_attempt(test);
        // Only a framework's message distinguishes failures. `exited with code 1` does not, so the
        // log is compared too.
        let reported = attempt.is_some_and(|it| is_reported(it) && it.message.is_some());
        let evidence = attempt.map(|it| (&it.message, it.log_tail.as_ref().filter(|_| !reported)));
        let key = (test.verdict.map(|it| it as u8), &test.reason, &test.message, evidence);
        let position = *positions.entry(key).or_insert(kinds.len());
        match kinds.get_mut(position) {
            Some((_, others)) => others.push(test),
            None => kinds.push((test, Vec::new())),
        }
    }
    kinds
}

fn is_reported(attempt: &Attempt) -> bool {
    attempt.reason == Some(Reason::TestFailed)
}

fn is_failure(attempt: &Attempt) -> bool {
    attempt.verdict.is_some_and(Verdict::is_failure)
}

/// The last attempt that failed, or else the last that went wrong.
pub(super) fn deciding_attempt(test: &TestResult) -> Option<&Attempt> {
    let went_wrong = |attempt: &&Attempt| attempt.verdict.is_some_and(|verdict| !verdict.is_good());
    test.attempts.iter().rfind(|it| is_failure(it)).or(test.attempts.iter().rfind(went_wrong))
}

/// Appends the end of an attempt's output, and the path of the full log.
fn log_end(text: &mut String, attempt: &Attempt, folder: &Path) {
    let tail =
        anstream::adapter::strip_str(attempt.log_tail.as_deref().unwrap_or_default()).to_string();
    let lines: Vec<&str> = tail.lines().collect();
    let in_full = is_reported(attempt) || attempt.verdict == Some(Verdict::Timeout);
    let first = if in_full { 0 } else { lines.len().saturating_sub(TAIL_LINES) };
    for line in &lines[first..] {
        // The bar keeps a test's output from being mistaken for the summary's own lines.
        _ = writeln!(text, "{:11}| {}", "", Printable(&line.replace('\t', "    ")));
    }
    let note = if attempt.log_incomplete { " (may be incomplete)" } else { "" };
    text.extend(attempt.log.iter().map(|log| log_line(folder, log, note)));
}

fn log_line(folder: &Path, log: &str, note: &str) -> String {
    let path = folder.join(log).display().to_string();
    line(Style::new(), "log:", format!("{}{note}", Printable(&path)))
}

/// Whether `--together` could help a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// The run already keeps some tests together.
    InUse,
    Possible,
    /// Each test is a whole file, or has its own process.
    Impossible,
}

impl Grouping {
    pub fn of(plan: &Plan) -> Self {
        let is_part_of_a_file = |test: &Test| {
            let framework = plan.parts[test.part.0].framework.as_ref();
            framework.is_some_and(|it| it.can_share_a_file(test.selector()))
        };
        if plan.tests.iter().any(|test| test.unit.is_some()) {
            Self::InUse
        } else if plan.tests.iter().any(is_part_of_a_file) {
            Self::Possible
        } else {
            Self::Impossible
        }
    }
}

/// A hint about tests that failed in batches but never alone, if there are such tests.
pub fn batch_hint(run: &Run, troubled: &[TestResult], grouping: Grouping) -> Option<String> {
    let remedy = match grouping {
        Grouping::InUse => return None,
        Grouping::Possible => ": try --together file",
        Grouping::Impossible => "",
    };
    troubled.first()?;
    let mut sizes = HashMap::<String, usize>::new();
    for attempt in run.tests.iter().flat_map(|test| test.into_owned().attempts) {
        if let Some(job) = attempt.turn.or(attempt.job) {
            *sizes.entry(job).or_default() += 1;
        }
    }
    let mut batches = troubled.iter().filter_map(|test| {
        let mut jobs =
            test.attempts.iter().filter(|it| is_failure(it)).filter_map(Attempt::execution);
        jobs.clone().next().filter(|_| jobs.all(|job| sizes[job] > 1))
    });
    let job = batches.next()?;
    let advice = format!(
        "{} failed only in a batch, and may depend on order or on other tests{remedy}. \
         To repeat a batch: {}",
        plural(1 + batches.count()),
        command("rerun", &[&run.id, "--job", job]),
    );
    Some(line(BOLD, "Hint", advice))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::markup::{run_with_a_problem, sample_run};

    /// A run of three failed tests with the same message. `vary` changes each test's attempt.
    fn three_failures(vary: impl Fn(usize, &mut Attempt)) -> Run {
        let test = |index| {
            let mut attempt = Attempt {
                verdict: Some(Verdict::Failed),
                reason: Some("TestFailed".into()),
                message: Some("no database".into()),
                job: Some("batch".into()),
                log_tail: Some(format!("traceback {index}{}", "\nframe".repeat(30))),
                ..Attempt::default()
            };
            vary(index, &mut attempt);
            TestResult {
                quarantined: false,
                history: None,
                cases: Vec::new(),
                part: None,
                name: format!("test-{index}"),
                group: None,
                iteration: 1,
                verdict: attempt.verdict,
                reason: attempt.reason.clone(),
                message: attempt.message.clone(),
                duration_seconds: None,
                attempts: vec![attempt],
                location: crate::model::Location::default(),
            }
        };
        Run { tests: (0..3).map(test).collect(), ..sample_run() }
    }

    fn shown(run: &Run) -> String {
        anstream::adapter::strip_str(&failures(
            run,
            &run.tests.clone().into_vec(),
            Path::new("results"),
        ))
        .to_string()
    }

    fn batch_hint(run: &Run, grouping: Grouping) -> Option<String> {
        super::batch_hint(run, &run.tests.clone().into_vec(), grouping)
    }

    #[test]
    fn one_message_has_one_traceback_a_count_and_every_name() {
        let text = shown(&three_failures(|_, _| {}));
        assert_eq!(text.matches("traceback").count(), 1, "{text}");
        assert!(["in 3 tests", "test-0", "test-1", "test-2"].iter().all(|it| text.contains(it)));
    }

    #[test]
    fn timeouts_with_different_stacks_each_show_theirs_in_full() {
        let text = shown(&three_failures(|_, attempt| {
            (attempt.verdict, attempt.reason) = (Some(Verdict::Timeout), Some("Timeout".into()));
        }));
        assert_eq!(text.matches("traceback").count(), 3, "{text}");
    }

    #[test]
    fn only_failures_in_batches_get_the_hint() {
        let hint = batch_hint(&three_failures(|_, _| {}), Grouping::Possible).unwrap();
        assert!(hint.contains("3 tests failed only") && hint.contains("--job batch"), "{hint}");
        let alone = three_failures(|index, attempt| attempt.job = Some(index.to_string()));
        assert_eq!(batch_hint(&alone, Grouping::Possible), None);
    }

    #[test]
    fn the_hint_names_together_only_where_that_could_keep_tests_together() {
        for (framework, test, names_it) in [("pytest", "a.py::b", true), ("jest", "a.js", false)] {
            let mut plan = Plan::new("image", vec![Test::named(test)]);
            plan.parts[0].framework = Some(crate::model::FrameworkConfig::new(framework));
            let hint = batch_hint(&three_failures(|_, _| {}), Grouping::of(&plan)).unwrap();
            assert_eq!(hint.contains("--together"), names_it, "{hint}");
        }
    }

    #[test]
    fn a_problem_is_shown_with_its_log() {
        let text = shown(&run_with_a_problem(3));
        assert!(text.contains("PROBLEM Job b (Crashed: exit <139>)"), "{text}");
        assert!(text.contains("results/logs/b.log"), "{text}");
    }
}
