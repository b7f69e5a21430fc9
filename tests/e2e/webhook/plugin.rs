//! The plugin beside the webhook, and in the roles that the manifests give it.

use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, Namespace, busybox, name_of, until};

use super::clients::trigger;
use super::{
    Install, SYSTEM, dry_run, is_untouched, manifest, opt_in, plain_job, policy_overlay, test_job,
};

const TESTS: [&str; 3] = ["--test=a", "--test=b", "--test=c"];

/// A run of three tests, with `flags` and a command.
fn run(flags: &[&'static str]) -> Vec<&'static str> {
    [&["run", "-o=json", "--image", busybox()], &TESTS[..], flags].concat()
}

#[test]
fn the_default_policy_finds_nothing_to_change_in_a_run() {
    let ns = Cluster::with_webhook().namespace();
    opt_in(&ns);

    let output = ns.testjobs(&run(&["--", "true"])).run().success();

    assert_eq!(output.report().summary["passed"], 3);
    assert!(!output.stderr.contains("warning"));
    let log = Install(ns.cluster().clone()).kubectl(&[
        "logs",
        "--tail=-1",
        "--selector=app.kubernetes.io/name=testjobs-webhook",
    ]);
    let run_id = output.report().id;
    let reviews: Vec<_> = log.stdout.lines().filter(|line| line.contains(&run_id)).collect();
    assert!(reviews.len() >= 3, "{reviews:?}");
    assert!(reviews.iter().all(|line| line.contains(r#""decision":"unchanged""#)), "{reviews:?}");
}

#[test]
fn the_servers_warnings_are_shown_once_each() {
    let (install, _guard) = Install::without_webhook();
    let policy = "ttlSecondsAfterFinished: {default: 300, max: 300}\nlabels: {team: platform}";
    install.apply(&policy_overlay(&install.0, policy));
    install.await_admission();

    let ns = install.0.namespace();
    let output = ns.testjobs(&run(&["--label=team=shop", "--", "true"])).run().success();

    for warning in [
        "warning: testjobs: spec.ttlSecondsAfterFinished was changed from 3600 to 300",
        r#"warning: testjobs: metadata.labels[team] was changed from "shop" to "platform""#,
    ] {
        assert_eq!(output.stderr.matches(warning).count(), 1, "{warning}");
    }
}

#[test]
fn an_outage_blocks_only_new_test_jobs_and_a_run_finishes_after_it() {
    let (install, _guard) = Install::exclusive();
    let ns = install.0.namespace();
    let held =
        ns.add(Kind::Job, &test_job(&json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    // The first test waits for a file, so the others cannot have started before the outage.
    let script = "[ {test} != a ] || until [ -e /tmp/go ]; do sleep 0.2; done";
    let mut driver = ns.testjobs(&run(&["--parallelism=1", "--", "sh", "-c", script])).start();
    let running = || ns.tests(Kind::Pod).into_iter().find(|p| p["status"]["phase"] == "Running");
    driver.until("the first test", |_| running().is_some());

    install.scale(0);

    let refusal = dry_run(&install.0, ns.name(), &test_job(&json!({}))).unwrap_err().to_string();
    assert!(refusal.contains("failed calling webhook"), "{refusal}");
    assert!(is_untouched(&ns.add(Kind::Job, &plain_job(&json!({})))));
    let editor = ns.editor();
    editor.kubectl(&["label", "job", name_of(&held), "updates=fail-open"]).success();
    editor.kubectl(&["delete", "job", name_of(&held), "--wait=false"]).success();
    let release = r#"-p={"metadata": {"finalizers": null}}"#;
    editor.kubectl(&["patch", "job", name_of(&held), "--type=merge", release]).success();
    assert!(ns.get(Kind::Job, name_of(&held)).is_none());
    ns.testjobs(&["doctor"])
        .run()
        .exits(3)
        .prints("FAILED   webhook")
        .prints("No replica is ready");

    // The exit code is not checked, because the container may end before exec has reported back.
    editor.kubectl(&["exec", name_of(&running().unwrap()), "--", "touch", "/tmp/go"]);
    driver.until("a refused create", |run| run.stderr().contains("failed calling webhook"));
    install.scale(2);

    let report = driver.wait().success().report();
    assert!(report.tests.iter().all(|test| test.history() == ["passed"]), "{report:?}");
    assert_eq!(report.tests.len(), 3);
}

#[test]
fn the_gc_component_removes_an_orphan() {
    let ns = Cluster::with_webhook().namespace();
    let job = ns.add(Kind::Job, &test_job(&json!({"spec": {"suspend": false}})));
    until("the pod's end", || ns.tests(Kind::Pod).iter().any(|p| p["status"]["phase"] == "Failed"));
    ns.editor().kubectl(&["delete", "job", name_of(&job), "--cascade=orphan"]).success();
    assert_eq!(ns.tests(Kind::Pod).len(), 1);

    let install = Install(ns.cluster().clone());
    install.kubectl(&["apply", "-k", &manifest("components/gc")]).success();
    trigger(ns.cluster(), SYSTEM, "testjobs-gc");

    until("the orphan to go", || ns.contents().is_empty());
    install
        .kubectl(&["wait", "--for=condition=Complete", "--timeout=3m", "jobs", "--all"])
        .success();
}

#[test]
fn the_ci_role_is_enough_for_a_run_with_artifacts_and_its_removal() {
    let ns = Namespace::new();
    ns.admin().kubectl(&["apply", "-k", &manifest("components/ci-role")]).success();
    let token = ns.admin().kubectl(&["create", "token", "testjobs-ci"]).success().text();
    let ci =
        ns.admin().with_kubeconfig(|config| config["users"][0]["user"] = json!({"token": token}));
    until("the binding", || ci.kubectl(&["get", "jobs"]).code == Some(0));
    ci.kubectl(&["get", "secrets"]).exits(1).says("Forbidden");

    let script = "echo {test} >/out/name; echo said-{test}; [ {test} != b ]";
    let flags = ["--run-id=least", "--artifacts=/out", "--", "sh", "-c", script];
    let output = ci.testjobs(&run(&flags)).run().exits(1);

    assert!(!output.stderr.contains("orbidden"));
    let report = output.report();
    assert_eq!(report.verdicts(), [("a", "passed"), ("b", "failed"), ("c", "passed")]);
    let artifacts = report.test("b").last_attempt().artifacts.as_ref().unwrap();
    assert_eq!(std::fs::read(ci.results("least").join(artifacts).join("name")).unwrap(), b"b\n");
    ci.elsewhere().testjobs(&["logs", "least", "b"]).run().success().prints("said-b");
    ci.testjobs(&["list"]).run().success().prints("least");
    ci.testjobs(&["delete", "least"]).run().success();
    until("the namespace to empty", || ns.contents().is_empty());
}

#[test]
fn doctor_proves_that_the_webhook_mutates_and_creates_nothing() {
    let ns = Cluster::with_webhook().namespace();
    let doctor = || ns.testjobs(&["doctor", "--require-webhook"]).run().success();

    let healthy = doctor().prints("mutates Jobs labelled");
    assert_eq!(healthy.stdout.lines().filter(|line| line.starts_with("ok ")).count(), 5);
    opt_in(&ns);
    doctor().prints("mutates every Job");
    assert_eq!(ns.contents(), [""; 0]);
}

#[test]
fn doctor_names_each_obstacle_with_its_remedy() {
    let ns = Namespace::new();
    ns.testjobs(&["doctor"])
        .run()
        .success()
        .prints("warning  webhook")
        .prints("apply -k manifests");
    ns.testjobs(&["doctor", "--require-webhook"]).run().exits(3).prints("FAILED   webhook");

    let reader =
        ns.user_with(&json!([{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]));
    reader.testjobs(&["doctor"]).run().exits(3).prints("create jobs").prints("--clusterrole=edit");
    ns.admin().testjobs(&["doctor", "-n=absent"]).run().exits(3).prints("Create the namespace");

    ns.label(&json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let quota = json!({"metadata": {"name": "tight"}, "spec": {"hard": {"pods": "0"}}});
    ns.add(Kind::ResourceQuota, &quota);
    until("the quota's status", || {
        ns.get(Kind::ResourceQuota, "tight")
            .is_some_and(|quota| quota["status"]["used"].is_object())
    });
    ns.testjobs(&["doctor"])
        .run()
        .exits(3)
        .prints("used up: pods 0/0 (tight)")
        .prints("--restricted");
}
