//! Tests of the dispatcher by itself, without Jobs or pods.

use std::sync::Arc;

use super::*;
use crate::engine::Evidence;
use crate::framework::{Reading, Report, Reported, Status};
use crate::model::{Batch, End, Execution, FrameworkConfig, Plan, Test, Verdict};

fn ledger() -> Ledger {
    let mut plan = Plan::new("image", ["a", "b", "c"].map(Test::named).to_vec());
    plan.parts[0].framework = Some(FrameworkConfig::new("go"));
    (plan.settings.batch, plan.settings.retries) = (Batch::Fixed(3.try_into().unwrap()), 1);
    Ledger::new(Arc::new(plan))
}

/// Completes writes until no entry is left to store.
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

/// Runs the next execution. `results` has one letter for each of its tests: `F` fails and `P`
/// passes.
fn execute(dispatcher: &mut Dispatcher<'_>, results: &str) {
    let tests = dispatcher.take(1).unwrap();
    assert_eq!(tests.len(), results.len());
    let report = |letter| {
        let status = if letter == 'F' { Status::Failed } else { Status::Passed };
        Reported::Ended(Report::new(status))
    };
    let reading = Reading { reports: results.chars().map(report).collect(), ..Reading::default() };
    let name = dispatcher.ledger.entries().len().to_string();
    let (end, evidence) =
        (End::Exited(results.contains('F').into()), Evidence { reading, ..Evidence::default() });
    dispatcher.ended(Ended::new(
        Execution { name, ..Execution::default() },
        &tests,
        &end,
        &evidence,
    ));
    store(dispatcher);
}

#[test]
fn a_provisional_pass_stands_once_any_test_has_a_final_failure() {
    for retries in [["F", "P"], ["P", "F"]] {
        let mut ledger = ledger();
        let mut dispatcher = Dispatcher::new(&mut ledger);
        for results in ["FFP"].into_iter().chain(retries) {
            execute(&mut dispatcher, results);
        }
        assert!(!dispatcher.recheck());
        assert_eq!(dispatcher.ledger.verdict(TestId(2)), Some(Verdict::Passed));
    }
}

#[test]
fn provisional_passes_run_again_when_the_failure_was_flaky_also_under_another_driver() {
    let mut ledger = ledger();
    execute(&mut Dispatcher::new(&mut ledger), "FPP");
    let mut dispatcher = Dispatcher::new(&mut ledger);
    execute(&mut dispatcher, "P");
    assert!(dispatcher.recheck());
    store(&mut dispatcher);
    assert_eq!(dispatcher.take(1), Some(vec![TestId(1), TestId(2)]));
}

#[test]
fn after_a_stop_a_provisional_pass_stands_only_in_a_run_that_is_red() {
    for (retry, counts) in [(None, (1, 2, 0)), (Some("P"), (0, 0, 2))] {
        let mut ledger = ledger();
        let mut dispatcher = Dispatcher::new(&mut ledger);
        ["FPP"].into_iter().chain(retry).for_each(|results| execute(&mut dispatcher, results));
        dispatcher.stop(Stop::Cancelled);
        dispatcher.recheck();
        dispatcher.finish(Timestamp::UNIX_EPOCH);
        store(&mut dispatcher);
        let summary = ledger.summary();
        assert_eq!((summary.failed, summary.passed, summary.cancelled), counts);
    }
}

#[test]
fn a_provisional_pass_stands_if_a_flaky_test_fails_the_run() {
    let mut plan = (**ledger().plan()).clone();
    plan.settings.fail_on_flaky = true;
    let mut ledger = Ledger::new(Arc::new(plan));
    let mut dispatcher = Dispatcher::new(&mut ledger);
    execute(&mut dispatcher, "FPP");
    execute(&mut dispatcher, "P");
    assert!(!dispatcher.recheck());
}

#[test]
fn no_digest_is_pinned_after_tests_have_run_in_another_image() {
    for (first, pinned) in [("sha256:loaded", false), ("image@sha256:a", true)] {
        let mut ledger = ledger();
        let mut dispatcher = Dispatcher::new(&mut ledger);
        let (tests, mut facts) = (dispatcher.take(1).unwrap(), Execution::default());
        facts.pod.image_id = Some(first.into());
        let (end, evidence) = (&End::Exited(0), &Evidence::default());
        dispatcher.ended(Ended::new(facts, &tests, end, evidence));
        store(&mut dispatcher);
        let pins = |dispatcher: &mut Dispatcher<'_>| {
            dispatcher.see_image(TestId(0), Some("image@sha256:a"));
            !dispatcher.digests().is_empty()
        };
        assert_eq!(pins(&mut dispatcher), pinned);
        assert_eq!(pins(&mut Dispatcher::new(&mut ledger)), pinned);
    }
}
