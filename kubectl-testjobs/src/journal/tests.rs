use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::Inconsistent;
use super::{Entry, Ledger, Stop};
use crate::model::{
    Case, Cause, Execution, Exit, Fault, Next, Outcome, Placement, Plan, Reason, Rerun, Test,
    TestId, Verdict, Why,
};

const RETRY: Next = again(Why::Retry);

const fn again(why: Why) -> Next {
    Next::Rerun(Rerun { why, on: Placement::OwnJob })
}

fn attempt(test: usize, verdict: Verdict, next: Next) -> Entry {
    let outcome = Outcome::new(TestId(test), verdict, next);
    Entry::Ended(Box::new(Execution { outcomes: vec![outcome], ..Execution::default() }))
}

fn ledger() -> Ledger {
    Ledger::new(Arc::new(Plan::new("image", vec![Test::named("a")])))
}

fn verdict_after(attempts: &[(Verdict, Next)]) -> Verdict {
    let mut ledger = ledger();
    for &(verdict, next) in attempts {
        ledger.apply(attempt(0, verdict, next)).unwrap();
    }
    ledger.apply(Entry::Finished(Timestamp::UNIX_EPOCH)).unwrap();
    let verdict = ledger.verdict(TestId(0)).unwrap();
    assert_eq!((ledger.summary().judged(), ledger.summary().count(verdict)), (1, 1));
    verdict
}

#[test]
fn a_pass_is_flaky_after_a_failure_but_not_after_an_eviction() {
    let pass = (Verdict::Passed, Next::Done);
    assert_eq!(verdict_after(&[(Verdict::Timeout, RETRY), pass]), Verdict::Flaky);
    assert_eq!(verdict_after(&[(Verdict::Error, again(Why::Interrupted)), pass]), Verdict::Passed);
}

#[test]
fn only_a_pass_outweighs_a_failure() {
    let failure = (Verdict::Failed, RETRY);
    assert_eq!(verdict_after(&[failure]), Verdict::Failed);
    for retry in [Verdict::Skipped, Verdict::Error, Verdict::Cancelled] {
        assert_eq!(verdict_after(&[failure, (retry, Next::Done)]), Verdict::Failed);
    }
}

#[test]
fn only_a_case_that_passes_outweighs_its_earlier_failure() {
    let case = |name: &str, verdict, message: &str| Case {
        message: Some(message.into()),
        ..Case::new(name, verdict)
    };
    let mut ledger = ledger();
    for (a, message, next) in
        [(Verdict::Failed, "first", RETRY), (Verdict::Passed, "second", Next::Done)]
    {
        let cases = vec![case("a", a, message), case("b", Verdict::Failed, message)];
        let outcomes = vec![Outcome { cases, ..Outcome::new(TestId(0), Verdict::Failed, next) }];
        let execution = Execution { outcomes, ..Execution::default() };
        ledger.apply(Entry::Ended(Box::new(execution))).unwrap();
    }
    let expected = [case("a", Verdict::Flaky, "first"), case("b", Verdict::Failed, "second")];
    assert_eq!(ledger.cases(TestId(0)), expected);
}

#[test]
fn a_retry_that_skips_or_lacks_the_case_that_failed_does_not_pass() {
    use Verdict::{Cancelled as Absent, Failed, Flaky, Passed, Skipped};
    for (tries, verdict) in [
        (&[[Failed, Passed], [Skipped, Passed]][..], Failed),
        (&[[Failed, Passed], [Absent, Passed]], Failed),
        (&[[Failed, Skipped], [Passed, Skipped]], Flaky),
        (&[[Failed, Passed], [Passed, Failed], [Skipped, Passed]], Flaky),
    ] {
        let mut ledger = ledger();
        for &verdicts in tries {
            let case = |(name, verdict): (&str, _)| Case::new(name, verdict);
            let cases = ["a", "b"]
                .into_iter()
                .zip(verdicts)
                .filter(|it| it.1 != Absent)
                .map(case)
                .collect();
            let (own, next) =
                if verdicts.contains(&Failed) { (Failed, RETRY) } else { (Passed, Next::Done) };
            let outcomes = vec![Outcome { cases, ..Outcome::new(TestId(0), own, next) }];
            let execution = Execution { outcomes, ..Execution::default() };
            ledger.apply(Entry::Ended(Box::new(execution))).unwrap();
        }
        assert_eq!(ledger.verdict(TestId(0)), Some(verdict), "{tries:?}");
    }
}

#[test]
fn a_test_that_turns_up_later_counts_before_it_has_a_verdict() {
    let mut ledger = ledger();
    ledger.apply(attempt(0, Verdict::Passed, Next::Done)).unwrap();
    assert_eq!(ledger.add_test(Test::named("b")), TestId(1));
    assert_eq!((ledger.summary().judged(), ledger.summary().total), (1, 2));
}

#[test]
fn a_test_still_open_at_the_end_is_cancelled() {
    assert_eq!(verdict_after(&[]), Verdict::Cancelled);
    assert_eq!(verdict_after(&[(Verdict::Error, again(Why::Isolate))]), Verdict::Cancelled);
}

#[test]
fn a_journal_that_contradicts_itself_is_refused() {
    let pass = |test| attempt(test, Verdict::Passed, Next::Done);
    assert_eq!(ledger().apply(pass(1)), Err(Inconsistent::UnknownTest(1)));

    let mut twice = ledger();
    twice.apply(attempt(0, Verdict::Failed, Next::Done)).unwrap();
    assert_eq!(twice.apply(pass(0)), Err(Inconsistent::SecondVerdict(0)));

    let mut over = ledger();
    over.apply(Entry::Finished(Timestamp::UNIX_EPOCH)).unwrap();
    assert_eq!(over.apply(pass(0)), Err(Inconsistent::AfterTheEnd));
}

/// Of these tests, of which `q` is in quarantine.
fn with_quarantine(tests: &[&str]) -> Ledger {
    let mut plan = Plan::new("image", tests.iter().copied().map(Test::named).collect());
    plan.settings.quarantine.0.insert("q".into());
    Ledger::new(Arc::new(plan))
}

#[test]
fn a_failure_in_quarantine_does_not_explain_the_fault_of_a_batch() {
    let mut ledger = with_quarantine(&["a", "q"]);
    let outcomes =
        [0, 1].map(|test| Outcome::new(TestId(test), Verdict::Error, again(Why::Isolate)));
    let batch =
        Execution { outcomes: outcomes.into(), fault: Some(fault()), ..Execution::default() };
    ledger.apply(Entry::Ended(Box::new(batch))).unwrap();
    ledger.apply(attempt(1, Verdict::Failed, Next::Done)).unwrap();
    ledger.apply(attempt(0, Verdict::Passed, Next::Done)).unwrap();
    assert_eq!((ledger.exit(), ledger.problems().count()), (Exit::Incomplete, 1));
}

fn fault() -> Fault {
    Fault { cause: Cause::new(Reason::ExitCode, "exited with code 1"), suspects: Vec::new() }
}

#[test]
fn a_quarantine_does_not_excuse_a_fault_that_stopped_the_run() {
    let mut ledger = with_quarantine(&["q"]);
    ledger.apply(attempt(0, Verdict::Error, Next::Done)).unwrap();
    assert_eq!(ledger.exit(), Exit::Success);
    let fault = Stop::SharedFault(Cause::new(Reason::ImagePull, "not found"));
    ledger.apply(Entry::Stopped(fault)).unwrap();
    assert_eq!(ledger.exit(), Exit::Incomplete);
}

#[test]
fn all_tests_of_a_worker_that_failed_after_its_last_are_run_again() {
    let mut ledger = with_quarantine(&["a", "b", "c"]);
    let mut end = |job: &str, test: Option<usize>| {
        let passed = |test| Outcome::new(TestId(test), Verdict::Passed, Next::Done);
        let mut execution = Execution {
            outcomes: Vec::from_iter(test.map(passed)),
            fault: test.is_none().then(fault),
            ..Execution::default()
        };
        execution.pod.job = job.into();
        ledger.apply(Entry::Ended(Box::new(execution))).unwrap();
    };
    for (job, test) in [("one", Some(0)), ("two", Some(1)), ("one", Some(2)), ("one", None)] {
        end(job, test);
    }
    assert_eq!(ledger.unsuccessful().collect::<Vec<_>>(), [TestId(0), TestId(2)]);
}
