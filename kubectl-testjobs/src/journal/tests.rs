use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::Inconsistent;
use super::{Entry, Ledger};
use crate::model::{Case, Execution, Next, Outcome, Plan, Test, TestId, Verdict};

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
    assert_eq!(verdict_after(&[(Verdict::Timeout, Next::Retry), pass]), Verdict::Flaky);
    assert_eq!(verdict_after(&[(Verdict::Error, Next::InfraRetry), pass]), Verdict::Passed);
}

#[test]
fn only_a_pass_outweighs_a_failure() {
    let failure = (Verdict::Failed, Next::Retry);
    assert_eq!(verdict_after(&[failure]), Verdict::Failed);
    for retry in [Verdict::Skipped, Verdict::Error, Verdict::Cancelled] {
        assert_eq!(verdict_after(&[failure, (retry, Next::Done)]), Verdict::Failed);
    }
}

#[test]
fn only_a_case_that_passes_outweighs_its_earlier_failure() {
    let case = |name: &str, verdict, message: &str| Case {
        name: name.into(),
        verdict,
        message: Some(message.into()),
        duration_seconds: None,
        quarantined: false,
    };
    let mut ledger = ledger();
    for (a, message, next) in
        [(Verdict::Failed, "first", Next::Retry), (Verdict::Passed, "second", Next::Done)]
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
fn a_test_that_turns_up_later_counts_before_it_has_a_verdict() {
    let mut ledger = ledger();
    ledger.apply(attempt(0, Verdict::Passed, Next::Done)).unwrap();
    assert_eq!(ledger.add_test(Test::named("b")), TestId(1));
    assert_eq!((ledger.summary().judged(), ledger.summary().total), (1, 2));
}

#[test]
fn a_test_still_open_at_the_end_is_cancelled() {
    assert_eq!(verdict_after(&[]), Verdict::Cancelled);
    assert_eq!(verdict_after(&[(Verdict::Error, Next::Split(1))]), Verdict::Cancelled);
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
