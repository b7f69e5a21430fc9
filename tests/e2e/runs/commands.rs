//! The commands that work on a run's record, each from a folder that holds no results.

use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, RunReport, Signal, busybox, until};

use super::support::*;

#[test]
fn a_finished_run_can_be_listed_read_and_deleted_from_anywhere() {
    let ns = Namespace::new();
    ns.suite("run --keep none --label team=cart", &["pass", "fail"]).run().exits(1);
    only_these_remain(&ns, &[]);
    let away = ns.editor().elsewhere();

    away.plugin("list").run().success().prints(RUN).prints("finished");
    away.plugin("list -l team=cart").run().success().prints(RUN);
    assert!(!away.plugin("list -l team=other").run().success().stdout.contains(RUN));
    ns.cluster().admin().plugin("list -A").run().success().prints(ns.name());

    assert_eq!(ns.status().verdicts(), ns.saved().verdicts());
    away.plugin("status shop").run().success().prints("passed").prints("failed");
    let attempt = ns.saved().test("fail").last_attempt().clone();
    away.plugin("status shop fail")
        .run()
        .success()
        .prints(&attempt.node.unwrap())
        .prints(&attempt.job.unwrap());

    // The pods are gone, so these logs come from the results folder, and from the log's tail in the
    // record.
    assert_eq!(ns.plugin("logs shop pass").run().success().stdout, "log of pass\n");
    away.plugin("logs shop fail").run().success().prints("log of fail");
    let failures = ns.plugin("logs shop --failed").run().success().prints("log of fail");
    assert!(!failures.stdout.contains("log of pass"));

    away.plugin("delete shop").run().success();
    until("the namespace to empty", || ns.contents().is_empty());
}

#[test]
fn submit_creates_every_job_and_wait_retries_and_reports() {
    let ns = Namespace::new();
    let submitted = ns.suite("submit --retries 1", &["pass-held", "fail"]).run().success();
    assert_eq!(submitted.stdout, "shop\n");
    assert_eq!(ns.tests(Kind::Job).len(), 2);
    assert_eq!(ns.status().state, "submitted");
    let pod = running(&ns, "pass-held");
    ns.editor()
        .elsewhere()
        .plugin("logs shop pass-held")
        .run()
        .success()
        .prints("log of pass-held");

    let away = ns.editor().elsewhere();
    let waiting = away.plugin("wait shop -o json").start();
    release(&ns, &pod);

    let run = waiting.wait().exits(1).report();
    assert_eq!(run, away.saved());
    assert_eq!(run.test("fail").history(), ["failed", "failed"]);
    assert_eq!(away.saved_log("pass-held"), "log of pass-held\nreleased pass-held\n");
    assert_eq!(
        away.elsewhere().plugin("wait shop -o json").run().exits(1).report().verdicts(),
        run.verdicts()
    );
}

#[test]
fn status_and_logs_follow_a_run_to_its_end() {
    let ns = Namespace::new();
    let run = ns.suite("run", &["fail-held"]).start();
    let pod = running(&ns, "fail-held");
    let away = ns.editor().elsewhere();
    let mut status = away.plugin("status shop -w").start();
    let mut logs = away.plugin("logs shop fail-held -f").start();
    status.until("the first row", |status| status.stdout().contains("fail-held"));
    logs.until("the first line", |logs| logs.stdout().contains("log of"));
    assert_eq!(ns.status().state, "running");

    release(&ns, &pod);

    run.wait().exits(1);
    status.wait().success().prints("failed");
    assert_eq!(logs.wait().success().stdout, "log of fail-held\nreleased fail-held\n");
}

#[test]
fn rerun_takes_the_tests_that_did_not_pass_or_all_of_them() {
    let ns = Namespace::new();
    ns.template(&pod_with_state(&format!("/run/{}", ns.name())));
    ns.suite("run --pod-template pod.json", &["pass", "flaky"]).run().exits(1);
    let away = ns.editor().elsewhere();

    let again = away.plugin("rerun shop -o json").run().success().report();
    let all = away.plugin("rerun shop --all -o json").run().success().report();

    assert_eq!(again.verdicts(), [("flaky", "passed")]);
    assert_eq!(again, RunReport::read(&away.results(&again.id)));
    assert_eq!(all.verdicts(), [("flaky", "passed"), ("pass", "passed")]);
    assert_eq!(ns.status().verdicts(), [("flaky", "failed"), ("pass", "passed")]);
}

#[test]
fn cancel_stops_a_run_that_another_client_drives_and_keeps_its_record() {
    let ns = Namespace::new();
    let mut run = ns.suite("run -o ndjson", &["pass", "hang"]).start();
    judged(&mut run, 1);
    running(&ns, "hang");

    ns.editor().elsewhere().plugin("cancel shop").run().success();

    run.wait().exits(3);
    for report in [ns.saved(), ns.status()] {
        assert_eq!(
            (&*report.state, report.verdicts()),
            ("cancelled", vec![("hang", "cancelled"), ("pass", "passed")])
        );
    }
    nothing_runs(&ns);
}

#[test]
fn cancel_and_delete_by_label_touch_only_the_runs_that_match() {
    let ns = Namespace::new();
    ns.suite("submit --label branch=old", &["hang"]).run().success();
    let mut other = ns.plugin("submit --run-id other --label branch=new --test stays");
    other.args(["--image", busybox(), "--", "sleep", "3600"]).run().success();
    running(&ns, "hang");

    ns.plugin("cancel -l branch=old").run().success();
    assert_eq!(ns.status().verdicts(), [("hang", "cancelled")]);
    ns.plugin("delete -l branch=old").run().success();

    until("the run to go", || ns.contents().iter().all(|object| !object.contains("/shop")));
    only_these_remain(&ns, &["stays"]);
    assert_eq!(ns.plugin("status other -o json").run().report().state, "submitted");
}

#[test]
fn a_signal_only_detaches_wait() {
    let ns = Namespace::new();
    ns.suite("submit", &["pass-held"]).run().success();
    let pod = running(&ns, "pass-held");
    let mut waiting = ns.plugin("wait shop").start();
    waiting.until("it drives", |_| ns.status().state == "running");

    waiting.signal(Signal::Int);

    waiting.wait().exits(130);
    release(&ns, &pod);
    let run = ns.plugin("wait shop -o json").run().success().report();
    assert_eq!(run.test("pass-held").history(), ["passed"]);
}

#[test]
fn an_id_that_exists_fails_resumes_or_is_replaced() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    ns.suite("run", &["fail"]).run().exits(1);

    ns.suite("run", &["fail"]).run().exits(2).says("--if-exists");
    ns.suite("run --if-exists resume", &["pass"]).run().exits(2).says("plan");
    ns.suite("run --if-exists resume", &["fail"]).run().exits(1);
    // The second Job ran no test. It checked that the image is still the one that the run used.
    assert_eq!(jobs.tests(), ["fail", busybox()]);

    // The test has the same name and another outcome. The old run's kept Job must not be mistaken
    // for the new run's Job.
    ns.script("run --if-exists replace", &["fail"], "true").run().success();
    assert_eq!(jobs.tests(), ["fail", "fail", busybox()]);
    assert_eq!(ns.status().verdicts(), [("fail", "passed")]);
}
