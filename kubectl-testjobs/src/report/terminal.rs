//! The lines that people read during and after a run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::failures::{Ties, batch_hint, failures};
use super::lines::{clock, line, look, plural, why};
use crate::console::{BAD, BOLD, DOUBTFUL, GOOD, Printable};
use crate::journal::{Entry, Identity, Ledger};
use crate::model::{Cause, Counts, Next, Outcome, Plan, Run, TestResult, Verdict, since};

pub fn opening(Identity { id, namespace, .. }: &Identity, plan: &Plan) -> String {
    line(
        GOOD,
        "Starting",
        format!("run {BOLD}{id}{BOLD:#}: {} in namespace {namespace}", plural(plan.tests.len())),
    )
}

pub fn following() -> String {
    line(DOUBTFUL, "Following", "another client drives this run; this one takes over if it stops")
}

pub fn waiting(test: &str, cause: &Cause) -> String {
    line(
        DOUBTFUL,
        "WAITING",
        format!("{}{}", Printable(test), why(Some(&cause.reason), Some(&cause.message))),
    )
}

pub fn without_workers(cause: &Cause) -> String {
    let why = why(Some(&cause.reason), Some(&cause.message));
    line(
        DOUBTFUL,
        "Warning",
        format!("no worker gets to run a test, so Jobs take their place{why}"),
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

/// `3 passed, 1 failed`.
pub fn counts(summary: Counts) -> String {
    let shown = Verdict::ALL
        .into_iter()
        .filter(|&verdict| verdict == Verdict::Passed || summary.count(verdict) > 0);
    shown
        .map(|verdict| format!("{} {verdict}", summary.count(verdict)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The lines for one journal entry. `judged` counts the verdicts shown so far.
pub fn entry(ledger: &Ledger, entry: &Entry, judged: &mut usize) -> String {
    match entry {
        Entry::Ended(job) => {
            let mut lines: String = job
                .outcomes
                .iter()
                .filter_map(|outcome| attempt(ledger, outcome, outcome.next, judged))
                .collect();
            let mut split =
                job.outcomes.iter().filter(|outcome| matches!(outcome.next, Next::Split(_)));
            let told = split.clone().find(|outcome| !outcome.verdict.is_good());
            if split.next().is_some() {
                let cause = told.map(|it| why(it.reason.as_ref(), it.message.as_deref()));
                let cause =
                    cause.unwrap_or_else(|| " (kept together with one that runs again)".into());
                lines += &line(
                    DOUBTFUL,
                    "AGAIN",
                    format!("{} of Job {}{cause}", plural(1 + split.count()), Printable(&job.name)),
                );
            }
            lines
        }
        Entry::Released { tests, next: Next::Done } => (tests.iter())
            .filter_map(|&id| attempt(ledger, ledger.outcomes(id).next_back()?, Next::Done, judged))
            .collect(),
        Entry::Released { tests, .. } => {
            let why = "their batch failed, and no test's failure answers for that any more";
            line(DOUBTFUL, "AGAIN", format!("{} ({why})", plural(tests.len())))
        }
        Entry::Stopped(stop) => line(BAD, "Stopping", Printable(&stop.to_string())),
        Entry::Pinned { .. } | Entry::Finished(_) => String::new(),
    }
}

fn attempt(ledger: &Ledger, outcome: &Outcome, next: Next, judged: &mut usize) -> Option<String> {
    let total = ledger.summary().total.to_string();
    let ((style, word), count) = match next {
        Next::Split(_) | Next::Held(_) => return None,
        Next::Retry | Next::InfraRetry => ((DOUBTFUL, "RETRY"), "-".to_owned()),
        Next::Done => {
            *judged += 1;
            // A cancel is told once, not for each test.
            (
                look(
                    ledger
                        .verdict(outcome.test)
                        .filter(|&verdict| verdict != Verdict::Cancelled)?,
                ),
                judged.to_string(),
            )
        }
    };
    let test = ledger.plan().test(outcome.test);
    let title = crate::model::title(&test.name, test.iteration);
    let cause = why(outcome.reason.as_ref(), outcome.message.as_deref());
    let cause = if ledger.is_quarantined(outcome.test) { cause + " [quarantined]" } else { cause };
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

pub fn summary(run: &Run, folder: &Path, ties: Ties) -> String {
    let troubled: Vec<_> = run.troubled().into_iter().map(|(_, test)| test).collect();
    let mut text = failures(run, &troubled, folder);
    let elapsed =
        run.started_at.zip(run.finished_at).map(|(start, end)| since(start, end).as_secs_f64());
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
    text.extend(batch_hint(run, &troubled, ties));
    if is_bound_by_start_up(run) {
        let advice = "starting pods took far longer than the tests; --workers 4 runs them all in \
                      four pods, and with --framework, --batch auto puts several in one Job";
        text += &line(BOLD, "Hint", advice);
    }
    text + &line(BOLD, "Results", Printable(&folder.display().to_string()))
}

fn quarantine(run: &Run) -> String {
    const MOST_NAMED: usize = 20;
    let Some(count) = run.summary.quarantined else { return String::new() };
    let went_wrong =
        |test: &TestResult| test.quarantined && test.verdict.is_some_and(|it| !it.is_good());
    let wrong = run.tests.each().filter(|test| went_wrong(test)).count();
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
    if all.len() < 2 || run.tests.each().all(|test| test.part.is_none()) {
        return [(None, all.collect())].into();
    }
    let mut images = BTreeMap::<_, BTreeSet<_>>::new();
    for test in run.tests.each() {
        let ran_in = |id: &&str| test.attempts.iter().any(|it| it.image_id.as_deref() == Some(id));
        images.entry(test.part.clone()).or_default().extend(all.clone().filter(ran_in));
    }
    images
}

/// Whether many tests, each in its own Job, ran for a small part of their Jobs' lives.
fn is_bound_by_start_up(run: &Run) -> bool {
    const MANY: usize = 50;
    let (mut jobs, mut count, mut starting, mut running) = (HashSet::new(), 0.0, 0.0, 0.0);
    for attempt in run.tests.each().flat_map(|test| test.into_owned().attempts) {
        if !jobs.insert(attempt.job) {
            return false;
        }
        if let (Some(created), Some(start), Some(end)) =
            (attempt.created_at, attempt.started_at, attempt.finished_at)
        {
            count += 1.0;
            starting += since(created, start).as_secs_f64();
            running += since(start, end).as_secs_f64();
        }
    }
    // Long tests that queue for room also wait longer than they run, and batches would not help.
    jobs.len() >= MANY && starting > running && running < 2.0 * count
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
        let (mut text, mut judged) = (opening(&identity, ledger.plan()), 0);
        text.extend(ledger.entries().iter().map(|each| entry(&ledger, each, &mut judged)));
        text +=
            &summary(&ledger.run(&identity, State::Finished), Path::new("results"), Ties::Possible);
        insta::assert_snapshot!(anstream::adapter::strip_str(&text));
    }

    /// The summary of 50 copies of a test that took 2s to start, changed by `vary`.
    fn summary_of_many(vary: impl Fn(usize, &mut crate::model::Attempt)) -> String {
        let (identity, ledger) = fixtures::open();
        let mut run = ledger.run(&identity, State::Finished);
        run.tests = vec![run.tests[0].clone(); 50].into();
        run.tests
            .iter_mut()
            .enumerate()
            .for_each(|(index, test)| vary(index, &mut test.attempts[0]));
        summary(&run, Path::new("results"), Ties::Possible)
    }

    #[test]
    fn batches_are_suggested_only_for_short_tests_with_a_job_each() {
        let suggests = |summary: String| summary.contains("--batch auto");
        assert!(suggests(summary_of_many(|index, attempt| attempt.job = Some(index.to_string()))));
        assert!(!suggests(summary_of_many(
            |index, attempt| attempt.job = Some((index / 10).to_string())
        )));
        assert!(!suggests(summary_of_many(|index, attempt| {
            attempt.job = Some(index.to_string());
            attempt.finished_at = attempt.started_at.map(|start| start + Duration::from_secs(10));
        })));
    }

    #[test]
    fn a_run_that_saw_two_images_says_so() {
        let (identity, ledger) = fixtures::open();
        let run = Run {
            image_ids: vec!["a".into(), "b".into()],
            ..ledger.run(&identity, State::Finished)
        };
        assert!(
            summary(&run, Path::new("results"), Ties::Possible)
                .contains("2 different images: a, b")
        );
    }
}
