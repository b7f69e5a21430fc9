//! The dispatcher alone, with no Job in sight.

use std::sync::Arc;

use super::*;
use crate::engine::Evidence;
use crate::framework::{Reading, Report, Reported, Status};
use crate::model::{Batch, Disturbance, End, Execution, FrameworkConfig, Plan, Test, Verdict};

fn ledger() -> Ledger {
    let mut plan = Plan::new("image", ["a", "b", "c"].map(Test::named).to_vec());
    plan.parts[0].framework = Some(FrameworkConfig::new("go"));
    (plan.settings.batch, plan.settings.retries) = (Batch::Fixed(3.try_into().unwrap()), 1);
    Ledger::new(Arc::new(plan))
}

/// Stores all that waits to be.
fn store(dispatcher: &mut Dispatcher<'_>) {
    dispatcher.written_at = Timestamp::UNIX_EPOCH;
    while dispatcher.begin_write(false, Timestamp::MAX).is_some() {
        dispatcher.written_at = Timestamp::UNIX_EPOCH;
        for entry in dispatcher.end_write() {
            let outcomes = entry.execution().into_iter().flat_map(|it| &it.outcomes);
            dispatcher
                .put_back(outcomes.filter(|it| it.next.runs_again()).map(|it| it.test).collect());
        }
    }
}

/// Runs the next execution, which must have a test for each `F` or `P`.
fn execute(dispatcher: &mut Dispatcher<'_>, results: &str) {
    let tests = dispatcher.take(1).unwrap();
    assert_eq!(tests.len(), results.len());
    let report = |letter| {
        let status = if letter == 'F' { Status::Failed } else { Status::Passed };
        Reported::Ended(Report {
            status,
            duration: None,
            message: None,
            output: None,
            cases: Vec::new(),
            cases_say_all: false,
        })
    };
    let reading = Reading { reports: results.chars().map(report).collect(), ..Reading::default() };
    dispatcher.ended(Ended {
        facts: Execution {
            name: dispatcher.ledger.entries().len().to_string(),
            ..Execution::default()
        },
        tests: &tests,
        end: &End::Exited(results.contains('F').into()),
        disturbance: Disturbance::None,
        evidence: &Evidence { reading, ..Evidence::default() },
    });
    store(dispatcher);
}

#[test]
fn a_held_pass_stands_once_any_neighbour_has_failed_for_good() {
    for retries in [&["F"][..], &["P", "F"]] {
        let mut ledger = ledger();
        let mut dispatcher = Dispatcher::new(&mut ledger, "run");
        execute(&mut dispatcher, "FFP");
        for result in retries {
            assert_eq!(dispatcher.ledger.next(TestId(2)), Some(Next::Held(1)));
            execute(&mut dispatcher, result);
        }
        assert_eq!(dispatcher.ledger.verdict(TestId(2)), Some(Verdict::Passed));
    }
}

#[test]
fn held_passes_run_again_when_the_failure_was_flaky_also_under_another_driver() {
    let mut ledger = ledger();
    execute(&mut Dispatcher::new(&mut ledger, "run"), "FPP");
    let mut dispatcher = Dispatcher::new(&mut ledger, "run");
    execute(&mut dispatcher, "P");
    assert_eq!(dispatcher.take(1), Some(vec![TestId(1), TestId(2)]));
}

#[test]
fn a_held_pass_stands_when_a_stop_leaves_the_failure() {
    let mut ledger = ledger();
    let mut dispatcher = Dispatcher::new(&mut ledger, "run");
    execute(&mut dispatcher, "FPP");
    dispatcher.stop(Stop::Cancelled);
    dispatcher.finish(Timestamp::UNIX_EPOCH);
    store(&mut dispatcher);
    let summary = ledger.summary();
    assert_eq!((summary.failed, summary.passed), (1, 2));
}

#[test]
fn a_held_pass_stands_beside_a_flaky_test_only_if_that_fails_the_run() {
    let mut plan = (**ledger().plan()).clone();
    plan.settings.fail_on_flaky = true;
    let mut ledger = Ledger::new(Arc::new(plan));
    let mut dispatcher = Dispatcher::new(&mut ledger, "run");
    execute(&mut dispatcher, "FPP");
    assert!(dispatcher.ledger.keeps_red(TestId(0)));
    execute(&mut dispatcher, "P");
    assert_eq!([0, 1].map(|id| dispatcher.ledger.keeps_red(TestId(id))), [true, false]);
    assert_eq!(dispatcher.take(1), None);
}

#[test]
fn no_digest_is_claimed_for_a_run_whose_tests_have_counted_on_another_image() {
    for (first, pinned) in [("sha256:loaded", false), ("image@sha256:a", true)] {
        let mut ledger = ledger();
        let mut dispatcher = Dispatcher::new(&mut ledger, "run");
        let (tests, mut facts) = (dispatcher.take(1).unwrap(), Execution::default());
        facts.pod.image_id = Some(first.into());
        let (end, evidence) = (&End::Exited(0), &Evidence::default());
        dispatcher.ended(Ended {
            facts,
            tests: &tests,
            end,
            disturbance: Disturbance::None,
            evidence,
        });
        store(&mut dispatcher);
        let pins = |dispatcher: &mut Dispatcher<'_>| {
            dispatcher.see_image(TestId(0), Some("image@sha256:a"));
            !dispatcher.digests().is_empty()
        };
        assert_eq!(pins(&mut dispatcher), pinned);
        assert_eq!(pins(&mut Dispatcher::new(&mut ledger, "run")), pinned);
    }
}
