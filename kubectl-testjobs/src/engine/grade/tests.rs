//! Each case is how a process ended, what its log says of each test, and what must come of it.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::framework::LogShare;
use crate::journal::{Entry, Identity};
use crate::model::{Exit, FrameworkConfig, Reason, State, Test};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

struct Trial {
    ledger: Ledger,
    disturbance: Disturbance,
    log_incomplete: bool,
    /// The exit code of a process that timed out and was seen to end.
    late_exit: Option<i32>,
}

impl Trial {
    /// Four Go tests with a timeout of 10s.
    fn new(change: impl FnOnce(&mut Plan)) -> Self {
        let mut plan = Plan::new("image", ["a", "b", "c", "d"].map(Test::named).to_vec());
        plan.parts[0].framework = Some(FrameworkConfig::new("go"));
        plan.settings.test_timeout = Duration::from_secs(10);
        change(&mut plan);
        let ledger = Ledger::new(Arc::new(plan));
        Self { ledger, disturbance: Disturbance::None, log_incomplete: false, late_exit: None }
    }

    fn plain() -> Self {
        Self::new(|_| {})
    }

    fn with_retry() -> Self {
        Self::new(|plan| plan.settings.retries = 1)
    }

    fn tied(retries: u32) -> Self {
        Self::new(|plan| {
            plan.settings.retries = retries;
            plan.tests.iter_mut().for_each(|test| test.tie = Some(0));
        })
    }

    /// A letter for each test, whose lines come a second apart: `P`assed, `F`ailed or `S`kipped, in
    /// lower case if unconfirmed; `L` passed after a long time; `R`etried by the framework; `>` started; `U`nrunnable; `-` for
    /// nothing; and a space for a test that is not in this Job.
    #[expect(clippy::needless_pass_by_value, reason = "shorter at its many calls")]
    fn run(&mut self, how: End, log: &str) -> String {
        let said = log.chars().enumerate().filter(|(_, letter)| *letter != ' ');
        let (tests, reports): (Vec<_>, Vec<_>) =
            said.map(|(id, it)| (TestId(id), letter(it))).unzip();
        let part = |second| LogShare { last_line_at: Some(at(second)), ..LogShare::default() };
        let shares = (0..).map(part).take(tests.len()).collect();
        let reading = Reading { reports, shares, last_line_at: Some(at(3)), ..Reading::default() };
        let evidence =
            Evidence { reading, log_incomplete: self.log_incomplete, ..Evidence::default() };
        let exit_code = if let End::Exited(code) = how { Some(code) } else { self.late_exit };
        let name = format!("job-{}", self.ledger.entries().len());
        let facts = Execution { name, exit_code, finished_at: Some(at(4)), ..Execution::default() };
        let disturbance = self.disturbance;
        let ended = Ended { facts, tests: &tests, end: &how, disturbance, evidence: &evidence };
        let entry = grade(&self.ledger, "shop", ended);
        let word = |it: &Outcome| match it.next {
            Next::Done => it.verdict.to_string(),
            next => format!("{}:{next:?}", it.verdict),
        };
        let words: Vec<String> = entry.outcomes.iter().map(word).collect();
        self.ledger.apply(Entry::Ended(Box::new(entry))).unwrap();
        words.join(" ")
    }

    fn problems(&self) -> Vec<String> {
        let identity = Identity { id: "shop".into(), namespace: "ci".into(), started_at: at(0) };
        let run = self.ledger.overview(&identity, State::Running);
        run.problems.into_iter().map(|problem| problem.message).collect()
    }
}

fn letter(letter: char) -> Reported {
    let status = match letter.to_ascii_uppercase() {
        'P' | 'L' => Status::Passed,
        'R' => Status::Flaky,
        'F' => Status::Failed,
        'S' => Status::Skipped,
        '>' => return Reported::Started,
        'U' => return Reported::Unrunnable(Unrunnable::MissingPrerequisite, "why".into()),
        _ => return Reported::Nothing,
    };
    let duration = Some(Duration::from_secs(if letter == 'L' { 6 } else { 1 }));
    let report = Report {
        status,
        duration,
        message: None,
        output: None,
        cases: Vec::new(),
        cases_say_all: true,
    };
    if letter.is_uppercase() { Reported::Ended(report) } else { Reported::Unconfirmed(report) }
}

fn timeout() -> End {
    End::TimedOut(Cause::new(Reason::Timeout, ""))
}

fn evicted() -> End {
    End::Interrupted(Cause::new(Reason::Evicted, ""))
}

#[test]
fn a_test_alone_passes_only_with_a_confirmed_report_and_exit_0() {
    for (how, log, expected) in [
        (End::Exited(0), "P", "passed"),
        (End::Exited(0), "S", "skipped"),
        (End::Exited(0), "F", "failed"),
        (End::Exited(0), "p", "error"),
        (End::Exited(0), ">", "error"),
        (End::Exited(0), "-", "error"),
        (End::Exited(0), "U", "error"),
        (End::Exited(1), "P", "failed"),
        (End::Exited(1), "S", "failed"),
        (End::Exited(1), ">", "failed"),
        (End::Exited(1), "U", "failed"),
        (End::JobFailed(Cause::new(Reason::ExitCode, "")), "-", "failed"),
        (End::OutOfMemory, "P", "failed"),
        (timeout(), "P", "timeout"),
        (timeout(), "F", "timeout"),
        (evicted(), "P", "error:InfraRetry"),
        (End::Cancelled, "P", "cancelled"),
    ] {
        assert_eq!(Trial::plain().run(how.clone(), log), expected, "{how:?} {log}");
    }
}

#[test]
fn a_reported_failure_stands_however_its_batch_ends() {
    let lost = End::JobFailed(Cause::new(Reason::ExitCode, ""));
    let all = [
        End::Exited(0),
        End::Exited(2),
        lost,
        End::OutOfMemory,
        timeout(),
        evicted(),
        End::Cancelled,
    ];
    for (how, log) in all.iter().flat_map(|how| [(how, "F>--"), (how, "f>--")]) {
        assert!(Trial::plain().run(how.clone(), log).starts_with("failed "), "{how:?} {log}");
    }
}

#[test]
fn a_failure_counts_only_from_before_an_interruption_began() {
    let untimed = |seconds| Disturbance::Untimed(Duration::from_secs(seconds));
    for (disturbance, late_exit, failures) in [
        (Disturbance::From(at(0)), None, 0),
        (Disturbance::From(at(2)), None, 2),
        (untimed(2), None, 1),
        (untimed(2), Some(1), 2),
    ] {
        let outcomes = Trial { disturbance, late_exit, ..Trial::plain() }.run(evicted(), "FFFF");
        assert_eq!(outcomes.matches("failed").count(), failures, "{disturbance:?}");
    }
}

#[test]
fn passes_beside_a_failure_are_held_until_that_keeps_the_run_red() {
    assert_eq!(Trial::plain().run(End::Exited(1), "FPSU"), "failed passed skipped error");
    let held = "failed:Retry passed:Held(2) skipped:Held(2) error:Split(1)";
    assert_eq!(Trial::with_retry().run(End::Exited(1), "FPs-"), held);
    assert_eq!(Trial::with_retry().run(End::Exited(0), "FP"), "failed:Retry passed");
    let mut strict =
        Trial::new(|plan| (plan.settings.retries, plan.settings.fail_on_flaky) = (1, true));
    assert_eq!(strict.run(End::Exited(1), "FP"), "failed:Retry passed");
}

#[test]
fn a_crash_is_a_failure_of_the_one_test_that_was_running() {
    let crash = |mut case: Trial, log| case.run(End::Exited(139), log);
    assert_eq!(crash(Trial::plain(), "p>--"), "passed failed error:Split(2) error:Split(2)");
    assert_eq!(crash(Trial::with_retry(), "P>"), "passed:Held(1) failed:Retry");
    assert_eq!(crash(Trial::plain(), "F>"), "failed error:Split(1)");
    assert_eq!(
        crash(Trial::plain(), "P>>-"),
        "error:Split(2) error:Split(1) error:Split(1) error:Split(2)"
    );
    assert_eq!(
        crash(Trial { log_incomplete: true, ..Trial::plain() }, "P>"),
        "error:Split(1) error:Split(1)"
    );
    assert_eq!(crash(Trial::tied(0), "P>>"), "passed failed failed");
}

#[test]
fn a_failed_exit_that_no_test_answers_for_keeps_the_run_from_success() {
    for (mut case, exit) in [
        (Trial::plain(), Exit::Incomplete),
        (Trial::with_retry(), Exit::Success),
        (
            Trial::new(|it| (it.settings.retries, it.settings.fail_on_flaky) = (1, true)),
            Exit::Incomplete,
        ),
    ] {
        assert_eq!(case.run(End::Exited(1), "PPPP"), ["error:Split(2)"; 4].join(" "));
        case.run(End::Exited(1), "PP");
        for log in ["  PP", "P", " P"] {
            assert!(case.problems().is_empty());
            case.run(End::Exited(0), log);
        }
        let message = "a batch of 2 tests exited with code 1, and they all passed when run apart. \
                       To repeat it: kubectl testjobs rerun shop --job job-1";
        assert_eq!((case.problems(), case.ledger.exit()), (vec![message.to_owned()], exit));
        assert_eq!(case.ledger.unsuccessful().collect::<Vec<_>>(), [TestId(0), TestId(1)]);
    }
}

#[test]
fn a_test_that_fails_apart_answers_for_its_batch() {
    let mut case = Trial::with_retry();
    case.run(End::Exited(1), "PPPP");
    for (code, log) in [(1, "P"), (0, "P"), (0, " PPP")] {
        case.run(End::Exited(code), log);
    }
    assert_eq!((case.problems().len(), case.ledger.summary().flaky), (0, 1));
}

#[test]
fn no_pass_counts_in_a_batch_that_may_have_exited_0_before_its_closing_checks() {
    for log_incomplete in [false, true] {
        let run = |log| Trial { log_incomplete, ..Trial::plain() }.run(End::Exited(0), log);
        assert_eq!(run("Pp>-"), "error:Split(3) error:Split(3) error:Split(1) error:Split(3)");
        assert_eq!(run("PSP-"), "error:Split(3) error:Split(3) error:Split(3) error:Split(1)");
        assert_eq!(run("FP--"), "failed error:Split(2) error:Split(1) error:Split(1)");
        assert_eq!(run("PSPP"), "passed skipped passed passed");
    }
}

#[test]
fn tests_that_cannot_be_parted_answer_for_an_early_exit_0() {
    assert_eq!(Trial::tied(0).run(End::Exited(0), "P>-"), "passed:Split(1) error error:Split(1)");
    assert_eq!(Trial::tied(0).run(End::Exited(0), "P--"), "passed error error");
    assert_eq!(
        Trial { log_incomplete: true, ..Trial::plain() }.run(End::Exited(0), "-"),
        "error:InfraRetry"
    );
}

#[test]
fn a_hang_holds_the_tests_that_had_finished() {
    assert_eq!(
        Trial::plain().run(timeout(), "Pp>-"),
        "passed:Held(2) passed:Held(2) timeout:Split(1) error:Split(1)"
    );
    assert_eq!(
        Trial::plain().run(timeout(), "LP>-"),
        "passed:Held(1) passed:Held(1) error:Split(1) error:Split(1)"
    );
    assert_eq!(Trial::plain().run(timeout(), "PP"), "error:Split(1) error:Split(1)");
    let mut unwatched = Trial { late_exit: Some(0), ..Trial::plain() };
    assert_eq!(unwatched.run(timeout(), "P>"), "error:Split(1) timeout:Split(1)");
    assert_eq!(Trial::tied(0).run(timeout(), "P>-"), "passed:Split(1) timeout error:Split(1)");
    assert_eq!(Trial::tied(0).run(timeout(), "L>-"), "passed timeout error");
    assert_eq!(Trial::tied(0).run(timeout(), "PP"), "timeout timeout");
}

#[test]
fn no_pass_counts_in_a_batch_that_ran_out_of_memory() {
    assert_eq!(
        Trial::plain().run(End::OutOfMemory, "P>-"),
        "error:Split(2) failed:Split(1) error:Split(2)"
    );
    assert_eq!(Trial::plain().run(End::OutOfMemory, ">>"), "error:Split(1) error:Split(1)");
    assert_eq!(Trial::tied(0).run(End::OutOfMemory, "P>"), "error:Split(1) failed");
    assert_eq!(Trial::tied(0).run(End::OutOfMemory, "PP"), "failed failed");
}

#[test]
fn a_test_that_fails_beside_others_and_passes_alone_says_how_to_repeat_its_batch() {
    let mut case = Trial::with_retry();
    case.run(End::Exited(0), "FP");
    case.run(End::Exited(0), "  F");
    for log in ["P", "  P"] {
        case.run(End::Exited(0), log);
    }
    let [beside, alone] = [0, 2].map(|id| case.ledger.result(TestId(id)));
    assert_eq!([beside.verdict, alone.verdict], [Some(Verdict::Flaky); 2]);
    let message = "failed beside other tests and passed alone. \
                   To repeat its batch: kubectl testjobs rerun shop --job job-0";
    assert_eq!((beside.message.as_deref(), alone.message), (Some(message), None));
}

#[test]
fn a_retry_repeats_tied_tests_up_to_the_last_that_needs_it() {
    assert_eq!(
        Trial::tied(1).run(End::Exited(0), "PFPP"),
        "passed:Split(1) failed:Retry passed passed"
    );
    assert_eq!(
        Trial::tied(1).run(End::Exited(0), "FPSP"),
        "failed:Retry passed:Split(1) skipped:Split(1) passed"
    );
    assert_eq!(Trial::tied(1).run(End::Exited(1), "FP"), "failed:Retry passed:Split(1)");
    assert_eq!(Trial::tied(0).run(End::Exited(1), "PFS"), "passed failed skipped");
}

#[test]
fn rerun_takes_all_that_is_tied_to_a_failure() {
    let mut case = Trial::new(|plan| plan.tests[..3].iter_mut().for_each(|it| it.tie = Some(0)));
    case.run(End::Exited(1), "PFPP");
    assert_eq!(case.ledger.unsuccessful().collect::<Vec<_>>(), [0, 1, 2].map(TestId));
}

#[test]
fn interruptions_use_up_infrastructure_retries_only_alone() {
    let mut case = Trial::new(|plan| plan.settings.infra_retries = 1);
    assert_eq!(case.run(evicted(), "PPP"), ["error:Split(2)"; 3].join(" "));
    assert_eq!([(); 2].map(|()| case.run(evicted(), "P")), ["error:InfraRetry", "error"]);
}

#[test]
fn a_case_that_failed_and_then_passed_is_flaky_and_its_twin_is_not() {
    let mut ledger = Trial::with_retry().ledger;
    let case = |verdict| crate::model::Case {
        quarantined: false,
        name: "twin".into(),
        verdict,
        message: None,
        duration_seconds: None,
    };
    for (status, second) in [(Status::Failed, Verdict::Failed), (Status::Passed, Verdict::Passed)] {
        let cases = vec![case(Verdict::Passed), case(second)];
        let report = Report {
            status,
            duration: None,
            message: None,
            output: None,
            cases,
            cases_say_all: true,
        };
        let reading = Reading { reports: vec![Reported::Ended(report)], ..Reading::default() };
        let evidence = &Evidence { reading, ..Evidence::default() };
        let (facts, disturbance) = (Execution::default(), Disturbance::None);
        let ended =
            Ended { facts, tests: &[TestId(0)], end: &End::Exited(0), disturbance, evidence };
        ledger.apply(Entry::Ended(Box::new(grade(&ledger, "shop", ended)))).unwrap();
    }
    assert_eq!(ledger.result(TestId(0)).cases, [case(Verdict::Passed), case(Verdict::Flaky)]);
    let counts = ledger.case_summary().unwrap();
    assert_eq!((counts.total, counts.passed, counts.flaky), (2, 1, 1));
}

#[test]
fn a_test_that_the_framework_retried_is_flaky_and_an_unrunnable_one_says_why() {
    let mut trial = Trial::new(|plan| plan.settings.fail_on_flaky = true);
    assert_eq!(trial.run(End::Exited(0), "RUPP"), "flaky error passed passed");
    assert_eq!(trial.ledger.exit(), Exit::TestsFailed);
    let unrunnable = trial.ledger.result(TestId(1));
    assert_eq!(
        (unrunnable.reason, unrunnable.message),
        (Some(Reason::MissingPrerequisite), Some("why".into()))
    );
}

#[test]
fn an_exit_code_that_means_only_failures_confirms_passes_only_beside_a_failure() {
    let pytest = || {
        Trial::new(|plan| {
            plan.parts[0].framework = Some(crate::model::FrameworkConfig::new("pytest"));
            plan.settings.retries = 1;
        })
    };
    assert_eq!(pytest().run(End::Exited(86), "FP"), "failed:Retry passed");
    assert_eq!(pytest().run(End::Exited(86), "PP"), "error:Split(1) error:Split(1)");
}

#[test]
fn tied_tests_that_end_their_worker_are_flaky_at_best() {
    let (ledger, evidence) = (Trial::tied(0).ledger, &Evidence::default());
    let mut facts = Execution { name: "job.1".into(), ..Execution::default() };
    (facts.pod.job, facts.pod.worker) = ("job".into(), Some(1));
    let (tests, end) = (&[TestId(0), TestId(1)], &End::OutOfMemory);
    let ended = Ended { facts, tests, end, disturbance: Disturbance::None, evidence };
    let outcomes = grade(&ledger, "shop", ended).outcomes;
    let outcomes: Vec<_> = outcomes.iter().map(|it| (it.verdict, it.next)).collect();
    assert_eq!(outcomes, [(Verdict::Failed, Next::Split(1)); 2]);
}
