//! What a test does decides its verdict.

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, busybox};

use super::support::*;

#[test]
fn fifty_tests_each_get_the_right_verdict_one_pod_and_their_log() {
    let ns = Namespace::new();
    let pods = Recorder::begin(&ns, Kind::Pod);
    let mut tests =
        [vec!["hang".into(), "oom".into()], numbered("pass", 40), numbered("fail", 8)].concat();

    let output = ns
        .suite("run -o json --parallelism 8 --limits memory=32Mi --test-timeout 30s", &tests)
        .run()
        .exits(1);

    let run = output.report();
    assert_eq!(run, ns.saved());
    assert_eq!((&*run.api_version, &*run.kind, &*run.id), ("testjobs.dev/v1", "Run", RUN));
    assert_eq!((&*run.namespace, &*run.state, run.exit_code), (ns.name(), "finished", Some(1)));
    let summary = json!({"total": 50, "passed": 40, "flaky": 0, "failed": 9, "timeout": 1, "skipped": 0, "error": 0, "cancelled": 0});
    assert_eq!(json!(run.summary), summary);
    for name in &tests {
        let test = run.test(name);
        let (verdict, exit_code) = (test.outcome().0, test.last_attempt().exit_code);
        match &name[..3] {
            "pas" => assert_eq!((verdict, exit_code), ("passed", Some(0)), "{name}"),
            "fai" => assert_eq!((verdict, exit_code), ("failed", Some(7)), "{name}"),
            "oom" => assert_eq!((test.outcome(), exit_code), (("failed", "OOMKilled"), Some(137))),
            _ => assert_eq!(verdict, "timeout"),
        }
        assert_eq!(test.history(), [verdict]);
        assert_eq!(ns.saved_log(name), format!("log of {name}\n"));
        let attempt = test.last_attempt();
        assert!(
            attempt.job.is_some() && attempt.pod.is_some() && attempt.node.is_some(),
            "{attempt:?}"
        );
        assert!(attempt.image_id.is_some() && test.duration_seconds >= Some(0.0), "{test:?}");
    }
    tests.sort();
    assert_eq!(pods.tests(), tests);
    let junit = std::fs::read_to_string(ns.editor().results(RUN).join("junit.xml")).unwrap();
    assert_eq!(junit.matches("<testcase ").count(), 50);
    nothing_runs(&ns);
}

#[test]
fn odd_names_arrive_unchanged() {
    let ns = Namespace::new();
    let long = "x".repeat(299);
    let names = [
        "two  spaces",
        r#"it's "quoted" \n"#,
        "a$$b $(HOME) $HOME `id` $(TESTJOBS_TEST)",
        "../../a/b::c[d/e]",
        "größe 試験 🙂",
        "--flag {test}",
        &format!("{long}a"),
        &format!("{long}b"),
    ];
    ns.editor().write("list.txt", names.join("\n"));
    let script = r#"printf '%s\n%s\n' "$1" "$TESTJOBS_TEST""#;

    ns.script("run --tests-from list.txt", &[""; 0], script).run().success();

    for name in names {
        assert_eq!(ns.saved_log(name), format!("{name}\n{name}\n"));
    }
}

#[test]
fn with_no_names_the_command_is_the_one_test_and_gets_its_settings() {
    let ns = Namespace::new();
    let mut run = ns.plugin("run -o json --keep all --ttl 2h --env TOKEN=hunter2 --requests cpu=10m --limits memory=64Mi");
    run.args([
        "--results-dir",
        "out",
        "--image",
        busybox(),
        "--",
        "sh",
        "-c",
        r#"test "${TOKEN%2}" = hunter"#,
    ]);

    let output = run.run().success();

    assert_eq!(output.report().tests.len(), 1);
    let job = ns.tests(Kind::Job).remove(0);
    let resources = &job["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(
        (&resources["requests"]["cpu"], &resources["limits"]["memory"]),
        (&json!("10m"), &json!("64Mi"))
    );
    assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 7200);
    for report in ["run.json", "junit.xml", "report.html"] {
        let report = std::fs::read_to_string(ns.editor().dir().join("out").join(report)).unwrap();
        assert!(!report.contains("hunter2"));
    }
}

#[test]
fn the_next_test_starts_as_soon_as_a_test_ends() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let tests = numbered("pass-held", 4);
    let run = ns.suite("run --parallelism 2", &tests).start();

    let (first, second) = (running(&ns, &tests[0]), running(&ns, &tests[1]));
    assert_eq!(jobs.tests(), tests[..2]);
    release(&ns, &second);
    let third = running(&ns, &tests[2]);
    assert_eq!(jobs.tests(), tests[..3]);

    release(&ns, &first);
    release(&ns, &third);
    release(&ns, &running(&ns, &tests[3]));
    run.wait().success();
}

#[test]
fn a_retry_is_a_new_job_and_a_pass_on_it_is_flaky() {
    let ns = Namespace::new();
    ns.template(&pod_with_state(&format!("/run/{}", ns.name())));

    let run = ns
        .suite("run -o json --retries 2 --pod-template pod.json", &["flaky", "fail", "pass"])
        .run()
        .exits(1)
        .report();

    assert_eq!(run.verdicts(), [("fail", "failed"), ("flaky", "flaky"), ("pass", "passed")]);
    assert_eq!(run.test("fail").history(), ["failed"; 3]);
    assert_eq!(run.test("pass").history(), ["passed"]);
    let flaky = run.test("flaky");
    assert_eq!(flaky.history(), ["failed", "passed"]);
    assert_ne!(flaky.attempts[0].job, flaky.attempts[1].job);
    assert_ne!(flaky.attempts[0].log, flaky.attempts[1].log);
}

#[test]
fn a_flaky_test_fails_the_run_only_on_request() {
    for (flag, code) in [("", 0), ("--fail-on-flaky", 1)] {
        let ns = Namespace::new();
        ns.template(&pod_with_state(&format!("/run/{}", ns.name())));
        ns.suite(&format!("run --retries 1 --pod-template pod.json {flag}"), &["flaky"])
            .run()
            .exits(code);
        assert_eq!(ns.saved().verdicts(), [("flaky", "flaky")]);
    }
}

#[test]
fn one_failed_iteration_fails_a_repeated_test() {
    let ns = Namespace::new();
    ns.template(&pod_with_state(&format!("/run/{}", ns.name())));

    let run = ns
        .suite("run -o json --repeat 3 --pod-template pod.json", &["flaky"])
        .run()
        .exits(1)
        .report();

    assert_eq!(run.verdicts(), [("flaky", "failed"), ("flaky", "passed"), ("flaky", "passed")]);
    assert_eq!(run.tests.iter().map(|test| test.iteration).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_test_that_exits_0_when_timed_out_is_a_timeout_and_is_retried() {
    let ns = Namespace::new();

    ns.suite("run --test-timeout 3s --retries 1", &["hang"]).run().exits(1);

    assert_eq!(ns.saved().test("hang").history(), ["timeout", "timeout"]);
    assert_eq!(ns.saved_log("hang"), "log of hang\n");
    nothing_runs(&ns);
}

#[test]
fn max_fail_cancels_the_rest() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);

    ns.suite("run --max-fail 2 --parallelism 2", &["hang", "fail-1", "fail-2", "pass"])
        .run()
        .exits(1);

    let verdicts =
        [("fail-1", "failed"), ("fail-2", "failed"), ("hang", "cancelled"), ("pass", "cancelled")];
    assert_eq!(ns.saved().verdicts(), verdicts);
    assert_eq!(jobs.tests(), ["fail-1", "fail-2", "hang"]);
    nothing_runs(&ns);
}

#[test]
fn the_run_timeout_ends_a_run_as_incomplete() {
    let ns = Namespace::new();

    ns.suite("run --run-timeout 5s --parallelism 1", &["hang", "pass"]).run().exits(3);

    assert_eq!(ns.saved().verdicts(), [("hang", "cancelled"), ("pass", "cancelled")]);
    nothing_runs(&ns);
}
