//! The lines that the terminal shows during and after a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anstyle::Style;

use super::failures::{Grouping, batch_hint, failures};
use super::lines::{clock, line, look, plural, why};
use crate::console::{BAD, BOLD, DOUBTFUL, GOOD, Printable};
use crate::journal::{Entry, Identity, Ledger};
use crate::model::{
    Cause, Counts, Coverage, Next, Outcome, Placement, Plan, Run, TestResult, Verdict, Why, since,
};

pub fn opening(Identity { id, namespace, .. }: &Identity, plan: &Plan) -> String {
    line(
        GOOD,
        "Starting",
        format!("run {BOLD}{id}{BOLD:#}: {} in namespace {namespace}", plural(plan.tests.len())),
    )
}

pub fn following() -> String {
    line(
        DOUBTFUL,
        "Following",
        "another client is driving this run; this client takes over if that one stops",
    )
}

pub fn waiting(test: &str, cause: &Cause) -> String {
    line(
        DOUBTFUL,
        "WAITING",
        format!("{}{}", Printable(test), why(Some(&cause.reason), Some(&cause.message))),
    )
}

pub const SETTING_UP: &str = "Running --setup. Its output is shown if it fails.";

pub fn slow_setup(time: std::time::Duration) -> String {
    let advice = format!(
        "--setup takes {} or more, and every Job repeats it. With --workers 4, it runs once in \
         each of four pods",
        crate::model::brief(time)
    );
    line(BOLD, "Hint", advice)
}

pub fn setup_log(tail: &str) -> String {
    let lines =
        tail.lines().map(|it| format!("{:11}| {}\n", "", Printable(&it.replace('\t', "    "))));
    line(BAD, "ERROR", "--setup failed on a worker. The end of its log:")
        + &lines.collect::<String>()
}

pub fn without_workers(cause: &Cause) -> String {
    let why = why(Some(&cause.reason), Some(&cause.message));
    line(
        DOUBTFUL,
        "Warning",
        format!("no worker could start a test, so the tests run in ordinary Jobs{why}"),
    )
}

pub fn still_running(summary: Counts, running: Option<usize>) -> String {
    line(
        BOLD,
        "Running",
        format!("{}/{}: {}", summary.judged(), summary.total, activity(summary, running)),
    )
}

pub fn activity(summary: Counts, running: Option<usize>) -> String {
    running.map(|count| format!("{count} running, ")).unwrap_or_default() + &counts(summary)
}

/// Formats the counts, as in `3 passed, 1 failed`.
pub fn counts(summary: Counts) -> String {
    let shown = Verdict::ALL
        .into_iter()
        .filter(|&verdict| verdict == Verdict::Passed || summary.count(verdict) > 0);
    shown
        .map(|verdict| format!("{} {verdict}", summary.count(verdict)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The verdicts that have been shown. A test's verdict is shown again only if it changes.
#[derive(Default)]
pub struct Shown {
    verdicts: Vec<Option<Verdict>>,
    count: usize,
}

/// The lines for one journal entry.
pub fn entry(ledger: &Ledger, entry: &Entry, shown: &mut Shown) -> String {
    match entry {
        Entry::Ended(job) => {
            let mut lines: String =
                job.outcomes.iter().filter_map(|outcome| attempt(ledger, outcome, shown)).collect();
            let mut again = job.outcomes.iter().filter(|it| it.next.runs_again() && !is_retry(it));
            let failed = again.clone().find(|outcome| !outcome.verdict.is_good());
            if again.next().is_some() {
                let cause = match (failed, &job.fault) {
                    (Some(it), _) => why(it.reason.as_ref(), it.message.as_deref()),
                    (_, Some(fault)) => why(None, Some(&fault.cause.message)),
                    _ => " (kept together with a test that runs again)".into(),
                };
                lines += &line(
                    DOUBTFUL,
                    "AGAIN",
                    format!("{} of Job {}{cause}", plural(1 + again.count()), Printable(&job.name)),
                );
            }
            lines
        }
        Entry::Rescheduled { tests, next: Next::Rerun(rerun) } => {
            let why = match rerun.why {
                Why::Verify => {
                    "their process did not end cleanly, so their results are not confirmed"
                }
                Why::Coverage => "their coverage data was lost",
                _ => "their worker failed after its last test",
            };
            line(DOUBTFUL, "AGAIN", format!("{} ({why})", plural(tests.len())))
        }
        Entry::Stopped(stop) => line(BAD, "Stopping", Printable(&format!("because {stop}"))),
        Entry::Rescheduled { .. }
        | Entry::Pinned { .. }
        | Entry::Coverage(_)
        | Entry::Finished(_) => String::new(),
    }
}

/// Whether the test runs again in its own Job, after a failure or after an interruption.
fn is_retry(outcome: &Outcome) -> bool {
    let rerun = outcome.next.rerun().filter(|it| it.on == Placement::OwnJob);
    rerun.is_some_and(|it| matches!(it.why, Why::Retry | Why::Interrupted))
}

fn attempt(ledger: &Ledger, outcome: &Outcome, shown: &mut Shown) -> Option<String> {
    let (id, total) = (outcome.test, ledger.summary().total.to_string());
    let ((style, word), count, (reason, message)) = if is_retry(outcome) {
        ((DOUBTFUL, "RETRY"), "-".to_owned(), (outcome.reason.clone(), outcome.message.clone()))
    } else {
        let is_last =
            ledger.outcomes(id).next_back().is_some_and(|last| std::ptr::eq(last, outcome));
        let verdict = ledger.verdict(id).filter(|_| is_last && !outcome.next.runs_again())?;
        shown.verdicts.resize(ledger.summary().total, None);
        let before = shown.verdicts[id.0].replace(verdict);
        shown.count += usize::from(before.is_none());
        // A cancellation is reported once for the run, not for each test.
        if before == Some(verdict) || verdict == Verdict::Cancelled {
            return None;
        }
        (look(verdict), shown.count.to_string(), ledger.cause(id))
    };
    let test = ledger.plan().test(id);
    let title = crate::model::title(&test.name, test.iteration);
    let cause = why(reason.as_ref(), message.as_deref());
    let cause = if ledger.is_quarantined(id) { cause + " [quarantined]" } else { cause };
    let width = total.len();
    Some(line(
        style,
        word,
        format!(
            "{} ({count:>width$}/{total}) {}{cause}",
            clock(outcome.seconds),
            Printable(&title)
        ),
    ))
}

/// The time shown counts from `preparing_since`, if given, and so includes the listing of tests.
pub fn summary(
    run: &Run,
    folder: &Path,
    grouping: Grouping,
    preparing_since: Option<jiff::Timestamp>,
) -> String {
    let troubled: Vec<_> = run.troubled().into_iter().map(|(_, test)| test).collect();
    let mut text = failures(run, &troubled, folder);
    let start = preparing_since.into_iter().chain(run.started_at).min();
    let elapsed = start.zip(run.finished_at).map(|(start, end)| since(start, end).as_secs_f64());
    let open = run.summary.tests.total - run.summary.tests.judged();
    let open = if open > 0 { format!(", {open} without a verdict") } else { String::new() };
    let problems = match run.problems.len() {
        0 => String::new(),
        1 => "; 1 problem".into(),
        count => format!("; {count} problems"),
    };
    let style = if run.exit_code == Some(0) { GOOD } else { BAD };
    text += "\n";
    text += &line(
        style,
        "Summary",
        format!(
            "{} {}: {}{open}{problems}",
            clock(elapsed),
            plural(run.summary.tests.total),
            counts(run.summary.tests)
        ),
    );
    if let Some(cases) = run.summary.cases {
        text += &line(style, "Cases", format!("{:12} {}: {}", "", cases.total, counts(cases)));
    }
    text.extend(run.coverage.iter().map(|it| coverage(it, folder)));
    text += &quarantine(run);
    for images in images_by_part(run).into_values().filter(|images| images.len() > 1) {
        let (count, images) = (images.len(), Vec::from_iter(images).join(", "));
        let images = Printable(&images);
        text += &line(
            DOUBTFUL,
            "Warning",
            format!("the tests ran in {count} different images: {images}"),
        );
    }
    text.extend(batch_hint(run, &troubled, grouping));
    text + &line(BOLD, "Results", Printable(&folder.display().to_string()))
}

fn coverage(coverage: &Coverage, folder: &Path) -> String {
    let style = match coverage {
        Coverage { floor_met: Some(false), .. } | Coverage { error: Some(_), .. } => BAD,
        Coverage { complete: false, .. } => DOUBTFUL,
        _ => GOOD,
    };
    let part = coverage.part.as_ref().map(|it| format!("{it}: ")).unwrap_or_default();
    let mut text = line(style, "Coverage", Printable(&(part + &coverage.headline())));
    for said in coverage.error.iter().chain(&coverage.message).flat_map(|it| it.lines()) {
        text += &line(style, "", format!("| {}", Printable(said)));
    }
    for (place, file) in coverage.least_covered.iter().enumerate() {
        let (name, word) = (Printable(&file.file), if place == 0 { "least:" } else { "" });
        let counts = format!(
            "{:3.0}% {name} ({} of {} lines)",
            file.percent().floor(),
            file.covered,
            file.lines
        );
        text += &line(Style::new(), word, counts);
    }
    let reports = coverage.reports.iter().map(|it| folder.join(it).display().to_string());
    text.extend(reports.map(|it| line(Style::new(), "reports:", Printable(&it))));
    text
}

fn quarantine(run: &Run) -> String {
    const MOST_NAMED: usize = 20;
    let Some(count) = run.summary.quarantined else { return String::new() };
    let went_wrong =
        |test: &TestResult| test.quarantined && test.verdict.is_some_and(|it| !it.is_good());
    let wrong = run.tests.iter().filter(|test| went_wrong(test)).count();
    let mut text = line(
        DOUBTFUL,
        "Quarantine",
        format!("{} quarantined, of which {wrong} did not pass", plural(count)),
    );
    let notes = run.quarantine.iter().flat_map(|notes| {
        [
            (&notes.unmatched, "matches nothing"),
            (&notes.passing, "has passed throughout the history"),
        ]
    });
    for (entries, what) in notes {
        for entry in entries.iter().take(MOST_NAMED) {
            text += &line(DOUBTFUL, "", format!("{what}: {}", Printable(entry)));
        }
        if let Some(more @ 1..) = entries.len().checked_sub(MOST_NAMED) {
            text += &line(DOUBTFUL, "", format!("and {more} more, which run.json names"));
        }
    }
    text
}

fn images_by_part(run: &Run) -> BTreeMap<Option<String>, BTreeSet<&str>> {
    let all = run.image_ids.iter().map(String::as_str);
    if all.len() < 2 || run.tests.iter().all(|test| test.part.is_none()) {
        return [(None, all.collect())].into();
    }
    let mut images = BTreeMap::<_, BTreeSet<_>>::new();
    for test in run.tests.iter() {
        let ran_in = |id: &&str| test.attempts.iter().any(|it| it.image_id.as_deref() == Some(id));
        images.entry(test.part.clone()).or_default().extend(all.clone().filter(ran_in));
    }
    images
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::State;
    use crate::store::format::fixtures;

    #[test]
    fn a_run_reads_line_by_line_and_ends_in_its_failures() {
        let (identity, ledger) = fixtures::open();
        let (mut text, mut judged) = (opening(&identity, ledger.plan()), Shown::default());
        text.extend(ledger.entries().iter().map(|each| entry(&ledger, each, &mut judged)));
        text += &summary(
            &ledger.run(&identity, State::Finished),
            Path::new("results"),
            Grouping::Possible,
            None,
        );
        insta::assert_snapshot!(anstream::adapter::strip_str(&text));
    }

    #[test]
    fn the_summary_counts_the_time_before_the_run_was_created() {
        let (identity, ledger) = fixtures::open();
        let mut run = ledger.run(&identity, State::Finished);
        run.finished_at = Some(identity.started_at + Duration::from_secs(27));
        let listing_began = identity.started_at - Duration::from_secs(20);
        let text = summary(&run, Path::new("results"), Grouping::Possible, Some(listing_began));
        assert!(text.contains(" 47s]"), "{text}");
    }

    #[test]
    fn a_run_that_saw_two_images_says_so() {
        let (identity, ledger) = fixtures::open();
        let run = Run {
            image_ids: vec!["a".into(), "b".into()],
            ..ledger.run(&identity, State::Finished)
        };
        assert!(
            summary(&run, Path::new("results"), Grouping::Possible, None)
                .contains("2 different images: a, b")
        );
    }
}
