//! Each case is how a process ended, what its log says of each test, and what must come of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::framework::{LogShare, Report, Reported, Status, Unrunnable};
use crate::journal::{Entry, Identity};
use crate::model::{
    Began, Cause, Checks, Exit, Fault, FrameworkConfig, Next, Outcome, Placement, Reason, State,
    Test, Verdict,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

struct Trial {
    ledger: Ledger,
    interruption: Option<InterruptionWindow>,
    /// The executions are assignments of a worker whose closing checks are still to run.
    on_worker: bool,
    started_at: Option<Timestamp>,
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
        Self {
            ledger,
            interruption: None,
            on_worker: false,
            started_at: None,
            log_incomplete: false,
            late_exit: None,
        }
    }

    fn plain() -> Self {
        Self::new(|_| {})
    }

    fn with_retry() -> Self {
        Self::new(|plan| plan.settings.retries = 1)
    }

    fn group(retries: u32) -> Self {
        Self::new(|plan| {
            plan.settings.retries = retries;
            plan.tests.iter_mut().for_each(|test| test.unit = Some(0));
        })
    }

    /// A letter for each test, whose lines come a second apart: `P`assed, `F`ailed or `S`kipped, in
    /// lower case if unconfirmed; `L` passed after 6s and `O` after 11s; `R`etried by the framework; `>` started; `U`nrunnable; `-` for
    /// nothing; and a space for a test that is not in this Job.
    #[expect(clippy::needless_pass_by_value, reason = "shorter at its many calls")]
    fn run(&mut self, how: End, log: &str) -> String {
        let said = log.chars().enumerate().filter(|(_, letter)| *letter != ' ');
        let (tests, reports): (Vec<_>, Vec<_>) =
            said.map(|(id, it)| (TestId(id), letter(it))).unzip();
        let part = |second| LogShare {
            last_line_at: Some(at(second)),
            ranges: vec![[0, second.unsigned_abs()]],
            ..LogShare::default()
        };
        let shares = (0..).map(part).take(tests.len()).collect();
        let reading = Reading { reports, shares, last_line_at: Some(at(3)), ..Reading::default() };
        let evidence =
            Evidence { reading, log_incomplete: self.log_incomplete, ..Evidence::default() };
        let exit_code = if let End::Exited(code) = how { Some(code) } else { self.late_exit };
        let name = format!("job-{}", self.ledger.entries().len());
        let mut facts =
            Execution { name, exit_code, finished_at: Some(at(4)), ..Execution::default() };
        (facts.pod.job, facts.started_at) = (facts.name.clone(), self.started_at);
        if self.on_worker {
            (facts.pod.job, facts.pod.worker, facts.checks) =
                ("worker".into(), Some(1), Checks::Pending);
        }
        let ended =
            Ended { interruption: self.interruption, ..Ended::new(facts, &tests, &how, &evidence) };
        let entry = grade(&self.ledger, ended);
        let word = |it: &Outcome| format!("{}{}", it.verdict, suffix(it.next));
        let words: Vec<String> = entry.outcomes.iter().map(word).collect();
        self.ledger.apply(Entry::Ended(Box::new(entry))).unwrap();
        words.join(" ")
    }

    fn pytest(retries: u32) -> Self {
        Self::new(|plan| {
            plan.parts[0].framework = Some(FrameworkConfig::new("pytest"));
            plan.settings.retries = retries;
        })
    }

    fn end_worker(&mut self, end: &End) {
        let mut last = Execution { name: "worker".into(), ..Execution::default() };
        (last.pod.job, last.pod.worker) = ("worker".into(), Some(1));
        last.fault = end.fault().map(|cause| Fault { cause, suspects: Vec::new() });
        last.checks = if *end == End::Exited(0) { Checks::Passed } else { Checks::Unproven };
        self.ledger.apply(Entry::Ended(Box::new(last))).unwrap();
        self.on_worker = false;
    }

    /// The tests that run again when nothing else is left to do.
    fn recheck(&mut self) -> String {
        let entries = recheck(&self.ledger);
        let words = entries.iter().map(|entry| match entry {
            Entry::Rescheduled { tests, next } => {
                format!("{:?}{}", tests.iter().map(|it| it.0).collect::<Vec<_>>(), suffix(*next))
            }
            _ => unreachable!(),
        });
        let words = words.collect::<Vec<_>>().join(" ");
        for entry in entries {
            self.ledger.apply(entry).unwrap();
        }
        words
    }

    fn verdicts(&self) -> String {
        let word = |id| self.ledger.verdict(id).map_or("-".into(), |it| it.to_string());
        self.ledger.plan().ids().map(word).collect::<Vec<_>>().join(" ")
    }

    fn problems(&self) -> Vec<String> {
        let identity = Identity { id: "shop".into(), namespace: "ci".into(), started_at: at(0) };
        let run = self.ledger.overview(&identity, State::Running);
        run.problems.into_iter().map(|problem| problem.message).collect()
    }
}

/// `?` for a provisional result. A rerun has its reason, and its batch unless it gets its own Job.
fn suffix(next: Next) -> String {
    match next.rerun().map(|it| (it.why, it.on)) {
        None => if next == Next::Provisional { "?" } else { "" }.into(),
        Some((why, Placement::OwnJob)) => format!(":{why:?}"),
        Some((why, Placement::SameBatch)) => format!(":{why:?}(same)"),
        Some((why, Placement::Batch(size))) => format!(":{why:?}({size})"),
    }
}

fn letter(letter: char) -> Reported {
    let status = match letter.to_ascii_uppercase() {
        'P' | 'L' | 'O' => Status::Passed,
        'R' => Status::Flaky,
        'F' => Status::Failed,
        'S' => Status::Skipped,
        '>' => return Reported::Started,
        'U' => return Reported::Unrunnable(Unrunnable::MissingPrerequisite, "why".into()),
        _ => return Reported::Nothing,
    };
    let duration = Some(Duration::from_secs(match letter {
        'L' => 6,
        'O' => 11,
        _ => 1,
    }));
    let report = Report { duration, cases_say_all: true, ..Report::new(status) };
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
        (evicted(), "P", "error:Interrupted"),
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
fn a_failure_stands_from_before_an_interruption_and_is_in_doubt_where_the_order_is_unknown() {
    let untimed = |seconds| Began::BeforeTheEnd(Duration::from_secs(seconds));
    for (began, late_exit, verdicts) in [
        (Began::Between(at(0), at(0)), None, "passed passed passed passed"),
        (Began::Between(at(1), at(3)), None, "failed flaky flaky passed"),
        (untimed(2), None, "failed flaky flaky flaky"),
        (untimed(2), Some(1), "failed failed flaky flaky"),
    ] {
        let interruption = Some(InterruptionWindow { began, exit_in_doubt: false });
        let mut case = Trial { interruption, late_exit, ..Trial::plain() };
        case.run(evicted(), "FFFF");
        case.interruption = None;
        for id in case.ledger.open_tests().collect::<Vec<_>>() {
            case.run(End::Exited(0), &format!("{}P", " ".repeat(id.0)));
        }
        assert_eq!(case.verdicts(), verdicts, "{began:?}");
    }
}

#[test]
fn a_pass_after_an_exit_in_doubt_is_flaky_and_kept_out_of_the_history() {
    let began = Began::BeforeTheEnd(Duration::from_secs(30));
    let interruption = Some(InterruptionWindow { began, exit_in_doubt: true });
    let mut case = Trial { interruption, late_exit: Some(1), ..Trial::plain() };
    assert_eq!(case.run(evicted(), "-"), "error:Interrupted");
    case.interruption = None;
    case.run(End::Exited(0), "PPPP");
    assert_eq!(case.verdicts(), "flaky passed passed passed");

    let identity = Identity { id: "shop".into(), namespace: "ci".into(), started_at: at(0) };
    let mut history = crate::model::History::default();
    history.add("uid", &case.ledger.run(&identity, State::Finished));
    assert_eq!(history.tests.keys().collect::<Vec<_>>(), ["b", "c", "d"]);
}

#[test]
fn passes_beside_a_failure_stand_in_a_red_run_and_run_again_in_a_green_one() {
    let mut red = Trial::plain();
    assert_eq!(red.run(End::Exited(1), "FPSU"), "failed passed? skipped? error");
    assert_eq!((red.recheck().as_str(), red.ledger.is_final(TestId(1))), ("", true));

    let mut green = Trial::with_retry();
    assert_eq!(
        green.run(End::Exited(1), "FPs-"),
        "failed:Retry passed? skipped? error:Unfinished(1)"
    );
    green.run(End::Exited(0), "P  P");
    assert_eq!((green.ledger.exit(), green.ledger.is_final(TestId(1))), (Exit::Incomplete, false));
    assert_eq!(green.recheck(), "[1, 2]:Verify(2)");
    green.run(End::Exited(0), " PS");
    assert_eq!((green.recheck().as_str(), green.ledger.exit()), ("", Exit::Success));
}

#[test]
fn a_skip_after_a_failure_is_provisional_even_in_a_process_that_ended_cleanly() {
    assert_eq!(
        Trial::pytest(1).run(End::Exited(86), "SFSP"),
        "skipped failed:Retry skipped? passed"
    );
}

#[test]
fn a_crash_is_a_failure_of_the_one_test_that_was_running() {
    let crash = |mut case: Trial, log| case.run(End::Exited(139), log);
    assert_eq!(
        crash(Trial::plain(), "p>--"),
        "passed? failed:Isolate error:Unfinished(2) error:Unfinished(2)"
    );
    assert_eq!(crash(Trial::with_retry(), "P>"), "passed? failed:Retry");
    assert_eq!(
        crash(Trial::plain(), "P>>-"),
        "passed? error:Isolate error:Isolate error:Isolate(1)"
    );
    let unread = Trial { log_incomplete: true, ..Trial::plain() };
    assert_eq!(crash(unread, "P>"), "passed? error:Isolate");
    assert_eq!(crash(Trial::group(0), "P>>"), "passed? failed failed");
}

#[test]
fn a_failure_accounts_for_an_exit_only_if_no_test_was_still_running() {
    assert_eq!(Trial::plain().run(End::Exited(1), ">F"), "failed:Isolate failed");
    assert_eq!(Trial::plain().run(End::Exited(1), "F>"), "failed failed:Isolate");
}

#[test]
fn a_retry_that_skips_what_had_run_explains_no_fault() {
    for (end, first, retry, exit) in [
        (End::Exited(1), "PPPP", "SSSS", Exit::Incomplete),
        (End::Exited(1), "PPPP", "PPPS", Exit::Incomplete),
        (End::Exited(139), "P>>P", "PSSP", Exit::Incomplete),
        (End::OutOfMemory, "P>>P", "PSSP", Exit::Incomplete),
        (End::Exited(1), "PPPS", "PPPS", Exit::Success),
        (End::Exited(139), "----", "PPPS", Exit::Success),
    ] {
        let mut case = Trial::with_retry();
        case.run(end, first);
        case.run(End::Exited(0), retry);
        assert_eq!(case.ledger.exit(), exit, "{first} {retry}");
    }
}

#[test]
fn a_test_that_outlasts_its_timeout_unwatched_is_not_excused_by_a_lack_of_memory() {
    let mut case = Trial::new(|plan| plan.settings.test_timeout = Duration::from_secs(2));
    assert_eq!(case.run(End::OutOfMemory, "P>"), "passed? timeout:Isolate");
}

#[test]
fn a_test_that_crashes_or_hangs_beside_others_has_failed_even_if_it_passes_alone() {
    for (end, verdict) in [(End::Exited(139), "failed"), (timeout(), "timeout")] {
        let mut case = Trial::plain();
        case.run(end, "PPP>");
        case.run(End::Exited(0), "   P");
        assert_eq!(case.verdicts(), format!("passed passed passed {verdict}"));
        assert!(case.ledger.result(TestId(3)).message.unwrap().ends_with("and passed alone"));
    }
}

#[test]
fn a_fault_that_no_test_is_blamed_for_keeps_the_run_from_success() {
    for (end, how) in [(End::Exited(1), "exited with code 1"), (timeout(), "ran for more than 10s")]
    {
        let mut case = Trial::plain();
        assert_eq!(case.run(end.clone(), "PPPP"), ["error:Isolate(2)"; 4].join(" "));
        case.run(end, "PP");
        for log in ["  PP", "P", " P"] {
            assert!(case.problems().is_empty());
            case.run(End::Exited(0), log);
        }
        let message = format!("a batch of 2 tests {how}, and they all passed when run apart");
        assert_eq!((case.problems(), case.ledger.exit()), (vec![message], Exit::Incomplete));
        assert_eq!(case.ledger.unsuccessful().collect::<Vec<_>>(), [TestId(0), TestId(1)]);
    }
}

#[test]
fn only_the_same_tests_together_explain_a_fault_that_no_test_is_blamed_for() {
    let retried = || {
        let mut case = Trial::with_retry();
        assert_eq!(
            case.run(End::Exited(1), "PPP-"),
            "passed:Retry(same) passed:Retry(same) passed:Retry(same) error:Retry(same)"
        );
        case
    };
    let mut once = retried();
    assert_eq!(once.run(evicted(), "P>--"), ["error:Interrupted(same)"; 4].join(" "));
    once.run(End::Exited(0), "PPPS");
    assert_eq!(
        (once.verdicts().as_str(), once.ledger.exit()),
        ("flaky flaky flaky skipped", Exit::Success)
    );
    assert_eq!((once.ledger.retries(), once.ledger.summary().flaky), (1, 3));

    let mut always = retried();
    for (code, log) in [(1, "PPPP"), (0, "PP"), (0, "  PP")] {
        always.run(End::Exited(code), log);
    }
    assert_eq!((always.problems().len(), always.ledger.exit()), (1, Exit::Incomplete));
}

#[test]
fn a_test_that_fails_apart_shows_the_fault_of_its_batch() {
    let mut case = Trial::plain();
    for (code, log) in [(1, "PPPP"), (1, "P"), (0, " PPP")] {
        case.run(End::Exited(code), log);
    }
    assert_eq!(
        (case.problems().len(), case.verdicts().as_str()),
        (0, "failed passed passed passed")
    );
}

#[test]
fn no_pass_is_proven_by_a_batch_that_may_have_exited_0_before_its_closing_checks() {
    for log_incomplete in [false, true] {
        let run = |log| Trial { log_incomplete, ..Trial::plain() }.run(End::Exited(0), log);
        assert_eq!(run("Pp>-"), "passed? error:Unfinished(2) error:Isolate error:Unfinished(2)");
        assert_eq!(run("PSP-"), "passed? skipped? passed? error:Unfinished(1)");
        assert_eq!(run("FP--"), "failed passed? error:Unfinished(1) error:Unfinished(1)");
        assert_eq!(run("PSPP"), "passed skipped passed passed");
    }
}

#[test]
fn a_unit_goes_on_without_the_test_that_exited_0_early() {
    assert_eq!(
        Trial::group(0).run(End::Exited(0), "P>-"),
        "passed:Unfinished(1) error error:Unfinished(1)"
    );
    assert_eq!(Trial::group(0).run(End::Exited(0), "P--"), "passed? error error");
    assert_eq!(
        Trial { log_incomplete: true, ..Trial::plain() }.run(End::Exited(0), "-"),
        "error:Interrupted"
    );
}

#[test]
fn each_test_of_a_batch_has_its_own_timeout() {
    let run = |end, log| Trial::plain().run(end, log);
    assert_eq!(run(End::Exited(0), "LLLL"), "passed passed passed passed");
    assert_eq!(run(End::Exited(0), "LOL"), "passed timeout:Isolate passed");
    assert_eq!(run(timeout(), "Lp>-"), "passed? passed? timeout:Isolate error:Unfinished(1)");
    assert_eq!(run(timeout(), ">>P"), "timeout:Isolate timeout:Isolate passed?");
    assert_eq!(run(timeout(), "O>"), "timeout:Isolate error:Isolate");
    assert_eq!(
        Trial::group(0).run(timeout(), "L>-"),
        "passed:Unfinished(1) timeout error:Unfinished(1)"
    );
    assert_eq!(Trial::group(0).run(timeout(), "PP"), "timeout timeout");
}

#[test]
fn a_duration_from_a_faked_clock_is_no_timeout() {
    let mut case = Trial { started_at: Some(at(0)), ..Trial::plain() };
    assert_eq!(case.run(End::Exited(0), "OP"), "passed passed");
}

#[test]
fn no_pass_counts_in_a_batch_that_ran_out_of_memory() {
    assert_eq!(
        Trial::plain().run(End::OutOfMemory, "P>-"),
        "error:Unfinished(2) failed:Isolate error:Unfinished(2)"
    );
    assert_eq!(Trial::group(0).run(End::OutOfMemory, "P>"), "error:Unfinished(1) failed");
    assert_eq!(Trial::group(0).run(End::OutOfMemory, "PP"), "failed failed");
}

#[test]
fn the_tests_that_were_running_are_flaky_if_a_batch_fits_in_memory_only_apart() {
    for (log, last, verdicts) in [
        ("P>--", End::Exited(0), "passed flaky passed passed"),
        ("P>>-", End::Exited(0), "passed flaky flaky passed"),
        ("----", End::Exited(0), "flaky flaky flaky flaky"),
        ("----", End::OutOfMemory, "passed passed passed failed"),
    ] {
        let mut case = Trial::plain();
        case.run(End::OutOfMemory, log);
        case.run(End::Exited(0), "PPP");
        case.run(last, "   P");
        assert_eq!((case.verdicts().as_str(), case.problems().len()), (verdicts, 0), "{log}");
        assert_eq!(case.ledger.summary().flaky, verdicts.matches("flaky").count());
    }
}

#[test]
fn a_workers_passes_are_proven_only_by_its_closing_checks() {
    for (end, retries, again) in [
        (End::Exited(0), 0, ""),
        (evicted(), 0, "[0, 1, 2, 3]:Verify(4)"),
        (End::Exited(1), 0, ""),
        (End::Exited(1), 1, "[0, 1, 2, 3]:Retry(same)"),
        (End::OutOfMemory, 0, "[0, 1, 2, 3]:Isolate(2)"),
    ] {
        let mut case = Trial { on_worker: true, ..Trial::pytest(retries) };
        case.run(End::Exited(0), "PPPP");
        assert!(!case.ledger.is_final(TestId(0)));
        case.end_worker(&end);
        assert_eq!(case.ledger.exit() == Exit::Success, end == End::Exited(0));
        assert_eq!(case.recheck(), again, "{end:?}");
        if !again.is_empty() {
            case.run(End::Exited(0), "PPPP");
            assert_eq!(case.ledger.exit(), Exit::Success);
            assert_eq!(case.ledger.summary().flaky, if end == evicted() { 0 } else { 4 });
        }
    }
}

#[test]
fn a_shared_fixture_that_fails_on_a_worker_leaves_the_earlier_passes_unproven() {
    for (code, again) in [(86, ""), (1, "[0]:Verify(1)")] {
        let mut case = Trial { on_worker: true, ..Trial::pytest(1) };
        for (code, log) in [(0, "P"), (code, " F"), (0, "  PP")] {
            case.run(End::Exited(code), log);
        }
        case.end_worker(&End::Exited(0));
        case.run(End::Exited(0), " P");
        assert_eq!(case.recheck(), again);
    }
}

#[test]
fn a_test_that_fails_beside_others_and_passes_alone_says_so() {
    let mut case = Trial::with_retry();
    case.run(End::Exited(0), "FP");
    case.run(End::Exited(0), "  F");
    for log in ["P", "  P"] {
        case.run(End::Exited(0), log);
    }
    let [beside, alone] = [0, 2].map(|id| case.ledger.result(TestId(id)));
    assert_eq!([beside.verdict, alone.verdict], [Some(Verdict::Flaky); 2]);
    let message = "failed beside other tests and passed alone";
    assert_eq!((beside.message.as_deref(), alone.message), (Some(message), None));
}

#[test]
fn a_retry_repeats_a_group_up_to_the_last_that_needs_it() {
    assert_eq!(
        Trial::group(1).run(End::Exited(0), "PFPP"),
        "passed:Unfinished failed:Retry passed passed"
    );
    assert_eq!(
        Trial::group(1).run(End::Exited(0), "FPSP"),
        "failed:Retry passed:Unfinished skipped:Unfinished passed"
    );
    assert_eq!(Trial::group(1).run(End::Exited(1), "FP"), "failed:Retry passed:Unfinished");
    assert_eq!(Trial::group(0).run(End::Exited(1), "PFS"), "passed? failed skipped?");
}

#[test]
fn rerun_takes_the_whole_group_of_a_failure() {
    let mut case = Trial::new(|plan| plan.tests[..3].iter_mut().for_each(|it| it.unit = Some(0)));
    case.run(End::Exited(1), "PFPP");
    assert_eq!(case.ledger.unsuccessful().collect::<Vec<_>>(), [0, 1, 2].map(TestId));
}

#[test]
fn interruptions_use_up_infrastructure_retries_only_alone() {
    let mut case = Trial::new(|plan| plan.settings.infra_retries = 1);
    assert_eq!(case.run(evicted(), "PPP"), ["error:Interrupted(2)"; 3].join(" "));
    assert_eq!([(); 2].map(|()| case.run(evicted(), "P")), ["error:Interrupted", "error"]);
}

#[test]
fn a_case_that_failed_and_then_passed_is_flaky_and_its_twin_is_not() {
    let mut ledger = Trial::with_retry().ledger;
    let case = |verdict| crate::model::Case::new("twin", verdict);
    for (status, second) in [(Status::Failed, Verdict::Failed), (Status::Passed, Verdict::Passed)] {
        let cases = vec![case(Verdict::Passed), case(second)];
        let report = Report { cases, cases_say_all: true, ..Report::new(status) };
        let reading = Reading { reports: vec![Reported::Ended(report)], ..Reading::default() };
        let evidence = &Evidence { reading, ..Evidence::default() };
        let ended = Ended::new(Execution::default(), &[TestId(0)], &End::Exited(0), evidence);
        ledger.apply(Entry::Ended(Box::new(grade(&ledger, ended)))).unwrap();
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
    assert_eq!(Trial::pytest(1).run(End::Exited(86), "FP"), "failed:Retry passed");
    assert_eq!(Trial::pytest(0).run(End::Exited(86), "PP"), "error:Isolate(1) error:Isolate(1)");
}

#[test]
fn a_unit_that_ends_its_worker_is_blamed_and_run_alone() {
    let mut case = Trial { on_worker: true, ..Trial::group(0) };
    assert_eq!(case.run(End::OutOfMemory, "--"), "failed:Isolate failed:Isolate");
}

#[test]
fn an_interruption_does_not_erase_the_frameworks_own_retry() {
    let mut case = Trial::plain();
    case.run(evicted(), "RP>-");
    case.run(End::Exited(0), "PPPP");
    assert_eq!(case.verdicts(), "flaky passed passed passed");
}
