//! Something other than the test ends its pod, or the run.

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Signal, name_of, until};

use super::support::*;

#[test]
fn an_evicted_test_that_traps_sigterm_and_exits_0_is_not_a_pass() {
    let ns = Namespace::new();
    let run = ns.suite("run --infra-retries 0", &["hang"]).start();

    evict(&ns, name_of(&running(&ns, "hang"))).unwrap();

    run.wait().exits(3);
    assert_eq!(ns.saved().test("hang").outcome(), ("error", "Evicted"));
}

#[test]
fn a_complete_job_whose_pod_was_evicted_while_nobody_watched_is_not_a_pass() {
    let ns = Namespace::new();
    ns.suite("submit --infra-retries 0", &["hang"]).run().success();
    let pod = running(&ns, "hang");
    evict(&ns, name_of(&pod)).unwrap();
    job_ended(&ns, job_of(&pod));
    until("the pod to go", || ns.tests(Kind::Pod).is_empty());

    ns.plugin("wait shop").run().exits(3);

    assert_eq!(ns.saved().test("hang").outcome(), ("error", "Lost"));
}

#[test]
fn a_job_whose_pod_is_gone_still_tells_a_failure_from_an_eviction() {
    let ns = Namespace::new();
    let script = "echo log of $1; [ $1 = hang ] || exit 7; trap 'exit 1' TERM; sleep 3600 & wait";
    ns.script("submit --infra-retries 0", &["fail", "hang"], script).run().success();
    let hang = running(&ns, "hang");
    evict(&ns, name_of(&hang)).unwrap();
    for job in ns.tests(Kind::Job) {
        job_ended(&ns, name_of(&job));
    }
    ns.admin().kubectl(&["delete", "pods", "--all"]).success();
    assert_eq!(ns.status().test("fail").outcome(), ("failed", "ExitCode"));

    ns.plugin("wait shop").run().exits(1).says("exited with code 7, and its pod is gone");

    assert_eq!(ns.saved().test("hang").outcome(), ("error", "Lost"));
}

#[test]
fn a_pass_that_is_evicted_after_its_end_stays_a_pass() {
    let ns = Namespace::new();
    ns.suite("submit --infra-retries 0", &["pass"]).run().success();
    until("the Job", || !ns.tests(Kind::Job).is_empty());
    let job = job_ended(&ns, name_of(&ns.tests(Kind::Job)[0]));
    let pod = ns.tests(Kind::Pod).remove(0);
    // The finalizer keeps the evicted pod visible. Timestamps have whole seconds, so the test lets
    // a second pass.
    let keep = |finalizers| json!({"metadata": {"finalizers": finalizers}});
    let path = ns.path(Kind::Pod, name_of(&pod));
    ns.cluster().api().merge_patch(&path, &keep(json!(["testjobs.dev/e2e"]))).unwrap();
    let ended: jiff::Timestamp = job["status"]["completionTime"].as_str().unwrap().parse().unwrap();
    until("the next second", || jiff::Timestamp::now().as_second() > ended.as_second() + 1);
    evict(&ns, name_of(&pod)).unwrap();

    let waited = ns.plugin("wait shop").run();

    ns.cluster().api().merge_patch(&path, &keep(json!(null))).unwrap();
    waited.success();
    assert_eq!(ns.saved().test("pass").history(), ["passed"]);
}

#[test]
fn eviction_and_a_deleted_job_use_infrastructure_retries_and_are_not_flaky() {
    let ns = Namespace::new();
    let run = ns.suite("run", &["pass-held"]).start();

    let first = running(&ns, "pass-held");
    evict(&ns, name_of(&first)).unwrap();
    let second = running_again(&ns, &first);
    delete_job(&ns, job_of(&second), "Background").unwrap();
    release(&ns, &running_again(&ns, &second));

    run.wait().success();
    let report = ns.saved();
    assert_eq!(report.verdicts(), [("pass-held", "passed")]);
    assert_eq!(report.test("pass-held").history(), ["error", "error", "passed"]);
    only_these_remain(&ns, &[]);
}

#[test]
fn the_pod_of_a_job_that_was_deleted_without_it_is_not_left_running() {
    let ns = Namespace::new();
    let run = ns.suite("run --infra-retries 0", &["hang"]).start();

    delete_job(&ns, job_of(&running(&ns, "hang")), "Orphan").unwrap();

    run.wait().exits(3);
    assert_eq!(ns.saved().test("hang").outcome(), ("error", "Lost"));
    nothing_runs(&ns);
}

#[test]
fn a_job_that_is_suspended_in_mid_test_is_queued_and_judged_by_its_next_pod() {
    let ns = Namespace::new();
    let mut run = ns.suite("run -o ndjson --infra-retries 0", &["fail-held"]).start();
    let first = running(&ns, "fail-held");
    let suspend = |on: bool| {
        let path = ns.path(Kind::Job, job_of(&first));
        ns.cluster().api().merge_patch(&path, &json!({"spec": {"suspend": on}})).unwrap();
    };

    suspend(true);
    run.until("the pod to go", |_| ns.tests(Kind::Pod).is_empty());
    suspend(false);
    release(&ns, &running_again(&ns, &first));

    run.wait().exits(1);
    assert_eq!(ns.saved().test("fail-held").history(), ["failed"]);
}

#[test]
fn a_signal_cancels_the_run_and_keeps_the_verdicts_so_far() {
    for (signal, code) in [(Signal::Int, 130), (Signal::Term, 143)] {
        let ns = Namespace::new();
        let mut run =
            ns.suite("run -o ndjson --parallelism 1", &["pass", "hang", "pass-later"]).start();
        judged(&mut run, 1);
        running(&ns, "hang");

        run.signal(signal);

        run.wait().exits(code).says("Stopping because the run was cancelled");
        let listed = ns.plugin("list").run().success();
        listed.prints(" 1/3 ");
        let verdicts = [("hang", "cancelled"), ("pass", "passed"), ("pass-later", "cancelled")];
        for report in [ns.saved(), ns.status()] {
            assert_eq!((&*report.state, report.verdicts()), ("cancelled", verdicts.to_vec()));
        }
        nothing_runs(&ns);
    }
}

#[test]
fn a_run_whose_record_vanishes_stops_with_exit_3() {
    let ns = Namespace::new();
    let run = ns.suite("run", &["hang"]).start();
    running(&ns, "hang");

    delete_job(&ns, "shop-record", "Background").unwrap();

    run.wait().exits(3).says("record");
    until("the namespace to empty", || ns.contents().is_empty());
}
