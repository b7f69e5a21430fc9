//! `summary.md`: what went wrong, for a pull request or a CI job's page. All users' text is in code
//! spans or code blocks, where Markdown and HTML mean nothing.

use std::fmt::Write;

use super::failures::{alike, deciding_attempt};
use super::lines::plural;
use super::markup::printable;
use super::next_step::NextStep;
use super::terminal::counts;
use crate::console::{Printable, command};
use crate::model::{Coverage, Problem, Reason, Run, TestResult, Verdict};

/// GitHub's limit for the summary of one step.
pub const MAX_BYTES: usize = 1 << 20;

/// How many kinds of failure are shown with their output, and how many more are named.
const WITH_OUTPUT: usize = 30;
const NAMED: usize = 200;

/// How many cases of a test, or other tests with the same failure, are named.
const EXAMPLES: usize = 10;

const LINE_CHARS: usize = 500;

const CUT: &str = "\nThe summary ends here, at its size limit. `report.html` has the rest.\n";

/// The summary in at most `most` bytes. It is cut between blocks, so that no block stays open.
pub fn summary(run: &Run, most: usize) -> String {
    let troubled: Vec<_> = run.troubled().into_iter().map(|(_, test)| test).collect();
    let (flaky, others): (Vec<_>, Vec<_>) =
        troubled.into_iter().partition(|it| it.verdict == Some(Verdict::Flaky));
    let (quarantined, failed): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.quarantined);
    let mut blocks = vec![heading(run)];
    blocks.extend(run.coverage.iter().map(coverage));
    blocks.extend((!run.problems.is_empty()).then(|| "\n### Problems\n".to_owned()));
    blocks.extend(run.problems.iter().take(WITH_OUTPUT).map(|it| problem(run, it)));
    for (title, tests) in [("Failures", failed), ("Flaky", flaky), ("In quarantine", quarantined)] {
        let kinds = alike(&tests);
        blocks.extend((!kinds.is_empty()).then(|| format!("\n### {title}\n")));
        for (place, (test, others)) in kinds.iter().enumerate().take(WITH_OUTPUT + NAMED) {
            blocks.push(if place < WITH_OUTPUT {
                failure(run, test, others)
            } else {
                format!("\n{}\n", headline(test))
            });
        }
        let unnamed: usize =
            kinds.iter().skip(WITH_OUTPUT + NAMED).map(|(_, others)| 1 + others.len()).sum();
        blocks.extend(
            (unnamed > 0).then(|| format!("\nAnd {unnamed} more, which `report.html` has.\n")),
        );
    }
    let mut text = String::new();
    for block in blocks {
        if text.len() + block.len() + CUT.len() > most {
            return if text.is_empty() { text } else { text + CUT };
        }
        text += &block;
    }
    text
}

fn heading(run: &Run) -> String {
    let outcome = match run.exit_code {
        Some(0) => "passed",
        Some(1) => "failed",
        _ => "is incomplete",
    };
    let tests = run.summary.tests;
    let mut text = format!(
        "\n## Run {} {outcome}\n\n{}: {}.",
        span(&run.id),
        plural(tests.total),
        counts(tests)
    );
    text.extend(
        run.summary.cases.map(|cases| format!(" {} cases: {}.", cases.total, counts(cases))),
    );
    text.extend(run.message.iter().map(|it| format!(" The run stopped early: {}", span(it))));
    if tests.passed + tests.flaky + tests.skipped < tests.total || !run.problems.is_empty() {
        _ = write!(
            text,
            "\n\nTo read the failures' logs:\n{}",
            block(&command("logs", &[&run.id, "--failed"]))
        );
        // Nobody knows the tests of a file that does not load, so `rerun` refuses such a run.
        if run.tests.iter().all(|it| it.reason != Some(Reason::DoesNotLoad)) {
            _ = write!(
                text,
                "\nTo run those tests again:\n{}",
                block(&command("rerun", &[&run.id]))
            );
        }
    }
    text + "\n"
}

fn coverage(coverage: &Coverage) -> String {
    let part = coverage.part.as_deref().map(|it| format!(" of {}", span(it))).unwrap_or_default();
    let mut text = format!("\n### Coverage{part}\n\n{}\n", span(&coverage.headline()));
    text.extend(coverage.error.iter().chain(&coverage.message).map(|it| block(it)));
    text.extend((!coverage.least_covered.is_empty()).then_some("\nThe least covered files:\n\n"));
    for file in &coverage.least_covered {
        _ = writeln!(text, "- {}: {} of {} lines", span(&file.file), file.covered, file.lines);
    }
    text
}

fn problem(run: &Run, problem: &Problem) -> String {
    let text = format!("\nJob {}: {}\n", span(&problem.job), span(&problem.message));
    text + &NextStep::for_problem(&run.id, problem).map(|it| next(&it)).unwrap_or_default()
}

fn headline(test: &TestResult) -> String {
    let verdict = test.verdict.map(|it| it.to_string()).unwrap_or_default();
    let message = test.message.as_deref().or(test.reason.as_ref().map(Reason::as_str));
    format!(
        "**{verdict}** {}{}",
        span(&test.title()),
        message.map(|it| format!(": {}", span(it))).unwrap_or_default()
    )
}

fn failure(run: &Run, test: &TestResult, others: &[&TestResult]) -> String {
    let mut text = format!("\n{}\n\n", headline(test));
    for case in test
        .cases
        .iter()
        .filter(|it| it.verdict.is_failure() || it.verdict == Verdict::Flaky)
        .take(EXAMPLES)
    {
        _ = writeln!(
            text,
            "- {}: {}",
            span(&case.name),
            span(case.message.as_deref().unwrap_or("failed"))
        );
    }
    for other in others.iter().take(EXAMPLES) {
        _ = writeln!(text, "- The same in {}", span(&other.title()));
    }
    if let Some(more @ 1..) = others.len().checked_sub(EXAMPLES) {
        _ = writeln!(text, "- The same in {more} more");
    }
    if let Some(tail) = deciding_attempt(test).and_then(|it| it.log_tail.as_deref()) {
        _ = write!(text, "\n<details><summary>Output</summary>\n{}\n</details>\n", block(tail));
    }
    text + &NextStep::for_test(&run.id, test).map(|it| next(&it)).unwrap_or_default()
}

fn next(NextStep { purpose, command }: &NextStep) -> String {
    format!("\n{purpose}:\n{}", block(command))
}

/// More backticks than `text` has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn span(text: &str) -> String {
    let text = Printable(&text.chars().take(LINE_CHARS).collect::<String>()).to_string();
    let fence = fence(&text, 1);
    // Markdown drops one space at each end, which keeps a backtick of the text from the fence.
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

fn block(text: &str) -> String {
    let text = printable(text.trim_end());
    format!("\n{0}\n{text}\n{0}\n", fence(&text, 3))
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;
    use crate::report::markup::{run_with_a_problem, sample_run};

    const HOSTILE: &str =
        "``` <img src=x> [a](b) `` @all\n```\n# h\r````\n</details> | ::error::%0A`";

    fn failing_run(count: usize, text: &str) -> Run {
        let mut run = sample_run();
        let failed = run.tests.at(1).into_owned();
        let test = |number| {
            let mut test = TestResult {
                name: format!("{text}{number}"),
                message: Some(format!("{text}{number}")),
                ..failed.clone()
            };
            test.attempts.iter_mut().for_each(|it| it.log_tail = Some(text.into()));
            test
        };
        run.tests = (0..count).map(test).collect();
        run
    }

    #[test]
    fn a_summary_has_counts_failures_flaky_tests_and_commands() {
        insta::assert_snapshot!(summary(&sample_run(), MAX_BYTES));
        assert!(summary(&run_with_a_problem(3), MAX_BYTES).contains("Job `b`: `exit <139>`"));
    }

    #[test]
    fn names_and_output_stay_text() {
        let text = summary(&failing_run(300, HOSTILE), MAX_BYTES);
        for event in Parser::new_ext(&text, Options::all()) {
            match event {
                Event::Html(html) => assert!(
                    ["<details><summary>Output</summary>\n", "</details>\n"].contains(&&*html),
                    "{html}"
                ),
                Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                    panic!("{event:?}")
                }
                Event::Start(Tag::Heading { level, .. }) => assert!(level as usize > 1),
                _ => {}
            }
        }
        assert!(text.ends_with("And 70 more, which `report.html` has.\n"));
    }

    #[test]
    fn ten_thousand_failures_fit_the_limit_or_whatever_room_is_left() {
        let run = failing_run(10_000, &"é`".repeat(600));
        assert!((100_000..=MAX_BYTES).contains(&summary(&run, MAX_BYTES).len()));
        let short = summary(&run, 20_000);
        assert!(short.len() <= 20_000 && short.ends_with(CUT) && short.contains("**failed**"));
        assert_eq!(summary(&run, 10), "");
    }
}
