//! Parts of the cluster die.

use std::time::Duration;
use std::{fs, thread};

use http::Request;
use testjobs_tests::{Cluster, CommandExt, Component, Flags, Kind, busybox, runtime, until};

use super::support::*;

/// Fault F2 of docs/internals/faults.md: a node died, and its test did not run again.
#[test]
fn a_test_on_a_lost_node_runs_again() {
    let cluster = Cluster::own(Flags {
        controller_manager: "--node-monitor-grace-period=20s",
        ..Flags::default()
    });
    let ns = cluster.namespace();
    let mut run = ns.suite("run -o ndjson", &["pass-held"]).start();
    let first = running(&ns, "pass-held");

    cluster.stop(Component::Kubelet);
    // With no kubelet to confirm a deletion, the pod stays even if it is evicted, and its Job never
    // fails.
    run.until("a second attempt", |run| run.events("attemptStarted").len() == 2);
    cluster.start(Component::Kubelet);
    release(&ns, &running_again(&ns, &first));

    run.wait().success();
    assert_eq!(ns.saved().test("pass-held").history(), ["error", "passed"]);
    only_these_remain(&ns, &[]);
}

/// Signs the kubelet's request for a serving certificate, as EKS does some time after a node has joined.
const CERTIFY: &str = r#"set -e
name=$(kubectl get csr -o name | head -1) && kubectl certificate approve "$name"
kubectl get "$name" -o 'jsonpath={.spec.request}' | base64 -d |
  openssl x509 -req -CA "$0/ca.crt" -CAkey "$0/ca.key" -set_serial 1 -copy_extensions copy -out signed
kubectl patch "$name" --subresource=status --type=merge -p "{\"status\": {\"certificate\": \"$(base64 -w0 signed)\"}}""#;

#[test]
fn a_kubelet_that_gets_its_certificate_late_costs_no_worker_log_or_artifact() {
    let cluster = Cluster::own(Flags::default());
    let (ns, config) = (cluster.namespace(), cluster.dir().join("kubelet.yaml"));
    cluster.stop(Component::Kubelet);
    fs::write(&config, fs::read_to_string(&config).unwrap() + "serverTLSBootstrap: true\n")
        .unwrap();
    cluster.start(Component::Kubelet);
    let other = ns.editor().elsewhere();
    let with_artifacts =
        ns.script("run -o json --artifacts /out", &["a"], "echo one; echo two >/out/file").start();
    let mut on_worker = other
        .testjobs(&[
            "run",
            "-o=json",
            "--workers=1",
            "--test=b",
            "--image",
            busybox(),
            "--",
            "true",
        ])
        .start();
    on_worker.until("the wait", |it| it.stderr().contains("serving certificate"));

    // This is longer than any other failure of a node is retried.
    thread::sleep(Duration::from_secs(20));
    cluster.admin().command("sh").args(["-c", CERTIFY]).arg(cluster.dir()).run().success();

    let on_worker = on_worker.wait().success().json();
    let attempts = on_worker["tests"][0]["attempts"].as_array().unwrap();
    assert!(attempts.len() == 1 && attempts[0]["worker"] == 1, "{attempts:?}");
    let output = with_artifacts.wait().success();
    assert!(!output.stderr.contains("artifacts"), "{output}");
    let run = output.json();
    assert_eq!(ns.saved_log("a"), "one\n");
    let artifacts = run["tests"][0]["attempts"][0]["artifacts"].as_str().unwrap();
    assert_eq!(
        fs::read_to_string(ns.editor().results(RUN).join(artifacts).join("file")).unwrap(),
        "two\n"
    );
}

/// Fault F4 of docs/internals/faults.md, with no relay: after a restart, the server can no longer
/// watch from old versions.
#[test]
fn a_run_outlives_the_api_server_and_wait_works_on_a_job_older_than_its_window() {
    let cluster = Cluster::own(Flags::default());
    let ns = cluster.namespace();
    ns.add(Kind::Job, &foreign_job("fail-held-old", None));
    let old_pod = running_pod(&ns, |_| true);
    let old_version =
        ns.get(Kind::Job, "fail-held-old").unwrap()["metadata"]["resourceVersion"].take();
    let run = ns.suite("run --parallelism 2", &["pass-slow", "fail-slow", "pass-later"]).start();
    until("the first Jobs", || ns.tests(Kind::Job).len() > 2);

    cluster.stop(Component::ApiServer);
    // The outage is longer than a request may take, and longer than a driver may go without a
    // heartbeat.
    std::thread::sleep(std::time::Duration::from_secs(16));
    cluster.start(Component::ApiServer);

    let jobs = Kind::Job.path(ns.name());
    let watch = format!(
        "{jobs}?watch=true&timeoutSeconds=5&resourceVersion={}",
        old_version.as_str().unwrap()
    );
    let reply = runtime()
        .block_on(cluster.api().client().request_text(Request::get(watch).body(vec![]).unwrap()));
    assert!(reply.unwrap().contains("too old resource version"));
    let waiting = ns.plugin("wait fail-held-old -o json").start();
    release(&ns, &old_pod);
    assert_eq!(waiting.wait().exits(1).report().verdicts(), [("fail-held-old", "failed")]);

    run.wait().exits(1);
    let report = ns.saved();
    assert_eq!(
        report.verdicts(),
        [("fail-slow", "failed"), ("pass-later", "passed"), ("pass-slow", "passed")]
    );
    assert!(report.tests.iter().all(|test| test.attempts.len() == 1));
}
