//! Pods that cannot start, or not yet.

use std::time::Duration;

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, busybox, eventually, name_of, until};

use super::support::*;

#[test]
fn a_wrong_image_shows_at_once_and_stops_the_run_once() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let words = "run -o ndjson --image localhost/missing:1 --parallelism 2 --start-timeout 20s";

    let output = ns.suite(words, &numbered("pass", 30)).run().exits(3);

    let shown = output
        .stdout
        .lines()
        .position(|line| line.contains(r#""waiting""#) && line.contains("missing:1"));
    let given_up = output.stdout.lines().position(|line| line.contains(r#""attemptFinished""#));
    assert!(shown.unwrap() < given_up.unwrap());
    let run = ns.saved();
    assert!(run.tests.iter().any(|test| test.outcome() == ("error", "ImagePull")));
    assert_eq!(run.summary["error"] + run.summary["cancelled"], 30);
    assert_eq!(jobs.tests().len(), 2);
    nothing_runs(&ns);
}

#[test]
fn an_image_that_can_never_be_pulled_does_not_wait_for_the_start_timeout() {
    let ns = Namespace::new();

    ns.suite(
        "run --image localhost/missing:1 --image-pull-policy Never --start-timeout 1h",
        &["pass"],
    )
    .run()
    .exits(3);

    assert_eq!(ns.saved().test("pass").outcome(), ("error", "ImagePull"));
}

#[test]
fn a_mistyped_command_is_an_error_and_not_a_failure() {
    let ns = Namespace::new();
    let mut run = ns.plugin("run --run-id shop --retries 2 --test a");

    run.args(["--image", busybox(), "--", "pytset", "{test}"]).run().exits(3).says("pytset");

    let report = ns.saved();
    assert_eq!(report.test("a").outcome(), ("error", "StartError"));
    assert_eq!(report.test("a").history(), ["error"]);
    assert!(report.test("a").duration_seconds.is_none_or(|seconds| (0.0..60.0).contains(&seconds)));
}

#[test]
fn a_path_in_place_of_a_command_is_answered_with_how_to_choose_tests() {
    let ns = Namespace::new();

    let output = ns.plugin("run").args(["--image", busybox(), "--", "tests/test_chain.py"]).run();

    output.exits(3).says("--framework, and tests/test_chain.py before the --");
}

#[test]
fn a_pod_that_fits_no_node_is_given_up_after_the_start_timeout() {
    let ns = Namespace::new();

    ns.suite("run --requests cpu=4000 --start-timeout 5s", &["pass"])
        .run()
        .exits(3)
        .says("Insufficient cpu");

    assert_eq!(ns.saved().test("pass").outcome(), ("error", "Unschedulable"));
    nothing_runs(&ns);
}

#[test]
fn a_secret_that_arrives_late_fails_nothing() {
    let ns = Namespace::new();
    let mut run = ns.suite("run --env-from-secret late-secret", &["pass"]).start();

    run.until("the cause to be shown", |run| run.stderr().contains("late-secret"));
    ns.add(Kind::Secret, &json!({"metadata": {"name": "late-secret"}}));

    run.wait().success();
    assert_eq!(ns.saved().test("pass").history(), ["passed"]);
}

#[test]
fn a_full_pod_quota_slows_the_run_and_fails_nothing() {
    let ns = Namespace::new();
    add_quota(&ns, &json!({"pods": "2"}));
    let run = ns.suite("run", &numbered("pass-slow", 5)).start();

    until("a refused pod", || {
        ns.list(Kind::Event, "").iter().any(|event| event["reason"] == "FailedCreate")
    });

    run.wait().success();
    assert!(ns.saved().tests.iter().all(|test| test.history() == ["passed"]));
}

#[test]
fn kept_jobs_are_deleted_when_they_fill_the_job_quota() {
    let ns = Namespace::new();
    add_quota(&ns, &json!({"count/jobs.batch": "3"}));

    ns.suite("run --keep all", &numbered("fail", 5)).run().exits(1);

    for test in ns.saved().tests {
        assert_eq!(test.history(), ["failed"]);
        assert_eq!(ns.saved_log(&test.name), format!("log of {}\n", test.name));
    }
}

#[test]
fn time_in_a_queue_does_not_count_towards_the_start_timeout() {
    let ns = Namespace::new();
    // As Kueue would: the Job is suspended before its pod can start, and resumed later.
    ns.template(&json!({"containers": [{"name": "test"}], "schedulingGates": [{"name": "testjobs.dev/e2e"}]}));
    let mut run = ns
        .suite("run --pod-template pod.json --start-timeout 15s --infra-retries 0", &["pass"])
        .start();
    let first = eventually("the gated pod", || ns.tests(Kind::Pod).pop());
    let patch = |kind, name: &str, spec| {
        ns.cluster().api().merge_patch(&ns.path(kind, name), &json!({"spec": spec}))
    };

    patch(Kind::Job, job_of(&first), json!({"suspend": true})).unwrap();
    std::thread::sleep(Duration::from_secs(20));
    assert!(run.is_running());
    patch(Kind::Job, job_of(&first), json!({"suspend": false})).unwrap();
    let second = eventually("a new pod", || {
        ns.tests(Kind::Pod).into_iter().find(|pod| name_of(pod) != name_of(&first))
    });
    patch(Kind::Pod, name_of(&second), json!({"schedulingGates": null})).unwrap();

    run.wait().success();
    assert_eq!(ns.saved().test("pass").history(), ["passed"]);
}
