//! Pod templates, secrets and artifacts.

use std::fs;
use std::process::Command;

use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, Namespace, busybox, until};

use super::{RUN, plugin, script};

#[test]
fn secrets_and_variables_reach_the_test_and_no_report() {
    let ns = Namespace::new();
    let user = ns.editor();
    ns.add(Kind::Secret, &json!({"metadata": {"name": "db"}, "stringData": {"A": "hunter-1"}}));
    ns.add(Kind::ServiceAccount, &json!({"metadata": {"name": "tests"}}));
    let words = "--test good --test bad --env-from-secret db --env B=hunter-$$(A) \
                 --service-account tests --image-pull-secret registry -o json";

    let check = r#"test "${A#*-} ${B#*-} $TESTJOBS_TEST" = '1 $$(A) good'"#;
    let output = script(user, words, check).run().exits(1);

    assert_eq!(output.report().verdicts(), [("bad", "failed"), ("good", "passed")]);
    assert!(!output.stdout.contains("hunter") && !output.stderr.contains("hunter"));
    Command::new("grep").args(["-r", "hunter"]).arg(user.results(RUN)).run().exits(1);
    let pod = &ns.tests(Kind::Pod)[0]["spec"];
    assert_eq!(pod["serviceAccountName"], "tests");
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "registry"}]));
}

#[test]
fn a_job_taken_from_the_cluster_serves_as_the_template() {
    let ns = Namespace::new();
    let user = ns.editor();
    let image = format!("--image={}", busybox());
    user.kubectl(&["create", "job", "old", &image, "--", "echo", "running {test}"]).success();
    user.write("job.yaml", &user.kubectl(&["get", "job/old", "-o=yaml"]).success().stdout);

    let run = plugin(user, "run --pod-template job.yaml --test a$(b) --run-id shop -o json").run();

    let report = run.success().says("namespace is ignored").report();
    assert_eq!(report.test("a$(b)").log(&user.results(RUN)), "running a$(b)\n");
    assert!(ns.get(Kind::Job, "old").is_some());
}

#[test]
fn each_attempt_saves_its_own_artifacts_also_when_it_times_out() {
    let ns = Namespace::new();
    let body = r#"umask 077; mkdir /out/deep; printf '\0\377%s' "$HOSTNAME" >"/out/deep/a b"
                  test "$TESTJOBS_TEST" = hangs; sleep 600 & trap exit TERM; wait"#;
    let suite =
        "{apiVersion: testjobs.dev/v1, kind: Suite, tests: [fails, {name: hangs, timeout: 5s}]}";
    ns.editor().write("suite.yaml", suite);
    let words = "-f suite.yaml --artifacts /out --retries 1 -o json";

    let report = script(ns.editor(), words, body).run().exits(1).report();

    assert_eq!(report.verdicts(), [("fails", "failed"), ("hangs", "timeout")]);
    for attempt in report.tests.iter().flat_map(|test| &test.attempts) {
        let folder = ns.editor().results(RUN).join(attempt.artifacts.as_ref().expect("artifacts"));
        let saved = fs::read(folder.join("deep/a b")).unwrap();
        assert_eq!(saved, [b"\0\xff", attempt.pod.as_ref().unwrap().as_bytes()].concat());
    }
    until("the helpers of the kept pods to end", || {
        ns.tests(Kind::Pod).iter().all(|pod| pod["status"]["phase"] == "Failed")
    });
}

#[test]
fn an_image_without_tar_needs_a_helper_image_for_its_artifacts() {
    const IMAGE: &str = "localhost/no-tar:local";
    let ns = Namespace::new();
    let rootfs = tempfile::tempdir().unwrap();
    Cluster::add_busybox(rootfs.path());
    fs::remove_file(rootfs.path().join("bin/tar")).unwrap();
    ns.cluster().load_rootfs(IMAGE, rootfs.path(), &json!({}));
    let run = |helper: &str| {
        let words =
            format!("run --image {IMAGE} --artifacts /out {helper} -o json -- touch /out/a");
        plugin(ns.editor(), &words).run().success()
    };

    let without = run("").says("--artifacts-image").report();
    let with = run(&format!("--artifacts-image {}", busybox())).report();

    assert_eq!(without.tests[0].last_attempt().artifacts, None);
    let folder = with.tests[0].last_attempt().artifacts.as_ref().unwrap();
    assert!(ns.editor().results(&with.id).join(folder).join("a").is_file());
}

#[test]
fn artifacts_over_the_limit_are_a_warning_and_change_no_verdict() {
    let ns = Namespace::new();

    let mut run = script(ns.editor(), "--artifacts /out", "truncate -s 4G /out/core");
    run.run().success().says("256 MiB");

    let kib = Command::new("du").arg("-sk").arg(ns.editor().results(RUN)).run().text();
    assert!(kib.split('\t').next().unwrap().parse::<u64>().unwrap() < 260 << 10, "{kib}");
}

#[test]
fn what_the_plugin_chooses_for_a_pod_fits_the_namespace() {
    let ns = Namespace::new();
    let range = "openshift.io/sa.scc.uid-range=1000680000/10000";
    ns.admin().kubectl(&["annotate", "namespace", ns.name(), range]).success();
    let least = json!({"type": "Container", "min": {"cpu": "150m", "memory": "300Mi"}});
    ns.add(Kind::LimitRange, &json!({"metadata": {"name": "least"}, "spec": {"limits": [least]}}));

    let job = script(ns.editor(), "--restricted --dry-run=server -o json", "true").run().success();
    let report =
        script(ns.editor(), "--artifacts /out -o json", "touch /out/a").run().success().report();

    assert!(job.stdout.contains("runAsNonRoot") && !job.stdout.contains("runAsUser"));
    assert!(report.tests[0].last_attempt().artifacts.is_some());
}
