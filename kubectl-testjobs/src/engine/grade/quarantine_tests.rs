//! What a quarantine excuses, and `--max-retries`.

use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::framework::{Report, Reported, Status};
use crate::journal::{Entry, Identity};
use crate::model::{Case, Exit, FrameworkConfig, Next, Past, State, Test, Verdict, Why};

fn ledger(entries: &[&str], change: impl FnOnce(&mut Plan)) -> Ledger {
    let mut plan = Plan::new("image", vec![Test::named("cart.js")]);
    plan.parts[0].framework = Some(FrameworkConfig::new("jest"));
    plan.settings.quarantine.0 = entries.iter().map(|&entry| entry.into()).collect();
    change(&mut plan);
    Ledger::new(Arc::new(plan))
}

/// Grades an execution of every test, in which the cases `add` and `pay` have these verdicts.
fn execute(ledger: &mut Ledger, end: &End, verdicts: [Verdict; 2], cases_say_all: bool) {
    let case = |(name, verdict): (&str, _)| Case::new(name, verdict);
    let cases = ["add", "pay"].into_iter().zip(verdicts).map(case).collect();
    let status = if verdicts.contains(&Verdict::Failed) { Status::Failed } else { Status::Passed };
    let report = Report { cases, cases_say_all, ..Report::new(status) };
    let reports = vec![Reported::Ended(report); ledger.plan().tests.len()];
    apply(ledger, end, Reading { reports, ..Reading::default() });
}

fn apply(ledger: &mut Ledger, end: &End, reading: Reading) {
    let tests: Vec<TestId> = ledger.plan().ids().collect();
    let (facts, evidence) = (Execution::default(), &Evidence { reading, ..Evidence::default() });
    let ended = Ended::new(facts, &tests, end, evidence);
    ledger.apply(Entry::Ended(Box::new(grade(ledger, ended)))).unwrap();
}

#[test]
fn a_case_in_quarantine_excuses_its_own_failure_and_no_other() {
    use Verdict::{Failed, Passed};
    let exit = |entry, end, verdicts, cases_say_all| {
        let mut ledger = ledger(&[entry], |_| {});
        execute(&mut ledger, &end, verdicts, cases_say_all);
        assert_eq!(ledger.verdict(TestId(0)), Some(Failed));
        ledger.exit()
    };
    for entry in ["pay", "cart.js::pay", "cart.js"] {
        assert_eq!(exit(entry, End::Exited(1), [Passed, Failed], true), Exit::Success);
    }
    for (end, verdicts, cases_say_all) in [
        (End::Exited(1), [Failed, Failed], true),
        // A hook has failed too, or the report broke off.
        (End::Exited(1), [Passed, Failed], false),
        (End::Exited(1), [Passed, Passed], true),
        (End::Exited(139), [Passed, Failed], true),
        (End::OutOfMemory, [Passed, Failed], true),
    ] {
        assert_eq!(exit("pay", end, verdicts, cases_say_all), Exit::TestsFailed);
    }
    assert_eq!(exit("other.js::pay", End::Exited(1), [Passed, Failed], true), Exit::TestsFailed);
}

#[test]
fn a_retry_that_fails_in_quarantine_does_not_hide_an_earlier_failure() {
    use Verdict::{Failed, Passed, Skipped};
    for (then, fail_on_flaky, exit) in [
        (Passed, false, Exit::Success),
        (Passed, true, Exit::TestsFailed),
        (Skipped, false, Exit::TestsFailed),
    ] {
        let mut ledger = ledger(&["pay"], |plan| {
            (plan.settings.retries, plan.settings.fail_on_flaky) = (1, fail_on_flaky);
        });
        execute(&mut ledger, &End::Exited(1), [Failed, Passed], true);
        execute(&mut ledger, &End::Exited(1), [then, Failed], true);
        assert_eq!(ledger.exit(), exit, "{then:?}, {fail_on_flaky}");
    }
}

#[test]
fn an_early_exit_in_quarantine_proves_no_pass_in_its_group() {
    for (entries, rechecks) in [(&["q"][..], 1), (&[], 0)] {
        let mut ledger = ledger(entries, |plan| {
            plan.tests = ["a", "q"].map(|name| Test { unit: Some(0), ..Test::named(name) }).into();
        });
        let (status, cases) = (Status::Passed, Vec::new());
        let passed = Reported::Ended(Report { cases, ..Report::new(status) });
        let reading = Reading { reports: vec![passed, Reported::Started], ..Reading::default() };
        apply(&mut ledger, &End::Exited(0), reading);
        assert_eq!((ledger.exit(), recheck(&ledger).len()), (Exit::Incomplete, rechecks));
    }
}

#[test]
fn entries_that_could_go_are_named() {
    let past = Some(Past { runs: 10, failed: 0, flaky: 0 });
    let mut ledger = ledger(&["pay", "renamed"], |plan| plan.tests[0].past = past);
    execute(&mut ledger, &End::Exited(0), [Verdict::Passed; 2], true);
    ledger.apply(Entry::Finished(Timestamp::UNIX_EPOCH)).unwrap();
    let identity =
        Identity { id: "shop".into(), namespace: "ci".into(), started_at: Timestamp::UNIX_EPOCH };
    let run = ledger.run(&identity, State::Finished);
    let notes = run.quarantine.unwrap();
    assert_eq!((notes.unmatched, notes.passing), (vec!["renamed".into()], vec!["pay".into()]));
    assert_eq!(
        run.tests.at(0).cases.iter().map(|it| it.quarantined).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn a_run_has_no_more_retries_than_its_limit_however_many_tests_fail_at_once() {
    let mut ledger = ledger(&[], |plan| {
        plan.tests = ["a", "b", "c"].map(Test::named).into();
        (plan.settings.retries, plan.settings.max_retries) = (2, Some(2));
    });
    execute(&mut ledger, &End::Exited(1), [Verdict::Failed; 2], true);
    let next: Vec<_> =
        ledger.plan().ids().filter_map(|id| ledger.next(id)).map(Next::why).collect();
    assert_eq!(next, [Some(Why::Retry), Some(Why::Retry), None]);
}
